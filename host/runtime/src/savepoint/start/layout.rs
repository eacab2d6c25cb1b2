//! The plan of the edition that a savepoint goes into. Its stores must mean what the saved ones did, and may have
//! other partitions.

use super::inputs::SourceStart;
use crate::control::ClusterMetadata;
use crate::control::roster::Roster;
use crate::log::{Partition, TopicInfo};
use crate::roster::Inspection;
use crate::savepoint::manifest::{Manifest, SavedRepartition, SavedStore};
use crate::topics::provision::{difference, keep_stored_graces};
use crate::{Error, Log, Parts, Result, homes};
use std::collections::BTreeMap;
use wasmill_formats::Partitioners;
use wasmill_pipeline::{Homes, Partitioning, PhysicalPlan, Pipeline, Shape, TopicId};

/// What a store's shape says of where its entries are, and not of what they mean.
const PLACEMENT: [&str; 4] = ["partitions", "repartitioned", "topic", "topic id"];

#[derive(Clone)]
pub(super) struct Layout {
    /// With its stored names and its edition.
    pub pipeline: Pipeline,
    pub plan: PhysicalPlan,
    /// The sources' and the sinks' topics.
    pub existing: BTreeMap<String, TopicInfo>,
    pub homes: Homes,
}

impl Layout {
    pub fn plan(
        mut pipeline: Pipeline,
        manifest: &Manifest,
        existing: BTreeMap<String, TopicInfo>,
        starts: &[SourceStart],
        log: &dyn Log,
    ) -> Result<Layout> {
        let count = |topic: &str| existing.get(topic).map_or(1, |info| info.partitions);
        let mut plan = PhysicalPlan::new(&pipeline, Partitioning::Counts(&count));
        let shapes =
            manifest.stores.iter().map(|it| (pipeline.changelog_topic(&it.name), &it.shape));
        let shapes: BTreeMap<_, _> = shapes.collect();
        if pipeline.keep_stored_keying(&plan, |topic| shapes.get(topic).copied()) {
            plan = plan.replan(&pipeline, Homes::default());
        }
        let mut unread = ClusterMetadata::default();
        unread.imported_offsets = starts.iter().flat_map(|it| it.offsets.clone()).collect();
        let mut homes = homes::find(&pipeline, &plan, &unread, log)?;
        for (store, saved) in saved_stores(&plan, manifest) {
            let home = saved
                .home
                .filter(|_| saved.partitions.len() == plan.store_partitions(store) as usize);
            homes.stores.extend(home.map(|home| (plan.name_in_homes(store).to_owned(), home.fits)));
        }
        // The state that a repartition topic's reader has left needs such a reader.
        let moved =
            |it: &SavedRepartition| format!("{}{}", pipeline.changelog_topic(&it.store), it.side);
        let is_optional = |it: &&SavedRepartition| successor(&pipeline, &plan, it).is_none();
        homes.moved.extend(manifest.repartitions.iter().filter(is_optional).map(moved));
        let free = plan.replan(&pipeline, homes.clone());
        for (store, saved) in saved_stores(&free, manifest) {
            let stays = free.leaves_keys_in_place(store, saved.partitions.len() as u32, saved.home);
            // Each key goes where one partitioner puts it, so no other can be relied on afterwards.
            if let Some(home) = free.stores[store].home.filter(|_| !stays) {
                let fits = Partitioners::only(home.fits.preferred());
                homes.stores.insert(free.name_in_homes(store).to_owned(), fits);
            }
        }
        let mut plan = plan.replan(&pipeline, homes.clone());
        keep_stored_graces(&mut pipeline, &mut plan, |topic| shapes.get(topic).copied());
        let layout = Layout { pipeline, plan, existing, homes };
        layout.check_shapes(manifest).map(|()| layout)
    }

    fn check_shapes(&self, manifest: &Manifest) -> Result<()> {
        let meaning = |shape: &Shape| {
            let mut shape = shape.clone();
            shape.retain(|key, _| !PLACEMENT.contains(&&**key));
            shape
        };
        for (store, saved) in saved_stores(&self.plan, manifest) {
            let wanted = meaning(&self.plan.stores[store].shape);
            let mut rows = manifest.repartitions.iter().filter(|it| it.store == saved.name);
            let loses_rows = rows.any(|it| self.successor(it).is_none());
            let lost =
                loses_rows.then(|| "one of its inputs is no longer repartitioned".to_owned());
            if let Some(difference) = difference(&meaning(&saved.shape), &wanted).or(lost) {
                return Err(Error::refused(format!(
                    "the pipeline does not fit the savepoint's state of `{}`: {difference}. Undo the change, or give \
                     that step a new name and fresh = true to start it empty",
                    self.owner_of(store)
                )));
            }
        }
        Ok(())
    }

    /// The source or step that has this store, as the file calls it.
    pub fn owner_of(&self, store: usize) -> &str {
        let mut nodes = self.plan.stages.iter().flat_map(|stage| &stage.nodes);
        nodes.find(|it| it.store == Some(store)).map_or("", |it| self.pipeline.name_of(it.work))
    }

    pub fn successor(&self, saved: &SavedRepartition) -> Option<TopicId> {
        successor(&self.pipeline, &self.plan, saved)
    }

    /// The roster with this file in it, unless the file's edits would make the saved state wrong.
    pub fn enter(
        &self,
        roster: &Roster,
        manifest: &Manifest,
        metadata: &ClusterMetadata,
        Parts { log, clock, .. }: &Parts,
    ) -> Result<Roster> {
        let offsets = manifest.sources.iter().flat_map(|source| {
            let positions = source.positions.iter().zip(0..);
            positions.map(|(it, index)| (Partition::new(&source.topic, index), it.offset))
        });
        let Layout { pipeline, plan, existing, .. } = self;
        let inspection =
            Inspection { pipeline, plan, existing, metadata, log: &**log, clock: &**clock };
        inspection.check_saved(&roster.without_absent_state(), &offsets.collect())?;
        Ok(roster.entered_by(pipeline))
    }
}

/// The plan's stores that the savepoint has.
pub(super) fn saved_stores<'a>(
    plan: &'a PhysicalPlan,
    manifest: &'a Manifest,
) -> impl Iterator<Item = (usize, &'a SavedStore)> {
    plan.stores
        .iter()
        .enumerate()
        .filter_map(|(index, it)| Some((index, manifest.store(&it.name)?)))
}

fn successor(
    pipeline: &Pipeline,
    plan: &PhysicalPlan,
    saved: &SavedRepartition,
) -> Option<TopicId> {
    let name = pipeline.repartition_topic(&format!("{}{}", saved.reader, saved.side));
    plan.topic_ids().find(|&id| plan.topic(id).name == name)
}
