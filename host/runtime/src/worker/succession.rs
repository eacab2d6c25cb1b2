//! Takes a worker to its job's successor. It keeps its clients, and its tasks keep their state in memory.

use super::Worker;
use super::manager::TaskManager;
use crate::job::mailbox::{Mailbox, Restore, Restored};
use crate::job::successor::Successor;
use crate::report::{Phase, TaskId, TaskStatus};
use crate::{Error, ErrorKind, Job, Result, restore};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::{Running, Task};
use wasmill_pipeline::StepId;

impl Worker {
    /// By then it has only tasks of the successor's lasting stages, and its next command is waiting there.
    pub(super) fn follow_successor(&mut self) -> Result<()> {
        let Some(successor) = self.job.successor().cloned() else { return Ok(()) };
        self.end_hold();
        self.commit()?;
        if self.manager.as_ref().is_some_and(|manager| manager.is_superseded) {
            self.abandon();
        }
        self.mailbox().withdraw_restores(|_| false);
        self.mailbox().write_behind.store()?;
        let old = std::mem::replace(&mut self.job, successor.job.clone());
        hand_over_report(&old, &self.job, self.index);
        self.keep_running_logic(&old);
        self.command.revision = 0;
        // With anything undone, it starts its tasks again.
        self.keep_tasks(&old, &successor).map_err(|error| match error.kind {
            ErrorKind::Retry => Error::restart(error.message),
            _ => error,
        })
    }

    fn keep_running_logic(&mut self, old: &Job) {
        let versions = self.mailbox().command.lock().versions.clone();
        let ids = old.topology.pipeline.steps.iter().map(|step| step.id());
        let mut running: BTreeMap<StepId, Running> = ids.zip(self.running.drain(..)).collect();
        for step in &self.job.topology.pipeline.steps {
            let Some(version) = versions.get(&step.id()) else { break };
            let is_same =
                self.command.versions.get(&step.id()).is_some_and(|it| Arc::ptr_eq(it, version));
            let kept = running.remove(&step.id()).filter(|_| is_same);
            self.running.push(kept.unwrap_or_else(|| version.start()));
        }
        self.command.versions = versions;
    }

    fn keep_tasks(&mut self, old: &Job, successor: &Successor) -> Result<()> {
        let job = self.job.clone();
        self.writer.iter_mut().try_for_each(|writer| writer.follow(&job.topology))?;
        let Some(mut manager) = self.manager.take() else { return Ok(()) };
        let mailbox = self.mailbox();
        for active in std::mem::take(&mut manager.active_tasks) {
            active.partition_group.close(&mut *manager.reader, &mut manager.inboxes)?;
            let mut changelog_ends = successor.changelog_ends.clone();
            changelog_ends.extend(
                old.changelogs_of(active.id).map(|it| (it.clone(), manager.tails.verified(&it))),
            );
            changelog_ends
                .retain(|changelog, _| job.changelogs_of(active.id).any(|it| it == *changelog));
            let task = open_again(&job, mailbox, active.id, active.task)?;
            let restore = Restore {
                ticket: job.new_ticket(),
                status: TaskStatus {
                    phase: Phase::Running,
                    ..job.starting_status(self.index, active.id)
                },
                restored: Some(Restored { task, changelog_ends, has_unposted_offsets: true }),
            };
            mailbox.restores.lock().insert(active.id, restore);
        }
        manager.reader.keep_to(&job.topology.plan.topics);
        self.manager = Some(TaskManager::new(&job, manager.assignment, manager.reader));
        Ok(())
    }
}

fn open_again(job: &Job, mailbox: &Mailbox, id: TaskId, task: Task) -> Result<Task> {
    let (stage, partition) = job.slot_of(id);
    let committed = |store| restore::committed_state(job, mailbox, partition, store);
    Ok(task.open_again(job.topology.clone(), stage, committed)?)
}

/// Its counts go on, for the parts that do.
fn hand_over_report(old: &Job, new: &Job, worker: usize) {
    let mut before = old.mailboxes[worker].report.lock();
    let (mut meters, mut incidents) =
        (before.meters.clone(), std::mem::take(&mut before.incidents));
    before.tasks.clear();
    drop(before);
    let [old, pipeline] = [old, new].map(|job| &job.topology.pipeline);
    let tally = |part| {
        let name = pipeline.counterpart(part, old)?;
        meters.tallies.parts.get(old.parts().position(|it| it == (part.0, name))?).copied()
    };
    meters.tallies.parts = pipeline.parts().map(|part| tally(part).unwrap_or_default()).collect();
    let is_kept = |id: &StepId| pipeline.steps.iter().any(|step| step.id() == *id);
    meters.cpu.retain(|(step, _), _| is_kept(step));
    incidents.retain(|(step, _), _| is_kept(step));
    let mut report = new.mailboxes[worker].report.lock();
    (report.meters, report.incidents) = (meters, incidents);
}
