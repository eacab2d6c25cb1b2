//! RocksDB in a temporary folder.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use wasmill_state::{Committed, Store, WriteBatch};
use wasmill_store::RocksStore;

const MEMORY: usize = 16 << 20;

fn write(store: &RocksStore, changes: &[(&str, Option<&str>)]) {
    let mut batch = WriteBatch::default();
    changes.iter().for_each(|(key, value)| batch.set(&[key.as_bytes()], value.map(str::as_bytes)));
    store.write(&batch).unwrap();
}

fn with_four_keys(folder: &Path) -> RocksStore {
    let store = RocksStore::open(folder, MEMORY).unwrap();
    write(&store, &[("d", Some("4")), ("a", Some("1")), ("c", Some("")), ("b", Some("2"))]);
    store
}

fn scan(store: &dyn Committed, start: &str, end: &str, limit: usize) -> Vec<String> {
    let entries = store.scan(start.as_bytes(), end.as_bytes(), limit).unwrap();
    entries
        .iter()
        .map(|(key, value)| format!("{}={}", key.escape_ascii(), value.escape_ascii()))
        .collect()
}

#[test]
fn a_range_has_its_start_and_not_its_end_and_changes_outlast_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = with_four_keys(folder.path());
    assert_eq!(scan(&store, "b", "d", 9), ["b=2", "c="]);
    assert_eq!(scan(&store, "a", "z", 2), ["a=1", "b=2"]);
    store.delete_range(b"b", b"d").unwrap();
    drop(store);
    let store = RocksStore::open_copy(folder.path(), MEMORY).unwrap();
    assert_eq!(scan(&store, "a", "z", 9), ["a=1", "d=4"]);
}

#[test]
fn a_snapshot_sees_no_later_write() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(with_four_keys(folder.path()));
    let snapshot = store.clone().snapshot().unwrap();
    write(&store, &[("a", None), ("b", Some("new")), ("e", Some("5"))]);
    assert_eq!(scan(&*snapshot, "a", "z", 9), ["a=1", "b=2", "c=", "d=4"]);
    assert_eq!(snapshot.get(b"a").unwrap(), Some(b"1".into()));
    assert_eq!(scan(&*store, "a", "z", 9), ["b=new", "c=", "d=4", "e=5"]);
    assert_eq!(store.get(b"a").unwrap(), None);
}

#[test]
fn a_corrupt_store_is_refused_unless_it_is_a_copy_which_starts_empty() {
    let folder = tempfile::tempdir().unwrap();
    drop(with_four_keys(folder.path()));
    std::fs::write(folder.path().join("CURRENT"), "torn").unwrap();
    let refusal = RocksStore::open(folder.path(), MEMORY).err().unwrap().to_string();
    assert!(refusal.contains("delete that directory"), "{refusal}");
    let copy = RocksStore::open_copy(folder.path(), MEMORY).unwrap();
    write(&copy, &[("e", Some("5"))]);
    drop(copy);
    let copy = RocksStore::open_copy(folder.path(), MEMORY).unwrap();
    assert_eq!(scan(&copy, "a", "z", 9), ["e=5"]);
}

#[test]
fn a_write_that_is_shared_among_cores_stores_the_last_change_of_each_key() {
    let folder = tempfile::tempdir().unwrap();
    let store = RocksStore::open(folder.path(), MEMORY).unwrap();
    let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    // With one key, a core gets nothing to write.
    for keys in [5000, 1, 3, 5000] {
        let mut batch = WriteBatch::default();
        for number in 0..30_000u32 {
            let key = format!("key-{}", random.u32(..keys)).into_bytes();
            let value = (random.u8(..5) > 0).then(|| number.to_le_bytes().repeat(250));
            batch.set(&[&key], value.as_deref());
            match value {
                Some(value) => model.insert(key, value),
                None => model.remove(&key),
            };
        }
        store.write_in_haste(&batch).unwrap();
        let stored = store.scan(b"a", b"z", usize::MAX).unwrap();
        assert!(stored.into_iter().eq(model.clone()), "with {keys} keys");
    }
}

#[test]
fn scans_and_sorted_reads_find_keyed_entries_in_files_and_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let store = RocksStore::open(folder.path(), MEMORY).unwrap();
    let keyed = |key: u32, rest: &str| format!("\x01s\0\0\0\0j\0{key:05}\0\0{rest}");
    for (rest, keys) in [("a", 40_000), ("b", 100)] {
        let keys: Vec<_> = (0..keys).step_by(2).map(|key| keyed(key, rest)).collect();
        write(&store, &keys.iter().map(|key| (&key[..], Some(rest))).collect::<Vec<_>>());
    }
    let count = |start: String, end: String| scan(&store, &start, &end, 10).len();
    assert_eq!(count(keyed(4, ""), keyed(4, "z")), 2);
    assert_eq!(count(keyed(5, ""), keyed(5, "z")), 0);
    assert_eq!(count(keyed(4, "b"), keyed(4, "").replace("4\0\0", "4\0\x01")), 1);
    assert_eq!(count(keyed(3, ""), keyed(7, "")), 4, "from a key that has nothing, across others");
    let keys = [keyed(4, "b"), keyed(5, "a"), keyed(400, "a")];
    let values = store.get_sorted(&keys.each_ref().map(|key| key.as_bytes())).unwrap();
    assert_eq!(values, [Some(b"b".into()), None, Some(b"a".into())]);
}
