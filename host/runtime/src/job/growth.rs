//! What a host knows of inputs that have gained partitions. `crate::homes::order` keeps it up.

use crate::control::ClusterMetadata;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, Ordering};
use wasmill_formats::Partitioners;
use wasmill_pipeline::{PhysicalPlan, Topic, TopicId};

/// Beyond so many keys, a record waits for all that its key's old partition has left behind.
const LEFT_KEYS_MAX: usize = 1 << 19;

pub(crate) struct Growth {
    /// An input has partitions that the plan lacks.
    is_found: AtomicBool,
    /// Of the inputs whose producers may still go by an earlier count.
    pub transitions: Mutex<BTreeMap<TopicId, Transition>>,
}

impl Growth {
    pub fn new(plan: &PhysicalPlan, metadata: &ClusterMetadata, is_found: bool) -> Growth {
        let transition = |&topic: &TopicId| {
            let Topic { name, partitions, .. } = plan.topic(topic);
            let mut counts = metadata.editions.earlier_counts.get(name)?.clone();
            // The topic may have been created anew since.
            counts.retain(|count| count < partitions);
            counts.push(*partitions);
            (counts.len() > 1).then(|| (topic, Transition::new(counts)))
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
    /// By a key's hash and a partition that it has left: the offset of its last record there.
    left: BTreeMap<(u64, u32), i64>,
    /// The last such offset for which there was no room.
    overflow: Vec<i64>,
    pub committed: Vec<i64>,
    /// All that was written before the records below these offsets has been looked at.
    pub cleared: Vec<i64>,
    /// The records below these wait for nothing, since they were part of a circle.
    pub freed: Vec<i64>,
    /// And those below these wait on no guess.
    pub freed_of_guesses: Vec<i64>,
}

/// Why a record cannot be taken yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Unchecked,
    /// Its key has a record there that has yet to be committed.
    Earlier {
        partition: u32,
        offset: i64,
        /// It may be another key's, since there was no room to tell.
        is_guess: bool,
    },
}

impl Transition {
    fn new(counts: Vec<u32>) -> Transition {
        let each = |offset| vec![offset; counts.last().copied().unwrap_or(0) as usize];
        Transition {
            fits: Partitioners::ALL,
            hasher: BuildHasherDefault::new(),
            left: BTreeMap::new(),
            overflow: each(-1),
            committed: each(0),
            cleared: each(0),
            freed: each(0),
            freed_of_guesses: each(0),
            counts,
        }
    }

    /// How many of its partitions keys may have left.
    pub fn old_partitions(&self) -> u32 {
        self.counts.iter().rev().nth(1).copied().unwrap_or(0)
    }

    /// Where the key has been under each count, by each partitioner that may have placed it.
    fn paths(&self, key: &[u8]) -> impl Iterator<Item = Vec<u32>> {
        let all = Partitioners::ALL.towards(self.fits).iter();
        all.map(|one| self.counts.iter().map(|&count| one.partition_of(key, count)).collect())
    }

    pub fn note(&mut self, key: &[u8], partition: u32, offset: i64) {
        let is_there = |one: &wasmill_formats::Partitioner| {
            self.counts.iter().any(|&count| one.partition_of(key, count) == partition)
        };
        self.fits = self.fits.iter().filter(is_there).collect();
        if !self.paths(key).any(|it| it.contains(&partition) && it.last() != Some(&partition)) {
            return;
        }
        let entry = (self.hasher.hash_one(key), partition);
        let last = match self.left.len() < LEFT_KEYS_MAX || self.left.contains_key(&entry) {
            true => self.left.entry(entry).or_default(),
            false => &mut self.overflow[partition as usize],
        };
        // A reader that has been replaced comes by again.
        *last = offset.max(*last);
    }

    pub fn forget_committed(&mut self) {
        self.left.retain(|&(_, partition), offset| *offset >= self.committed[partition as usize]);
    }

    pub fn obstacle(&self, key: &[u8], partition: u32, offset: i64) -> Option<Obstacle> {
        if offset >= self.cleared[partition as usize] {
            return Some(Obstacle::Unchecked);
        }
        let is_clear = |(overflow, committed): (&i64, &i64)| overflow < committed;
        if offset < self.freed[partition as usize]
            || (self.left.is_empty() && self.overflow.iter().zip(&self.committed).all(is_clear))
        {
            return None;
        }
        let hash = self.hasher.hash_one(key);
        self.paths(key).find_map(|path| {
            let before = &path[..path.iter().rposition(|&it| it == partition)?];
            before.iter().filter(|&&it| it != partition).find_map(|&old| {
                let last = self.left.get(&(hash, old)).copied().unwrap_or(-1);
                let guess = self.overflow[old as usize];
                let is_guess = guess > last && offset >= self.freed_of_guesses[partition as usize];
                let offset = if is_guess { guess } else { last };
                (offset >= self.committed[old as usize]).then_some(Obstacle::Earlier {
                    partition: old,
                    offset,
                    is_guess,
                })
            })
        })
    }
}
