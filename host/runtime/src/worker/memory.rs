//! Keeps a worker's tasks within their part of `memory`. Whichever cache is the largest gives way.

use super::manager::TaskManager;
use super::tools::Tools;
use crate::Result;
use std::collections::BinaryHeap;
use std::time::Duration;
use wasmill_engine::Task;

/// With its size, this bounds what a crash has to replay.
const STORE_INTERVAL: Duration = Duration::from_secs(2);
/// For each task, in one go.
const EVICTIONS_MAX: usize = 16;

impl TaskManager {
    fn state_bytes(&self) -> usize {
        self.tasks().map(Task::bytes).sum()
    }

    pub fn is_over_budget(&self) -> bool {
        self.state_bytes() > self.state_bytes_max
    }

    /// Call right after a commit. Stores the write-behind buffer if it is large or old, or if the caches have to shrink.
    pub fn make_room(&mut self, tools: &Tools) -> Result<()> {
        let (job, now) = (tools.job, tools.job.parts.clock.elapsed());
        let mut room = (self.state_bytes_max / 8 * 7).saturating_sub(self.state_bytes());
        for task in self.tasks_mut() {
            let before = task.bytes();
            if room > 0 {
                task.preload()?;
            }
            room = (room + before).saturating_sub(task.bytes());
        }
        if now < self.store_at
            && self.write_behind_bytes < job.budget().write_behind
            && !self.is_over_budget()
        {
            return Ok(());
        }
        tools.mailbox.write_behind.store()?;
        (self.write_behind_bytes, self.store_at) = (0, now + STORE_INTERVAL);
        self.state_bytes_max = job.budget().state(job.parts.store.fit_memory());
        self.shrink_caches();
        Ok(())
    }

    /// The local store must have every commit.
    fn shrink_caches(&mut self) {
        let bytes_max = self.state_bytes_max;
        let mut tasks: Vec<_> = self.tasks_mut().map(Task::mark_stored).collect();
        // While there is much room, entries stay where they are quickest to find.
        if tasks.iter().map(|task| task.evictable_bytes()).sum::<usize>() > bytes_max / 8 {
            tasks.iter_mut().for_each(|task| task.compact());
        }
        let mut largest: BinaryHeap<_> =
            tasks.iter().map(|task| task.evictable_bytes()).zip(0_usize..).collect();
        let mut bytes: usize = largest.iter().map(|&(bytes, _)| bytes).sum();
        for _ in 0..tasks.len() * EVICTIONS_MAX {
            // With some to spare, or each batch would force a commit.
            let Some((before, index)) = largest.pop().filter(|_| bytes > bytes_max / 16 * 15)
            else {
                break;
            };
            let task = &mut tasks[index];
            task.evict();
            bytes = bytes + task.evictable_bytes() - before;
            largest.push((task.evictable_bytes(), index));
        }
    }
}
