//! The fields that logic has declared, found for each row in one pass over its value. See `packed` in the WIT.

use crate::Column;
use std::sync::Arc;
use wasmill_formats::{Kind, Number, Place, Pointer, find_all};

pub const FIELDS_MAX: usize = 32;

const UNKNOWN: u8 = 0;
const WHOLE: u8 = 1;
const PLAIN_STRING: u8 = 2;
const OTHER: u8 = 3;

/// Each list has an item for each field of each row.
#[derive(Debug, Clone, Default)]
pub struct Fields {
    pointers: Arc<[Pointer]>,
    pub kinds: Vec<u8>,
    /// Within the row's value.
    pub places: Vec<[u32; 2]>,
    pub numbers: Vec<i64>,
}

#[inline]
fn whole(json: &[u8]) -> Option<i64> {
    let (sign, digits) = json.strip_prefix(b"-").map_or((1, json), |digits| (-1, digits));
    let is_small = digits.len() <= 18 && digits.iter().all(u8::is_ascii_digit) && json != b"-0";
    is_small.then(|| sign * digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

impl Fields {
    pub(crate) fn new(pointers: &Arc<[Pointer]>, rows: usize) -> Fields {
        let items = rows * pointers.len();
        Fields {
            pointers: pointers.clone(),
            kinds: Vec::with_capacity(items),
            places: Vec::with_capacity(items),
            numbers: Vec::with_capacity(items),
        }
    }

    pub(crate) fn find(values: &Column, pointers: &Arc<[Pointer]>) -> Fields {
        let mut fields = Fields::new(pointers, values.len());
        let paths: Vec<_> = pointers.iter().map(Pointer::tokens).collect();
        let mut places = vec![Place::default(); paths.len()];
        for row in (0..values.len()).take_while(|_| !paths.is_empty()) {
            let json = values.get(row).filter(|it| it.kind == Kind::Json).map(|it| it.bytes);
            match json.filter(|json| find_all(json, &paths, &mut places)) {
                Some(json) => fields.push(json, &places),
                None => fields.push(&[], &[]),
            }
        }
        fields
    }

    #[inline]
    pub(crate) fn pointers(&self) -> &Arc<[Pointer]> {
        &self.pointers
    }

    /// Whether it has just this many rows.
    #[inline]
    pub(crate) fn has(&self, rows: usize) -> bool {
        self.kinds.len() == rows * self.pointers.len()
    }

    /// Adds a row. Fields past the last place are unknown.
    #[inline]
    pub(crate) fn push(&mut self, json: &[u8], places: &[Place]) {
        for field in 0..self.pointers.len() {
            let place = places.get(field).cloned().unwrap_or_default();
            let (kind, number) = match &json[place.clone()] {
                [] => (UNKNOWN, 0),
                text @ [b'"', ..] if !text.contains(&b'\\') => (PLAIN_STRING, 0),
                other => whole(other).map_or((OTHER, 0), |number| (WHOLE, number)),
            };
            self.kinds.push(kind);
            self.places.push([place.start as u32, place.end as u32]);
            self.numbers.push(number);
        }
    }

    pub(crate) fn truncate(&mut self, rows: usize) {
        let items = rows * self.pointers.len();
        self.kinds.truncate(items);
        self.places.truncate(items);
        self.numbers.truncate(items);
    }

    /// Where each field is in this row's value. The place of one that is unknown is empty.
    #[inline]
    pub(crate) fn places_in(&self, row: usize) -> &[[u32; 2]] {
        &self.places[row * self.pointers.len()..][..self.pointers.len()]
    }

    /// Nothing for a tombstone, a null or an empty cell, as in SQL.
    #[inline]
    pub(crate) fn number(
        &self,
        values: &Column,
        row: usize,
        field: usize,
    ) -> Result<Option<Number>, String> {
        let (item, pointer) = (row * self.pointers.len() + field, &self.pointers[field]);
        if self.kinds[item] == WHOLE {
            return Ok(Some(self.numbers[item].into()));
        }
        let Some(value) = values.get(row) else { return Ok(None) };
        let [start, end] = self.places[item].map(|at| at as usize);
        Ok(match self.kinds[item] {
            UNKNOWN => pointer.optional_number(value.as_str()?)?,
            _ => pointer.optional_number_in(&value.as_str()?[start..end])?,
        })
    }
}
