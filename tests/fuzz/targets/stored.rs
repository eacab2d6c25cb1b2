#![no_main]

use std::sync::Arc;
use wasmill_runtime::{MemoryStore, Store, WriteBatch};

type Entries<'a> = Vec<(&'a [u8], &'a [u8])>;

libfuzzer_sys::fuzz_target!(|input: (u8, Entries, Vec<&[u8]>)| {
    let (pipeline, store, mut batch) =
        (wasmill_fuzz::pipeline(input.0), Arc::new(MemoryStore::default()), WriteBatch::default());
    input.1.iter().for_each(|(key, value)| batch.set(&[key], Some(value)));
    store.write(&batch).unwrap();
    if let Some(program) = wasmill_fuzz::builtin_for(&pipeline.steps[0]) {
        wasmill_fuzz::run(pipeline, &*program, store, &input.2);
    }
});
