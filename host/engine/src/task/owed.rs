//! Results that `emit = "commit"` holds back until the commit.

use super::pass::Feed;
use super::{BATCH_ROWS_MAX, Task};
use crate::state::stored::{self, OWED};
use crate::{Batch, Failure, Row, Running, StoreError};
use hashbrown::HashSet;
use wasmill_formats::{Datum, Kind};

impl Task {
    /// Emits what is owed. If that pauses the task, the rest is stored, to be emitted later.
    pub(super) fn release_owed(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<(), StoreError> {
        for node in 0..self.nodes.len() {
            let rows = last_of_each_key(&std::mem::take(&mut self.nodes[node].owed));
            let mut done = 0;
            while done < rows.len() {
                let causes = done..rows.len().min(done + BATCH_ROWS_MAX);
                let (end, fault) =
                    self.advance(Feed::Owed { node, rows: &rows }, causes, running, now)?;
                done = end;
                if let Some(fault) = fault {
                    self.paused.get_or_insert(fault);
                    self.store_owed(node, rows.slice(done..rows.len()))?;
                    break;
                }
            }
        }
        Ok(())
    }

    fn store_owed(&mut self, node: usize, rows: Batch) -> Result<(), StoreError> {
        let Some(state) = self.nodes[node].state else {
            return Ok(());
        };
        let (state, mut buffer) = (&mut self.states[state].1, Vec::new());
        for row in rows.rows() {
            let Some(key) = row.key else { continue };
            let stored_key = stored::key_in(&mut buffer, OWED, key.bytes);
            let (header, kind) = (stored::header(0), [key.kind as u8]);
            // The key fits, as its accumulator did. Only the headers can be too much.
            (state.put(stored_key, &[&header, &kind, row.headers]))
                .or_else(|_: Failure| state.put(stored_key, &[&header, &kind]))
                .map_err(|_| stored::unreadable())?;
        }
        Ok(())
    }

    /// Takes up what a paused task stored.
    pub(super) fn load_owed(&mut self) -> Result<(), StoreError> {
        for node in &mut self.nodes {
            let Some(state) = node.state else { continue };
            let state = &mut self.states[state].1;
            for (key, value) in state.scan(&[OWED], &[OWED + 1], usize::MAX)? {
                let (kind, headers) =
                    stored::payload(&value)?.split_first().ok_or_else(stored::unreadable)?;
                let kind = Kind::from_code(*kind).ok_or_else(stored::unreadable)?;
                node.owed.push(Row {
                    key: Some(Datum { kind, bytes: &key[1..] }),
                    headers,
                    ..Row::default()
                });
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
        .filter(|&index| seen.insert(owed.keys.get(index).map(|key| key.bytes)))
        .collect();
    last.reverse();
    (last.into_iter().zip(0..)).map(|(index, cause)| Row { cause, ..owed.row(index) }).collect()
}
