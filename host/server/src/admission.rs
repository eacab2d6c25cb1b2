//! Lets a request through the gate. Nothing of a body is read before all else has passed.

use crate::api::Api;
use crate::gate::{Class, forbidden, require};
use crate::rejection::Rejection;
use crate::tokens::{Right, is_same};
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub const SECRET_HEADER: &str = "wasmill-secret";
pub const BODY_BYTES_MAX: usize = 1 << 20;
const BODY_WAIT_MAX: Duration = Duration::from_secs(120);
/// So that only one large body is held at a time.
const PLACES_OF_AN_UPLOAD: u32 = 5;

/// Pages cannot set either header. A link from elsewhere may lead to what is open.
fn is_from_another_origin(class: Class, headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => false,
        (Some(_), origin) => class != Class::Open || origin.is_some(),
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, own)| Some(own) != text("host"))
        }
    }
}

async fn with_whole_body(request: Request, bytes_max: usize) -> Result<Request, Rejection> {
    let too_large = || {
        Rejection(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("this route takes a whole body of at most {} KiB", bytes_max >> 10),
        )
    };
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > bytes_max as u64 {
        return Err(too_large());
    }
    let bytes = tokio::time::timeout(BODY_WAIT_MAX, axum::body::to_bytes(body, bytes_max)).await;
    let bytes = bytes.map_err(|_| {
        Rejection(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive".into())
    })?;
    Ok(Request::from_parts(head, Body::from(bytes.map_err(|_| too_large())?)))
}

pub async fn admit(
    State((api, class, body_bytes_max)): State<(Arc<Api>, Class, usize)>,
    ConnectInfo(caller): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let (gate, headers) = (&api.gate, request.headers());
    let is_listed = headers.get(header::ORIGIN).is_some_and(|it| gate.origins.contains(it));
    let may_read = is_listed && !matches!(class, Class::Change | Class::Peer);
    if is_from_another_origin(class, headers) && !may_read {
        return Err(forbidden(
            "the host does not answer web pages of another origin, but for reads from those in --allow-origin",
        ));
    }
    if class == Class::Open {
        return Ok(next.run(request).await);
    }
    let right = gate.right_of(class, headers)?;
    match class {
        Class::Open | Class::Read => gate.reads.admit()?,
        Class::Query => gate.queries.admit()?,
        Class::Change => require(right, Right::Deploy)?,
        Class::Peer => {
            let secrets = headers.get(SECRET_HEADER).zip(api.subject.secret());
            if !secrets.is_some_and(|(shown, secret)| is_same(shown.as_bytes(), secret)) {
                return Err(forbidden("another process answers at this address"));
            }
        }
    }
    let busy = |_| {
        Rejection(
            StatusCode::TOO_MANY_REQUESTS,
            "the host has too many requests; try again shortly".into(),
        )
    };
    let is_small =
        request.body().size_hint().upper().is_some_and(|bytes| bytes <= BODY_BYTES_MAX as u64);
    let count = if is_small || body_bytes_max <= BODY_BYTES_MAX { 1 } else { PLACES_OF_AN_UPLOAD };
    let place =
        gate.places[class as usize - 1].clone().try_acquire_many_owned(count).map_err(busy)?;
    request.extensions_mut().insert(right);
    let request = with_whole_body(request, body_bytes_max).await?;
    // On a task of its own: if its caller hangs up the work goes on, and must keep its place.
    let answered = tokio::spawn(async move {
        let (_place, route) = (place, request.uri().path().to_owned());
        let response = next.run(request).await;
        // A savepoint has thousands of pieces, and its beginning is logged.
        if class == Class::Change && !(route.ends_with("/next") && response.status().is_success()) {
            let (status, route) = (response.status().as_u16(), wasmill_engine::printable(&route));
            tracing::info!(%caller, route, status, "{caller} asked for {route}: {status}");
        }
        response
    });
    Ok(answered.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response()))
}
