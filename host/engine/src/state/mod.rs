//! One partition of one store: uncommitted writes and a read cache, above committed state.

mod cells;
mod expiry;
mod fork;
mod plugin_value;
mod queue;
mod scan;
pub mod stored;

pub(crate) use plugin_value::PluginValue;
pub(crate) use queue::Queue;

use crate::Failure;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use queue::{Head, QUEUES};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

/// The local state cannot be read or written, or the machine has failed in some other way.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// What has been committed to one partition of a store.
pub trait Committed: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// The first `limit` entries from `start` up to but excluding `end`.
    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError>;

    /// What it holds now, whatever is committed later.
    fn snapshot(self: Arc<Self>) -> Arc<dyn Committed>;
}

/// Hash table slot, vector headers and allocator rounding.
const ENTRY_OVERHEAD_BYTES: usize = 96;

/// The default is empty and takes no writes.
#[derive(Default)]
pub struct State {
    committed: Option<Arc<dyn Committed>>,
    entry_bytes_max: usize,
    hasher: RandomState,
    index: HashTable<u32>,
    entries: Vec<Entry>,
    /// In the order of their first change, which keeps hash order out of the changelog.
    dirty: Vec<u32>,
    /// The start of `dirty` in key order. Only scans extend it, so only they pay for it.
    ordered: BTreeMap<Box<[u8]>, u32>,
    heads: [Head; QUEUES],
    undo: Vec<Undo>,
    undo_values: Vec<u8>,
    bytes: usize,
    has_written_cells: bool,
}

struct Entry {
    key: Box<[u8]>,
    value: Vec<u8>,
    presence: Presence,
    dirty: bool,
    /// False once known to be absent below, so that setting and deleting it costs no tombstone.
    maybe_committed: bool,
    used: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Unread,
    Absent,
    Present,
}

struct Undo {
    entry: u32,
    presence: Presence,
    value_start: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct StateMark {
    undo: usize,
    dirty: usize,
    next_due: [i64; QUEUES],
}

impl State {
    /// `entry_bytes_max` is the most that the changelog takes of a key and its value.
    pub fn new(committed: Arc<dyn Committed>, entry_bytes_max: usize) -> State {
        State { committed: Some(committed), entry_bytes_max, ..State::default() }
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StoreError> {
        let index = self.find_or_add(key);
        let entry = &mut self.entries[index];
        if entry.presence == Presence::Unread {
            let value = self.committed.as_ref().map_or(Ok(None), |below| below.get(key))?;
            entry.maybe_committed = value.is_some();
            entry.presence = value.as_ref().map_or(Presence::Absent, |_| Presence::Present);
            entry.value = value.unwrap_or_default();
            self.bytes += entry.value.len();
        }
        Ok(entry.current())
    }

    /// Sets `key` to the parts laid end to end.
    pub fn put(&mut self, key: &[u8], parts: &[&[u8]]) -> Result<(), Failure> {
        self.check_size(key.len() + parts.iter().map(|part| part.len()).sum::<usize>())?;
        let index = self.change(key, Presence::Present);
        let value = &mut self.entries[index].value;
        parts.iter().for_each(|part| value.extend_from_slice(part));
        if value.capacity() > 2 * value.len() {
            value.shrink_to_fit();
        }
        self.bytes += value.len();
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) {
        // A key too long to store is not there, and its tombstone could not be written.
        if self.check_size(key.len()).is_ok() {
            let index = self.change(key, Presence::Absent);
            self.entries[index].value = Vec::new();
        }
    }

    fn check_size(&self, bytes: usize) -> Result<(), String> {
        let limit = self.entry_bytes_max;
        if bytes <= limit {
            return Ok(());
        }
        Err(format!(
            "a state entry of {bytes} bytes is too large: the changelog topic takes {limit}. \
             Keep less for each key, or raise that topic's max.message.bytes and restart"
        ))
    }

    /// Saves an entry's value for a rollback, and empties it.
    fn change(&mut self, key: &[u8], presence: Presence) -> usize {
        let index = self.find_or_add(key);
        let entry = &mut self.entries[index];
        self.undo.push(Undo {
            entry: index as u32,
            presence: entry.presence,
            value_start: self.undo_values.len(),
        });
        self.bytes -= entry.value.len();
        self.undo_values.append(&mut entry.value);
        entry.presence = presence;
        if !entry.dirty {
            entry.dirty = true;
            self.dirty.push(index as u32);
        }
        index
    }

    fn find_or_add(&mut self, key: &[u8]) -> usize {
        let (entries, hasher) = (&mut self.entries, &self.hasher);
        let hash = hasher.hash_one(key);
        if let Some(&index) = self.index.find(hash, |&i| *entries[i as usize].key == *key) {
            entries[index as usize].used = true;
            return index as usize;
        }
        entries.push(Entry {
            key: key.into(),
            value: Vec::new(),
            presence: Presence::Unread,
            dirty: false,
            maybe_committed: true,
            used: true,
        });
        self.bytes += key.len() + ENTRY_OVERHEAD_BYTES;
        let rehash = |&i: &u32| hasher.hash_one(&*entries[i as usize].key);
        self.index.insert_unique(hash, entries.len() as u32 - 1, rehash);
        entries.len() - 1
    }

    pub(crate) fn mark(&self) -> StateMark {
        StateMark {
            undo: self.undo.len(),
            dirty: self.dirty.len(),
            next_due: self.heads.each_ref().map(|head| head.due),
        }
    }

    pub(crate) fn roll_back(&mut self, mark: StateMark) {
        self.heads = mark.next_due.map(|due| Head { due, order: Vec::new() });
        for undo in self.undo.drain(mark.undo..).rev() {
            let entry = &mut self.entries[undo.entry as usize];
            self.bytes -= entry.value.len();
            entry.value = self.undo_values.split_off(undo.value_start);
            entry.presence = undo.presence;
            self.bytes += entry.value.len();
        }
        for index in self.dirty.drain(mark.dirty..) {
            let entry = &mut self.entries[index as usize];
            entry.dirty = false;
            self.ordered.remove(&entry.key);
        }
    }

    /// Gives up every mark.
    pub fn forget_undo(&mut self) {
        self.undo.clear();
        self.undo.shrink_to(1 << 16);
        self.undo_values.clear();
        self.undo_values.shrink_to(1 << 20);
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub(crate) fn committed(&self) -> Option<Arc<dyn Committed>> {
        self.committed.clone()
    }

    /// Whether the key has been written since the last commit.
    pub(crate) fn has_changed(&self, key: &[u8]) -> bool {
        let found =
            self.index.find(self.hasher.hash_one(key), |&i| *self.entries[i as usize].key == *key);
        found.is_some_and(|&index| self.entries[index as usize].dirty)
    }

    /// What the next commit must write. `None` deletes.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (self.dirty.iter())
            .map(|&index| &self.entries[index as usize])
            .filter(|entry| entry.presence == Presence::Present || entry.maybe_committed)
            .map(|entry| (&*entry.key, entry.current()))
    }

    /// The changes are now in the committed state below; they stay here as cache.
    pub fn mark_committed(&mut self) {
        for index in self.dirty.drain(..) {
            let entry = &mut self.entries[index as usize];
            entry.dirty = false;
            entry.maybe_committed = entry.presence == Presence::Present;
        }
        self.ordered.clear();
        self.has_written_cells = false;
        self.forget_undo();
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.undo_values.len() + self.undo.len() * size_of::<Undo>()
    }

    /// Halves the cache, dropping first what has not been used since the last time.
    pub fn evict(&mut self) {
        if self.is_dirty() {
            return;
        }
        let (mut room, mut kept) = (self.bytes / 2, 0);
        self.entries.retain_mut(|entry| {
            let bytes = entry.key.len() + entry.value.len() + ENTRY_OVERHEAD_BYTES;
            let keep = std::mem::take(&mut entry.used) && bytes <= room;
            if keep {
                (room, kept) = (room - bytes, kept + bytes);
            }
            keep
        });
        self.bytes = kept;
        self.index.clear();
        let hash = |&i: &u32| self.hasher.hash_one(&*self.entries[i as usize].key);
        for index in 0..self.entries.len() as u32 {
            self.index.insert_unique(hash(&index), index, hash);
        }
    }
}

impl Entry {
    fn current(&self) -> Option<&[u8]> {
        (self.presence == Presence::Present).then_some(&self.value)
    }
}
