//! Gives the host that seeds a job its copy of the state on the way, so that it need not read it back from the changelogs.

use crate::job::budget::Budget;
use crate::log::{Position, Receipt};
use crate::storage::store_partition::{Checkpoint, StorePartition};
use crate::{Result, Store, WriteBatch};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::{Record, Records, Unpacker};
use wasmill_pipeline::{PhysicalPlan, Pipeline, TopicId};

pub(super) struct LocalCopy {
    store: Arc<dyn Store>,
    /// By changelog partition. Other topics have none.
    partitions: BTreeMap<(TopicId, u32), Copied>,
    gathered: WriteBatch,
    gathered_bytes_max: usize,
}

struct Copied {
    store_partition: StorePartition,
    unpacker: Unpacker,
    /// How far its changelog has been committed, if that has yet to be stored.
    end: Option<i64>,
}

impl LocalCopy {
    pub fn new(store: Arc<dyn Store>, pipeline: &Pipeline, plan: &PhysicalPlan) -> LocalCopy {
        let mut partitions = BTreeMap::new();
        for (index, spec) in plan.stores.iter().enumerate() {
            for partition in 0..plan.store_partitions(index) {
                let store_partition =
                    StorePartition::new(store.clone(), &pipeline.in_edition(&spec.name), partition);
                let copied = Copied { store_partition, unpacker: Unpacker::default(), end: None };
                partitions.insert((spec.changelog, partition), copied);
            }
        }
        let gathered_bytes_max = Budget::new(pipeline.memory, 1).restore;
        LocalCopy { store, partitions, gathered: WriteBatch::default(), gathered_bytes_max }
    }

    /// For records that have been sent.
    pub fn add(&mut self, records: &Records) -> Result<()> {
        for Record { topic, partition, key, value, .. } in records.iter() {
            let own = self.partitions.get_mut(&(topic, partition.unwrap_or(0)));
            let Some(Copied { store_partition, unpacker, .. }) = own else { continue };
            unpacker.apply((key.unwrap_or_default(), value), store_partition, |key, value| {
                store_partition.stage_entry(&mut self.gathered, key, value)
            })?;
        }
        Ok(())
    }

    /// For the commit of all that has been added.
    pub fn mark_committed(&mut self, receipt: &Receipt, now: i64) -> Result<()> {
        for (&(topic, partition), copied) in &mut self.partitions {
            copied.end = receipt.end_of(topic, partition).ok().or(copied.end);
        }
        if self.gathered.bytes() < self.gathered_bytes_max { Ok(()) } else { self.store(now) }
    }

    /// Call only right after a commit.
    pub fn store(&mut self, written_at: i64) -> Result<()> {
        for Copied { store_partition, end, .. } in self.partitions.values_mut() {
            let Some(offset) = end.take() else { continue };
            let checkpoint = Checkpoint { offset, written_at, verified: Position::default() };
            store_partition.stage(&mut self.gathered, std::iter::empty(), checkpoint);
        }
        if !self.gathered.is_empty() {
            self.store.write_in_haste(&self.gathered)?;
        }
        self.gathered.clear();
        self.partitions.values_mut().for_each(|it| it.unpacker.mark_stored());
        Ok(())
    }
}
