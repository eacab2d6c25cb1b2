//! Edits that leave a store's shape as it is, and would still make its contents wrong.

use super::{Entry, Kind, Roster, group_offsets, parts_of};
use crate::control::ClusterMetadata;
use crate::job::inputs::own_offsets;
use crate::log::reading::read_through;
use crate::log::{At, Offsets, Partition, TopicInfo};
use crate::{Clock, Error, Log, Result, notes};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_engine::{Record, pack, repartitioned_time, stored};
use wasmill_pipeline::{Op, PhysicalPlan, Pipeline, Producer, TopicRole, unaliased};

pub(crate) struct Inspection<'a> {
    /// With its stored names.
    pub pipeline: &'a Pipeline,
    pub plan: &'a PhysicalPlan,
    pub existing: &'a BTreeMap<String, TopicInfo>,
    pub metadata: &'a ClusterMetadata,
    pub log: &'a dyn Log,
    pub clock: &'a dyn Clock,
}

type HasState<'a> = &'a dyn Fn(&Entry) -> Result<bool>;

/// Why reading a topic ends early.
enum Halt {
    Found,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

impl Inspection<'_> {
    pub fn check(&self) -> Result<()> {
        let roster = Roster::of(self.metadata, self.pipeline);
        if roster.stands_for(self.pipeline) {
            return Ok(());
        }
        self.refuse_unfinished_lookups(&roster)?;
        self.check_edits(&roster, &group_offsets(self.log, self.pipeline)?, &|it| {
            self.has_state(it)
        })
    }

    /// Against a savepoint's roster and offsets.
    pub fn check_saved(&self, roster: &Roster, offsets: &Offsets) -> Result<()> {
        if let Some(lookup) = roster.leaving(self.pipeline).find(|it| it.is_lookup) {
            return Err(Error::refused(format!(
                "the savepoint may hold records that wait in the lookup `{}`, which this file lacks. \
                 Start with that step, with bypass = true on it, and then remove it",
                lookup.name
            )));
        }
        self.check_edits(roster, offsets, &|_| Ok(true))
    }

    fn check_edits(&self, roster: &Roster, offsets: &Offsets, has_state: HasState) -> Result<()> {
        let parts = parts_of(self.pipeline);
        let entry_of = |part: &Entry| roster.position_of(part).map(|at| &roster.entries[at]);
        if let Some(lookup) = roster.leaving(self.pipeline).find(|it| it.awaits_service) {
            return Err(Error::refused(format!(
                "step `{}` is a lookup, and removing it would lose the records that wait in it. First run the job \
                 with bypass = true on that step, which lets them go on without answers, and then remove it",
                lookup.name
            )));
        }
        for (part, identity) in &parts {
            roster.refuse_stale(part, offsets)?;
            match entry_of(part) {
                Some(entry) if part.kind == Kind::Stateful => {
                    refuse_other_key(part, entry, has_state)?;
                    let is_meant = |topic: &String| {
                        let is_new = |source| entry_of(source).is_none_or(|it| !it.is_present());
                        let mut sources = parts.iter().filter(|(it, _)| it.kind == Kind::Source);
                        sources.any(|(it, own)| {
                            it.topics.contains(topic) && own.is_fresh && is_new(it)
                        })
                    };
                    refuse_second_reading(part, entry, is_meant)?
                }
                Some(entry) if entry.is_present() => {}
                own if part.kind == Kind::Source && !identity.is_fresh => {
                    let has_had_it = |(step, _): &&(Entry, _)| {
                        let is_old = entry_of(step).is_some_and(|it| it.kind == Kind::Stateful);
                        is_old && step.topics.is_superset(&part.topics)
                    };
                    if let Some((step, _)) = parts.iter().find(has_had_it) {
                        self.refuse_rereading(roster, part, own, step, offsets)?;
                    }
                }
                _ => {}
            }
        }
        let steps = parts[self.pipeline.sources.len()..].iter().map(|(part, _)| part);
        let earlier = |part: &Entry| entry_of(part).filter(|it| it.kind == Kind::Stateful);
        self.refuse_missed_rows(&steps.map(|it| (it, earlier(it))).collect::<Vec<_>>(), offsets)
    }

    /// One that is bypassed may not have got through its records yet.
    fn refuse_unfinished_lookups(&self, roster: &Roster) -> Result<()> {
        for entry in roster.leaving(self.pipeline).filter(|it| it.is_lookup && !it.awaits_service) {
            let offsets = own_offsets(self.log, self.pipeline, None)?;
            // Counts only grow, and old ones may be left on a topic that its task no longer reads.
            let mut latest = BTreeMap::new();
            for offset in &offsets {
                let known = latest.entry(offset.partition.index).or_default();
                *known = notes::noted_rows(offset, &entry.stored).max(*known);
            }
            let waiting: i64 = latest.into_values().flatten().map(|(gone, held)| held - gone).sum();
            if waiting > 0 {
                return Err(Error::refused(format!(
                    "step `{}` still holds {waiting} record(s), which removing it would lose. Run the job with it until they have gone on",
                    entry.name
                )));
            }
        }
        Ok(())
    }

    /// A step sees only what comes next, which of a table that is new to it is just the rows that
    /// change. `parts` has each step, and its entry if it has state already.
    fn refuse_missed_rows(
        &self,
        parts: &[(&Entry, Option<&Entry>)],
        offsets: &Offsets,
    ) -> Result<()> {
        let is_read =
            |topic: &&String| offsets.iter().any(|(at, &it)| at.topic == **topic && it > 0);
        // By step: a topic from which it has given results before.
        let mut has_given: Vec<Option<&String>> = Vec::new();
        for (step, &(part, earlier)) in self.pipeline.steps.iter().zip(parts) {
            let given_by = |producer| match producer {
                Producer::Source(it) => Some(&self.pipeline.sources[it].topic).filter(is_read),
                Producer::Step(it) => has_given[it],
            };
            let is_unknown = |feed: &String| match earlier {
                Some(entry) => entry.table_feeds.as_ref().is_some_and(|it| !it.contains(feed)),
                None => !step.identity.is_fresh,
            };
            let feeds = self.pipeline.table_feeds(step).into_iter();
            let missed = feeds.filter(|(it, _)| is_unknown(it)).find_map(|(_, it)| given_by(it));
            let keeps_rows = part.kind == Kind::Stateful && step.op().is_stateful();
            if let Some(topic) = missed.filter(|_| keeps_rows && step.op() != Op::Process) {
                let (change, remedy) = match earlier {
                    Some(_) => ("takes another table", "give the step a new name and fresh = true"),
                    None => ("is new", "add fresh = true to the step"),
                };
                return Err(Error::refused(format!(
                    "step `{}` {change}, and would lack the rows that the job has read from topic \
                     `{}` so far. To give it them all, feed it from a new source on that topic, or start over \
                     with `wasmill reset`; or {remedy} to have it begin with the next updates",
                    step.name,
                    unaliased(topic)
                )));
            }
            has_given.push(match earlier {
                Some(_) => part.topics.iter().find(is_read),
                None if keeps_rows => missed,
                None => step.inputs.iter().find_map(|input| given_by(input.producer)),
            });
        }
        Ok(())
    }

    /// Rows on their way to it count too.
    fn has_state(&self, part: &Entry) -> Result<bool> {
        let nodes = self.plan.stages.iter().flat_map(|stage| &stage.nodes);
        let own = nodes.filter(|node| self.pipeline.name_of(node.work) == part.name);
        let changelog = |store: usize| self.plan.stores[store].changelog;
        let topics: BTreeSet<_> =
            own.flat_map(|node| node.store.map(changelog).into_iter().chain(node.topic)).collect();
        for topic in topics.into_iter().map(|id| self.plan.topic(id)) {
            let Some(info) = self.existing.get(&topic.name) else { continue };
            let partitions: Vec<_> =
                (0..info.partitions).map(|index| Partition::new(&topic.name, index)).collect();
            let look = |record: Record| {
                let mut is_state = topic.role == TopicRole::Changelog
                    && !stored::is_progress(record.key.unwrap_or_default());
                if topic.role == TopicRole::Repartition {
                    pack::open(record, |row| is_state |= repartitioned_time(&row).is_some());
                }
                if is_state { Err(Halt::Found) } else { Ok(()) }
            };
            match read_through(self.log, self.clock, &self.log.offsets(&partitions, At::End)?, look)
            {
                Ok(()) => {}
                Err(Halt::Found) => return Ok(true),
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
        Ok(false)
    }

    /// A source that takes a topic over from another has only the group's offsets to go by.
    fn refuse_rereading(
        &self,
        roster: &Roster,
        source: &Entry,
        own: Option<&Entry>,
        step: &Entry,
        offsets: &Offsets,
    ) -> Result<()> {
        let Some((topic, info)) =
            source.topics.first().and_then(|it| self.existing.get_key_value(it))
        else {
            return Ok(());
        };
        let readers = roster.entries.iter().filter(|it| it.kind == Kind::Source);
        let last = readers.filter(|it| it.topics == source.topics).max_by_key(|it| it.is_present());
        let Some(last) = last.filter(|&last| Some(last) != own) else { return Ok(()) };
        let changelog = self.pipeline.changelog_topic(&last.stored);
        let Some(shape) = self.metadata.shapes.get(&changelog) else { return Ok(()) };
        let is_same_topic =
            shape.get("topic id").zip(info.id).is_none_or(|(was, id)| *was == format!("{id:032x}"));
        let read = shape.get("partitions").and_then(|count| count.parse().ok()).unwrap_or(0);
        let is_known = |index| offsets.contains_key(&Partition::new(topic, index));
        if !is_same_topic || (0..info.partitions.min(read)).all(is_known) {
            return Ok(());
        }
        Err(Error::refused(format!(
            "source `{}` would read topic `{topic}` again into the state of step `{}`: `{old}` has \
             read it before, and the group's offsets are gone. Add renamed_from = \"{old}\" to go on \
             where that stopped, or fresh = true to begin at its `start`",
            source.name,
            step.name,
            old = last.name
        )))
    }
}

/// A source with offsets of its own would bring a step records that another has brought it, or pass over some.
fn refuse_second_reading(
    step: &Entry,
    before: &Entry,
    is_meant: impl Fn(&String) -> bool,
) -> Result<()> {
    let is_other_reading = |topic: &&String| {
        let mut had = before.topics.iter().chain(&before.former_topics);
        had.any(|it| it != *topic && unaliased(it) == unaliased(topic)) && !is_meant(topic)
    };
    step.topics.difference(&before.topics).find(is_other_reading).map_or(Ok(()), |topic| {
        Err(Error::refused(format!(
            "step `{}` has had the records of topic `{}` from one source, and would now get them from another, with \
             other offsets. Give the step a new name and fresh = true, or feed it from a new source with fresh = true \
             to have it count again what that reads",
            step.name,
            unaliased(topic)
        )))
    })
}

/// A mistaken `key` can be put right for as long as nothing has been stored under it.
fn refuse_other_key(part: &Entry, entry: &Entry, has_state: HasState) -> Result<()> {
    let change = part.keying.iter().find_map(|(topic, ways)| {
        let before = entry.keying.get(topic)?;
        Some((topic, before.difference(ways).next()?, ways.difference(before).next()?))
    });
    match change {
        Some((topic, was, now)) if has_state(part)? => Err(Error::refused(format!(
            "the `key` has changed under the state of step `{}`: the records of topic `{topic}` \
             were keyed by {was}, and now are by {now}. Undo the change, give that step a new \
             name and fresh = true to start it empty, or start over with `wasmill reset`",
            part.name
        ))),
        _ => Ok(()),
    }
}
