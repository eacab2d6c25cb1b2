//! The keys and values of a store. They are the same in RocksDB and in the changelog.
//!
//! A key's first byte names its space. Only a key's last part may vary in length without being
//! framed, so no two keys can be confused. A value begins with its format (1) and the state
//! version of the logic that wrote it (u32, little-endian; 0 for the host's own entries).

use super::StoreError;
use wasmill_formats::Kind;

const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 5;

/// Then the record key. Value: key kind, newest event time (i64), the logic's accumulator.
pub(crate) const ACCUMULATOR: u8 = b'a';
/// Then the cell's name after a u8 length, and the plugin's key. Value: the plugin's.
pub(crate) const CELL: u8 = b'c';
/// Then a topic. Value: the next offset to read (i64).
const OFFSET: u8 = b'o';
/// Then a record key whose result is still owed. Value: key kind, packed headers.
pub(crate) const OWED: u8 = b'p';
/// Then a step's name after a u8 length, and a version (u32, big-endian). Value: the offset at
/// which that version took over (i64).
const VERSION: u8 = b'v';

pub(crate) fn header(state_version: u32) -> [u8; HEADER_BYTES] {
    let [a, b, c, d] = state_version.to_le_bytes();
    [FORMAT, a, b, c, d]
}

/// What follows a value's header.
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

/// Builds a key in a reused buffer.
pub(crate) fn key_in<'a>(buffer: &'a mut Vec<u8>, space: u8, rest: &[u8]) -> &'a [u8] {
    buffer.clear();
    buffer.push(space);
    buffer.extend_from_slice(rest);
    buffer
}

/// The first key after all that begin with `prefix`, whose first byte is a space.
pub(crate) fn end_of(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX).unwrap_or(0);
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    end
}

pub(crate) fn offset_key(topic: &str) -> Vec<u8> {
    [&[OFFSET], topic.as_bytes()].concat()
}

/// Whether the entry says how far input has been read.
pub fn is_offset(key: &[u8]) -> bool {
    key.first() == Some(&OFFSET)
}

pub(crate) fn version_prefix(step: &str) -> Vec<u8> {
    [&[VERSION, step.len() as u8], step.as_bytes()].concat()
}

pub(crate) fn number(value: &[u8]) -> Result<i64, StoreError> {
    let bytes = payload(value)?.try_into().map_err(|_| unreadable())?;
    Ok(i64::from_le_bytes(bytes))
}

pub(crate) struct Accumulator<'a> {
    pub key_kind: Kind,
    pub time: i64,
    pub bytes: &'a [u8],
}

impl<'a> Accumulator<'a> {
    pub fn read(value: &'a [u8]) -> Result<Accumulator<'a>, StoreError> {
        let ([kind, time @ ..], bytes) =
            payload(value)?.split_first_chunk::<9>().ok_or_else(unreadable)?;
        Ok(Accumulator {
            key_kind: Kind::from_code(*kind).ok_or_else(unreadable)?,
            time: i64::from_le_bytes(*time),
            bytes,
        })
    }

    pub fn write(
        &self,
        state: &mut super::State,
        key: &[u8],
        state_version: u32,
    ) -> Result<(), crate::Failure> {
        let (header, time) = (header(state_version), self.time.to_le_bytes());
        state.put(key, &[&header, &[self.key_kind as u8], &time, self.bytes])
    }
}
