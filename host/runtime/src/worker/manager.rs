//! A worker's tasks. The manager outlives rebalances: it applies the difference between two assignments,
//! and the tasks that stay keep their caches and their place in its reader.

use super::active_task::ActiveTask;
use super::census::Census;
use super::inboxes::{Inboxes, PACKS};
use super::partition_group::QUEUE_BYTES_MAX;
use super::replay::Replay;
use super::silence::SilenceWatch;
use super::tails::Tails;
use super::tools::Tools;
use crate::job::mailbox::{Restore, SkipRequest, WorkerAssignment};
use crate::log::{Offsets, Reader};
use crate::report::TaskId;
use crate::{Job, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{Fault, Task};
use wasmill_pipeline::TopicId;

/// How often a worker looks for the answers that its lookups wait for.
const ANSWER_WAIT: Duration = Duration::from_millis(2);

pub(super) struct TaskManager {
    pub assignment: Arc<WorkerAssignment>,
    /// The others of its assignment are with the state updater.
    pub active_tasks: Vec<ActiveTask>,
    pub inboxes: Inboxes,
    pub reader: Box<dyn Reader>,
    pub tails: Tails,
    pub census: Census,
    silences: SilenceWatch,
    /// Its generation is over, so its tasks wait with what they have until the next assignment.
    pub is_superseded: bool,
    pub commit_at: Duration,
    pub announce_at: Duration,
    /// When the write-behind buffer is next stored, and what has been added to it since the last time.
    pub store_at: Duration,
    pub write_behind_bytes: usize,
    /// For its tasks' state, as of the last time.
    pub state_bytes_max: usize,
    replay: Option<Replay>,
    /// The task and queue of each repartition topic's partition.
    packed_queues: BTreeMap<(TopicId, u32), (usize, usize)>,
    /// Where the last round of the tasks broke off for a commit.
    next_task: usize,
    next_to_sweep: usize,
    global_mendings: u64,
}

impl TaskManager {
    /// It has no task until it is [reassigned](Self::reassign).
    pub fn new(
        job: &Job,
        assignment: Arc<WorkerAssignment>,
        reader: Box<dyn Reader>,
    ) -> TaskManager {
        TaskManager {
            assignment,
            active_tasks: Vec::new(),
            inboxes: Inboxes::default(),
            reader,
            tails: Tails::default(),
            census: Census::default(),
            silences: SilenceWatch::default(),
            is_superseded: false,
            commit_at: job.parts.clock.elapsed() + job.topology.pipeline.commit_interval,
            announce_at: Duration::ZERO,
            store_at: Duration::ZERO,
            write_behind_bytes: 0,
            state_bytes_max: job.budget().state(0),
            replay: None,
            packed_queues: BTreeMap::new(),
            next_task: 0,
            next_to_sweep: 0,
            global_mendings: 0,
        }
    }

    /// Closes the tasks that have left, and asks the state updater for those that are new.
    ///
    /// A task leaves only in a rebalance, when nothing that it has not committed is in a transaction.
    pub fn reassign(&mut self, tools: &mut Tools, next: Arc<WorkerAssignment>) -> Result<()> {
        tools.mailbox.withdraw_restores(|task| next.tasks.contains(task));
        self.close_tasks(tools, |task| !next.tasks.contains(&task))?;
        if next.generation.number != self.assignment.generation.number {
            for active in &mut self.active_tasks {
                active.task.enter_generation(next.generation.number, |stage, index| {
                    !next.unmoved.contains(&tools.job.id_of((stage, index)))
                });
            }
        }
        let mut restores = tools.mailbox.restores.lock();
        for &task in next.tasks.iter().filter(|&&task| !self.runs(task)) {
            restores.entry(task).or_insert_with(|| Restore {
                ticket: tools.job.new_ticket(),
                status: tools.job.starting_status(tools.worker, task),
                restored: None,
            });
        }
        drop(restores);
        (self.assignment, self.is_superseded) = (next, false);
        self.report(tools);
        Ok(())
    }

    /// Has the state updater open the task again, as of its last commit.
    pub fn reopen(&mut self, tools: &mut Tools, task: TaskId) -> Result<()> {
        self.close_tasks(tools, |it| it == task)?;
        self.reassign(tools, self.assignment.clone())
    }

    pub fn runs(&self, task: TaskId) -> bool {
        self.active_tasks.iter().any(|active| active.id == task)
    }

    fn close_tasks(&mut self, tools: &Tools, has_left: impl Fn(TaskId) -> bool) -> Result<()> {
        let closed: Vec<_> = self.active_tasks.extract_if(.., |it| has_left(it.id)).collect();
        if closed.is_empty() {
            return Ok(());
        }
        // Their stores may be read by a standby or another worker next.
        tools.mailbox.write_behind.store()?;
        for active in closed {
            self.tails.forget(tools.job.changelogs_of(active.id));
            active.partition_group.close(&mut *self.reader, &mut self.inboxes)?;
        }
        self.renumber(tools.job);
        Ok(())
    }

    /// Takes the tasks that the state updater has opened, and returns whether there were any.
    pub fn take_restored(&mut self, tools: &mut Tools) -> Result<bool> {
        // Its last owner may have run a version that this host has yet to load.
        let can_run = |task: &Task| {
            task.versions().iter().all(|(&step, &version)| version <= tools.running[step].version)
        };
        let is_ready = |_: &TaskId, restore: &mut Restore| {
            !tools.is_rebalancing && restore.restored.as_ref().is_some_and(|it| can_run(&it.task))
        };
        let ready: Vec<_> = tools.mailbox.restores.lock().extract_if(.., is_ready).collect();
        let count = self.active_tasks.len();
        for (id, Restore { status, restored, .. }) in ready {
            let Some(mut restored) = restored else { continue };
            restored.task.enter_generation(self.assignment.generation.number, |_, _| false);
            if tools.fresh_tasks.contains(&id) {
                restored.task.forget_quiet();
            }
            restored.task.switch_to(tools.running)?;
            self.tails.add(std::mem::take(&mut restored.changelog_ends));
            self.active_tasks.push(ActiveTask::new(
                tools.job,
                id,
                restored,
                status,
                &mut self.inboxes,
            ));
        }
        if self.active_tasks.len() == count {
            self.report(tools);
            return Ok(false);
        }
        self.renumber(tools.job);
        // Its start and its versions are committed before it takes a record.
        self.commit(tools)?;
        Ok(true)
    }

    /// Puts the tasks into the plan's order, and starts afresh all that knows them by their places.
    fn renumber(&mut self, job: &Job) {
        self.active_tasks.sort_by_key(|active| job.slot_of(active.id));
        (self.silences, self.replay) = Default::default();
        (self.next_task, self.next_to_sweep) = (0, 0);
        self.packed_queues.clear();
        for (index, active) in self.active_tasks.iter().enumerate() {
            let queues = active.partition_group.queues.iter().enumerate();
            let packed = queues.filter(|(_, queue)| queue.source.is_none());
            self.packed_queues.extend(
                packed.map(|(number, queue)| ((queue.topic, active.id.1), (index, number))),
            );
        }
    }

    /// Fetches and processes. Returns whether there was anything to do.
    pub fn work(&mut self, tools: &mut Tools, wait: Duration) -> Result<bool> {
        let wait = wait.min(self.commit_at.saturating_sub(tools.job.parts.clock.elapsed()));
        let mut busy =
            self.active_tasks.len() < self.assignment.tasks.len() && self.take_restored(tools)?;
        if self.active_tasks.is_empty() {
            return Ok(busy);
        }
        self.census.has_worked = true;
        busy |= Replay::step(&mut self.replay, &mut self.active_tasks, tools)?;
        self.follow_lookouts(tools.job)?;
        self.follow_demand()?;
        let has_work = |ActiveTask { task, .. }: &ActiveTask| {
            task.paused().is_none() && (task.is_behind() || task.has_answers())
        };
        let is_hurried = self.replay.is_some() || self.active_tasks.iter().any(has_work);
        let wait =
            if self.tasks().any(Task::awaits_answers) { wait.min(ANSWER_WAIT) } else { wait };
        // One that waits for a service must not keep the others from their input.
        let wants_more = |ActiveTask { task, partition_group, .. }: &ActiveTask| {
            self.inboxes[partition_group.inbox].is_empty()
                || partition_group.is_on_lookout()
                || task.is_full()
        };
        if self.active_tasks.iter().all(wants_more) {
            let mut has_more = self.fetch(if is_hurried { Duration::ZERO } else { wait })?;
            busy |= has_more;
            while has_more
                && self.active_tasks.iter().any(|it| it.wants_larger_batch(&self.inboxes))
                && self.inboxes.bytes() < QUEUE_BYTES_MAX
            {
                has_more = self.fetch(Duration::ZERO)?;
            }
        }
        if self.find_stray(tools.job)? {
            return Ok(true);
        }
        self.silences.listen(tools.job, &mut self.active_tasks);
        for _ in 0..self.active_tasks.len() {
            let worked = self.run_task(self.next_task, tools)?;
            let is_held = self.active_tasks[self.next_task].task.has_met_stray();
            self.next_task = (self.next_task + 1) % self.active_tasks.len();
            busy |= worked;
            if is_held || (worked && self.is_commit_due(tools)) {
                break;
            }
        }
        Ok(busy)
    }

    /// Tasks that are on the lookout read ahead for as long as there is room.
    fn follow_lookouts(&mut self, job: &Job) -> Result<()> {
        if !self.active_tasks.iter().any(|active| active.partition_group.is_on_lookout()) {
            return Ok(());
        }
        let has_room = self.inboxes.bytes() < QUEUE_BYTES_MAX;
        self.active_tasks.iter_mut().try_for_each(|active| {
            active.has_unposted_offsets |= active.partition_group.turn.wait().is_some();
            active.partition_group.follow_lookouts(job, has_room)
        })
    }

    /// Has every task check what has been fetched, before any takes it.
    fn find_stray(&mut self, job: &Job) -> Result<bool> {
        if job.capabilities.is_fed_in_order {
            return Ok(false);
        }
        let is_awaited =
            self.active_tasks.iter().any(|active| active.partition_group.is_on_lookout());
        let positions = if is_awaited { self.reader.positions()? } else { Offsets::new() };
        let mut has_found = false;
        for ActiveTask { task, partition_group, has_unposted_offsets, .. } in &mut self.active_tasks
        {
            *has_unposted_offsets |=
                partition_group.check_keys(job, task, &positions, &self.inboxes);
            has_found |= task.has_met_stray();
        }
        Ok(has_found)
    }

    /// Returns whether anything came.
    fn fetch(&mut self, wait: Duration) -> Result<bool> {
        let outcome = self.reader.fill(&mut self.inboxes, wait);
        let mut packs = std::mem::take(&mut self.inboxes[PACKS]);
        for record in packs.iter() {
            if let Some(&(active, queue)) =
                self.packed_queues.get(&(record.topic, record.partition.unwrap_or(0)))
            {
                self.active_tasks[active].partition_group.queues[queue]
                    .unpack(record, &mut self.inboxes);
            }
        }
        packs.clear();
        self.inboxes[PACKS] = packs;
        Ok(outcome? > 0)
    }

    /// Processes until the task's inbox is empty or a commit is due, but at least one batch.
    fn run_task(&mut self, index: usize, tools: &mut Tools) -> Result<bool> {
        let mut worked =
            self.active_tasks[index].prepare(tools, &*self.reader, &mut self.inboxes)?;
        while let Some(has_more) = self.active_tasks[index].process(tools, &mut self.inboxes)? {
            worked = true;
            if !has_more || self.is_commit_due(tools) {
                break;
            }
        }
        self.active_tasks[index].tidy(&mut self.inboxes);
        Ok(worked)
    }

    fn follow_demand(&mut self) -> Result<()> {
        for ActiveTask { task, partition_group, .. } in &mut self.active_tasks {
            partition_group.follow_demand(task, &mut *self.reader, &mut self.inboxes)?;
        }
        Ok(())
    }

    pub fn tasks_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.active_tasks.iter_mut().map(|active| &mut active.task)
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.active_tasks.iter().map(|active| &active.task)
    }

    /// Has every task do something, and sends what that makes. Returns whether any did.
    pub fn with_tasks(
        &mut self,
        tools: &mut Tools,
        mut act: impl FnMut(&mut Task, &mut Tools) -> Result<bool>,
    ) -> Result<bool> {
        let mut any = false;
        for task in self.tasks_mut() {
            any |= act(task, tools)?;
            tools.offer_outbox(task)?;
        }
        Ok(any)
    }

    pub fn announce_time(&mut self, tools: &mut Tools) -> Result<bool> {
        self.with_tasks(tools, |task, tools| {
            let has_news = task.has_news_of_time();
            task.announce_time(tools.job.parts.clock.wall());
            Ok(has_news)
        })
    }

    /// A new version may mend what a task is paused on, so the task tries again.
    pub fn take_command(&mut self, tools: &mut Tools, skip_requests: &[SkipRequest]) -> Result<()> {
        self.follow_demand()?;
        for ActiveTask { task, id: (_, partition), .. } in &mut self.active_tasks {
            for skip in skip_requests.iter().filter(|skip| skip.partition == *partition) {
                task.skip(&skip.fault, skip.policy)?;
            }
            if task.switch_to(tools.running)? && task.paused().is_some() {
                task.resume()?;
            }
        }
        Ok(())
    }

    /// Has the tasks that are paused in a step that reads global tables try again, if a bad row has been mended.
    pub fn retry_lookups(&mut self, tools: &mut Tools) -> Result<()> {
        let mendings = tools.job.copies.global_mendings.load(Ordering::Acquire);
        if std::mem::replace(&mut self.global_mendings, mendings) == mendings {
            return Ok(());
        }
        self.follow_demand()?;
        let is_in_lookup = |fault: &Fault| {
            let step = tools.job.topology.pipeline.steps.iter().find(|it| it.name == fault.step);
            step.is_some_and(|step| step.global_table().is_some() || !step.tables.is_empty())
        };
        for task in self.tasks_mut().filter(|task| task.paused().is_some_and(is_in_lookup)) {
            task.resume()?;
        }
        Ok(())
    }

    /// Sweeps a page of one task, and returns whether any needed it.
    pub fn sweep(&mut self, tools: &mut Tools) -> Result<bool> {
        if self.is_superseded || tools.running.iter().all(|running| running.sweeps_since.is_none())
        {
            return Ok(false);
        }
        for _ in 0..self.active_tasks.len() {
            if self.active_tasks[self.next_to_sweep].task.sweep(tools.running)? {
                return Ok(true);
            }
            self.next_to_sweep = (self.next_to_sweep + 1) % self.active_tasks.len();
        }
        Ok(false)
    }

    pub fn report(&self, tools: &Tools) {
        let mut tasks: Vec<_> = self.active_tasks.iter().map(|it| it.status.clone()).collect();
        tasks.extend(tools.mailbox.restores.lock().values().map(|it| it.status.clone()));
        tools.mailbox.report.lock().tasks = tasks;
    }
}
