use crate::Document;
use crate::datum::{Datum, Kind, unquote};
use crate::spelling::{by_value, quoted};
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

/// When two JSON keys are one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Keying {
    /// Spaces, the order of fields and escapes do not count, and every digit does.
    #[default]
    ByValue,
    /// As in the state that 0.1.0 stored: a topic's and a plugin's keys byte for byte, and a
    /// field's without spaces and escapes.
    AsSpelled,
}

pub struct Key<'a>(Kind, Cow<'a, [u8]>);

impl<'a> From<Datum<'a>> for Key<'a> {
    fn from(key: Datum<'a>) -> Key<'a> {
        Key(key.kind, key.bytes.into())
    }
}

impl<'a> Key<'a> {
    pub fn into_bytes(self) -> Cow<'a, [u8]> {
        self.1
    }

    pub fn into_owned(self) -> Key<'static> {
        Key(self.0, self.1.into_owned().into())
    }

    pub fn datum(&self) -> Datum<'_> {
        Datum { kind: self.0, bytes: &self.1 }
    }

    /// As a topic with JSON keys has it: a string in quotes.
    pub fn quoted(self) -> Self {
        match (self.0, str::from_utf8(&self.1)) {
            (Kind::Text, Ok(text)) => Key(Kind::Json, quoted(text).into_bytes().into()),
            _ => self,
        }
    }
}

impl Keying {
    /// A key from a topic or a plugin.
    #[inline]
    pub fn spell(self, key: Datum<'_>) -> Key<'_> {
        match (self, key.kind) {
            (Keying::ByValue, Kind::Json) => match str::from_utf8(key.bytes) {
                Ok(json) => Key(Kind::Json, into_bytes(by_value(json))),
                Err(_) => key.into(),
            },
            _ => key.into(),
        }
    }

    /// A field as a key: a string without its quotes, and no key for JSON's `null`.
    #[inline]
    pub fn field(self, json: &str) -> Result<Option<Key<'_>>, String> {
        Ok(match json {
            "null" => None,
            _ if json.starts_with('"') => Some(Key(Kind::Text, unquote(json)?)),
            _ => Some(Key(Kind::Json, into_bytes(self.part(json)?))),
        })
    }

    fn part(self, json: &str) -> Result<Cow<'_, str>, String> {
        if self == Keying::ByValue {
            return Ok(by_value(json));
        }
        if !json.starts_with(['{', '[']) && !json.contains('\\') {
            return Ok(json.into());
        }
        let value = serde_json::from_str::<serde_json::Value>(json);
        Ok(value.map_err(|error| error.to_string())?.to_string().into())
    }
}

impl KeyPath {
    /// A field that is absent is an error.
    pub fn extract<'a>(
        &self,
        json: Document<'a, '_>,
        keying: Keying,
    ) -> Result<Option<Key<'a>>, String> {
        self.key_of(keying, |pointer| json.require(pointer))
    }

    /// A field that is absent is null.
    pub fn find<'a>(&self, json: &'a str, keying: Keying) -> Result<Option<Key<'a>>, String> {
        self.key_of(keying, |pointer| Ok(pointer.find(json)?.unwrap_or("null")))
    }

    pub fn pointers(&self) -> &[Pointer] {
        match self {
            KeyPath::One(pointer) => std::slice::from_ref(pointer),
            KeyPath::List(pointers) => pointers,
        }
    }

    #[inline]
    fn key_of<'a>(
        &self,
        keying: Keying,
        follow: impl Fn(&Pointer) -> Result<&'a str, wasmill_json::Error>,
    ) -> Result<Option<Key<'a>>, String> {
        match self {
            KeyPath::One(pointer) => keying.field(follow(pointer)?),
            KeyPath::List(pointers) => {
                let parts = (pointers.iter())
                    .map(|pointer| keying.part(follow(pointer)?))
                    .collect::<Result<Vec<_>, _>>()?;
                let array = format!("[{}]", parts.join(","));
                Ok(Some(Key(Kind::Json, array.into_bytes().into())))
            }
        }
    }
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
