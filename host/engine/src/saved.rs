//! Rows and columns as JSON that people can read, and that gives back the very same bytes.

use crate::{Batch, Column, Row, Window};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wasmill_formats::{Datum, Kind};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Spelling", try_from = "Spelling")]
pub(crate) struct Saved(Kind, Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Spelling {
    Json(String),
    Text(String),
    Bytes(String),
    /// With its kind, since it need not be what it claims.
    Base64(u8, String),
}

impl Saved {
    pub fn datum(&self) -> Datum<'_> {
        Datum { kind: self.0, bytes: &self.1 }
    }
}

impl From<Datum<'_>> for Saved {
    fn from(datum: Datum) -> Saved {
        Saved(datum.kind, datum.bytes.to_vec())
    }
}

impl From<Saved> for Spelling {
    fn from(Saved(kind, bytes): Saved) -> Spelling {
        match (kind, String::from_utf8(bytes)) {
            (Kind::Json, Ok(text)) => Spelling::Json(text),
            (Kind::Text, Ok(text)) => Spelling::Text(text),
            (Kind::Bytes, Ok(text)) => Spelling::Bytes(text),
            (_, Err(error)) => {
                Spelling::Base64(kind as u8, BASE64_STANDARD.encode(error.as_bytes()))
            }
        }
    }
}

impl TryFrom<Spelling> for Saved {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Saved, String> {
        Ok(match spelling {
            Spelling::Json(text) => Saved(Kind::Json, text.into()),
            Spelling::Text(text) => Saved(Kind::Text, text.into()),
            Spelling::Bytes(text) => Saved(Kind::Bytes, text.into()),
            Spelling::Base64(kind, text) => Saved(
                Kind::from_code(kind).ok_or("a value has an unknown kind")?,
                BASE64_STANDARD.decode(text).map_err(|error| error.to_string())?,
            ),
        })
    }
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len()).map(|row| self.get(row).map(Saved::from)))
    }
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Column, D::Error> {
        let rows = Vec::<Option<Saved>>::deserialize(deserializer)?;
        Ok(rows.iter().map(|row| row.as_ref().map(Saved::datum)).collect())
    }
}

#[derive(Serialize, Deserialize)]
struct SavedRow {
    key: Option<Saved>,
    value: Option<Saved>,
    timestamp: i64,
    window: Option<Window>,
    /// Packed.
    headers: Saved,
    input: u8,
    /// Its key before a `group_by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    input_key: Option<Saved>,
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows().map(|row| SavedRow {
            key: row.key.map(Saved::from),
            value: row.value.map(Saved::from),
            timestamp: row.time,
            window: row.window,
            headers: Datum::raw(row.headers).into(),
            input: row.input,
            input_key: row.member.map(Saved::from),
        }))
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Batch, D::Error> {
        let rows = Vec::<SavedRow>::deserialize(deserializer)?;
        let rows = rows.iter().map(|row| Row {
            key: row.key.as_ref().map(Saved::datum),
            value: row.value.as_ref().map(Saved::datum),
            time: row.timestamp,
            window: row.window,
            headers: row.headers.datum().bytes,
            input: row.input,
            member: row.input_key.as_ref().map(Saved::datum),
            ..Row::default()
        });
        Ok(rows.collect())
    }
}

/// For serde's `with`: bytes as base64.
pub(crate) mod compactly {
    use super::{BASE64_STANDARD, Deserialize, Deserializer, Engine, Serializer};
    use serde::de::Error;

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
