//! The commands for a record that has failed.

use super::print;
use crate::cli::{Incident, Skip};
use anyhow::{Context, Result};
use wasmill_engine::SkipOutcome;
use wasmill_runtime::{IncidentFile, Passed};
use wasmill_server::{Client, SkipRequest};

pub fn save(arguments: &Incident) -> Result<()> {
    let query = [("partition", arguments.partition.map(|partition| partition.to_string()))];
    let file: IncidentFile =
        Client::new(&arguments.remote)?.get(&arguments.step, "incident", query)?;
    let json = serde_json::to_string_pretty(&file)?;
    let Some(path) = &arguments.output else { return print(json) };
    std::fs::write(path, json + "\n")
        .with_context(|| format!("cannot write {}", path.display()))?;
    let (fault, path) = (&file.incident.fault, path.display());
    tracing::info!(
        "saved: {fault}\n  help: replay it with `wasmill test PLUGIN --incident {path}`"
    );
    Ok(())
}

pub fn skip(arguments: &Skip) -> Result<()> {
    let request = SkipRequest {
        partition: arguments.partition,
        offset: None,
        id: None,
        dead_letter: arguments.dead_letter,
    };
    let Passed { fault, outcome, next } =
        Client::new(&arguments.remote)?.post(&arguments.step, "skip", &request)?;
    let verdict = match outcome {
        SkipOutcome::Skipped => "skipped",
        SkipOutcome::DeadLettered => "dead-lettered",
        SkipOutcome::Processed => "processed, since it did not fail again",
        _ if arguments.dead_letter => "to be dead-lettered once the task is past its next failure",
        _ => "to be skipped once the task is past its next failure",
    };
    print(format!("{verdict}: {fault}"))?;
    next.inspect(|next| tracing::warn!("the task is now paused on another record: {next}"));
    Ok(())
}
