//! `run --watch`. It polls, which also works on mounted and shared folders.

use crate::plugin_build::{self, Component};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use walkdir::DirEntry;
use wasmill_pipeline::{LogicSource, Pipeline};
use wasmill_runtime::{Code, Error, ErrorKind, Job, Manner};

const INTERVAL: Duration = Duration::from_millis(100);

type Stamps = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

struct Watched<'a> {
    step: &'a str,
    path: &'a Path,
    built: Stamps,
    last_seen: Stamps,
}

/// `pipeline` is the host's own file. An applied one must not choose what is built here.
pub fn run(mut job: Arc<Job>, pipeline: &Pipeline) {
    let mut all: Vec<_> = (pipeline.steps.iter())
        .filter_map(|spec| match &spec.logic {
            LogicSource::Plugin(path) => {
                Some(Watched { step: &spec.name, path, built: stamps(path), last_seen: Vec::new() })
            }
            LogicSource::Builtin(_) => None,
        })
        .collect();
    tracing::info!("watching {} plugin(s)", all.len());
    while !job.is_stopping() {
        std::thread::sleep(INTERVAL);
        job = job.latest();
        for watched in &mut all {
            let now = stamps(watched.path);
            // Not while files are still being written.
            if std::mem::replace(&mut watched.last_seen, now.clone()) == now && now != watched.built
            {
                watched.built = now;
                if let Err(error) = swap(&job, watched) {
                    tracing::error!("step `{}` keeps its version: {error:#}", watched.step);
                }
            }
        }
    }
}

fn swap(job: &Job, watched: &Watched) -> Result<()> {
    let Component { name, bytes } = plugin_build::component(watched.path)?;
    let step = job.topology.pipeline.step_named(watched.step).map_err(anyhow::Error::msg)?;
    let deploy = || {
        job.deploys().deploy(
            step,
            Some(Code::Component { name: name.clone(), bytes: bytes.clone() }),
            None,
            Manner::Live,
        )
    };
    loop {
        match deploy() {
            // A later edit supersedes this one.
            Err(error @ Error { kind: ErrorKind::Postponed, .. })
                if stamps(watched.path) == watched.built =>
            {
                tracing::info!("{error}");
                std::thread::sleep(INTERVAL * 20);
            }
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}

fn stamps(path: &Path) -> Stamps {
    let stamp = |entry: DirEntry| {
        let stamp =
            entry.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        (entry.into_path(), stamp)
    };
    plugin_build::source_files(path).map(stamp).collect()
}
