//! Erases keys between two commits.

use super::manager::TaskManager;
use super::tools::Tools;
use crate::{Error, ErrorKind, Result};

impl TaskManager {
    /// Call right after a commit. In a rebalance it does nothing, since its own commit might have to wait.
    pub fn erase(&mut self, tools: &mut Tools) -> Result<()> {
        let (job, mut due) = (tools.job, Vec::new());
        if tools.is_rebalancing || self.is_superseded || job.is_halted() {
            return Ok(());
        }
        for (id, erasure) in &*job.erasures.0.lock() {
            let open = erasure.tasks.iter().filter(|it| it.1.is_none() && self.runs(*it.0));
            let open = open.filter(|_| job.parts.clock.elapsed() < erasure.until);
            due.extend(
                open.map(|(&task, _)| (id.clone(), task, erasure.step, erasure.key.clone())),
            );
        }
        for (id, task, step, key) in due {
            let Some(active) = self.active_tasks.iter_mut().find(|it| it.id == task) else {
                continue;
            };
            tools.mailbox.write_behind.store()?;
            let erased = active.task.erase(step, &key)?;
            // The task must take no record before this has been committed.
            self.commit(tools).map_err(|error| match error.kind {
                ErrorKind::Retry => Error::restart(error.message),
                _ => error,
            })?;
            if erased.is_stale {
                self.reopen(tools, task)?;
            }
            let mut erasures = job.erasures.0.lock();
            erasures.get_mut(&id).map(|erasure| erasure.tasks.insert(task, Some(erased)));
        }
        Ok(())
    }
}
