use crate::datum::unquote;
use serde::Deserialize;
use wasmill_json::{Number, Pointer, excerpt};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    S,
    #[default]
    Ms,
    Us,
    Ns,
}

/// Epoch milliseconds, from such a number or from an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<i64, String> {
    text.parse().or_else(|_| parse_rfc3339(text))
}

fn parse_rfc3339(text: &str) -> Result<i64, String> {
    let time = text.parse::<jiff::Timestamp>().map_err(|_| {
        let text = excerpt(text);
        format!("`{text}` is not an RFC 3339 time with an offset, such as 2026-03-01T09:30:00Z")
    })?;
    Ok(time.as_nanosecond().div_euclid(1_000_000) as i64)
}

/// The time that `pointer` finds in a value, in epoch milliseconds.
pub fn timestamp_in(json: &str, pointer: &Pointer, unit: TimeUnit) -> Result<i64, String> {
    let found = pointer.require(json)?;
    if found.starts_with('"') {
        return parse_rfc3339(&String::from_utf8_lossy(&unquote(found)?));
    }
    let number: Number = (found.parse()).map_err(|error| format!("at {pointer}, {error}"))?;
    let (times, per) = match unit {
        TimeUnit::S => (1000, 1),
        TimeUnit::Ms => (1, 1),
        TimeUnit::Us => (1, 1000),
        TimeUnit::Ns => (1, 1_000_000),
    };
    let millis = match number.as_whole() {
        Some(whole) => whole.saturating_mul(times).div_euclid(per),
        // By way of microseconds, so that 1.001 s is not cut to 1,000 ms.
        None => {
            ((number.as_f64() * 1e3 * times as f64 / per as f64).round() as i128).div_euclid(1000)
        }
    };
    i64::try_from(millis).map_err(|_| format!("at {pointer}, {number} is too large for a time"))
}
