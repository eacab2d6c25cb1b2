//! One byte string for each row, laid end to end.

use wasmill_formats::{Datum, Kind};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Column {
    pub(crate) data: Vec<u8>,
    ends: Vec<u32>,
    kinds: Vec<u8>,
}

impl Column {
    /// In a transform's reply: the same as in the row's origin.
    pub const SAME: u8 = 4;

    pub(crate) fn with_capacity(rows: usize) -> Column {
        const TYPICAL_BYTES: usize = 16;
        Column::with_room(rows, rows * TYPICAL_BYTES)
    }

    pub(crate) fn with_room(rows: usize, bytes: usize) -> Column {
        Column {
            data: Vec::with_capacity(bytes),
            ends: Vec::with_capacity(rows),
            kinds: Vec::with_capacity(rows),
        }
    }

    /// Checks a column that a plugin made.
    pub fn from_parts(data: Vec<u8>, ends: Vec<u32>, kinds: Vec<u8>) -> Result<Column, String> {
        if ends.len() != kinds.len() {
            return Err(format!("a column has {} ends but {} kinds", ends.len(), kinds.len()));
        }
        if !ends.is_sorted() || ends.last().map_or(0, |&end| end as usize) > data.len() {
            return Err("a column's ends are out of order or out of range".into());
        }
        if kinds.iter().copied().max() > Some(Column::SAME) {
            return Err("a column has an unknown kind".into());
        }
        Ok(Column { data, ends, kinds })
    }

    pub fn parts(&self) -> (&[u8], &[u32], &[u8]) {
        (&self.data, &self.ends, &self.kinds)
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<Datum<'_>> {
        let kind = Kind::from_code(self.kinds[row])?;
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        let bytes = &self.data[start as usize..self.ends[row] as usize];
        Some(Datum { kind, bytes })
    }

    #[inline]
    pub fn is_same(&self, row: usize) -> bool {
        self.kinds[row] == Column::SAME
    }

    #[inline(always)]
    pub fn push(&mut self, datum: Option<Datum>) {
        if let Some(datum) = datum {
            self.data.extend_from_slice(datum.bytes);
        }
        self.end_row(Kind::code_of(datum));
    }

    pub fn push_same(&mut self) {
        self.end_row(Column::SAME);
    }

    pub fn push_json(&mut self, value: &impl serde::Serialize) -> Result<(), String> {
        serde_json::to_writer(&mut self.data, value).map_err(|error| error.to_string())?;
        self.end_row(Kind::Json as u8);
        Ok(())
    }

    /// Adds a row that `write` appends.
    #[inline]
    pub(crate) fn push_written(
        &mut self,
        kind: Kind,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), String> {
        write(&mut self.data).map(|()| self.end_row(kind as u8))
    }

    #[inline]
    fn end_row(&mut self, kind: u8) {
        self.ends.push(self.data.len() as u32);
        self.kinds.push(kind);
    }

    pub(crate) fn truncate(&mut self, rows: usize) {
        self.ends.truncate(rows);
        self.kinds.truncate(rows);
        self.data.truncate(self.ends.last().map_or(0, |&end| end as usize));
    }
}

impl<'a> FromIterator<Option<Datum<'a>>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<Datum<'a>>>>(rows: I) -> Column {
        let mut column = Column::default();
        rows.into_iter().for_each(|row| column.push(row));
        column
    }
}
