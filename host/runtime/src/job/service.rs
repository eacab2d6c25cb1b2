//! The parts of a host that run beside its member of the group, each at its own pace.

use crate::{Error, ErrorKind, Job, Result};
use std::sync::Arc;
use std::time::Duration;

/// Waiting is normal while a dead host's transaction times out, so it is reported only this often.
pub(crate) const WARN_INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(crate) trait Work: Send {
    /// Returns whether it has done anything, or has waited.
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool>;

    /// Goes on under the job's successor, if it can. Otherwise it is made anew.
    fn carry_over(&mut self, _: &Job) -> bool {
        false
    }

    /// Whether it applies input that running tasks read.
    fn feeds_tasks(&self) -> bool {
        false
    }

    /// Whether one call may take as long as it takes to copy the job's state.
    fn may_block(&self) -> bool {
        false
    }
}

/// For work that not every job has.
impl<W: Work> Work for Option<W> {
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        self.as_mut().map_or(Ok(false), |work| work.work(job, wait))
    }

    fn may_block(&self) -> bool {
        self.as_ref().is_some_and(Work::may_block)
    }
}

/// For two that share a thread.
impl<A: Work, B: Work> Work for (A, B) {
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        Ok(self.0.work(job, wait)? | self.1.work(job, wait)?)
    }

    fn may_block(&self) -> bool {
        self.0.may_block() || self.1.may_block()
    }
}

type Make = dyn Fn(&Job) -> Box<dyn Work> + Send;

/// A step function. Its waits for the log hold up nothing else, if it has a thread of its own.
pub struct Service {
    job: Arc<Job>,
    work: Box<dyn Work>,
    make: Box<Make>,
    waiting: Waiting,
}

impl Service {
    pub(crate) fn new<W: Work + 'static>(
        job: &Arc<Job>,
        name: &'static str,
        make: impl Fn(&Job) -> W + Send + 'static,
    ) -> Service {
        let make: Box<Make> = Box::new(move |job| Box::new(make(job)));
        Service { job: job.clone(), work: make(job), make, waiting: Waiting::new(name) }
    }

    /// For work that always [carries over](Work::carry_over).
    pub(crate) fn lasting(job: &Arc<Job>, name: &'static str, work: Box<dyn Work>) -> Service {
        Service { work, ..Service::new(job, name, |_| Idle) }
    }

    pub fn name(&self) -> &'static str {
        self.waiting.name
    }

    /// If so, a long step is no sign that it is stuck.
    pub fn may_block(&self) -> bool {
        self.work.may_block()
    }

    pub(crate) fn feeds_tasks(&self) -> bool {
        self.work.feeds_tasks()
    }

    /// Waits up to `wait` for news. It recovers from what it can; an error is final.
    pub fn step(&mut self, wait: Duration) -> Result<Activity> {
        if self.job.is_stopping() {
            return Ok(Activity::Stopped);
        }
        while let Some(next) = self.job.successor().map(|it| it.job.clone()) {
            if !self.work.carry_over(&next) {
                self.work = (self.make)(&next);
            }
            self.job = next;
        }
        if self.job.parts.clock.elapsed() < self.waiting.retry_at {
            return Ok(Activity::Idle);
        }
        let outcome = self.work.work(&self.job, wait);
        // What it has failed on may have been removed by the edit.
        if self.job.successor().is_some() {
            return Ok(Activity::Busy);
        }
        let is_busy = self.waiting.absorb(&self.job, outcome)?;
        Ok(if is_busy == Some(true) { Activity::Busy } else { Activity::Idle })
    }
}

struct Idle;

impl Work for Idle {
    fn work(&mut self, _: &Job, _: Duration) -> Result<bool> {
        Ok(false)
    }
}

/// Says what one part of a host waits for, in the log and in the status.
pub(crate) struct Waiting {
    name: &'static str,
    retry_at: Duration,
    warn_at: Duration,
}

impl Waiting {
    pub fn new(name: &'static str) -> Waiting {
        Waiting { name, retry_at: Duration::ZERO, warn_at: Duration::ZERO }
    }

    /// Nothing after an error that trying again may mend.
    pub fn absorb<T>(&mut self, job: &Job, outcome: Result<T>) -> Result<Option<T>> {
        let error = match outcome {
            Err(error @ Error { kind: ErrorKind::Retry | ErrorKind::Restart, .. }) => error,
            outcome => return outcome.map(Some),
        };
        let now = job.parts.clock.elapsed();
        if now >= self.warn_at {
            tracing::warn!("{error}; trying again");
            self.warn_at = now + WARN_INTERVAL;
        }
        job.waits.lock().insert(self.name, (now, error.message));
        self.retry_at = now + RETRY_DELAY;
        Ok(None)
    }
}

impl Job {
    /// What its parts have lately failed to get from the log.
    pub(crate) fn waits(&self) -> Vec<String> {
        let (now, waits) = (self.parts.clock.elapsed(), self.waits.lock());
        let recent = waits.iter().filter(|(_, (at, _))| now.saturating_sub(*at) < WARN_INTERVAL);
        recent.map(|(name, (_, what))| format!("{name}: {what}")).collect()
    }
}

/// What one call of a step function came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Call again at once: it did work, or has done its own waiting.
    Busy,
    /// Call again after a short pause.
    Idle,
    Stopped,
}
