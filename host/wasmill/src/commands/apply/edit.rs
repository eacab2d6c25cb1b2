//! The part of `apply` that changes sources, steps and sinks: it shows the plan, asks, and waits for all hosts.

use crate::cli::Apply;
use crate::commands::deploy::report;
use crate::commands::{confirm, print};
use crate::project::Project;
use anyhow::{Context, Result, bail};
use std::time::{Duration, Instant};
use wasmill_runtime::{
    Action, Applied, COMPONENT_BYTES_MAX, Candidate, Change, Code, Deployed, EditOutline,
    EditProgress,
};
use wasmill_server::{Client, EditRequest, Proposed, Unavailable, Upload};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// For the tasks, once the edit is the job's, and for a host that does not answer.
const WAIT_MAX: Duration = Duration::from_secs(60);

/// Returns whether it has changed the job, which then has the file's logic too. `candidates` are by step.
pub(super) fn carry_out(
    arguments: &Apply,
    project: &Project,
    candidates: &[Candidate],
    client: &Client,
) -> Result<bool> {
    let pipeline = &project.pipeline;
    let steps = || pipeline.steps.iter().map(|it| it.name.clone()).zip(candidates);
    let mut request = EditRequest {
        definition: Applied {
            pipeline: pipeline.definition.text(),
            schemas: project.schema_contents()?,
        },
        digests: steps().filter_map(|(name, it)| Some((name, it.digest()?.to_owned()))).collect(),
        components: Default::default(),
        drop: Default::default(),
        probation_ms: arguments.probation.millis(),
    };
    let outline: EditOutline = patiently(|| client.post_to("edits/plan", &request))?;
    if outline.settings != pipeline.settings_digest {
        super::warn_of_restart("sources, steps and sinks");
    }
    for step in outline.bound_logic.iter().filter(|_| request.probation_ms.is_some()) {
        tracing::warn!(
            "step `{step}` gets no probation, since its old logic may not fit the new sources, steps or sinks; \
             if it does, apply those first and the logic afterwards"
        );
    }
    show(&outline, arguments.json)?;
    request.drop = outline.drops().cloned().collect();
    let dropped = Vec::from_iter(request.drop.iter().map(String::as_str)).join("`, `");
    let question = format!("What `{dropped}` has stored will be deleted for good. Go on?");
    if !request.drop.is_empty() && !arguments.yes && !confirm(&question)? {
        bail!("nothing was changed; answer y, or pass --yes");
    }
    let mut room = COMPONENT_BYTES_MAX;
    for (step, candidate) in steps().filter(|(name, _)| outline.new_logic.contains(name)) {
        let Code::Component { name, bytes } = &candidate.code else { continue };
        room = room.checked_sub(bytes.len()).with_context(|| {
            let limit = COMPONENT_BYTES_MAX >> 20;
            format!("one edit can bring at most {limit} MiB of plugins; apply it in parts")
        })?;
        request.components.insert(step, Upload::new(name.clone(), bytes));
    }
    let Proposed { edit } = patiently(|| client.post_to("edits", &request))?;
    let Some(edit) = edit else { return Ok(false) };
    await_running(client, edit)?;
    for step in patiently(|| client.status())?.steps {
        let changed = outline.new_logic.contains(&step.name);
        let deployed =
            Deployed { step: step.name, version: step.version, logic: step.logic, changed };
        report(&deployed, arguments.json)?;
    }
    Ok(true)
}

/// A host opens its job again now and then, as when an input has grown.
fn patiently<T>(ask: impl Fn() -> Result<T>) -> Result<T> {
    let (began, mut has_told) = (Instant::now(), false);
    loop {
        match ask() {
            Err(error) if error.is::<Unavailable>() && began.elapsed() < WAIT_MAX => {
                if !std::mem::replace(&mut has_told, true) {
                    tracing::info!("{error:#}; trying again for up to {} s", WAIT_MAX.as_secs());
                }
                std::thread::sleep(POLL_INTERVAL * 5)
            }
            outcome => return outcome,
        }
    }
}

/// With `--json`, standard output keeps to its line for each step.
fn show(outline: &EditOutline, as_json: bool) -> Result<()> {
    for Change { action, kind, name, effects, .. } in &outline.changes {
        let verb = match action {
            Action::Add => "add",
            Action::Change => "change",
            Action::Remove => "remove",
        };
        let effects = if effects.is_empty() {
            String::new()
        } else {
            format!(": it {}", effects.join(", and "))
        };
        match format!("{verb} {kind} `{name}`{effects}") {
            line if as_json => tracing::info!("{line}"),
            line => print(line)?,
        }
    }
    Ok(())
}

fn await_running(client: &Client, edit: u32) -> Result<()> {
    let (mut report_at, mut preparing_at) = (Instant::now() + REPORT_INTERVAL, Instant::now());
    loop {
        match client.edit_progress(edit) {
            Ok(EditProgress::Running) => return Ok(()),
            Ok(EditProgress::Recalled { reason }) => bail!("nothing was changed, since {reason}"),
            Ok(EditProgress::Preparing { hosts }) => {
                preparing_at = Instant::now();
                if preparing_at >= report_at {
                    report_at = preparing_at + REPORT_INTERVAL;
                    tracing::info!(
                        "the job runs as it was, until its hosts have loaded the plugins, schemas and global tables; waiting for: {}",
                        if hosts.is_empty() { "the group".into() } else { hosts.join(", ") }
                    );
                }
            }
            _ if preparing_at.elapsed() < WAIT_MAX => {}
            Ok(EditProgress::Starting) => {
                bail!(
                    "the job has the new pipeline, but not all of its tasks run yet; see `wasmill status`"
                )
            }
            Err(error) => return Err(error.context("the edit goes on without this command")),
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
