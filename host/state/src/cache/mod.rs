//! One partition of one store: recent writes and a read cache, above committed state.
//!
//! The store below may lag behind the commits. So a changed entry stays in memory until the caller
//! has said [`State::mark_stored`].
//!
//! An entry that is in memory is either in the table, where it is used, or compacted. It is never in both.

mod compact;
mod erasing;
mod eviction;
mod expiry;
mod fork;
mod loading;
mod pages;
mod queues;
mod residency;
mod runs;
mod scan;
mod table;
mod timed_rows;
mod windows;

pub use erasing::Erased;
pub use table::Id;
pub use timed_rows::{RowScan, RowsKey};
pub use windows::Segmenting;

use crate::queue::QUEUE_COUNT;
use crate::segments::{Segments, SegmentsMark};
use crate::{CELLS, Change, Committed, Schema, Shape, StoreError, WriteError, encoding};
use compact::Compact;
use expiry::ScheduledExpiry;
use loading::Preload;
use queues::Head;
use residency::Residency;
use runs::Runs;
use std::sync::Arc;
use table::{Entry, Logged, Presence, Table};
use windows::Packed;

/// The default is empty and takes no writes.
#[derive(Default)]
pub struct State {
    committed: Option<Arc<dyn Committed>>,
    entry_bytes_max: usize,
    table: Table,
    /// It has the schema.
    runs: Runs,
    compact: Compact,
    /// The value that was last taken from there.
    taken: Vec<u8>,
    segments: Segments,
    residency: Residency,
    preloads: Vec<Preload>,
    /// In the order of their first change, which keeps hash order out of the changelog.
    dirty: Vec<Id>,
    dirty_bytes: usize,
    packed: Vec<Packed>,
    segmenting: Option<Segmenting>,
    /// The segments that end by this time have expired.
    expired_until: Option<i64>,
    pinned: Vec<Id>,
    heads: [Head; QUEUE_COUNT],
    scheduled: Vec<ScheduledExpiry>,
    undo: Vec<Undo>,
    undo_values: Vec<u8>,
    /// As of the last commit, and since then.
    has_cells: bool,
    has_written_cells: bool,
}

struct Undo {
    id: Id,
    presence: Presence,
    value_start: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct StateMark {
    undo: usize,
    dirty: usize,
    dirty_bytes: usize,
    scheduled: usize,
    segments: SegmentsMark,
    next_due: [i64; QUEUE_COUNT],
}

impl State {
    /// `entry_bytes_max` is the most that the changelog takes of a key and its value.
    pub fn new(committed: Arc<dyn Committed>, schema: Schema, entry_bytes_max: usize) -> State {
        State {
            committed: Some(committed),
            entry_bytes_max,
            runs: Runs::new(schema),
            ..State::default()
        }
    }

    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.runs.schema
    }

    /// Takes the caller's word that the store has no timed entry with a later time.
    pub fn assume_nothing_after(&mut self, time: i64) {
        self.residency.horizon = Some(time);
    }

    /// Of the timed entries that the next commit writes.
    pub fn latest_changed_time(&self) -> Option<i64> {
        self.schema().descriptors().find(|it| it.shape == Shape::Timed)?;
        self.changes().filter_map(|change| self.schema().time_in(change.key)).max()
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StoreError> {
        let id = self.load(key)?;
        Ok(self.value(id))
    }

    /// The key's entry, present or not.
    #[inline]
    pub fn load(&mut self, key: &[u8]) -> Result<Id, StoreError> {
        let id = self.find_or_add(key);
        if self.table[id].presence == Presence::Unread {
            let value = self.committed.as_ref().map_or(Ok(None), |below| below.get(key))?;
            self.take_answer(id, value);
            self.note_miss(key);
        }
        Ok(id)
    }

    /// Fills an unread entry with what the store below has.
    fn take_answer(&mut self, id: Id, value: Option<Vec<u8>>) {
        match value {
            Some(value) => self.take_stored(id, &value),
            None => {
                (self.table[id].presence, self.table[id].logged) = (Presence::Absent, Logged::NEVER)
            }
        }
    }

    #[inline]
    fn take_stored(&mut self, id: Id, value: &[u8]) {
        self.table[id].logged = Logged::of(value);
        self.assign(id, Presence::Present, &[value]);
    }

    #[inline]
    pub fn key(&self, id: Id) -> &[u8] {
        self.table[id].key()
    }

    #[inline]
    pub fn value(&self, id: Id) -> Option<&[u8]> {
        self.table[id].value()
    }

    /// A number that a step may leave with an entry, in place of a map of its own. It may be stale.
    #[inline]
    pub fn note(&mut self, id: Id) -> &mut u32 {
        &mut self.table[id].note
    }

    /// Sets `key` to the parts laid end to end.
    pub fn put(&mut self, key: &[u8], parts: &[&[u8]]) -> Result<(), WriteError> {
        self.check_size(key.len())?;
        self.has_written_cells |= key.first() == Some(&CELLS.space);
        let id = self.find_or_add(key);
        self.set(id, parts)
    }

    /// Writes one of the host's own entries.
    #[inline]
    pub fn put_own(&mut self, key: &[u8], payload: &[u8]) -> Result<(), WriteError> {
        self.put(key, &[&encoding::header(0), payload])
    }

    pub fn get_owned(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.get(key)?.map(<[u8]>::to_vec))
    }

    /// The entry of a key that has never been used.
    #[inline]
    pub fn add_new(&mut self, key: &[u8]) -> Id {
        self.find(key).unwrap_or_else(|| self.table.add(key, Presence::Absent))
    }

    #[inline(always)]
    pub fn set(&mut self, id: Id, parts: &[&[u8]]) -> Result<(), WriteError> {
        self.check_size(self.key(id).len() + parts.iter().map(|part| part.len()).sum::<usize>())?;
        self.change(id, Presence::Present, parts);
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.has_written_cells |= key.first() == Some(&CELLS.space);
        // A key too long to store is not there, and its tombstone could not be written.
        if key.len() <= self.entry_bytes_max {
            let id = self.find_or_add(key);
            self.unset(id);
        }
    }

    #[inline]
    pub fn unset(&mut self, id: Id) {
        self.change(id, Presence::Absent, &[]);
    }

    #[inline]
    fn check_size(&self, bytes: usize) -> Result<(), WriteError> {
        let limit = self.entry_bytes_max;
        if bytes <= limit { Ok(()) } else { Err(WriteError::TooLarge { bytes, limit }) }
    }

    #[inline(always)]
    fn change(&mut self, id: Id, presence: Presence, parts: &[&[u8]]) {
        let entry = &mut self.table[id];
        self.undo.push(Undo { id, presence: entry.presence, value_start: self.undo_values.len() });
        self.undo_values.extend_from_slice(entry.bytes());
        let was_dirty = std::mem::replace(&mut entry.is_dirty, true);
        self.assign(id, presence, parts);
        if !was_dirty {
            self.dirty.push(id);
            self.dirty_bytes +=
                size_of::<Entry>() + self.key(id).len() + self.table[id].bytes().len();
        }
    }

    /// Changes an entry in memory, and its place in a run with it.
    #[inline(always)]
    fn assign(&mut self, id: Id, presence: Presence, parts: &[&[u8]]) {
        self.table.fill(id, parts);
        let before = std::mem::replace(&mut self.table[id].presence, presence);
        if before == presence || !self.runs.are_kept_for(self.key(id)) {
            return;
        }
        match (before, presence) {
            (Presence::Present, _) => self.runs.remove(id, &self.table),
            (_, Presence::Present) => self.runs.insert(id, &self.table),
            _ => {}
        }
        // A write has been undone, and a scan may have passed over what lay below it.
        if presence == Presence::Unread {
            self.runs.uncover(self.table[id].key());
        }
    }

    /// The key's entry, if memory has one.
    #[inline]
    fn find(&mut self, key: &[u8]) -> Option<Id> {
        self.table.find(key).or_else(|| {
            self.compact.take(key, &mut self.taken).then(|| {
                let (id, value) =
                    (self.table.add(key, Presence::Unread), std::mem::take(&mut self.taken));
                self.take_stored(id, &value);
                self.taken = value;
                id
            })
        })
    }

    #[inline]
    fn find_or_add(&mut self, key: &[u8]) -> Id {
        match self.find(key) {
            Some(id) => {
                self.table.touch(id);
                id
            }
            None if self.residency.knows(key, self.schema()) => {
                self.table.add(key, Presence::Absent)
            }
            None => self.table.add(key, Presence::Unread),
        }
    }

    #[inline]
    pub fn mark(&self) -> StateMark {
        StateMark {
            undo: self.undo.len(),
            dirty: self.dirty.len(),
            dirty_bytes: self.dirty_bytes,
            scheduled: self.scheduled.len(),
            segments: self.segments.mark(),
            next_due: self.heads.each_ref().map(|head| head.due),
        }
    }

    pub fn roll_back(&mut self, mark: StateMark) {
        self.heads = mark.next_due.map(|due| Head { due, order: Vec::new() });
        let mut values = std::mem::take(&mut self.undo_values);
        for undo in self.undo.split_off(mark.undo).into_iter().rev() {
            self.assign(undo.id, undo.presence, &[&values[undo.value_start..]]);
            values.truncate(undo.value_start);
        }
        self.undo_values = values;
        self.dirty.drain(mark.dirty..).for_each(|id| self.table[id].is_dirty = false);
        self.dirty_bytes = mark.dirty_bytes;
        self.scheduled.truncate(mark.scheduled);
        self.segments.roll_back(mark.segments);
    }

    /// Of the values that it keeps to roll back.
    #[inline]
    pub fn undo_bytes(&self) -> usize {
        self.undo_values.len()
    }

    /// Gives up every mark.
    pub fn forget_undo(&mut self) {
        self.undo.clear();
        self.undo_values.clear();
        self.segments.forget_undo();
        self.table.update();
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty() || !self.packed.is_empty() || !self.segments.open.is_empty()
    }

    /// Every commit so far, even if the store below lags.
    pub fn snapshot(&self) -> Result<Option<Arc<dyn Committed>>, StoreError> {
        self.committed.clone().map(Committed::snapshot).transpose()
    }

    /// Whether the key has been written since the last commit.
    pub fn has_changed(&self, key: &[u8]) -> bool {
        let is_packed = |id| self.packed.iter().any(|it| it.id == id);
        self.table.find(key).is_some_and(|id| self.table[id].is_dirty || is_packed(id))
    }

    /// What the next commit must write to the local store.
    #[inline]
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let change =
            |&Packed { id, is_new }| Change { key: self.key(id), value: self.value(id), is_new };
        self.packed.iter().map(change).chain(self.logged_changes())
    }

    /// Those of them that the changelog needs.
    #[inline]
    pub fn logged_changes(&self) -> impl Iterator<Item = Change<'_>> {
        (self.dirty.iter().map(|&id| &self.table[id]))
            .filter(|entry| entry.presence == Presence::Present || entry.maybe_committed())
            .map(|entry| Change {
                key: entry.key(),
                value: entry.value(),
                is_new: !entry.maybe_committed(),
            })
    }

    pub fn mark_committed(&mut self) {
        for Packed { id, .. } in std::mem::take(&mut self.packed) {
            if !std::mem::replace(&mut self.table[id].is_pinned, true) {
                self.pinned.push(id);
            }
        }
        for id in self.dirty.drain(..) {
            let entry = &mut self.table[id];
            let is_present = entry.presence == Presence::Present;
            let was_written = is_present || entry.maybe_committed();
            entry.logged = if is_present { Logged::ALONE } else { Logged::NEVER };
            entry.is_dirty = false;
            match (entry.is_pinned, was_written) {
                (true, _) => {}
                (false, true) => {
                    entry.is_pinned = true;
                    self.pinned.push(id);
                }
                (false, false) => self.table.remove(id),
            }
        }
        self.has_cells |= std::mem::take(&mut self.has_written_cells);
        self.dirty_bytes = 0;
        (self.undo, self.undo_values, self.scheduled) = Default::default();
    }

    /// Call right after a commit, once the store below has that and all before it.
    pub fn mark_stored(&mut self) {
        if self.is_dirty() {
            return;
        }
        self.dirty = Vec::new();
        for id in std::mem::take(&mut self.pinned) {
            self.table[id].is_pinned = false;
            let is_pack = self.schema().shape_of(self.key(id)) == Shape::Packs;
            if is_pack || self.table[id].presence == Presence::Absent {
                self.table.remove(id);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let ids = (self.dirty.len() + self.pinned.len()) * size_of::<Id>();
        let undo = self.undo_values.len() + self.undo.len() * size_of::<Undo>();
        self.table.bytes()
            + self.runs.bytes()
            + self.compact.bytes()
            + self.segments.bytes()
            + ids
            + undo
            + self.scheduled.len() * size_of::<ScheduledExpiry>()
    }

    /// Roughly what a commit would have to copy.
    pub fn uncommitted_bytes(&self) -> usize {
        self.dirty_bytes + self.segments.open_bytes
    }
}
