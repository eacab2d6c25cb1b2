use super::{logic_text, print, table, time_text};
use crate::cli;
use crate::run::{remedy, summary};
use anyhow::Result;
use wasmill_engine::backtrace_text;
use wasmill_formats::excerpt;
use wasmill_runtime::report::{
    Fallback, HostStatus, InputStatus, Phase, StandbyStatus, Status, StepStatus, SweepStatus,
    TaskStatus,
};
use wasmill_runtime::{Role, ShadowStatus};
use wasmill_server::Client;

pub fn run(arguments: &cli::Status) -> Result<()> {
    let status = Client::new(&arguments.remote)?.status()?;
    if arguments.json {
        return print(serde_json::to_string(&status)?);
    }
    let Status { name, host, guarantee, generation, records, hosts, steps, tasks, .. } = status;
    let group = generation.map_or("rebalancing".into(), |number| format!("generation {number}"));
    print(format!("{name} through host {host}: {guarantee}, {group}\n{}\n", summary(records)))?;
    if hosts.len() > 1 {
        let rows = hosts.iter().map(|host| host_row(host, &tasks));
        print(table(["HOST", "URL", "ROLE", "THREADS", "TASKS", "STANDBYS"], rows) + "\n")?;
    }
    print(table(["STEP", "OP", "VERSION", "LOGIC", "CONFIG"], steps.iter().map(step_row)) + "\n")?;
    print(table(
        ["TASK", "HOST/THREAD", "STATE", "OFFSET", "LAG (OFFSETS)", "EVENT TIME"],
        tasks.iter().map(task_row),
    ))?;
    if let held @ 1.. = tasks.iter().map(|task| task.held).sum::<u64>() {
        print(format!(
            "\n{held} record(s) have been read, and wait in steps for a service or for their turn"
        ))?;
    }
    for StepStatus { name, probation_until, fallback, sweep, shadow, .. } in &steps {
        let fallback = fallback.as_ref().map(|Fallback { at, to, fault }| {
            format!("fell back to the logic of version {to} at {}, since {fault}", time_text(*at))
        });
        let probation =
            probation_until.map(|until| format!("is on probation until {}", time_text(until)));
        let notes =
            [probation, fallback, sweep.as_ref().map(sweep_text), shadow.as_ref().map(shadow_text)];
        notes.iter().flatten().try_for_each(|note| print(format!("\nstep `{name}` {note}")))?;
    }
    for HostStatus { host, error, troubles, .. } in &hosts {
        troubles.iter().try_for_each(|trouble| print(format!("\nhost {host}: {trouble}")))?;
        error.iter().try_for_each(|error| {
            print(format!("\nthe tasks of host {host} are not shown: {error}"))
        })?;
    }
    for notice in crate::run::notices(&tasks) {
        print(format!("\n{notice}"))?;
    }
    for TaskStatus { stage, partition, error, .. } in &tasks {
        if let Some(fault) = error {
            let (backtrace, help) = (backtrace_text(&fault.backtrace), remedy(fault, *partition));
            print(format!(
                "\ntask {stage}/{partition} is paused: {fault}{backtrace}\n  help: {help}"
            ))?;
        }
    }
    Ok(())
}

fn host_row(host: &HostStatus, tasks: &[TaskStatus]) -> [String; 6] {
    let role = match host.role {
        _ if host.error.is_some() => "no answer",
        Some(Role::Working) => "working",
        Some(Role::Leaving) => "handing over",
        Some(Role::Waiting) => "waiting, with another pipeline",
        Some(Role::Unknown) | None => "joining",
    };
    let count = |is_counted: fn(&StandbyStatus) -> bool| {
        host.standbys.iter().filter(|it| is_counted(it)).count()
    };
    let mut standbys = count(|standby| !standby.warming).to_string();
    for (count, what) in [
        (count(|standby| standby.warming), "moving here"),
        (count(|standby| standby.staleness_ms.is_none()), "catching up"),
    ] {
        standbys.extend((count > 0).then(|| format!(", {count} {what}")));
    }
    let stalest = host.standbys.iter().filter_map(|standby| standby.staleness_ms).max();
    standbys.extend(stalest.map(|millis| format!(", up to {millis} ms stale")));
    let own = tasks.iter().filter(|task| task.host == host.host).count();
    [
        host.host.clone(),
        host.url.clone().unwrap_or_default(),
        role.into(),
        host.threads.to_string(),
        own.to_string(),
        standbys,
    ]
}

fn step_row(step: &StepStatus) -> [String; 5] {
    let (logic, config) =
        (logic_text(&step.logic, step.digest.as_deref()), excerpt(&step.config.to_string()));
    [step.name.clone(), step.op.to_string(), step.version.to_string(), logic, config]
}

fn sweep_text(
    SweepStatus { from, to, partitions, partitions_done, migrated, failure, .. }: &SweepStatus,
) -> String {
    let mut text = format!(
        "is sweeping state version {from} to {to}: {partitions_done} of {partitions} partition(s) done, {migrated} value(s) migrated"
    );
    text.extend(failure.as_ref().map(|failure| {
        format!("\n  stopped: {failure}\n  help: deploy a plugin whose migration handles that, or roll back")
    }));
    text
}

fn shadow_text(shadow: &ShadowStatus) -> String {
    let ShadowStatus { batches, batches_skipped, results, differing, errors, .. } = shadow;
    let mut text = format!(
        "has the shadow {} {}\n  {differing} of {results} result(s) differ, in {batches} batch(es); \
         {batches_skipped} batch(es) skipped\n  {errors} error(s)",
        logic_text(&shadow.logic, shadow.digest.as_deref()),
        excerpt(&shadow.config.to_string()),
    );
    text.extend(shadow.last_error.as_ref().map(|error| format!(", the last: {error}")));
    text.extend(
        shadow.relative_cpu.map(|ratio| format!("\n  {ratio:.2} times the live version's CPU")),
    );
    if !shadow.differences.is_empty() {
        let rows = shadow
            .differences
            .iter()
            .map(|it| [&it.key, &it.input, &it.live, &it.shadow].map(|text| excerpt(text)));
        text.extend(
            table(["KEY", "INPUT", "LIVE", "SHADOW"], rows)
                .lines()
                .map(|line| format!("\n  {line}")),
        );
    }
    text
}

fn task_row(task: &TaskStatus) -> [String; 6] {
    let state = match task.phase {
        Phase::Starting => "starting".into(),
        Phase::Restoring => format!(
            "restoring {}%",
            task.restore.offsets_read * 100 / task.restore.offsets_total.max(1)
        ),
        Phase::Running => "running".into(),
        Phase::Paused => "paused".into(),
        Phase::Stopped => "stopped".into(),
    };
    let shown = |number: Option<i64>| number.map_or("-".into(), |number| number.to_string());
    let offsets: Vec<_> = task.inputs.iter().map(|input| shown(input.offset)).collect();
    let lag = shown(task.inputs.iter().map(|input| input.lag).sum());
    [
        format!("{}/{}", task.stage, task.partition),
        format!("{}/{}", task.host, task.worker),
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
        Some(task) if input.quiet => format!("{time} (held by {task}, which is quiet)"),
        Some(task) => format!("{time} (held by {task})"),
        None if input.quiet => format!("{time} (quiet)"),
        None => time,
    })
}
