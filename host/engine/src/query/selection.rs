//! What a query asks for, and what it gets.

use crate::saved::compactly;
use crate::{Window, stored};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use wasmill_formats::Kind;
use wasmill_state::{Descriptor, Shape};

/// One sort of a step's state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// An aggregate's.
    #[default]
    Results,
    /// The rows of the tables that it takes, with their earlier versions.
    Table,
    /// Records that wait: in a join's window, for a grace, or for their turn.
    Buffer,
    /// A plugin's.
    Cells,
    Timers,
}

impl std::fmt::Display for View {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Results come in the order of their keys, then of their windows. Other rows come in the order in which they are stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Selection {
    #[serde(default)]
    pub view: View,
    /// With [`View::Cells`]: only the one of this name.
    #[serde(default)]
    pub cell: Option<String>,
    pub keys: Keys,
    pub window_starts: RangeInclusive<i64>,
    /// The `position` of the last row already seen.
    pub after: Option<Vec<u8>>,
    pub limit: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Keys {
    One(Vec<u8>),
    Prefix(Vec<u8>),
    /// With both ends.
    Between(Vec<u8>, Option<Vec<u8>>),
}

impl Selection {
    pub fn first(limit: usize) -> Self {
        Selection {
            view: View::Results,
            cell: None,
            keys: Keys::Prefix(Vec::new()),
            window_starts: 0..=i64::MAX,
            after: None,
            limit,
        }
    }

    /// The stored keys from and before which its results lie.
    pub(super) fn result_bounds(&self, results: Descriptor) -> (Vec<u8>, Vec<u8>) {
        if results.shape != Shape::Timed {
            return self.keys.bounds(&[results.space], false);
        }
        let (start, end) = self.keys.bounds(&[results.space, 0], true);
        match self.keys {
            Keys::One(_) => (stored::with_number(&start, *self.window_starts.start().max(&0)), end),
            _ => (start, end),
        }
    }
}

impl Keys {
    pub(super) fn has(&self, key: &[u8]) -> bool {
        match self {
            Keys::One(one) => key == one,
            Keys::Prefix(prefix) => key.starts_with(prefix),
            Keys::Between(first, last) => {
                key >= &first[..] && last.as_ref().is_none_or(|it| key <= &it[..])
            }
        }
    }

    /// The stored keys from and before which these lie, where a record's key follows `prefix`.
    pub(super) fn bounds(&self, prefix: &[u8], is_escaped: bool) -> (Vec<u8>, Vec<u8>) {
        let stored = |key: &[u8]| {
            let mut stored = prefix.to_vec();
            if is_escaped {
                stored::push_keyed(&mut stored, key, None)
            } else {
                stored.extend(key)
            }
            stored
        };
        let after = |key: &[u8]| stored(&stored::after(key));
        match self {
            Keys::One(key) => (stored(key), after(key)),
            Keys::Prefix(prefix) => {
                let mut start = stored(prefix);
                // Without the two bytes that end an escaped key.
                start.truncate(start.len() - if is_escaped { 2 } else { 0 });
                let end = stored::end_of(&start);
                (start, end)
            }
            Keys::Between(first, last) => {
                (stored(first), last.as_deref().map_or(stored::end_of(prefix), after))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredRow {
    #[serde(with = "compactly")]
    pub position: Vec<u8>,
    #[serde(with = "compactly")]
    pub key: Vec<u8>,
    pub key_kind: Kind,
    pub window: Option<Window>,
    /// Checked JSON.
    #[serde(with = "compactly")]
    pub value: Vec<u8>,
    #[serde(default)]
    pub details: Details,
}

/// What a row has if it is not a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Details {
    /// The cell that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<String>,
    /// Its own key within the key: that of a group's row, or of an entry in a key's map. It is base64 unless it is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// The step's input that it has come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// A record's time, or the one that a timer is set for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
    /// A timer's: `event` or `wall`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// For a cell that is not scoped to keys, of which each partition has its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    /// Present, and true, if the value is bytes in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_base64: Option<bool>,
}

/// Some of a selection's rows, from its start on.
#[derive(Debug, Default)]
pub struct Page {
    pub rows: Vec<StoredRow>,
    /// The position at which it gave up, having passed over too many entries.
    pub stopped_at: Option<Vec<u8>>,
}
