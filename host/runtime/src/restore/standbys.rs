//! Follows the changelogs of tasks that run elsewhere, for as long as assignments name the same ones.

use super::bounds::Bounds;
use super::restorer::Restorer;
use crate::job::service::Work;
use crate::log::{Pending, Positions};
use crate::report::TaskId;
use crate::{Error, Job, Result};
use std::sync::Arc;
use std::time::Duration;

const AIM_INTERVAL: Duration = Duration::from_millis(500);
/// How often it looks again at a copy whose changelog has been truncated.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Standbys(Option<Following>);

struct Following {
    tasks: Arc<[TaskId]>,
    restorer: Restorer,
    began: Duration,
    /// By task: when its changelogs ended at the restorer's targets.
    aimed_at: Vec<Duration>,
    aim_at: Duration,
    /// The changelogs' ends, with when they were asked for by both clocks.
    asked: Option<(Pending<Positions>, Duration, i64)>,
}

/// Runs `write`, unless the tasks have been taken back. That waits for it, so it must not wait for the log.
fn while_placed<T>(
    job: &Job,
    tasks: &Arc<[TaskId]>,
    write: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    let _standby_writes = job.copies.standby_writes.lock();
    job.group
        .placement()
        .filter(|now| Arc::ptr_eq(&now.followed, tasks))
        .map(|_| write())
        .transpose()
}

impl Work for Standbys {
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        let Some(mut following) = self.0.take() else {
            self.0 = job
                .group
                .placement()
                .map_or(Ok(None), |it| Following::start(job, it.followed.clone()))?;
            return Ok(self.0.is_some());
        };
        let has_fetched = following.restorer.fetch(wait)?;
        let tasks = following.tasks.clone();
        let Some(has_advanced) = while_placed(job, &tasks, || following.advance(job))? else {
            return Ok(false);
        };
        let is_recent = job.parts.clock.elapsed() < following.began + RECHECK_INTERVAL;
        let outcome = following.aim(job);
        let damage = following.restorer.damage().pop_first();
        self.0 = (is_recent || !following.restorer.has_losses()).then_some(following);
        let is_busy = outcome.map(|()| has_fetched || has_advanced)?;
        // An error has it rest, so that waits until the other copies have caught up.
        damage.filter(|_| !is_busy).map_or(Ok(is_busy), |(_, cause)| Err(Error::retry(cause)))
    }
}

impl Following {
    fn start(job: &Job, tasks: Arc<[TaskId]>) -> Result<Option<Following>> {
        let now = job.parts.clock.elapsed();
        if tasks.is_empty() {
            return Ok(None);
        }
        let committed = job.committed(None)?;
        let bounds = Bounds::find(job, &tasks, &committed)?;
        let restorer = while_placed(job, &tasks, || {
            // Starting may wipe a copy.
            job.copies.standbys.lock().values_mut().for_each(|complete_at| *complete_at = None);
            Restorer::prepare(job, bounds, true)
        })?;
        let Some(mut restorer) = restorer else { return Ok(None) };
        restorer.start(job)?;
        let aimed_at = vec![now; tasks.len()];
        Ok(Some(Following { tasks, restorer, began: now, aimed_at, aim_at: now, asked: None }))
    }

    fn is_done(&self, task: usize) -> bool {
        self.restorer.progress(task).is_done() && self.restorer.loss(task).is_none()
    }

    fn advance(&mut self, job: &Job) -> Result<bool> {
        let has_advanced = self.restorer.apply(job)?;
        let done = (0..self.tasks.len()).filter(|&task| self.is_done(task));
        job.copies
            .standbys
            .lock()
            .extend(done.map(|task| (self.tasks[task], Some(self.aimed_at[task]))));
        Ok(has_advanced)
    }

    /// Gives the changelogs' present ends to the tasks that have reached their targets.
    fn aim(&mut self, job: &Job) -> Result<()> {
        let now = job.parts.clock.elapsed();
        if self.asked.is_none() && now >= self.aim_at {
            let wall = job.parts.clock.wall();
            self.asked = Some((job.parts.log.ask_for_ends(self.restorer.partitions()), now, wall));
        }
        let Some((pending, asked_at, wall)) = &self.asked else { return Ok(()) };
        let (Some(answer), asked_at, wall) = (pending.poll(), *asked_at, *wall) else {
            return Ok(());
        };
        (self.asked, self.aim_at) = (None, asked_at + AIM_INTERVAL);
        let is_done: Vec<_> = (0..self.tasks.len()).map(|task| self.is_done(task)).collect();
        self.restorer.aim_again(&answer?, wall, |task| is_done[task]);
        (0..is_done.len()).filter(|&it| is_done[it]).for_each(|it| self.aimed_at[it] = asked_at);
        Ok(())
    }
}
