//! Time zones. A **reading** is what a zone's clocks show, as milliseconds from their 1970-01-01 00:00.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

pub const DAY_MILLIS: i64 = 86_400_000;

/// The calendar repeats after 400 years.
const CYCLE_MONTHS: i64 = 4800;
const CYCLE_MILLIS: i64 = 146_097 * DAY_MILLIS;

struct Named {
    name: &'static str,
    rules: TimeZone,
}

static UTC: Named = Named { name: "UTC", rules: TimeZone::UTC };
/// Each is kept for good, so that a [`Zone`] is `Copy`. There are only so many names and offsets.
static KNOWN: Mutex<BTreeMap<String, Zone>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
pub struct Zone(&'static Named);

fn clamped(millis: i64) -> Timestamp {
    let beyond = if millis < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_millisecond(millis).unwrap_or(beyond)
}

fn millis_of(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

impl Zone {
    pub const UTC: Zone = Zone(&UTC);

    pub fn named(name: &str) -> Result<Zone, String> {
        if name.eq_ignore_ascii_case("UTC") {
            return Ok(Zone::UTC);
        }
        let rules = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
        let own_name = rules.as_ref().and_then(|rules| match rules.iana_name() {
            Some(name) => Some(name.to_owned()),
            None => Some(rules.to_fixed_offset().ok()?.to_string()),
        });
        let (name, rules) = own_name.zip(rules).ok_or_else(|| {
            format!("this machine knows no time zone `{name}`; write one such as Europe/Berlin or +05:30")
        })?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(*known.entry(name).or_insert_with_key(|name| {
            Zone(Box::leak(Box::new(Named { name: name.clone().leak(), rules })))
        }))
    }

    pub fn rules(self) -> &'static TimeZone {
        &self.0.rules
    }

    /// How far its clocks are ahead of UTC at this time.
    pub fn offset_at(self, time: i64) -> i64 {
        millis_of(self.rules().to_offset(clamped(time)))
    }

    /// The first time at which its clocks show this reading, or jump past it.
    pub fn first_showing(self, reading: i64) -> i64 {
        let shown = Offset::UTC.to_datetime(clamped(reading));
        match self.rules().to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => reading - millis_of(offset),
            AmbiguousOffset::Gap { after, .. } => {
                let earlier = reading - millis_of(after);
                let jump = self.rules().following(clamped(earlier)).next();
                jump.map_or(earlier, |jump| jump.timestamp().as_millisecond())
            }
        }
    }
}

/// The month that a reading is in, counted from January 1970.
pub fn month_of(reading: i64) -> i64 {
    let date = Offset::UTC.to_datetime(clamped(reading.rem_euclid(CYCLE_MILLIS)));
    let within = i64::from(date.year() - 1970) * 12 + i64::from(date.month() - 1);
    reading.div_euclid(CYCLE_MILLIS) * CYCLE_MONTHS + within
}

/// The reading at which such a month begins.
pub fn start_of_month(month: i64) -> i64 {
    let within = month.rem_euclid(CYCLE_MONTHS);
    let first = Date::constant(1970 + (within / 12) as i16, (within % 12 + 1) as i8, 1);
    let since = first.duration_since(Date::constant(1970, 1, 1));
    month.div_euclid(CYCLE_MONTHS) * CYCLE_MILLIS + since.as_secs() * 1000
}

impl PartialEq for Zone {
    fn eq(&self, other: &Zone) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Zone {}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl serde::Serialize for Zone {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.name)
    }
}

impl<'de> serde::Deserialize<'de> for Zone {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Zone, D::Error> {
        Zone::named(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
