//! Reads and builds the packed columns of the WIT interface.

use crate::bindings::types::Column;
use crate::{Codec, Result};
use serde::de::value::{self, BorrowedBytesDeserializer, BorrowedStrDeserializer};
use serde::{Deserialize, Serialize};

pub(crate) const NULL: u8 = 0;
pub(crate) const JSON: u8 = 1;
pub(crate) const TEXT: u8 = 2;
pub(crate) const BYTES: u8 = 3;
pub(crate) const SAME: u8 = 4;

/// Item `index` of a packed list of `N`-byte numbers.
#[inline]
pub(crate) fn packed<const N: usize>(list: &[u8], index: usize) -> [u8; N] {
    list.as_chunks().0[index]
}

#[inline(always)]
pub(crate) fn row_of([data, ends, kinds]: [&[u8]; 3], row: usize) -> Option<&[u8]> {
    let end = |row| u32::from_le_bytes(packed(ends, row)) as usize;
    (kinds[row] != NULL).then(|| &data[row.checked_sub(1).map_or(0, end)..end(row)])
}

#[inline]
pub(crate) fn decode<'a, T: Deserialize<'a>>(kind: u8, bytes: &'a [u8]) -> Result<T> {
    Ok(match kind {
        JSON => serde_json::from_str(str::from_utf8(bytes)?)?,
        TEXT => {
            T::deserialize(BorrowedStrDeserializer::<value::Error>::new(str::from_utf8(bytes)?))?
        }
        _ => T::deserialize(BorrowedBytesDeserializer::<value::Error>::new(bytes))?,
    })
}

/// A copy of any length leaves the sandbox's compiled code, which costs more than a few bytes do.
#[inline]
pub(crate) fn append(data: &mut Vec<u8>, bytes: &[u8]) {
    match bytes {
        [a] => data.push(*a),
        [a, b] => data.extend_from_slice(&[*a, *b]),
        [a, b, c] => data.extend_from_slice(&[*a, *b, *c]),
        _ => data.extend_from_slice(bytes),
    }
}

pub(crate) fn push_header(packed: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), value] {
        packed.extend((part.len() as u32).to_le_bytes());
        packed.extend_from_slice(part);
    }
}

impl Column {
    pub(crate) fn with_capacity(rows: usize) -> Column {
        Column {
            data: Vec::new(),
            ends: Vec::with_capacity(rows * 4),
            kinds: Vec::with_capacity(rows),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.kinds.len()
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<&[u8]> {
        row_of([&self.data, &self.ends, &self.kinds], row)
    }

    #[inline]
    pub(crate) fn end_row(&mut self, kind: u8) {
        self.ends.extend((self.data.len() as u32).to_le_bytes());
        self.kinds.push(kind);
    }

    #[inline]
    pub(crate) fn push(&mut self, kind: u8, bytes: &[u8]) {
        self.data.extend_from_slice(bytes);
        self.end_row(kind);
    }

    pub(crate) fn push_json(&mut self, value: &impl Serialize) -> Result<()> {
        let start = self.data.len();
        serde_json::to_writer(&mut self.data, value).inspect_err(|_| self.data.truncate(start))?;
        self.end_row(JSON);
        Ok(())
    }

    #[inline]
    pub(crate) fn push_stored(&mut self, codec: Codec, value: &impl Serialize) -> Result<()> {
        codec.encode(value, &mut self.data)?;
        self.end_row(BYTES);
        Ok(())
    }

    /// Takes the last row away, so that another can be pushed in its place.
    pub(crate) fn pop(&mut self) {
        self.kinds.pop();
        self.ends.truncate(self.kinds.len() * 4);
        let end = self.ends.last_chunk().map_or(0, |end| u32::from_le_bytes(*end));
        self.data.truncate(end as usize);
    }
}
