//! The keys and values of a store. They are the same in RocksDB and in the changelog.
//!
//! A key's first byte names its space. Only its last part may vary in length without being framed
//! or escaped, so no two keys can be confused. Numbers in keys are big-endian, to sort; in values
//! they are little-endian. A value begins with its format (1) and the state version of the logic
//! that wrote it (u32; 0 for the host's own entries).

use super::{Committed, Id, State, StoreError};
use crate::envelope::{Envelope, push_framed, take_framed};
use crate::{Failure, Row, Window};
use std::borrow::Cow;
use wasmill_formats::Kind;
use wasmill_pipeline::Step;

const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 5;

/// Then the record key. Value: key kind, newest event time (i64), the logic's accumulator.
pub(crate) const ACCUMULATOR: u8 = b'a';
/// [`keyed`] by the key that a record came with: the rows that it last wrote. Value: its time (i64),
/// then each row's branch, key kind, and key after a u32 length.
pub(crate) const WRITTEN: u8 = b'b';
/// Then the cell's name after a u8 length, and the plugin's key. Value: the plugin's.
pub(crate) const CELL: u8 = b'c';
/// Then a source's or step's stored name, `/`, and the dead-letter topic's id. Value: the offset before which its dead letters have been replayed (i64).
pub(crate) const REPLAYED: u8 = b'd';
/// [`keyed`]: a foreign-key join has a result out for this left row. No value.
pub(crate) const EMITTED: u8 = b'e';
/// [`keyed`] by input, then a writer (u64) and a member: the last of a row's updates that a sorter
/// holds. Value: when it is due, its number, and when the one before it is due (i64 each).
/// Alone, it has the stored names of the sorter's inputs, as JSON.
pub(crate) const HELD: u8 = b'f';
/// [`keyed`]: the group that a table's row was last sent to. Value: kind and key, or
/// [`TIMED_GROUP`], the row's time (i64), kind and key.
pub(crate) const GROUP: u8 = b'g';
/// [`keyed`], then the complement of a time: a version of a table's row. Value: an envelope.
/// On side 0 the end and the start of a gap follow, and there is no value.
pub(crate) const HISTORY: u8 = b'h';
/// [`keyed`]: a row that has been deleted while its table stayed in place. Value: when (i64).
pub(crate) const GONE: u8 = b'i';
/// [`keyed`], then a time and a serial number: a record in a join's window. Value: an envelope.
pub(crate) const JOINED: u8 = b'j';
/// Then the topic that the node reads, if any. Value: its clocks, as JSON.
pub(crate) const TIMELINE: u8 = b'k';
/// [`keyed`]. Value: the time of a versioned row's latest version, and unless that is a tombstone,
/// the time at which those before it end (i64 each).
pub(crate) const LATEST: u8 = b'l';
/// [`keyed`] by group, then the row's own key: what an aggregate has added. Value: an envelope.
pub(crate) const MEMBER: u8 = b'm';
/// [`keyed`]: where a row came from, in a table with several partitions or inputs. Value: the input and
/// the partition as one number, the row's time, and when this entry expires or 0 (i64 each).
pub(crate) const ORIGIN: u8 = b'n';
/// Then a topic. Value: the next offset to read, how many rows are left if that is a pack that has
/// been begun, and the leader's epoch (i64 each). The last one or two may be missing.
pub(crate) const OFFSET: u8 = b'o';
/// Then a serial number: a suppressed result that has yet to be emitted. Value: a whole row.
pub(crate) const SUPPRESSED: u8 = b'p';
/// Then the queue's number, the time due, and what orders entries that are due together.
/// In an expiry queue that is the key to delete, and the value lists more: each a time due (i64) and
/// a key after its u32 length.
pub(crate) const QUEUE: u8 = b'q';
/// [`keyed`]: a table's current row, or in a lookup its recent tombstone. Value: an envelope.
pub(crate) const ROW: u8 = b'r';
/// [`keyed`] by the right key, then a left key that refers to it. Value: that key's kind.
pub(crate) const SUBSCRIBER: u8 = b's';
/// Then another entry's key. Value: when that was last touched (i64).
pub(crate) const LEASE: u8 = b't';
/// [`keyed`]: a row's last write. Value: a hash of its key, its writer, its time, and that of its
/// delete or -1 (64 bits each).
pub(crate) const WRITER: u8 = b'u';
/// Then `step/op/`, and a version (u32). Value: the offset at which that
/// version took over (i64).
const VERSION: u8 = b'v';
/// [`keyed`], with a window, or with the span for which an earlier accumulator held. Value: as for [`ACCUMULATOR`].
pub(crate) const WINDOW: u8 = b'w';
/// Then a side, and 16 bits of a key's hash: the last such row to be deleted. Value: as for [`WRITER`].
pub(crate) const DELETED: u8 = b'x';
/// Alone. Value: how far values have been swept into the current layout, as JSON.
pub(crate) const SWEEP: u8 = b'y';
/// Alone, in the copy of a global table that has ever had one. No value.
pub(crate) const HAS_BAD_ROWS: u8 = b'z';

/// It is no kind's code.
pub(crate) const TIMED_GROUP: u8 = 0x80;

pub(crate) fn header(state_version: u32) -> [u8; HEADER_BYTES] {
    let [a, b, c, d] = state_version.to_le_bytes();
    [FORMAT, a, b, c, d]
}

pub(crate) fn state_version(value: &[u8]) -> u32 {
    value.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |version| u32::from_le_bytes(*version))
}

/// The record key and the state version, if this entry is an unwindowed accumulator.
pub fn accumulator_of<'a>(key: &'a [u8], value: &[u8]) -> Option<(&'a [u8], u32)> {
    Some((key.strip_prefix(&[ACCUMULATOR])?, state_version(value)))
}

/// What follows a value's header.
#[inline]
pub fn payload(value: &[u8]) -> Result<&[u8], StoreError> {
    match value.split_at_checked(HEADER_BYTES) {
        Some(([FORMAT, ..], payload)) => Ok(payload),
        _ => Err(unreadable()),
    }
}

pub(crate) fn unreadable() -> StoreError {
    StoreError(format!(
        "a state entry is not in format {FORMAT}: it is damaged, or a newer Wasmill wrote it"
    ))
}

/// The space, a join's side, the escaped record key, and the window's end and start if it has one.
pub(crate) fn keyed(space: u8, side: usize, key: &[u8], window: Option<Window>) -> Vec<u8> {
    let mut stored = Vec::with_capacity(key.len() + 40);
    set_keyed(&mut stored, space, side, key, window);
    stored
}

/// As [`keyed`], in a reused buffer.
#[inline]
pub(crate) fn set_keyed(
    stored: &mut Vec<u8>,
    space: u8,
    side: usize,
    key: &[u8],
    window: Option<Window>,
) {
    stored.clear();
    stored.extend_from_slice(&[space, side as u8]);
    push_keyed(stored, key, window);
}

/// A zero byte becomes 0 255, and 0 0 ends the key. That keeps the keys' order.
#[inline]
pub(crate) fn push_keyed(stored: &mut Vec<u8>, key: &[u8], window: Option<Window>) {
    let mut rest = key;
    while let Some(zero) = first_zero(rest) {
        stored.extend_from_slice(&rest[..=zero]);
        stored.push(u8::MAX);
        rest = &rest[zero + 1..];
    }
    stored.extend_from_slice(rest);
    stored.extend_from_slice(&[0, 0]);
    if let Some(window) = window {
        stored.extend_from_slice([window.end, window.start].map(i64::to_be_bytes).as_flattened());
    }
}

/// Eight bytes at a time. Keys are too short for `memchr` to pay.
#[inline]
fn first_zero(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().copied().map(u64::from_le_bytes).enumerate() {
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(index * 8 + zeros.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|&byte| byte == 0).map(|index| words.len() * 8 + index)
}

/// Builds the key of an accumulator in a reused buffer.
pub(crate) fn accumulator_key<'a>(
    buffer: &'a mut Vec<u8>,
    key: &[u8],
    window: Option<Window>,
) -> &'a [u8] {
    buffer.clear();
    if window.is_some() {
        buffer.extend([WINDOW, 0]);
        push_keyed(buffer, key, window);
    } else {
        buffer.push(ACCUMULATOR);
        buffer.extend_from_slice(key);
    }
    buffer
}

/// The two numbers that end a key.
pub(crate) fn last_numbers(stored: &[u8]) -> Result<[i64; 2], StoreError> {
    match stored.last_chunk::<16>().map(|tail| tail.as_chunks().0) {
        Some(&[first, second]) => Ok([first, second].map(i64::from_be_bytes)),
        _ => Err(unreadable()),
    }
}

pub(crate) fn window_of(stored: &[u8]) -> Result<Window, StoreError> {
    last_numbers(stored).map(|[end, start]| Window { start, end })
}

/// The record key and window in the key of an accumulator.
pub(crate) fn split_accumulator_key(
    stored: &[u8],
) -> Result<(Cow<'_, [u8]>, Option<Window>), StoreError> {
    if let [ACCUMULATOR, key @ ..] = stored {
        return Ok((key.into(), None));
    }
    let escaped = stored.get(2..stored.len().saturating_sub(18)).ok_or_else(unreadable)?;
    if first_zero(escaped).is_none() {
        return Ok((escaped.into(), Some(window_of(stored)?)));
    }
    let is_escape = |index: usize| index > 0 && escaped[index - 1] == 0;
    let key = (0..escaped.len()).filter(|&index| !is_escape(index)).map(|index| escaped[index]);
    Ok((key.collect(), Some(window_of(stored)?)))
}

pub(crate) fn with_number(prefix: &[u8], number: i64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

/// The first key after all that begin with `prefix`, whose first byte is a space.
pub(crate) fn end_of(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX).unwrap_or(0);
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    end
}

/// The very next key.
pub(crate) fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// The start of a key that it shares with all those that are ever scanned with it.
#[inline]
pub(super) fn group_of(key: &[u8]) -> &[u8] {
    let length = match key {
        [WINDOW | JOINED | HISTORY | SUBSCRIBER, _, escaped @ ..] => {
            let mut from = 0;
            loop {
                let Some(zero) = first_zero(&escaped[from..]) else { break key.len() };
                from += zero + 1;
                if escaped.get(from) == Some(&0) {
                    break from + 3;
                }
            }
        }
        [CELL, name_bytes, ..] => 2 + usize::from(*name_bytes),
        [QUEUE, ..] => 2,
        _ => 1,
    };
    &key[..length.min(key.len())]
}

/// The number after the record key of a window or a joined record. It grows with event time.
#[inline]
pub(super) fn time_in(key: &[u8]) -> Option<i64> {
    let [WINDOW | JOINED, ..] = key else { return None };
    key[group_of(key).len()..].first_chunk().copied().map(i64::from_be_bytes)
}

/// Whether this entry only says how far a task has got, and holds nothing of any record.
pub fn is_progress(key: &[u8]) -> bool {
    matches!(key, [OFFSET | VERSION | TIMELINE | REPLAYED | SWEEP, ..])
}

pub(crate) fn offset_key(topic: &str) -> Vec<u8> {
    [&[OFFSET], topic.as_bytes()].concat()
}

pub(crate) fn version_prefix(step: &Step) -> Vec<u8> {
    [&[VERSION], format!("{}/{}/", step.identity.stored, step.op).as_bytes()].concat()
}

pub(crate) fn number(value: &[u8]) -> Result<i64, StoreError> {
    let bytes = payload(value)?.try_into().map_err(|_| unreadable())?;
    Ok(i64::from_le_bytes(bytes))
}

/// A row without its key and headers.
pub(crate) fn pack_row(row: Row) -> Vec<u8> {
    let mut packed = Vec::with_capacity(row.value.map_or(0, |value| value.bytes.len()) + 32);
    pack_row_into(&mut packed, row);
    packed
}

pub(crate) fn pack_row_into(packed: &mut Vec<u8>, row: Row) {
    Envelope::of(Row { headers: &[], member: None, writer: None, ..row }).encode(packed);
}

pub(crate) fn unpack_row<'a>(key: &'a [u8], value: &'a [u8]) -> Result<Row<'a>, StoreError> {
    Envelope::decode(key, payload(value)?).and_then(|envelope| envelope.row).ok_or_else(unreadable)
}

/// Its key after a u32 length, then its envelope.
pub(crate) fn pack_whole_row(row: Row) -> Vec<u8> {
    let mut packed = Vec::new();
    push_framed(&mut packed, row.key.map_or(&[], |key| key.bytes));
    Envelope::of(row).encode(&mut packed);
    packed
}

pub(crate) fn unpack_whole_row(value: &[u8]) -> Result<Row<'_>, StoreError> {
    let mut rest = payload(value)?;
    let key = take_framed(&mut rest).ok_or_else(unreadable)?;
    Envelope::decode(key, rest).and_then(|envelope| envelope.row).ok_or_else(unreadable)
}

impl State {
    /// Writes one of the host's own entries.
    pub(crate) fn put_own(&mut self, key: &[u8], payload: &[u8]) -> Result<(), Failure> {
        self.put(key, &[&header(0), payload])
    }

    pub(crate) fn get_owned(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.get(key)?.map(<[u8]>::to_vec))
    }
}

pub(crate) struct Accumulator<'a> {
    pub key_kind: Kind,
    pub time: i64,
    pub bytes: &'a [u8],
}

impl<'a> Accumulator<'a> {
    #[inline]
    pub fn read(value: &'a [u8]) -> Result<Accumulator<'a>, StoreError> {
        let ([kind, time @ ..], bytes) =
            payload(value)?.split_first_chunk::<9>().ok_or_else(unreadable)?;
        Ok(Accumulator {
            key_kind: Kind::from_code(*kind).ok_or_else(unreadable)?,
            time: i64::from_le_bytes(*time),
            bytes,
        })
    }

    #[inline]
    pub fn write(&self, state: &mut State, id: Id, state_version: u32) -> Result<(), Failure> {
        state.set(id, &[&self.preamble(state_version), self.bytes])
    }

    #[inline]
    pub fn preamble(&self, state_version: u32) -> [u8; HEADER_BYTES + 9] {
        let mut preamble = [self.key_kind as u8; HEADER_BYTES + 9];
        preamble[..HEADER_BYTES].copy_from_slice(&header(state_version));
        preamble[HEADER_BYTES + 1..].copy_from_slice(&self.time.to_le_bytes());
        preamble
    }
}

/// Each version of the step that has taken over in this store's input, and the offset at which it did.
pub fn takeovers(committed: &dyn Committed, step: &Step) -> Result<Vec<(u32, i64)>, StoreError> {
    let prefix = version_prefix(step);
    let read = |(key, value): (Vec<u8>, Vec<u8>)| {
        Ok((u32::from_be_bytes(*key.last_chunk().ok_or_else(unreadable)?), number(&value)?))
    };
    committed.scan(&prefix, &end_of(&prefix), usize::MAX)?.into_iter().map(read).collect()
}
