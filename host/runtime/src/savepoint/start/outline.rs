//! What a restoration will do, for the user to read first.

use super::Restoration;
use super::layout::saved_stores;
use crate::Result;
use crate::control::Reason;
use crate::job::inputs::{committed_in, own_offsets};
use crate::log::Offsets;
use std::collections::BTreeSet;
use wasmill_pipeline::{Pipeline, unaliased};

pub struct Outline {
    pub savepoint: String,
    pub at: i64,
    pub sources: Vec<SourceOutline>,
    pub steps: Vec<StepOutline>,
}

pub struct SourceOutline {
    pub name: String,
    pub topic: String,
    pub has_saved_offsets: bool,
    /// How many offsets the job has read, and will read again.
    pub reread: i64,
    /// Only the last record of each key may be left of those.
    pub is_compacted: bool,
}

pub struct StepOutline {
    pub name: String,
    /// What will run, unless that stays as it is.
    pub logic: Option<String>,
    /// The version that it had in the savepoint, if that is what will run.
    pub saved_version: Option<u32>,
    /// Whether the file has other logic than that.
    pub ignores_file: bool,
    /// It has state, and the savepoint has none for it.
    pub starts_empty: bool,
    /// From how many partitions to how many, if its keys move.
    pub moves: Option<(u32, u32)>,
}

impl Restoration {
    pub fn outline(&self) -> Result<Outline> {
        let (pipeline, plan, manifest) =
            (&self.layout.pipeline, &self.layout.plan, &self.savepoint.manifest);
        let (edition, seeded) = (self.metadata.editions.current, &self.metadata.imported_offsets);
        let running = Pipeline { edition, ..pipeline.clone() };
        let committed =
            committed_in(own_offsets(&*self.parts.log, &running, None)?, edition, seeded);
        let mut reached: Offsets = seeded.clone();
        reached.extend(committed.into_iter().map(|it| (it.partition, it.offset)));
        let sources = self.starts.iter().map(|start| {
            let source = &pipeline.sources[start.source];
            let spans =
                start.offsets.iter().filter_map(|(it, first)| Some(reached.get(it)? - first));
            SourceOutline {
                name: source.name.clone(),
                topic: unaliased(&source.topic).to_owned(),
                has_saved_offsets: start.has_saved_offsets,
                reread: spans.filter(|&span| span > 0).sum(),
                is_compacted: self.layout.existing[&source.topic].limits.compacted,
            }
        });
        let saved: BTreeSet<_> =
            saved_stores(plan, manifest).map(|it| self.layout.owner_of(it.0)).collect();
        let steps = pipeline.steps.iter().enumerate().map(|(index, step)| {
            let logic = self.logic.iter().find(|it| it.step == index);
            let last = logic.and_then(|it| it.deploys.last());
            let own =
                saved_stores(plan, manifest).filter(|it| self.layout.owner_of(it.0) == step.name);
            let mut counts =
                own.map(|(store, it)| (it.partitions.len() as u32, plan.store_partitions(store)));
            StepOutline {
                name: step.name.clone(),
                logic: last.map(|deploy| deploy.build.name()),
                saved_version: last.and_then(|deploy| match deploy.reason {
                    Reason::Savepoint { version, .. } => Some(version),
                    _ => None,
                }),
                ignores_file: logic.is_some_and(|it| it.ignores_file),
                starts_empty: step.holds_state() && !saved.contains(&*step.name),
                moves: counts.find(|(from, to)| from != to),
            }
        });
        let (savepoint, at) = (self.savepoint.name(), self.savepoint.at());
        Ok(Outline { savepoint, at, sources: sources.collect(), steps: steps.collect() })
    }
}
