//! Deletes the topics of editions that are over.

use crate::{Job, Result};
use std::collections::BTreeSet;
use std::time::Duration;
use wasmill_pipeline::TopicName;

/// Time for the other hosts to hear of the new edition, and let go of the old one.
const DELAY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Retirement {
    /// The topics that have been dealt with, or will be at the time.
    known: BTreeSet<String>,
    pending: Option<(Duration, Vec<String>)>,
}

impl Retirement {
    pub fn carry_out(&mut self, job: &Job) -> Result<()> {
        let (metadata, now) = (job.control.metadata(), job.parts.clock.elapsed());
        if metadata.editions.last_claim.is_none() || !job.group.has_first_task() {
            return Ok(());
        }
        let Some((due, topics)) = &self.pending else {
            let is_over = |it: &&String| {
                TopicName::parse(it).is_some_and(|it| metadata.editions.is_over(it.edition))
            };
            let over = metadata.shapes.keys().filter(is_over);
            let topics: Vec<_> =
                over.filter(|&it| self.known.insert(it.clone())).cloned().collect();
            self.pending = (!topics.is_empty()).then_some((now + DELAY, topics));
            return Ok(());
        };
        if now < *due {
            return Ok(());
        }
        let left =
            job.parts.log.describe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        let left: Vec<_> = left.keys().map(String::as_str).collect();
        self.pending = None;
        let names = left.join(", ");
        if left.is_empty() {
            return Ok(());
        }
        if job.topology.pipeline.topics.are_provided {
            tracing::info!(
                "these topics hold state that has been replaced, and can be deleted: {names}"
            );
            return Ok(());
        }
        match job.parts.log.delete(&left) {
            Ok(()) => tracing::info!("deleted the topics of state that has been replaced: {names}"),
            Err(error) => tracing::warn!("{error}; these topics are of no more use: {names}"),
        }
        Ok(())
    }
}
