//! The routes that change a job. Each answers once its change has been committed on every host.

use crate::answers::{Answer, Live, blocking, from_base64, step_named};
use crate::rejection::Rejection;
use crate::{DeployRequest, PromoteRequest, SkipRequest};
use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::printable;
use wasmill_pipeline::{Config, OnError};
use wasmill_runtime::{Code, Deployed, Error, Job, Manner, Passed, Result, Skip};

const WAIT_MAX: Duration = Duration::from_secs(60);

pub(crate) fn wait_for<T>(
    job: &Job,
    otherwise: String,
    mut poll: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let why = match poll() {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => "see `wasmill status`".into(),
            // A host that has died stays in the assignment until its session ends.
            Err(error) if error.kind == wasmill_runtime::ErrorKind::Retry => error.message,
            Err(error) => return Err(error),
        };
        if began.elapsed() > WAIT_MAX || job.is_over() {
            return Err(Error::retry(format!("{otherwise}; {why}")));
        }
        std::thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(500)),
        );
    }
}

async fn change(
    job: Arc<Job>,
    step: String,
    make: impl FnOnce(&Job, usize) -> Result<Deployed> + Send + 'static,
) -> Answer<Deployed> {
    blocking(move || {
        let index = step_named(&job, &step)?;
        let deployed = make(&job, index)?;
        let version = deployed.version;
        let otherwise = format!("version {version} is recorded, and each task takes it as soon as it can, but not all have yet");
        wait_for(&job, otherwise, || Ok(job.deploys().is_live(index, version)?.then_some(())))?;
        Ok(deployed)
    })
    .await
}

pub(crate) fn on_probation(millis: Option<u64>) -> Manner {
    millis.map_or(Manner::Live, |millis| Manner::OnProbation(Duration::from_millis(millis)))
}

pub async fn deploy(
    Live(job): Live,
    Path(step): Path<String>,
    Json(request): Json<DeployRequest>,
) -> Answer<Deployed> {
    let DeployRequest { component, builtin, config, expand, shadow, probation_ms } = request;
    if (component.is_some() && builtin.is_some()) || (shadow && probation_ms.is_some()) {
        let message = "give a component or a built-in, and a shadow or a probation, but not both";
        return Err(Rejection(StatusCode::BAD_REQUEST, message.into()));
    }
    let decode = move || {
        let (name, base64) =
            component.map(|upload| (printable(&upload.name), upload.base64)).unzip();
        let component = name.zip(from_base64("the component", base64)?);
        Ok(component
            .map(|(name, bytes)| Code::Component { name, bytes })
            .or(builtin.map(Code::Builtin)))
    };
    let Json(code) = blocking(decode).await?;
    let manner = if shadow { Manner::Shadow } else { on_probation(probation_ms) };
    change(job, step, move |job, step| {
        let config = config.map(|json| match expand {
            Some(true) => Config::written(json),
            Some(false) => Config::Literal(json),
            None => job.topology.pipeline.steps[step].config.replaced_by(json),
        });
        job.deploys().deploy(step, code, config, manner)
    })
    .await
}

pub async fn promote(
    Live(job): Live,
    Path(step): Path<String>,
    Json(request): Json<PromoteRequest>,
) -> Answer<Deployed> {
    change(job, step, move |job, step| {
        job.deploys().promote(step, request.shadow.as_deref(), on_probation(request.probation_ms))
    })
    .await
}

pub async fn discard(Live(job): Live, Path(step): Path<String>) -> Answer<Deployed> {
    change(job, step, |job, step| job.deploys().discard(step)).await
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RollbackRequest {
    /// The version to take back. It is refused unless that is the live one.
    version: Option<u32>,
}

pub async fn roll_back(
    Live(job): Live,
    Path(step): Path<String>,
    Query(request): Query<RollbackRequest>,
) -> Answer<Deployed> {
    change(job, step, move |job, step| job.deploys().roll_back(step, request.version)).await
}

pub async fn skip(
    Live(job): Live,
    Path(name): Path<String>,
    Json(request): Json<SkipRequest>,
) -> Answer<Passed> {
    blocking(move || {
        let SkipRequest { partition, offset, id, dead_letter } = request;
        let policy = if dead_letter { OnError::DeadLetter } else { OnError::Skip };
        let passing = job.admin().skip(Skip { name, partition, offset, id, policy })?;
        let otherwise = "the task has yet to get past the record".into();
        Ok(wait_for(&job, otherwise, || job.admin().passed(&passing))?)
    })
    .await
}
