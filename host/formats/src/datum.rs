use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use std::borrow::Cow;
use wasmill_json::{Pointer, excerpt};

/// What the bytes of a key or value are, between steps. The numbers are those of the WIT and of
/// stored formats, where 0 is null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum Kind {
    Json = 1,
    Text = 2,
    Bytes = 3,
}

impl Kind {
    #[inline]
    pub fn from_code(code: u8) -> Option<Kind> {
        match code {
            1 => Some(Kind::Json),
            2 => Some(Kind::Text),
            3 => Some(Kind::Bytes),
            _ => None,
        }
    }

    #[inline]
    pub fn code_of(datum: Option<Datum>) -> u8 {
        datum.map_or(0, |datum| datum.kind as u8)
    }
}

/// A key or value that is not null.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Datum<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

impl<'a> Datum<'a> {
    pub fn json(json: &'a str) -> Datum<'a> {
        Datum { kind: Kind::Json, bytes: json.as_bytes() }
    }

    pub fn raw(bytes: &'a [u8]) -> Datum<'a> {
        Datum { kind: Kind::Bytes, bytes }
    }

    #[inline]
    pub fn as_str(self) -> Result<&'a str, String> {
        str::from_utf8(self.bytes).map_err(|error| {
            let shown = excerpt(&String::from_utf8_lossy(self.bytes));
            format!("`{shown}` is not UTF-8 text: {error}")
        })
    }
}

/// How a topic's keys or values are written.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Text,
    Bytes,
    Avro,
    Protobuf,
    #[serde(rename = "json-schema")]
    JsonSchema,
    Int,
    Long,
    Double,
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Format::JsonSchema => f.pad("json-schema"),
            _ => f.pad(&format!("{self:?}").to_lowercase()),
        }
    }
}

impl Format {
    pub fn has_schema(self) -> bool {
        matches!(self, Format::Avro | Format::Protobuf | Format::JsonSchema)
    }

    /// Whether steps get other bytes than the topic has: see [`Transcoder`](crate::Transcoder).
    pub fn is_transcoded(self) -> bool {
        !matches!(self, Format::Json | Format::Text | Format::Bytes)
    }

    /// As steps get it.
    pub fn kind(self) -> Kind {
        match self {
            Format::Text => Kind::Text,
            Format::Bytes => Kind::Bytes,
            _ => Kind::Json,
        }
    }

    /// Checks that bytes are of this format's kind.
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Datum<'_>, String> {
        let kind = self.kind();
        let datum = Datum { kind, bytes };
        match kind {
            Kind::Json if bytes.is_ascii() && wasmill_json::is_json(bytes) => {}
            Kind::Json => drop(Pointer::default().find(datum.as_str()?)?),
            Kind::Text if bytes.is_ascii() => {}
            Kind::Text => drop(datum.as_str()?),
            Kind::Bytes => {}
        }
        Ok(datum)
    }

    /// The bytes to write to a topic, or to give to its transcoder. A plugin's word for the kind is checked, not trusted.
    #[inline]
    pub fn encode(self, datum: Datum<'_>) -> Result<Cow<'_, [u8]>, String> {
        let quoted = |text: &str| serde_json::to_vec(text).map_err(|error| error.to_string());
        Ok(match (self.kind(), datum.kind) {
            (Kind::Json, Kind::Text) => quoted(datum.as_str()?)?.into(),
            (Kind::Json, Kind::Bytes) => quoted(&BASE64_STANDARD.encode(datum.bytes))?.into(),
            (Kind::Text, Kind::Json) if datum.bytes.trim_ascii_start().starts_with(b"\"") => {
                unquote(datum.as_str()?.trim_ascii())?
            }
            _ => self.decode(datum.bytes)?.bytes.into(),
        })
    }
}

/// The text of a JSON string.
pub(crate) fn unquote(json: &str) -> Result<Cow<'_, [u8]>, String> {
    let inner = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    match inner.map(str::as_bytes) {
        Some(plain) if memchr::memchr2(b'\\', b'"', plain).is_none() => Ok(plain.into()),
        _ => serde_json::from_str::<String>(json)
            .map(|text| text.into_bytes().into())
            .map_err(|_| format!("{} is not a JSON string", excerpt(json))),
    }
}

/// A field as text: a string without its quotes, and nothing for a null or a place inside one. One that is absent is
/// an error, since its name may be misspelt.
pub fn text_at(value: Datum, pointer: &Pointer) -> Result<Option<String>, String> {
    let json = json_at(value, pointer)?;
    let text = Format::Text.encode(Datum::json(&json))?;
    Ok((json != "null").then(|| String::from_utf8_lossy(&text).into_owned()))
}

/// As [`text_at`], but as JSON.
pub fn json_at(value: Datum, pointer: &Pointer) -> Result<String, String> {
    let whole = Format::Json.encode(value)?;
    let whole = Datum::raw(&whole).as_str()?;
    Ok(match pointer.require(whole) {
        Err(_) if pointer.leads_into_null(whole) => "null",
        found => found?.trim_ascii(),
    }
    .into())
}
