//! Committed state in RocksDB. One database serves the whole process, so that memory and file
//! descriptors do not grow with the number of partitions.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompressionType,
    DEFAULT_COLUMN_FAMILY_NAME, DataBlockIndexType, ErrorKind, IngestExternalFileOptions, Options,
    ReadOptions, SliceTransform, Snapshot, SstFileWriter,
};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, thread};
use wasmill_state::encoding::keyed_prefix;
use wasmill_state::{Committed, Entries, Store, StoreError, WriteBatch};

/// Fewer since the last look are no reason for a large block cache.
const BUSY_READS_MIN: u64 = 1000;
const OPEN_FILES_MAX: i32 = 256;
/// Fewer would make more table files than they are worth.
const FILE_KEYS_MIN: usize = 16_384;
const FILE_BYTES_MIN: usize = 4 << 20;
/// Of a batch, for a thread of its own.
const SHARE_BYTES_MIN: usize = 8 << 20;
/// A folder for table files that are being written.
const INCOMING: &str = "incoming";
/// A file whose presence says that corruption has been found.
const CORRUPT: &str = "CORRUPT";

type Write<'a> = (&'a [u8], Option<&'a [u8]>);

pub struct RocksStore {
    db: DB,
    blocks: Cache,
    block_bytes_max: usize,
    /// Since its memory was last fitted.
    reads: AtomicU64,
    /// For table files that are made outside the database.
    file_options: Options,
    files_made: AtomicU64,
    path: PathBuf,
}

impl RocksStore {
    /// Three quarters of `memory` go to the block cache, and the rest to two write buffers.
    pub fn open(path: &Path, memory: usize) -> Result<RocksStore, StoreError> {
        let mut table = BlockBasedOptions::default();
        let block_bytes_max = memory / 4 * 3;
        let blocks = Cache::new_lru_cache(block_bytes_max);
        table.set_block_cache(&blocks);
        table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
        // In small blocks: a whole file's filter may not fit the cache, and would be read for each key.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_pin_top_level_index_and_filter(true);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        table.set_bloom_filter(10.0, false);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_size(memory / 8);
        options.set_max_write_buffer_number(2);
        // In proportion to what is written at once, or each few files would rewrite a far larger level.
        options.set_max_bytes_for_level_base(memory as u64);
        options.set_max_bytes_for_level_multiplier(5.0);
        // Each file spans all keys, so each compaction of these rewrites the whole level below.
        options.set_level_zero_file_num_compaction_trigger(8);
        // A key's first record asks for what is not there.
        options.set_memtable_whole_key_filtering(true);
        options.set_prefix_extractor(SliceTransform::create(
            "wasmill.keyed.1",
            |key| keyed_prefix(key).unwrap_or(key),
            Some(|key| keyed_prefix(key).is_some()),
        ));
        options.set_memtable_prefix_bloom_ratio(0.05);
        // What is above the last level is soon written again.
        options.set_compression_type(DBCompressionType::None);
        options.set_max_open_files(OPEN_FILES_MAX);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 << 20);
        let file_options = options.clone();
        options.set_bottommost_compression_type(DBCompressionType::Lz4);
        let family = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
        let db =
            DB::open_cf_with_opts(&options, path, family).map_err(|error| explain(path, &error))?;
        let incoming = path.join(INCOMING);
        let _absent = fs::remove_dir_all(&incoming);
        fs::create_dir(incoming).map_err(|error| {
            StoreError::disk(format!("cannot write to {}", path.display()), error)
        })?;
        Ok(RocksStore {
            db,
            blocks,
            block_bytes_max,
            reads: AtomicU64::new(0),
            file_options,
            files_made: AtomicU64::new(0),
            path: path.to_owned(),
        })
    }

    /// For a store that is only a copy of changelogs: one that has been found corrupt starts empty.
    pub fn open_copy(path: &Path, memory: usize) -> Result<RocksStore, StoreError> {
        let is_corrupt = || path.join(CORRUPT).exists();
        match RocksStore::open(path, memory) {
            outcome if !is_corrupt() => return outcome,
            outcome => drop(outcome),
        }
        tracing::warn!(
            "the store in {} is corrupt: restoring it from the changelogs",
            path.display()
        );
        // A removal that breaks off must not leave what looks like a whole store.
        let _absent = fs::remove_file(path.join("CURRENT"));
        fs::remove_dir_all(path).map_err(|error| {
            StoreError::disk(format!("cannot delete {}", path.display()), error)
        })?;
        RocksStore::open(path, memory)
    }

    fn failed(&self, error: rocksdb::Error) -> StoreError {
        explain(&self.path, &error)
    }
}

fn explain(path: &Path, error: &rocksdb::Error) -> StoreError {
    let remedy = match error.kind() {
        ErrorKind::Corruption => {
            let _full_disk = fs::write(path.join(CORRUPT), "");
            "on Kafka the next start restores it from the changelogs; on files, delete that directory first"
        }
        _ => "check that disk's free space and permissions",
    };
    StoreError::Disk {
        what: format!("the store in {} failed", path.display()),
        cause: error.clone().into(),
        remedy: Some(remedy),
    }
}

impl Committed for RocksStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        self.db.get(key).map_err(|error| self.failed(error))
    }

    fn get_sorted(&self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.reads.fetch_add(keys.len() as u64, Ordering::Relaxed);
        let family = self.db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).expect("it was opened by name");
        let values = self.db.batched_multi_get_cf(family, keys, true).into_iter();
        let values = values.map(|value| value.map(|value| value.map(|it| it.to_vec())));
        values.collect::<Result<_, _>>().map_err(|error| self.failed(error))
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        self.scan_with(ReadOptions::default(), start, end, limit)
    }

    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        Ok(Arc::new(Frozen::new(self, |store| store.db.snapshot())))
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

    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        Ok(self)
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
        self.reads.fetch_add(1, Ordering::Relaxed);
        options.set_iterate_upper_bound(end);
        // Within one record key, the filters spare it the files that have nothing of that.
        let is_within = |prefix: &[u8]| {
            end.starts_with(prefix) || end.split_last() == Some((&1, &prefix[..prefix.len() - 1]))
        };
        match keyed_prefix(start).is_some_and(is_within) {
            true => options.set_prefix_same_as_start(true),
            false => options.set_total_order_seek(true),
        }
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

impl RocksStore {
    /// Through the write-ahead log, unsynced. A killed process loses nothing, and a power cut loses
    /// only the latest batches, checkpoints included, which the changelog then replays.
    fn write_few<'a>(&self, sorted: impl Iterator<Item = Write<'a>>) -> Result<(), rocksdb::Error> {
        let mut native = rocksdb::WriteBatch::default();
        for (key, value) in sorted {
            match value {
                Some(value) => native.put(key, value),
                None => native.delete(key),
            }
        }
        self.db.write(native)
    }

    /// A finished table file spares the write-ahead log, the memtable and its flush. None is empty.
    fn make_file<'a>(
        &self,
        sorted: impl ExactSizeIterator<Item = Write<'a>>,
    ) -> Result<Option<PathBuf>, rocksdb::Error> {
        if sorted.len() == 0 {
            return Ok(None);
        }
        let number = self.files_made.fetch_add(1, Ordering::Relaxed);
        let path = self.path.join(INCOMING).join(format!("{number}.sst"));
        let mut file = SstFileWriter::create(&self.file_options);
        file.open(&path)?;
        for (key, value) in sorted {
            match value {
                Some(value) => file.put(key, value)?,
                None => file.delete(key)?,
            }
        }
        file.finish().map(|()| Some(path))
    }

    /// All of them or none.
    fn ingest(&self, files: impl IntoIterator<Item = PathBuf>) -> Result<(), rocksdb::Error> {
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.db.ingest_external_file_opts(&options, files.into_iter().collect())
    }
}

impl Store for RocksStore {
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        let sorted = batch.sorted();
        let is_large = sorted.len() >= FILE_KEYS_MIN
            || sorted.clone().filter_map(|(_, value)| value).map(<[u8]>::len).sum::<usize>()
                >= FILE_BYTES_MIN;
        let outcome = match is_large {
            true => self.make_file(sorted).and_then(|file| self.ingest(file)),
            false => self.write_few(sorted),
        };
        outcome.map_err(|error| self.failed(error))
    }

    /// Each core sorts a range of the keys, and makes a file of it.
    fn write_in_haste(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let shares = batch.shares(cores.min(batch.bytes() / SHARE_BYTES_MIN));
        let [own, others @ ..] = &shares[..] else {
            return self.write(batch);
        };
        let make = |keys| self.make_file(batch.sorted_within(keys));
        let files: Result<Vec<_>, _> = thread::scope(|scope| {
            let start = |&keys| thread::Builder::new().spawn_scoped(scope, move || make(keys));
            let threads: Vec<_> = others.iter().map(start).collect();
            let first = make(*own);
            let rest = threads.into_iter().zip(others).map(|(thread, &keys)| {
                thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| make(keys))
            });
            [first].into_iter().chain(rest).collect()
        });
        (files.and_then(|files| self.ingest(files.into_iter().flatten())))
            .map_err(|error| self.failed(error))
    }

    /// Compactions alone would fill the block cache, with the indexes and filters of their files.
    fn fit_memory(&self) -> usize {
        let is_busy = self.reads.swap(0, Ordering::Relaxed) >= BUSY_READS_MIN;
        let idle_bytes = (self.blocks.get_usage() / 2).max(self.block_bytes_max / 8);
        self.blocks.clone().set_capacity(if is_busy { self.block_bytes_max } else { idle_bytes });
        let buffers = self.db.property_int_value(rocksdb::properties::SIZE_ALL_MEM_TABLES);
        self.blocks.get_usage() + buffers.ok().flatten().unwrap_or(0) as usize
    }

    fn disk_bytes(&self, ranges: &[Range<Vec<u8>>]) -> Vec<u64> {
        let ranges: Vec<_> =
            ranges.iter().map(|it| rocksdb::Range::new(&it.start, &it.end)).collect();
        self.db.get_approximate_sizes(&ranges)
    }

    fn reclaim(self: Arc<Self>, ranges: Vec<Range<Vec<u8>>>) {
        let compact = move || {
            ranges
                .iter()
                .for_each(|range| self.db.compact_range(Some(&range.start), Some(&range.end)))
        };
        // Without it, the space comes back with later compactions.
        let _optional = thread::Builder::new().name("reclaim".into()).spawn(compact);
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        let mut native = rocksdb::WriteBatch::default();
        native.delete_range(start, end);
        self.db.write(native).map_err(|error| self.failed(error))
    }
}
