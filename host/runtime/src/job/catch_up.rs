//! The stages that only newly added sources feed run on **spare** workers until they have read their history. So their
//! backlog is in no queue and no transaction of the tasks that were there before.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use wasmill_engine::Topology;
use wasmill_pipeline::{Stage, StageId, TopicId};

pub(crate) struct CatchUp {
    /// The stored names that it was for, when the job was opened.
    pub added: BTreeSet<String>,
    pub stages: BTreeSet<StageId>,
    /// How many workers it takes.
    pub workers: usize,
    is_over: AtomicBool,
}

impl CatchUp {
    pub fn new(topology: &Topology, added: BTreeSet<String>, threads_max: usize) -> CatchUp {
        let Topology { pipeline, plan, .. } = topology;
        let is_old = |topic: TopicId| {
            let mut sources = pipeline.sources.iter().zip(&plan.source_topics);
            sources.any(|(it, &own)| own == topic && !added.contains(&it.identity.stored))
        };
        let is_new = |stage: &&Stage| {
            let inputs = stage.nodes.iter().filter_map(|node| node.topic);
            !inputs.flat_map(|it| plan.upstream_of(it).into_iter().chain([it])).any(is_old)
        };
        let stages = plan.stages.iter().filter(is_new);
        let tasks: usize = stages.clone().map(|stage| stage.partitions as usize).sum();
        CatchUp {
            stages: stages.map(|stage| stage.id).collect(),
            workers: tasks.min(threads_max.max(1)),
            is_over: AtomicBool::new(tasks == 0),
            added,
        }
    }

    pub fn is_under_way(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    pub fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
