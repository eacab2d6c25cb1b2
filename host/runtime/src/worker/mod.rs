//! A worker owns some tasks, one instance of each step's logic, and one transactional writer.
//!
//! Its thread calls [`Worker::step`] until that says `Stopped`. Each step does this, in order:
//!
//! 1. It applies the coordinator's latest command from its mailbox. Tasks come and go, and versions
//!    change, only between transactions. So it is then that it moves to its job's successor, after an edit.
//! 2. It migrates a page of the values that a deploy has left in an older layout, if there are any.
//! 3. Its [`TaskManager`] takes the tasks that the state updater has restored, fetches records and has
//!    the tasks process them.
//! 4. It commits, if that is due. The `commit` module has the order of that.
//!
//! While a savepoint is being cut or state is being moved, it commits after the first of those and does nothing else.
//!
//! Its tasks run on through a rebalance. If their generation ends before the next assignment has come,
//! they wait for that with their caches and all that they have not committed.
//!
//! After a `Retry` error it keeps all that it has. After a `Restart` error it drops its writer and its
//! tasks, and the next step has them restored to the last commit. Any other error ends the host.

mod active_task;
mod barrier;
mod batch_size;
mod census;
mod commit;
mod erasing;
mod gate;
mod inboxes;
mod lookout;
mod manager;
mod memory;
mod packing;
mod partition_group;
mod progress;
mod replay;
mod rounds;
mod silence;
mod succession;
mod tails;
mod throttle;
mod tools;
mod turn;

use crate::job::mailbox::{Action, Command, Mailbox};
use crate::job::service::{RETRY_DELAY, WARN_INTERVAL};
use crate::log::Writer;
use crate::report::TaskId;
use crate::{Activity, ErrorKind, Job, Result};
use manager::TaskManager;
use packing::Packing;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use throttle::Throttle;
use tools::Tools;
use wasmill_engine::{Fault, Running, Task, backtrace_text};
use wasmill_pipeline::{Guarantee, Step};

/// A sweep gets one part in so many of a worker's time. Committing its writes costs about as much again.
const SWEEP_SHARE: u32 = 10;

pub struct Worker {
    job: Arc<Job>,
    index: usize,
    command: Command,
    running: Vec<Running>,
    writer: Option<Box<dyn Writer>>,
    manager: Option<TaskManager>,
    fresh_tasks: BTreeSet<TaskId>,
    /// The first few of the records that its commits have passed over, until they are reported.
    passed_over: Vec<Fault>,
    retry_at: Duration,
    warn_at: Duration,
    sweep_at: Duration,
    throttle: Throttle,
}

impl Worker {
    pub fn new(job: Arc<Job>, index: usize) -> Worker {
        Worker {
            throttle: Throttle::new(job.capabilities),
            job,
            index,
            command: Command::default(),
            running: Vec::new(),
            writer: None,
            manager: None,
            fresh_tasks: BTreeSet::new(),
            passed_over: Vec::new(),
            retry_at: Duration::ZERO,
            warn_at: Duration::ZERO,
            sweep_at: Duration::ZERO,
        }
    }

    /// Does a bounded amount of work, waiting up to `wait` for input. It recovers from what it
    /// can; an error is final.
    pub fn step(&mut self, wait: Duration) -> Result<Activity> {
        let outcome = self.try_step(wait);
        for fault in self.take_passed_over() {
            tracing::warn!(
                step = fault.step,
                cause = fault.cause,
                "passed over a record: {fault}{}",
                backtrace_text(&fault.backtrace)
            );
        }
        let error = match outcome {
            Ok(activity) => return Ok(activity),
            Err(error) => error,
        };
        let now = self.job.parts.clock.elapsed();
        let mut report = self.mailbox().report.lock();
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
            ErrorKind::Refused | ErrorKind::Invalid | ErrorKind::Postponed | ErrorKind::Damaged => {
                return Err(error);
            }
        }
        self.retry_at = now + RETRY_DELAY;
        Ok(Activity::Idle)
    }

    fn try_step(&mut self, wait: Duration) -> Result<Activity> {
        self.follow_successor()?;
        self.apply_command()?;
        if matches!(self.command.action, Action::Stop) {
            return Ok(Activity::Stopped);
        }
        let now = self.job.parts.clock.elapsed();
        if now < self.retry_at {
            return Ok(Activity::Idle);
        }
        let is_halted = self.job.is_halted();
        // The savepoint that moves the state needs them open.
        if is_halted && self.job.is_of_edition(&self.job.control.metadata()) && self.lacks_tasks() {
            self.end_hold();
            self.commit()?;
            self.connect()?;
            return self.with_manager(TaskManager::take_restored).map(|_| Activity::Idle);
        }
        if is_halted || self.job.cuts.is_holding(now) {
            return self.hold().map(|()| Activity::Idle);
        }
        self.end_hold();
        let wait = wait.min(self.sweep()?.unwrap_or(wait));
        self.work(wait)?;
        if self.is_commit_due() {
            self.commit()?;
        }
        let is_running = |it: &TaskManager| !it.is_superseded && !it.active_tasks.is_empty();
        let is_busy = self.manager.as_ref().is_some_and(is_running) && !self.job.awaits_homes();
        Ok(if is_busy { Activity::Busy } else { Activity::Idle })
    }

    fn hold(&mut self) -> Result<()> {
        if self.mailbox().hold.load(Ordering::Acquire) == 0 {
            self.commit()?;
            if self.manager.as_ref().is_none_or(|manager| !manager.is_superseded) {
                self.mailbox().hold.store(self.job.new_ticket() + 1, Ordering::Release);
            }
        }
        Ok(())
    }

    /// Call before anything that may write.
    fn end_hold(&self) {
        self.mailbox().hold.store(0, Ordering::Release);
    }

    fn mailbox(&self) -> &Mailbox {
        &self.job.mailboxes[self.index]
    }

    /// Whether [`apply_command`](Self::apply_command) has anything to do.
    pub(crate) fn has_command(&self) -> bool {
        self.mailbox().command.lock().revision != self.command.revision
    }

    /// Carries out the host's command. Each part can be done again after an error in a later one.
    pub(crate) fn apply_command(&mut self) -> Result<()> {
        if !self.has_command() {
            return Ok(());
        }
        self.end_hold();
        let command = self.mailbox().command.lock().clone();
        self.apply_action(&command.action)?;
        self.commit()?;
        self.apply_versions(&command);
        let mut skip_requests = std::mem::take(&mut *self.mailbox().skip_requests.lock());
        if self.job.is_halted() {
            skip_requests.clear();
        }
        self.with_manager(|manager, tools| manager.take_command(tools, &skip_requests))?;
        self.commit()?;
        if !command.is_rebalancing {
            self.with_manager(TaskManager::erase)?;
        }
        if let Some(manager) = self.manager.as_mut().filter(|_| command.is_rebalancing) {
            // Only a transaction is fenced before its records count.
            manager.is_superseded |= self.job.topology.pipeline.guarantee == Guarantee::AtLeastOnce;
        }
        self.command = command;
        self.report_start();
        self.mailbox().report.lock().applied = self.command.revision;
        Ok(())
    }

    fn apply_action(&mut self, action: &Action) -> Result<()> {
        match (action, &self.command.action) {
            (Action::Run(new), Action::Run(old)) if Arc::ptr_eq(new, old) => {}
            (Action::Run(new), old) => {
                // Senders repeat their clocks once in a generation, so a task may forget those only once.
                let has_had = |task: &TaskId| {
                    matches!(old, Action::Run(old)
                        if old.generation.number == new.generation.number && old.tasks.contains(task))
                };
                self.fresh_tasks.extend(new.tasks.iter().filter(|task| !has_had(task)));
                self.with_manager(|manager, tools| manager.reassign(tools, new.clone()))?;
                self.command.is_rebalancing = false;
                if new.tasks.is_empty() {
                    self.manager = None;
                }
            }
            (Action::Abort, _) if self.manager.is_some() => self.abandon(),
            (Action::Abort, _) => {}
            (Action::Stop, _) => {
                self.commit()?;
                self.mailbox().write_behind.store()?;
                self.drop_tasks();
            }
        }
        self.command.action = action.clone();
        Ok(())
    }

    fn apply_versions(&mut self, command: &Command) {
        for (step, id) in self.job.topology.pipeline.steps.iter().map(Step::id).enumerate() {
            let Some(version) = command.versions.get(&id) else { break };
            let is_same = self.command.versions.get(&id).is_some_and(|it| Arc::ptr_eq(it, version));
            match self.running.get_mut(step) {
                Some(_) if is_same => {}
                Some(running) => *running = version.start(),
                None => self.running.push(version.start()),
            }
            self.running[step].cpu.clock = self.job.parts.clock.cpu_clock();
        }
    }

    fn lacks_tasks(&self) -> bool {
        let Action::Run(assignment) = &self.command.action else { return false };
        self.writer.is_none() || self.tasks().count() < assignment.tasks.len()
    }

    /// Gets a writer, and a task manager if it has tasks.
    fn connect(&mut self) -> Result<()> {
        let job = self.job.clone();
        if self.writer.is_none() {
            // Even with no tasks: this ends what the worker left open before a crash.
            let writer =
                job.parts.log.writer(&job.writer_id(&job.parts.host, self.index), &job.topology)?;
            self.writer = Some(Box::new(Packing::new(writer, &job)));
        }
        if let (None, Action::Run(assignment)) = (&self.manager, self.command.action.clone())
            && !assignment.tasks.is_empty()
            && !self.command.is_rebalancing
        {
            self.manager =
                Some(TaskManager::new(&job, assignment.clone(), job.parts.log.reader()?));
            self.with_manager(|manager, tools| manager.reassign(tools, assignment))?;
        }
        Ok(())
    }

    /// Processes, without committing. Returns whether there was anything to do.
    pub(crate) fn work(&mut self, wait: Duration) -> Result<bool> {
        self.connect()?;
        let job = self.job.clone();
        job.key_checks.exchange_fits(self.manager.iter_mut().flat_map(TaskManager::tasks_mut));
        self.with_manager(|manager, tools| match manager.is_superseded || job.awaits_homes() {
            true => Ok(false),
            false => manager.work(tools, wait),
        })
    }

    /// Sweeps a little if it is time to. While there is more, returns how long it is until then.
    pub(crate) fn sweep(&mut self) -> Result<Option<Duration>> {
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
    pub(crate) fn sweep_now(&mut self) -> Result<bool> {
        self.with_manager(TaskManager::sweep)
    }

    /// Tells later stages of clocks that have moved, without waiting for the commit. Returns whether any had.
    pub(crate) fn announce_time(&mut self) -> Result<bool> {
        self.with_manager(TaskManager::announce_time)
    }

    /// Has every task do something, and sends what that makes. Returns whether any said yes.
    pub(crate) fn with_tasks(
        &mut self,
        mut act: impl FnMut(&mut Task, &mut [Running]) -> Result<bool>,
    ) -> Result<bool> {
        let mut act = |task: &mut Task, tools: &mut Tools| act(task, tools.running);
        self.with_manager(|manager, tools| manager.with_tasks(tools, &mut act))
    }

    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.manager.iter().flat_map(TaskManager::tasks)
    }

    pub(crate) fn is_commit_due(&mut self) -> bool {
        self.with_manager(|manager, tools| Ok(manager.is_commit_due(tools))).unwrap_or(false)
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        let passed_over = self.with_manager(TaskManager::commit)?;
        self.passed_over.extend(passed_over);
        self.with_manager(TaskManager::retry_lookups)
    }

    pub(crate) fn take_passed_over(&mut self) -> Vec<Fault> {
        std::mem::take(&mut self.passed_over)
    }

    /// Aborts the transaction. The tasks start again from their last commit.
    pub(crate) fn abandon(&mut self) {
        self.end_hold();
        self.mailbox().write_behind.store_or_drop();
        self.drop_tasks();
        self.report_start();
        *self.mailbox().is_behind_log.lock() = false;
        self.writer = None;
    }

    fn drop_tasks(&mut self) {
        self.mailbox().withdraw_restores(|_| false);
        self.manager = None;
    }

    /// While it has no task manager, it reports its tasks itself.
    fn report_start(&self) {
        if self.manager.is_some() {
            return;
        }
        let (job, mut report) = (&self.job, self.mailbox().report.lock());
        let starting = |&task| job.starting_status(self.index, task);
        report.tasks = match &self.command.action {
            Action::Run(assignment) => assignment.tasks.iter().map(starting).collect(),
            _ => Vec::new(),
        };
        let (has_tasks, meters) = (!report.tasks.is_empty(), &mut report.meters);
        let waits_since = meters.committed_at.unwrap_or(job.parts.clock.elapsed());
        meters.committed_at = has_tasks.then_some(waits_since);
        meters.error.take_if(|_| !has_tasks);
        meters.cached_bytes = 0;
    }

    fn with_manager<T: Default>(
        &mut self,
        act: impl FnOnce(&mut TaskManager, &mut Tools) -> Result<T>,
    ) -> Result<T> {
        let (Some(manager), Some(writer)) = (&mut self.manager, &mut self.writer) else {
            return Ok(T::default());
        };
        let mut tools = Tools {
            job: &self.job,
            worker: self.index,
            mailbox: &self.job.mailboxes[self.index],
            running: &mut self.running,
            writer: writer.as_mut(),
            throttle: &mut self.throttle,
            fresh_tasks: &mut self.fresh_tasks,
            is_rebalancing: self.command.is_rebalancing,
        };
        act(manager, &mut tools)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.command.action = Action::Stop;
        self.abandon();
        self.mailbox().is_gone.store(true, Ordering::Release);
    }
}
