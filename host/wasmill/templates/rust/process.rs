//! Reports each user who has made no payment for a while.

use serde::Deserialize;
use wasmill_sdk::state::Map;
use wasmill_sdk::{Domain, Event, Output, Process, Result, Timer, Timers, json};

const LAST_SEEN: Map<i64> = Map::new("last-seen");

/// The step's `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Silence {
    after_ms: i64,
}

impl Process for Silence {
    fn process(&self, event: Event, timers: &mut Timers, _: &mut Output) -> Result<()> {
        let (user, mut seen) = (event.key()?, event.timestamp());
        if let Some(before) = LAST_SEEN.get(user)? {
            timers.cancel(Domain::Event, before + self.after_ms, user);
            seen = seen.max(before);
        }
        timers.set(Domain::Event, seen + self.after_ms, user);
        LAST_SEEN.put(user, &seen)
    }

    fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> {
        out.emit(&json!({ "last_seen": LAST_SEEN.get(timer.key)? }))?;
        LAST_SEEN.delete(timer.key);
        Ok(())
    }
}

wasmill_sdk::export_process!(Silence);

#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_sdk::json;
    use wasmill_sdk::testing::{Harness, Input};

    #[test]
    fn reports_only_the_silent() -> Result<()> {
        let payments = [("ada", 0), ("bo", 5), ("bo", 12)]
            .map(|(user, time)| Input::new(user, json!({})).at(time));
        let reports = Harness::new().process(&Silence { after_ms: 10 }, &payments)?;
        assert_eq!((reports.len(), &reports[0].key[..]), (1, "ada"));
        Ok(())
    }
}
