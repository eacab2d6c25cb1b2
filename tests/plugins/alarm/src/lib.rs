//! Sets and cancels timers as each record's value says, and reports those that fire.

use serde::Deserialize;
use wasmill_sdk::{Domain, Event, Output, Process, Result, Timer, Timers, json};

#[derive(Deserialize)]
struct Alarm {
    /// Sets each timer again, this much later.
    repeat: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Set(i64),
    Cancel(i64),
    Wall(i64),
    Pass,
}

impl Process for Alarm {
    fn process(&self, event: Event, timers: &mut Timers, out: &mut Output) -> Result<()> {
        match event.value()? {
            Order::Set(at) => timers.set(Domain::Event, at, event.key()?),
            Order::Cancel(at) => timers.cancel(Domain::Event, at, event.key()?),
            Order::Wall(delay) => {
                timers.set(Domain::Wall, timers.now(Domain::Wall) + delay, event.key()?)
            }
            Order::Pass => {
                out.emit(&json!({ "now": timers.now(Domain::Event) }))?;
            }
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, timers: &mut Timers, out: &mut Output) -> Result<()> {
        match timer.domain {
            Domain::Event => out.emit(&timer.at)?,
            Domain::Wall => out.emit(&"rang")?.branch("wall")?,
        };
        if let Some(repeat) = self.repeat {
            timers.set(timer.domain, timer.at + repeat, timer.key);
        }
        Ok(())
    }
}

wasmill_sdk::export_process!(Alarm);
