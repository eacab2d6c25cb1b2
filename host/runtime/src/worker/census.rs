//! Counts the inputs' partitions at each commit.
//!
//! Records in a partition that the job does not know of may be earlier than those that it has just taken, and could
//! be late afterwards, or missed by a lookup. So nothing is committed that was done after an input had grown.

use crate::log::Pending;
use crate::{Error, Job, Result};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_pipeline::EdgeKind;

/// A broker that is slow to answer this must not stop the commits.
const WAIT_MAX: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Census {
    /// The tasks may have done something since the last commit.
    pub has_worked: bool,
    asked: Option<Pending<BTreeMap<String, u32>>>,
    is_overdue: bool,
}

impl Census {
    /// Of all inputs, since a lookup's table may be read by another worker.
    pub fn ask(&mut self, job: &Job) {
        if self.has_worked && self.asked.is_none() && !job.capabilities.is_local {
            let sources = job.topology.pipeline.sources.iter();
            let topics =
                sources.filter(|it| it.gives.kind != EdgeKind::Global).map(|it| it.topic.clone());
            (self.asked, self.is_overdue) =
                (Some(job.parts.log.ask_for_counts(topics.collect())), false);
        }
    }

    /// Before what has been done can no longer be taken back.
    pub fn check(&mut self, job: &Job) -> Result<()> {
        let wait = if self.is_overdue { Duration::ZERO } else { WAIT_MAX };
        let answer = self.asked.as_ref().map(|it| it.wait(wait));
        self.is_overdue = matches!(answer, Some(None));
        self.asked.take_if(|_| !self.is_overdue);
        if let Some(Some(Ok(counts))) = answer
            && job.topology.plan.topics.iter().any(|it| counts.get(&it.name) > Some(&it.partitions))
        {
            job.growth.note_found();
        }
        match std::mem::take(&mut self.has_worked) && job.growth.is_found() {
            true => Err(Error::restart("an input has gained partitions")),
            false => Ok(()),
        }
    }
}
