//! A task that a worker runs, with the queues that feed it and its status.

use super::batch_size::{BATCH_BYTES_MAX, BatchSize};
use super::inboxes::Inboxes;
use super::partition_group::PartitionGroup;
use super::rounds::Rounds;
use super::tools::Tools;
use crate::control::Replays;
use crate::job::mailbox::Restored;
use crate::log::{Partition, Reader};
use crate::report::{InputStatus, Phase, TaskId, TaskStatus};
use crate::{Job, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::{BATCH_ROWS_MAX, Prepared, Task, Weight};

pub(super) struct ActiveTask {
    pub id: TaskId,
    pub task: Task,
    /// The group lacks offsets that the task has, and other tasks may be waiting to see them.
    pub has_unposted_offsets: bool,
    /// During a commit that it is in.
    pub prepared: Option<Prepared>,
    pub status: TaskStatus,
    pub partition_group: PartitionGroup,
    rounds: Vec<Rounds>,
    /// The last request to replay dead letters that it has met in full.
    pub replayed: Option<Arc<Replays>>,
    batch_size: BatchSize,
    has_explained_wait: bool,
}

impl ActiveTask {
    pub fn new(
        job: &Job,
        id: TaskId,
        Restored { task, has_unposted_offsets, .. }: Restored,
        status: TaskStatus,
        inboxes: &mut Inboxes,
    ) -> ActiveTask {
        let (stage, partition) = job.slot_of(id);
        if let records @ 1.. = status.restore.records {
            let stage = &status.stage;
            tracing::info!(
                stage,
                partition,
                records,
                "task {stage}/{partition}: replayed {records} changelog records"
            );
        }
        let time_limits = job.topology.pipeline.steps.iter().map(|step| step.limits.time);
        ActiveTask {
            id,
            task,
            has_unposted_offsets,
            prepared: None,
            status,
            partition_group: PartitionGroup::new(job, stage, partition, inboxes),
            rounds: Rounds::of_task(job, stage, partition),
            replayed: None,
            has_explained_wait: false,
            batch_size: BatchSize::new(time_limits.min().unwrap_or_default()),
        }
    }

    /// Fills its inbox from its queues, and does what needs no input. Returns whether there was any of that.
    pub fn prepare(
        &mut self,
        tools: &mut Tools,
        reader: &dyn Reader,
        inboxes: &mut Inboxes,
    ) -> Result<bool> {
        let (ActiveTask { task, partition_group, rounds, .. }, job) = (self, tools.job);
        if inboxes[partition_group.inbox].is_empty() && task.paused().is_none() {
            if rounds.iter().any(Rounds::has_begun) {
                partition_group.pass_gaps(task, &reader.positions()?, inboxes);
            }
            rounds.iter_mut().try_for_each(|rounds| rounds.advance(job, task))?;
            partition_group.merge(job, task, reader, inboxes)?;
        }
        let worked = task.keep_time(tools.running, job.parts.clock.wall())?;
        tools.offer_outbox(task).map(|()| worked)
    }

    /// Has the task take one batch, and returns whether it could go straight on. Nothing if it can take none now.
    pub fn process(&mut self, tools: &mut Tools, inboxes: &mut Inboxes) -> Result<Option<bool>> {
        let (ActiveTask { task, partition_group, batch_size, .. }, job) = (self, tools.job);
        let (inbox, clock) = (&mut inboxes[partition_group.inbox], &job.parts.clock);
        let start = partition_group.processed;
        if start == inbox.len() || task.paused().is_some() {
            return Ok(None);
        }
        let began = clock.elapsed();
        let end = inbox.len().min(start + tools.throttle.room().clamp(1, batch_size.rows));
        let end = inbox.end_within(start..end, BATCH_BYTES_MAX);
        let end =
            if task.is_full() { start } else { partition_group.clear(job, inbox, start..end)? };
        if end == start {
            inbox.drop_first(std::mem::take(&mut partition_group.processed));
            return Ok(None);
        }
        let output_before = task.outbox().bytes();
        tools.running.iter_mut().for_each(|it| it.weight = Weight::default());
        partition_group.processed = task.process(inbox, start..end, tools.running, clock.wall())?;
        let taken = partition_group.processed - start;
        tools.throttle.take(taken);
        let output = Weight { bytes: task.outbox().bytes() - output_before, largest: 0 };
        let weight = tools.running.iter().fold(output, |all, it| all.with(it.weight));
        if taken > 0 {
            batch_size.adapt(taken, clock.elapsed() - began, weight);
        }
        tools.offer_outbox(task)?;
        Ok(Some(taken > 0 && partition_group.processed < inbox.len() && !task.is_behind()))
    }

    /// Whether it would rather wait for more records than take those that it has.
    pub fn wants_larger_batch(&self, inboxes: &Inboxes) -> bool {
        let (inbox, rows) = (&inboxes[self.partition_group.inbox], self.batch_size.rows);
        rows > BATCH_ROWS_MAX
            && (1..rows).contains(&inbox.len())
            && inbox.bytes() < BATCH_BYTES_MAX * 2
    }

    /// Empties the inbox, if the task has had all of it or is paused.
    pub fn tidy(&mut self, inboxes: &mut Inboxes) {
        let group = &mut self.partition_group;
        if group.processed == inboxes[group.inbox].len() || self.task.paused().is_some() {
            group.empty_inbox(inboxes);
        }
    }

    /// Call right after a commit. `damage` has the partitions that the reader cannot get past.
    pub fn update_status(&mut self, job: &Job, damage: &mut BTreeMap<Partition, String>) {
        let ActiveTask { task, status, partition_group, .. } = self;
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        status.error = task.paused().cloned();
        status.failed_record = task.paused().and_then(|fault| fault.record.as_deref().cloned());
        status.skips = task.decisions();
        status.trouble =
            partition_group.queues.iter().find_map(|queue| damage.remove(&queue.partition));
        status.phase = match (&status.trouble, &status.error) {
            (Some(_), _) => Phase::Stopped,
            (None, Some(_)) => Phase::Paused,
            (None, None) => Phase::Running,
        };
        (status.notices, status.held) = (task.notices(), task.held_rows());
        status.sweeps = task.sweeps().map(|(step, sweep)| (step, sweep.clone())).collect();
        let input = |(topic, offset)| {
            let (clock, slowest) = task.input_clock(topic).unzip();
            let writer = plan.writer_of(topic).map(|stage| &plan.stages[stage].name);
            InputStatus {
                topic: plan.topic(topic).name.clone(),
                offset,
                lag: None,
                event_time: clock.map(|clock| clock.time),
                quiet: clock.is_some_and(|clock| clock.quiet),
                held_by: writer
                    .zip(slowest.flatten())
                    .map(|(stage, index)| format!("{stage}/{index}")),
            }
        };
        status.inputs = task.offsets().map(input).collect();
        // One task speaks for its stage.
        if status.partition == 0 && !self.has_explained_wait {
            self.has_explained_wait = explain_wait(status, task);
        }
        status.versions = (task.versions().iter())
            .map(|(&step, &version)| (pipeline.steps[step].name.clone(), version))
            .collect();
    }
}

/// Returns whether there was a wait to explain.
fn explain_wait(status: &TaskStatus, task: &Task) -> bool {
    let mut inputs = task.offsets().zip(&status.inputs);
    let waiting = inputs.find(|((topic, _), _)| task.awaits_empty_sender(*topic));
    let Some(sender) = waiting.and_then(|(_, input)| input.held_by.as_ref()) else { return false };
    tracing::info!(
        "results of stage `{}` wait up to an hour for task {sender}, which has had no record, since its \
         part of a load of old records may be next; if it is to stay empty, write quiet = \"10s\" on each source that the stage goes by, and restart",
        status.stage
    );
    true
}
