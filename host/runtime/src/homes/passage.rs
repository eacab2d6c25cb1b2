//! A record that waits in a lookup is committed, and has yet to reach the state after that. This follows
//! the tasks' notes to find the offsets before which every record has.

use crate::log::{GroupOffset, Offsets, Partition};
use crate::notes;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Passage {
    pub passed: Offsets,
    pending: BTreeMap<Partition, Pending>,
}

struct Pending {
    offset: i64,
    /// How many lookups the records before it have left.
    lookups_left: usize,
    /// The number of the last row that the next lookup had held by then.
    last_row: Option<i64>,
}

impl Passage {
    /// `lookups` has the names of their stores, each after those that feed it.
    pub fn follow(&mut self, lookups: &[&str], committed: &GroupOffset) {
        let first = Pending { offset: committed.offset, lookups_left: 0, last_row: None };
        let pending = self.pending.entry(committed.partition.clone()).or_insert(first);
        while let Some(store) = lookups.get(pending.lookups_left) {
            let (released, held) = notes::noted_rows(committed, store).unwrap_or_default();
            if released < held.min(*pending.last_row.get_or_insert(held)) {
                return;
            }
            (pending.lookups_left, pending.last_row) = (pending.lookups_left + 1, None);
        }
        self.passed.insert(committed.partition.clone(), pending.offset);
        self.pending.remove(&committed.partition);
    }

    /// Whether records still wait that were committed before it first looked.
    pub fn has_earlier_records(&self) -> bool {
        self.pending.keys().any(|partition| !self.passed.contains_key(partition))
    }
}
