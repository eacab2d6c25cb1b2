//! A plugin's lines in the host's log. The limit is by time, since calls come by the thousand.

use crate::abi::Level;
use parking_lot::Mutex;
use std::cmp::Ordering;
use std::time::{Duration, Instant};
use wasmill_engine::{Setup, printable};
use wasmill_pipeline::Variables;

const LINES_PER_SECOND_MAX: u64 = 100;

/// Shared by all instances of one version of a step.
pub struct Log {
    step: String,
    variables: Variables,
    /// When the current second began, and its lines so far.
    second: Mutex<(Instant, u64)>,
}

impl Log {
    pub fn new(setup: &Setup) -> Log {
        let (step, variables) = (setup.step.clone(), setup.variables.clone());
        Log { step, variables, second: Mutex::new((Instant::now(), 0)) }
    }

    pub fn write(&self, level: Level, message: &str) {
        if matches!(level, Level::Debug) && !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        let (step, shown) = (&self.step, || printable(&self.variables.mask(message)));
        match (self.count_line().cmp(&LINES_PER_SECOND_MAX), level) {
            (Ordering::Greater, _) => {}
            (Ordering::Equal, _) => {
                tracing::warn!(
                    "step `{step}` logs over {LINES_PER_SECOND_MAX} lines a second; the rest are left out"
                )
            }
            (_, Level::Debug) => tracing::debug!("step `{step}`: {}", shown()),
            (_, Level::Info) => tracing::info!("step `{step}`: {}", shown()),
            (_, Level::Warn) => tracing::warn!("step `{step}`: {}", shown()),
            (_, Level::Error) => tracing::error!("step `{step}`: {}", shown()),
        }
    }

    /// Returns how many came before it in this second.
    fn count_line(&self) -> u64 {
        let mut second = self.second.lock();
        if second.0.elapsed() >= Duration::from_secs(1) {
            *second = (Instant::now(), 0);
        }
        second.1 += 1;
        second.1 - 1
    }
}
