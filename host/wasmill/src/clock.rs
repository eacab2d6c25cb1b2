use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_runtime::Clock;

pub struct SystemClock(Instant);

impl SystemClock {
    pub fn shared() -> Arc<dyn Clock> {
        Arc::new(SystemClock(Instant::now()))
    }
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Clock for SystemClock {
    fn wall(&self) -> i64 {
        now()
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    fn cpu_clock(&self) -> Option<fn() -> Duration> {
        Some(|| clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default())
    }
}
