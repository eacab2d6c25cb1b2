//! Results that `emit = "commit"` holds back until the commit.

use super::pass::Feed;
use super::{BATCH_ROWS_MAX, Task};
use crate::state::stored::{self, OWED};
use crate::{Batch, Failure, Row, Running, StoreError};
use hashbrown::HashSet;

impl Task {
    /// Emits what is owed. If that pauses the task, the rest is stored, to be emitted later.
    pub(super) fn release_owed(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<(), Failure> {
        for node in 0..self.nodes.len() {
            let rows = last_of_each_key(&std::mem::take(&mut self.nodes[node].owed));
            let mut done = 0;
            self.releasing = Some(node);
            while done < rows.len() {
                let causes = done..rows.len().min(done + BATCH_ROWS_MAX);
                let (end, fault) =
                    self.advance(Feed::Owed { node, rows: &rows }, causes, running, now)?;
                done = end;
                if fault.is_some() {
                    self.pause_on(fault);
                    self.store_owed(node, rows.slice(done..rows.len()))?;
                    break;
                }
            }
            self.releasing = None;
            // Its output clock has been waiting for these.
            if !rows.is_empty() && self.paused.is_none() {
                self.pass_time(None, running, now)?;
            }
        }
        Ok(())
    }

    fn store_owed(&mut self, node: usize, rows: Batch) -> Result<(), Failure> {
        let Some(state) = self.nodes[node].state.map(|state| &mut self.states[state].1) else {
            return Ok(());
        };
        for (row, number) in rows.rows().zip(0..) {
            let key = stored::with_number(&[OWED], number);
            // The key fits, as its accumulator did. Only the headers can be too much.
            (state.put_own(&key, &stored::pack_whole_row(row))).or_else(|_| {
                state.put_own(&key, &stored::pack_whole_row(Row { headers: &[], ..row }))
            })?;
        }
        Ok(())
    }

    /// Takes up what a paused task stored.
    pub(super) fn load_owed(&mut self) -> Result<(), StoreError> {
        for (node, spec) in
            self.nodes.iter_mut().zip(&self.blueprint.layout.stages[self.stage].nodes)
        {
            let Some(state) = node.state.filter(|_| spec.topic.is_none()) else { continue };
            let state = &mut self.states[state].1;
            for (key, value) in state.scan(&[OWED], &[OWED + 1], usize::MAX)? {
                node.owed.push(stored::unpack_whole_row(&value)?);
                state.delete(&key);
            }
        }
        Ok(())
    }
}

fn last_of_each_key(owed: &Batch) -> Batch {
    let mut seen = HashSet::new();
    let mut last: Vec<_> = (0..owed.len())
        .rev()
        .map(|index| owed.row(index))
        .filter(|row| seen.insert((row.key.map(|key| key.bytes), row.window)))
        .collect();
    last.reverse();
    (last.into_iter().zip(0..)).map(|(row, cause)| Row { cause, ..row }).collect()
}
