use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use wasmill_engine::{Committed, Entries, StoreError};

/// An ordered map of bytes on this host. One serves all of its tasks.
pub trait Store: Committed {
    /// All or nothing. After a crash, the writes that survive are the earliest ones.
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError>;

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError>;

    /// As `write`, for a large batch that nobody waits to read.
    fn load(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        self.write(batch)
    }

    /// Begins to give back the space of ranges that have been deleted.
    fn reclaim(self: Arc<Self>, _ranges: Vec<std::ops::Range<Vec<u8>>>) {}
}

/// Puts and deletes, in order.
#[derive(Debug, Default)]
pub struct WriteBatch {
    data: Vec<u8>,
    /// Where each key ends, and its value if it has one.
    ends: Vec<(usize, Option<usize>)>,
}

impl WriteBatch {
    /// Sets or deletes the key that is made of these parts.
    pub fn set(&mut self, key: &[&[u8]], value: Option<&[u8]>) {
        key.iter().for_each(|part| self.data.extend_from_slice(part));
        let key_end = self.data.len();
        self.data.extend_from_slice(value.unwrap_or_default());
        self.ends.push((key_end, value.map(|_| self.data.len())));
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The memory that it takes, sorting included.
    pub fn bytes(&self) -> usize {
        const BYTES_PER_ENTRY: usize = 72;
        self.data.len() + self.ends.len() * BYTES_PER_ENTRY
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.ends.clear();
    }

    /// The last change of each key, in key order.
    pub fn sorted(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let entry = |index: usize| {
            let start = index
                .checked_sub(1)
                .map_or(0, |before| self.ends[before].1.unwrap_or(self.ends[before].0));
            let (key_end, value_end) = self.ends[index];
            (&self.data[start..key_end], value_end.map(|end| &self.data[key_end..end]))
        };
        // Most keys differ in their first bytes, which are compared without a trip to the data.
        let head = |key: &[u8]| {
            let mut bytes = [0; 32];
            bytes[..key.len().min(32)].copy_from_slice(&key[..key.len().min(32)]);
            let words = bytes.as_chunks().0;
            [0, 1, 2, 3].map(|index| u64::from_be_bytes(words[index]))
        };
        let mut order: Vec<_> =
            self.iter().enumerate().map(|(index, (key, _))| (head(key), index)).collect();
        let by_key = |a: &([u64; 4], usize), b: &([u64; 4], usize)| {
            a.0.cmp(&b.0).then_with(|| entry(a.1).0.cmp(entry(b.1).0))
        };
        order.sort_unstable_by(|a, b| by_key(a, b).then(b.1.cmp(&a.1)));
        order.dedup_by(|a, b| by_key(a, b).is_eq());
        order.into_iter().map(move |(_, index)| entry(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut start = 0;
        self.ends.iter().map(move |&(key_end, value_end)| {
            let key = &self.data[start..key_end];
            start = value_end.unwrap_or(key_end);
            (key, value_end.map(|end| &self.data[key_end..end]))
        })
    }
}

/// A store that lasts as long as the process.
#[derive(Debug, Default)]
pub struct MemoryStore(RwLock<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Committed for MemoryStore {
    fn snapshot(self: Arc<Self>) -> Arc<dyn Committed> {
        Arc::new(MemoryStore(RwLock::new(self.0.read().clone())))
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.read().get(key).cloned())
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        let map = self.0.read();
        let from_start = map.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        let in_range = from_start.take_while(|(key, _)| key.as_slice() < end);
        Ok(in_range.take(limit).map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}

impl Store for MemoryStore {
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        let mut map = self.0.write();
        for (key, value) in batch.iter() {
            match value {
                Some(value) => map.insert(key.to_vec(), value.to_vec()),
                None => map.remove(key),
            };
        }
        Ok(())
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        (self.0.write()).retain(|key, _| !(start..end).contains(&key.as_slice()));
        Ok(())
    }
}
