//! The records that lie in partitions which their keys have left, until they have been processed. Those that do not
//! fit in memory are in the local store, under keys of the host's own.

use crate::{Result, Store, WriteBatch};
use std::collections::BTreeMap;
use std::sync::Arc;

const PREFIX: &[u8] = b"\0left";

/// A key's hash, a partition, and a rank that tells several of its records there apart.
pub(super) type Slot = (u64, u32, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Left {
    pub offset: i64,
    pub time: i64,
}

pub(super) struct LeftKeys {
    recent: BTreeMap<Slot, Left>,
    recent_max: usize,
    store: Arc<dyn Store>,
    /// Tells its entries there from those of other topics and jobs.
    number: u64,
    /// By partition: the last offset that the store has.
    spilled_until: BTreeMap<u32, i64>,
}

/// Deletes what an earlier process has left.
pub(super) fn clear_store(store: &dyn Store) -> Result<()> {
    let end = [PREFIX, &[u8::MAX]].concat();
    if !store.scan(PREFIX, &end, 1)?.is_empty() {
        store.delete_range(PREFIX, &end)?;
    }
    Ok(())
}

impl LeftKeys {
    pub fn new(store: Arc<dyn Store>, number: u64, recent_max: usize) -> LeftKeys {
        LeftKeys {
            recent: BTreeMap::new(),
            recent_max,
            store,
            number,
            spilled_until: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.spilled_until.is_empty()
    }

    fn key(&self, (hash, partition, rank): Slot) -> Vec<u8> {
        let numbers = [self.number, hash, partition.into(), rank].map(u64::to_be_bytes);
        [PREFIX, numbers.as_flattened()].concat()
    }

    /// A reader that has been replaced comes by again, so the later offset stays.
    pub fn insert(&mut self, slot: Slot, left: Left) -> Result<()> {
        if self.spilled_until.get(&slot.1).is_some_and(|&until| left.offset < until) {
            return Ok(());
        }
        self.recent.entry(slot).and_modify(|known| *known = left.max(*known)).or_insert(left);
        if self.recent.len() >= self.recent_max {
            let mut batch = WriteBatch::default();
            for (&slot, &Left { offset, time }) in &self.recent {
                batch.set(
                    &[&self.key(slot)],
                    Some([offset, time].map(i64::to_le_bytes).as_flattened()),
                );
            }
            self.store.write(&batch)?;
            for ((_, partition, _), Left { offset, .. }) in std::mem::take(&mut self.recent) {
                let until = self.spilled_until.entry(partition).or_default();
                *until = offset.max(*until);
            }
        }
        Ok(())
    }

    /// Of this key's entries in this partition, the first from this rank on, in memory or in the store.
    pub fn find(&self, slot @ (hash, partition, _): Slot) -> Result<Option<Left>> {
        let last = (hash, partition, u64::MAX);
        let recent = self.recent.range(slot..=last).next().map(|(_, &left)| left);
        if !self.spilled_until.contains_key(&partition) {
            return Ok(recent);
        }
        let found = self.store.scan(&self.key(slot), &[self.key(last), vec![0]].concat(), 1)?.pop();
        let spilled = found.and_then(|(_, value)| match *value.as_chunks().0 {
            [offset, time] => {
                Some(Left { offset: i64::from_le_bytes(offset), time: i64::from_le_bytes(time) })
            }
            _ => None,
        });
        Ok(recent.max(spilled))
    }

    /// `committed` is by partition.
    pub fn forget(&mut self, committed: &[i64]) -> Result<()> {
        self.recent.retain(|&(_, partition, _), left| left.offset >= committed[partition as usize]);
        let is_over = |(&partition, &until): (&u32, &i64)| until < committed[partition as usize];
        if !self.spilled_until.is_empty() && self.spilled_until.iter().all(is_over) {
            self.spilled_until.clear();
            self.store
                .delete_range(&self.key((0, 0, 0)), &self.key((u64::MAX, u32::MAX, u64::MAX)))?;
        }
        Ok(())
    }
}
