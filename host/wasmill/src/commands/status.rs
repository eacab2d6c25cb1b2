use super::{print, table};
use crate::cli;
use crate::http::Client;
use crate::run::summary;
use anyhow::Result;
use wasmill_runtime::status::{InputStatus, Phase, Status, StepStatus, TaskStatus};

pub fn run(arguments: &cli::Status) -> Result<()> {
    let status = Client::new(&arguments.remote)?.status()?;
    if arguments.json {
        return print(serde_json::to_string(&status)?);
    }
    let Status { name, host, guarantee, generation, records, steps, tasks, .. } = status;
    let group = generation.map_or("rebalancing".into(), |number| format!("generation {number}"));
    print(format!("{name} on host {host}: {guarantee}, {group}\n{}\n", summary(records)))?;
    print(
        table(["STEP", "OP", "VERSION", "LOGIC", "CONFIG"], steps.into_iter().map(step_row)) + "\n",
    )?;
    print(table(
        ["TASK", "THREAD", "STATE", "OFFSET", "LAG", "EVENT TIME"],
        tasks.iter().map(task_row),
    ))?;
    for notice in crate::run::notices(&tasks) {
        print(format!("\n{notice}"))?;
    }
    for TaskStatus { stage, partition, error, .. } in &tasks {
        if let Some(fault) = error {
            print(format!("\ntask {stage}/{partition} is paused: {fault}"))?;
        }
    }
    Ok(())
}

fn step_row(step: StepStatus) -> [String; 5] {
    let digest = step.digest.map(|digest| format!(" ({digest:.8})")).unwrap_or_default();
    let config = wasmill_formats::excerpt(&step.config.to_string());
    [step.name, step.op.to_string(), step.version.to_string(), step.logic + &digest, config]
}

fn task_row(task: &TaskStatus) -> [String; 6] {
    let state = match task.phase {
        Phase::Starting => "starting".into(),
        Phase::Restoring => format!(
            "restoring {}%",
            task.restore.offsets_done * 100 / task.restore.offsets_total.max(1)
        ),
        Phase::Running => "running".into(),
        Phase::Paused => "paused".into(),
    };
    let shown = |number: Option<i64>| number.map_or("-".into(), |number| number.to_string());
    let offsets: Vec<_> = task.inputs.iter().map(|input| shown(input.offset)).collect();
    let lag = shown(task.inputs.iter().map(|input| input.lag).sum());
    [
        format!("{}/{}", task.stage, task.partition),
        task.worker.to_string(),
        state,
        offsets.join(", "),
        lag,
        task.inputs.iter().filter_map(clock_text).collect::<Vec<_>>().join(", "),
    ]
}

fn clock_text(input: &InputStatus) -> Option<String> {
    let time = jiff::Timestamp::from_millisecond(input.event_time?)
        .ok()
        .filter(|time| time.as_millisecond() >= 0);
    let time = time.map_or("none yet".into(), |time| time.to_string());
    Some(match &input.held_by {
        _ if input.quiet => format!("{time} (quiet)"),
        Some(task) => format!("{time} (held by {task})"),
        None => time,
    })
}
