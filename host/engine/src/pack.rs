//! Many repartition records in one, since a Kafka client's cost is by the record.
//!
//! A pack has no key. Its value is the byte 0x81, which begins no envelope, and then each row's key
//! and envelope, both after a u32 length (little-endian).

use crate::Record;
use crate::stored::{push_framed, take_framed};

const FORMAT: u8 = 0x81;

/// The most that a row adds to a pack.
#[inline]
pub fn bytes_for(record: &Record) -> usize {
    record.bytes() + 9
}

#[inline]
pub fn add(pack: &mut Vec<u8>, record: &Record) {
    if pack.is_empty() {
        pack.push(FORMAT);
    }
    push_framed(pack, record.key.unwrap_or_default());
    push_framed(pack, record.value.unwrap_or_default());
}

/// Hands over a pack's rows. Any other record goes as it is, for its reader to take or refuse.
#[inline]
pub fn open(record: Record, mut take: impl FnMut(Record)) {
    let body = record.value.and_then(|value| value.strip_prefix(&[FORMAT])).unwrap_or_default();
    let Some(count) = count_rows(body).filter(|&count| count > 0) else {
        return take(record);
    };
    let mut rest = body;
    for rows_left in (0..count).rev() {
        let (key, value) = (take_framed(&mut rest), take_framed(&mut rest));
        take(Record { key, value, rows_left, ..record });
    }
}

fn count_rows(mut rest: &[u8]) -> Option<u32> {
    let mut count = 0;
    while !rest.is_empty() {
        take_framed(&mut rest).and(take_framed(&mut rest))?;
        count += 1;
    }
    Some(count)
}
