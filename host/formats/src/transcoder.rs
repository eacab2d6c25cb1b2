//! Formats that reach steps as JSON.

use crate::datum::{Datum, Format, Kind};
use crate::headers;
use std::fmt::Debug;
use std::sync::Arc;
use wasmill_json::{Number, excerpt};

/// Confluent's serializers may put there what would otherwise be the first bytes of the key or value.
pub const KEY_SCHEMA_HEADER: &str = "__key_schema_id";
pub const VALUE_SCHEMA_HEADER: &str = "__value_schema_id";

pub trait Transcoder: Debug + Send + Sync {
    fn decode(&self, bytes: &[u8]) -> Result<String, Undecoded>;
    fn encode(&self, json: &str) -> Result<Vec<u8>, String>;
    /// It differs between two that may decode a record differently.
    fn fingerprint(&self) -> String;

    /// Whether its bytes begin with a schema's id.
    fn is_framed(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub enum Undecoded {
    Bad(String),
    /// Its schema cannot be had just now. The call has waited a little, and may be repeated at once.
    Waiting,
}

impl From<String> for Undecoded {
    fn from(reason: String) -> Undecoded {
        Undecoded::Bad(reason)
    }
}

impl dyn Transcoder {
    /// Decodes a record's key or value, whose schema's id may be in the header with this name.
    pub fn decode_part(
        &self,
        bytes: &[u8],
        packed: &[u8],
        header: &str,
    ) -> Result<String, Undecoded> {
        match headers::iter(packed).filter(|(name, _)| *name == header).last() {
            Some((_, Some(frame))) if self.is_framed() => self.decode(&[frame, bytes].concat()),
            _ => self.decode(bytes),
        }
    }

    fn encode_value(&self, value: Datum) -> Result<Vec<u8>, String> {
        self.encode(Datum::raw(&Format::Json.encode(value)?).as_str()?)
    }

    /// A key's kind says little, since `42` and `"42"` are one key.
    pub fn encode_key(&self, key: Datum) -> Result<Vec<u8>, String> {
        let kind = if key.kind == Kind::Json { Kind::Text } else { Kind::Json };
        self.encode_value(key)
            .or_else(|reason| self.encode_value(Datum { kind, ..key }).or(Err(reason)))
    }
}

/// Those of a topic's keys and values that need one.
#[derive(Debug, Clone, Default)]
pub struct Transcoders {
    pub key: Option<Arc<dyn Transcoder>>,
    pub value: Option<Arc<dyn Transcoder>>,
}

impl Format {
    /// For a format that needs no schema.
    pub fn transcoder(self) -> Option<Arc<dyn Transcoder>> {
        matches!(self, Format::Int | Format::Long | Format::Double)
            .then(|| Arc::new(JavaNumber(self)) as _)
    }
}

/// Big-endian, as Kafka's own serializers write them.
#[derive(Debug)]
struct JavaNumber(Format);

impl Transcoder for JavaNumber {
    fn fingerprint(&self) -> String {
        self.0.to_string()
    }

    fn decode(&self, bytes: &[u8]) -> Result<String, Undecoded> {
        let json = match self.0 {
            Format::Int => bytes.try_into().map(|it| i32::from_be_bytes(it).to_string()),
            Format::Long => bytes.try_into().map(|it| i64::from_be_bytes(it).to_string()),
            _ => bytes.try_into().map(|it| float_to_json(f64::from_be_bytes(it))),
        };
        let size = if self.0 == Format::Int { 4 } else { 8 };
        Ok(json.map_err(|_| {
            format!("a Java {} has {size} bytes, and this has {}", self.0, bytes.len())
        })?)
    }

    fn encode(&self, json: &str) -> Result<Vec<u8>, String> {
        let bytes = match self.0 {
            Format::Int => whole_in::<i32>(json).map(|it| it.to_be_bytes().to_vec()),
            Format::Long => whole_in::<i64>(json).map(|it| it.to_be_bytes().to_vec()),
            _ => float_in(json).map(|it| it.to_be_bytes().to_vec()),
        };
        bytes.ok_or_else(|| format!("{} is not a Java {}", excerpt(json), self.0))
    }
}

/// JSON has no number for some, so they are strings, as in Protobuf's JSON.
pub fn float_to_json<F: Copy + Into<f64> + serde::Serialize>(number: F) -> String {
    match number.into() {
        f64::INFINITY => "\"Infinity\"".into(),
        f64::NEG_INFINITY => "\"-Infinity\"".into(),
        other if other.is_nan() => "\"NaN\"".into(),
        _ => serde_json::to_string(&number).unwrap_or_default(),
    }
}

pub fn float_in(json: &str) -> Option<f64> {
    match json.trim() {
        word @ ("\"Infinity\"" | "\"-Infinity\"" | "\"NaN\"") => {
            word.trim_matches('"').parse().ok()
        }
        number => serde_json::from_str(number).ok(),
    }
}

/// `3.0` counts, and `3.5` does not.
pub fn whole_in<T: TryFrom<i128>>(json: &str) -> Option<T> {
    json.trim().parse::<Number>().ok()?.as_whole()?.try_into().ok()
}
