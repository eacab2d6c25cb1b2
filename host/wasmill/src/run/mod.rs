//! `wasmill run`, on Kafka or on files.

pub mod background;
pub mod files;
mod kafka;
mod monitor;
mod threads;
mod watch;

pub use monitor::{notices, remedy};

use crate::cli::Run;
use crate::project::Project;
use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use wasmill_engine::Tally;

pub fn run(arguments: &Run) -> Result<()> {
    let project = Project::open(&arguments.pipeline)?;
    crate::allocator::fit_to(project.pipeline.memory);
    if arguments.reads_files() {
        files::run(arguments, &project)
    } else {
        kafka::run(arguments, &project)
    }
}

/// A flag that the first SIGTERM or SIGINT sets. A second one ends the process, which is safe too.
pub fn stop_signal() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        (signal_hook::flag::register_conditional_shutdown(signal, 1, flag.clone()))
            .and_then(|_| signal_hook::flag::register(signal, flag.clone()))
            .context("cannot handle signals")?;
    }
    Ok(flag)
}

pub fn summary(tally: Tally) -> String {
    let Tally { read, written, late, skipped, dead_lettered, dropped, partly_late, missed } = tally;
    let mut summary = format!("{read} read, {written} written, {late} late, {skipped} skipped");
    if dead_lettered > 0 {
        summary += &format!(", {dead_lettered} dead-lettered");
    }
    if dropped > 0 {
        summary += &format!(", {dropped} dropped for having no key or no value");
    }
    if partly_late > 0 {
        summary += &format!(", {partly_late} too late for some of their windows");
    }
    if missed > 0 {
        summary += &format!(", {missed} lookup(s) found no row");
    }
    summary
}
