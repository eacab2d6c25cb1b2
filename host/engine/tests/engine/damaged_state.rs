//! Stored entries on which fuzzing has made a task hang.

use std::path::Path;
use std::sync::Arc;
use wasmill_engine::{StoreError, Task, Topology};
use wasmill_pipeline::{Partitioning, PhysicalPlan, Pipeline};
use wasmill_state::{MemoryStore, Store, WriteBatch};

const HEADER: &[u8] = &[1, 0, 0, 0, 0];

#[test]
fn a_stored_time_at_the_end_of_all_numbers_is_refused_as_damage() {
    let text = "name = 'f'\n[source.a]\n[step.s]\nop = 'aggregate'\ninput = 'a'\nbuiltin = 'count'\n\
        emit = 'close'\nwindow = { type = 'tumbling', size = '1s', grace = '0s' }\n[sink.out]\ninput = 's'";
    let pipeline = Pipeline::parse(text, Path::new(""), &|_| None).unwrap();
    let plan = PhysicalPlan::new(&pipeline, Partitioning::Counts(&|_| 1));
    let topology = Arc::new(Topology::without_broker(pipeline, plan, 1 << 20));
    let open_with = |key: &[u8], payload: String| {
        let (store, mut batch) = (Arc::new(MemoryStore::default()), WriteBatch::default());
        batch.set(&[key], Some(&[HEADER, payload.as_bytes()].concat()));
        store.write(&batch)?;
        Task::open(topology.clone(), 0, 0, |_| store.clone()).map(drop)
    };
    let is_damage = |outcome: Result<(), StoreError>| {
        outcome.is_err_and(|it| it.to_string().contains("damaged"))
    };
    for (time, is_refused) in [(1000, false), (i64::MAX, true)] {
        let queued = [&b"q\0"[..], &time.to_be_bytes()].concat();
        assert_eq!(is_damage(open_with(&queued, String::new())), is_refused);
        assert_eq!(
            is_damage(open_with(b"k", format!(r#"{{"time":{{"now":{time}}}}}"#))),
            is_refused
        );
    }
}
