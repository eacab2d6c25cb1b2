//! Makes a saved call again, on other logic.

use super::incident::CellEntry;
use super::invocation::with_results;
use crate::{
    Access, Answer, Cells, Failure, Incident, Invocation, Outcome, Program, Running, Setup, State,
    Tables, Times,
};

impl Invocation {
    /// Leaves `state` as it was.
    pub fn run(&self, running: &mut Running, state: &mut State) -> Result<Outcome, Failure> {
        let mark = state.mark();
        let outcome = match self {
            Invocation::Transform { rows } => {
                running.transform(rows, state).map(|out| Outcome::Emitted(out, rows.len()))
            }
            Invocation::Aggregate { rows, plan } => running
                .aggregate(rows, &with_results(plan), state)
                .map(|reply| Outcome::Values(reply.results)),
            Invocation::Join { pairing } => running.join(pairing, state).map(Outcome::Values),
            Invocation::Process { rows, clocks, wall } => running
                .process(rows, Times { clocks, wall: *wall }, state)
                .map(|(out, taken)| Outcome::Emitted(out, taken)),
            Invocation::Timer { rows, domain, at, clocks, wall } => running
                .fire(rows, *domain, *at, Times { clocks, wall: *wall }, state)
                .map(|out| Outcome::Emitted(out, rows.len())),
        };
        state.roll_back(mark);
        outcome
    }
}

impl Incident {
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
        running.lend_tables(&Tables::of_entries(&setup.tables, &self.tables)?);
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
