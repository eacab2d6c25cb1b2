//! The entries of a store whose layout is the logic's: accumulators, windows and cells.

use crate::stored::{self, Accumulator};
use crate::{Change, Failure, Plan, State, StoreError, Window};
use wasmill_formats::Datum;
use wasmill_state::CELLS;

pub(crate) struct PluginValue<'a> {
    /// The cell's name and the plugin's key. An accumulator has neither.
    pub cell: Option<(&'a str, &'a [u8])>,
    pub state_version: u32,
    /// What the host keeps before the logic's bytes.
    preamble: &'a [u8],
    pub bytes: &'a [u8],
}

impl<'a> PluginValue<'a> {
    pub fn read(key: &'a [u8], value: &'a [u8]) -> Result<PluginValue<'a>, StoreError> {
        let payload = stored::payload(value)?;
        let (cell, bytes) = match key {
            [space, length, rest @ ..] if *space == CELLS.space => {
                let cell = rest.split_at_checked(usize::from(*length));
                let cell = cell.and_then(|(name, key)| Some((str::from_utf8(name).ok()?, key)));
                (Some(cell.ok_or(StoreError::Unreadable)?), payload)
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
        Ok(state.put(key, &[&stored::header(state_version), self.preamble, bytes])?)
    }
}

/// Returns the newest event time that the accumulator has seen.
#[inline(always)]
pub(crate) fn add_slot(
    plan: &mut Plan,
    key: Datum,
    window: Option<Window>,
    value: Option<&[u8]>,
) -> Result<i64, StoreError> {
    let stored = value.map(Accumulator::read).transpose()?;
    plan.keys.push(Some(key));
    plan.windows.extend(window.map(|window| [window.start, window.end]));
    plan.accumulators.push(stored.as_ref().map(|stored| Datum::raw(stored.bytes)));
    plan.largest = plan.largest.max(value.map_or(0, <[u8]>::len));
    plan.state_versions.push(value.map_or(0, stored::state_version));
    Ok(stored.map_or(0, |stored| stored.time))
}

/// If the change sets a value in a plugin's `state`: the cell, and the plugin's key and value.
pub fn cell_in(change: Change<'_>) -> Option<(&str, &[u8], &[u8])> {
    let value = change.value.filter(|_| change.key.first() == Some(&CELLS.space))?;
    let PluginValue { cell, bytes, .. } = PluginValue::read(change.key, value).ok()?;
    cell.map(|(cell, key)| (cell, key, bytes))
}
