//! Finds the roster's entry for each source and step of a file, and so its stored name.

use super::{Entry, Kind, Roster, parts_of};
use crate::control::ClusterMetadata;
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_pipeline::{Identity, Pipeline, Source, alias, unaliased};

/// Gives the pipeline its stored names and its edition, unless state would be left behind by mistake.
pub(crate) fn resolve(pipeline: &mut Pipeline, metadata: &ClusterMetadata) -> Result<()> {
    pipeline.edition = metadata.editions.current;
    resolve_by(pipeline, &Roster::of(metadata, pipeline))
}

pub(crate) fn resolve_by(pipeline: &mut Pipeline, roster: &Roster) -> Result<()> {
    let parts = parts_of(pipeline);
    let Roster { entries, dropped, .. } = roster;
    let mut matching = Matching { entries, dropped, claims: vec![None; parts.len()], parts };
    matching.claim_all();
    let names = matching.stored_names();
    let topics = matching.name_topics(pipeline, &names);
    (0..matching.parts.len()).try_for_each(|index| matching.check(index))?;
    pipeline.set_stored_names(&names);
    pipeline.earlier_editions = roster.earlier_editions();
    pipeline.sources.iter_mut().zip(topics).for_each(|(source, topic)| source.topic = topic);
    Ok(())
}

struct Matching<'a> {
    entries: &'a [Entry],
    dropped: &'a BTreeSet<String>,
    parts: Vec<(Entry, &'a Identity)>,
    /// By part: the entry that it goes on with.
    claims: Vec<Option<usize>>,
}

impl Matching<'_> {
    fn claim_all(&mut self) {
        // A rename that has been made stays made, even if a newer step has the old name.
        self.claim(|entry, name, Identity { renamed_from, .. }| {
            let is_made = renamed_from.as_ref().is_some_and(|old| entry.former_names.contains(old));
            is_made && entry.name == name && entry.is_present()
        });
        self.claim(|entry, _, identity| identity.renamed_from.as_ref() == Some(&entry.name));
        self.claim(|entry, _, identity| {
            identity.renamed_from.as_ref().is_some_and(|old| entry.has_been_called(old))
        });
        self.claim(|entry, name, identity| {
            entry.name == name && (entry.is_present() || !identity.is_fresh)
        });
        // The file from before a rename still runs.
        self.claim(|entry, name, identity| entry.has_been_called(name) && !identity.is_fresh);
    }

    fn claim(&mut self, is_its: impl Fn(&Entry, &str, &Identity) -> bool) {
        for (index, (part, identity)) in self.parts.iter().enumerate() {
            if self.claims[index].is_none() {
                let found = self
                    .unclaimed()
                    .filter(|(_, it)| it.can_become(part.kind) && is_its(it, &part.name, identity))
                    .max_by_key(|(_, entry)| (entry.kind == part.kind, entry.is_present()));
                self.claims[index] = found.map(|(at, _)| at);
            }
        }
    }

    fn unclaimed(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.entries.iter().enumerate();
        entries.filter(|(at, it)| {
            !self.claims.contains(&Some(*at)) && !self.dropped.contains(&it.stored)
        })
    }

    /// By source: its topic's name or an alias. A source keeps what it has had. A new one gets the name, and with it
    /// the group's offsets, unless those are another's of this file, or were those of one that has been dropped, or it reads anew.
    fn name_topics(
        &mut self,
        pipeline: &Pipeline,
        stored: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let kept = |(source, claim): (&Source, &Option<usize>)| {
            let topics = &self.entries[(*claim)?].topics;
            topics.iter().find(|it| unaliased(it) == unaliased(&source.topic)).cloned()
        };
        let mut topics: Vec<_> = pipeline.sources.iter().zip(&self.claims).map(kept).collect();
        let is_present =
            |index: usize| self.claims[index].is_some_and(|it| self.entries[it].is_present());
        for (index, source) in pipeline.sources.iter().enumerate() {
            let name = topics[index].take().map(|it| (it, true));
            let (name, is_kept) = name.unwrap_or((unaliased(&source.topic).to_owned(), false));
            let has_had_it = |it: &Entry| {
                let is_gone = !it.is_present() && self.dropped.contains(&it.stored);
                it.kind == Kind::Source
                    && it.topics.contains(&name)
                    && (is_gone || source.identity.reads_anew)
            };
            let is_taken = !(is_kept && is_present(index))
                && (topics.iter().flatten().any(|it| *it == name)
                    || (!is_kept && self.entries.iter().any(has_had_it)));
            topics[index] = Some(if is_taken { alias(&name, &stored[&source.name]) } else { name });
        }
        let topics: Vec<_> = topics.into_iter().flatten().collect();
        for ((part, _), topic) in self.parts.iter_mut().zip(&topics) {
            part.topics = [topic.clone()].into();
        }
        topics
    }

    /// What has run so far, and is not in this file.
    fn left_out(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        let entries = self.unclaimed().map(|(_, entry)| entry);
        entries.filter(move |entry| entry.is_present() && entry.kind == kind)
    }

    fn check(&self, index: usize) -> Result<()> {
        let (part, identity) = &self.parts[index];
        let entry = self.claims[index].map(|at| &self.entries[at]);
        let refusal = match (entry, &identity.renamed_from) {
            (_, Some(old)) if !entry.is_some_and(|entry| entry.has_been_called(old)) => {
                self.lost_rename(part, old)
            }
            (Some(entry), Some(_)) if entry.name != part.name => self.doubtful_rename(part, entry),
            _ => None,
        };
        let is_added = part.kind == Kind::Stateful
            && !identity.is_fresh
            && entry.is_none_or(|entry| entry.kind != Kind::Stateful);
        let refusal = refusal.or_else(|| {
            let dropped: Vec<_> = self.left_out(Kind::Stateful).map(|it| &*it.name).collect();
            let (first, new) = (dropped.first().filter(|_| is_added)?, &part.name);
            Some(format!(
                "the pipeline drops step `{}` and adds step `{new}`, which would start with no state. \
                 If that is a rename, add renamed_from = \"{first}\" to [step.{new}]; \
                 if it is meant to start empty, add fresh = true there",
                dropped.join("` and `")
            ))
        });
        let refusal = refusal.or_else(|| {
            let is_new = part.remembers_keys && entry.is_none() && !identity.is_fresh;
            let mut dropped = self.left_out(Kind::Source).filter(|_| is_new);
            let (old, new) = (&dropped.find(|it| it.topics == part.topics)?.name, &part.name);
            Some(format!(
                "source `{new}` reads the topic of `{old}`, but would not know which rows its tombstones delete. \
                 If that is a rename, add renamed_from = \"{old}\" to [source.{new}]; \
                 to go on without that, add fresh = true there"
            ))
        });
        refusal.map_or(Ok(()), |refusal| Err(Error::refused(refusal)))
    }

    /// A job that never had the old name is a new one, or has been reset, unless it drops another.
    fn lost_rename(&self, part: &Entry, old: &str) -> Option<String> {
        let cause = match self.entries.iter().any(|entry| entry.has_been_called(old)) {
            true => "what has had that name is of another kind, or goes on under another".into(),
            false => {
                let dropped = self.left_out(part.kind).next()?;
                format!("the job has never had that name, and the file drops {}", dropped.label())
            }
        };
        Some(format!(
            "{} has renamed_from = \"{old}\", but {cause}. Correct it, or put fresh = true in its place",
            part.label()
        ))
    }

    fn doubtful_rename(&self, part: &Entry, entry: &Entry) -> Option<String> {
        let (new, old) = (part.label(), &entry.name);
        if self.left_out(part.kind).any(|own| own.name == part.name) {
            return Some(format!(
                "{new} has run under that name, and would lose what it has for what `{old}` has. \
                 Remove its `renamed_from`, or give it a name that is not in use"
            ));
        }
        let stays = |(other, identity): &(Entry, &Identity)| {
            (&other.name, other.kind) == (old, entry.kind)
                && !identity.is_fresh
                && identity.renamed_from.is_none()
        };
        if self.parts.iter().any(stays) {
            return Some(format!(
                "{new} would take over from `{old}`, which is still in the file. Remove its \
                 `renamed_from`, or add fresh = true to `{old}` to have that start again"
            ));
        }
        let topic = entry.topics.first().filter(|_| part.kind == Kind::Source)?;
        (part.topics != entry.topics).then(|| {
            format!(
                "{new} cannot go on from the offsets of `{old}`, which read another topic. \
                 Give it topic = \"{}\", or remove its `renamed_from`",
                unaliased(topic)
            )
        })
    }

    /// A name that the job has used before gets a number, after a dot, which no file can write.
    fn stored_names(&self) -> BTreeMap<String, String> {
        let unused = |name: &str| {
            let numbered = (2u32..).map(|number| format!("{name}.{number}"));
            let is_free = |name: &String| {
                !self.dropped.contains(name)
                    && self.entries.iter().all(|entry| entry.stored != *name)
            };
            [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
        };
        let stored = |((part, _), claim): (&(Entry, _), &Option<usize>)| {
            let stored =
                claim.map_or_else(|| unused(&part.name), |at| self.entries[at].stored.clone());
            (part.name.clone(), stored)
        };
        self.parts.iter().zip(&self.claims).map(stored).collect()
    }
}
