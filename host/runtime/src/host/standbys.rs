//! Follows the changelogs of tasks that run elsewhere.

use crate::control::TaskId;
use crate::restore::Restorer;
use crate::{ErrorKind, Job, Result};
use std::time::Duration;

const AIM_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Standbys {
    tasks: Vec<TaskId>,
    restorer: Option<Restorer>,
    /// By task: when its changelogs ended at the restorer's targets.
    aimed_at: Vec<Duration>,
    aim_at: Duration,
    /// Since it last got further.
    has_warned: bool,
}

impl Standbys {
    pub fn new(job: &Job, tasks: Vec<TaskId>) -> Standbys {
        *job.copies.lock() = tasks.iter().map(|&task| (task, None)).collect();
        Standbys {
            tasks,
            restorer: None,
            aimed_at: Vec::new(),
            aim_at: Duration::ZERO,
            has_warned: false,
        }
    }

    /// Returns whether anything came. It recovers from what it can; an error is final.
    pub fn follow(&mut self, job: &Job) -> Result<bool> {
        match self.try_follow(job) {
            Err(error) if matches!(error.kind, ErrorKind::Retry | ErrorKind::Restart) => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!("standbys: {error}; trying again");
                }
                if error.kind == ErrorKind::Restart {
                    self.restorer = None;
                }
                self.aim_at = job.parts.clock.elapsed() + AIM_INTERVAL;
                Ok(false)
            }
            outcome => outcome,
        }
    }

    fn try_follow(&mut self, job: &Job) -> Result<bool> {
        let now = job.parts.clock.elapsed();
        let restorer = match &mut self.restorer {
            Some(restorer) => restorer,
            None if self.tasks.is_empty() || now < self.aim_at => return Ok(false),
            None => {
                // Starting may wipe a copy.
                job.copies.lock().values_mut().for_each(|complete_at| *complete_at = None);
                self.aimed_at = vec![now; self.tasks.len()];
                self.restorer.insert(Restorer::start(job, &self.tasks, true)?)
            }
        };
        let has_advanced =
            restorer.advance(job, Duration::ZERO).map_err(|error| match error.kind {
                // What it had been handed is lost.
                ErrorKind::Retry => crate::Error::restart(error.message),
                _ => error,
            })?;
        let is_done: Vec<_> =
            (0..self.tasks.len()).map(|task| restorer.progress(task).is_done()).collect();
        let done = || (0..self.tasks.len()).filter(|&task| is_done[task]);
        job.copies.lock().extend(done().map(|task| (self.tasks[task], Some(self.aimed_at[task]))));
        if now >= self.aim_at {
            restorer.aim_again(job, |task| is_done[task])?;
            done().for_each(|task| self.aimed_at[task] = now);
            self.aim_at = now + AIM_INTERVAL;
        }
        self.has_warned &= !has_advanced;
        Ok(has_advanced)
    }
}
