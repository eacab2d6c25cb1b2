//! Drops a record whose key was let through less than `within` ago, in event time.

use serde::Deserialize;
use std::time::Duration;
use wasmill_sdk::{Domain, Event, Output, Process, Result, Timer, Timers, state::Map};

/// For each key, the time from which it is let through again.
const BLOCKED_UNTIL: Map<i64> = Map::new("blocked-until");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dedupe {
    #[serde(with = "humantime_serde")]
    within: Duration,
}

impl Process for Dedupe {
    fn process(&self, event: Event, timers: &mut Timers, out: &mut Output) -> Result<()> {
        if let Some(key) = event.key_bytes() {
            if BLOCKED_UNTIL.get(key)?.is_some_and(|until| event.timestamp() < until) {
                return Ok(());
            }
            let within = self.within.as_millis().try_into()?;
            BLOCKED_UNTIL.put(key, &event.timestamp().saturating_add(within))?;
            // From the clock too, so that the repeats of an old record are caught.
            let newest = event.timestamp().max(timers.now(Domain::Event));
            timers.set(Domain::Event, newest.saturating_add(within), key);
        }
        out.keep();
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Timers, _: &mut Output) -> Result<()> {
        if BLOCKED_UNTIL.get(timer.key)?.is_some_and(|until| until <= timer.at) {
            BLOCKED_UNTIL.delete(timer.key);
        }
        Ok(())
    }
}

wasmill_sdk::export_process!(Dedupe);
