//! The routes that tell of the job.

use crate::Subject;
use crate::answers::{Answer, Live, blocking, step_named};
use crate::api::Api;
use crate::rejection::Rejection;
use axum::Json;
use axum::extract::{Path, Query, State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use wasmill_runtime::report::Status;
use wasmill_runtime::{Error, History, IncidentFile};

pub async fn description(State(api): State<Arc<Api>>) -> Json<Value> {
    Json(api.description.clone())
}

pub async fn live(State(api): State<Arc<Api>>) -> Result<(), Rejection> {
    match &api.subject {
        Subject::Host { vitals, .. } => {
            vitals.stall().map_or(Ok(()), |it| Err(Error::retry(it).into()))
        }
        Subject::Job(_) | Subject::Lab(_) => Ok(()),
    }
}

pub async fn ready(Live(job): Live) -> Result<(), Rejection> {
    // It needs no token, so the details are left to the status.
    let cause = match () {
        () if job.statuses().is_settled() => return Ok(()),
        () if job.tasks().iter().any(|task| task.stoppage().is_some()) => {
            "a task is stopped; `wasmill status` says why"
        }
        () if job.statuses().host_status().troubles.is_empty() => {
            "tasks are moving or being restored"
        }
        () => "this host's tasks cannot start; `wasmill status` says what they wait for",
    };
    Err(Error::retry(cause).into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusRequest {
    /// For this host alone.
    #[serde(default)]
    local: bool,
}

pub async fn status(Live(job): Live, Query(request): Query<StatusRequest>) -> Answer<Status> {
    blocking(move || {
        Ok(if request.local { job.statuses().local_status() } else { job.statuses().status() })
    })
    .await
}

pub async fn history(Live(job): Live, Path(step): Path<String>) -> Answer<History> {
    blocking(move || Ok(job.deploys().history(step_named(&job, &step)?)?)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IncidentRequest {
    /// By default one that is paused, or else the last to fail.
    partition: Option<u32>,
}

pub async fn incident(
    Live(job): Live,
    Path(step): Path<String>,
    Query(request): Query<IncidentRequest>,
) -> Answer<IncidentFile> {
    blocking(move || Ok(job.admin().incident(step_named(&job, &step)?, request.partition)?)).await
}
