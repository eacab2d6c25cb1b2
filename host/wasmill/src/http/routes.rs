use super::{Problem, admission, changes, peers, rows};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::{Engine, prelude::BASE64_STANDARD};
use std::sync::Arc;
use wasmill_runtime::status::Status;
use wasmill_runtime::{COMPONENT_BYTES_MAX, Error, ErrorKind, History, IncidentFile, Job};

/// Without a `secret`, no other host is answered.
pub fn router(job: Arc<Job>, secret: Option<String>) -> Router {
    let for_peers = Router::new()
        .route(peers::ROUTE, post(peers::answer))
        .layer(from_fn_with_state((admission::places(), secret), admission::admit_peer));
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/steps/{step}/rows", get(rows::rows))
        .route("/v1/steps/{step}/history", get(history))
        .route("/v1/steps/{step}/incident", get(incident))
        .route("/v1/steps/{step}/deploy", post(changes::deploy))
        .route("/v1/steps/{step}/promote", post(changes::promote))
        .route("/v1/steps/{step}/discard", post(changes::discard))
        .route("/v1/steps/{step}/rollback", post(changes::roll_back))
        .route("/v1/steps/{step}/skip", post(changes::skip))
        .layer(DefaultBodyLimit::max(COMPONENT_BYTES_MAX / 3 * 4 + (1 << 20)))
        .layer(from_fn_with_state(admission::places(), admission::admit_user))
        .merge(for_peers)
        .route("/v1/live", get(StatusCode::OK))
        .route("/v1/ready", get(ready))
        .with_state(job)
}

pub(super) struct Rejection(pub StatusCode, pub String);

pub(super) type Answer<T> = Result<Json<T>, Rejection>;

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Rejection {
        let status = match error.kind {
            ErrorKind::Retry | ErrorKind::Restart => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Refused => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Postponed => StatusCode::CONFLICT,
            ErrorKind::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Rejection(status, error.message)
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Rejection> + Send + 'static,
) -> Answer<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .map_err(|error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
        .map(Json)
}

pub(super) fn step_named(job: &Job, name: &str) -> Result<usize, Rejection> {
    job.blueprint
        .pipeline
        .step_named(name)
        .map_err(|message| Rejection(StatusCode::NOT_FOUND, message))
}

pub(super) fn from_base64(name: &str, text: Option<String>) -> Result<Option<Vec<u8>>, Rejection> {
    let bytes = text.map(|text| BASE64_STANDARD.decode(text)).transpose();
    bytes.map_err(|_| Rejection(StatusCode::BAD_REQUEST, format!("{name} is not base64")))
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct StatusRequest {
    #[serde(default)]
    local: bool,
}

async fn status(
    State(job): State<Arc<Job>>,
    Query(request): Query<StatusRequest>,
) -> Answer<Status> {
    blocking(move || Ok(if request.local { job.local_status() } else { job.status() })).await
}

async fn ready(State(job): State<Arc<Job>>) -> StatusCode {
    if job.is_settled() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn history(State(job): State<Arc<Job>>, Path(step): Path<String>) -> Answer<History> {
    blocking(move || Ok(job.history(step_named(&job, &step)?)?)).await
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct IncidentRequest {
    partition: Option<u32>,
}

async fn incident(
    State(job): State<Arc<Job>>,
    Path(step): Path<String>,
    Query(request): Query<IncidentRequest>,
) -> Answer<IncidentFile> {
    blocking(move || Ok(job.incident(step_named(&job, &step)?, request.partition)?)).await
}
