//! Results that `emit = "commit"` holds back until the commit.

use super::pass::Feed;
use super::{BATCH_ROWS_MAX, Task};
use crate::Column;
use crate::state::stored::{self, SUPPRESSED};
use crate::state::{Id, State};
use crate::{Batch, Failure, Row, Running, StoreError};
use wasmill_formats::{Datum, Kind};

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

    pub(super) fn bytes(&self) -> usize {
        const BYTES_PER_ENTRY: usize = 13;
        self.len() * BYTES_PER_ENTRY + self.headers.parts().0.len()
    }

    /// The last entry of each accumulator, in order.
    fn last_of_each(&self) -> Vec<usize> {
        let mut seen =
            vec![false; self.entries.iter().map(|(id, _)| id.index() + 1).max().unwrap_or(0)];
        let is_last =
            |&index: &usize| !std::mem::replace(&mut seen[self.entries[index].0.index()], true);
        let mut last: Vec<_> = (0..self.len()).rev().filter(is_last).collect();
        last.reverse();
        last
    }

    fn rows(&self, entries: &[usize], state: &State) -> Result<Batch, StoreError> {
        let mut rows = Batch::with_room([entries.len(), entries.len() * 16, 0]);
        for (&index, cause) in entries.iter().zip(0..) {
            let (id, kind) = self.entries[index];
            let (key, window) = stored::split_accumulator_key(state.key(id))?;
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
            let key = stored::with_number(&[SUPPRESSED], number);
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
            for (key, value) in state.scan(&[SUPPRESSED], &[SUPPRESSED + 1], usize::MAX)? {
                let row = stored::unpack_whole_row(&value)?;
                let Datum { kind, bytes } = row.key.ok_or_else(stored::unreadable)?;
                let id = state.load(stored::accumulator_key(&mut Vec::new(), bytes, row.window))?;
                node.suppressed.push(id, kind, Some(Datum::raw(row.headers)));
                state.delete(&key);
            }
        }
        Ok(())
    }
}
