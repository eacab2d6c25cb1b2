//! What an expression can read.

use crate::{Outcome, Value};
use wasmill_formats::{Datum, Pointer};

#[derive(Debug, Clone, Copy, Default)]
pub struct Record<'a> {
    pub key: Option<Datum<'a>>,
    pub value: Option<Datum<'a>>,
    /// Packed.
    pub headers: &'a [u8],
    pub time: Option<i64>,
    /// Start and end.
    pub window: Option<[i64; 2]>,
    /// Where the first of the declared fields are in the value. Any that is missing or empty here is looked for.
    pub places: &'a [[u32; 2]],
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    /// One record, or a join's left and right. A side that is absent is the default.
    pub records: &'a [Record<'a>],
    /// An aggregate's key.
    pub group: Option<Datum<'a>>,
    /// What an aggregate's functions give.
    pub(crate) results: &'a [Value<'a>],
}

impl<'a> Scope<'a> {
    #[inline]
    pub fn new(records: &'a [Record<'a>], group: Option<Datum<'a>>) -> Scope<'a> {
        Scope { records, group, results: &[] }
    }
}

impl<'a> Record<'a> {
    /// The JSON of the declared field with this number.
    #[inline]
    pub(crate) fn field(&self, number: usize, pointer: &Pointer) -> Outcome<Option<&'a str>> {
        let Some(value) = self.value.filter(|it| !it.bytes.is_empty()) else { return Ok(None) };
        match self.places.get(number).filter(|[start, end]| start < end) {
            Some(&[start, end]) => {
                Datum::raw(&value.bytes[start as usize..end as usize]).as_str().map(Some)
            }
            None => Ok(pointer.find(value.as_str()?)?),
        }
    }
}
