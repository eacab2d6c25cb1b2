//! A job on one topology hands over to a **successor** on the next, in the same process. The host, its workers
//! and its services move to that one by one, and keep their clients and their tasks' caches.

use super::Job;
use super::service::Work;
use crate::Result;
use crate::control::{Applied, ClusterMetadata, Subscription};
use crate::log::Positions;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use wasmill_pipeline::{Pipeline, StageId};

/// The pipeline file that a host was started with.
pub trait PipelineFile: Send + Sync {
    /// Of its own [definition](wasmill_pipeline::Definition).
    fn digest(&self) -> &str;

    /// The file's pipeline, or that with another definition. It has no schemas yet.
    fn parse(&self, applied: Option<&Applied>) -> Result<Pipeline>;

    /// Loads them, and registers those of the sinks.
    fn add_schemas(&self, pipeline: Pipeline) -> Result<Pipeline>;
}

#[derive(Default)]
pub(crate) struct Succession {
    /// Ready to run, once its edit is the job's.
    pub prepared: Mutex<Option<Arc<Successor>>>,
    /// The one that has taken over.
    pub taken_over: OnceLock<Arc<Successor>>,
}

pub(crate) struct Successor {
    pub job: Arc<Job>,
    /// The number of its edit.
    pub edit: u32,
    pub subscription: Subscription,
    /// The stages whose tasks can go on with the state that they have open.
    pub lasting_stages: BTreeSet<StageId>,
    /// Of the stores that those gain, all of which are empty.
    pub changelog_ends: Positions,
    /// What follows the global tables that are new with it, until that is a service.
    pub new_globals: Mutex<Option<Box<dyn Work>>>,
}

impl Job {
    pub(crate) fn successor(&self) -> Option<&Arc<Successor>> {
        self.succession.taken_over.get()
    }

    /// The job that runs now: this one, unless an edit has taken effect since.
    pub fn latest(self: &Arc<Self>) -> Arc<Job> {
        self.successor().map_or_else(|| self.clone(), |successor| successor.job.latest())
    }

    /// Whether it will get no further, since it stops or has handed over.
    pub fn is_over(&self) -> bool {
        self.is_stopping() || self.successor().is_some()
    }

    /// One that is to take over at the next assignment.
    pub(crate) fn due_successor(&self, metadata: &ClusterMetadata) -> Option<Arc<Successor>> {
        self.succession.prepared.lock().clone().filter(|it| metadata.edits.is_current(it.edit))
    }

    pub(crate) fn file(&self) -> Option<&dyn PipelineFile> {
        self.parts.cluster.as_ref().map(|cluster| &*cluster.file)
    }

    /// Whether its definition is not the one that this host is to run, or has parts that were dropped for good.
    pub(crate) fn is_behind_edits(&self, metadata: &ClusterMetadata) -> bool {
        let (pipeline, edits) = (&self.topology.pipeline, &metadata.edits);
        let is_other = self.file().is_some_and(|file| {
            let wanted = edits.in_place_of(file.digest()).map_or(file.digest(), |it| &it.digest);
            wanted != pipeline.definition.digest
        });
        is_other || pipeline.identities().any(|(_, it)| edits.dropped.contains(&it.stored))
    }
}
