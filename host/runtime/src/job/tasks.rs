//! The tasks that a host's workers have reported.

use super::Job;
use crate::report::{InputStatus, Phase, TaskId, TaskStatus};

impl Job {
    pub(crate) fn starting_status(&self, worker: usize, id: TaskId) -> TaskStatus {
        let (plan, (stage, partition)) = (&self.topology.plan, self.slot_of(id));
        TaskStatus {
            stage: plan.stages[stage].name.clone(),
            partition,
            host: self.parts.host.clone(),
            id,
            worker,
            phase: Phase::Starting,
            inputs: (plan.inputs_of(stage, partition))
                .map(|it| InputStatus { topic: plan.topic(it).name.clone(), ..Default::default() })
                .collect(),
            versions: Default::default(),
            restore: Default::default(),
            error: None,
            failed_record: None,
            trouble: None,
            skips: Vec::new(),
            notices: Vec::new(),
            held: 0,
            sweeps: Default::default(),
        }
    }

    pub fn tasks(&self) -> Vec<TaskStatus> {
        let mut tasks: Vec<_> =
            self.mailboxes.iter().flat_map(|mailbox| mailbox.report.lock().tasks.clone()).collect();
        tasks.sort_by_key(|task| self.slot_of(task.id));
        tasks
    }

    pub(crate) fn tasks_of(&self, stage: usize) -> Vec<TaskStatus> {
        let mut tasks = self.tasks();
        tasks.retain(|task| task.id.0 == self.topology.plan.stages[stage].id);
        tasks
    }

    /// Whether the workers have taken up this generation's tasks, and all are restored.
    pub fn is_ready(&self) -> bool {
        let is_restored = |task: &TaskStatus| matches!(task.phase, Phase::Running | Phase::Paused);
        self.group.settled_placement().is_some()
            && self.mailboxes.iter().all(|mailbox| mailbox.has_applied_command())
            && self.tasks().iter().all(is_restored)
    }

    /// None while the group rebalances.
    pub fn generation(&self) -> Option<i32> {
        self.group.settled_placement().map(|placement| placement.generation)
    }
}
