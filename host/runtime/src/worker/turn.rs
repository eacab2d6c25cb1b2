//! Holds a record back until its key's records in an earlier partition have been processed. See [`crate::homes`].

use crate::Job;
use crate::job::growth::Obstacle;
use crate::notes::KeyWait;
use std::ops::Range;
use wasmill_engine::Records;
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
        let &Waiting { topic, time, obstacle, .. } = self.waiting.as_ref()?;
        let Obstacle::Earlier { partition, offset, is_guess } = obstacle else { return None };
        Some(KeyWait { topic, partition, offset, time, is_guess })
    }

    /// The end of those of these records that the task may take now.
    pub fn clear(&mut self, job: &Job, inbox: &Records, range: Range<usize>) -> usize {
        let transitions = job.growth.transitions.lock();
        self.waiting = None;
        for index in range.clone().take_while(|_| !transitions.is_empty()) {
            let record = inbox.get(index);
            if let Some((transition, key)) = transitions.get(&record.topic).zip(record.key)
                && let Some(obstacle) = transition.obstacle(key, self.partition, record.offset)
            {
                let (topic, offset, time) = (record.topic, record.offset, record.time);
                self.waiting = Some(Waiting { topic, key: key.to_vec(), offset, time, obstacle });
                return index;
            }
        }
        range.end
    }

    /// Ends the wait, if it can.
    pub fn poll(&mut self, job: &Job) {
        self.waiting = self.waiting.take().and_then(|it| {
            let transitions = job.growth.transitions.lock();
            let obstacle =
                transitions.get(&it.topic)?.obstacle(&it.key, self.partition, it.offset)?;
            Some(Waiting { obstacle, ..it })
        });
    }
}
