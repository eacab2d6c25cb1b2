//! Holds a record back until its key's records in an earlier partition have been processed. See [`crate::homes`].

use crate::job::growth::{Obstacle, Placed};
use crate::notes::KeyWait;
use crate::{Job, Result};
use std::ops::Range;
use wasmill_engine::{Record, Records};
use wasmill_pipeline::TopicId;

/// For one task.
pub(super) struct Turn {
    partition: u32,
    waiting: Option<Waiting>,
}

struct Waiting {
    topic: TopicId,
    key: Vec<u8>,
    offset: i64,
    time: i64,
    obstacle: Obstacle,
}

impl Turn {
    pub fn new(partition: u32) -> Turn {
        Turn { partition, waiting: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    pub fn stop(&mut self) {
        self.waiting = None;
    }

    /// For other tasks to see.
    pub fn wait(&self) -> Option<KeyWait> {
        let &Waiting { topic, offset: own_offset, time, obstacle, .. } = self.waiting.as_ref()?;
        let Obstacle::Earlier { partition, offset, is_doubtful } = obstacle else { return None };
        Some(KeyWait { topic, partition, offset, own_offset, time, is_doubtful })
    }

    /// The end of those of these records that the task may take now.
    pub fn clear(&mut self, job: &Job, inbox: &Records, range: Range<usize>) -> Result<usize> {
        let (transitions, partition) = (job.growth.transitions.lock(), self.partition);
        self.waiting = None;
        for index in range.clone().take_while(|_| !transitions.is_empty()) {
            let Record { topic, key, offset, time, .. } = inbox.get(index);
            if let Some((transition, key)) = transitions.get(&topic).zip(key)
                && let Some(obstacle) =
                    transition.obstacle(Placed { key, partition, offset, time })?
            {
                self.waiting = Some(Waiting { topic, key: key.to_vec(), offset, time, obstacle });
                return Ok(index);
            }
        }
        Ok(range.end)
    }

    /// Ends the wait, if it can.
    pub fn poll(&mut self, job: &Job) -> Result<()> {
        let Some(waiting) = self.waiting.take() else { return Ok(()) };
        let Waiting { topic, ref key, offset, time, .. } = waiting;
        let record = Placed { key, partition: self.partition, offset, time };
        let transitions = job.growth.transitions.lock();
        let obstacle = transitions.get(&topic).map_or(Ok(None), |it| it.obstacle(record))?;
        self.waiting = obstacle.map(|obstacle| Waiting { obstacle, ..waiting });
        Ok(())
    }
}
