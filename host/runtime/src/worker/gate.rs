//! A gate is all the barriers of one node. It is shut when the node begins to wait, and opens once the node
//! has had every row that was in Kafka then.

use super::barrier::Barrier;
use crate::{Job, Result};
use wasmill_engine::Task;
use wasmill_pipeline::{TopicId, Wait};

pub(super) struct Gate {
    barriers: Vec<(TopicId, Barrier)>,
    /// The stores of the task's own sorters on the way.
    sorters: Vec<usize>,
    /// How many of the barriers and then the sorters have been passed.
    passed: usize,
    /// The last row that the next sorter must release.
    last_row: Option<i64>,
}

impl Gate {
    pub fn new(job: &Job, wait: &Wait, partition: u32) -> Gate {
        let barriers = wait
            .inflows
            .iter()
            .filter_map(|inflow| Some((inflow.topic, Barrier::new(job, inflow, partition)?)));
        Gate {
            barriers: barriers.collect(),
            sorters: wait.sorters.clone(),
            passed: 0,
            last_row: None,
        }
    }

    pub fn waits_for(&self, topic: TopicId) -> bool {
        self.barriers.iter().any(|(own, _)| *own == topic)
    }

    pub fn shut(&mut self) {
        self.barriers.iter_mut().for_each(|(_, barrier)| barrier.restart());
        (self.passed, self.last_row) = (0, None);
    }

    /// `queued` gives the offset in a topic up to which the task is sure to take records first.
    #[inline]
    pub fn is_open(
        &mut self,
        job: &Job,
        task: &Task,
        queued: impl Fn(TopicId) -> Option<i64>,
    ) -> Result<bool> {
        while let Some((topic, barrier)) = self.barriers.get_mut(self.passed) {
            let taken = task.offsets().find(|(own, _)| own == topic).map(|(_, at)| at.unwrap_or(0));
            // A sorter must have had the rows, before it can tell which of its own to wait for.
            let reached = queued(*topic).filter(|_| self.sorters.is_empty()).or(taken);
            if !barrier.is_passed(job, reached)? {
                return Ok(false);
            }
            self.passed += 1;
        }
        while let Some(&store) = self.sorters.get(self.passed - self.barriers.len()) {
            let progress = task.sorter_progress(store).unwrap_or_default();
            if progress.released < *self.last_row.get_or_insert(progress.held) {
                return Ok(false);
            }
            (self.passed, self.last_row) = (self.passed + 1, None);
        }
        Ok(true)
    }
}
