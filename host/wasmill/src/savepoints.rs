//! What `run --from-savepoint`, `rewind` and `savepoint` share.

use crate::clock::SystemClock;
use crate::exit::usage;
use crate::project::Project;
use anyhow::{Result, anyhow};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use wasmill_archive::ObjectArchive;
use wasmill_engine::Loader;
use wasmill_formats::time_text;
use wasmill_pipeline::{Location, Pipeline};
use wasmill_runtime::{
    Error, Log, MemoryStore, Parts, Repository, Restoration, StepOutline, Wishes,
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub fn location(text: &str) -> Result<Location> {
    Location::parse(text, Path::new("")).map_err(usage)
}

/// For what may name one savepoint.
pub fn location_and_manifest(given: &str) -> Result<(Location, Option<&str>)> {
    let (folder, manifest) = match given.rsplit_once('/').unwrap_or((".", given)) {
        ("", name) if Repository::is_manifest(name) => ("/", Some(name)),
        (folder, name) if Repository::is_manifest(name) => (folder, Some(name)),
        _ => (given, None),
    };
    Ok((location(folder)?, manifest))
}

pub fn repository(location: &Location) -> wasmill_runtime::Result<Repository> {
    Ok(Repository::new(ObjectArchive::open(location)?))
}

/// For a process that has no state directory.
pub fn unique_name() -> Result<String> {
    Ok(format!("{:016x}", getrandom::u64().map_err(|error| anyhow!("{error}"))?))
}

pub fn parts(log: Arc<dyn Log>, loader: Arc<dyn Loader>) -> Result<Parts> {
    Ok(Parts {
        log,
        clock: SystemClock::shared(),
        loader,
        store: Arc::new(MemoryStore::default()),
        host: unique_name()?,
        threads_max: 1,
        skips_removed_input: false,
        accepts_loss: false,
        cluster: None,
    })
}

/// Logic that does not load is an error only with `apply`, since the savepoint has its own.
pub fn wishes(
    project: &Project,
    pipeline: &Pipeline,
    loader: &dyn Loader,
    apply: bool,
) -> Result<Wishes> {
    let load = |step| match project.load(step, loader) {
        Err(error) if !apply => {
            tracing::warn!("the file's logic of step `{}` does not load: {error:#}", step.name);
            Ok(None)
        }
        loaded => loaded.map(Some),
    };
    let logic = pipeline.steps.iter().map(load).collect::<Result<_>>()?;
    Ok(Wishes { pipeline: pipeline.clone(), logic, apply, starts: Vec::new() })
}

/// Nothing if the step goes on as it is.
pub fn describe(step: &StepOutline) -> Option<String> {
    let logic = step.logic.as_ref().map(|logic| match step.saved_version {
        Some(version) if step.ignores_file => format!(
            "runs the savepoint's logic, {logic} (version {version}), and not the file's, which --apply would run"
        ),
        Some(version) => format!("runs the savepoint's logic, {logic} (version {version})"),
        None => format!("runs the file's logic, {logic}"),
    });
    let moves = step.moves.map(|(from, to)| format!("goes from {from} partition(s) to {to}"));
    let is_new = step.starts_empty.then(|| "is not in the savepoint, and starts empty".to_owned());
    let all: Vec<_> = [is_new, moves, logic].into_iter().flatten().collect();
    (!all.is_empty()).then(|| format!("step `{}` {}", step.name, all.join(", and ")))
}

pub type OpenStore<'a> = dyn FnMut() -> Result<Arc<dyn wasmill_runtime::Store>> + 'a;

/// Seeds a job that has never run, unless a host has done so already. `store` opens this host's, once the savepoint is known to be whole.
pub fn start_from(
    given: &str,
    wishes: &Wishes,
    parts: &Parts,
    store: &mut OpenStore,
    stop: &AtomicBool,
) -> Result<()> {
    let (location, manifest) = location_and_manifest(given)?;
    let open = || Ok((repository(&location)?, manifest.map(str::to_owned)));
    let Some(mut restoration) = Restoration::first(wishes.clone(), given, &open, parts.clone())?
    else {
        tracing::info!("the job has started from that savepoint already, and goes on where it was");
        return Ok(());
    };
    let outline = restoration.outline()?;
    tracing::info!("starting from {}, of {}", outline.savepoint, time_text(outline.at));
    for source in &outline.sources {
        let place = if source.has_saved_offsets {
            "at the savepoint's offsets"
        } else {
            "where --start or the file says"
        };
        tracing::info!("source `{}` begins {place}", source.name);
    }
    outline.steps.iter().filter_map(describe).for_each(|line| tracing::info!("{line}"));
    let progress = |verb: &'static str| {
        let mut logged_at = Instant::now();
        move |done, all| {
            if logged_at.elapsed() > PROGRESS_INTERVAL {
                tracing::info!("{verb} {done} of the savepoint's {all} chunks");
                logged_at = Instant::now();
            }
            let is_stopping = stop.load(Ordering::Relaxed);
            if is_stopping { Err(Error::retry("the host is stopping")) } else { Ok(()) }
        }
    };
    restoration.verify(&mut progress("checked"))?;
    restoration.keep_copy_in(store()?);
    Ok(restoration.carry_out(&mut progress("restored"))?)
}
