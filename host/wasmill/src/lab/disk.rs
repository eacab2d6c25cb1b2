//! The lab node's RocksDB, behind a switch. Once that is off, nothing more reaches the disk, as after `kill -9`.

use parking_lot::RwLock;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use wasmill_engine::{Committed, Entries, StoreError};
use wasmill_runtime::{Store, WriteBatch};
use wasmill_store::RocksStore;

pub struct Disk(RwLock<Option<Arc<RocksStore>>>);

impl Disk {
    pub fn open(path: &Path, memory: usize) -> Result<Disk, StoreError> {
        Ok(Disk(RwLock::new(Some(Arc::new(RocksStore::open(path, memory)?)))))
    }

    pub fn switch_off(&self) {
        *self.0.write() = None;
    }

    fn with<T>(
        &self,
        act: impl FnOnce(&Arc<RocksStore>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        act(self
            .0
            .read()
            .as_ref()
            .ok_or_else(|| StoreError::disk("the disk is off", "the node has crashed"))?)
    }
}

impl Committed for Disk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.with(|store| store.get(key))
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        self.with(|store| store.scan(start, end, limit))
    }

    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        self.with(|store| store.clone().snapshot())
    }
}

impl Store for Disk {
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        self.with(|store| store.write(batch))
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        self.with(|store| store.delete_range(start, end))
    }

    fn disk_bytes(&self, ranges: &[Range<Vec<u8>>]) -> Vec<u64> {
        self.with(|store| Ok(store.disk_bytes(ranges))).unwrap_or_default()
    }
}
