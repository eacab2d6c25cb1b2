//! What every route needs: its job, a thread that may block, and errors as JSON.

use crate::api::Api;
use crate::bodies::Problem;
use crate::rejection::Rejection;
use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use std::sync::Arc;
use wasmill_runtime::Job;

pub type Answer<T> = Result<Json<T>, Rejection>;

/// Axum's own refusals are plain text, or empty.
pub async fn as_problem(response: Response) -> Response {
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json");
    if response.status().is_success() || is_json {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
    let error = match &*String::from_utf8_lossy(&text) {
        "" => format!("{}; /v1/openapi.json lists the routes", head.status),
        text => wasmill_engine::printable(text),
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::CONTENT_TYPE);
    (head, Json(Problem { error })).into_response()
}

pub struct Live(pub Arc<Job>);

impl FromRequestParts<Arc<Api>> for Live {
    type Rejection = Rejection;

    async fn from_request_parts(_: &mut Parts, api: &Arc<Api>) -> Result<Live, Rejection> {
        api.subject.job().map(Live).map_err(|why| Rejection(StatusCode::SERVICE_UNAVAILABLE, why))
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Rejection> + Send + 'static,
) -> Answer<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .map_err(|error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
        .map(Json)
}

pub fn step_named(job: &Job, name: &str) -> Result<usize, Rejection> {
    job.topology
        .pipeline
        .step_named(name)
        .map_err(|message| Rejection(StatusCode::NOT_FOUND, message))
}

pub fn from_base64(name: &str, text: Option<String>) -> Result<Option<Vec<u8>>, Rejection> {
    let bytes = text.map(|text| BASE64_STANDARD.decode(text)).transpose();
    bytes.map_err(|_| Rejection(StatusCode::BAD_REQUEST, format!("{name} is not base64")))
}
