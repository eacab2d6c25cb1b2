//! `count(DISTINCT …)`. It holds a digest of each value, so that long ones cost no more than short ones.

use crate::{Outcome, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use wasmill_formats::{Datum, Keying};

/// They then take 800 KB, which a changelog's record can hold.
const VALUES_MAX: usize = 50_000;
/// The chance that two of that many agree is under one in 10^19.
const DIGEST_BYTES: usize = 12;

/// A digest, and how many rows have its value (u32).
type Entry = [u8; DIGEST_BYTES + 4];

/// In order.
#[derive(Clone, Default)]
pub(super) struct Distinct(Vec<Entry>);

/// What equal values have in common.
pub(super) fn identity<'a>(value: &'a Value) -> Outcome<Cow<'a, [u8]>> {
    Ok(match value {
        Value::Text(text) => text.as_bytes().into(),
        Value::Time(time, _) => time.to_string().into_bytes().into(),
        Value::Json(json) => Keying::ByValue.spell(Datum::json(json)).datum().bytes.to_vec().into(),
        _ => value.borrowed().text()?.unwrap_or_default().into_owned().into_bytes().into(),
    })
}

fn rows_of(entry: &Entry) -> u32 {
    entry.last_chunk().copied().map_or(0, u32::from_le_bytes)
}

fn with_rows(digest: &[u8], rows: u32) -> Entry {
    let mut entry = Entry::default();
    entry[..DIGEST_BYTES].copy_from_slice(&digest[..DIGEST_BYTES]);
    entry[DIGEST_BYTES..].copy_from_slice(&rows.to_le_bytes());
    entry
}

impl Distinct {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn find(&self, digest: &[u8]) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry[..DIGEST_BYTES].cmp(&digest[..DIGEST_BYTES]))
    }

    fn check_size(&self) -> Outcome<()> {
        (self.len() <= VALUES_MAX).then_some(()).ok_or_else(|| {
            "count(DISTINCT …) holds at most 50,000 values for a key; for more, use approx_count_distinct, \
             or group by the value too and count the groups in a second step"
                .into()
        })
    }

    pub fn add(&mut self, identity: &[u8]) -> Outcome<()> {
        let digest = Sha256::digest(identity);
        match self.find(&digest) {
            Ok(at) => self.0[at] = with_rows(&digest, rows_of(&self.0[at]).saturating_add(1)),
            Err(at) => self.0.insert(at, with_rows(&digest, 1)),
        }
        self.check_size()
    }

    pub fn remove(&mut self, identity: &[u8]) {
        let digest = Sha256::digest(identity);
        let Ok(at) = self.find(&digest) else { return };
        match rows_of(&self.0[at]) {
            0 | 1 => drop(self.0.remove(at)),
            rows => self.0[at] = with_rows(&digest, rows - 1),
        }
    }

    pub fn merge(&mut self, other: &Distinct) -> Outcome<()> {
        self.0.extend_from_slice(&other.0);
        // This sort finds the two runs, and merges them.
        self.0.sort();
        self.0.dedup_by(|next, kept| {
            let is_same = next[..DIGEST_BYTES] == kept[..DIGEST_BYTES];
            if is_same {
                *kept = with_rows(next, rows_of(kept).saturating_add(rows_of(next)));
            }
            is_same
        });
        self.check_size()
    }
}

impl Serialize for Distinct {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_flattened())
    }
}

impl<'de> Deserialize<'de> for Distinct {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Distinct, D::Error> {
        match <&[u8]>::deserialize(deserializer)?.as_chunks() {
            (entries, []) => Ok(Distinct(entries.to_vec())),
            _ => Err(de::Error::custom("it is cut short")),
        }
    }
}
