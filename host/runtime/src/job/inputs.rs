//! What a host knows of its input beyond any one task's partition.

use crate::control::{ClusterMetadata, Replays};
use crate::log::Offsets;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::SourceFloor;
use wasmill_pipeline::PhysicalPlan;

pub(crate) struct Inputs {
    /// By topic: where a reset has put a source's start.
    pub starts: BTreeMap<String, i64>,
    pub imported_offsets: Offsets,
    pub replays_before: BTreeMap<String, Arc<Replays>>,
    /// By source. Only those that a step needs are kept up.
    pub floors: Mutex<Vec<SourceFloor>>,
}

impl Inputs {
    pub fn new(plan: &PhysicalPlan, metadata: &ClusterMetadata) -> Inputs {
        Inputs {
            starts: metadata.starts.clone(),
            imported_offsets: metadata.imported_offsets.clone(),
            replays_before: metadata.replays_before.clone(),
            floors: Mutex::new(vec![SourceFloor::default(); plan.source_topics.len()]),
        }
    }
}
