//! A whole record as one line of JSON: what `--records` reads and a run on files prints.

use crate::datum::{Datum, Format, Kind, unquote};
use crate::{headers, parse_time};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};
use wasmill_json::excerpt;

/// The formats of one topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Encoding {
    pub key: Format,
    pub value: Format,
}

/// A line as written. Its key and value mean something only once its topic's formats are known.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a record such as {\"key\":\"a\",\"value\":1}")]
pub struct RecordLine<'a> {
    #[serde(borrow)]
    pub topic: Option<Cow<'a, str>>,
    pub partition: Option<u32>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    value: Option<&'a RawValue>,
    #[serde(borrow, alias = "ts")]
    timestamp: Option<&'a RawValue>,
    headers: Option<PackedHeaders>,
    /// `kcat -J` prints the value under this name, always as a string.
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    payload: Option<&'a RawValue>,
    #[serde(default, rename = "offset")]
    _offset: IgnoredAny,
    #[serde(default, rename = "tstype")]
    _tstype: IgnoredAny,
    #[serde(default, rename = "broker")]
    _broker: IgnoredAny,
    #[serde(default, rename = "window")]
    _window: IgnoredAny,
}

fn even_if_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<&'de RawValue>, D::Error> {
    <&RawValue>::deserialize(field).map(Some)
}

/// A line's record, in the bytes that it would have in its topic.
pub struct LineRecord<'a> {
    pub key: Option<Cow<'a, [u8]>>,
    pub value: Option<Cow<'a, [u8]>>,
    pub timestamp: Option<i64>,
    pub headers: Vec<u8>,
}

impl<'a> RecordLine<'a> {
    pub fn parse(line: &'a [u8]) -> Result<RecordLine<'a>, String> {
        let text = Datum::raw(line).as_str()?;
        serde_json::from_str(text).map_err(|error| {
            let what = if error.is_data() { "a record" } else { "JSON" };
            let reason = error.to_string().replace(" at line 1 column", " at column");
            format!("`{}` is not {what}: {reason}", excerpt(text))
        })
    }

    pub fn into_record(self, encoding: Encoding) -> Result<LineRecord<'a>, String> {
        let (value, encoding) = match (self.value, self.payload) {
            (Some(value), None) => (value, encoding),
            (None, Some(payload)) => {
                let (key, value) = (Format::Text, Format::Text);
                (payload, Encoding { key, value })
            }
            (None, None) => return Err("no \"value\": write null for a tombstone".into()),
            (Some(_), Some(_)) => return Err("give \"value\" or \"payload\", not both".into()),
        };
        Ok(LineRecord {
            key: (self.key).map_or(Ok(None), |key| topic_bytes(key.get(), encoding.key))?,
            value: topic_bytes(value.get(), encoding.value)?,
            timestamp: (self.timestamp)
                .map(|time| parse_time(time.get().trim_matches('"')))
                .transpose()?,
            headers: self.headers.map(|packed| packed.0).unwrap_or_default(),
        })
    }
}

fn topic_bytes(json: &str, format: Format) -> Result<Option<Cow<'_, [u8]>>, String> {
    Ok(Some(match format {
        _ if json == "null" => return Ok(None),
        Format::Text if json.starts_with('"') => unquote(json)?,

        Format::Bytes => BASE64_STANDARD
            .decode(unquote(json)?)
            .map_err(|_| format!("{} is not base64, as format \"bytes\" needs", excerpt(json)))?
            .into(),
        _ => json.as_bytes().into(),
    }))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a header's value is a string, null, or {\"base64\":\"…\"}")]
enum HeaderValue {
    Text(String),
    Bytes { base64: String },
}

impl PackedHeaders {
    fn push<E: de::Error>(&mut self, name: &str, value: Option<HeaderValue>) -> Result<(), E> {
        let bytes = value.map(|value| match value {
            HeaderValue::Text(text) => Ok(text.into_bytes()),
            HeaderValue::Bytes { base64 } => BASE64_STANDARD.decode(base64).map_err(E::custom),
        });
        headers::push(&mut self.0, name, bytes.transpose()?.as_deref());
        Ok(())
    }
}

/// From an object, or from kcat's flat list of names and values.
struct PackedHeaders(Vec<u8>);

impl<'de> Deserialize<'de> for PackedHeaders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PackedHeaders(Vec::new()))
    }
}

impl<'de> Visitor<'de> for PackedHeaders {
    type Value = PackedHeaders;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of header names and strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            self.push(&name, value)?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(name) = list.next_element::<String>()? {
            self.push(&name, list.next_element::<Option<_>>()?.flatten())?;
        }
        Ok(self)
    }
}

pub struct PrintedRecord<'a> {
    pub topic: &'a str,
    pub key: Option<Datum<'a>>,
    pub value: Option<Datum<'a>>,
    pub timestamp: i64,
    pub window: Option<[i64; 2]>,
    pub headers: &'a [u8],
}

impl PrintedRecord<'_> {
    pub fn write_line(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(b"{\"topic\":")?;
        serde_json::to_writer(&mut *out, self.topic)?;
        out.write_all(b",\"key\":")?;
        write_json(out, self.key)?;
        out.write_all(b",\"value\":")?;
        write_json(out, self.value)?;
        out.write_all(b",\"timestamp\":")?;
        serde_json::to_writer(&mut *out, &self.timestamp)?;
        if let Some([start, end]) = self.window {
            write!(out, ",\"window\":{{\"start\":{start},\"end\":{end}}}")?;
        }
        if !self.headers.is_empty() {
            out.write_all(b",\"headers\":")?;
            serde_json::to_writer(&mut *out, &printed_headers(self.headers))?;
        }
        out.write_all(b"}\n")
    }
}

/// An object. If a name is repeated, it is kcat's flat list of names and values, which keeps all in order.
pub fn printed_headers(packed: &[u8]) -> Value {
    let printed = |value: Option<&[u8]>| match value.map(|bytes| (bytes, str::from_utf8(bytes))) {
        None => Value::Null,
        Some((_, Ok(text))) => text.into(),
        Some((bytes, Err(_))) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
    };
    let all = || headers::iter(packed).map(|(name, value)| (name.to_owned(), printed(value)));
    let object: serde_json::Map<_, _> = all().collect();
    match object.len() == headers::iter(packed).count() {
        true => object.into(),
        false => all().flat_map(|(name, value)| [name.into(), value]).collect(),
    }
}

/// Writes checked JSON on one line, text as a string, and bytes as base64.
pub fn write_json(out: &mut impl Write, datum: Option<Datum>) -> io::Result<()> {
    let Some(Datum { kind, bytes }) = datum else {
        return out.write_all(b"null");
    };
    match kind {
        // In valid JSON a line break is only ever spacing.
        Kind::Json => (bytes.split(|&byte| byte == b'\n' || byte == b'\r'))
            .try_for_each(|piece| out.write_all(piece)),
        Kind::Text => Ok(serde_json::to_writer(out, &String::from_utf8_lossy(bytes))?),
        Kind::Bytes => write!(out, "\"{}\"", BASE64_STANDARD.encode(bytes)),
    }
}
