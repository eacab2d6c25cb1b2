//! One partition of one store, within the host's single [`Store`].
//!
//! Its keys begin with the store's name after a u8 length, and the partition (u32, big-endian).
//! That prefix alone holds the checkpoint: its offset, when it was written, and if that is known the
//! offset and epoch of a position (i64 each, little-endian). The host's own keys begin with a zero byte.

use crate::log::Position;
use crate::{Store, WriteBatch};
use std::ops::Range;
use std::sync::Arc;
use wasmill_engine::{Change, Committed, Entries, StoreError};

const JOB_KEY: &[u8] = b"\0job";

pub(crate) struct StorePartition<S: ?Sized = dyn Store> {
    store: Arc<S>,
    prefix: Vec<u8>,
}

/// How much of its changelog a store partition holds. It is written in one batch with that data.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Checkpoint {
    pub offset: i64,
    pub written_at: i64,
    /// The latest that has an epoch. It may be a commit behind `offset`.
    pub verified: Position,
}

impl Checkpoint {
    /// Whether reading on from here, in a log with these bounds and tombstones, misses nothing.
    pub fn can_resume(self, start: i64, end: i64, tombstones_since: i64) -> bool {
        // Anything more may have been a tombstone.
        let is_stale = self.written_at < tombstones_since;
        (start..=end).contains(&self.offset) && !(is_stale && self.is_behind(end))
    }

    /// Whether the changelog holds more than the marker of the checkpoint's own commit.
    pub fn is_behind(self, end: i64) -> bool {
        end > self.offset + 1
    }
}

impl StorePartition {
    pub fn new(store: Arc<dyn Store>, name: &str, partition: u32) -> StorePartition {
        let prefix = [&[name.len() as u8], name.as_bytes(), &partition.to_be_bytes()].concat();
        StorePartition { store, prefix }
    }

    /// All that hold anything.
    pub fn all(store: &Arc<dyn Store>) -> Result<Vec<StorePartition>, StoreError> {
        let (mut store_partitions, mut from) = (Vec::new(), vec![1]);
        while let Some((mut prefix, _)) = store.scan(&from, &[u8::MAX], 1)?.pop() {
            prefix.truncate(usize::from(prefix[0]) + 5);
            let store_partition = StorePartition { store: store.clone(), prefix };
            from = store_partition.bounds().end;
            store_partitions.push(store_partition);
        }
        Ok(store_partitions)
    }

    /// Of its store.
    pub fn name(&self) -> &str {
        let name = self.prefix.get(1..self.prefix.len().saturating_sub(size_of::<u32>()));
        name.and_then(|it| str::from_utf8(it).ok()).unwrap_or_default()
    }

    pub fn bounds(&self) -> Range<Vec<u8>> {
        self.prefix.clone()..self.prefixed(&[u8::MAX])
    }

    pub fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError> {
        let value = self.store.get(&self.prefix)?;
        Ok(match value.as_deref().map(<[u8]>::as_chunks) {
            Some((&[offset, written_at, ref rest @ ..], [])) => Some(Checkpoint {
                offset: i64::from_le_bytes(offset),
                written_at: i64::from_le_bytes(written_at),
                verified: match *rest {
                    [offset, epoch] => Position {
                        offset: i64::from_le_bytes(offset),
                        epoch: Some(i64::from_le_bytes(epoch) as i32),
                    },
                    _ => Position::default(),
                },
            }),
            _ => None,
        })
    }

    pub fn stage<'a>(
        &self,
        batch: &mut WriteBatch,
        changes: impl Iterator<Item = Change<'a>>,
        checkpoint: Checkpoint,
    ) {
        changes.for_each(|change| batch.apply(&self.prefix, change));
        let Checkpoint { offset, written_at, verified } = checkpoint;
        let numbers = [offset, written_at, verified.offset, verified.epoch.unwrap_or(0).into()];
        let value = &numbers.map(i64::to_le_bytes)[..if verified.epoch.is_some() { 4 } else { 2 }];
        batch.set(&[&self.prefix], Some(value.as_flattened()));
    }

    pub fn stage_entry(&self, batch: &mut WriteBatch, key: &[u8], value: Option<&[u8]>) {
        batch.set(&[&self.prefix, key], value);
    }

    pub fn wipe(&self) -> Result<(), StoreError> {
        self.store.delete_range(&self.prefix, &self.prefixed(&[u8::MAX]))
    }
}

impl<S: ?Sized> StorePartition<S> {
    /// The same keys in another view of the store.
    pub fn through<T: ?Sized>(&self, store: Arc<T>) -> StorePartition<T> {
        StorePartition { store, prefix: self.prefix.clone() }
    }

    fn prefixed(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }
}

impl<S: Committed + ?Sized> Committed for StorePartition<S> {
    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        Ok(Arc::new(self.through(self.store.clone().snapshot()?)))
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get(&self.prefixed(key))
    }

    fn get_sorted(&self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let keys: Vec<_> = keys.iter().map(|key| self.prefixed(key)).collect();
        self.store.get_sorted(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        let mut entries = self.store.scan(&self.prefixed(start), &self.prefixed(end), limit)?;
        entries.iter_mut().for_each(|(key, _)| drop(key.drain(..self.prefix.len())));
        Ok(entries)
    }
}

/// Ties the store to one life of the job. After a reset, the old changelog offsets mean nothing.
pub(crate) fn claim(store: &dyn Store, job_id: &str) -> Result<(), StoreError> {
    match store.get(JOB_KEY)? {
        Some(owner) if owner == job_id.as_bytes() => return Ok(()),
        Some(_) => {
            tracing::warn!(
                "the local state is from before a reset, or from another cluster: dropping it"
            );
            store.delete_range(&[], &[u8::MAX])?;
        }
        None => {}
    }
    let mut batch = WriteBatch::default();
    batch.set(&[JOB_KEY], Some(job_id.as_bytes()));
    store.write(&batch)
}
