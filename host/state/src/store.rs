//! Committed state: what a task reads below its cache, and what a host writes it to.

use crate::{StoreError, WriteBatch};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

pub type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// What has been committed to one partition of a store.
pub trait Committed: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// As [`get`](Self::get), for keys that are in order.
    fn get_sorted(&self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        keys.iter().map(|key| self.get(key)).collect()
    }

    /// The first `limit` entries from `start` up to but excluding `end`.
    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError>;

    /// Every commit so far, and none that comes later.
    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError>;
}

/// An ordered map of bytes on this host. One serves all of its tasks.
pub trait Store: Committed {
    /// All or nothing. After a crash, the writes that survive are the earliest ones.
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError>;

    /// As [`write`](Self::write), for a caller that is worth more cores than its own.
    fn write_in_haste(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        self.write(batch)
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError>;

    /// Fits its own cache to how much it has lately been read. Returns what that and its buffers hold.
    fn fit_memory(&self) -> usize {
        0
    }

    /// An estimate for each range.
    fn disk_bytes(&self, ranges: &[std::ops::Range<Vec<u8>>]) -> Vec<u64> {
        vec![0; ranges.len()]
    }

    /// Begins to give back the space of ranges that have been deleted.
    fn reclaim(self: Arc<Self>, _ranges: Vec<std::ops::Range<Vec<u8>>>) {}
}

/// A store that lasts as long as the process.
#[derive(Debug, Default)]
pub struct MemoryStore(RwLock<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Committed for MemoryStore {
    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        Ok(Arc::new(MemoryStore(RwLock::new(self.0.read().clone()))))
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
        for (key, value) in batch.sorted() {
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
