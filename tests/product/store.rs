use std::collections::BTreeMap;
use wasmill_engine::Committed;
use wasmill_runtime::{Store, WriteBatch};
use wasmill_store::RocksStore;

#[test]
fn a_write_that_is_shared_among_cores_stores_the_last_change_of_each_key() {
    let folder = tempfile::tempdir().unwrap();
    let store = RocksStore::open(folder.path(), 16 << 20).unwrap();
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
