//! What other tasks may be waiting for, besides offsets. A task commits it as a note on each offset,
//! which any host can read. Its entries have spaces between them: `STORE=RELEASED/HELD` for each of
//! its sorters, and `@OFFSET` if it has checked that partition's keys further than it has got.

use crate::log::{At, GroupOffset, Offsets, Partition};
use crate::{Job, Result};
use wasmill_engine::Task;
use wasmill_pipeline::Leg;

/// Nothing if there is nothing to say.
pub(super) fn note(job: &Job, task: &Task, checked_until: Option<i64>) -> Option<String> {
    let layout = &job.blueprint.layout;
    let entries = layout.sorters.iter().filter_map(|sorter| {
        let own = task.sorter_progress(sorter.store).filter(|it| it.held > 0)?;
        Some(format!("{}={}/{}", layout.stores[sorter.store].name, own.released, own.held))
    });
    entries
        .chain(checked_until.map(|offset| format!("@{offset}")))
        .reduce(|all, next| all + " " + &next)
}

pub(super) fn checked_in(offset: &GroupOffset) -> Option<i64> {
    offset.note.split(' ').find_map(|entry| entry.strip_prefix('@')?.parse().ok())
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
        let (layout, log) = (&job.blueprint.layout, &job.parts.log);
        let committed = log.group_offsets(&job.blueprint.pipeline.name, None)?;
        let mut progress = Progress::default();
        match leg {
            Leg::Topic(topic) => {
                progress.ends = log.offsets(&job.partitions(topic), At::End)?;
                progress.reached =
                    committed.into_iter().map(|it| (it.partition, it.offset)).collect();
            }
            Leg::Sorter(store) => {
                let name = &layout.stores[store].name;
                committed.iter().for_each(|offset| progress.take_note(name, offset));
            }
        }
        Ok(progress)
    }

    /// Counts only grow, so one that is left on a topic which the task no longer reads does no harm.
    fn take_note(&mut self, store: &str, offset: &GroupOffset) {
        let counts = offset.note.split(' ').find_map(|entry| {
            let (released, held) = entry.strip_prefix(store)?.strip_prefix('=')?.split_once('/')?;
            released.parse().ok().zip(held.parse().ok())
        });
        let Some((released, held)) = counts else { return };
        for (all, count) in [(&mut self.reached, released), (&mut self.ends, held)] {
            let known = all.entry(Partition::new(store, offset.partition.index)).or_default();
            *known = i64::max(*known, count);
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.ends.iter().any(|(partition, end)| self.reached.get(partition).unwrap_or(&0) < end)
    }
}
