//! The entries of a store whose layout is the logic's: accumulators, windows and cells.

use super::stored::{self, ACCUMULATOR, Accumulator, CELL, WINDOW};
use super::{State, StoreError};
use crate::Failure;

pub(crate) struct PluginValue<'a> {
    /// The cell's name and the plugin's key. An accumulator has neither.
    pub cell: Option<(&'a str, &'a [u8])>,
    pub state_version: u32,
    /// What the host keeps before the logic's bytes.
    preamble: &'a [u8],
    pub bytes: &'a [u8],
}

impl<'a> PluginValue<'a> {
    /// In key order.
    pub const SPACES: [u8; 3] = [ACCUMULATOR, CELL, WINDOW];

    pub fn read(key: &'a [u8], value: &'a [u8]) -> Result<PluginValue<'a>, StoreError> {
        let payload = stored::payload(value)?;
        let (cell, bytes) = match key {
            [CELL, length, rest @ ..] => {
                let cell = rest.split_at_checked(usize::from(*length));
                let cell = cell.and_then(|(name, key)| Some((str::from_utf8(name).ok()?, key)));
                (Some(cell.ok_or_else(stored::unreadable)?), payload)
            }
            _ => (None, Accumulator::read(value)?.bytes),
        };
        let preamble = &payload[..payload.len() - bytes.len()];
        Ok(PluginValue { cell, state_version: stored::state_version(value), preamble, bytes })
    }

    pub fn cell_name(&self) -> Option<&'a str> {
        self.cell.map(|(name, _)| name)
    }

    pub fn rewrite(
        &self,
        state: &mut State,
        key: &[u8],
        state_version: u32,
        bytes: &[u8],
    ) -> Result<(), Failure> {
        state.has_written_cells |= self.cell.is_some();
        state.put(key, &[&stored::header(state_version), self.preamble, bytes])
    }
}
