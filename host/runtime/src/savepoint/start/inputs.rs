//! Where each source goes on. A savepoint's offsets mean something only in the very topic that they were read from.

use super::purpose::Purpose;
use crate::log::{At, Offsets, Partition, Position, TopicInfo, truncation};
use crate::restore::first_offset;
use crate::savepoint::manifest::{Manifest, SavedSource};
use crate::{Error, Parts, Result, homes};
use std::collections::BTreeMap;
use wasmill_pipeline::{EdgeKind, Pipeline, Source, Start, Topic, TopicRole, unaliased};

/// What `--start` says.
#[derive(Debug, Clone)]
pub enum StartAt {
    /// The savepoint's offsets, even if the topic is another.
    Saved,
    Elsewhere(Start),
}

pub(super) struct SourceStart {
    pub source: usize,
    pub offsets: Offsets,
    /// The topic that it read, if the savepoint has it.
    pub saved_topic: Option<String>,
    pub has_saved_offsets: bool,
    /// Whether it goes on where it was, in the same partitions.
    pub is_seamless: bool,
    /// The numbers of partitions that it had before, under which some of its unread records may have been placed.
    pub earlier_counts: Vec<u32>,
}

/// One for each source but global tables, which every host loads from their topics.
pub(super) fn find(
    pipeline: &Pipeline,
    manifest: &Manifest,
    existing: &BTreeMap<String, TopicInfo>,
    asked: &[(Option<String>, StartAt)],
    parts: &Parts,
    purpose: Purpose,
) -> Result<Vec<SourceStart>> {
    let sources = pipeline.sources.iter().enumerate();
    let sources: Vec<_> = sources.filter(|(_, it)| it.gives.kind != EdgeKind::Global).collect();
    let mut named = asked.iter().filter_map(|(name, _)| name.as_ref());
    if let Some(name) = named.find(|&name| sources.iter().all(|(_, it)| it.name != *name)) {
        let names: Vec<_> = sources.iter().map(|(_, it)| &*it.name).collect();
        return Err(Error::refused(format!(
            "--start names `{}`, and the sources that have offsets are: {}",
            name.escape_debug(),
            names.join(", ")
        )));
    }
    let start_of = |&(index, source): &(usize, &Source)| {
        let saved = manifest.sources.iter().find(|it| it.name == source.identity.stored);
        let saved = saved.or(manifest.sources.iter().find(|it| it.topic == source.topic));
        let wish = |name| asked.iter().rfind(|it| it.0.as_ref() == name).map(|it| &it.1);
        let input =
            Input { source, saved, info: existing[&source.topic], parts, purpose, manifest };
        input.start(index, wish(Some(&source.name)), wish(None))
    };
    sources.iter().map(start_of).collect()
}

struct Input<'a> {
    source: &'a Source,
    saved: Option<&'a SavedSource>,
    info: TopicInfo,
    parts: &'a Parts,
    purpose: Purpose,
    manifest: &'a Manifest,
}

impl Input<'_> {
    fn partitions(&self) -> Vec<Partition> {
        (0..self.info.partitions).map(|index| Partition::new(&self.source.topic, index)).collect()
    }

    /// A wish `for_all` is only for those whose offsets do not apply.
    fn start(
        &self,
        source: usize,
        own: Option<&StartAt>,
        for_all: Option<&StartAt>,
    ) -> Result<SourceStart> {
        let Source { name, topic, .. } = self.source;
        let is_same_topic = self.saved.is_some_and(|saved| match (&saved.topic_id, self.info.id) {
            (Some(was), Some(id)) => *was == format!("{id:032x}"),
            _ => self.purpose.is_same_job(),
        });
        let wish = own.or(for_all.filter(|_| self.saved.is_some() && !is_same_topic));
        let saved_topic = self.saved.map(|saved| saved.topic.clone());
        let saved = match (self.saved, wish) {
            (Some(saved), Some(StartAt::Saved)) => saved,
            (Some(saved), None) if is_same_topic => saved,
            (Some(saved), None) => {
                let what = match saved.topic == *topic {
                    true => format!(
                        "are for another topic `{topic}`: one on another cluster, or one that has been deleted"
                    ),
                    false => format!("are for topic `{}`, and it reads `{topic}` now", saved.topic),
                };
                return Err(Error::refused(format!(
                    "the savepoint's offsets of source `{name}` {what}. Say where the records begin that its state lacks, \
                     with --start earliest, latest, a time or group:NAME, or with --start saved if the topic is a copy \
                     with the same offsets. For one source alone, write --start {name}=earliest"
                )));
            }
            (_, wish) => {
                let start =
                    if let Some(StartAt::Elsewhere(it)) = wish { it } else { &self.source.start };
                let offset = |it: Partition| Ok((it.clone(), self.first_offset(&it, start)?));
                let offsets = self.partitions().into_iter().map(offset).collect::<Result<_>>()?;
                return Ok(SourceStart {
                    source,
                    offsets,
                    saved_topic,
                    has_saved_offsets: false,
                    is_seamless: false,
                    earlier_counts: Vec::new(),
                });
            }
        };
        let (was, count) = (saved.positions.len(), self.info.partitions as usize);
        if count < was {
            return Err(Error::refused(format!(
                "topic `{topic}` has {count} partition(s), and the savepoint has offsets for {was}; give --start {name}=WHERE another place to begin"
            )));
        }
        let offsets = self.saved_offsets(saved, is_same_topic)?;
        let now = Topic { name: topic.clone(), role: TopicRole::Source, partitions: count as u32 };
        let mut earlier = homes::counts_between(&*self.parts.log, &now, was as u32)?;
        earlier.extend(saved.earlier_counts.iter().chain([&(was as u32)]));
        let earlier_counts =
            earlier.into_iter().filter(|it| (1..now.partitions).contains(it)).collect();
        Ok(SourceStart {
            source,
            offsets,
            saved_topic,
            has_saved_offsets: true,
            is_seamless: count == was,
            earlier_counts,
        })
    }

    /// A source that has been added since a rewind's savepoint has begun somewhere after that, and not at what is the end now.
    fn first_offset(&self, partition: &Partition, start: &Start) -> Result<i64> {
        let log = &*self.parts.log;
        if self.purpose != Purpose::Rewind || matches!(start, Start::Earliest | Start::Time(_)) {
            return first_offset(log, partition, start);
        }
        let sibling = self
            .manifest
            .sources
            .iter()
            .find(|it| unaliased(&it.topic) == unaliased(&partition.topic));
        let then = match sibling {
            Some(saved) => saved.positions.get(partition.index as usize).map_or(0, |it| it.offset),
            None => log.offset(partition, At::Time(self.manifest.cut.at))?,
        };
        Ok(then.max(log.offset(partition, At::Start)?).min(first_offset(log, partition, start)?))
    }

    /// A partition that has been added since is read whole.
    fn saved_offsets(&self, saved: &SavedSource, is_same_topic: bool) -> Result<Offsets> {
        let (log, partitions) = (&*self.parts.log, self.partitions());
        let position = |index: u32| {
            let saved = saved.positions.get(index as usize);
            let epoch = saved.and_then(|it| it.epoch).filter(|_| is_same_topic);
            Position { offset: saved.map_or(0, |it| it.offset), epoch }
        };
        let known = partitions.iter().map(|it| (it.clone(), position(it.index))).collect();
        if let Some(lost) = truncation::find_now(log, &known)?.pop() {
            return Err(Error::refused(format!(
                "{} has only {} of the offsets that the savepoint has counted; give --start {}=WHERE another place to begin",
                lost.partition, lost.from, self.source.name
            )));
        }
        let mut offsets = log.offsets(&partitions, At::Start)?;
        for (partition, first) in &mut offsets {
            let wanted = position(partition.index).offset;
            if *first > wanted && !self.parts.skips_removed_input {
                let remedy = match self.purpose {
                    Purpose::Rewind => "rewind to a later time",
                    Purpose::Rescale | Purpose::GrowthAlone => {
                        "run once with --skip-removed-input to go on without them"
                    }
                    Purpose::FirstStart => {
                        "use a later savepoint, or add --skip-removed-input to go on without them"
                    }
                };
                return Err(Error::refused(format!(
                    "retention has removed offsets {wanted} to {} of {partition}, which came after the savepoint. \
                     Nothing has been changed; {remedy}",
                    *first - 1
                )));
            }
            *first = wanted.max(*first);
        }
        Ok(offsets)
    }
}

impl SourceStart {
    pub fn to_post(&self) -> impl Iterator<Item = (String, u32, i64)> {
        self.offsets.iter().map(|(at, &offset)| (at.topic.clone(), at.index, offset))
    }
}
