//! Opens a job on topics that have been validated.

use super::provision::TopicValidation;
use crate::job::Ids;
use crate::{Job, Parts, Result};
use std::sync::Arc;

impl Job {
    /// Creates the internal topics. Each step then needs a version: see [`Deploys::adopt`](crate::Deploys::adopt).
    pub fn open(validation: TopicValidation, parts: Parts) -> Result<Arc<Job>> {
        let ids = Ids::default();
        let (topology, control, watch) =
            validation.provision(&parts.log, &parts.clock, || ids.next(&parts))?;
        Job::new(topology, parts, control, watch, ids)
    }

    /// The same job on its new plan, with the versions that it had. Call once its host and its
    /// workers have been dropped.
    pub fn reopen(&self) -> Result<Arc<Job>> {
        let (pipeline, parts) = (self.topology.pipeline.clone(), self.parts.clone());
        Job::open(TopicValidation::run(pipeline, &parts.log, &parts.clock, false)?, parts)
    }
}
