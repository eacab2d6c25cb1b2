//! Small entries that are stored and not in use, at about five bytes each on top of their own.
//!
//! They lie end to end in the buckets of a linear hash table, which grows a bucket at a time. An entry
//! leaves when it is used, and comes back at its bucket's end, so each bucket is in the order of last use.

use super::pages::Pages;
use crate::encoding::{HEADER_BYTES, header};
use foldhash::fast::FixedState;
use std::hash::{BuildHasher, Hasher};

const BUCKET_BYTES_MEAN: usize = 320;
/// The hash has no secret, so that evictions repeat in a simulation. This bounds what colliding keys cost.
const BUCKET_BYTES_MAX: usize = 4096;
/// In the byte with a key's length: the value's header has been cut to one byte, its state version.
const HAS_SHORT_HEADER: u8 = 0x80;

#[derive(Default)]
pub(super) struct Compact {
    /// Each entry is the lengths of its key and its value (u8 each), and then those.
    buckets: Pages<Vec<u8>>,
    data_bytes: usize,
    heap_bytes: usize,
    /// The bucket that loses entries next.
    hand: usize,
}

#[inline]
fn hash(key: &[u8]) -> usize {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(key);
    hasher.finish() as usize
}

/// Each entry's key, and all of its bytes.
#[inline]
fn entries(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let &[key_bytes, value_bytes] = rest.first_chunk()?;
        let key_end = 2 + usize::from(key_bytes & !HAS_SHORT_HEADER);
        let entry = rest.split_off(..key_end + usize::from(value_bytes))?;
        Some((&entry[2..key_end], entry))
    })
}

/// What the allocator would round it up to.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16))
}

fn bucket_of(data: &[u8]) -> Vec<u8> {
    let mut bucket = Vec::with_capacity(size_class(data.len()));
    bucket.extend_from_slice(data);
    bucket
}

impl Compact {
    /// Beside a larger entry, what the table takes for each matters little.
    pub fn takes(key: &[u8], value: &[u8]) -> bool {
        key.len() < HAS_SHORT_HEADER.into() && value.len() <= u8::MAX.into()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.data_bytes == 0
    }

    pub fn bytes(&self) -> usize {
        self.heap_bytes + self.buckets.len() * size_of::<Vec<u8>>()
    }

    #[inline]
    fn index_of(&self, key: &[u8]) -> usize {
        let span = self.buckets.len().next_power_of_two();
        let index = hash(key) & (span - 1);
        if index < self.buckets.len() { index } else { index - span / 2 }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        !self.is_empty() && entries(&self.buckets[self.index_of(key)]).any(|(its, _)| its == key)
    }

    /// Brings these keys' buckets into the processor's cache. In tight loops the misses overlap.
    pub fn warm<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        if self.is_empty() {
            return;
        }
        let indexes: Vec<_> = keys.map(|key| self.index_of(key)).collect();
        let buckets: Vec<_> = indexes.iter().map(|&index| &self.buckets[index][..]).collect();
        let lines = buckets.iter().flat_map(|bucket| bucket.iter().step_by(64));
        std::hint::black_box(lines.fold(0, |all, byte| all | byte));
    }

    /// Removes the key's entry, and puts its value into `value`. Returns whether it had one.
    #[inline]
    pub fn take(&mut self, key: &[u8], value: &mut Vec<u8>) -> bool {
        if self.is_empty() {
            return false;
        }
        let (index, mut start) = (self.index_of(key), 0);
        let bucket = &mut self.buckets[index];
        let found = entries(bucket).inspect(|(_, it)| start += it.len()).find(|it| it.0 == key);
        let Some((_, entry)) = found else { return false };
        value.clear();
        let mut rest = &entry[2 + key.len()..];
        if entry[0] & HAS_SHORT_HEADER != 0 {
            value.extend(header(rest[0].into()));
            rest = &rest[1..];
        }
        value.extend_from_slice(rest);
        let length = entry.len();
        bucket.drain(start - length..start);
        self.data_bytes -= length;
        true
    }

    /// The key must not be there. Returns whether there was room.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> bool {
        if self.data_bytes >= self.buckets.len() * BUCKET_BYTES_MEAN {
            self.split();
        }
        let version = value.get(1).filter(|&&version| value.starts_with(&header(version.into())));
        let (flag, start, rest) = match version {
            Some(version) => (HAS_SHORT_HEADER, &[*version][..], &value[HEADER_BYTES..]),
            None => (0, &[][..], value),
        };
        let (index, value_bytes) = (self.index_of(key), start.len() + rest.len());
        let (bucket, length) = (&mut self.buckets[index], 2 + key.len() + value_bytes);
        if !Compact::takes(key, value) || bucket.len() + length > BUCKET_BYTES_MAX {
            return false;
        }
        self.heap_bytes -= bucket.capacity();
        bucket.reserve_exact(size_class(bucket.len() + length) - bucket.len());
        self.heap_bytes += bucket.capacity();
        bucket.extend([key.len() as u8 | flag, value_bytes as u8]);
        [key, start, rest].iter().for_each(|part| bucket.extend_from_slice(part));
        self.data_bytes += length;
        true
    }

    fn split(&mut self) {
        let new = self.buckets.len();
        self.buckets.push(Vec::new());
        let Some(old) = new.checked_ilog2().map(|level| new - (1 << level)) else { return };
        let mut halves = [0; 2].map(|_| Vec::with_capacity(self.buckets[old].len()));
        for (key, entry) in entries(&self.buckets[old]) {
            halves[usize::from(self.index_of(key) == new)].extend_from_slice(entry);
        }
        self.replace(old, bucket_of(&halves[0]));
        self.replace(new, bucket_of(&halves[1]));
    }

    fn replace(&mut self, index: usize, bucket: Vec<u8>) {
        let new = (bucket.len(), bucket.capacity());
        let old = std::mem::replace(&mut self.buckets[index], bucket);
        self.data_bytes = self.data_bytes + new.0 - old.len();
        self.heap_bytes = self.heap_bytes + new.1 - old.capacity();
    }

    /// Drops about a sixteenth: the less recently used half of every eighth bucket.
    pub fn shed(&mut self, mut dropped: impl FnMut(&[u8])) {
        for _ in 0..self.buckets.len().div_ceil(8) {
            self.hand = (self.hand + 1) % self.buckets.len();
            let (bucket, mut cut) = (&self.buckets[self.hand], 0);
            for (key, entry) in entries(bucket) {
                if cut * 2 >= bucket.len() {
                    break;
                }
                dropped(key);
                cut += entry.len();
            }
            self.replace(self.hand, bucket_of(&bucket[cut..]));
        }
        if self.is_empty() {
            *self = Compact::default();
        }
    }
}
