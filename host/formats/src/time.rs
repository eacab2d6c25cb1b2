use crate::datum::unquote;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned, civil};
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

/// Where in a JSON value its time is, and how that is written.
#[derive(Debug, Clone)]
pub struct TimeField {
    pub pointer: Pointer,
    /// Without one, milliseconds.
    pub unit: Option<TimeUnit>,
    pub spelling: Spelling,
}

#[derive(Debug, Clone, Default)]
pub struct Spelling {
    /// As for `strptime`. Without one, all spellings are tried that can mean only one time.
    pub pattern: Option<String>,
    /// For a time with no offset. Without one, UTC.
    zone: Option<TimeZone>,
}

/// The last four read some dates in two ways, which must then agree.
const DATES: [&str; 14] = [
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%b %d %Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
];
const CLOCKS: [&str; 7] =
    [", %H:%M:%S", ", %I:%M:%S %p", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""];

/// Epoch milliseconds, from such a number or from a written time.
pub fn parse_time(text: &str) -> Result<i64, String> {
    if is_compact_date(text) {
        Spelling::default().read(text)
    } else {
        text.parse().or_else(|_| Spelling::default().read(text))
    }
}

/// As in `20260301` or `20260301093000`, which could pass for a count of milliseconds.
pub(crate) fn is_compact_date(text: &str) -> bool {
    [8, 12, 14].contains(&text.len())
        && (text.starts_with("19") || text.starts_with("20"))
        && text.get(..8).is_some_and(|date| date.parse::<civil::Date>().is_ok())
}

impl Spelling {
    pub fn set_zone(&mut self, name: &str) -> Result<(), String> {
        let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
        self.zone = Some(zone.map_err(|_| {
            format!("this machine knows no time zone `{name}`; write one such as Europe/Berlin or +05:30")
        })?);
        Ok(())
    }

    fn read(&self, text: &str) -> Result<i64, String> {
        let time = match &self.pattern {
            Some(pattern) => self.by_pattern(pattern, text).map_err(|error| {
                format!("`{}` does not fit the `timestamp_format`: {error}", excerpt(text))
            })?,
            None => text.parse().or_else(|_| self.guess(text.trim()))?,
        };
        Ok(time.as_nanosecond().div_euclid(1_000_000) as i64)
    }

    fn by_pattern(&self, pattern: &str, text: &str) -> Result<Timestamp, jiff::Error> {
        let parts = BrokenDownTime::parse(pattern, text)?;
        parts.to_timestamp().or_else(|_| self.in_zone(parts.to_datetime()?))
    }

    /// Of a time that the zone has twice, the earlier.
    fn in_zone(&self, time: civil::DateTime) -> Result<Timestamp, jiff::Error> {
        self.zone.as_ref().unwrap_or(&TimeZone::UTC).to_timestamp(time)
    }

    fn guess(&self, text: &str) -> Result<Timestamp, String> {
        let in_utc = [" UTC", " GMT"].into_iter().find_map(|zone| text.strip_suffix(zone));
        let zoned = jiff::fmt::rfc2822::parse(text).or_else(|_| text.parse::<Zoned>());
        match (zoned, in_utc) {
            (Ok(zoned), _) => return Ok(zoned.timestamp()),
            (_, Some(rest)) if !rest.ends_with(['C', 'T']) => {
                return Spelling::default().guess(rest);
            }
            _ => {}
        }
        let plain = text.parse().and_then(|time| self.in_zone(time));
        let compact = if text.len() == 12 { "%Y%m%d%H%M" } else { "%Y%m%d%H%M%S" };
        let plain = plain.or_else(|_| self.by_pattern(compact, text));
        if let Ok(time) = plain.or_else(|_| text.replace(" +", "+").replace(" -", "-").parse()) {
            return Ok(time);
        }
        let reading = |date: &&str| {
            let time = CLOCKS
                .iter()
                .find_map(|clock| self.by_pattern(&format!("{date}{clock}"), text).ok());
            // `%Y` also takes a year of two digits, which says too little.
            time.filter(|time| time.as_second() > -30_000_000_000)
        };
        let mut readings = DATES.iter().filter_map(reading);
        match (readings.next(), text.contains(['/', '-']).then(|| readings.next()).flatten()) {
            (Some(time), other) if other.is_none_or(|other| other == time) => Ok(time),
            (Some(_), _) => Err(format!(
                "`{text}` may have the day or the month first; say which in the source's `timestamp_format`, such as \"%d/%m/%Y %H:%M\""
            )),
            (None, _) => Err(format!(
                "`{}` is not an RFC 3339 time such as 2026-03-01T09:30:00Z, nor in another usual spelling; a source takes a `timestamp_format`",
                excerpt(text)
            )),
        }
    }
}

impl TimeField {
    /// In epoch milliseconds.
    pub fn find(&self, json: &str) -> Result<i64, String> {
        let pointer = &self.pointer;
        let found = pointer.require(json)?;
        if found == "null" {
            return Err(format!("at {pointer}, the time is null or empty"));
        }
        let unquoted = found.starts_with('"').then(|| unquote(found)).transpose()?;
        let text = unquoted.as_deref().map_or(found.into(), String::from_utf8_lossy);
        let is_numeral = unquoted.is_none()
            || (text.bytes().all(|byte| byte.is_ascii_digit()) && !is_compact_date(&text));
        if !is_numeral || self.spelling.pattern.is_some() {
            return self.spelling.read(&text);
        }
        let number: Number = text.parse().map_err(|error| format!("at {pointer}, {error}"))?;
        let (times, per) = match self.unit.unwrap_or_default() {
            TimeUnit::S => (1000, 1),
            TimeUnit::Ms => (1, 1),
            TimeUnit::Us => (1, 1000),
            TimeUnit::Ns => (1, 1_000_000),
        };
        let millis = match number.as_whole() {
            Some(whole) => whole.saturating_mul(times).div_euclid(per),
            // By way of microseconds, so that 1.001 s is not cut to 1,000 ms.
            None => ((number.as_f64() * 1e3 * times as f64 / per as f64).round() as i128)
                .div_euclid(1000),
        };
        i64::try_from(millis).map_err(|_| format!("at {pointer}, {number} is too large for a time"))
    }
}
