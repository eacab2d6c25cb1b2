//! Results that `emit = "commit"` holds back until the commit.

use crate::{Batch, Column, Row, StoreError};
use wasmill_formats::{Datum, Kind};
use wasmill_state::{Id, State};

/// Accumulators that have changed, each time with the headers of the row that did it.
#[derive(Default)]
pub(crate) struct SuppressionBuffer {
    entries: Vec<(Id, Kind)>,
    headers: Column,
}

impl SuppressionBuffer {
    #[inline]
    pub fn push(&mut self, id: Id, key_kind: Kind, headers: Option<Datum>) {
        self.entries.push((id, key_kind));
        self.headers.push(headers);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn truncate(&mut self, length: usize) {
        self.entries.truncate(length);
        self.headers.truncate(length);
    }

    pub fn bytes(&self) -> usize {
        const BYTES_PER_ENTRY: usize = 13;
        self.len() * BYTES_PER_ENTRY + self.headers.parts().0.len()
    }

    /// The last entry of each accumulator, in order.
    pub fn last_of_each(&self) -> Vec<usize> {
        let mut seen =
            vec![false; self.entries.iter().map(|(id, _)| id.index() + 1).max().unwrap_or(0)];
        let is_last =
            |&index: &usize| !std::mem::replace(&mut seen[self.entries[index].0.index()], true);
        let mut last: Vec<_> = (0..self.len()).rev().filter(is_last).collect();
        last.reverse();
        last
    }

    pub fn rows(&self, entries: &[usize], state: &State) -> Result<Batch, StoreError> {
        let mut rows = Batch::with_room([entries.len(), entries.len() * 16, 0]);
        for (&index, cause) in entries.iter().zip(0..) {
            let (id, kind) = self.entries[index];
            let (key, window) = state.schema().split_key(state.key(id))?;
            let headers = self.headers.get(index).map_or(&[][..], |packed| packed.bytes);
            rows.push(Row {
                key: Some(Datum { kind, bytes: &key }),
                window,
                headers,
                cause,
                ..Row::default()
            });
        }
        Ok(rows)
    }
}
