//! The sources and steps that a job has had, and which of them a pipeline file goes on with.
//!
//! Each keeps its first name as its **stored name**, so a rename moves nothing. A file is checked
//! against the roster when a host starts. It enters the roster only once its topology gets to run,
//! since in a rolling restart the old one may yet stay.

mod matching;
mod refusals;

pub(crate) use matching::{resolve, resolve_by};
pub(crate) use refusals::Inspection;

use crate::control::ClusterMetadata;
use crate::control::roster::{Absence, Entry, Kind, Roster};
use crate::job::inputs::own_offsets;
use crate::log::Offsets;
use crate::{Error, Job, Log, Result};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_pipeline::{EdgeKind, Identity, JoinKind, Op, Pipeline, unaliased};

const FORMER_NAMES_MAX: usize = 16;

impl Entry {
    fn has_been_called(&self, name: &str) -> bool {
        self.name == name || self.former_names.iter().any(|former| former == name)
    }

    /// A step without state has nothing but its versions to hand on, and those are kept by op.
    fn can_become(&self, kind: Kind) -> bool {
        self.kind == kind || (self.kind, kind) == (Kind::Stateless, Kind::Stateful)
    }

    fn label(&self) -> String {
        format!(
            "{} `{}`",
            if matches!(self.kind, Kind::Source | Kind::Global) { "source" } else { "step" },
            self.name
        )
    }
}

/// A file's sources and steps, as they would enter the roster.
fn parts_of(pipeline: &Pipeline) -> Vec<(Entry, &Identity)> {
    let entry = |name: &str, identity: &Identity, kind| Entry {
        name: name.into(),
        stored: identity.stored.clone(),
        kind,
        ..Entry::default()
    };
    let mut parts = Vec::new();
    for source in &pipeline.sources {
        let kind = if source.gives.kind == EdgeKind::Global { Kind::Global } else { Kind::Source };
        let part = Entry {
            topics: [source.topic.clone()].into(),
            remembers_keys: source.gives.kind == EdgeKind::Table && source.key.is_some(),
            ..entry(&source.name, &source.identity, kind)
        };
        parts.push((part, &source.identity));
    }
    for (step, origin) in pipeline.steps.iter().zip(pipeline.provenances()) {
        let mut part = entry(&step.name, &step.identity, Kind::Stateless);
        if step.holds_state() {
            (part.kind, part.follows_state) = (Kind::Stateful, origin.follows_state);
            (part.topics, part.keying) = (origin.topics, origin.keying);
            (part.is_lookup, part.awaits_service) =
                (step.op() == Op::Lookup, step.awaits_service());
            part.table_feeds = Some(pipeline.table_feeds(step).into_keys().collect());
        }
        parts.push((part, &step.identity));
    }
    parts
}

fn group_offsets(log: &dyn Log, pipeline: &Pipeline) -> Result<Offsets> {
    let offsets = own_offsets(log, pipeline, None)?;
    Ok(offsets.into_iter().map(|known| (known.partition, known.offset)).collect())
}

impl Roster {
    /// For a job that has none yet, it is made of the stores and versions that the job has.
    pub fn of(metadata: &ClusterMetadata, pipeline: &Pipeline) -> Roster {
        let dropped = metadata.edits.dropped.clone();
        if let Some(roster) = &metadata.roster {
            return Roster { dropped, ..roster.clone() };
        }
        let entry = |name: &str, kind| Entry {
            name: name.into(),
            stored: name.into(),
            kind,
            ..Entry::default()
        };
        let mut entries = Vec::new();
        for (topic, shape) in &metadata.shapes {
            let store = topic.strip_prefix(&format!("{}-", pipeline.name));
            let store = store.and_then(|rest| rest.strip_suffix("-changelog"));
            let Some(name) = store.filter(|name| !name.contains('.')) else { continue };
            let ends_with = |key, word: &str| shape.get(key).is_some_and(|it| it.ends_with(word));
            let kind = match () {
                () if ends_with("op", "source") => Kind::Source,
                () if ends_with("op", &Op::Transform.to_string()) => continue,
                () if ends_with("join", &JoinKind::StreamGlobal.to_string()) => Kind::Stateless,
                () => Kind::Stateful,
            };
            let topics = shape.get("topic").cloned().into_iter().collect();
            entries.push(Entry { topics, ..entry(name, kind) });
        }
        entries.extend(metadata.deployed(Op::Transform).map(|name| entry(name, Kind::Stateless)));
        Roster { entries, dropped, ..Roster::default() }
    }

    /// The entry that a part goes on with, once it has its stored name.
    fn position_of(&self, part: &Entry) -> Option<usize> {
        let own = self.entries.iter().enumerate();
        let own = own.filter(|(_, it)| it.stored == part.stored && it.can_become(part.kind));
        own.max_by_key(|(_, entry)| entry.kind == part.kind).map(|(index, _)| index)
    }

    /// Whether a source that runs now reads one of the entry's topics.
    fn reads_for(&self, entry: &Entry, topic: &str) -> bool {
        let reads = |it: &Entry| it.kind == Kind::Source && it.topics.contains(topic);
        entry.topics.contains(topic) && self.entries.iter().any(|it| it.is_present() && reads(it))
    }

    /// Offsets that have expired count as having moved.
    fn has_missed_input(&self, entry: &Entry, offsets: &Offsets) -> bool {
        let then = match &entry.absence {
            Some(_) if entry.kind != Kind::Stateful => return false,
            None => return false,
            Some(Absence::MissedInput) => return true,
            Some(Absence::Since(then)) => then,
        };
        let is_read = |(topic, ..): &(&str, u32, i64)| self.reads_for(entry, topic);
        let then = then.iter().map(|(topic, index, offset)| (&**topic, *index, *offset));
        let now = offsets.iter().map(|(at, offset)| (&*at.topic, at.index, *offset));
        let (then, now): (BTreeSet<_>, BTreeSet<_>) =
            (then.filter(is_read).collect(), now.filter(is_read).collect());
        let is_fed = entry.topics.iter().any(|topic| self.reads_for(entry, topic));
        is_fed && (entry.follows_state || now.is_empty() || then != now)
    }

    fn refuse_stale(&self, part: &Entry, offsets: &Offsets) -> Result<()> {
        let entry = self.position_of(part).map(|index| &self.entries[index]);
        if !entry.is_some_and(|entry| self.has_missed_input(entry, offsets)) {
            return Ok(());
        }
        Err(Error::refused(format!(
            "step `{}` would return to state that has missed input, since the job has run on without it. \
             Give it fresh = true and no `renamed_from` to start it empty, or start over with `wasmill reset`",
            part.name
        )))
    }

    /// The entries with this file running, but for what only the offsets can say.
    fn with(&self, pipeline: &Pipeline) -> Vec<Entry> {
        let leave = |entry: &Entry| Entry {
            absence: entry.absence.clone().or(Some(Absence::Since(Vec::new()))),
            ..entry.clone()
        };
        let mut entries: Vec<_> = self.entries.iter().map(leave).collect();
        for (mut part, identity) in parts_of(pipeline) {
            let index = self.position_of(&part);
            let old = index.map(|index| &self.entries[index]);
            if let Some(old) = old.filter(|it| it.kind == Kind::Stateful) {
                part.former_topics = &(&old.former_topics | &old.topics) - &part.topics;
            }
            part.edition = old.and_then(|old| old.edition);
            part.former_names = old.map(|old| old.former_names.clone()).unwrap_or_default();
            // A step misses nothing of a topic for as long as the job does not read it.
            if let Some(feeds) = &mut part.table_feeds {
                let earlier = old.into_iter().flat_map(|old| old.table_feeds.iter().flatten());
                feeds.extend(earlier.filter(|feed| pipeline.leaves_unread(feed)).cloned());
            }
            let renamed = old.map(|old| &old.name).filter(|&name| *name != part.name);
            for name in renamed.into_iter().chain(&identity.renamed_from) {
                if !part.former_names.contains(name) {
                    part.former_names.push(name.clone());
                }
            }
            part.former_names.drain(..part.former_names.len().saturating_sub(FORMER_NAMES_MAX));
            match index {
                Some(index) => entries[index] = part,
                None => entries.push(part),
            }
        }
        entries
    }

    /// The entries that run now, and that this file does not go on with.
    fn leaving(&self, pipeline: &Pipeline) -> impl Iterator<Item = &Entry> {
        let pairs = self.entries.iter().zip(self.with(pipeline));
        pairs.filter(|(old, new)| old.is_present() && !new.is_present()).map(|(old, _)| old)
    }

    pub fn stands_for(&self, pipeline: &Pipeline) -> bool {
        self.with(pipeline) == self.entries
    }

    pub fn is_of_other_flow(&self, pipeline: &Pipeline) -> bool {
        self.flow.as_ref().is_some_and(|flow| *flow != pipeline.flow_digest)
    }

    pub fn entered_by(&self, pipeline: &Pipeline) -> Roster {
        Roster { number: self.number + 1, entries: self.with(pipeline), ..self.clone() }
    }

    /// For a new edition, which has nothing of the steps that are out of the file.
    pub fn without_absent_state(&self) -> Roster {
        let mut roster = self.clone();
        let absent =
            roster.entries.iter_mut().filter(|it| it.kind == Kind::Stateful && !it.is_present());
        absent.for_each(|entry| entry.absence = Some(Absence::MissedInput));
        roster.entries.iter_mut().for_each(|entry| entry.edition = None);
        roster
    }

    /// For a new edition that goes on from where this one ends. What is out of the file stays behind, and may return.
    pub fn with_absent_state_in(mut self, edition: u32) -> Roster {
        for entry in &mut self.entries {
            let may_return = matches!(entry.absence, Some(Absence::Since(_)));
            entry.edition = entry.edition.or(Some(edition)).filter(|_| may_return);
        }
        self
    }

    /// By stored name.
    pub fn earlier_editions(&self) -> BTreeMap<String, u32> {
        self.entries.iter().filter_map(|it| Some((it.stored.clone(), it.edition?))).collect()
    }

    fn next_entries(&self, pipeline: &Pipeline, log: &dyn Log) -> Result<Vec<Entry>> {
        let mut entries = self.with(pipeline);
        if entries == self.entries {
            return Ok(entries);
        }
        // A store may go to a task with other inputs, which would not wait for its last owner's commit.
        let known = log.group_offsets(&pipeline.name, None)?.into_iter().map(|it| it.partition);
        let known: Vec<_> = known.collect();
        if !known.is_empty() {
            log.group_offsets(&pipeline.name, Some(&known))?;
        }
        let offsets = group_offsets(log, pipeline)?;
        parts_of(pipeline).iter().try_for_each(|(part, _)| self.refuse_stale(part, &offsets))?;
        for (old, new) in self.entries.iter().zip(&mut entries) {
            if old.kind != Kind::Stateful || new.is_present() {
                continue;
            }
            // With no topics on record, it may have left long ago.
            if old.topics.is_empty() || self.has_missed_input(old, &offsets) {
                new.absence = Some(Absence::MissedInput);
            } else if old.is_present() {
                let own = offsets.iter().filter(|(at, _)| old.topics.contains(&at.topic));
                let own = own.map(|(at, offset)| (at.topic.clone(), at.index, *offset));
                new.absence = Some(Absence::Since(own.collect()));
            }
        }
        // Only a source with the topic's own name leaves something behind, which is its offsets.
        let has_offsets =
            |it: &Entry| it.kind == Kind::Source && it.topics.iter().all(|it| unaliased(it) == it);
        entries
            .retain(|it| it.is_present() || !self.dropped.contains(&it.stored) || has_offsets(it));
        Ok(entries)
    }
}

pub(crate) fn is_in_roster(job: &Job, metadata: &ClusterMetadata) -> bool {
    let pipeline = &job.topology.pipeline;
    let roster = Roster::of(metadata, pipeline);
    // The job that an edit replaces runs on with the logic that it has loaded.
    let has_logic = !metadata.edits.is_midway() || job.is_behind_edits(metadata);
    has_logic && roster.stands_for(pipeline) && roster.flow.as_ref() == Some(&pipeline.flow_digest)
}

/// For an edit of a running job. What has been out of it has old logic, and would miss input before the edit took effect.
pub(crate) fn refuse_returns(pipeline: &Pipeline, metadata: &ClusterMetadata) -> Result<()> {
    let roster = Roster::of(metadata, pipeline);
    let is_back =
        |part: &Entry| roster.position_of(part).is_some_and(|it| !roster.entries[it].is_present());
    parts_of(pipeline).iter().find(|(part, _)| is_back(part)).map_or(Ok(()), |(part, _)| {
        Err(Error::refused(format!(
            "{} was removed by a restart, and cannot go on from what it had while the job runs. \
             Give it fresh = true and no `renamed_from` to start it anew",
            part.label()
        )))
    })
}

/// The one to post, with this host's sources and steps.
pub(crate) fn next_roster(job: &Job, metadata: &ClusterMetadata) -> Result<Roster> {
    let pipeline = &job.topology.pipeline;
    let roster = Roster::of(metadata, pipeline);
    let entries = roster.next_entries(pipeline, &*job.parts.log)?;
    Ok(Roster { number: metadata.next_roster_number(), entries, ..roster })
}
