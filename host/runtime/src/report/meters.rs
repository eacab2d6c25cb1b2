//! What workers measure of themselves. Reading it waits neither for the log nor for a rebalance.

use crate::report::PassedOver;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use wasmill_engine::{Fault, Running, Tallies};
use wasmill_pipeline::StepId;

const VERSIONS_KEPT: u32 = 8;
const PASSED_OVER_KEPT: usize = 20;

/// Since the process began.
#[derive(Debug, Clone, Default)]
pub struct Meters {
    pub tallies: Tallies,
    /// By step and version, for the latest few versions.
    pub cpu: BTreeMap<(StepId, u32), Duration>,
    pub commits: Latencies,
    /// How often it has dropped its uncommitted work.
    pub restarts: u64,
    pub cached_bytes: usize,
    /// When it last committed, or found nothing to commit. Nothing while it has no tasks.
    pub(crate) committed_at: Option<Duration>,
    /// Its last error, unless it has committed since.
    pub(crate) error: Option<String>,
    pub(crate) passed_over: VecDeque<PassedOver>,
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
    pub(crate) fn take_cpu(&mut self, step: StepId, Running { version, cpu, .. }: &mut Running) {
        *self.cpu.entry((step, *version)).or_default() += std::mem::take(&mut cpu.spent);
        self.cpu.retain(|&(of, older), _| of != step || older + VERSIONS_KEPT > *version);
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
