//! The keys and values of a store. They are the same in RocksDB and in the changelog.
//!
//! A key's first byte names its space. Only its last part may vary in length without being framed
//! or escaped, so no two keys can be confused. Numbers in keys are big-endian, to sort; in values
//! they are little-endian. A value begins with its format (1) and the state version of the logic
//! that wrote it (u32; 0 for the host's own entries). A window that has only been logged in packs has
//! 16 plus how often in place of the format.

use crate::StoreError;
use std::borrow::Cow;

pub(crate) const FORMAT: u8 = 1;
/// How often a window may be logged in packs. Compaction removes no version from those, so one that
/// keeps changing goes on in records of its own.
pub(crate) const PACKINGS_MAX: u8 = 4;
pub(crate) const PACKED: u8 = 16;
pub const HEADER_BYTES: usize = 5;

/// Bounds in epoch milliseconds.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

#[inline]
pub fn header(state_version: u32) -> [u8; HEADER_BYTES] {
    let [a, b, c, d] = state_version.to_le_bytes();
    [FORMAT, a, b, c, d]
}

#[inline]
pub fn state_version(value: &[u8]) -> u32 {
    value.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |version| u32::from_le_bytes(*version))
}

/// What follows a value's header.
#[inline]
pub fn payload(value: &[u8]) -> Result<&[u8], StoreError> {
    match value.split_at_checked(HEADER_BYTES) {
        Some(([FORMAT, ..], payload)) => Ok(payload),
        Some(([first, ..], payload)) if (PACKED + 1..=PACKED + PACKINGS_MAX).contains(first) => {
            Ok(payload)
        }
        _ => Err(StoreError::Unreadable),
    }
}

/// A zero byte becomes 0 255, and 0 0 ends the key. That keeps the keys' order.
#[inline]
pub fn push_keyed(stored: &mut Vec<u8>, key: &[u8], window: Option<Window>) {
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

/// The two numbers that end a key.
#[inline]
pub fn last_numbers(stored: &[u8]) -> Result<[i64; 2], StoreError> {
    match stored.last_chunk::<16>().map(|tail| tail.as_chunks().0) {
        Some(&[first, second]) => Ok([first, second].map(i64::from_be_bytes)),
        _ => Err(StoreError::Unreadable),
    }
}

#[inline]
pub fn window_of(stored: &[u8]) -> Result<Window, StoreError> {
    last_numbers(stored).map(|[end, start]| Window { start, end })
}

pub fn with_number(prefix: &[u8], number: i64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

/// The first key after all that begin with `prefix`, whose first byte is a space.
pub fn end_of(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX).unwrap_or(0);
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    end
}

/// The very next key.
pub fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

pub fn number(value: &[u8]) -> Result<i64, StoreError> {
    let bytes = payload(value)?.try_into().map_err(|_| StoreError::Unreadable)?;
    Ok(i64::from_le_bytes(bytes))
}

/// How many bytes the escaped record key takes that these begin with, with the two that end it.
#[inline]
pub(crate) fn escaped_length(escaped: &[u8]) -> usize {
    let mut from = 0;
    while let Some(zero) = first_zero(&escaped[from..]) {
        from += zero + 1;
        if escaped.get(from) == Some(&0) {
            return from + 1;
        }
    }
    escaped.len()
}

/// What follows the record key in a key in keyed form.
pub fn after_key(stored: &[u8]) -> Option<&[u8]> {
    let escaped = stored.get(2..)?;
    Some(&escaped[escaped_length(escaped)..])
}

/// The record key and the window of a key in keyed form.
#[inline]
pub fn split_keyed(stored: &[u8]) -> Result<(Cow<'_, [u8]>, Window), StoreError> {
    let escaped = stored.get(2..stored.len().saturating_sub(18)).ok_or(StoreError::Unreadable)?;
    Ok((unescape(escaped), window_of(stored)?))
}

#[inline]
pub(crate) fn unescape(escaped: &[u8]) -> Cow<'_, [u8]> {
    if first_zero(escaped).is_none() {
        return escaped.into();
    }
    let is_escape = |index: usize| index > 0 && escaped[index - 1] == 0;
    (0..escaped.len()).filter(|&index| !is_escape(index)).map(|index| escaped[index]).collect()
}

#[inline]
pub fn push_framed(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

#[inline]
pub fn take_framed<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..length as usize)
}

/// Of a key in a host's store, which begins with a name after its u8 length and a partition (u32): all
/// up to the end of its record key, if it is in keyed form. Other keys may have such a start by chance.
#[inline]
pub fn keyed_prefix(key: &[u8]) -> Option<&[u8]> {
    let start = 1 + usize::from(*key.first()?) + 4 + 2;
    let prefix = &key[..start + escaped_length(key.get(start..)?)];
    prefix[start..].ends_with(&[0, 0]).then_some(prefix)
}

/// As LEB128.
#[inline]
pub fn push_number(out: &mut Vec<u8>, number: u64) {
    prost::encoding::encode_varint(number, out);
}

#[inline]
pub fn take_number(rest: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(rest).ok()
}

/// After their length, as LEB128.
#[inline]
pub fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(rest)?;
    rest.split_off(..length as usize)
}
