//! What a worker lends its task manager for one call.

use super::throttle::Throttle;
use crate::job::mailbox::Mailbox;
use crate::log::Writer;
use crate::report::TaskId;
use crate::{Job, Result};
use std::collections::BTreeSet;
use wasmill_engine::{Running, Task};

pub(super) struct Tools<'a> {
    pub job: &'a Job,
    pub worker: usize,
    pub mailbox: &'a Mailbox,
    pub running: &'a mut [Running],
    pub writer: &'a mut dyn Writer,
    pub throttle: &'a mut Throttle,
    /// Those that have yet to commit in this generation.
    pub fresh_tasks: &'a mut BTreeSet<TaskId>,
    pub is_rebalancing: bool,
}

impl Tools<'_> {
    /// In a rebalance, output stays with its task until a commit has been let through. So a task that
    /// moves takes nothing of the others' transaction with it.
    pub fn offer_outbox(&mut self, task: &mut Task) -> Result<()> {
        if self.is_rebalancing { Ok(()) } else { self.send_outbox(task) }
    }

    pub fn send_outbox(&mut self, task: &mut Task) -> Result<()> {
        if !task.outbox().is_empty() {
            self.writer.send(task.outbox())?;
            task.outbox().clear();
        }
        Ok(())
    }
}
