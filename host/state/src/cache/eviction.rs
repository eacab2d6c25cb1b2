//! Giving memory back: by compacting entries, by dropping them, and by spilling segments.

use super::State;
use super::compact::Compact;
use super::runs::Runs;
use super::table::Entry;
use crate::Shape;

/// Entries that are scanned stay in the table, where they have their order.
pub(super) fn may_be_compacted(key: &[u8], value: &[u8], runs: &Runs) -> bool {
    Compact::takes(key, value)
        && (!runs.are_kept_for(key) || runs.schema.shape_of(key) == Shape::Values)
}

impl State {
    fn is_stored(&self) -> bool {
        !self.is_dirty() && self.pinned.is_empty()
    }

    /// Compacts the table's small entries, if those are most of it. It has no effect unless all has been stored.
    pub fn compact(&mut self) {
        let fits = |entry: &Entry, runs: &Runs| may_be_compacted(entry.key(), entry.bytes(), runs);
        let votes = self.table.sample().map(|entry| if fits(entry, &self.runs) { 1 } else { -1 });
        if self.is_stored() && votes.sum::<i32>() > 0 {
            self.thin_out(fits);
        }
    }

    /// What [`evict`](Self::evict) could free, now or by a later commit.
    pub fn evictable_bytes(&self) -> usize {
        self.bytes() - self.segments.spilling_bytes()
    }

    /// Shrinks whichever part is the largest. It has no effect unless all has been stored.
    pub fn evict(&mut self) {
        if !self.is_stored() {
            return;
        }
        let table = self.table.bytes() + self.runs.bytes();
        let segments = self.segments.bytes() - self.segments.spilling_bytes();
        if segments > table.max(self.compact.bytes()) {
            self.segments.begin_spill();
        } else if self.compact.bytes() > table {
            self.compact.shed(|key| self.residency.note_evicted(key, &self.runs.schema));
        } else {
            let is_old = self.table.older_half();
            self.thin_out(|entry, _| is_old(entry));
        }
    }

    /// Takes entries out of the table, and compacts those that it can.
    fn thin_out(&mut self, leaves: impl Fn(&Entry, &Runs) -> bool) {
        let State { table, compact, runs, residency, .. } = self;
        let moves = table.extract(
            |entry| leaves(entry, runs),
            |gone| {
                compact.warm(gone.iter().map(Entry::key));
                for (key, value) in gone.iter().filter_map(|it| Some((it.key(), it.value()?))) {
                    match may_be_compacted(key, value, runs) && compact.add(key, value) {
                        true => residency.note_compacted(key, &runs.schema),
                        false => residency.note_evicted(key, &runs.schema),
                    }
                }
            },
        );
        runs.renumber(&moves);
    }
}
