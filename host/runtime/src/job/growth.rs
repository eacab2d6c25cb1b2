//! What a host knows of inputs that have gained partitions. `crate::homes::order` keeps it up.

use super::left_keys::{Left, LeftKeys};
use crate::control::ClusterMetadata;
use crate::{Result, Store};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use wasmill_engine::Topology;
use wasmill_formats::Partitioners;
use wasmill_pipeline::{Topic, TopicId};

/// Of `memory`, for each key that is kept there. That is some sixteen times what one takes.
const BYTES_PER_LEFT_KEY: usize = 1024;
/// A circle is the last one again if it is less than so many times as far on as that one has freed.
const CIRCLE_SPACING: i64 = 64;

pub(crate) struct Growth {
    /// An input has partitions that the plan lacks.
    is_found: AtomicBool,
    /// Of the inputs whose producers may still go by an earlier count.
    pub transitions: Mutex<BTreeMap<TopicId, Transition>>,
}

impl Growth {
    /// `number` gives one that is new in this process.
    pub fn new(
        Topology { pipeline, plan, .. }: &Topology,
        metadata: &ClusterMetadata,
        is_found: bool,
        (store, number): (&Arc<dyn Store>, impl Fn() -> u64),
    ) -> Growth {
        let left = || LeftKeys::new(store.clone(), number(), pipeline.memory / BYTES_PER_LEFT_KEY);
        let transition = |&topic: &TopicId| {
            let Topic { name, partitions, .. } = plan.topic(topic);
            let mut counts = metadata.editions.earlier_counts.get(name)?.clone();
            // The topic may have been created anew since.
            counts.retain(|count| count < partitions);
            counts.push(*partitions);
            (counts.len() > 1).then(|| (topic, Transition::new(counts, left())))
        };
        let transitions = Mutex::new(plan.source_topics.iter().filter_map(transition).collect());
        Growth { is_found: is_found.into(), transitions }
    }

    pub fn is_found(&self) -> bool {
        self.is_found.load(Ordering::Acquire)
    }

    pub fn note_found(&self) {
        self.is_found.store(true, Ordering::Release);
    }

    pub fn is_in_transition(&self, topic: TopicId) -> bool {
        self.transitions.lock().contains_key(&topic)
    }
}

/// One topic's. Its lists are by partition.
pub(crate) struct Transition {
    /// The numbers of partitions that it has had, the present one last.
    counts: Vec<u32>,
    /// Those that account for every key that has been seen, under one of the counts.
    fits: Partitioners,
    hasher: BuildHasherDefault<DefaultHasher>,
    left: LeftKeys,
    pub committed: Vec<i64>,
    /// All that was written before the records below these offsets has been looked at.
    pub cleared: Vec<i64>,
    /// The records below these wait for nothing, since they were part of a circle.
    freed: Vec<Range<i64>>,
    /// And those below these wait for no record that was stamped after them.
    freed_of_later: Vec<i64>,
}

/// Why a record cannot be taken yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Unchecked,
    /// Its key has a record there that has yet to be committed.
    Earlier {
        partition: u32,
        offset: i64,
        /// That one's timestamp is no earlier, so producers may be taking turns at the key.
        is_doubtful: bool,
    },
}

/// A source's record.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub key: &'a [u8],
    pub partition: u32,
    pub offset: i64,
    pub time: i64,
}

/// Whether a growth has taken the key back to a partition that it had left. Only timestamps then tell which of
/// its records there came before those elsewhere.
fn returns(path: &[u32]) -> bool {
    (1..path.len()).any(|at| path[at] != path[at - 1] && path[..at].contains(&path[at]))
}

/// The latest comes first.
fn rank_of(time: i64) -> u64 {
    i64::MAX.abs_diff(time.max(0))
}

impl Transition {
    fn new(counts: Vec<u32>, left: LeftKeys) -> Transition {
        let partitions = counts.last().copied().unwrap_or(0) as usize;
        Transition {
            fits: Partitioners::ALL,
            hasher: BuildHasherDefault::new(),
            left,
            committed: vec![0; partitions],
            cleared: vec![0; partitions],
            freed: vec![0..0; partitions],
            freed_of_later: vec![0; partitions],
            counts,
        }
    }

    /// How many of its partitions keys may have left.
    pub fn old_partitions(&self) -> u32 {
        self.counts.iter().rev().nth(1).copied().unwrap_or(0)
    }

    /// Where the key has been under each count, by each partitioner that may have placed it in this partition.
    fn paths(&self, Placed { key, partition, .. }: Placed) -> impl Iterator<Item = Vec<u32>> {
        let all = Partitioners::ALL.towards(self.fits).iter();
        let paths = all.map(move |one| {
            Vec::from_iter(self.counts.iter().map(|&count| one.partition_of(key, count)))
        });
        paths.filter(move |path| path.contains(&partition))
    }

    pub fn note(&mut self, record @ Placed { key, partition, offset, time }: Placed) -> Result<()> {
        let is_there = |one: &wasmill_formats::Partitioner| {
            self.counts.iter().any(|&count| one.partition_of(key, count) == partition)
        };
        self.fits = self.fits.iter().filter(is_there).collect();
        let rank = |path: Vec<u32>| match returns(&path) {
            true => Some(rank_of(time)),
            false => (path.last() != Some(&partition)).then_some(0),
        };
        let (hash, ranks) =
            (self.hasher.hash_one(key), Vec::from_iter(self.paths(record).filter_map(rank)));
        ranks
            .into_iter()
            .try_for_each(|rank| self.left.insert((hash, partition, rank), Left { offset, time }))
    }

    pub fn forget_committed(&mut self) -> Result<()> {
        self.left.forget(&self.committed)
    }

    /// Lets a record go on that waits in a circle. Returns whether it is the partition's first.
    pub fn free(&mut self, partition: u32, offset: i64, is_doubtful: bool) -> bool {
        let index = partition as usize;
        let (freed, freed_of_later) = (&mut self.freed[index], &mut self.freed_of_later[index]);
        let is_first = freed.end == 0 && *freed_of_later == 0;
        if is_doubtful {
            *freed_of_later = self.cleared[index];
        } else if offset >= freed.end {
            // Each circle takes a few commits to find, so one that comes right back frees twice as many.
            let span = freed.end - freed.start;
            *freed = offset
                ..offset + if offset < freed.end + span * CIRCLE_SPACING { span * 2 } else { 1 };
        }
        is_first
    }

    pub fn obstacle(
        &self,
        record @ Placed { key, partition, offset, time }: Placed,
    ) -> Result<Option<Obstacle>> {
        if offset >= self.cleared[partition as usize] {
            return Ok(Some(Obstacle::Unchecked));
        }
        if offset < self.freed[partition as usize].end || self.left.is_empty() {
            return Ok(None);
        }
        let (hash, takes_doubtful) =
            (self.hasher.hash_one(key), offset < self.freed_of_later[partition as usize]);
        for path in self.paths(record) {
            let (before, rank) = match returns(&path) {
                true => (path.len(), rank_of(time).saturating_add(1)),
                false => (path.iter().position(|&it| it == partition).unwrap_or(0), 0),
            };
            for &old in path[..before].iter().filter(|&&it| it != partition) {
                let left = self.left.find((hash, old, rank))?;
                let Some(left) = left.filter(|it| it.offset >= self.committed[old as usize]) else {
                    continue;
                };
                let is_doubtful = left.time >= time;
                if !(is_doubtful && takes_doubtful) {
                    return Ok(Some(Obstacle::Earlier {
                        partition: old,
                        offset: left.offset,
                        is_doubtful,
                    }));
                }
            }
        }
        Ok(None)
    }
}
