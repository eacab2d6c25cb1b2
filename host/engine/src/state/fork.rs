//! States that no task owns, for calls whose writes are thrown away.

use super::stored::CELL;
use super::{Committed, State};

/// Past these, a copy would slow the task down.
const FORKED_CHANGES_MAX: usize = 16_384;
const FORKED_BYTES_MAX: usize = 1 << 20;

impl State {
    /// Empty, with nothing below it.
    pub(crate) fn detached() -> State {
        State { entry_bytes_max: usize::MAX, ..State::default() }
    }

    /// The plugin's cells as they are now, if they are cheap to copy.
    pub(crate) fn fork_cells(&self) -> Option<State> {
        let changes = if self.has_written_cells { &self.dirty[..] } else { &[] };
        if changes.len() > FORKED_CHANGES_MAX {
            return None;
        }
        let committed = self.committed.clone().map(Committed::snapshot);
        let mut fork =
            State { committed, entry_bytes_max: self.entry_bytes_max, ..State::default() };
        for entry in changes.iter().map(|&index| &self.entries[index as usize]) {
            match entry.current() {
                _ if entry.key.first() != Some(&CELL) => {}
                _ if fork.bytes() + entry.value.len() > FORKED_BYTES_MAX => return None,
                Some(value) => fork.put(&entry.key, &[value]).ok()?,
                None => fork.delete(&entry.key),
            }
        }
        Some(fork)
    }
}
