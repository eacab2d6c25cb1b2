//! A call that failed, with the state that it read: all that it takes to make that call again.

use super::Invocation;
use crate::PluginValue;
use crate::saved::Saved;
use crate::*;
use serde::{Deserialize, Serialize};
use wasmill_formats::Datum;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Incident {
    pub fault: Fault,
    call: Invocation,
    state: Vec<CellEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct CellEntry {
    cell: String,
    key: Saved,
    value: Saved,
    state_version: u32,
}

impl Incident {
    pub(super) fn new(
        fault: Fault,
        call: Invocation,
        mut reads: Vec<Vec<u8>>,
        state: &mut State,
    ) -> Result<Incident, StoreError> {
        reads.sort_unstable();
        reads.dedup();
        let mut entries = Vec::new();
        for stored_key in &reads {
            let Some(stored) = state.get(stored_key)? else { continue };
            let PluginValue { cell, state_version, bytes, .. } =
                PluginValue::read(stored_key, stored)?;
            let (cell, key) = cell.unwrap_or_default();
            let [key, value] = [key, bytes].map(|bytes| Datum::raw(bytes).into());
            entries.push(CellEntry { cell: cell.to_owned(), key, value, state_version });
        }
        Ok(Incident { fault, call, state: entries })
    }

    /// Makes the call on other logic, which migrates the state if it must and can.
    pub fn replay(&self, program: &dyn Program, setup: &Setup) -> Result<Vec<Answer>, Failure> {
        let mut state = State::detached();
        let mut layouts: Vec<_> = self.state.iter().map(|entry| entry.state_version).collect();
        if let Invocation::Aggregate { plan, .. } = &self.call {
            if plan.keys.len() != plan.accumulators.len() {
                return Err("the saved call has more or fewer keys than accumulators"
                    .to_owned()
                    .into());
            }
            let stored = (0..plan.accumulators.len()).zip(&plan.state_versions);
            layouts.extend(
                stored.filter_map(|(slot, layout)| plan.accumulators.get(slot).map(|_| *layout)),
            );
        }
        for CellEntry { cell, key, value, state_version } in &self.state {
            let mut cells = Cells { state: &mut state, access: &mut Access::new(*state_version) };
            cells.put(cell, key.datum().bytes, value.datum().bytes)?;
        }
        let (mut running, manifest) = (Running::new(0, program, true), program.manifest());
        let own = manifest.state_version;
        for other in layouts.into_iter().filter(|&layout| layout != own) {
            if !manifest.migrates(other, own) {
                return Err(format!(
                    "the saved state has state version {other}, and the plugin has {own} with no migration from that"
                )
                .into());
            }
            running.migrate_from(other, program);
        }
        self.call.answers(&self.call.run(&mut running, &mut state)?, setup)
    }
}
