//! What a task says of its progress in its offsets' [notes](crate::notes), and what a barrier reads there.

use super::tails::Tails;
use crate::log::{At, GroupOffset, Offsets, Partition, Position};
use crate::notes::label;
use crate::{Job, Result};
use wasmill_engine::Task;
use wasmill_pipeline::{Leg, TopicId};

/// Brokers take 4,096 bytes of metadata with an offset.
const NOTED_POSITIONS_MAX: usize = 64;

/// The entries for the changelogs of one task, by which a host with no copy finds a truncation.
pub(super) fn positions(job: &Job, task: &Task, index: u32, tails: &Tails) -> Vec<String> {
    let entry = |(store, _): (usize, _)| {
        let changelog = job.partition(job.topology.plan.stores[store].changelog, index);
        let Position { offset, epoch } = tails.verified(&changelog);
        epoch.map(|epoch| format!("{}{offset}/{epoch}", label(&changelog)))
    };
    task.states().filter_map(entry).take(NOTED_POSITIONS_MAX).collect()
}

/// Nothing if there is nothing to say.
pub(super) fn note(
    job: &Job,
    task: &Task,
    topic: TopicId,
    checked_until: Option<i64>,
    positions: Vec<String>,
) -> Option<String> {
    let plan = &job.topology.plan;
    let entries = plan.sorters.iter().filter_map(|sorter| {
        let own = task.sorter_progress(sorter.store).filter(|it| it.held > 0)?;
        Some(format!("{}={}/{}", plan.stores[sorter.store].name, own.released, own.held))
    });
    let source = plan.source_topics.iter().position(|&it| it == topic);
    let clock = source.filter(|&it| plan.has_floor(it)).and_then(|_| task.input_clock(topic));
    entries
        .chain(clock.map(|(clock, _)| format!("~{}", clock.time)))
        .chain(checked_until.map(|offset| format!("@{offset}")))
        .chain(Some(job.topology.pipeline.edition).filter(|&it| it > 0).map(|it| format!("^{it}")))
        .chain(positions)
        .reduce(|all, next| all + " " + &next)
}

/// The rows that have come to each partition of a leg, and how many of them have gone on.
#[derive(Default)]
pub(super) struct Progress {
    pub ends: Offsets,
    pub reached: Offsets,
}

impl Progress {
    /// As last committed. A sorter's partitions go by the name of its store.
    pub fn of(job: &Job, leg: Leg) -> Result<Progress> {
        let (plan, log) = (&job.topology.plan, &job.parts.log);
        let committed = job.committed(None)?;
        let mut progress = Progress::default();
        match leg {
            Leg::Topic(topic) => {
                progress.ends = log.offsets(&job.partitions(topic), At::End)?;
                progress.reached =
                    committed.into_iter().map(|it| (it.partition, it.offset)).collect();
            }
            Leg::Sorter(store) => {
                let name = &plan.stores[store].name;
                committed.iter().for_each(|offset| progress.take_note(name, offset));
            }
        }
        Ok(progress)
    }

    /// Counts only grow, so one that is left on a topic which the task no longer reads does no harm.
    fn take_note(&mut self, store: &str, offset: &GroupOffset) {
        let Some((released, held)) = crate::notes::noted_rows(offset, store) else { return };
        for (all, count) in [(&mut self.reached, released), (&mut self.ends, held)] {
            let known = all.entry(Partition::new(store, offset.partition.index)).or_default();
            *known = i64::max(*known, count);
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.ends.iter().any(|(partition, end)| self.reached.get(partition).unwrap_or(&0) < end)
    }
}
