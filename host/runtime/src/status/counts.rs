//! The workers' meters, added up. Reading them waits neither for the log nor for a rebalance.

use super::Statuses;
use crate::Meters;
use crate::status::meters::keep_latest;
use crate::status::{PartStatus, PassedOver};
use std::time::Duration;
use wasmill_engine::{Tallies, Tally};

/// Beyond its commit interval. A commit takes longer only if something is wrong.
const COMMIT_DELAY_MAX: Duration = Duration::from_secs(10);

impl Statuses<'_> {
    /// By worker.
    pub fn meters(&self) -> Vec<Meters> {
        self.job.mailboxes.iter().map(|mailbox| mailbox.report.lock().meters.clone()).collect()
    }

    pub fn records(&self) -> Tally {
        let mut records = Tally::default();
        self.job
            .mailboxes
            .iter()
            .for_each(|mailbox| records += mailbox.report.lock().meters.tallies.total);
        records
    }

    pub fn part_statuses(&self) -> Vec<PartStatus> {
        let mut tallies = Tallies::default();
        self.job
            .mailboxes
            .iter()
            .for_each(|mailbox| tallies += &mailbox.report.lock().meters.tallies);
        let counts = tallies.parts.into_iter().chain(std::iter::repeat(Tally::default()));
        let status = |((kind, name), tally): ((_, &str), Tally)| {
            let Tally { read, late, skipped, dead_lettered, dropped, partly_late, missed, .. } =
                tally;
            PartStatus {
                kind,
                name: name.into(),
                records: read,
                late,
                skipped,
                dead_lettered,
                dropped,
                partly_late,
                missed,
            }
        };
        self.job.topology.pipeline.parts().zip(counts).map(status).collect()
    }

    /// By worker, for those that have tasks.
    pub fn commit_ages(&self) -> Vec<Option<Duration>> {
        let now = self.job.parts.clock.elapsed();
        let age = |at| now.saturating_sub(at);
        self.job
            .mailboxes
            .iter()
            .map(|mailbox| mailbox.report.lock().meters.committed_at.map(age))
            .collect()
    }

    /// What keeps workers from committing, tasks from running, and the host from the log and from its services.
    pub(crate) fn troubles(&self) -> Vec<String> {
        let overdue = COMMIT_DELAY_MAX + self.job.topology.pipeline.commit_interval;
        let trouble = |(index, (meters, age)): (usize, (Meters, Option<Duration>))| {
            let stuck = age
                .filter(|&age| age > overdue)
                .map(|age| format!("it has not committed for {} s", age.as_secs()));
            Some(format!("thread {index}: {}", meters.error.or(stuck)?))
        };
        let workers = self.meters().into_iter().zip(self.commit_ages()).enumerate();
        let stopped = self.job.tasks().into_iter().filter_map(|task| task.stoppage());
        workers
            .filter_map(trouble)
            .chain(stopped)
            .chain(self.job.waits())
            .chain(self.job.topology.pipeline.service_troubles())
            .collect()
    }

    pub(crate) fn passed_over(&self) -> Vec<PassedOver> {
        let mut all = self.meters().into_iter().flat_map(|meters| meters.passed_over).collect();
        keep_latest(&mut all);
        all
    }

    /// By store: about how much of the disk it takes, copies for other hosts' tasks included.
    pub fn store_bytes(&self) -> Vec<u64> {
        let plan = &self.job.topology.plan;
        let bounds = |store| {
            let last = plan.store_partitions(store).saturating_sub(1);
            self.job.store_partition(store, 0).bounds().start
                ..self.job.store_partition(store, last).bounds().end
        };
        self.job.parts.store.disk_bytes(&(0..plan.stores.len()).map(bounds).collect::<Vec<_>>())
    }
}
