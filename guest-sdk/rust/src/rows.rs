//! What a call brings, whether in lists of their own or as parts of one.

use crate::bindings::types::{Batch, Column};
use crate::column::{packed, row_of};
use std::borrow::Cow;
use std::cell::OnceCell;

type List<'a> = Cow<'a, [u8]>;

/// What is left of a packed call.
pub(crate) struct Lists<'a>(pub &'a [u8]);

impl<'a> Lists<'a> {
    #[inline]
    pub fn take(&mut self) -> &'a [u8] {
        let (list, rest) = self.0[4..].split_at(u32::from_le_bytes(packed(self.0, 0)) as usize);
        self.0 = rest;
        list
    }

    pub fn column(&mut self) -> ColumnIn<'a> {
        ColumnIn { data: self.take().into(), ends: self.take().into(), kinds: self.take().into() }
    }

    pub fn rows(&mut self) -> Rows<'a> {
        Rows {
            keys: self.column(),
            values: self.column(),
            headers: self.column(),
            times: self.take().into(),
            windows: self.take().into(),
            inputs: self.take().into(),
            fields: Fields { kinds: self.take(), places: self.take(), numbers: self.take() },
            input_keys: OnceCell::new(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct ColumnIn<'a> {
    pub data: List<'a>,
    pub ends: List<'a>,
    pub kinds: List<'a>,
}

impl From<Column> for ColumnIn<'_> {
    fn from(Column { data, ends, kinds }: Column) -> Self {
        ColumnIn { data: data.into(), ends: ends.into(), kinds: kinds.into() }
    }
}

impl ColumnIn<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        row_of([&self.data, &self.ends, &self.kinds], row)
    }
}

/// Empty unless the call is packed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fields<'a> {
    pub kinds: &'a [u8],
    pub places: &'a [u8],
    pub numbers: &'a [u8],
}

#[derive(Clone)]
pub(crate) struct Rows<'a> {
    pub keys: ColumnIn<'a>,
    pub values: ColumnIn<'a>,
    pub headers: ColumnIn<'a>,
    pub times: List<'a>,
    pub windows: List<'a>,
    pub inputs: List<'a>,
    pub fields: Fields<'a>,
    /// Those of the host, once they have been asked for. It has them only for an aggregate.
    pub input_keys: OnceCell<Column>,
}

impl Rows<'_> {
    pub fn input_key(&self, row: usize) -> Option<&[u8]> {
        #[cfg(target_arch = "wasm32")]
        self.input_keys.get_or_init(crate::bindings::grouping::input_keys);
        match self.input_keys.get() {
            Some(keys) if row < keys.len() => keys.get(row),
            _ => self.keys.get(row),
        }
    }
}

impl From<Batch> for Rows<'_> {
    fn from(Batch { keys, values, headers, times, windows, inputs }: Batch) -> Self {
        Rows {
            keys: keys.into(),
            values: values.into(),
            headers: headers.into(),
            times: times.into(),
            windows: windows.into(),
            inputs: inputs.into(),
            fields: Fields::default(),
            input_keys: OnceCell::new(),
        }
    }
}
