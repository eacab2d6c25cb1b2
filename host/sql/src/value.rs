//! What an expression gives, and how one type is read as another.

use crate::Outcome;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use wasmill_formats::{Datum, Format, Kind, LIKELY_SECONDS, Number, Zone, excerpt, parse_time};

/// The most that an expression may make of one record.
pub(crate) const TEXT_BYTES_MAX: usize = 16 << 20;

/// Accumulators store it by the order of its variants.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    /// Epoch milliseconds, and the zone that it is shown in.
    Time(i64, Zone),
    /// An array or an object.
    Json(Cow<'a, str>),
}

/// What a function takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Any,
    Bool,
    Number,
    /// A number with no fraction, within 32 bits.
    Whole,
    Text,
    Time,
}

pub(crate) fn check_length(bytes: usize) -> Outcome<()> {
    let limit = TEXT_BYTES_MAX >> 20;
    (bytes <= TEXT_BYTES_MAX)
        .then_some(())
        .ok_or_else(|| format!("this makes over {limit} MiB of text"))
}

/// The number in a text, as CSV files and decimal types have them.
pub(crate) fn numeral(text: &str) -> Option<Number> {
    let text = text.trim_ascii();
    matches!(text.as_bytes().first()?, b'0'..=b'9' | b'-' | b'+' | b'.')
        .then(|| text.parse().ok())?
}

/// The moment in a text such as `2026-03-01T09:30:00.25+01:00`. Its letters do not sort as its time does.
pub(crate) fn moment(text: &str) -> Option<Timestamp> {
    (text.len() > 16 && text.as_bytes()[4] == b'-').then(|| text.parse().ok())?
}

pub(crate) fn truth(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, truth)| text.trim_ascii().eq_ignore_ascii_case(word).then_some(truth))
}

pub(crate) fn timestamp(millis: i64) -> Outcome<Timestamp> {
    Timestamp::from_millisecond(millis).map_err(|_| format!("{millis} is too large for a time"))
}

impl<'a> Value<'a> {
    /// The text must be one JSON value, with no space around it.
    #[inline]
    pub(crate) fn of_json(json: &'a str) -> Outcome<Value<'a>> {
        Ok(match json.as_bytes() {
            [] | [b'n', ..] => Value::Null,
            [b't', ..] => Value::Bool(true),
            [b'f', ..] => Value::Bool(false),
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
                Value::Text(json[1..json.len() - 1].into())
            }
            [b'"', ..] => Value::Text(Cow::Owned(
                serde_json::from_str(json).map_err(|_| format!("{} is not text", excerpt(json)))?,
            )),
            [b'[' | b'{', ..] => Value::Json(json.into()),
            _ => Value::Number(json.parse()?),
        })
    }

    /// As a `json` sink would write it.
    pub(crate) fn of(datum: Option<Datum<'a>>) -> Outcome<Value<'a>> {
        let Some(datum) = datum else { return Ok(Value::Null) };
        match datum.kind {
            Kind::Json => Value::of_json(Format::Json.decode(datum.bytes)?.as_str()?.trim_ascii()),
            Kind::Text => Ok(Value::Text(datum.as_str()?.into())),
            Kind::Bytes => {
                Ok(Value::of_json(Datum::raw(&Format::Json.encode(datum)?).as_str()?)?.into_owned())
            }
        }
    }

    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// An empty text is an empty cell, where something else than text is wanted.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Value::Text(text) if text.is_empty()) || self.is_null()
    }

    #[inline]
    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            Value::Json(json) => Value::Json(Cow::Borrowed(json)),
            other => other.clone(),
        }
    }

    pub(crate) fn into_owned(self) -> Value<'static> {
        match self {
            Value::Null => Value::Null,
            Value::Bool(truth) => Value::Bool(truth),
            Value::Number(number) => Value::Number(number),
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::Time(time, zone) => Value::Time(time, zone),
            Value::Json(json) => Value::Json(json.into_owned().into()),
        }
    }

    /// For a message.
    pub(crate) fn shown(&self) -> String {
        match self.borrowed().text() {
            Ok(Some(text)) if matches!(self, Value::Text(_)) => format!("'{}'", excerpt(&text)),
            Ok(Some(text)) => excerpt(&text),
            _ => "NULL".into(),
        }
    }

    #[cold]
    fn is_not<T>(&self, what: &str) -> Outcome<T> {
        Err(format!("{} is not {what}", self.shown()))
    }

    #[inline]
    pub(crate) fn truth(&self) -> Outcome<Option<bool>> {
        match self {
            Value::Bool(truth) => Ok(Some(*truth)),
            _ if self.is_blank() => Ok(None),
            Value::Text(text) if truth(text).is_some() => Ok(truth(text)),
            _ => self.is_not("true or false"),
        }
    }

    #[inline]
    pub(crate) fn number(&self) -> Outcome<Option<Number>> {
        match self {
            Value::Number(number) => Ok(Some(*number)),
            _ if self.is_blank() => Ok(None),
            Value::Text(text) => {
                numeral(text).map_or_else(|| self.is_not("a number"), |it| Ok(Some(it)))
            }
            _ => self.is_not("a number"),
        }
    }

    pub(crate) fn text(self) -> Outcome<Option<Cow<'a, str>>> {
        Ok(Some(match self {
            Value::Null => return Ok(None),
            Value::Bool(truth) => truth.to_string().into(),
            Value::Number(number) => number.to_string().into(),
            Value::Text(text) | Value::Json(text) => text,
            Value::Time(time, zone) if zone == Zone::UTC => timestamp(time)?.to_string().into(),
            Value::Time(time, zone) => {
                let time = timestamp(time)?;
                time.display_with_offset(zone.rules().to_offset(time)).to_string().into()
            }
        }))
    }

    pub(crate) fn time(&self) -> Outcome<Option<(i64, Zone)>> {
        let millis = match self {
            Value::Time(time, zone) => return Ok(Some((*time, *zone))),
            _ if self.is_blank() => return Ok(None),
            Value::Text(text) => {
                parse_time(text).or_else(|_| self.is_not("a time such as 2026-03-01T09:30:00Z"))?
            }
            Value::Number(number) => crate::arithmetic::millis(*number)?,
            _ => return self.is_not("a time"),
        };
        if LIKELY_SECONDS.contains(&millis) && self.number().is_ok() {
            return Err(format!(
                "{} is a recent date in seconds, and a time is in milliseconds; multiply it by 1000",
                self.shown()
            ));
        }
        Ok(Some((timestamp(millis)?.as_millisecond(), Zone::UTC)))
    }

    /// It is then null, or of that type.
    #[inline]
    pub(crate) fn into_type(self, wanted: Type) -> Outcome<Value<'a>> {
        let converted = match (wanted, &self) {
            (Type::Any, _) | (Type::Number, Value::Number(_)) => return Ok(self),
            (Type::Bool, _) => self.truth()?.map(Value::Bool),
            (Type::Number, _) => self.number()?.map(Value::Number),
            (Type::Whole, _) => match self.number()? {
                Some(number) if number.as_whole().is_none_or(|it| i32::try_from(it).is_err()) => {
                    return self.is_not("a whole number of at most 2,147,483,647");
                }
                number => number.map(Value::Number),
            },
            (Type::Text, _) => self.text()?.map(Value::Text),
            (Type::Time, _) => self.time()?.map(|(time, zone)| Value::Time(time, zone)),
        };
        Ok(converted.unwrap_or_default())
    }

    pub(crate) fn write_json(&self, out: &mut Vec<u8>) -> Outcome<()> {
        match self {
            Value::Json(json) => {
                out.extend_from_slice(json.as_bytes());
                Ok(())
            }
            Value::Bool(truth) => serde_json::to_writer(out, truth),
            Value::Number(number) => serde_json::to_writer(out, number),
            _ => serde_json::to_writer(out, &self.borrowed().text()?),
        }
        .map_err(|error| error.to_string())
    }
}

impl From<Option<bool>> for Value<'_> {
    #[inline]
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Value::Null, Value::Bool)
    }
}

impl From<Option<Number>> for Value<'_> {
    #[inline]
    fn from(number: Option<Number>) -> Self {
        number.map_or(Value::Null, Value::Number)
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Value::Number(number.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Value::Text(text.into())
    }
}
