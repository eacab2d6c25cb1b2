//! A worker owns some tasks, one instance of each step's logic, and one transactional writer.
//!
//! Its thread calls [`Worker::step`] until that says `Stopped`. Each step does this, in order:
//!
//! 1. It applies the coordinator's latest command from its mailbox. It commits first, so tasks and
//!    versions change only between transactions.
//! 2. It sweeps some state into the current layout, if a deploy has left any in another.
//! 3. Its [`TaskManager`] restores and opens tasks, fetches records and has the tasks process them.
//! 4. It commits, if that is due. The `commit` module has the order of that.
//!
//! After a `Retry` error it keeps all that it has. After a `Restart` error it drops its writer and its
//! tasks, and the next step opens them again from the last commit. Any other error ends the host.

mod barrier;
mod commit;
mod gate;
mod lookout;
mod manager;
mod packing;
mod partition_group;
mod progress;
mod replay;
mod rounds;
mod silence;
mod start;
mod tails;
mod throttle;

pub(crate) use progress::{checked_in, noted_clock, noted_position};

use crate::control::TaskId;
use crate::log::Writer;
use crate::mailbox::{Action, Command, Mailbox, WorkerAssignment};
use crate::{Activity, ErrorKind, Job, Result};
use manager::TaskManager;
use packing::Packing;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use throttle::Throttle;
use wasmill_engine::{Fault, Running, Task, backtrace_text};

const RETRY_DELAY: Duration = Duration::from_millis(250);
/// Waiting is normal while a dead host's transaction times out, so it is reported only this often.
const WARN_INTERVAL: Duration = Duration::from_secs(10);

/// A sweep gets one part in so many of a worker's time. Committing its writes costs about as much again.
const SWEEP_SHARE: u32 = 10;

pub struct Worker {
    job: Arc<Job>,
    index: usize,
    command: Command,
    running: Vec<Running>,
    writer: Option<Box<dyn Writer>>,
    manager: Option<TaskManager>,
    last_started: Option<Arc<WorkerAssignment>>,
    fresh_tasks: BTreeSet<TaskId>,
    retry_at: Duration,
    warn_at: Duration,
    sweep_at: Duration,
    throttle: Throttle,
}

/// What a task manager works with.
struct Tools<'a> {
    job: &'a Job,
    mailbox: &'a Mailbox,
    running: &'a mut [Running],
    writer: &'a mut dyn Writer,
    throttle: &'a mut Throttle,
    /// Those that have yet to commit in this generation, in which every task of the job starts anew.
    fresh_tasks: &'a mut BTreeSet<TaskId>,
}

impl Worker {
    pub fn new(job: Arc<Job>, index: usize) -> Worker {
        Worker {
            job,
            index,
            command: Command::default(),
            running: Vec::new(),
            writer: None,
            manager: None,
            last_started: None,
            fresh_tasks: BTreeSet::new(),
            retry_at: Duration::ZERO,
            warn_at: Duration::ZERO,
            sweep_at: Duration::ZERO,
            throttle: Throttle::default(),
        }
    }

    /// Does a bounded amount of work, waiting up to `wait` for input. It recovers from what it
    /// can; an error is final.
    pub fn step(&mut self, wait: Duration) -> Result<Activity> {
        let error = match self.try_step(wait) {
            Ok(activity) => return Ok(activity),
            Err(error) => error,
        };
        let now = self.job.parts.clock.elapsed();
        let mut report = self.job.mailboxes[self.index].report.lock();
        report.meters.error = Some(error.to_string());
        report.meters.restarts += u64::from(error.kind == ErrorKind::Restart);
        drop(report);
        match error.kind {
            ErrorKind::Retry if now < self.warn_at => {}
            ErrorKind::Retry => {
                tracing::warn!("{error}; trying again");
                self.warn_at = now + WARN_INTERVAL;
            }
            ErrorKind::Restart => {
                tracing::warn!("{error}; going on from the last commit");
                self.throttle.failed();
                self.abandon();
            }
            ErrorKind::Refused | ErrorKind::Postponed | ErrorKind::Damaged => return Err(error),
        }
        self.retry_at = now + RETRY_DELAY;
        Ok(Activity::Idle)
    }

    fn try_step(&mut self, wait: Duration) -> Result<Activity> {
        self.apply_command()?;
        if matches!(self.command.action, Action::Stop) {
            return Ok(Activity::Stopped);
        }
        if self.job.parts.clock.elapsed() < self.retry_at {
            return Ok(Activity::Idle);
        }
        let wait = wait.min(self.sweep()?.unwrap_or(wait));
        self.work(wait)?;
        if self.manager.is_none() {
            self.report_start();
        }
        if self.is_commit_due() {
            for fault in self.commit()? {
                tracing::warn!(
                    step = fault.step,
                    cause = fault.cause,
                    "passed over a record: {fault}{}",
                    backtrace_text(&fault.backtrace)
                );
            }
            self.with_manager(TaskManager::retry_lookups)?;
        }
        let is_busy = self.manager.is_some() && !self.job.awaits_homes();
        Ok(if is_busy { Activity::Busy } else { Activity::Idle })
    }

    /// Whether [`apply_command`](Self::apply_command) has anything to do.
    pub fn has_command(&self) -> bool {
        self.job.mailboxes[self.index].command.lock().revision != self.command.revision
    }

    /// Carries out the host's command. Tasks and versions change only between transactions.
    pub fn apply_command(&mut self) -> Result<()> {
        if !self.has_command() {
            return Ok(());
        }
        let command = self.job.mailboxes[self.index].command.lock().clone();
        match (&command.action, &self.command.action) {
            (Action::Abort, _) if self.manager.is_some() => self.abandon(),
            (Action::Run(new), Action::Run(old)) if Arc::ptr_eq(new, old) => drop(self.commit()?),
            _ => {
                self.commit()?;
                self.job.mailboxes[self.index].write_behind.store()?;
                self.manager = None;
            }
        }
        for (step, version) in command.versions.iter().enumerate() {
            match self.running.get_mut(step) {
                Some(_)
                    if self
                        .command
                        .versions
                        .get(step)
                        .is_some_and(|old| Arc::ptr_eq(old, version)) => {}
                Some(running) => *running = version.start(),
                None => self.running.push(version.start()),
            }
            self.running[step].cpu.clock = self.job.parts.clock.cpu_clock();
        }
        let skip_requests =
            std::mem::take(&mut *self.job.mailboxes[self.index].skip_requests.lock());
        self.with_manager(|manager, tools| manager.take_command(tools, &skip_requests))?;
        self.commit()?;
        self.command = command;
        self.report_start();
        self.job.mailboxes[self.index].report.lock().applied = self.command.revision;
        Ok(())
    }

    /// Restores and processes, without committing. Returns whether there was anything to do.
    pub fn work(&mut self, wait: Duration) -> Result<bool> {
        if self.writer.is_none() {
            // Even with no tasks: this ends what the worker left open before a crash.
            let id = self.job.writer_id(&self.job.parts.host, self.index);
            let writer = self.job.parts.log.writer(&id, &self.job.topology)?;
            // On files, records are read in the order in which they were written, across partitions.
            self.writer = Some(match self.job.parts.is_on_files {
                true => writer,
                false => Box::new(Packing::new(writer, self.job.topology.clone())),
            });
        }
        if self.manager.as_ref().is_some_and(|manager| manager.is_due_for_recheck(&self.job)) {
            self.commit()?;
            self.job.mailboxes[self.index].write_behind.store()?;
            self.manager = None;
        }
        if let (None, Action::Run(assignment)) = (&self.manager, &self.command.action)
            && !assignment.tasks.is_empty()
        {
            let last = self.last_started.replace(assignment.clone());
            if !last.is_some_and(|last| Arc::ptr_eq(&last, assignment)) {
                self.fresh_tasks = assignment.tasks.iter().copied().collect();
            }
            self.manager = Some(TaskManager::start(&self.job, self.index, assignment.clone())?);
        }
        let active_tasks = self.manager.iter_mut().flat_map(|manager| &mut manager.active_tasks);
        self.job.exchange_fits(active_tasks.filter_map(|active| active.task.as_mut()));
        if self.job.awaits_homes() {
            return Ok(false);
        }
        self.with_manager(|manager, tools| manager.work(tools, wait))
    }

    /// Sweeps a little if it is time to. While there is more, returns how long it is until then.
    pub fn sweep(&mut self) -> Result<Option<Duration>> {
        let now = self.job.parts.clock.elapsed();
        if now >= self.sweep_at {
            if !self.sweep_now()? {
                return Ok(None);
            }
            self.sweep_at = now + (self.job.parts.clock.elapsed() - now) * SWEEP_SHARE;
        }
        Ok(Some(self.sweep_at.saturating_sub(self.job.parts.clock.elapsed())))
    }

    /// Returns whether there was anything to sweep.
    pub fn sweep_now(&mut self) -> Result<bool> {
        self.with_manager(TaskManager::sweep)
    }

    /// Tells later stages of clocks that have moved, without waiting for the commit. Returns whether any had.
    pub fn announce_time(&mut self) -> Result<bool> {
        self.with_manager(TaskManager::announce_time)
    }

    /// At the end of input: has the step close all that it has open.
    pub fn finish(&mut self, step: usize) -> Result<()> {
        let finish = |task: &mut Task, tools: &mut Tools| {
            Ok(task.finish(step, tools.running, tools.job.parts.clock.wall()).map(|()| true)?)
        };
        self.with_manager(|manager, tools| manager.with_tasks(tools, finish)).map(drop)
    }

    /// On files, where nothing else ends a round: has the sorter with this store let go of all that it holds.
    pub fn release(&mut self, store: usize) {
        let active_tasks = self.manager.iter_mut().flat_map(|manager| &mut manager.active_tasks);
        for task in active_tasks.filter_map(|active| active.task.as_mut()) {
            if let Some(holding) = task.holding(store) {
                task.release(store, holding.last);
            }
        }
    }

    /// Whether a task has more to fire after a jump of its clock, or a round to finish.
    pub fn is_behind(&self) -> bool {
        let mut tasks = self
            .manager
            .iter()
            .flat_map(|manager| &manager.active_tasks)
            .filter_map(|active| active.task.as_ref());
        tasks.any(Task::is_behind)
    }

    pub fn is_commit_due(&self) -> bool {
        self.manager
            .as_ref()
            .is_some_and(|manager| manager.is_commit_due(&self.job, &self.throttle))
    }

    /// Returns the first few of the records that were skipped or dead-lettered since the last one.
    pub fn commit(&mut self) -> Result<Vec<Fault>> {
        self.with_manager(TaskManager::commit)
    }

    /// The failure that one of its tasks is paused on, committed or not.
    pub fn paused(&self) -> Option<&Fault> {
        self.manager.as_ref()?.paused()
    }

    /// Aborts the transaction. The tasks start again from their last commit.
    pub fn abandon(&mut self) {
        self.job.mailboxes[self.index].write_behind.store_or_drop();
        self.manager = None;
        self.report_start();
        *self.job.mailboxes[self.index].is_behind_log.lock() = false;
        self.writer = None;
    }

    fn report_start(&self) {
        if self.manager.is_none() {
            let mut report = self.job.mailboxes[self.index].report.lock();
            report.tasks = match &self.command.action {
                Action::Run(assignment) => manager::starting(&self.job, self.index, assignment),
                _ => Vec::new(),
            };
            let (has_tasks, meters) = (!report.tasks.is_empty(), &mut report.meters);
            let waits_since = meters.committed_at.unwrap_or(self.job.parts.clock.elapsed());
            meters.committed_at = has_tasks.then_some(waits_since);
            meters.error.take_if(|_| !has_tasks);
            meters.cached_bytes = 0;
        }
    }

    fn with_manager<T: Default>(
        &mut self,
        act: impl FnOnce(&mut TaskManager, &mut Tools) -> Result<T>,
    ) -> Result<T> {
        let (Some(manager), Some(writer)) = (&mut self.manager, &mut self.writer) else {
            return Ok(T::default());
        };
        let (job, running) = (&*self.job, &mut self.running);
        act(
            manager,
            &mut Tools {
                job,
                mailbox: &job.mailboxes[self.index],
                running,
                writer: writer.as_mut(),
                throttle: &mut self.throttle,
                fresh_tasks: &mut self.fresh_tasks,
            },
        )
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.command.action = Action::Stop;
        self.abandon();
        self.job.mailboxes[self.index].report.lock().applied = u64::MAX;
    }
}
