//! The entries of a store that are in memory, found by key or by number.

use super::pages::Pages;
use crate::encoding::{PACKED, PACKINGS_MAX};
use crate::hash::spread;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

/// An entry's number. It holds until the next commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u32);

impl Id {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// The store below has not been asked.
    Unread,
    Absent,
    Present,
    /// No entry has this number.
    Vacant,
}

/// What the changelog has of an entry. Any other number is how many packs it is in, with no record of its own.
/// As an enum it would take two bytes, and make every entry eight larger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Logged(u8);

impl Logged {
    /// It is absent there, so setting and deleting it costs no tombstone.
    pub const NEVER: Logged = Logged(0);
    /// It has a record of its own, and its expiry is queued if it has one.
    pub const ALONE: Logged = Logged(254);
    pub const UNKNOWN: Logged = Logged(255);

    #[inline]
    pub fn of(stored: &[u8]) -> Logged {
        match stored.first() {
            Some(&first) if first > PACKED => Logged(first - PACKED),
            _ => Logged::ALONE,
        }
    }

    pub fn may_be_packed(self) -> bool {
        !self.may_be_alone() && self.0 < PACKINGS_MAX
    }

    pub fn may_be_alone(self) -> bool {
        self == Logged::ALONE || self == Logged::UNKNOWN
    }
}

pub(super) struct Entry {
    /// The key, then the value. Most counts and windows fit without an allocation.
    data: SmallVec<[u8; 56]>,
    key_bytes: u32,
    pub note: u32,
    used_at: u32,
    pub presence: Presence,
    pub is_dirty: bool,
    pub logged: Logged,
    /// It has been committed, but the store below may lag.
    pub is_pinned: bool,
}

impl Entry {
    fn new(key: &[u8], presence: Presence, used_at: u32) -> Entry {
        Entry {
            data: SmallVec::from_slice(key),
            key_bytes: key.len() as u32,
            note: u32::MAX,
            used_at,
            presence,
            is_dirty: false,
            logged: if presence == Presence::Absent { Logged::NEVER } else { Logged::UNKNOWN },
            is_pinned: false,
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.data[..self.key_bytes as usize]
    }

    /// Empty unless it is present.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.data[self.key_bytes as usize..]
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        (self.presence == Presence::Present).then(|| self.bytes())
    }

    #[inline]
    pub fn maybe_committed(&self) -> bool {
        self.logged != Logged::NEVER
    }

    /// Counts one more pack, in the value too, since the entry may leave memory.
    #[inline]
    pub fn note_packed(&mut self) {
        self.logged.0 += 1;
        self.data[self.key_bytes as usize] = PACKED + self.logged.0;
    }

    /// With the allocator's rounding.
    #[inline]
    fn heap_bytes(&self) -> usize {
        if self.data.spilled() { self.data.capacity() / 8 * 9 + 16 } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Table {
    hasher: RandomState,
    /// With each key's hash, so that growing makes no trip to the entries.
    index: HashTable<(Id, u32)>,
    entries: Pages<Entry>,
    vacant: Vec<Id>,
    heap_bytes: usize,
    /// Counts batches, to tell which entries were used last.
    update: u32,
}

impl Table {
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Id> {
        let hash = self.hash(key);
        let found =
            self.index.find(spread(hash), |&(id, its)| its == hash && self[id].key() == key);
        found.map(|&(id, _)| id)
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish() as u32
    }

    /// The key must not be there.
    pub fn add(&mut self, key: &[u8], presence: Presence) -> Id {
        let entry = Entry::new(key, presence, self.update);
        self.heap_bytes += entry.heap_bytes();
        let id = self.vacant.pop().unwrap_or(Id(self.entries.len() as u32));
        if id.index() < self.entries.len() {
            self[id] = entry;
        } else {
            self.entries.push(entry);
        }
        let hash = self.hash(key);
        self.index.insert_unique(spread(hash), (id, hash), |&(_, hash)| spread(hash));
        id
    }

    pub fn remove(&mut self, id: Id) {
        let old = std::mem::replace(&mut self[id], Entry::new(&[], Presence::Vacant, 0));
        self.heap_bytes -= old.heap_bytes();
        if let Ok(found) = self.index.find_entry(spread(self.hash(old.key())), |&(it, _)| it == id)
        {
            found.remove();
        }
        self.vacant.push(id);
    }

    /// Makes the parts, laid end to end, its value.
    #[inline(always)]
    pub fn fill(&mut self, id: Id, parts: &[&[u8]]) {
        let entry = &mut self.entries[id.index()];
        let length = entry.key_bytes as usize + parts.iter().map(|part| part.len()).sum::<usize>();
        if length == entry.data.len() {
            let mut rest = &mut entry.data[entry.key_bytes as usize..];
            for part in parts {
                rest.split_off_mut(..part.len())
                    .into_iter()
                    .for_each(|place| place.copy_from_slice(part));
            }
            return;
        }
        entry.data.truncate(entry.key_bytes as usize);
        let capacity = entry.data.capacity();
        if length > capacity || (entry.data.spilled() && length * 2 < capacity) {
            self.heap_bytes -= entry.heap_bytes();
            entry.data.grow(length);
            self.heap_bytes += entry.heap_bytes();
        }
        parts.iter().for_each(|part| entry.data.extend_from_slice(part));
    }

    #[inline]
    pub fn touch(&mut self, id: Id) {
        self.entries[id.index()].used_at = self.update;
    }

    pub fn update(&mut self) {
        self.update = self.update.wrapping_add(1);
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.entries.len() as u32).map(Id)
    }

    pub fn bytes(&self) -> usize {
        const INDEX_BYTES_PER_SLOT: usize = 11;
        self.entries.len() * size_of::<Entry>()
            + self.index.capacity() * INDEX_BYTES_PER_SLOT
            + self.heap_bytes
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Brings these keys' entries into the processor's cache, and returns the keys that have none.
    /// In tight loops the misses overlap.
    pub fn warm<'k>(&self, keys: &[&'k [u8]]) -> Vec<&'k [u8]> {
        let hashes: Vec<_> = keys.iter().map(|key| self.hash(key)).collect();
        let find = |&hash: &u32| Some(self.index.find(spread(hash), |it| it.1 == hash)?.0);
        let ids: Vec<_> = hashes.iter().map(find).collect();
        let ends = ids.iter().flatten().map(|&id| self[id].data.len() ^ self[id].note as usize);
        std::hint::black_box(ends.fold(0, |all, end| all ^ end));
        keys.iter().zip(ids).filter(|(_, id)| id.is_none()).map(|(key, _)| *key).collect()
    }

    pub fn sample(&self) -> impl Iterator<Item = &Entry> {
        const SAMPLES: usize = 256;
        let sample = self.ids().step_by(self.entries.len() / SAMPLES + 1).map(|id| &self[id]);
        sample.filter(|entry| entry.presence != Presence::Vacant)
    }

    /// Tells whether an entry is among the less recently used half.
    pub fn older_half(&self) -> impl Fn(&Entry) -> bool + use<> {
        let update = self.update;
        let age = move |entry: &Entry| update.wrapping_sub(entry.used_at);
        let mut ages: Vec<_> = self.sample().map(age).collect();
        ages.sort_unstable();
        let median = ages.get(ages.len() / 2).copied().unwrap_or(0);
        move |entry| age(entry) >= median
    }

    /// Hands the entries that leave to `take`, some at a time, and returns each old number's new one.
    pub fn extract(
        &mut self,
        leaves: impl Fn(&Entry) -> bool,
        mut take: impl FnMut(&[Entry]),
    ) -> Vec<Option<Id>> {
        const TAKEN_AT_ONCE: usize = 64;
        let (mut moves, mut gone) = (Vec::with_capacity(self.entries.len()), Vec::new());
        for entry in std::mem::take(&mut self.entries).into_items() {
            let stays = entry.presence != Presence::Vacant && !leaves(&entry);
            moves.push(stays.then_some(Id(self.entries.len() as u32)));
            if stays {
                self.entries.push(entry);
                continue;
            }
            self.heap_bytes -= entry.heap_bytes();
            gone.push(entry);
            if gone.len() == TAKEN_AT_ONCE {
                take(&gone);
                gone.clear();
            }
        }
        take(&gone);

        self.vacant = Vec::new();
        let mut index = HashTable::with_capacity(self.entries.len() * 2);
        for (old, hash) in std::mem::take(&mut self.index) {
            if let Some(id) = moves[old.index()] {
                index.insert_unique(spread(hash), (id, hash), |&(_, hash)| spread(hash));
            }
        }
        self.index = index;
        moves
    }
}

impl Index<Id> for Table {
    type Output = Entry;

    #[inline]
    fn index(&self, id: Id) -> &Entry {
        &self.entries[id.index()]
    }
}

impl IndexMut<Id> for Table {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut Entry {
        &mut self.entries[id.index()]
    }
}
