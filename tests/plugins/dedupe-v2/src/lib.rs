//! Takes over the state of `dedupe`, and says how many records of each key it has held back.

use serde::Deserialize;
use wasmill_sdk::state::Map;
use wasmill_sdk::{Event, Migrations, Output, Process, Result, Timer, Timers};

const BLOCKED_UNTIL: Map<(i64, u64)> = Map::new("blocked-until");

#[derive(Deserialize)]
struct DedupeV2 {}

impl Process for DedupeV2 {
    const STATE_VERSION: u32 = 2;

    fn migrations(&self) -> Migrations {
        Migrations::new().up_in(1, &BLOCKED_UNTIL, |until: i64| Ok((until, 0))).down_in(
            1,
            &BLOCKED_UNTIL,
            |(until, _)| Ok(until),
        )
    }

    fn process(&self, event: Event, _: &mut Timers, out: &mut Output) -> Result<()> {
        if let Some((until, held)) = BLOCKED_UNTIL.get(event.key()?)? {
            BLOCKED_UNTIL.put(event.key()?, &(until, held + 1))?;
        }
        let all: Vec<_> =
            BLOCKED_UNTIL.scan("").map(|entry| Ok(entry?.1)).collect::<Result<_>>()?;
        out.emit(&all)?;
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> {
        out.emit(&BLOCKED_UNTIL.get(timer.key)?)?;
        BLOCKED_UNTIL.delete(timer.key);
        Ok(())
    }
}

wasmill_sdk::export_process!(DedupeV2);
