//! The control message that lists the sources and steps that a job has had. `crate::roster` has its rules.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use wasmill_pipeline::Keying;

/// Void unless its number is the next. Fields may be added, but never renamed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Roster {
    pub number: u32,
    /// The oldest first.
    pub(crate) entries: Vec<Entry>,
    /// The [flow](wasmill_pipeline::Pipeline::flow_digest) of the file that runs.
    pub(crate) flow: Option<String>,
    /// Only as it is posted: it has the next file's steps, and the last one's flow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_of_import: bool,
    /// The stored names that edits have dropped for good, which other messages tell.
    #[serde(skip)]
    pub(crate) dropped: BTreeSet<String>,
}

impl Roster {
    /// Of the sources and steps that run.
    pub(crate) fn stored_names(&self) -> BTreeSet<String> {
        self.entries.iter().filter(|it| it.is_present()).map(|it| it.stored.clone()).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) stored: String,
    pub(crate) former_names: Vec<String>,
    pub(crate) kind: Kind,
    /// The one that a source reads, or those that feed a stateful step. Empty if that is not known.
    pub(crate) topics: BTreeSet<String>,
    /// Others that have fed a stateful step before.
    pub(crate) former_topics: BTreeSet<String>,
    pub(crate) keying: Keying,
    pub(crate) follows_state: bool,
    /// A stateful step's, by [`Pipeline::table_feeds`]. Nothing if that is not known.
    pub(crate) table_feeds: Option<BTreeSet<String>>,
    /// A source's: it stores which row each Kafka key wrote, beside its offsets.
    pub(crate) remembers_keys: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_lookup: bool,
    /// A lookup's, unless it is bypassed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) awaits_service: bool,
    /// The edition that has its state, if it was absent when the job went on to another.
    pub(crate) edition: Option<u32>,
    /// Nothing while it is in the file that runs.
    pub(crate) absence: Option<Absence>,
}

impl Entry {
    pub(crate) fn is_present(&self) -> bool {
        self.absence.is_none()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Source,
    /// On files, its copy is the only one.
    Global,
    Stateful,
    #[default]
    Stateless,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Absence {
    /// The group's offsets in its topics when it left, by topic and partition.
    Since(Vec<(String, u32, i64)>),
    MissedInput,
}
