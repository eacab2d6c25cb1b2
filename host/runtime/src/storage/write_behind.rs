//! What a worker has committed and not yet written to the local store.
//!
//! Many commits go in one write, which stores a key that keeps changing once, and one that comes and
//! goes never. Their checkpoints wait with them, so after a crash the changelog replays the rest.
//! The worker's tasks have all of it in memory. Any other reader stores it first.

use crate::log::Receipt;
use crate::{Store, WriteBatch};
use parking_lot::Mutex;
use std::sync::Arc;
use wasmill_engine::{Committed, Entries, StoreError};

pub(crate) struct WriteBehindBuffer {
    store: Arc<dyn Store>,
    batch: Mutex<WriteBatch>,
}

impl WriteBehindBuffer {
    pub fn new(store: Arc<dyn Store>) -> WriteBehindBuffer {
        WriteBehindBuffer { store, batch: Mutex::default() }
    }

    /// Takes one whole commit, and returns how many bytes that was.
    pub fn add(&self, _: &Receipt, stage: impl FnOnce(&mut WriteBatch)) -> usize {
        let mut batch = self.batch.lock();
        let before = batch.bytes();
        stage(&mut batch);
        batch.bytes() - before
    }

    pub fn store(&self) -> Result<(), StoreError> {
        let mut batch = self.batch.lock();
        if !batch.is_empty() {
            self.store.write(&batch)?;
            *batch = WriteBatch::default();
        }
        Ok(())
    }

    /// Leaves nothing that could be written once the tasks have another owner.
    pub fn store_or_drop(&self) {
        let _replayed_later = self.store();
        *self.batch.lock() = WriteBatch::default();
    }
}

/// The store as the worker's own tasks read it.
impl Committed for WriteBehindBuffer {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get(key)
    }

    fn get_sorted(&self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.store.get_sorted(keys)
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        self.store.scan(start, end, limit)
    }

    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        self.store()?;
        self.store.clone().snapshot()
    }
}
