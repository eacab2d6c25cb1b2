//! Who may ask: programs on this machine, and other hosts of the job.

use super::routes::Rejection;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use tokio::sync::Semaphore;

/// For users and for hosts apart, or two hosts that ask each other could take all of both's places.
pub const REQUESTS_AT_ONCE_MAX: usize = 32;

pub fn places() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(REQUESTS_AT_ONCE_MAX))
}

/// A web page can reach a loopback port too: directly, or through a name that it controls.
pub async fn admit_user(
    State(places): State<Arc<Semaphore>>,
    ConnectInfo(caller): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let authority = request
        .headers()
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_loopback = authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    });
    if !caller.ip().to_canonical().is_loopback()
        || !names_loopback
        || request.headers().contains_key(header::ORIGIN)
    {
        return Err(Rejection(
            StatusCode::FORBIDDEN,
            "the API answers only programs that address it as loopback".into(),
        ));
    }
    in_turn(&places, request, next).await
}

pub async fn admit_peer(
    State((places, secret)): State<(Arc<Semaphore>, Option<String>)>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let given = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // In a time that does not tell how much of it is right.
    let is_right = |(given, secret): (&[u8], String)| {
        given.len() == secret.len()
            && given.iter().zip(secret.bytes()).fold(0, |unlike, (a, b)| unlike | (a ^ b)) == 0
    };
    if !given.zip(secret).is_some_and(is_right) {
        return Err(Rejection(
            StatusCode::FORBIDDEN,
            "another process answers at this address".into(),
        ));
    }
    in_turn(&places, request, next).await
}

async fn in_turn(places: &Semaphore, request: Request, next: Next) -> Result<Response, Rejection> {
    let busy = |_| {
        Rejection(
            StatusCode::TOO_MANY_REQUESTS,
            "the host has too many requests; try again shortly".into(),
        )
    };
    let _place = places.try_acquire().map_err(busy)?;
    Ok(next.run(request).await)
}
