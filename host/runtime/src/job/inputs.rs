//! What a host knows of its input beyond any one task's partition.

use crate::control::{ClusterMetadata, Replays};
use crate::log::{GroupOffset, Offsets, Partition};
use crate::{Job, Log, Result, notes};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::SourceFloor;
use wasmill_pipeline::{PhysicalPlan, Pipeline, TopicName};

pub(crate) struct Inputs {
    /// By topic: where a reset has put a source's start.
    pub starts: BTreeMap<String, i64>,
    pub imported_offsets: Offsets,
    /// By the stem of a changelog's name.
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

impl Job {
    /// The group's offsets, as [`Log::group_offsets`](crate::Log::group_offsets) gives them, that go with the job's state.
    pub(crate) fn committed(&self, of: Option<&[Partition]>) -> Result<Vec<GroupOffset>> {
        let pipeline = &self.topology.pipeline;
        let all = own_offsets(&*self.parts.log, pipeline, of)?;
        Ok(committed_in(all, pipeline.edition, &self.inputs.imported_offsets))
    }
}

/// The offsets of a pipeline's group, with those of its aliases under their own names.
pub(crate) fn own_offsets(
    log: &dyn Log,
    pipeline: &Pipeline,
    of: Option<&[Partition]>,
) -> Result<Vec<GroupOffset>> {
    let in_group = |it: &Partition| Partition::new(&pipeline.topic_in_group(&it.topic), it.index);
    let of = of.map(|of| of.iter().map(in_group).collect::<Vec<_>>());
    let mut all = log.group_offsets(&pipeline.name, of.as_deref())?;
    for (alias, holder) in pipeline.aliases() {
        let own = all.iter_mut().filter(|it| it.partition.topic == holder);
        own.for_each(|it| it.partition.topic = alias.to_owned());
    }
    Ok(all)
}

/// Another edition's offsets count only for a source that this one was not `seeded` with, which has been out of the file.
pub(crate) fn committed_in(
    mut all: Vec<GroupOffset>,
    edition: u32,
    seeded: &Offsets,
) -> Vec<GroupOffset> {
    all.retain_mut(|it| {
        if notes::noted_edition(it) == edition {
            return true;
        }
        it.note.clear();
        !seeded.contains_key(&it.partition) && TopicName::parse(&it.partition.topic).is_none()
    });
    all
}
