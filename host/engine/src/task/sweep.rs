//! Brings the values that no record touches into the current layout, a page at a time.
//!
//! It reads committed state alone: a version switches at a commit, so all above that is current.

use super::Task;
use crate::stored::{self, SWEEP};
use crate::{Access, Entries, Failure, PluginValue, Running, Stale, State, StoreError};
use serde::{Deserialize, Serialize};
use wasmill_pipeline::Work;

const PAGE_ROWS_MAX: usize = 128;
const PAGE_BYTES_TARGET: usize = 256 << 10;
/// A shorter cursor only repeats a little after a restart.
const STORED_CURSOR_BYTES_MAX: usize = 256;

/// One partition's progress.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// The version with which the layout came.
    pub since: u32,
    pub migrated: u64,
    /// Why the first value that could not be migrated was not.
    pub failure: Option<String>,
    pub has_ended: bool,
    /// The version that last worked on it.
    version: u32,
    cursor: Vec<u8>,
    #[serde(skip)]
    page_rows: usize,
}

impl Sweep {
    pub fn is_done(&self) -> bool {
        self.has_ended && self.failure.is_none()
    }

    fn next_page(&mut self, state: &State) -> Result<Entries, StoreError> {
        let space = state
            .schema()
            .descriptors()
            .filter(|it| it.is_logics())
            .map(|it| it.space)
            .find(|&space| self.cursor[..] < [space + 1][..]);
        let Some((space, committed)) = space.zip(state.snapshot()?) else {
            self.has_ended = true;
            return Ok(Entries::new());
        };
        let rows = self.page_rows.max(1);
        let page = committed.scan(self.cursor.as_slice().max(&[space]), &[space + 1], rows)?;
        let bytes: usize = page.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.page_rows = (rows * PAGE_BYTES_TARGET / bytes.max(1)).min(rows * 4).min(PAGE_ROWS_MAX);
        self.cursor = match page.last() {
            Some((last, _)) if page.len() == rows => stored::after(last),
            _ => vec![space + 1],
        };
        Ok(page)
    }

    fn advance(&mut self, state: &mut State, access: &mut Access) -> Result<(), StoreError> {
        let page = self.next_page(state)?;
        let mut stale = Vec::new();
        for (key, value) in &page {
            if stored::state_version(value) != access.state_version && !state.has_changed(key) {
                stale.push((&key[..], &value[..], PluginValue::read(key, value)?));
            }
        }
        for alike in stale.chunk_by(|(.., a), (.., b)| {
            (a.cell_name(), a.state_version) == (b.cell_name(), b.state_version)
        }) {
            let mut outcome = self.migrate(alike, state, access);
            // One at a time, until the first that fails alone: it may take its whole time limit.
            if outcome.is_err() && alike.len() > 1 {
                outcome = alike.chunks(1).try_for_each(|one| self.migrate(one, state, access));
            }
            match outcome {
                Ok(()) => {}
                Err(Failure::Store(error)) => return Err(error),
                Err(failure) => {
                    (self.failure, self.has_ended) = (Some(failure.to_string()), true);
                    break;
                }
            }
        }
        let cursor = self.cursor[..self.cursor.len().min(STORED_CURSOR_BYTES_MAX)].to_vec();
        let json =
            serde_json::json!(Sweep { cursor, failure: self.failure.clone(), ..*self }).to_string();
        state.put_own(&[SWEEP.space], json.as_bytes()).map_err(StoreError::from)
    }

    fn migrate(
        &mut self,
        alike: &[(&[u8], &[u8], PluginValue)],
        state: &mut State,
        access: &mut Access,
    ) -> Result<(), Failure> {
        let stale = Stale::of(state.schema(), alike.iter().map(|&(key, value, _)| (key, value)))?;
        let migrated = access.migrate(&stale, alike[0].2.state_version)?;
        for (row, (key, _, value)) in alike.iter().enumerate() {
            let bytes = migrated.get(row).map_or(&[][..], |migrated| migrated.bytes);
            value.rewrite(state, key, access.state_version, bytes)?;
        }
        self.migrated += alike.len() as u64;
        Ok(())
    }
}

impl Task {
    /// One that has failed begins again, since its value may have gone in the meantime.
    pub(super) fn load_sweeps(&mut self) -> Result<(), StoreError> {
        for (node, spec) in self.nodes.iter_mut().zip(&self.topology.plan.stages[self.stage].nodes)
        {
            let (Work::Step(_), Some(state)) = (spec.work, node.state) else { continue };
            if let Some(value) = self.states[state].1.get(&[SWEEP.space])? {
                let sweep: Sweep = serde_json::from_slice(stored::payload(value)?)
                    .map_err(|_| StoreError::Unreadable)?;
                node.sweep = Some(sweep).filter(|sweep| sweep.failure.is_none());
            }
        }
        Ok(())
    }

    /// Sweeps a page for each step that needs it, and returns whether any did.
    pub fn sweep(&mut self, running: &mut [Running]) -> Result<bool, StoreError> {
        let mut has_swept = false;
        for (node, spec) in self.nodes.iter_mut().zip(&self.topology.plan.stages[self.stage].nodes)
        {
            let (Work::Step(step), Some(state)) = (spec.work, node.state) else { continue };
            let Running { version, sweeps_since: Some(since), access, cpu, .. } =
                &mut running[step]
            else {
                continue;
            };
            // A new version may mend the migration.
            node.sweep.take_if(|sweep| {
                sweep.since != *since || (sweep.failure.is_some() && sweep.version != *version)
            });
            let sweep =
                node.sweep.get_or_insert_with(|| Sweep { since: *since, ..Sweep::default() });
            if !sweep.has_ended {
                let state = &mut self.states[state].1;
                (sweep.version, has_swept) = (*version, true);
                let began = cpu.start();
                sweep.advance(state, access)?;
                cpu.stop(began);
                state.forget_undo();
            }
        }
        Ok(has_swept)
    }

    /// By step.
    pub fn sweeps(&self) -> impl Iterator<Item = (usize, &Sweep)> {
        let specs = &self.topology.plan.stages[self.stage].nodes;
        self.nodes
            .iter()
            .zip(specs)
            .filter_map(|(node, spec)| Some((spec.work.step()?, node.sweep.as_ref()?)))
    }
}
