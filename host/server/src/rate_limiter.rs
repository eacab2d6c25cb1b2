//! A rate limit for requests whose cost is known only once they have been answered.

use crate::rejection::Rejection;
use axum::http::StatusCode;
use parking_lot::Mutex;
use std::time::{Duration, Instant};

/// What may be used at once after a pause.
const BURST: Duration = Duration::from_secs(1);

pub struct RateLimiter {
    what: &'static str,
    per_second: u32,
    /// When all that has been charged is paid off.
    free_at: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(what: &'static str, per_second: u32) -> RateLimiter {
        RateLimiter { what, per_second, free_at: Mutex::new(Instant::now()) }
    }

    pub fn admit(&self) -> Result<(), Rejection> {
        if *self.free_at.lock() >= Instant::now() + BURST {
            let RateLimiter { what, per_second, .. } = self;
            let message =
                format!("the host answers {per_second} {what} a second; try again shortly");
            return Err(Rejection(StatusCode::TOO_MANY_REQUESTS, message));
        }
        self.charge(1);
        Ok(())
    }

    pub fn charge(&self, requests: usize) {
        let mut free_at = self.free_at.lock();
        *free_at =
            Instant::now().max(*free_at) + Duration::from_secs(requests as u64) / self.per_second;
    }
}
