//! The commands that change a running step's version.

use super::{parse_config, print};
use crate::cli::{Deploy, OnStep, Promote, Rollback};
use crate::plugin_build;
use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::time::Duration;
use wasmill_runtime::Deployed;
use wasmill_server::{Client, DeployRequest, Postponed, PromoteRequest, Upload};

const SWEEP_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(arguments: &Deploy) -> Result<()> {
    let client = Client::new(&arguments.remote)?;
    let config = parse_config(arguments.config.as_deref())?;
    let component = arguments.plugin.as_deref().map(plugin_build::component).transpose()?;
    let request = DeployRequest {
        component: component.map(|built| Upload::new(built.name, &built.bytes)),
        builtin: None,
        config,
        expand: None,
        shadow: arguments.shadow,
        probation_ms: arguments.probation.millis(),
    };
    let deployed = change(&client, &arguments.step, "deploy", &request).with_context(|| {
        match &arguments.plugin {
            Some(path) => format!("cannot deploy {}", path.display()),
            None => "cannot deploy the config".into(),
        }
    })?;
    let Deployed { step, version, logic, changed } = &deployed;
    if arguments.shadow && *changed && !arguments.json {
        return print(format!(
            "step `{step}` still runs version {version}, with {logic} as its shadow; see `wasmill status`, \
             then `wasmill promote {step}` or `wasmill discard {step}`"
        ));
    }
    report(&deployed, arguments.json)
}

pub fn promote(Promote { on, probation }: &Promote) -> Result<()> {
    let request = PromoteRequest { shadow: None, probation_ms: probation.millis() };
    report(&change(&Client::new(&on.remote)?, &on.step, "promote", &request)?, on.json)
}

pub fn roll_back(Rollback { on, version }: &Rollback) -> Result<()> {
    let action = version.map_or("rollback".into(), |version| format!("rollback?version={version}"));
    let deployed = change(&Client::new(&on.remote)?, &on.step, &action, &());
    report(&deployed.context("cannot roll back")?, on.json)
}

pub fn discard(on: &OnStep) -> Result<()> {
    let dropped: Deployed = Client::new(&on.remote)?.post(&on.step, "discard", &())?;
    print(match on.json {
        true => serde_json::to_string(&dropped)?,
        false => format!("step `{}` no longer has {} as its shadow", dropped.step, dropped.logic),
    })
}

/// Makes the request, and again after any sweep that it has to wait for.
pub(super) fn change(
    client: &Client,
    step: &str,
    action: &str,
    request: &impl Serialize,
) -> Result<Deployed> {
    loop {
        match client.post(step, action, request) {
            Err(error) if error.is::<Postponed>() => tracing::info!("{error}; waiting"),
            outcome => return outcome,
        }
        while let Some(sweep) =
            client.status()?.steps.into_iter().find(|it| it.name == step).and_then(|it| it.sweep)
        {
            if let Some(failure) = sweep.failure {
                bail!(
                    "the sweep has stopped: {failure}; deploy a plugin whose migration handles that, or roll back"
                );
            }
            std::thread::sleep(SWEEP_POLL_INTERVAL);
        }
    }
}

pub(super) fn report(deployed: &Deployed, as_json: bool) -> Result<()> {
    let Deployed { step, version, logic, changed } = deployed;
    print(match (as_json, changed) {
        (true, _) => serde_json::to_string(deployed)?,
        (false, true) => format!("step `{step}` now runs version {version} ({logic})"),
        (false, false) => {
            format!("step `{step}` already runs this, as version {version} ({logic})")
        }
    })
}
