use crate::datum::{Datum, Kind, unquote};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;
use std::fmt;
use wasmill_json::Pointer;

/// Where in a JSON value its key is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum KeyPath {
    One(Pointer),
    /// Gives a JSON array.
    List(Vec<Pointer>),
}

pub struct Key<'a>(Kind, Cow<'a, [u8]>);

impl Key<'_> {
    pub(crate) fn into_owned(self) -> Key<'static> {
        Key(self.0, self.1.into_owned().into())
    }

    pub fn datum(&self) -> Datum<'_> {
        Datum { kind: self.0, bytes: &self.1 }
    }
}

impl KeyPath {
    /// A string without its quotes, anything else as written, and no key for JSON's `null`.
    pub fn extract<'a>(&self, json: &'a str) -> Result<Option<Key<'a>>, String> {
        Ok(match self {
            KeyPath::One(pointer) => canonical_key(pointer.require(json)?)?,
            KeyPath::List(pointers) => {
                let parts = (pointers.iter())
                    .map(|pointer| canonical(pointer.require(json)?))
                    .collect::<Result<Vec<_>, _>>()?;
                let array = format!("[{}]", parts.join(","));
                Some(Key(Kind::Json, array.into_bytes().into()))
            }
        })
    }
}

#[inline]
pub(crate) fn canonical_key(json: &str) -> Result<Option<Key<'_>>, String> {
    Ok(match json {
        "null" => None,
        _ if json.starts_with('"') => Some(Key(Kind::Text, unquote(json)?)),
        _ => Some(Key(Kind::Json, into_bytes(canonical(json)?))),
    })
}

/// Spacing and escapes must not split one group in two.
fn canonical(json: &str) -> Result<Cow<'_, str>, String> {
    if !json.starts_with(['{', '[']) && !json.contains('\\') {
        return Ok(json.into());
    }
    let value: serde_json::Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    Ok(value.to_string().into())
}

fn into_bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

impl<'de> Deserialize<'de> for KeyPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<KeyPath, D::Error> {
        struct OneOrList;
        impl<'de> Visitor<'de> for OneOrList {
            type Value = KeyPath;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON pointer such as \"/user\", or a list of them")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<KeyPath, E> {
                text.parse().map(KeyPath::One).map_err(E::custom)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<KeyPath, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(KeyPath::List)
            }
        }
        deserializer.deserialize_any(OneOrList)
    }
}

/// The partition that Kafka's Java clients choose for a key: murmur2 with their seed.
#[inline]
pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (mixed ^ (mixed >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        let word = (tail.iter().rev()).fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    ((hash ^ (hash >> 15)) & 0x7fff_ffff) % partitions.max(1)
}
