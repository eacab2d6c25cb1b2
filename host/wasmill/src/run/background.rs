//! The threads beside a job, which no record waits for. They end with the job, or with the process.

use super::watch;
use anyhow::Result;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle, park_timeout, sleep};
use std::time::{Duration, Instant};
use wasmill_pipeline::Pipeline;
use wasmill_runtime::{Activity, DeployFollower, Job, ShadowRunner, Stopper};
use wasmill_sandbox::THREAD_STACK_BYTES;

const IDLE: Duration = Duration::from_millis(10);
/// A shadow may be in a long call, and `--watch` in a build.
const STOP_WAIT_MAX: Duration = Duration::from_millis(250);

/// Dropping it stops the job, and gives the threads a moment to let go of it.
pub struct BackgroundThreads {
    stopper: Stopper,
    threads: Vec<JoinHandle<()>>,
}

pub fn start(job: &Arc<Job>, watched: Option<&Pipeline>) -> Result<BackgroundThreads> {
    let thread = |name: &str| Builder::new().name(name.into()).stack_size(THREAD_STACK_BYTES);
    let mut shadows = ShadowRunner::new(job.clone());
    let mut threads = vec![thread("shadow").spawn(move || {
        while shadows.step() != Activity::Stopped {
            park_timeout(shadows.rest().unwrap_or(IDLE));
        }
    })?];
    let mut deploys = DeployFollower::new(job.clone());
    threads.push(thread("deploys").spawn(move || {
        while deploys.step() != Activity::Stopped {
            park_timeout(IDLE);
        }
    })?);
    if let Some(pipeline) = watched.cloned() {
        let job = job.clone();
        threads.push(thread("watch").spawn(move || watch::run(job, &pipeline))?);
    }
    Ok(BackgroundThreads { stopper: job.stopper(), threads })
}

impl Drop for BackgroundThreads {
    fn drop(&mut self) {
        self.stopper.stop();
        self.threads.iter().for_each(|handle| handle.thread().unpark());
        let began = Instant::now();
        while !self.threads.iter().all(JoinHandle::is_finished) && began.elapsed() < STOP_WAIT_MAX {
            sleep(Duration::from_millis(1));
        }
    }
}
