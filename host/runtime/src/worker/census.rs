//! Counts the inputs' partitions at each commit.
//!
//! Records in a partition that the job does not know of may be earlier than those that it has just taken, and could
//! be late afterwards, or missed by a lookup. And a key may have moved between two partitions that it does know, and
//! so be out of order. So nothing is committed that may have been done after an input had grown.

use crate::log::Pending;
use crate::{Error, ErrorKind, Job, Result};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_pipeline::EdgeKind;

/// A broker that does not answer must not hold up commits that the others could take, so it asks again beside that question.
const ANSWER_WAIT: Duration = Duration::from_millis(250);
const QUESTIONS_MAX: usize = 24;

#[derive(Default)]
pub(super) struct Census {
    /// The tasks may have done something since the last commit.
    pub has_worked: bool,
    asked: Option<Pending<BTreeMap<String, u32>>>,
}

/// Of all inputs, since a lookup's table may be read by another worker.
fn ask(job: &Job) -> Pending<BTreeMap<String, u32>> {
    let sources = job.topology.pipeline.sources.iter();
    let topics = sources.filter(|it| it.gives.kind != EdgeKind::Global).map(|it| it.topic.clone());
    job.parts.log.ask_for_counts(topics.collect())
}

fn await_counts(job: &Job, first: Pending<BTreeMap<String, u32>>) -> Result<BTreeMap<String, u32>> {
    let (mut open, mut cause) = (vec![first], "no broker answers".to_owned());
    for _ in 0..QUESTIONS_MAX {
        let newest = open.last().and_then(|it| it.wait(ANSWER_WAIT));
        for answer in newest.into_iter().chain(open.iter().filter_map(Pending::poll)) {
            match answer {
                Err(error) if error.kind == ErrorKind::Retry => cause = error.message,
                answer => return answer,
            }
        }
        open.push(ask(job));
    }
    Err(Error::restart(format!("cannot count the inputs' partitions: {cause}")))
}

impl Census {
    pub fn ask(&mut self, job: &Job) {
        self.asked = (self.has_worked && !job.capabilities.is_local).then(|| ask(job));
    }

    /// Before what has been done can no longer be taken back.
    pub fn check(&mut self, job: &Job) -> Result<()> {
        if let Some(first) = self.asked.take() {
            let counts = await_counts(job, first)?;
            if job.topology.plan.topics.iter().any(|it| counts.get(&it.name) > Some(&it.partitions))
            {
                job.growth.note_found();
            }
        }
        match std::mem::take(&mut self.has_worked) && job.growth.is_found() {
            true => Err(Error::restart("an input has gained partitions")),
            false => Ok(()),
        }
    }
}
