use super::{Problem, RowsPage, RowsRequest, changes};
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::value::RawValue;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::sync::Semaphore;
use wasmill_engine::{Selection, StoredRow};
use wasmill_formats::{Datum, Kind, write_json};
use wasmill_runtime::status::Status;
use wasmill_runtime::{COMPONENT_BYTES_MAX, Error, ErrorKind, History, IncidentFile, Job};

const PAGE_ROWS: usize = 1000;
const REQUESTS_AT_ONCE_MAX: usize = 32;

pub fn router(job: Arc<Job>) -> Router {
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/steps/{step}/rows", get(rows))
        .route("/v1/steps/{step}/history", get(history))
        .route("/v1/steps/{step}/incident", get(incident))
        .route("/v1/steps/{step}/deploy", post(changes::deploy))
        .route("/v1/steps/{step}/promote", post(changes::promote))
        .route("/v1/steps/{step}/discard", post(changes::discard))
        .route("/v1/steps/{step}/rollback", post(changes::roll_back))
        .route("/v1/steps/{step}/skip", post(changes::skip))
        .layer(DefaultBodyLimit::max(COMPONENT_BYTES_MAX / 3 * 4 + (1 << 20)))
        .layer(middleware::from_fn_with_state(
            Arc::new(Semaphore::new(REQUESTS_AT_ONCE_MAX)),
            admit,
        ))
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

/// A web page can reach a loopback port too: directly, or through a name that it controls.
async fn admit(
    State(places): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let authority = request
        .headers()
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    });
    if !is_loopback || request.headers().contains_key(header::ORIGIN) {
        return Err(Rejection(
            StatusCode::FORBIDDEN,
            "the API answers only programs that address it as loopback".into(),
        ));
    }
    let busy = |_| {
        Rejection(
            StatusCode::TOO_MANY_REQUESTS,
            "the host has too many requests; try again shortly".into(),
        )
    };
    let _place = places.try_acquire().map_err(busy)?;
    Ok(next.run(request).await)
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

async fn status(State(job): State<Arc<Job>>) -> Answer<Status> {
    blocking(move || Ok(job.status())).await
}

async fn rows(
    State(job): State<Arc<Job>>,
    Path(step): Path<String>,
    Query(request): Query<RowsRequest>,
) -> Answer<RowsPage> {
    blocking(move || {
        let key =
            request.key.map(String::into_bytes).or(from_base64("the key", request.key_base64)?);
        let after = from_base64("`after`", request.after)?;
        let index = step_named(&job, &step)?;
        if request.from.or(request.to).is_some()
            && job.blueprint.pipeline.steps[index].window.is_none()
        {
            return Err(
                Error::refused(format!("step `{step}` has no windows to select by time")).into()
            );
        }
        let window_starts = request.from.unwrap_or(0)..=request.to.unwrap_or(i64::MAX);
        let selection = Selection {
            key: key.as_deref(),
            window_starts,
            after: after.as_deref(),
            limit: PAGE_ROWS,
        };
        let rows = job.query(index, &selection)?;
        let last = rows.last().filter(|_| rows.len() >= PAGE_ROWS);
        let unfit =
            |error: anyhow::Error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        Ok(RowsPage {
            next: last.map(|row| BASE64_STANDARD.encode(&row.position)),
            rows: rows.iter().map(row_json).collect::<Result<_, _>>().map_err(unfit)?,
        })
    })
    .await
}

/// The key is shown as one would type it to ask for it.
fn row_json(row: &StoredRow) -> anyhow::Result<Box<RawValue>> {
    let kind = if row.key_kind == Kind::Bytes { Kind::Bytes } else { Kind::Text };
    let mut json = b"{\"key\":".to_vec();
    write_json(&mut json, Some(Datum { kind, bytes: &row.key }))?;
    json.extend(b",\"value\":");
    write_json(&mut json, Some(Datum { kind: Kind::Json, bytes: &row.value }))?;
    if let Some(window) = row.window {
        json.extend(b",\"window\":");
        serde_json::to_writer(&mut json, &window)?;
    }
    json.push(b'}');
    Ok(serde_json::from_slice(&json)?)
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
