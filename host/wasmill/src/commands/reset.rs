use crate::cli::Reset;
use crate::clock::SystemClock;
use crate::exit::usage;
use crate::project::Project;
use crate::state_dir::{LogKind, StateDir};
use anyhow::{Result, bail};
use std::sync::Arc;
use wasmill_kafka::KafkaLog;
use wasmill_runtime::JobReset;

const FROM_NOTHING: &str = "Totals, windows and all other state start again from nothing";

pub fn run(arguments: &Reset) -> Result<()> {
    let project = Project::open(&arguments.pipeline)?;
    let name = &project.pipeline.name;
    let path = arguments.state_dir.clone().map_or_else(|| StateDir::default_path(name), Ok)?;
    let state_dir = path.exists().then(|| StateDir::lock(&path, name)).transpose()?;
    let state_dir = state_dir.filter(|state_dir| state_dir.log_kind().is_some());
    let is_embedded = state_dir.as_ref().and_then(StateDir::log_kind) == Some(LogKind::Embedded);
    let reset = match project.kafka(arguments.brokers.as_deref()) {
        // The file may name brokers, but this state was never on them.
        _ if is_embedded && arguments.brokers.is_none() => None,
        Some(settings) => Some(JobReset::find(
            &project.pipeline,
            Arc::new(KafkaLog::connect(settings)?),
            &SystemClock::shared(),
        )?),
        None if arguments.state_dir.is_some() => {
            return Err(usage(format!(
                "{} holds no state of a run on files; for a job on Kafka, add --brokers",
                path.display()
            )));
        }
        None => {
            return Err(usage(
                "say what to reset: --brokers HOST:PORT, or the --state-dir of a run on files",
            ));
        }
    };
    if arguments.to.is_some() && reset.is_none() {
        return Err(usage("--to is for a job on Kafka; a run on files reads what it is given"));
    }
    let mut doomed = Vec::new();
    if let Some(reset) = &reset {
        doomed.push(format!("the offsets of consumer group {}", reset.group));
        doomed.extend(reset.topics.iter().map(|topic| format!("topic {topic}")));
    }
    doomed.extend(state_dir.as_ref().map(|_| format!("the state in {}", path.display())));
    if !arguments.yes {
        confirm(name, &doomed, arguments.to)?;
    }
    reset.iter().try_for_each(JobReset::remove)?;
    state_dir.map(StateDir::empty).transpose()?;
    doomed.iter().try_for_each(|item| super::print(format!("deleted {item}")))?;
    let Some((reset, time)) = reset.zip(arguments.to) else { return Ok(()) };
    reset.start_at(&project.pipeline, &SystemClock::shared(), time.max(0))?;
    super::print(format!("the next run reads its streams from {}", super::time_text(time)))?;
    tracing::warn!("{FROM_NOTHING}; `wasmill rewind` goes back to a savepoint, and keeps them");
    Ok(())
}

fn confirm(name: &str, doomed: &[String], to: Option<i64>) -> Result<()> {
    let mut list: String = doomed.iter().map(|item| format!("  {item}\n")).collect();
    list.extend(to.map(|time| {
        format!(
            "The next run reads from {}. {FROM_NOTHING}.\nTo keep what came before, use `wasmill rewind` in its place.\n",
            super::time_text(time)
        )
    }));
    let question =
        format!("This deletes for good, with all deployed versions:\n{list}Reset `{name}`?");
    if !super::confirm(&question)? {
        bail!("nothing was deleted; answer y, or pass --yes");
    }
    Ok(())
}
