//! Who may ask, and how often.

use crate::rate_limiter::RateLimiter;
use crate::rejection::Rejection;
use crate::tokens::{Right, Tokens};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use std::net::IpAddr;
use std::sync::Arc;
use tokio::sync::Semaphore;

const READS_PER_SECOND: u32 = 200;

const QUERIES_PER_SECOND: u32 = 100;

const READS_AT_ONCE: usize = 32;

const CHANGES_AT_ONCE: usize = 8;

pub const REQUESTS_AT_ONCE: usize = 3 * READS_AT_ONCE + CHANGES_AT_ONCE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// It tells nothing of the job's data.
    Open,
    Read,
    /// A read of a store.
    Query,
    Change,
    /// From another host of the job.
    Peer,
}

/// Each class has places of its own, so queries cannot shut out a deploy or a scrape, and two hosts
/// that ask each other cannot take all of both's.
pub struct Gate {
    tokens: Tokens,
    /// Their pages may read.
    pub(crate) origins: Vec<HeaderValue>,
    pub(crate) reads: RateLimiter,
    pub queries: RateLimiter,
    pub(crate) places: [Arc<Semaphore>; 4],
}

pub(crate) fn forbidden(why: &str) -> Rejection {
    Rejection(StatusCode::FORBIDDEN, why.into())
}

pub fn require(has: Right, needed: Right) -> Result<(), Rejection> {
    if has >= needed {
        Ok(())
    } else {
        Err(forbidden("this token may only read; that takes a deploy token"))
    }
}

impl Gate {
    pub fn new(tokens: Tokens, origins: Vec<HeaderValue>, query_rate: Option<u32>) -> Gate {
        Gate {
            tokens,
            origins,
            reads: RateLimiter::new("reads", READS_PER_SECOND),
            queries: RateLimiter::new(
                "queries (--query-rate)",
                query_rate.unwrap_or(QUERIES_PER_SECOND),
            ),
            places: [READS_AT_ONCE, READS_AT_ONCE, CHANGES_AT_ONCE, READS_AT_ONCE]
                .map(|count| Semaphore::new(count).into()),
        }
    }

    pub(crate) fn right_of(&self, class: Class, headers: &HeaderMap) -> Result<Right, Rejection> {
        if self.tokens.is_empty() {
            // A web page can reach a loopback port through a name that it controls.
            return match class == Class::Peer || names_loopback(headers) {
                true => Ok(Right::Deploy),
                false => Err(forbidden(
                    "a host with no token answers only those who address it as loopback",
                )),
            };
        }
        let shown = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked(7));
        let shown = shown
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, token)| token);
        shown.and_then(|token| self.tokens.right_of(token)).ok_or_else(|| {
            let why = if shown.is_some() {
                "the host does not know this token"
            } else {
                "the host needs a token"
            };
            Rejection(StatusCode::UNAUTHORIZED, why.into())
        })
    }
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let authority =
        headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
