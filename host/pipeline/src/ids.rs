//! Ids that stay the same from one topology of a job to the next.
//!
//! Within one topology, parts go by their positions, which cost nothing to follow. Those shift when the
//! pipeline is edited. So whatever outlives a topology goes by an id, which comes from stored names: a
//! worker's tasks, the versions of a step's logic, and what has been counted for those. Topics and stores
//! need none, since their stored names are their ids.

use sha2::{Digest, Sha256};

/// A step under another `op` is another step, since its logic and its state cannot be kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(u64);

/// It comes from the topics that the stage reads, since no other stage reads those.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct StageId(u64);

fn number_of<'a>(names: impl IntoIterator<Item = &'a str>) -> u64 {
    let digest = Sha256::digest(Vec::from_iter(names).join("/"));
    u64::from_le_bytes(digest.first_chunk().copied().unwrap_or_default())
}

impl StepId {
    pub(crate) fn of(stored_name: &str, op: &str) -> StepId {
        StepId(number_of([stored_name, op]))
    }
}

impl StageId {
    pub(crate) fn of(mut topics: Vec<&str>) -> StageId {
        topics.sort_unstable();
        StageId(number_of(topics))
    }
}
