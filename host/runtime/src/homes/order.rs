//! Keeps each key's order while an input's producers change over to a new number of partitions.
//!
//! This service reads ahead in the old partitions, and notes the records that lie where their keys no longer
//! belong. A task takes a key's record from its new partition only once those have been committed.
//!
//! Tasks can come to wait for each other only if producers with different counts take turns at one key, which
//! then has no order. Each says in its notes what it waits for, and in a circle those records go first that
//! wait for later ones.

use super::passage::Passage;
use crate::control::Message;
use crate::job::growth::{Placed, Transition};
use crate::job::service::Work;
use crate::log::{At, Fetch, Offsets, Partition, Reader};
use crate::notes::{self, KeyWait};
use crate::{Job, Result};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::{Records, placing_key};
use wasmill_pipeline::{Sorting, TopicId};

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);
/// Twice the time after which Kafka's producers look a topic up again by default.
const TRANSITION_MILLIS: i64 = 600_000;

#[derive(Default)]
pub(crate) struct KeyOrder {
    look_at: Duration,
    prune_at: Duration,
    reader: Option<Box<dyn Reader>>,
    inbox: [Records; 1],
    /// How far it has read each old partition.
    positions: Offsets,
    /// The records below the first ends were written before the second were asked for.
    ends: [Offsets; 2],
    /// As they were when all producers must have changed over.
    last_ends: Option<Offsets>,
    passage: Passage,
}

impl Work for KeyOrder {
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        let editions = job.control.metadata().editions.clone();
        if editions.earlier_counts.is_empty() && editions.current == job.topology.pipeline.edition {
            job.growth.transitions.lock().clear();
        }
        let topics: Vec<_> = job.growth.transitions.lock().keys().copied().collect();
        if topics.is_empty() || job.group.placement().is_none() || job.is_halted() {
            *self = KeyOrder::default();
            return Ok(false);
        }
        let is_overdue = job.parts.clock.wall() > editions.began_at + TRANSITION_MILLIS;
        let outcome = self.look(job, &topics, is_overdue).and_then(|()| self.read(job, wait));
        outcome.inspect_err(|_| *self = KeyOrder::default()).map(|()| true)
    }
}

impl KeyOrder {
    fn look(&mut self, job: &Job, topics: &[TopicId], is_overdue: bool) -> Result<()> {
        let now = job.parts.clock.elapsed();
        if now < self.look_at {
            return Ok(());
        }
        self.look_at = now + LOOK_INTERVAL;
        let (mut committed, mut waits) = (job.inputs.imported_offsets.clone(), BTreeMap::new());
        let plan = &job.topology.plan;
        let lookups = plan.sorters.iter().filter(|it| it.sorting == Sorting::ByAnswer);
        let lookups: Vec<_> = lookups.map(|it| &*plan.stores[it.store].name).collect();
        let mut passed = committed.clone();
        for offset in job.committed(None)? {
            if topics.iter().any(|&it| plan.topic(it).name == offset.partition.topic) {
                self.passage.follow(&lookups, &offset);
            }
            waits.extend(notes::noted_wait(&offset).map(|it| (offset.partition.clone(), it)));
            committed.insert(offset.partition, offset.offset);
        }
        passed.extend(self.passage.passed.clone());
        let all: Vec<_> = topics.iter().flat_map(|&topic| job.partitions(topic)).collect();
        if self.reader.is_none() {
            self.begin(job, &committed)?;
        }
        let is_read = self.positions.iter().all(|(it, read)| self.ends[1].get(it) <= Some(read));
        let mut cleared = Offsets::new();
        // A stray comes first, since it changes the plan.
        if is_read && !job.awaits_homes() && !self.passage.has_earlier_records() {
            let next = job.parts.log.offsets(&all, At::End)?;
            self.last_ends = self.last_ends.take().or_else(|| is_overdue.then(|| next.clone()));
            cleared = std::mem::replace(&mut self.ends[0], next);
            self.ends.swap(0, 1);
        }
        let is_pruning = now >= self.prune_at;
        self.prune_at = if is_pruning { now + PRUNE_INTERVAL } else { self.prune_at };
        for (&topic, transition) in job.growth.transitions.lock().iter_mut() {
            for (index, partition) in job.partitions(topic).iter().enumerate() {
                let raise = |known: &mut i64, from: &Offsets| {
                    *known = from.get(partition).map_or(*known, |&it| it.max(*known));
                };
                raise(&mut transition.committed[index], &passed);
                raise(&mut transition.cleared[index], &cleared);
                if let Some(wait) = waits.get(partition)
                    && breaks_circle(job, (topic, partition.index), &waits, &committed)
                    && transition.free(partition.index, wait.own_offset, wait.is_doubtful)
                {
                    tracing::warn!(
                        "producers that go by different numbers of partitions write the same keys, \
                         so those keys' records in {partition} are taken as they come"
                    );
                }
            }
            if is_pruning {
                transition.forget_committed()?;
            }
        }
        let is_reached = |(it, &end): (&Partition, &i64)| end == 0 || passed.get(it) >= Some(&end);
        if self.last_ends.as_ref().is_some_and(|ends| ends.iter().all(is_reached)) {
            let settled = Message::Settled { edition: job.topology.pipeline.edition };
            job.control.post(&[settled.posting(&job.new_id())])?;
        }
        Ok(())
    }

    fn begin(&mut self, job: &Job, committed: &Offsets) -> Result<()> {
        let old = |(&topic, transition): (&TopicId, &Transition)| {
            (0..transition.old_partitions()).map(move |index| (job.partition(topic, index), topic))
        };
        let old: BTreeMap<_, _> = job.growth.transitions.lock().iter().flat_map(old).collect();
        self.positions = job.parts.log.offsets(&Vec::from_iter(old.keys().cloned()), At::Start)?;
        for (partition, offset) in &mut self.positions {
            *offset = committed.get(partition).map_or(*offset, |&it| it.max(*offset));
        }
        let to_fetch = |(partition, topic): (Partition, TopicId)| {
            let offset = self.positions.get(&partition).copied();
            Fetch { partition, offset, epoch: None, inbox: 0, topic }
        };
        let fetches: Vec<_> = old.into_iter().map(to_fetch).collect();
        self.reader.insert(job.parts.log.reader()?).assign(&fetches)
    }

    fn read(&mut self, job: &Job, wait: Duration) -> Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        reader.fill(&mut self.inbox, wait.min(LOOK_INTERVAL))?;
        let mut found = job.key_checks.fits.lock().expected.clone();
        let mut transitions = job.growth.transitions.lock();
        for record in self.inbox[0].iter() {
            let (Some(key), index) = (record.key, record.partition.unwrap_or(0)) else { continue };
            let placed = Placed { key, partition: index, offset: record.offset, time: record.time };
            transitions.get_mut(&record.topic).map_or(Ok(()), |it| it.note(placed))?;
            let source = plan.source_topics.iter().position(|&it| it == record.topic);
            if let Some(source) = source.filter(|&it| !found[it].is_empty())
                && let Some(key) = placing_key(&pipeline.sources[source], key)
            {
                found[source] =
                    found[source].fitting(&key, index, plan.topic(record.topic).partitions);
            }
        }
        drop(transitions);
        self.inbox[0].clear();
        let mut fits = job.key_checks.fits.lock();
        // An empty set that was expected says nothing.
        if found != fits.expected {
            fits.narrow(&found);
        }
        drop(fits);
        self.positions.extend(reader.positions()?);
        Ok(())
    }
}

/// Whether this partition's record is the first to go of some that wait for each other: one whose wait is in doubt, or else the oldest.
fn breaks_circle(
    job: &Job,
    own: (TopicId, u32),
    waits: &BTreeMap<Partition, KeyWait>,
    committed: &Offsets,
) -> bool {
    let wait_in = |(topic, index): (TopicId, u32)| {
        let wait = waits.get(&job.partition(topic, index))?;
        job.topology.plan.source_topics.contains(&wait.topic).then_some(())?;
        let is_over =
            committed.get(&job.partition(wait.topic, wait.partition)) > Some(&wait.offset);
        (!is_over).then_some((index, *wait))
    };
    let Some(first) = wait_in(own).filter(|(_, wait)| wait.topic == own.0) else { return false };
    let rank = |(index, wait): (u32, KeyWait)| (!wait.is_doubtful, wait.time, index, wait.topic);
    let others = std::iter::successors(Some(first), |(_, it)| wait_in((it.topic, it.partition)));
    others.skip(1).take(waits.len()).find(|&it| rank(it) <= rank(first)) == Some(first)
}
