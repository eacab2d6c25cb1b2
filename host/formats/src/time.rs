use crate::datum::unquote;
use crate::{Document, Zone};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::{SignedDuration, Timestamp, Zoned, civil};
use serde::Deserialize;
use std::ops::Range;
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
    /// Without one, milliseconds, and a number in [`LIKELY_SECONDS`] is refused.
    pub unit: Option<TimeUnit>,
    pub spelling: Spelling,
}

#[derive(Debug, Clone, Default)]
pub struct Spelling {
    /// As for `strptime`. Without one, all spellings are tried that can mean only one time.
    pub pattern: Option<String>,
    /// For a time with no offset. Without one, UTC.
    zone: Option<Zone>,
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
    [", %H:%M:%S", ", %I:%M:%S %p", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""];

/// As seconds, the years 2000 to 2054. As milliseconds, January 1970.
pub const LIKELY_SECONDS: Range<i64> = 946_684_800..2_678_400_000;

fn is_likely_seconds(number: Number) -> bool {
    (Number::from(LIKELY_SECONDS.start)..LIKELY_SECONDS.end.into()).contains(&number)
}

/// Epoch milliseconds, from such a number or from a written time.
pub fn parse_time(text: &str) -> Result<i64, String> {
    if let Some(millis) = text.parse().ok().filter(|_| !is_compact_date(text)) {
        return Ok(millis);
    }
    let Some(number) = numeral_in(text) else { return Spelling::default().read(text) };
    // Kafka's times are whole, so one with a fraction can only be meant as seconds here.
    let is_seconds = text.contains(['.', ',']) && is_likely_seconds(number);
    millis_of(number, if is_seconds { TimeUnit::S } else { TimeUnit::Ms })
}

/// As in `20260301` or `20260301093000.25`, which could pass for a count of milliseconds.
pub(crate) fn is_compact_date(text: &str) -> bool {
    let has_fraction = || matches!(text.as_bytes().get(14), Some(b'.' | b','));
    ([8, 12, 14].contains(&text.len()) || has_fraction())
        && (text.starts_with("19") || text.starts_with("20"))
        && text.find(['.', ',']).is_none_or(|mark| mark == 14)
        && text.get(..8).is_some_and(|date| date.parse::<civil::Date>().is_ok())
}

/// The count of some unit that a text holds. A comma may stand for the point, unless it could
/// also mark thousands.
fn numeral_in(text: &str) -> Option<Number> {
    let (whole, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    match rest.as_bytes().first() {
        _ if whole.is_empty() || is_compact_date(text) => None,
        None | Some(b'.' | b'e' | b'E') => text.parse().ok(),
        Some(b',') if whole.len() > 3 => text.replacen(',', ".", 1).parse().ok(),
        Some(_) => None,
    }
}

/// Rounded down, so that a time never moves into the next window.
fn millis_of(number: Number, unit: TimeUnit) -> Result<i64, String> {
    let (times, per) = match unit {
        TimeUnit::S => (1000, 1),
        TimeUnit::Ms => (1, 1),
        TimeUnit::Us => (1, 1000),
        TimeUnit::Ns => (1, 1_000_000),
    };
    let whole = number.as_whole().map(|whole| whole.saturating_mul(times.into())).or_else(|| {
        let exact = number.times(times.into()).ok()?;
        let nearest = exact.rounded(0).ok()?;
        nearest.as_whole()?.checked_sub(i128::from(nearest > exact))
    });
    (whole.and_then(|whole| whole.div_euclid(per).try_into().ok()))
        .ok_or_else(|| format!("{number} is too large for a time"))
}

/// Takes the fraction out of `09:30:00.25`, `20260301093000,25` or `1700000000.25`.
fn split_fraction(text: &str) -> Option<(String, SignedDuration)> {
    text.match_indices(['.', ',']).find_map(|(mark, _)| {
        let (before, after) = (&text[..mark], &text[mark + 1..]);
        let follows_seconds = match before.bytes().rev().take_while(u8::is_ascii_digit).count() {
            2 => matches!(before.as_bytes(), [.., b':', _, _, b':', _, _]),
            length => [6, 9, 10, 14].contains(&length),
        };
        let (digits, rest) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        if !follows_seconds || digits.is_empty() {
            return None;
        }
        let nanos = format!("{digits:0<9.9}").parse().ok()?;
        Some(([before, rest].concat(), SignedDuration::from_nanos(nanos)))
    })
}

impl Spelling {
    pub fn set_zone(&mut self, name: &str) -> Result<(), String> {
        self.zone = Some(Zone::named(name)?);
        Ok(())
    }

    fn read(&self, text: &str) -> Result<i64, String> {
        let as_it_is = match &self.pattern {
            Some(pattern) => self.by_pattern(pattern, text).ok(),
            None => text.parse().ok(),
        };
        // Any spelling may have a fraction after its seconds, so the rest is read without it.
        let time = match (as_it_is, as_it_is.is_none().then(|| split_fraction(text)).flatten()) {
            (Some(time), _) => time,
            (None, None) => self.read_plain(text)?,
            (None, Some((plain, fraction))) => {
                self.read_plain(&plain)?.checked_add(fraction).map_err(|error| error.to_string())?
            }
        };
        Ok(time.as_nanosecond().div_euclid(1_000_000) as i64)
    }

    fn read_plain(&self, text: &str) -> Result<Timestamp, String> {
        match &self.pattern {
            Some(pattern) => self.by_pattern(pattern, text).map_err(|error| {
                format!("`{}` does not fit the `timestamp_format`: {error}", excerpt(text))
            }),
            None => self.guess(text.trim()),
        }
    }

    fn by_pattern(&self, pattern: &str, text: &str) -> Result<Timestamp, jiff::Error> {
        let parts = BrokenDownTime::parse(pattern, text)?;
        match (parts.timestamp(), parts.subsec_nanosecond()) {
            // After `%s`, the library reads a fraction and then leaves it out.
            (Some(time), Some(nanos)) if time.subsec_nanosecond() == 0 => {
                time.checked_add(SignedDuration::from_nanos(nanos.into()))
            }
            _ => parts.to_timestamp().or_else(|_| self.in_zone(parts.to_datetime()?)),
        }
    }

    /// Of a time that the zone has twice, the earlier.
    fn in_zone(&self, time: civil::DateTime) -> Result<Timestamp, jiff::Error> {
        self.zone.unwrap_or(Zone::UTC).rules().to_timestamp(time)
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
        self.find_in(json.into())
    }

    pub fn find_in(&self, json: Document) -> Result<i64, String> {
        let pointer = &self.pointer;
        let found = json.require(pointer)?;
        if matches!(found, "null" | "\"\"") {
            return Err(format!("at {pointer}, the time is null or empty"));
        }
        let unquoted = found.starts_with('"').then(|| unquote(found)).transpose()?;
        let text = unquoted.as_deref().map_or(found.into(), String::from_utf8_lossy);
        let number = match unquoted {
            _ if self.spelling.pattern.is_some() => None,
            Some(_) => numeral_in(&text),
            None => Some(text.parse().map_err(|error| format!("at {pointer}, {error}"))?),
        };
        let Some(number) = number else { return self.spelling.read(&text) };
        if self.unit.is_none() && is_likely_seconds(number) {
            return Err(format!(
                "at {pointer}, {number} is a recent date in seconds, and in January 1970 in milliseconds; \
                 set timestamp_unit = \"s\" on the source, or \"ms\" if that is meant"
            ));
        }
        millis_of(number, self.unit.unwrap_or_default())
            .map_err(|reason| format!("at {pointer}, {reason}"))
    }
}

/// As RFC 3339, to the millisecond, which [`parse_time`] reads again.
pub fn time_text(millis: i64) -> String {
    Timestamp::from_millisecond(millis).map_or(millis.to_string(), |time| time.to_string())
}
