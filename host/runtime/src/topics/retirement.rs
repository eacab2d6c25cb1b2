//! Deletes the topics of editions that are over, and of the sources and steps that an edit has dropped.

use crate::control::roster::Roster;
use crate::{Job, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use wasmill_pipeline::{TopicName, owner_of};

/// Time for the other hosts to hear of that, and let go of them.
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
        let has_any = metadata.editions.last_claim.is_some() || !metadata.edits.dropped.is_empty();
        if !has_any || !job.group.has_first_task() || job.is_behind_edits(&metadata) {
            return Ok(());
        }
        let Some((due, topics)) = &self.pending else {
            let prefix = format!("{}-", job.topology.pipeline.name);
            let kept = metadata
                .roster
                .iter()
                .flat_map(Roster::earlier_editions)
                .collect::<BTreeMap<_, _>>();
            let is_over = |it: &&String| {
                let Some(TopicName { stem, edition, .. }) = TopicName::parse(it) else {
                    return false;
                };
                let owner = owner_of(stem.strip_prefix(&prefix).unwrap_or_default());
                metadata.edits.dropped.contains(owner)
                    || (metadata.editions.is_over(edition) && kept.get(owner) != Some(&edition))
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
                "these topics hold state that has been replaced or removed, and can be deleted: {names}"
            );
            return Ok(());
        }
        match job.parts.log.delete(&left) {
            Ok(()) => tracing::info!(
                "deleted the topics of state that has been replaced or removed: {names}"
            ),
            Err(error) => tracing::warn!("{error}; these topics are of no more use: {names}"),
        }
        Ok(())
    }
}
