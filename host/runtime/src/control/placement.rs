//! The control messages that say which hosts there are, and who runs what.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use wasmill_pipeline::StageId;

/// A task as control messages name it: its stage's position in their topology, and its partition.
pub(crate) type TaskSlot = (usize, u32);

/// What an assignor needs to know of a host. It is posted before the host joins, and when it changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub host: String,
    pub contact: Option<Contact>,
    pub topology: String,
    /// The part of `topology` that its pipeline decides, and not the topics' partitions or keys.
    pub flow: Option<String>,
    /// Each stage's partitions. The assignor may itself have another topology.
    pub stages: Vec<u32>,
    #[serde(default)]
    pub stage_ids: Vec<StageId>,
    /// The digest of its file's definition. A host without one takes no edits.
    pub file: Option<String>,
    /// The number of an edit that it has prepared, and what it says of itself once that is the job's.
    pub next: Option<(u32, Box<Subscription>)>,
    pub workers: usize,
    /// Further ones, which give it no further tasks.
    #[serde(default)]
    pub spare_workers: usize,
    pub standbys: usize,
    pub is_leaving: bool,
    /// The tasks that it runs, or whose changelogs it has caught up on and follows.
    pub warm: BTreeSet<TaskSlot>,
    /// The others of which it has some state.
    pub cold: BTreeSet<TaskSlot>,
}

/// How other hosts reach a host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub url: String,
    /// Shows that a caller can read the control topic.
    pub secret: String,
}

/// Who runs what in one generation of the group. It lists every member.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub generation: i32,
    pub topology: String,
    #[serde(default)]
    pub stage_ids: Vec<StageId>,
    pub shares: Vec<Share>,
}

impl Assignment {
    pub fn working_hosts(&self) -> impl Iterator<Item = &String> {
        self.shares.iter().filter(|share| share.role == Role::Working).map(|share| &share.host)
    }

    /// The same task in another topology, if that has its stage.
    pub fn slot_in(&self, other: &Subscription, (stage, partition): TaskSlot) -> Option<TaskSlot> {
        match self.topology == other.topology {
            true => Some((stage, partition)),
            false => other.slot_of((*self.stage_ids.get(stage)?, partition)),
        }
    }
}

impl Subscription {
    pub fn slot_of(&self, (stage, partition): (StageId, u32)) -> Option<TaskSlot> {
        let stage = self.stage_ids.iter().position(|&it| it == stage)?;
        (partition < *self.stages.get(stage)?).then_some((stage, partition))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Share {
    pub member: String,
    pub host: String,
    pub role: Role,
    pub workers: usize,
    pub tasks: Vec<TaskSlot>,
    pub standbys: Vec<TaskSlot>,
    /// Tasks that will move here once it has caught up on them.
    pub warming: Vec<TaskSlot>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Working,
    /// It keeps its tasks only until others are ready for them.
    Leaving,
    /// It has another topology than the one that runs.
    Waiting,
    /// It had posted no subscription.
    Unknown,
}

impl Share {
    /// The tasks whose changelogs it follows.
    pub fn followed(&self) -> impl Iterator<Item = TaskSlot> {
        self.standbys.iter().chain(&self.warming).copied()
    }

    pub fn held(&self) -> impl Iterator<Item = TaskSlot> {
        self.tasks.iter().copied().chain(self.followed())
    }
}
