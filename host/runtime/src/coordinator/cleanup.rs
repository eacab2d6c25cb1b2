//! Deletes the local state of tasks that have left this host, and of steps that have left the pipeline.

use crate::control::Role;
use crate::restore;
use crate::storage::store_partition::StorePartition;
use crate::{Job, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const INTERVAL_MIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Cleanup {
    at: Duration,
    /// By a store partition's first key.
    unused_since: BTreeMap<Vec<u8>, Duration>,
}

impl Cleanup {
    /// After an edit.
    pub fn look_soon(&mut self) {
        self.at = Duration::ZERO;
    }

    /// Returns whether it deleted anything.
    pub fn carry_out(&mut self, job: &Job) -> Result<bool> {
        let now = job.parts.clock.elapsed();
        // A host that waits for its topology to run will need what it has.
        let placement = job
            .group
            .settled_placement()
            .filter(|placement| now >= self.at && placement.share.role == Role::Working);
        let Some((cluster, placement)) = job.parts.cluster.as_ref().zip(placement) else {
            return Ok(false);
        };
        // The same goes for what a successor is loading, and a worker may have yet to store its last commit.
        if job.control.metadata().edits.pending.is_some()
            || job.is_behind_edits(&job.control.metadata())
            || !job.mailboxes.iter().all(|mailbox| mailbox.has_applied_command())
        {
            return Ok(false);
        }
        self.at = now + INTERVAL_MIN.max(cluster.keeps_unused / 10);
        let held = placement.share.held().flat_map(|task| job.store_partitions(job.id_of(task)));
        let used: BTreeSet<_> = held
            .chain(restore::global_partitions(job))
            .map(|store_partition| store_partition.bounds().start)
            .collect();
        let edits = &job.control.metadata().edits;
        let (known, mut deleted) = (std::mem::take(&mut self.unused_since), Vec::new());
        for store_partition in StorePartition::all(&job.parts.store)?
            .into_iter()
            .filter(|store_partition| !used.contains(&store_partition.bounds().start))
        {
            let since = known.get(&store_partition.bounds().start).copied().unwrap_or(now);
            if now - since < cluster.keeps_unused && !edits.has_dropped(store_partition.name()) {
                self.unused_since.insert(store_partition.bounds().start, since);
            } else {
                deleted.push(store_partition);
            }
        }
        if deleted.is_empty() {
            return Ok(false);
        }
        // A global table's rows sort after its checkpoints, which must not outlive them.
        deleted.iter().try_for_each(StorePartition::wipe)?;
        tracing::info!(
            "deleted {} store partition(s) that this host no longer needs",
            deleted.len()
        );
        job.parts.store.clone().reclaim(deleted.iter().map(StorePartition::bounds).collect());
        Ok(true)
    }
}
