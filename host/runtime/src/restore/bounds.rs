//! Where tasks' changelogs begin and end, and whether they still have all that was committed.

use crate::log::truncation::{self, Truncation};
use crate::log::{At, GroupOffset, Partition, Position, Positions};
use crate::notes::noted_position;
use crate::report::TaskId;
use crate::storage::store_partition::{Checkpoint, StorePartition};
use crate::{Job, Result};
use std::collections::BTreeMap;
use wasmill_pipeline::TopicId;

pub(crate) struct Bounds {
    /// In the order of their tasks.
    pub(super) changelogs: Vec<Changelog>,
    /// By the wall clock: when they had these ends.
    pub(super) aimed_at: i64,
    pub(super) losses: BTreeMap<usize, String>,
}

pub(super) struct Changelog {
    pub task: usize,
    pub store_partition: StorePartition,
    pub topic: TopicId,
    pub partition: Partition,
    pub checkpoint: Option<Checkpoint>,
    /// Where the task's last commit says that it has got to.
    noted: Option<Position>,
    pub start: i64,
    pub end: Position,
    /// The store partition has changes that the changelog has lost.
    pub has_diverged: bool,
}

impl Bounds {
    /// `committed` has the group's offsets of the tasks' inputs, as of before this call.
    pub fn find(job: &Job, tasks: &[TaskId], committed: &[GroupOffset]) -> Result<Bounds> {
        let (plan, log, mut changelogs) = (&job.topology.plan, &job.parts.log, Vec::new());
        for (task, (stage, index)) in tasks.iter().map(|&it| job.slot_of(it)).enumerate() {
            let inputs: Vec<_> =
                plan.inputs_of(stage, index).map(|it| job.partition(it, index)).collect();
            let own: Vec<_> =
                committed.iter().filter(|it| inputs.contains(&it.partition)).collect();
            for store in plan.stores_of(stage, index) {
                let (store_partition, topic) =
                    (job.store_partition(store, index), plan.stores[store].changelog);
                let partition = job.partition(topic, index);
                changelogs.push(Changelog {
                    noted: own.iter().filter_map(|it| noted_position(it, &partition)).max(),
                    checkpoint: store_partition.checkpoint()?,
                    task,
                    store_partition,
                    topic,
                    partition,
                    start: 0,
                    end: Position::default(),
                    has_diverged: false,
                });
            }
        }
        let partitions: Vec<_> = changelogs.iter().map(|it| it.partition.clone()).collect();
        let aimed_at = job.parts.clock.wall();
        let (starts, ends) = (log.offsets(&partitions, At::Start)?, log.ends(&partitions)?);
        for changelog in &mut changelogs {
            (changelog.start, changelog.end) =
                (starts[&changelog.partition], ends[&changelog.partition]);
        }
        let mut bounds = Bounds { changelogs, aimed_at, losses: BTreeMap::new() };
        // A power cut may well have cost a local log more than the store.
        if !job.capabilities.is_local {
            bounds.find_losses(job, &ends)?;
        }
        Ok(bounds)
    }

    pub fn ends(&self) -> Positions {
        self.changelogs.iter().map(|it| (it.partition.clone(), it.end)).collect()
    }

    fn find_losses(&mut self, job: &Job, ends: &Positions) -> Result<()> {
        let check = |position: fn(&Changelog) -> Option<Position>| {
            let known = self.changelogs.iter();
            let known = known.filter_map(|it| Some((it.partition.clone(), position(it)?)));
            truncation::find(&*job.parts.log, &known.collect(), ends)
        };
        let of_commits = check(|it| it.noted)?;
        let mut of_copies = check(|it| Some(it.checkpoint?.verified))?;
        of_copies
            .extend(check(|it| Some(Position { offset: it.checkpoint?.offset, epoch: None }))?);
        // Its last commit may have been under a later leader, so this is only a reason to restore in full.
        let doubts =
            check(|it| it.checkpoint.map(|it| Position { offset: it.offset, ..it.verified }))?;
        for changelog in &mut self.changelogs {
            let own = |all: &[Truncation]| {
                all.iter()
                    .find(|it| it.partition == changelog.partition)
                    .map(Truncation::of_changelog)
            };
            let (of_commit, of_copy) = (own(&of_commits), own(&of_copies));
            changelog.has_diverged = of_copy.is_some() || own(&doubts).is_some();
            // An owner has gone on under a later leader, so that loss has been accepted.
            let is_past = changelog.noted.and_then(|it| it.epoch)
                > changelog.checkpoint.and_then(|it| it.verified.epoch).or(Some(i32::MAX));
            match of_commit.or(of_copy.filter(|_| !is_past)) {
                Some(_) if job.parts.accepts_loss => {
                    tracing::warn!("going on with what is left of {}", changelog.partition);
                }
                Some(loss) => drop(self.losses.entry(changelog.task).or_insert(loss)),
                None => {}
            }
        }
        Ok(())
    }
}
