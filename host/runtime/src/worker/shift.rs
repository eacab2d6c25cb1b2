//! A worker's tasks, from their start until a rebalance or an abort ends them.

use super::Tools;
use super::restore::Restorer;
use crate::log::{Offsets, Partition, Reader, Subscription};
use crate::orders::Assignment;
use crate::status::{InputStatus, Phase, TaskStatus};
use crate::{Job, Result};
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{BATCH_ROWS_MAX, Fault, Records, Task};

/// Slow logic gets smaller batches, so that it neither nears its time limit nor delays commits.
const BATCH_TIME_TARGET: Duration = Duration::from_millis(20);
const FIRST_BATCH_ROWS: usize = 4;
const RESTORE_WAIT_MAX: Duration = Duration::from_millis(1);

pub(super) struct Shift {
    pub assignment: Arc<Assignment>,
    pub slots: Vec<Slot>,
    /// One for each slot.
    inboxes: Vec<Records>,
    pub reader: Box<dyn Reader>,
    pub restorer: Restorer,
    /// What the group had committed when the shift began.
    pub group_offsets: Offsets,
    pub commit_at: Duration,
    /// Where the last round of the slots broke off for a commit.
    next_slot: usize,
}

pub(super) struct Slot {
    pub stage: usize,
    pub partition: u32,
    /// Once its stores are restored.
    pub task: Option<Task>,
    pub open_at: Duration,
    pub status: TaskStatus,
    /// Whether the reader has its inputs.
    pub reading: bool,
    taken: usize,
    batch_rows: usize,
}

pub(super) fn starting(job: &Job, worker: usize, assignment: &Assignment) -> Vec<TaskStatus> {
    let layout = &job.blueprint.layout;
    let status = |&(stage, partition): &(usize, u32)| TaskStatus {
        stage: layout.stages[stage].name.clone(),
        partition,
        worker,
        phase: Phase::Starting,
        inputs: (layout.inputs_of(stage, partition))
            .map(|id| InputStatus { topic: layout.topic(id).name.clone(), offset: None, lag: None })
            .collect(),
        versions: Default::default(),
        restore: Default::default(),
        error: None,
    };
    assignment.tasks.iter().map(status).collect()
}

impl Slot {
    pub fn inputs(&self, job: &Job) -> Vec<Partition> {
        let topics = job.blueprint.layout.inputs_of(self.stage, self.partition);
        topics.map(|topic| job.partition(topic, self.partition)).collect()
    }
}

impl Shift {
    pub fn start(job: &Job, worker: usize, assignment: Arc<Assignment>) -> Result<Shift> {
        let slots: Vec<_> = (assignment.tasks.iter().zip(starting(job, worker, &assignment)))
            .map(|(&(stage, partition), status)| Slot {
                stage,
                partition,
                task: None,
                open_at: Duration::ZERO,
                status: TaskStatus { phase: Phase::Restoring, ..status },
                reading: false,
                taken: 0,
                batch_rows: FIRST_BATCH_ROWS,
            })
            .collect();
        let inputs: Vec<_> = slots.iter().flat_map(|slot| slot.inputs(job)).collect();
        // First, since it waits out the last owner's transaction, which may extend the changelogs.
        let committed = job.parts.log.group_offsets(&job.blueprint.pipeline.name, Some(&inputs))?;
        Ok(Shift {
            restorer: Restorer::start(job, &slots)?,
            reader: job.parts.log.reader()?,
            group_offsets: (committed.into_iter())
                .filter(|committed| committed.ours)
                .map(|committed| (committed.partition, committed.offset))
                .collect(),
            inboxes: vec![Records::default(); slots.len()],
            commit_at: job.parts.clock.elapsed() + job.blueprint.pipeline.commit_interval,
            next_slot: 0,
            assignment,
            slots,
        })
    }

    pub fn work(&mut self, tools: &mut Tools, wait: Duration) -> Result<bool> {
        let wait = wait.min(self.commit_at.saturating_sub(tools.job.parts.clock.elapsed()));
        let mut busy = false;
        if self.slots.iter().any(|slot| slot.task.is_none()) {
            if self.restorer.is_active() {
                let is_running = self.slots.iter().any(|slot| slot.reading);
                let wait = if is_running { wait.min(RESTORE_WAIT_MAX) } else { wait };
                busy = self.restorer.advance(tools.job, &mut self.slots, wait)?;
            }
            busy |= self.open_restored(tools)?;
            self.report(tools);
        }
        self.follow_pauses(tools.job)?;
        if self.inboxes.iter().all(Records::is_empty) {
            let wait = if self.restorer.is_active() { Duration::ZERO } else { wait };
            busy |= self.reader.fill(&mut self.inboxes, wait)? > 0;
        }
        for _ in 0..self.slots.len() {
            let had_input = self.drain_inbox(self.next_slot, tools)?;
            self.next_slot = (self.next_slot + 1) % self.slots.len();
            busy |= had_input;
            if had_input && self.is_commit_due(tools.job) {
                break;
            }
        }
        Ok(busy)
    }

    /// Processes until the inbox is empty or a commit is due, but at least one batch.
    fn drain_inbox(&mut self, index: usize, tools: &mut Tools) -> Result<bool> {
        let clock = &tools.job.parts.clock;
        let had_input = !self.inboxes[index].is_empty();
        while !self.inboxes[index].is_empty() {
            let (slot, inbox) = (&mut self.slots[index], &mut self.inboxes[index]);
            let Some(task) = &mut slot.task else { break };
            let batch = slot.taken..inbox.len().min(slot.taken + slot.batch_rows);
            let began = clock.elapsed();
            slot.taken = task.process(inbox, batch.clone(), tools.running, clock.wall())?;
            let per_row = (clock.elapsed() - began) / (slot.taken - batch.start).max(1) as u32;
            let affordable = BATCH_TIME_TARGET.as_nanos() / per_row.as_nanos().max(1);
            slot.batch_rows =
                (affordable as usize).clamp(1, BATCH_ROWS_MAX.min(slot.batch_rows * 2));
            tools.writer.send(task.outbox())?;
            task.outbox().clear();
            if slot.taken == inbox.len() || task.paused().is_some() {
                inbox.clear();
                slot.taken = 0;
            } else if self.is_commit_due(tools.job) {
                break;
            }
        }
        Ok(had_input)
    }

    /// Reads the inputs of exactly those tasks that can take them.
    pub fn follow_pauses(&mut self, job: &Job) -> Result<()> {
        for (inbox, slot) in self.slots.iter_mut().enumerate() {
            let Some(task) = &slot.task else { continue };
            match (slot.reading, task.paused().is_none()) {
                (true, false) => {
                    self.reader.unassign(&slot.inputs(job))?;
                    self.inboxes[inbox].clear();
                    slot.taken = 0;
                }
                (false, true) => {
                    let subscribe = |(topic, offset)| {
                        let partition = job.partition(topic, slot.partition);
                        Subscription { partition, offset, inbox, topic }
                    };
                    self.reader.assign(&task.offsets().map(subscribe).collect::<Vec<_>>())?;
                }
                _ => continue,
            }
            slot.reading = !slot.reading;
        }
        Ok(())
    }

    /// Moves offsets past markers and aborted records. Else a job that has read all would show
    /// lag, and would take retention's removal of that tail for lost input.
    pub fn pass_gaps(&mut self, job: &Job) -> Result<()> {
        let positions = self.reader.positions()?;
        for (slot, inbox) in self.slots.iter_mut().zip(&self.inboxes) {
            let Some(task) = slot.task.as_mut().filter(|task| task.paused().is_none()) else {
                continue;
            };
            if slot.reading && inbox.is_empty() {
                for topic in job.blueprint.layout.inputs_of(slot.stage, slot.partition) {
                    if let Some(&position) = positions.get(&job.partition(topic, slot.partition)) {
                        task.skip_to(topic, position);
                    }
                }
            }
        }
        Ok(())
    }

    /// A new version may mend what a task is paused on, so the task tries again.
    pub fn switch_versions(&mut self, tools: &mut Tools) -> Result<()> {
        self.follow_pauses(tools.job)?;
        for task in self.slots.iter_mut().filter_map(|slot| slot.task.as_mut()) {
            if task.switch_to(tools.running)? && task.paused().is_some() {
                task.resume()?;
            }
        }
        Ok(())
    }

    pub fn paused(&self) -> Option<&Fault> {
        self.slots.iter().find_map(|slot| slot.task.as_ref()?.paused())
    }

    pub fn report(&self, tools: &Tools) {
        tools.desk.report.lock().tasks =
            self.slots.iter().map(|slot| slot.status.clone()).collect();
    }
}
