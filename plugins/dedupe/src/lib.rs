//! Drops a record that is less than `within` from one of its key that was let through, in event time.

use serde::Deserialize;
use std::time::Duration;
use wasmill_sdk::{Domain, Event, Output, Process, Result, Timer, Timers, state::Map};

/// For each key, the time from which it is let through again after its newest record.
const BLOCKED_UNTIL: Map<i64> = Map::new("blocked-until");
/// Older records that were let through, each as its time and when it is forgotten. Other partitions
/// may still bring their repeats. They are by key and slot of `within`, which holds at most one.
const EARLIER: Map<(i64, i64)> = Map::new("earlier");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dedupe {
    #[serde(with = "humantime_serde")]
    within: Duration,
}

fn prefix_of(key: &[u8]) -> Vec<u8> {
    [&(key.len() as u64).to_be_bytes(), key].concat()
}

fn slot_of(key: &[u8], slot: i64) -> Vec<u8> {
    [&prefix_of(key)[..], &slot.to_be_bytes()].concat()
}

fn is_near_earlier(key: &[u8], time: i64, within: i64) -> Result<bool> {
    for slot in [-1, 0, 1].map(|step| time / within + step) {
        if EARLIER.get(slot_of(key, slot))?.is_some_and(|(at, _)| (time - at).abs() < within) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Process for Dedupe {
    fn process(&self, event: Event, timers: &mut Timers, out: &mut Output) -> Result<()> {
        let (time, within) = (event.timestamp(), i64::try_from(self.within.as_millis())?);
        if let Some(key) = event.key_bytes().filter(|_| within > 0) {
            let newest = BLOCKED_UNTIL.get(key)?.map(|until| until - within);
            let now = timers.now(Domain::Event);
            if newest.is_some_and(|newest| time.abs_diff(newest) < within.unsigned_abs())
                || (time < now.max(newest.unwrap_or(0)) && is_near_earlier(key, time, within)?)
            {
                return Ok(());
            }
            // From the clock too, so that the repeats of an old record are caught.
            let expiry_of = |time: i64| time.max(now).saturating_add(within);
            if newest.is_none_or(|newest| time > newest) {
                BLOCKED_UNTIL.put(key, &time.saturating_add(within))?;
                timers.set(Domain::Event, expiry_of(time), key);
            }
            if let Some(older) = newest.map(|newest| newest.min(time)) {
                EARLIER.put(slot_of(key, older / within), &(older, expiry_of(older)))?;
                timers.set(Domain::Event, expiry_of(older), key);
            }
        }
        out.keep();
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Timers, _: &mut Output) -> Result<()> {
        if BLOCKED_UNTIL.get(timer.key)?.is_some_and(|until| until <= timer.at) {
            BLOCKED_UNTIL.delete(timer.key);
        }
        for entry in EARLIER.scan(prefix_of(timer.key)) {
            match entry? {
                (_, (time, _)) if time > timer.at => break,
                (slot, (_, expiry)) if expiry <= timer.at => EARLIER.delete(slot),
                _ => {}
            }
        }
        Ok(())
    }
}

wasmill_sdk::export_process!(Dedupe);
