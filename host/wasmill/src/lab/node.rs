//! The lab's one host: the runtime as it runs on Kafka, stepped from the lab's thread.

use super::disk::Disk;
use crate::clock::SystemClock;
use crate::run::background::{self, BackgroundThreads};
use anyhow::Result;
use std::path::Path;
use std::sync::Arc;
use wasmill_engine::Loader;
use wasmill_pipeline::Pipeline;
use wasmill_runtime::{Candidate, Code, Driver, Job, Log, Parts, TopicValidation, store_memory};

/// Dropping it is a crash: nothing is committed, and nothing more is stored.
pub struct Node {
    pub job: Arc<Job>,
    disk: Arc<Disk>,
    driver: Driver,
    _background: BackgroundThreads,
}

impl Node {
    /// `first` is the logic to run if the log knows of none.
    pub fn start(
        pipeline: &Pipeline,
        log: Arc<dyn Log>,
        loader: Arc<dyn Loader>,
        folder: &Path,
        first: Code,
    ) -> Result<Node> {
        let clock = SystemClock::shared();
        let validation = TopicValidation::run(pipeline.clone(), &log, &clock, false)?;
        let step = &pipeline.steps[0];
        let first = (!validation.has_history(0))
            .then(|| Candidate::load(first, step.config.clone(), step, &*loader));
        let disk = Arc::new(Disk::open(folder, store_memory(pipeline.memory))?);
        let parts = Parts {
            log,
            store: disk.clone(),
            clock,
            loader,
            host: "lab-node".into(),
            threads_max: 1,
            skips_removed_input: false,
            accepts_loss: false,
            cluster: None,
        };
        let job = Job::open(validation, parts)?;
        if let Some(first) = first.transpose()? {
            job.deploys().adopt(0, first, false)?;
        }
        let driver = Driver::start(job.clone())?;
        Ok(Node { _background: background::start(&job, None)?, job, disk, driver })
    }

    pub fn step(&mut self) -> Result<()> {
        Ok(self.driver.step()?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.disk.switch_off();
    }
}
