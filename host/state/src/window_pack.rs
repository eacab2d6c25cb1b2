//! Many changed windows of one segment in one changelog record, since a Kafka client's cost is by the record.
//!
//! A pack is an entry of [`Queue::WindowPacks`]. It is due at its segment's end, and is ordered by a serial
//! number (i64) and a byte that is 1 if it has deletions, and 0 if it has values. Its value lists windows:
//!
//! - the stored key without the window's bounds,
//! - how far the window ends before the segment does, and how much longer it is than the one before (zigzag),
//! - and unless it is a deletion, the stored value's first byte, and then the rest of that.
//!
//! Numbers are LEB128. A key or a value is how many of its first bytes it shares with the one before, how many
//! follow, and those.
//!
//! The local store has each window as an entry of its own, beside the pack. A pack's tombstone deletes
//! all the windows that it lists.

use crate::descriptor::QUEUES;
use crate::encoding::{self, push_number, take_bytes, take_number};
use crate::{Committed, Queue, StoreError};
use std::collections::BTreeMap;

const BOUNDS_BYTES: usize = size_of::<encoding::Window>();

/// Of a key, and of a value. Beside a larger one, the cost of a record matters little.
pub(crate) const PART_BYTES_MAX: usize = 256;

/// What a pack's key says of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label {
    pub segment_end: i64,
    pub has_deletions: bool,
}

impl Label {
    pub fn new(due: i64, order: &[u8]) -> Label {
        Label { segment_end: due, has_deletions: order.last() == Some(&1) }
    }

    /// Nothing unless it is a pack's key.
    #[inline]
    pub fn of(key: &[u8]) -> Option<Label> {
        let rest = key.strip_prefix(&[QUEUES.space, Queue::WindowPacks as u8])?;
        let (due, order) = rest.split_first_chunk()?;
        Some(Label::new(i64::from_be_bytes(*due), order))
    }

    pub fn order(self, serial: i64) -> Vec<u8> {
        [&serial.to_be_bytes()[..], &[self.has_deletions.into()]].concat()
    }
}

/// A pack that is being filled.
#[derive(Default)]
pub(crate) struct Packer {
    pub data: Vec<u8>,
    /// Those of the last window.
    key: Vec<u8>,
    length: i64,
    value: Vec<u8>,
}

#[inline]
fn push_part(out: &mut Vec<u8>, last: &mut Vec<u8>, part: &[u8]) {
    let shared = last.iter().zip(part).take_while(|(a, b)| a == b).count();
    push_number(out, shared as u64);
    push_number(out, (part.len() - shared) as u64);
    out.extend_from_slice(&part[shared..]);
    last.truncate(shared);
    last.extend_from_slice(&part[shared..]);
}

/// Its first `start` bytes are left as they are.
#[inline]
fn take_part(rest: &mut &[u8], last: &mut Vec<u8>, start: usize) -> Option<()> {
    let shared = take_number(rest).filter(|&it| it <= (last.len() - start) as u64)?;
    last.truncate(start + shared as usize);
    last.extend_from_slice(take_bytes(rest)?);
    (last.len() <= PART_BYTES_MAX).then_some(())
}

impl Packer {
    #[inline]
    pub fn add(
        &mut self,
        segment_end: i64,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), StoreError> {
        let [end, start] = encoding::last_numbers(key)?;
        push_part(&mut self.data, &mut self.key, &key[..key.len() - BOUNDS_BYTES]);
        push_number(&mut self.data, (segment_end - end) as u64);
        let longer = end - start - std::mem::replace(&mut self.length, end - start);
        push_number(&mut self.data, (longer << 1 ^ longer >> 63) as u64);
        if let Some((first, value)) = value.and_then(<[u8]>::split_first) {
            self.data.push(*first);
            push_part(&mut self.data, &mut self.value, value);
        }
        Ok(())
    }
}

/// Hands over each window's stored key and value, and returns how many there were.
pub(crate) fn open(
    Label { segment_end, has_deletions }: Label,
    pack: &[u8],
    mut take: impl FnMut(&[u8], Option<&[u8]>),
) -> Result<usize, StoreError> {
    let mut rest = encoding::payload(pack)?;
    let (mut key, mut value, mut length, mut count) = (Vec::new(), vec![0], 0_i64, 0);
    let mut take_window = |rest: &mut &[u8]| {
        take_part(rest, &mut key, 0)
            .filter(|()| key.first().is_some_and(u8::is_ascii_lowercase))?;
        let end = segment_end.checked_sub_unsigned(take_number(rest)?)?;
        let longer = take_number(rest)?;
        length = length.checked_add((longer >> 1) as i64 ^ -((longer & 1) as i64))?;
        if !has_deletions {
            value[0] = *rest.split_off_first()?;
            take_part(rest, &mut value, 1)?;
        }
        key.extend_from_slice([end, end.checked_sub(length)?].map(i64::to_be_bytes).as_flattened());
        take(&key, (!has_deletions).then_some(&value));
        key.truncate(key.len() - BOUNDS_BYTES);
        Some(())
    };
    while !rest.is_empty() {
        take_window(&mut rest).ok_or(StoreError::Unreadable)?;
        count += 1;
    }
    Ok(count)
}

/// Turns one changelog partition's records into the writes that its store needs.
#[derive(Default)]
pub struct Unpacker {
    /// The packs that the store has yet to get.
    unstored: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Unpacker {
    #[inline]
    pub fn apply(
        &mut self,
        (key, value): (&[u8], Option<&[u8]>),
        store: &dyn Committed,
        mut write: impl FnMut(&[u8], Option<&[u8]>),
    ) -> Result<(), StoreError> {
        write(key, value);
        let Some(label) = Label::of(key) else { return Ok(()) };
        if let Some(pack) = value {
            self.unstored.insert(key.to_vec(), pack.to_vec());
            return open(label, pack, write).map(drop);
        }
        let pack = self.unstored.remove(key).map_or_else(|| store.get(key), |it| Ok(Some(it)))?;
        pack.map_or(Ok(0), |pack| open(label, &pack, |key, _| write(key, None))).map(drop)
    }

    /// Call once the store has all the writes so far.
    pub fn mark_stored(&mut self) {
        self.unstored.clear();
    }
}
