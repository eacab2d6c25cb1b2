//! Committed state in RocksDB. One database serves the whole process, so that memory and file
//! descriptors do not grow with the number of partitions.

use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, ErrorKind, Options, ReadOptions, Snapshot,
};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wasmill_engine::{Committed, Entries, StoreError};
use wasmill_runtime::{Store, WriteBatch};

const OPEN_FILES_MAX: i32 = 256;

pub struct RocksStore {
    db: DB,
    path: PathBuf,
}

impl RocksStore {
    /// Half of `memory` goes to the block cache, and half to two write buffers.
    pub fn open(path: &Path, memory: usize) -> Result<RocksStore, StoreError> {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&Cache::new_lru_cache(memory / 2));
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        table.set_bloom_filter(10.0, false);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_size(memory / 4);
        options.set_max_write_buffer_number(2);
        // A key's first record asks for what is not there.
        options.set_memtable_whole_key_filtering(true);
        options.set_memtable_prefix_bloom_ratio(0.05);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_max_open_files(OPEN_FILES_MAX);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 << 20);
        let db = DB::open(&options, path).map_err(|error| explain(path, &error))?;
        Ok(RocksStore { db, path: path.to_owned() })
    }

    fn failed(&self, error: rocksdb::Error) -> StoreError {
        explain(&self.path, &error)
    }
}

fn explain(path: &Path, error: &rocksdb::Error) -> StoreError {
    let remedy = match error.kind() {
        ErrorKind::Corruption => "delete that directory, and it is restored from the changelog",
        _ => "check that disk's free space and permissions",
    };
    StoreError(format!("the store in {} failed: {error}; {remedy}", path.display()))
}

impl Committed for RocksStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.db.get(key).map_err(|error| self.failed(error))
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        self.scan_with(ReadOptions::default(), start, end, limit)
    }

    fn snapshot(self: Arc<Self>) -> Arc<dyn Committed> {
        Arc::new(Frozen::new(self, |store| store.db.snapshot()))
    }
}

self_cell::self_cell! {
    struct Frozen {
        owner: Arc<RocksStore>,
        #[covariant]
        dependent: Snapshot,
    }
}

impl Committed for Frozen {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.borrow_dependent().get(key).map_err(|error| self.borrow_owner().failed(error))
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        let mut options = ReadOptions::default();
        options.set_snapshot(self.borrow_dependent());
        self.borrow_owner().scan_with(options, start, end, limit)
    }

    fn snapshot(self: Arc<Self>) -> Arc<dyn Committed> {
        self
    }
}

impl RocksStore {
    fn scan_with(
        &self,
        mut options: ReadOptions,
        start: &[u8],
        end: &[u8],
        limit: usize,
    ) -> Result<Entries, StoreError> {
        options.set_iterate_upper_bound(end);
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek(start);
        let mut entries = Entries::new();
        while let Some((key, value)) = cursor.item().filter(|_| entries.len() < limit) {
            entries.push((key.to_vec(), value.to_vec()));
            if entries.len() < limit {
                cursor.next();
            }
        }
        cursor.status().map_err(|error| self.failed(error))?;
        Ok(entries)
    }
}

impl Store for RocksStore {
    /// Through the write-ahead log, unsynced. A killed process loses nothing, and a power cut loses
    /// only the latest batches, checkpoints included, which the changelog then replays.
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        // The memtable takes keys in order much faster. The sort is stable, so the last write wins.
        let mut changes: Vec<_> = batch.iter().collect();
        changes.sort_by_key(|&(key, _)| key);
        let mut native = rocksdb::WriteBatch::default();
        for (key, value) in changes {
            match value {
                Some(value) => native.put(key, value),
                None => native.delete(key),
            }
        }
        self.db.write(native).map_err(|error| self.failed(error))
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        let mut native = rocksdb::WriteBatch::default();
        native.delete_range(start, end);
        self.db.write(native).map_err(|error| self.failed(error))
    }
}
