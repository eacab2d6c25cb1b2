//! Drives a whole host on the caller's thread.
//!
//! It steps the same coordinator, services and worker that have a thread each on Kafka. A caller that
//! feeds the log itself can also have it work until nothing is left, and choose when it commits.

use crate::{Activity, Host, Job, Result, Service, Worker};
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Fault, Task};

/// Dropping it commits nothing.
pub struct Driver {
    job: Arc<Job>,
    worker: Worker,
    host: Host,
    services: Vec<Service>,
}

impl Driver {
    /// The job must have one worker.
    pub fn start(job: Arc<Job>) -> Result<Driver> {
        assert_eq!(job.workers(), 1);
        let (host, services) = Host::join(job.clone())?;
        Ok(Driver { worker: Worker::new(job.clone(), 0), job, host, services })
    }

    /// One step of each part. The worker commits when that is due.
    pub fn step(&mut self) -> Result<()> {
        self.coordinate()?;
        self.worker.step(Duration::ZERO).map(drop)
    }

    /// One step of all but the worker.
    pub fn coordinate(&mut self) -> Result<()> {
        self.services.iter_mut().try_for_each(|service| service.step(Duration::ZERO).map(drop))?;
        self.host.step(Duration::ZERO).map(drop)
    }

    /// Does some of what the log has for it, and commits none of that. Returns whether there was any.
    pub fn work(&mut self) -> Result<bool> {
        let mut worked = false;
        for service in self.services.iter_mut().filter(|service| service.feeds_tasks()) {
            worked |= service.step(Duration::ZERO)? == Activity::Busy;
        }
        Ok(worked || self.worker.work(Duration::ZERO)? || self.worker.announce_time()?)
    }

    /// Whether the worker has cause to commit, or a command that it can take only after a commit.
    pub fn is_commit_due(&mut self) -> bool {
        self.worker.is_commit_due() || self.worker.has_command()
    }

    /// Commits, and takes any command. Returns the first few of the records that were passed over.
    pub fn commit(&mut self) -> Result<Vec<Fault>> {
        self.worker.commit()?;
        self.worker.apply_command()?;
        Ok(self.worker.take_passed_over())
    }

    /// Aborts the transaction, and starts the tasks again from their last commit.
    pub fn abandon(&mut self) -> Result<()> {
        self.worker.abandon();
        while !self.job.is_ready() {
            self.step()?;
        }
        Ok(())
    }

    /// The failure that a task is paused on, committed or not.
    pub fn paused(&self) -> Option<&Fault> {
        self.worker.tasks().find_map(Task::paused)
    }

    /// Whether a task has more to fire after a jump of its clock, or a round to finish.
    pub fn is_behind(&self) -> bool {
        self.worker.tasks().any(Task::is_behind)
    }

    /// Sweeps a little if it is time to. While there is more, returns how long it is until then.
    pub fn sweep(&mut self) -> Result<Option<Duration>> {
        self.worker.sweep()
    }

    /// Returns whether there was anything to sweep.
    pub fn sweep_now(&mut self) -> Result<bool> {
        self.worker.sweep_now()
    }

    /// At the end of input: has the step close all that it has open. Returns whether it must be called again.
    pub fn finish(&mut self, step: usize) -> Result<bool> {
        let now = self.job.parts.clock.wall();
        self.worker.with_tasks(|task, running| Ok(task.finish(step, running, now)?))
    }

    /// Ends a round of the sorter with this store. On a log that is fed in order, nothing else does.
    /// Returns whether it holds anything.
    pub fn release(&mut self, store: usize) -> Result<bool> {
        self.worker.with_tasks(|task, _| {
            Ok(task.holding(store).map(|holding| task.release(store, holding.last)).is_some())
        })
    }
}
