//! What workers measure of themselves. Reading it waits neither for the log nor for a rebalance.

use crate::Job;
use crate::status::{PartStatus, PassedOver};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use wasmill_engine::{Fault, Running, Tallies, Tally};

const VERSIONS_KEPT: u32 = 8;
const PASSED_OVER_KEPT: usize = 20;
/// Beyond its commit interval. A commit takes longer only if something is wrong.
const COMMIT_DELAY_MAX: Duration = Duration::from_secs(10);

/// Since the process began.
#[derive(Debug, Clone, Default)]
pub struct Meters {
    pub tallies: Tallies,
    /// By step and version, for the latest few versions.
    pub cpu: BTreeMap<(usize, u32), Duration>,
    pub commits: Latencies,
    /// How often it has dropped its uncommitted work.
    pub restarts: u64,
    pub cached_bytes: usize,
    /// When it last committed, or found nothing to commit. Nothing while it has no tasks.
    pub(crate) committed_at: Option<Duration>,
    /// Its last error, unless it has committed since.
    pub(crate) error: Option<String>,
    passed_over: VecDeque<PassedOver>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Latencies {
    /// How many took at most each of [`Self::BOUNDS_MILLIS`].
    pub within: [u64; Self::BOUNDS_MILLIS.len()],
    pub count: u64,
    pub sum: Duration,
}

impl Latencies {
    pub const BOUNDS_MILLIS: [u64; 12] =
        [2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];

    pub(crate) fn note(&mut self, latency: Duration) {
        for (count, bound) in self.within.iter_mut().zip(Self::BOUNDS_MILLIS) {
            *count += u64::from(latency <= Duration::from_millis(bound));
        }
        self.count += 1;
        self.sum += latency;
    }
}

impl Meters {
    pub(crate) fn take_cpu(&mut self, running: &mut [Running]) {
        for (step, Running { version, cpu, .. }) in running.iter_mut().enumerate() {
            *self.cpu.entry((step, *version)).or_default() += std::mem::take(&mut cpu.spent);
        }
        self.cpu.retain(|&(step, version), _| version + VERSIONS_KEPT > running[step].version);
    }

    pub(crate) fn note_passed_over(&mut self, faults: &[Fault], at: i64) {
        for fault in faults.iter().cloned() {
            self.passed_over.truncate(PASSED_OVER_KEPT - 1);
            self.passed_over.push_front(PassedOver { at, fault });
        }
    }
}

pub(crate) fn keep_latest(passed_over: &mut Vec<PassedOver>) {
    passed_over.sort_by_key(|it| std::cmp::Reverse(it.at));
    passed_over.truncate(PASSED_OVER_KEPT);
}

impl Job {
    /// By worker.
    pub fn meters(&self) -> Vec<Meters> {
        self.mailboxes.iter().map(|mailbox| mailbox.report.lock().meters.clone()).collect()
    }

    pub fn records(&self) -> Tally {
        let mut records = Tally::default();
        self.mailboxes
            .iter()
            .for_each(|mailbox| records += mailbox.report.lock().meters.tallies.total);
        records
    }

    pub fn part_statuses(&self) -> Vec<PartStatus> {
        let mut tallies = Tallies::default();
        self.mailboxes.iter().for_each(|mailbox| tallies += &mailbox.report.lock().meters.tallies);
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
        self.topology.pipeline.parts().zip(counts).map(status).collect()
    }

    /// By worker, for those that have tasks.
    pub fn commit_ages(&self) -> Vec<Option<Duration>> {
        let now = self.parts.clock.elapsed();
        let age = |at| now.saturating_sub(at);
        self.mailboxes
            .iter()
            .map(|mailbox| mailbox.report.lock().meters.committed_at.map(age))
            .collect()
    }

    /// What keeps workers from committing, tasks from running, and the host from the log.
    pub(crate) fn troubles(&self) -> Vec<String> {
        let overdue = COMMIT_DELAY_MAX + self.topology.pipeline.commit_interval;
        let trouble = |(index, (meters, age)): (usize, (Meters, Option<Duration>))| {
            let stuck = age
                .filter(|&age| age > overdue)
                .map(|age| format!("it has not committed for {} s", age.as_secs()));
            Some(format!("thread {index}: {}", meters.error.or(stuck)?))
        };
        let workers = self.meters().into_iter().zip(self.commit_ages()).enumerate();
        let stopped = self.tasks().into_iter().filter_map(|task| task.stoppage());
        workers.filter_map(trouble).chain(stopped).chain(self.waits()).collect()
    }

    pub(crate) fn passed_over(&self) -> Vec<PassedOver> {
        let mut all = self.meters().into_iter().flat_map(|meters| meters.passed_over).collect();
        keep_latest(&mut all);
        all
    }

    /// By store: about how much of the disk it takes, copies for other hosts' tasks included.
    pub fn store_bytes(&self) -> Vec<u64> {
        let plan = &self.topology.plan;
        let bounds = |store| {
            let last = plan.store_partitions(store).saturating_sub(1);
            self.store_partition(store, 0).bounds().start
                ..self.store_partition(store, last).bounds().end
        };
        self.parts.store.disk_bytes(&(0..plan.stores.len()).map(bounds).collect::<Vec<_>>())
    }
}
