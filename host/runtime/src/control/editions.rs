//! The **editions** of a job's state. A savepoint is seeded into new topics beside those that are in use, and one
//! message then makes those the job's. So a start or a rewind that breaks off has changed nothing.

use super::roster::Roster;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A claim that has not been heard of for this long may be taken over.
const CLAIM_SILENCE_MILLIS: i64 = 20_000;

/// By an input's topic: the numbers of partitions that it had before, and that records may still be placed by.
pub(crate) type EarlierCounts = BTreeMap<String, Vec<u32>>;

/// Void unless it has the open claim, its roster is the next, and none of its uploads has been abandoned.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub number: u32,
    pub origin: Origin,
    /// Empty unless the savepoint is of this life of the job.
    pub lineage: Vec<Fork>,
    /// Where its input begins, by topic and partition.
    pub offsets: Vec<(String, u32, i64)>,
    pub roster: Roster,
    pub earlier_counts: EarlierCounts,
    pub at: i64,
}

/// The savepoint that an edition was seeded from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub savepoint: String,
    /// As the user wrote it.
    pub given: String,
}

/// How much of an earlier edition a later one goes on from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub edition: u32,
    pub at: i64,
    /// The dead-letter topic's id, and its end.
    pub letters: Option<(String, i64)>,
}

/// The right to seed an edition.
#[derive(Debug, Clone)]
pub(crate) struct Claim {
    pub edition: u32,
    /// The key of its message.
    pub key: String,
    /// The job has never had other state.
    pub is_first: bool,
    pub halts: bool,
    is_released: bool,
    /// Nothing once it has been given up, or its edition has landed.
    pub heard_at: Option<i64>,
}

#[derive(Clone, Default)]
pub(crate) struct Editions {
    pub current: u32,
    pub began_at: i64,
    pub earlier_counts: EarlierCounts,
    pub lineage: Vec<Fork>,
    pub last_claim: Option<Claim>,
    /// The last [`Unmovable`](super::Message::Unmovable): its digest and its reason.
    pub unmovable: Option<(String, String)>,
    /// That of a job which began with a savepoint.
    pub origin: Option<Origin>,
}

impl Editions {
    pub fn next(&self) -> u32 {
        self.last_claim.as_ref().map_or(1, |claim| claim.edition + u32::from(!claim.is_released))
    }

    /// Whether the job is to begin with a savepoint, and has yet to.
    pub fn awaits_first(&self) -> bool {
        self.current == 0 && self.last_claim.as_ref().is_some_and(|claim| claim.is_first)
    }

    pub fn is_being_seeded(&self, now: i64) -> bool {
        let heard_at = self.last_claim.as_ref().and_then(|claim| claim.heard_at);
        heard_at.is_some_and(|at| now - at < CLAIM_SILENCE_MILLIS)
    }

    pub fn is_open(&self, edition: u32) -> bool {
        self.last_claim.as_ref().is_some_and(|it| it.edition == edition && it.heard_at.is_some())
    }

    /// The edition for which all workers wait.
    pub fn halted_for(&self) -> Option<u32> {
        self.last_claim.as_ref().filter(|it| it.halts && it.heard_at.is_some()).map(|it| it.edition)
    }

    /// Whether its topics will never be used again.
    pub fn is_over(&self, edition: u32) -> bool {
        edition != self.current && edition < self.next() && !self.is_open(edition)
    }

    /// Whether the present state goes on from what this edition had at this time.
    pub fn follows(&self, edition: u32, at: i64) -> bool {
        edition == self.current
            || self.lineage.iter().any(|it| it.edition == edition && at <= it.at)
    }

    /// Whether a rewind has taken back the failure of a dead letter, so that its record is processed again anyway.
    pub fn has_undone(&self, edition: u32, topic_id: &str, offset: i64) -> bool {
        let is_before = |(id, end): &(String, i64)| id == topic_id && offset < *end;
        let keeps_it =
            |it: &Fork| it.edition == edition && it.letters.as_ref().is_some_and(is_before);
        edition != self.current && !self.lineage.iter().any(keeps_it)
    }

    pub(super) fn claim(
        &mut self,
        edition: u32,
        halts: bool,
        key: &str,
        at: i64,
        has_topics: bool,
    ) {
        if edition == self.next() {
            let is_first = !has_topics || self.awaits_first();
            self.last_claim = Some(Claim {
                edition,
                key: key.into(),
                is_first,
                halts,
                is_released: false,
                heard_at: Some(at),
            });
        }
    }

    pub(super) fn release(&mut self, key: &str) {
        if let Some(claim) =
            self.last_claim.as_mut().filter(|it| it.key == key && it.heard_at.is_some())
        {
            (claim.heard_at, claim.is_released) = (None, true);
        }
    }

    /// With no time, it has been given up.
    pub(super) fn hear(&mut self, edition: u32, at: Option<i64>) {
        if self.is_open(edition) {
            self.last_claim.iter_mut().for_each(|claim| claim.heard_at = at);
        }
    }

    pub(super) fn enter(&mut self, edition: &Edition) {
        if self.awaits_first() {
            self.origin = Some(edition.origin.clone());
        }
        self.hear(edition.number, None);
        (self.began_at, self.earlier_counts) = (edition.at, edition.earlier_counts.clone());
        (self.current, self.lineage) = (edition.number, edition.lineage.clone());
    }
}
