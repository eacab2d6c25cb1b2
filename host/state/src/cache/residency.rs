//! Which of a store's entries are known to be in memory. That spares the lookups of keys that it lacks.

use crate::Schema;

/// A set of spaces, with a bit for each letter.
#[derive(Clone, Copy, Default)]
pub(super) struct Spaces(u32);

#[inline]
fn bit_of(key: &[u8]) -> u32 {
    key.first().map_or(0, |space| 1 << (space % 32))
}

impl Spaces {
    #[inline]
    pub fn has(self, key: &[u8]) -> bool {
        self.0 & bit_of(key) != 0
    }

    pub fn add(&mut self, key: &[u8]) {
        self.0 |= bit_of(key);
    }
}

#[derive(Default)]
pub(super) struct Residency {
    /// Those that have been read to their end, and those that have lost an entry since the store was opened.
    pub preloaded: Spaces,
    pub evicted: Spaces,
    /// Those that have had entries compacted, which a scan does not see.
    compact: Spaces,
    /// Every timed entry with a later time is in memory.
    pub horizon: Option<i64>,
    /// The latest time of a timed entry that has been compacted.
    compacted_until: Option<i64>,
}

impl Residency {
    #[inline]
    pub fn is_whole(&self, key: &[u8]) -> bool {
        self.preloaded.has(key) && !self.evicted.has(key)
    }

    /// Whether the key is absent if memory lacks it.
    #[inline]
    pub fn knows(&self, key: &[u8], schema: &Schema) -> bool {
        self.is_whole(key) || self.horizon.is_some_and(|it| schema.time_in(key) > Some(it))
    }

    /// Whether the table has all of the key's range from there on.
    #[inline]
    pub fn knows_range(&self, from: &[u8], schema: &Schema) -> bool {
        self.knows(from, schema)
            && (!self.compact.has(from) || schema.time_in(from) > self.compacted_until)
    }

    pub fn note_compacted(&mut self, key: &[u8], schema: &Schema) {
        self.compact.add(key);
        self.compacted_until = self.compacted_until.max(schema.time_in(key));
    }

    pub fn note_evicted(&mut self, key: &[u8], schema: &Schema) {
        self.evicted.add(key);
        self.horizon = self.horizon.and_then(|it| Some(it).max(schema.time_in(key)));
    }
}
