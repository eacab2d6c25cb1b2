//! What the API knows of a host beside its job: what it waits for, and whether its threads go round.

use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use wasmill_runtime::Job;

pub struct Vitals {
    /// The job, which is replaced when the plan changes. Before the first, what holds it up.
    pub job: Mutex<Result<Arc<Job>, String>>,
    stall_limit: Duration,
    pulses: Mutex<Vec<Weak<Pulse>>>,
}

/// One thread's. It counts until it is dropped.
pub struct Pulse {
    thread: String,
    last: Mutex<Instant>,
}

impl Pulse {
    pub fn beat(&self) {
        *self.last.lock() = Instant::now();
    }
}

impl Vitals {
    pub fn new(stall_limit: Duration) -> Vitals {
        Vitals {
            job: Mutex::new(Err("it is starting".into())),
            stall_limit,
            pulses: Mutex::default(),
        }
    }

    pub fn pulse(&self, thread: &str) -> Arc<Pulse> {
        let pulse = Arc::new(Pulse { thread: thread.to_owned(), last: Mutex::new(Instant::now()) });
        let mut pulses = self.pulses.lock();
        pulses.retain(|known| known.strong_count() > 0);
        pulses.push(Arc::downgrade(&pulse));
        pulse
    }

    /// Every wait for Kafka has a deadline, so a thread that does not come round is stuck on something else.
    pub fn stall(&self) -> Option<String> {
        self.pulses.lock().iter().filter_map(Weak::upgrade).find_map(|pulse| {
            let span = Some(pulse.last.lock().elapsed()).filter(|span| *span > self.stall_limit)?;
            Some(format!(
                "thread `{}` has been stuck for {} s; restart the host",
                pulse.thread,
                span.as_secs()
            ))
        })
    }
}
