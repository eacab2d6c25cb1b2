//! States that no task owns, for calls whose writes are thrown away.

use super::State;
use super::runs::Runs;
use crate::{CELLS, StoreError};

/// Past these, a copy would slow the task down.
const FORKED_CHANGES_MAX: usize = 16_384;
const FORKED_BYTES_MAX: usize = 1 << 20;

impl State {
    /// Empty, with nothing below it.
    pub fn detached() -> State {
        State { entry_bytes_max: usize::MAX, ..State::default() }
    }

    /// As [`detached`](Self::detached), for changes that are to go to a changelog with this limit.
    pub fn detached_within(entry_bytes_max: usize) -> State {
        State { entry_bytes_max, ..State::default() }
    }

    pub fn look_for_cells(&mut self) -> Result<(), StoreError> {
        if let Some(below) = &self.committed {
            self.has_cells = !below.scan(&[CELLS.space], &[CELLS.space + 1], 1)?.is_empty();
        }
        Ok(())
    }

    /// The plugin's cells as they are now, if they are cheap to copy.
    pub fn fork_cells(&self) -> Option<State> {
        let changes = if self.has_written_cells { &self.dirty[..] } else { &[] };
        if changes.len() > FORKED_CHANGES_MAX {
            return None;
        }
        // A snapshot makes the store below catch up, which most logic gives no reason for.
        let committed = if self.has_cells { self.snapshot().ok()? } else { None };
        let mut fork = State {
            committed,
            entry_bytes_max: self.entry_bytes_max,
            runs: Runs::new(*self.schema()),
            ..State::default()
        };
        for entry in changes.iter().map(|&id| &self.table[id]) {
            match entry.value() {
                _ if entry.key().first() != Some(&CELLS.space) => {}
                _ if fork.bytes() + entry.bytes().len() > FORKED_BYTES_MAX => return None,
                Some(value) => fork.put(entry.key(), &[value]).ok()?,
                None => fork.delete(entry.key()),
            }
        }
        Some(fork)
    }
}
