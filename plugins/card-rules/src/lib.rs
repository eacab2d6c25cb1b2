//! Finds a large payment that follows a run of small ones, by each rule in the table `rules`.
//! Its step must be `ordered`.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use wasmill_sdk::state::KeyedCell;
use wasmill_sdk::{Domain, Event, Number, Output, Process, Result, Table, TableRow, Timer, Timers};

const RULES: Table<Rule> = Table::new("rules");
/// The times and amounts of a card's latest payments.
const RECENT: KeyedCell<Vec<(i64, Number)>> = KeyedCell::new("recent");
const RECENT_MAX: usize = 32;
/// A card that has not been used for this long is forgotten.
const MEMORY_MILLIS: i64 = 24 * 3_600_000;

#[derive(Deserialize)]
struct Rule {
    /// So many payments of at most `small`, and then one of at least `large`.
    tries: usize,
    small: Number,
    large: Number,
    #[serde(with = "humantime_serde")]
    within: Duration,
    /// The lowest at which it applies.
    risk: Number,
    action: String,
}

#[derive(Deserialize)]
struct Payment {
    amount: Number,
    risk: Option<Number>,
}

#[derive(Serialize)]
struct Alert<'a> {
    rule: &'a str,
    action: &'a str,
    amount: &'a Number,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CardRules {}

impl Process for CardRules {
    fn process(&self, event: Event, timers: &mut Timers, out: &mut Output) -> Result<()> {
        let (card, now) = (event.key()?, event.timestamp());
        let Payment { amount, risk } = event.value()?;
        let (mut recent, risk) = (RECENT.get(card)?.unwrap_or_default(), risk.unwrap_or_default());
        for row in RULES.scan("") {
            let TableRow { key, value: rule } = row?;
            let is_try = |(time, amount): &&(i64, Number)| {
                *amount <= rule.small && (now - time) as u128 <= rule.within.as_millis()
            };
            let tries = recent.iter().rev().take_while(is_try).count();
            if tries >= rule.tries && amount >= rule.large && risk >= rule.risk {
                out.emit(&Alert { rule: &key, action: &rule.action, amount: &amount })?;
            }
        }
        if let Some((last, _)) = recent.last() {
            timers.cancel(Domain::Event, last + MEMORY_MILLIS, card);
        }
        timers.set(Domain::Event, now + MEMORY_MILLIS, card);
        recent.push((now, amount));
        recent.drain(..recent.len().saturating_sub(RECENT_MAX));
        RECENT.set(card, &recent)
    }

    fn on_timer(&self, timer: Timer, _: &mut Timers, _: &mut Output) -> Result<()> {
        RECENT.clear(timer.key);
        Ok(())
    }
}

wasmill_sdk::export_process!(CardRules);
