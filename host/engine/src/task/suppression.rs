//! Has nodes emit their suppressed results at a commit.

use super::Task;
use super::feed::Feed;
use crate::stored::{self, SUPPRESSED};
use crate::{BATCH_ROWS_MAX, Batch, Failure, Row, Running, StoreError};
use wasmill_formats::Datum;

impl Task {
    /// Emits what has been suppressed. If that pauses the task, the rest is stored, to be emitted later.
    pub(super) fn release_suppressed(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<(), Failure> {
        for node in 0..self.nodes.len() {
            let Some(state) = self.nodes[node].state else { continue };
            let suppressed = std::mem::take(&mut self.nodes[node].suppressed);
            let mut rest = &suppressed.last_of_each()[..];
            while !rest.is_empty() {
                let rows = suppressed
                    .rows(&rest[..rest.len().min(BATCH_ROWS_MAX)], &self.states[state].1)?;
                let (done, fault) = self.advance(
                    Feed::Suppressed { node, rows: &rows },
                    0..rows.len(),
                    running,
                    now,
                )?;
                rest = &rest[done..];
                if fault.is_some() {
                    self.pause_on(fault);
                    self.store_suppressed(node, suppressed.rows(rest, &self.states[state].1)?)?;
                    break;
                }
            }

            // Its output clock has been waiting for these.
            if !suppressed.is_empty() && self.paused.is_none() {
                self.pass_time(None, node, running, now)?;
            }
        }
        Ok(())
    }

    fn store_suppressed(&mut self, node: usize, rows: Batch) -> Result<(), Failure> {
        let Some(state) = self.nodes[node].state.map(|state| &mut self.states[state].1) else {
            return Ok(());
        };
        for (row, number) in rows.rows().zip(0..) {
            let key = stored::with_number(&[SUPPRESSED.space], number);
            // The key fits, as its accumulator did. Only the headers can be too much.
            (state.put_own(&key, &stored::pack_whole_row(row))).or_else(|_| {
                state.put_own(&key, &stored::pack_whole_row(Row { headers: &[], ..row }))
            })?;
        }
        Ok(())
    }

    /// Takes up what a paused task stored.
    pub(super) fn load_suppressed(&mut self) -> Result<(), StoreError> {
        for (node, spec) in self.nodes.iter_mut().zip(&self.topology.plan.stages[self.stage].nodes)
        {
            let Some(state) = node.state.filter(|_| spec.topic.is_none()) else { continue };
            let state = &mut self.states[state].1;
            for (key, value) in
                state.scan(&[SUPPRESSED.space], &[SUPPRESSED.space + 1], usize::MAX)?
            {
                let row = stored::unpack_whole_row(&value)?;
                let Datum { kind, bytes } = row.key.ok_or(StoreError::Unreadable)?;
                let id = state.load(stored::accumulator_key(&mut Vec::new(), bytes, row.window))?;
                node.suppressed.push(id, kind, Some(Datum::raw(row.headers)));
                state.delete(&key);
            }
        }
        Ok(())
    }
}
