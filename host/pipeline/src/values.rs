//! Values that a pipeline file may write in more than one way.

use crate::calendar::Unit;
use serde::de::{self, MapAccess, SeqAccess, Visitor, value};
use serde::{Deserialize, Deserializer};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    Time(i64),
    Group(String),
}

/// Sums of a few of these and a timestamp stay far inside an `i64`.
const DURATION_MAX: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(_) if text.contains('M') => Err(format!("`{text}` is unclear: minutes are `m`")),
        Ok(duration) if duration > DURATION_MAX => Err(format!("`{text}` is over 1,000 years")),
        Ok(duration) if duration.subsec_nanos() % 1_000_000 == 0 => Ok(duration),
        _ => Err(format!(
            "`{text}` is not a duration in whole milliseconds: write 250ms, 10s, 5m, 1h or 7d"
        )),
    }
}

pub fn parse_size(text: &str) -> Result<usize, String> {
    (text.parse::<bytesize::ByteSize>().ok())
        .and_then(|size| usize::try_from(size.0).ok())
        .ok_or_else(|| format!("`{text}` is not a size: write 64MiB or 2GiB"))
}

struct Parsed<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Span(pub Duration);

impl Span {
    pub fn millis(self) -> i64 {
        self.0.as_millis() as i64
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
        let visitor = Parsed("a duration such as \"10s\"", parse_duration);
        deserializer.deserialize_str(visitor).map(Span)
    }
}

/// A window's size or advance: a duration, or months.
#[derive(Clone, Copy)]
pub(crate) struct Length(pub i64, pub Unit);

fn parse_length(text: &str) -> Result<Length, String> {
    match text.trim().strip_suffix("mo").map(|count| count.trim().parse()) {
        Some(Ok(months @ 0..=12_000)) => Ok(Length(months, Unit::Months)),
        Some(_) => Err(format!("`{text}` is not a whole number of months up to 12,000: write 3mo")),
        // As durations, these are averages, such as 30.44 days.
        None if text.contains("mon") || text.replace("day", "").contains('y') => Err(format!(
            "`{text}` has no fixed length: write 1mo for a calendar month, 12mo for a year, or a number of days"
        )),
        None => Ok(Length(Span(parse_duration(text)?).millis(), Unit::Millis)),
    }
}

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Length, D::Error> {
        deserializer.deserialize_str(Parsed("a duration such as \"10s\"", parse_length))
    }
}

/// A duration in milliseconds, which may have a sign.
#[derive(Clone, Copy)]
pub(crate) struct Shift(pub i64);

impl<'de> Deserialize<'de> for Shift {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Shift, D::Error> {
        deserializer.deserialize_str(Parsed("a duration such as \"6h\" or \"-1d\"", |text| {
            let size =
                Span(parse_duration(text.strip_prefix(['-', '+']).unwrap_or(text))?).millis();
            Ok(Shift(if text.starts_with('-') { -size } else { size }))
        }))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Size(pub usize);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
        let visitor = Parsed("a size such as \"64MiB\"", parse_size);
        deserializer.deserialize_str(visitor).map(Size)
    }
}

/// One name or a list of them.
pub(crate) struct Names(pub Vec<String>);

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Names, D::Error> {
        deserializer.deserialize_any(Names(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Names {
    type Value = Names;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a source or step, or a list of names")
    }

    fn visit_str<E>(self, name: &str) -> Result<Names, E> {
        Ok(Names(vec![name.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Names, A::Error> {
        Vec::deserialize(value::SeqAccessDeserializer::new(list)).map(Names)
    }
}

impl<'de> Deserialize<'de> for Start {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Start, D::Error> {
        deserializer.deserialize_any(StartVisitor)
    }
}

struct StartVisitor;

impl<'de> Visitor<'de> for StartVisitor {
    type Value = Start;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"earliest\", \"latest\", a time in quotes, or { group = \"other\" }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Start, E> {
        match text {
            "earliest" => Ok(Start::Earliest),
            "latest" => Ok(Start::Latest),
            _ if text.starts_with(char::is_alphabetic) => {
                Err(E::unknown_variant(text, &["earliest", "latest"]))
            }
            _ => self.visit_i64(wasmill_formats::parse_time(text).map_err(E::custom)?),
        }
    }

    fn visit_i64<E: de::Error>(self, millis: i64) -> Result<Start, E> {
        Ok(Start::Time(millis.max(0)))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Start, A::Error> {
        let table = toml::Value::deserialize(value::MapAccessDeserializer::new(table))?;
        match (table.as_datetime(), table.get("group").and_then(|name| name.as_str())) {
            (Some(time), _) => self.visit_str(&time.to_string()),
            (_, Some(group)) => Ok(Start::Group(group.to_owned())),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}

/// A table, or just the name of its file.
pub(crate) struct OrFile<T>(pub T);

impl<'de, T: Deserialize<'de> + From<PathBuf>> Deserialize<'de> for OrFile<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OrFile(T::from(PathBuf::new())))
    }
}

impl<'de, T: Deserialize<'de> + From<PathBuf>> Visitor<'de> for OrFile<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a file's name, or a table such as { file = \"order.avsc\" }")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self, E> {
        Ok(OrFile(PathBuf::from(name).into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        T::deserialize(value::MapAccessDeserializer::new(table)).map(OrFile)
    }
}
