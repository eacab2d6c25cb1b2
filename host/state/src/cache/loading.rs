//! Reading before it is asked for. A key costs the store below far more alone than in a scan.

use super::State;
use super::eviction::may_be_compacted;
use super::table::Presence;
use crate::{StoreError, encoding};

/// Fewer are no reason to read a space.
const MISSES_MIN: usize = 16;
const ROWS_PER_MISS: usize = 64;
/// For one call, which holds up the worker.
const BYTES_MAX: usize = 2 << 20;
const PAGE_ROWS_MAX: usize = 256;
/// A table this small stays in the processor's cache.
const WARM_ENTRIES_MAX: usize = 1024;

/// A space whose keys have been looked up in the store below.
pub(super) struct Preload {
    next: Vec<u8>,
    misses: usize,
}

/// How many entries to read next, after these. Few at first, since entries may be large.
fn next_rows(rows: usize, bytes: usize) -> usize {
    ((BYTES_MAX - bytes) * rows / bytes.max(1)).min(rows).max(4)
}

impl State {
    pub(super) fn note_miss(&mut self, key: &[u8]) {
        let Some(&space) = key.first().filter(|_| !self.residency.evicted.has(key)) else { return };
        match self.preloads.iter_mut().find(|it| it.next[0] == space) {
            Some(known) => known.misses += 1,
            None => self.preloads.push(Preload { next: vec![space], misses: 1 }),
        }
    }

    /// Reads on through the spaces that have had misses, in proportion to those, until each is all in
    /// memory or has had an entry evicted. Call it right after a commit, while there is room.
    pub fn preload(&mut self) -> Result<(), StoreError> {
        if self.is_dirty() {
            return Ok(());
        }
        for mut preload in std::mem::take(&mut self.preloads) {
            if self.residency.preloaded.has(&preload.next)
                || self.residency.evicted.has(&preload.next)
            {
                continue;
            }
            if preload.misses >= MISSES_MIN {
                let rows = std::mem::take(&mut preload.misses) * ROWS_PER_MISS;
                self.read_on(&mut preload.next, rows)?;
            }
            self.preloads.push(preload);
        }
        Ok(())
    }

    fn read_on(&mut self, next: &mut Vec<u8>, rows_max: usize) -> Result<(), StoreError> {
        let Some(below) = self.committed.clone() else { return Ok(()) };
        let (end, mut rows, mut bytes) = (encoding::end_of(&next[..1]), 0, 0);
        while rows < rows_max && bytes < BYTES_MAX {
            let limit = next_rows(rows, bytes).min(PAGE_ROWS_MAX);
            let page = below.scan(next, &end, limit)?;
            self.compact.warm(page.iter().map(|(key, _)| &key[..]));
            for (key, value) in &page {
                self.keep(key, value);
                (rows, bytes) = (rows + 1, bytes + key.len() + value.len());
            }
            let Some((last, _)) = page.last().filter(|_| page.len() == limit) else {
                self.residency.preloaded.add(next);
                break;
            };
            *next = encoding::after(last);
        }
        Ok(())
    }

    /// What memory has of the key stands, since the store below may lag.
    fn keep(&mut self, key: &[u8], value: &[u8]) {
        let known = self.table.find(key);
        if known.is_none() && self.compact.contains(key) {
            return;
        }
        if known.is_none()
            && may_be_compacted(key, value, &self.runs)
            && self.compact.add(key, value)
        {
            return self.residency.note_compacted(key, &self.runs.schema);
        }
        let id = known.unwrap_or_else(|| self.table.add(key, Presence::Unread));
        if self.table[id].presence == Presence::Unread {
            self.take_stored(id, value);
        }
    }

    /// Whether [`prefetch`](Self::prefetch) is worth the making of its keys.
    #[inline]
    pub fn wants_prefetch(&self) -> bool {
        self.table.len() > WARM_ENTRIES_MAX || !self.compact.is_empty()
    }

    /// Makes these keys quick to load. Those that memory lacks are read together, in key order.
    pub fn prefetch(&mut self, keys: &[&[u8]]) -> Result<(), StoreError> {
        let mut missing = self.table.warm(keys);
        self.compact.warm(missing.iter().copied());
        missing
            .retain(|key| !self.residency.knows(key, self.schema()) && !self.compact.contains(key));
        missing.sort_unstable();
        missing.dedup();
        let Some(below) = self.committed.clone() else { return Ok(()) };
        // What is left is read when its turn comes.
        let (mut rest, mut rows, mut bytes) = (&missing[..], 0, 0);
        while !rest.is_empty() && bytes < BYTES_MAX {
            let count = next_rows(rows, bytes).min(rest.len());
            let keys = rest.split_off(..count).unwrap_or_default();
            for (key, value) in keys.iter().zip(below.get_sorted(keys)?) {
                (rows, bytes) = (rows + 1, bytes + value.as_ref().map_or(0, Vec::len));
                let id = self.table.add(key, Presence::Unread);
                self.take_answer(id, value);
                self.note_miss(key);
            }
        }
        Ok(())
    }
}
