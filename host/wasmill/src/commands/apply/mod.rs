mod edit;

use super::deploy::{change, report};
use crate::cli::Apply;
use crate::project::Project;
use anyhow::{Context, Result, bail};
use wasmill_runtime::Code;
use wasmill_server::{Client, DeployRequest, Upload};

pub fn run(arguments: &Apply) -> Result<()> {
    let (project, client) = (Project::open(&arguments.pipeline)?, Client::new(&arguments.remote)?);
    let (pipeline, status) = (&project.pipeline, client.status()?);
    if status.name != pipeline.name {
        bail!("that host runs `{}`, not `{}`; pass another --host", status.name, pipeline.name);
    }
    // All are built and checked before anything is changed.
    let candidates = project.load_all(&crate::sandbox::open()?)?;
    match &status.definition {
        Some(live) if live.digest != pipeline.definition.digest || live.is_changing => {
            if edit::carry_out(arguments, &project, &candidates, &client)? {
                return Ok(());
            }
        }
        _ if status.settings == pipeline.settings_digest => {}
        Some(_) => warn_of_restart("sources, steps and sinks"),
        None => warn_of_restart("logic and configs"),
    }
    for (step, candidate) in pipeline.steps.iter().zip(candidates) {
        if !status.steps.iter().any(|live| (&live.name, live.op) == (&step.name, step.op())) {
            tracing::warn!("step `{}` is new, and starts with the next restart", step.name);
            continue;
        }
        let (component, builtin) = match candidate.code {
            Code::Component { name, bytes } => (Some(Upload::new(name, &bytes)), None),
            Code::Builtin(name) => (None, Some(name)),
        };
        let config = step.config.json();
        let request = DeployRequest {
            component,
            builtin,
            config: Some(config.clone()),
            expand: config.to_string().contains("${").then_some(step.config.is_template()),
            shadow: false,
            probation_ms: arguments.probation.millis(),
        };
        let deployed = change(&client, &step.name, "deploy", &request);
        report(
            &deployed.with_context(|| format!("cannot deploy step `{}`", step.name))?,
            arguments.json,
        )?;
    }
    Ok(())
}

fn warn_of_restart(live: &str) {
    tracing::warn!("the file also differs in more than {live}, and those changes need a restart");
}
