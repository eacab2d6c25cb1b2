//! Key order for the entries in memory. A run has the present entries of one group of keys, such as
//! a record key's windows, a queue or a cell. Only spaces that have been scanned pay for runs.

use super::residency::Spaces;
use super::table::{Id, Presence, Table};
use crate::Schema;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;
use std::hash::BuildHasher;
use std::ops::Range;

/// Bounds what an insertion has to move.
const CHUNK_MEMBERS_MAX: usize = 256;

#[derive(Default)]
pub(super) struct Runs {
    pub schema: Schema,
    spaces: Spaces,
    hasher: RandomState,
    all: HashTable<Run>,
    heap_bytes: usize,
}

pub(super) struct Run {
    hash: u64,
    group: SmallVec<[u8; 32]>,
    /// None is empty.
    chunks: SmallVec<[Chunk; 1]>,
    /// The keys among which the store below has nothing that memory lacks.
    covered: Option<Box<Range<Vec<u8>>>>,
}

/// Many groups only ever have one member.
type Chunk = SmallVec<[Member; 1]>;

fn chunk_bytes(chunk: &Chunk) -> usize {
    if chunk.spilled() { chunk.capacity() * size_of::<Member>() } else { 0 }
}

#[derive(Clone, Copy)]
struct Member {
    head: Head,
    id: Id,
}

/// The first bytes after the group, which settle most comparisons without a trip to the entry.
type Head = [u64; 2];

#[inline]
fn head_of(rest: &[u8]) -> Head {
    let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    let number = u128::from_be_bytes(bytes);
    [(number >> 64) as u64, number as u64]
}

impl Run {
    /// The chunk and the index of the first member that is not before the key.
    #[inline]
    fn seek(&self, key: &[u8], own: Option<Id>, table: &Table) -> (usize, usize) {
        let head = head_of(&key[self.group.len()..]);
        let is_before = |it: &Member| {
            it.head < head || (it.head == head && Some(it.id) != own && table[it.id].key() < key)
        };
        let last = self.chunks.len().saturating_sub(1);
        let chunk =
            self.chunks[..last].partition_point(|chunk| chunk.last().is_some_and(is_before));
        (chunk, self.chunks.get(chunk).map_or(0, |members| members.partition_point(is_before)))
    }

    /// Adds its members from `start` and before `end`, until `found` has `limit`.
    pub fn gather(
        &self,
        start: &[u8],
        end: &[u8],
        limit: usize,
        table: &Table,
        found: &mut Vec<Id>,
    ) {
        let (chunk, index) = self.seek(start, None, table);
        let last = end.strip_prefix(&self.group[..]).map(head_of);
        let is_before_end = |it: &&Member| {
            last.is_none_or(|last| it.head < last || (it.head == last && table[it.id].key() < end))
        };
        let members = self.chunks[chunk..].iter().flatten().skip(index);
        found.extend(members.take_while(is_before_end).take(limit - found.len()).map(|it| it.id));
    }

    /// How far from this key on memory has all that there is.
    pub fn covered_from(&self, start: &[u8]) -> Option<&[u8]> {
        let covered = self.covered.as_deref()?;
        (*covered.start <= *start && *start < *covered.end).then_some(&covered.end)
    }

    fn heap_bytes(&self) -> usize {
        const ALLOCATION_BYTES: usize = 16;
        let members: usize = self.chunks.iter().map(chunk_bytes).sum();
        let group = if self.group.spilled() { self.group.len() + ALLOCATION_BYTES } else { 0 };
        members + group + covered_bytes(&self.covered)
    }
}

fn covered_bytes(covered: &Option<Box<Range<Vec<u8>>>>) -> usize {
    covered
        .as_ref()
        .map_or(0, |range| size_of::<Range<Vec<u8>>>() + range.start.len() + range.end.len())
}

impl Runs {
    pub fn new(schema: Schema) -> Runs {
        Runs { schema, ..Runs::default() }
    }

    #[inline]
    pub fn are_kept_for(&self, key: &[u8]) -> bool {
        self.spaces.has(key)
    }

    /// From now on, for the space of this key.
    pub fn keep_for(&mut self, key: &[u8], table: &Table) {
        if self.are_kept_for(key) {
            return;
        }
        self.spaces.add(key);
        let is_member = |&id: &Id| {
            table[id].presence == Presence::Present && table[id].key().first() == key.first()
        };
        table.ids().filter(is_member).for_each(|id| self.insert(id, table));
    }

    #[inline]
    pub fn of(&self, key: &[u8]) -> Option<&Run> {
        let group = self.schema.group_of(key);
        self.all.find(self.hasher.hash_one(group), |run| *run.group == *group)
    }

    /// The key's run, which is added if need be, and the count of bytes to keep true.
    fn open(&mut self, key: &[u8]) -> (&mut Run, &mut usize) {
        let group = self.schema.group_of(key);
        let hash = self.hasher.hash_one(group);
        let entry = self.all.entry(hash, |run| *run.group == *group, |run| run.hash);
        let entry = entry.or_insert_with(|| {
            let run = Run {
                hash,
                group: SmallVec::from_slice(group),
                chunks: SmallVec::new(),
                covered: None,
            };
            self.heap_bytes += run.heap_bytes();
            run
        });
        (entry.into_mut(), &mut self.heap_bytes)
    }

    pub fn insert(&mut self, id: Id, table: &Table) {
        let key = table[id].key();
        let (run, bytes) = self.open(key);
        let (chunk, index) = run.seek(key, Some(id), table);
        if run.chunks.is_empty() {
            run.chunks.push(Chunk::new());
        }
        let (head, is_last) = (head_of(&key[run.group.len()..]), chunk + 1 == run.chunks.len());
        let members = &mut run.chunks[chunk];
        let before = chunk_bytes(members);
        members.insert(index, Member { head, id });
        *bytes += chunk_bytes(members) - before;
        if members.len() == CHUNK_MEMBERS_MAX {
            // Keys that come in order would leave every chunk half empty.
            let is_append = is_last && index + 1 == members.len();
            let later =
                members.drain(if is_append { index } else { CHUNK_MEMBERS_MAX / 2 }..).collect();
            *bytes += chunk_bytes(&later);
            run.chunks.insert(chunk + 1, later);
        }
    }

    pub fn remove(&mut self, id: Id, table: &Table) {
        let key = table[id].key();
        let group = self.schema.group_of(key);
        let Ok(mut found) =
            self.all.find_entry(self.hasher.hash_one(group), |run| *run.group == *group)
        else {
            return;
        };
        let run = found.get_mut();
        // Most often it is the oldest that goes.
        let is_first = run.chunks.first().is_some_and(|members| members[0].id == id);
        let (chunk, index) = if is_first { (0, 0) } else { run.seek(key, Some(id), table) };
        run.chunks[chunk].remove(index);
        if run.chunks[chunk].is_empty() {
            self.heap_bytes -= chunk_bytes(&run.chunks.remove(chunk));
        }
        if run.chunks.is_empty() && run.covered.is_none() {
            self.heap_bytes -= found.remove().0.heap_bytes();
        }
    }

    /// Notes that memory now has all of these keys, which are of one group.
    pub fn cover(&mut self, mut keys: Range<Vec<u8>>) {
        let (run, bytes) = self.open(&keys.start);
        *bytes -= covered_bytes(&run.covered);
        if let Some(old) =
            run.covered.take().filter(|old| old.start <= keys.end && keys.start <= old.end)
        {
            keys = old.start.min(keys.start)..old.end.max(keys.end);
        }
        run.covered = Some(Box::new(keys));
        *bytes += covered_bytes(&run.covered);
    }

    pub fn uncover(&mut self, key: &[u8]) {
        let (run, bytes) = self.open(key);
        *bytes -= covered_bytes(&run.covered.take());
    }

    /// Follows [`Table::extract`].
    pub fn renumber(&mut self, moves: &[Option<Id>]) {
        self.all.retain(|run| {
            for members in &mut run.chunks {
                let before = members.len();
                members.retain_mut(|it| moves[it.id.index()].map(|id| it.id = id).is_some());
                if members.len() < before {
                    run.covered = None;
                    members.shrink_to_fit();
                }
            }
            run.chunks.retain(|members| !members.is_empty());
            !run.chunks.is_empty()
        });
        self.all.shrink_to_fit(|run| run.hash);
        self.heap_bytes = self.all.iter().map(Run::heap_bytes).sum();
    }

    pub fn bytes(&self) -> usize {
        self.all.capacity() / 7 * 8 * size_of::<Run>() + self.heap_bytes
    }
}
