//! A worker's tasks, from their start until a rebalance or an abort ends them.

use super::Tools;
use super::partition_group::{PACKS, PartitionGroup, QUEUE_BYTES_MAX};
use super::replay::Replay;
use super::rounds::Rounds;
use super::silence::SilenceWatch;
use super::tails::Tails;
use crate::control::Replays;
use crate::log::{Offsets, Position, Positions, Reader};
use crate::mailbox::{SkipRequest, WorkerAssignment};
use crate::status::{InputStatus, Phase, TaskStatus};
use crate::storage::restore::{Bounds, Restorer};
use crate::{Job, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{BATCH_ROWS_MAX, Fault, Records, Task};
use wasmill_pipeline::{JoinKind, TopicId};

/// Slow logic gets smaller batches, so that it neither nears its time limit nor delays commits.
const BATCH_TIME_TARGET: Duration = Duration::from_millis(20);
const FIRST_BATCH_ROWS: usize = 4;
const RESTORE_WAIT_MAX: Duration = Duration::from_millis(1);
/// How often the tasks start again while one is stopped by a truncation, in case that has been mended.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct TaskManager {
    pub assignment: Arc<WorkerAssignment>,
    pub active_tasks: Vec<ActiveTask>,
    /// Where the reader puts records; see [`PartitionGroup`].
    inboxes: Vec<Records>,
    pub reader: Box<dyn Reader>,
    pub restorer: Restorer,
    /// What the group had committed when the task manager began.
    pub group_offsets: Positions,
    pub tails: Tails,
    silences: SilenceWatch,
    began: Duration,
    pub commit_at: Duration,
    pub announce_at: Duration,
    /// When the write-behind buffer is next stored, and what has been added to it since the last time.
    pub store_at: Duration,
    pub write_behind_bytes: usize,
    pub replay: Option<Replay>,
    /// The task and queue of each repartition topic's partition.
    packed_queues: BTreeMap<(TopicId, u32), (usize, usize)>,
    /// Where the last round of the tasks broke off for a commit.
    next_task: usize,
    next_to_sweep: usize,
    global_mendings: u64,
}

pub(super) struct ActiveTask {
    pub stage: usize,
    pub partition: u32,
    /// Once its stores are restored.
    pub task: Option<Task>,
    pub open_at: Duration,
    /// Zero unless the log has kept it from being opened.
    pub warn_at: Duration,
    /// What a truncation has cost it. It is then not opened.
    pub loss: Option<String>,
    /// The group lacks offsets that the task has, and other tasks may be waiting to see them.
    pub has_unposted_offsets: bool,
    pub status: TaskStatus,
    pub partition_group: PartitionGroup,
    rounds: Vec<Rounds>,
    /// The last request to replay dead letters that it has met in full.
    pub replayed: Option<Arc<Replays>>,
    batch_rows: usize,
}

pub(super) fn starting(job: &Job, worker: usize, assignment: &WorkerAssignment) -> Vec<TaskStatus> {
    let plan = &job.topology.plan;
    let status = |&(stage, partition): &(usize, u32)| TaskStatus {
        stage: plan.stages[stage].name.clone(),
        partition,
        host: job.parts.host.clone(),
        worker,
        phase: Phase::Starting,
        inputs: (plan.inputs_of(stage, partition))
            .map(|id| InputStatus { topic: plan.topic(id).name.clone(), ..Default::default() })
            .collect(),
        versions: Default::default(),
        restore: Default::default(),
        error: None,
        trouble: None,
        skips: Vec::new(),
        notices: Vec::new(),
        held: 0,
        sweeps: Default::default(),
    };
    assignment.tasks.iter().map(status).collect()
}

fn packed_queues(active_tasks: &[ActiveTask]) -> BTreeMap<(TopicId, u32), (usize, usize)> {
    let mut all = BTreeMap::new();
    for (index, active) in active_tasks.iter().enumerate() {
        let queues =
            active.partition_group.queues.iter().enumerate().filter(|(_, queue)| queue.is_packed);
        all.extend(
            queues.map(|(number, queue)| ((queue.topic, active.partition), (index, number))),
        );
    }
    all
}

impl TaskManager {
    pub fn start(
        job: &Job,
        worker: usize,
        assignment: Arc<WorkerAssignment>,
    ) -> Result<TaskManager> {
        let mut inboxes = vec![Records::default(); PACKS + 1];
        let active_tasks: Vec<_> =
            (assignment.tasks.iter().zip(starting(job, worker, &assignment)))
                .map(|(&(stage, partition), status)| ActiveTask {
                    stage,
                    partition,
                    task: None,
                    open_at: Duration::ZERO,
                    warn_at: Duration::ZERO,
                    loss: None,
                    has_unposted_offsets: false,
                    status: TaskStatus { phase: Phase::Restoring, ..status },
                    partition_group: PartitionGroup::new(job, stage, partition, &mut inboxes),
                    rounds: Rounds::of_task(job, stage, partition),
                    replayed: None,
                    batch_rows: FIRST_BATCH_ROWS,
                })
                .collect();
        let inputs: Vec<_> = active_tasks
            .iter()
            .flat_map(|active| &active.partition_group.queues)
            .map(|queue| queue.partition.clone())
            .collect();
        job.forget_checks(&inputs);
        // First, since it waits out the last owner's transaction, which may extend the changelogs.
        let committed = job.parts.log.group_offsets(&job.topology.pipeline.name, Some(&inputs))?;
        let bounds = Bounds::find(job, &assignment.tasks, &committed)?;
        let tails = Tails::new(bounds.ends());
        let mut restorer = Restorer::prepare(job, bounds, false)?;
        restorer.start(job)?;
        Ok(TaskManager {
            restorer,
            tails,
            silences: SilenceWatch::default(),
            began: job.parts.clock.elapsed(),
            reader: job.parts.log.reader()?,
            group_offsets: (committed.into_iter())
                .filter(|committed| committed.ours)
                .map(|it| (it.partition, Position { offset: it.offset, epoch: it.epoch }))
                .collect(),
            inboxes,
            packed_queues: packed_queues(&active_tasks),
            store_at: Duration::ZERO,
            write_behind_bytes: 0,
            replay: None,
            announce_at: Duration::ZERO,
            commit_at: job.parts.clock.elapsed() + job.topology.pipeline.commit_interval,
            next_task: 0,
            next_to_sweep: 0,
            global_mendings: 0,
            assignment,
            active_tasks,
        })
    }

    pub fn is_due_for_recheck(&self, job: &Job) -> bool {
        self.active_tasks.iter().any(|active| active.loss.is_some())
            && !self.restorer.is_active()
            && job.parts.clock.elapsed() >= self.began + RECHECK_INTERVAL
    }

    pub fn work(&mut self, tools: &mut Tools, wait: Duration) -> Result<bool> {
        let wait = wait.min(self.commit_at.saturating_sub(tools.job.parts.clock.elapsed()));
        let mut busy = false;
        if self.active_tasks.iter().any(|active| active.task.is_none()) {
            if self.restorer.is_active() {
                let is_running =
                    self.active_tasks.iter().any(|active| active.partition_group.is_reading());
                let wait = if is_running { wait.min(RESTORE_WAIT_MAX) } else { wait };
                self.restorer.fetch(wait)?;
                busy = self.restorer.apply(tools.job)?;
            }
            busy |= self.open_restored(tools)?;
            self.report(tools);
        }
        busy |= self.replay_letters(tools)?;
        self.follow_lookouts(tools.job)?;
        self.follow_demand()?;
        let has_work = |active: &ActiveTask| {
            active.task.as_ref().is_some_and(|task| task.paused().is_none() && task.is_behind())
        };
        let is_hurried = self.restorer.is_active()
            || self.replay.is_some()
            || self.active_tasks.iter().any(has_work);
        let wants_more = |ActiveTask { partition_group, .. }: &ActiveTask| {
            self.inboxes[partition_group.inbox].is_empty() || partition_group.is_on_lookout()
        };
        if self.active_tasks.iter().all(wants_more) {
            busy |= self.fetch(if is_hurried { Duration::ZERO } else { wait })?;
        }
        if self.find_stray(tools.job)? {
            return Ok(true);
        }
        self.silences.listen(tools.job, &mut self.active_tasks);
        for _ in 0..self.active_tasks.len() {
            let worked = self.run_task(self.next_task, tools)?;
            let is_held =
                self.active_tasks[self.next_task].task.as_ref().is_some_and(Task::has_met_stray);
            self.next_task = (self.next_task + 1) % self.active_tasks.len();
            busy |= worked;
            if is_held || (worked && self.is_commit_due(tools.job, tools.throttle)) {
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
        let has_room = self.inboxes.iter().map(Records::bytes).sum::<usize>() < QUEUE_BYTES_MAX;
        self.active_tasks
            .iter_mut()
            .try_for_each(|active| active.partition_group.follow_lookouts(job, has_room))
    }

    /// Has every task check what has been fetched, before any takes it.
    fn find_stray(&mut self, job: &Job) -> Result<bool> {
        let is_awaited =
            self.active_tasks.iter().any(|active| active.partition_group.is_on_lookout());
        let positions = if is_awaited { self.reader.positions()? } else { Offsets::new() };
        let mut has_found = false;
        for ActiveTask { task, partition_group, has_unposted_offsets, .. } in
            self.active_tasks.iter_mut().filter(|_| !job.parts.is_on_files)
        {
            let Some(task) = task else { continue };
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

    /// Processes until the inbox is empty or a commit is due, but at least one batch.
    fn run_task(&mut self, index: usize, tools: &mut Tools) -> Result<bool> {
        let (job, clock) = (tools.job, &tools.job.parts.clock);
        let ActiveTask { task: Some(task), partition_group, rounds, .. } =
            &mut self.active_tasks[index]
        else {
            return Ok(false);
        };
        if self.inboxes[partition_group.inbox].is_empty() && task.paused().is_none() {
            if rounds.iter().any(Rounds::has_begun) {
                partition_group.pass_gaps(task, &self.reader.positions()?, &self.inboxes);
            }
            rounds.iter_mut().try_for_each(|rounds| rounds.advance(job, task))?;
            partition_group.merge(job, task, &*self.reader, &mut self.inboxes)?;
        }
        let mut worked = task.keep_time(tools.running, clock.wall())?;
        send_outbox(task, tools)?;
        loop {
            let ActiveTask { task: Some(task), partition_group, batch_rows, .. } =
                &mut self.active_tasks[index]
            else {
                return Ok(worked);
            };
            if partition_group.processed == self.inboxes[partition_group.inbox].len()
                || task.paused().is_some()
            {
                partition_group.empty_inbox(&mut self.inboxes);
                return Ok(worked);
            }
            let inbox = &mut self.inboxes[partition_group.inbox];
            let (start, began) = (partition_group.processed, clock.elapsed());
            let end = inbox.len().min(start + tools.throttle.room().clamp(1, *batch_rows));
            let end = partition_group.clear(job, inbox, start..end)?;
            let taken = &mut partition_group.processed;
            if end == start {
                inbox.drop_first(std::mem::take(taken));
                return Ok(worked);
            }
            *taken = task.process(inbox, start..end, tools.running, clock.wall())?;
            tools.throttle.take(*taken - start);
            let per_row = (clock.elapsed() - began) / (*taken - start).max(1) as u32;
            let affordable = BATCH_TIME_TARGET.as_nanos() / per_row.as_nanos().max(1);
            *batch_rows = (affordable as usize).clamp(1, BATCH_ROWS_MAX.min(*batch_rows * 2));
            send_outbox(task, tools)?;
            worked = true;
            if *taken < inbox.len()
                && task.paused().is_none()
                && (*taken == start || task.is_behind() || self.is_commit_due(job, tools.throttle))
            {
                return Ok(true);
            }
        }
    }

    fn follow_demand(&mut self) -> Result<()> {
        for active in &mut self.active_tasks {
            if let Some(task) = &active.task {
                active.partition_group.follow_demand(task, &mut *self.reader, &mut self.inboxes)?;
            }
        }
        Ok(())
    }

    pub fn pass_gaps(&mut self) -> Result<()> {
        let positions = self.reader.positions()?;
        for active in &mut self.active_tasks {
            if let Some(task) = &mut active.task {
                active.partition_group.pass_gaps(task, &positions, &self.inboxes);
            }
        }
        Ok(())
    }

    /// Has every task do something, and sends what that makes. Returns whether any did.
    pub fn with_tasks(
        &mut self,
        tools: &mut Tools,
        mut act: impl FnMut(&mut Task, &mut Tools) -> Result<bool>,
    ) -> Result<bool> {
        let mut any = false;
        for task in self.active_tasks.iter_mut().filter_map(|active| active.task.as_mut()) {
            any |= act(task, tools)?;
            send_outbox(task, tools)?;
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
        for ActiveTask { task, partition, .. } in &mut self.active_tasks {
            let Some(task) = task else { continue };
            for skip in skip_requests.iter().filter(|skip| skip.partition == *partition) {
                task.skip(&skip.fault, skip.policy)?;
            }
            if task.switch_to(tools.running)? && task.paused().is_some() {
                task.resume()?;
            }
        }
        Ok(())
    }

    /// Has the tasks that are paused in a global join try again, if a bad row has been mended.
    pub fn retry_lookups(&mut self, tools: &mut Tools) -> Result<()> {
        let mendings = tools.job.global_mendings.load(Ordering::Acquire);
        if std::mem::replace(&mut self.global_mendings, mendings) == mendings {
            return Ok(());
        }
        self.follow_demand()?;
        let is_in_lookup = |fault: &Fault| {
            let step = tools.job.topology.pipeline.steps.iter().find(|it| it.name == fault.step);
            step.and_then(|step| step.join).is_some_and(|join| join.kind == JoinKind::StreamGlobal)
        };
        for task in self.active_tasks.iter_mut().filter_map(|active| active.task.as_mut()) {
            if task.paused().is_some_and(is_in_lookup) {
                task.resume()?;
            }
        }
        Ok(())
    }

    /// Sweeps a page of one task, and returns whether any needed it.
    pub fn sweep(&mut self, tools: &mut Tools) -> Result<bool> {
        if tools.running.iter().all(|running| running.sweeps_since.is_none()) {
            return Ok(false);
        }
        for _ in 0..self.active_tasks.len() {
            if self.active_tasks[self.next_to_sweep]
                .task
                .as_mut()
                .map_or(Ok(false), |task| task.sweep(tools.running))?
            {
                return Ok(true);
            }
            self.next_to_sweep = (self.next_to_sweep + 1) % self.active_tasks.len();
        }
        Ok(false)
    }

    pub fn paused(&self) -> Option<&Fault> {
        self.active_tasks.iter().find_map(|active| active.task.as_ref()?.paused())
    }

    pub fn report(&self, tools: &Tools) {
        tools.mailbox.report.lock().tasks =
            self.active_tasks.iter().map(|active| active.status.clone()).collect();
    }
}

pub(super) fn send_outbox(task: &mut Task, tools: &mut Tools) -> Result<()> {
    if !task.outbox().is_empty() {
        tools.writer.send(task.outbox())?;
        task.outbox().clear();
    }
    Ok(())
}
