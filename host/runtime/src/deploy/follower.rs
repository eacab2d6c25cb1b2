//! Loads what other hosts have deployed. Compiling can take a minute, so the host's member of the
//! group must not do it.

use crate::{Activity, ErrorKind, Job};
use std::sync::Arc;
use std::time::Duration;

const RETRY_DELAY: Duration = Duration::from_secs(10);

/// A step function.
pub struct DeployFollower {
    job: Arc<Job>,
    /// By step: the version that did not load, and when to try it again.
    failures: Vec<Option<(u32, Duration)>>,
}

impl DeployFollower {
    pub fn new(job: Arc<Job>) -> DeployFollower {
        DeployFollower { failures: vec![None; job.steps().len()], job }
    }

    pub fn step(&mut self) -> Activity {
        if self.job.successor().is_some() {
            *self = DeployFollower::new(self.job.latest());
        }
        let job = &self.job;
        if job.is_stopping() {
            return Activity::Stopped;
        }
        for (step, failure) in self.failures.iter_mut().enumerate() {
            let number = job.control.metadata().history(job.step(step)).number();
            if failure
                .is_some_and(|(failed, at)| failed == number && job.parts.clock.elapsed() < at)
            {
                continue;
            }
            if let Some(error) = job
                .deploys()
                .follow_history(step)
                .err()
                .filter(|error| error.kind != ErrorKind::Retry)
            {
                tracing::error!("{error}. This host's tasks keep their version until it loads");
                *failure = Some((number, job.parts.clock.elapsed() + RETRY_DELAY));
                *job.versions(step).failure.lock() = Some((number, error));
            }
        }
        Activity::Idle
    }
}
