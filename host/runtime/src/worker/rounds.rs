//! Decides when a sorter's round begins, and ends it once all has come that was in Kafka by then.

use super::gate::Gate;
use super::progress::Progress;
use crate::{ErrorKind, Job, Result};
use std::time::Duration;
use wasmill_engine::{Holding, LIVE_MILLIS, Position, Task};
use wasmill_pipeline::{Sorter, Sorting};

/// Each round asks the brokers for offsets, so they begin no more often than this.
const ROUND_INTERVAL: Duration = Duration::from_millis(10);
/// How often old rows have it look for a stream that waits.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Rounds {
    sorter: Sorter,
    gate: Gate,
    /// The end of the round that has begun.
    last: Option<Position>,
    /// Since when rows have waited for one to begin.
    waits_since: Option<Duration>,
    begins_at: Duration,
}

impl Rounds {
    /// One for each sorter of the task.
    pub fn of_task(job: &Job, stage: usize, partition: u32) -> Vec<Rounds> {
        let plan = &job.topology.plan;
        let stores = plan.stores_of(stage, partition);
        let own = plan.sorters.iter().filter(|it| {
            stores.contains(&it.store)
                && it.sorting != Sorting::ByAnswer
                && !job.capabilities.is_fed_in_order
        });
        let rounds = |sorter: &Sorter| Rounds {
            sorter: sorter.clone(),
            gate: Gate::new(job, &sorter.input, partition),
            last: None,
            waits_since: None,
            begins_at: Duration::ZERO,
        };
        own.map(rounds).collect()
    }

    pub fn has_begun(&self) -> bool {
        self.last.is_some()
    }

    pub fn advance(&mut self, job: &Job, task: &mut Task) -> Result<()> {
        let Some(holding) = task.holding(self.sorter.store) else { return Ok(()) };
        if self.last.is_none() && self.is_due(job, holding)? {
            (self.last, self.waits_since) = (Some(holding.last), None);
            self.gate.shut();
        }
        if let Some(last) = self.last
            && self.gate.is_open(job, task, |_| None)?
        {
            task.release(self.sorter.store, last);
            self.last = None;
        }
        Ok(())
    }

    fn is_due(&mut self, job: &Job, holding: Holding) -> Result<bool> {
        let now = job.parts.clock.elapsed();
        let waited = (now - *self.waits_since.get_or_insert(now)).as_millis() as i64;
        if now < self.begins_at {
            return Ok(false);
        }
        let is_due = holding.since >= job.parts.clock.wall() - LIVE_MILLIS
            || waited >= self.sorter.patience_millis
            || self.is_awaited(job)?;
        self.begins_at = now + if is_due { ROUND_INTERVAL } else { POLL_INTERVAL };
        Ok(is_due)
    }

    fn is_awaited(&self, job: &Job) -> Result<bool> {
        for &waiter in &self.sorter.waiters {
            match Progress::of(job, waiter) {
                Ok(progress) if progress.has_backlog() => return Ok(true),
                Err(error) if error.kind != ErrorKind::Retry => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }
}
