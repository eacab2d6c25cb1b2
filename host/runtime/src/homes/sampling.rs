//! Looks at some keys before a job starts, so that it starts on the right plan.

use crate::control::ClusterMetadata;
use crate::job::inputs::own_offsets;
use crate::log::{At, Fetch, Offsets, Partition};
use crate::{Log, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;
use wasmill_engine::{Record, Records, placing_key, schema_of};
use wasmill_formats::{Partitioner, Partitioners};
use wasmill_pipeline::unaliased;
use wasmill_pipeline::{Home, Homes, PhysicalPlan, Pipeline, Source, Start, Topic};
use wasmill_state::Owner;

/// Offsets at each end of what is sampled in a partition.
const SPAN: i64 = 2000;
const PARTITIONS_MAX: usize = 64;
const WAIT: Duration = Duration::from_millis(20);
/// An open transaction hides what follows it, so a sample gives up after so many waits in vain.
const WAITS_FOR_INPUT: u32 = 100;
/// Longer, since no task will check these keys later.
const WAITS_FOR_STATE: u32 = 500;

/// What the metadata does not know yet. `plan` has been planned with nothing known.
pub(crate) fn find(
    pipeline: &Pipeline,
    plan: &PhysicalPlan,
    metadata: &ClusterMetadata,
    log: &dyn Log,
) -> Result<Homes> {
    let (sampler, mut found) = (Sampler { pipeline, plan, metadata, log }, Homes::default());
    for (store, home) in plan.stores.iter().enumerate().filter_map(|(i, it)| Some((i, it.home?))) {
        let name = plan.name_in_homes(store);
        if metadata.shapes.contains_key(name) && !metadata.homes.stores.contains_key(name) {
            found.stores.insert(name.to_owned(), sampler.unrecorded_home(store, home)?);
        }
    }
    let known = plan.replan(pipeline, metadata.homes.narrowed_by(&found));
    for source in (0..pipeline.sources.len()).filter(|&it| !known.source_fits[it].is_empty()) {
        // Tasks check every key, and it is for them to report a topic that cannot be read.
        let fits = sampler.write_behind(source).unwrap_or(Partitioners::ALL);
        found.sources.extend(plan.source_in_homes(source).map(|name| (name.to_owned(), fits)));
    }
    Ok(found)
}

struct Sampler<'a> {
    pipeline: &'a Pipeline,
    plan: &'a PhysicalPlan,
    metadata: &'a ClusterMetadata,
    log: &'a dyn Log,
}

/// By partition.
type Spans = BTreeMap<Partition, Range<i64>>;

impl Sampler<'_> {
    fn write_behind(&self, source: usize) -> Result<Partitioners> {
        let (spec, mut spans) =
            (&self.pipeline.sources[source], whole(self.log, self.topic_of(source))?);
        if spans.values().any(|span| !span.is_empty()) {
            let firsts = self.first_offsets(spec, &spans)?;
            for (partition, span) in &mut spans {
                span.start = span.start.max(firsts.get(partition).copied().unwrap_or(0));
            }
        }
        Ok(self.source_keys(source, spans, WAITS_FOR_INPUT)?.unwrap_or(Partitioners::ALL))
    }

    /// Where reading will begin, as far as that is past a partition's start.
    fn first_offsets(&self, source: &Source, spans: &Spans) -> Result<Offsets> {
        let partitions: Vec<_> = spans.keys().cloned().collect();
        let reset = self.metadata.starts.get(&source.topic).map(|&time| Start::Time(time));
        let mut firsts = match reset.as_ref().unwrap_or(&source.start) {
            Start::Earliest => Offsets::new(),
            Start::Latest => self.log.offsets(&partitions, At::End)?,
            Start::Time(time) => self.log.offsets(&partitions, At::Time(*time))?,
            Start::Group(group) => {
                let theirs = self.log.group_offsets(group, None)?.into_iter();
                let theirs = theirs.filter(|it| it.partition.topic == unaliased(&source.topic));
                theirs
                    .map(|it| (Partition::new(&source.topic, it.partition.index), it.offset))
                    .collect()
            }
        };
        firsts.extend(self.metadata.imported_offsets.clone());
        firsts.extend(self.committed()?);
        Ok(firsts)
    }

    /// Version 0.1.0 recorded no homes. It left keys where their producer had put them, and sent all
    /// others by murmur2, which is then the `planned` home.
    fn unrecorded_home(&self, store: usize, planned: Home) -> Result<Partitioners> {
        let schema = schema_of(self.pipeline, self.plan, store);
        let store = &self.plan.stores[store];
        let changelog = self.plan.topic(store.changelog);
        let is_whole = |found: &BTreeMap<_, crate::log::TopicInfo>| {
            found.values().any(|info| info.partitions == changelog.partitions)
        };
        if store.sources_in_place.is_empty() || !is_whole(&self.log.describe(&[&changelog.name])?) {
            return Ok(planned.fits);
        }
        let (mut fits, mut has_cells) = (Partitioners::ALL, false);
        read(self.log, whole(self.log, changelog)?, WAITS_FOR_STATE, |record, partition| {
            let entry = record.key.unwrap_or_default();
            let descriptor = schema.descriptor_of(entry);
            has_cells |= descriptor.is_some_and(|it| it.owner == Owner::Unknown);
            if let Some(key) = descriptor.and_then(|it| it.record_key(entry)) {
                fits = fits.fitting(&planned.hashed_bytes(&key), partition, changelog.partitions);
            }
        })?;
        if has_cells {
            fits = fits.and(self.consumed(&store.sources_in_place)?.unwrap_or(Partitioners::NONE));
        }
        if fits.is_empty() && planned.fits != Partitioners::ALL {
            return Ok(Partitioners::only(Partitioner::Murmur2));
        }
        if fits.is_empty() {
            tracing::warn!(
                "no known partitioner accounts for the state of `{}`, so its inputs stay where they \
                 are, unchecked. If a key can be in several of their partitions, start that step afresh",
                store.name
            );
        }
        Ok(fits.towards(planned.fits))
    }

    /// What the keys that the job has read from these sources fit, if any are left.
    fn consumed(&self, sources: &[usize]) -> Result<Option<Partitioners>> {
        let (offsets, mut all) = (self.committed()?, Vec::new());
        for &source in sources {
            let mut spans = whole(self.log, self.topic_of(source))?;
            for (partition, span) in &mut spans {
                span.end = offsets.get(partition).map_or(span.end, |&read| read.min(span.end));
            }
            all.extend(self.source_keys(source, spans, WAITS_FOR_STATE)?);
        }
        Ok(all.into_iter().reduce(Partitioners::and))
    }

    fn source_keys(&self, source: usize, spans: Spans, waits: u32) -> Result<Option<Partitioners>> {
        let (spec, partitions) = (&self.pipeline.sources[source], self.topic_of(source).partitions);
        let mut fits = None;
        read(self.log, spans, waits, |record, partition| {
            if let Some(key) = record.key.and_then(|key| placing_key(spec, key)) {
                fits = Some(fits.unwrap_or(Partitioners::ALL).fitting(&key, partition, partitions));
            }
        })?;
        Ok(fits)
    }

    fn topic_of(&self, source: usize) -> &Topic {
        self.plan.topic(self.plan.source_topics[source])
    }

    fn committed(&self) -> Result<Offsets> {
        let committed = own_offsets(self.log, self.pipeline, None)?;
        Ok(committed.into_iter().map(|it| (it.partition, it.offset)).collect())
    }
}

fn whole(log: &dyn Log, topic: &Topic) -> Result<Spans> {
    let all: Vec<_> = (0..topic.partitions).map(|it| Partition::new(&topic.name, it)).collect();
    let (starts, ends) = (log.offsets(&all, At::Start)?, log.offsets(&all, At::End)?);
    let span = |(partition, start)| {
        let end = *ends.get(&partition)?;
        Some((partition, start..end))
    };
    Ok(starts.into_iter().filter_map(span).collect())
}

/// Hands over the first and the last records of these spans of one topic, each with its partition.
fn read(
    log: &dyn Log,
    spans: Spans,
    waits_max: u32,
    mut take: impl FnMut(Record, u32),
) -> Result<()> {
    let spans: Vec<_> =
        spans.into_iter().filter(|(_, span)| !span.is_empty()).take(PARTITIONS_MAX).collect();
    if spans.is_empty() {
        return Ok(());
    }
    let (mut reader, mut inbox) = (log.reader()?, [Records::default()]);
    let head = |span: &Range<i64>| span.start..span.end.min(span.start + SPAN);
    let tail = |span: &Range<i64>| (span.end - SPAN).max(span.start + SPAN)..span.end;
    for end_of in [head, tail] {
        let parts = spans.iter().map(|(partition, span)| (partition, end_of(span)));
        let mut open: Vec<_> = parts.filter(|(_, part)| !part.is_empty()).collect();
        let to_fetch = |(partition, part): &(&Partition, Range<i64>)| Fetch {
            partition: (*partition).clone(),
            offset: Some(part.start),
            epoch: None,
            inbox: 0,
            topic: Default::default(),
        };
        if !open.is_empty() {
            reader.assign(&open.iter().map(to_fetch).collect::<Vec<_>>())?;
        }
        let mut waits = 0;
        while !open.is_empty() {
            waits = if reader.fill(&mut inbox, WAIT)? > 0 { 0 } else { waits + 1 };
            for record in inbox[0].iter() {
                let index = record.partition.unwrap_or(0);
                if open.iter().any(|(it, part)| it.index == index && part.contains(&record.offset))
                {
                    take(record, index);
                }
            }
            inbox[0].clear();
            let positions = reader.positions()?;
            let done = open.extract_if(.., |(partition, part)| {
                waits > waits_max || positions.get(partition) >= Some(&part.end)
            });
            reader.unassign(&done.map(|(partition, _)| partition.clone()).collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

/// The numbers of partitions that a topic has had between `was` and its present one. A partition's first keys show
/// the one that it was added for.
pub(crate) fn counts_between(log: &dyn Log, topic: &Topic, was: u32) -> Result<BTreeSet<u32>> {
    /// Fewer might fit a number by chance.
    const KEYS_MIN: usize = 4;
    let mut spans = if topic.partitions > was + 1 { whole(log, topic)? } else { Spans::new() };
    spans.retain(|partition, _| partition.index >= was);
    // By partition: how many keys have fitted any, what they have fitted, and whether one has not.
    let mut runs = BTreeMap::new();
    read(log, spans, WAITS_FOR_INPUT, |record, index| {
        let counts = || (index + 1..=topic.partitions).map(|it| (it, Partitioners::ALL)).collect();
        let (keys, fits, is_over): &mut (usize, Vec<_>, bool) =
            runs.entry(index).or_insert_with(|| (0, counts(), false));
        let Some(key) = record.key.filter(|_| !*is_over) else { return };
        let next = fits.iter().map(|&(count, it)| (count, it.fitting(key, index, count)));
        let next: Vec<_> = next.filter(|it| !it.1.is_empty()).collect();
        *is_over = next.is_empty();
        if !*is_over {
            (*keys, *fits) = (*keys + 1, next);
        }
    })?;
    let highest = runs.values().filter(|it| it.0 >= KEYS_MIN).filter_map(|it| Some(it.1.last()?.0));
    Ok(highest.filter(|&count| count < topic.partitions).collect())
}
