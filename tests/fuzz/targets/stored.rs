#![no_main]

use std::sync::Arc;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_engine::{Program, Record, Running, Seeding, State};
use wasmill_pipeline::{Pipeline, Topic, TopicRole};
use wasmill_runtime::{Log, MemoryStore, Result, Store, WriteBatch};

type Entries<'a> = Vec<(&'a [u8], &'a [u8])>;

fn overwrite(store: &MemoryStore, entries: &Entries) {
    let mut batch = WriteBatch::default();
    entries.iter().for_each(|(key, value)| batch.set(&[key], Some(value)));
    store.write(&batch).unwrap();
}

/// As the records of a Kafka Streams changelog.
fn import(pipeline: &Pipeline, program: &dyn Program, entries: &Entries) {
    let step = &pipeline.steps[0];
    if Seeding::check_fit(step, None).is_err() {
        return;
    }
    let logic = Running::new(1, program, false);
    let mut seeding = Seeding::new(step, &pipeline.sources[0], None, logic, None);
    let mut states = [State::detached()];
    for &(key, value) in entries {
        let value = Some(value).filter(|value| !value.is_empty());
        let record = Record { key: Some(key), value, ..Record::default() };
        let _ = seeding.add(record, 0, |_| 0, &mut states);
    }
    let _ = seeding.finish(true, &mut states);
}

/// As damage to a sound archive of the embedded log.
fn reopen_archive(entries: &Entries) -> Result<()> {
    let store = Arc::new(MemoryStore::default());
    let open = || {
        let options =
            Options { keeps_changelogs: true, keeps_input: false, is_lasting: true, is_fed: true };
        EmbeddedLog::open(store.clone(), options)
    };
    let log = open()?;
    for (name, role) in [("r", TopicRole::Repartition), ("c", TopicRole::Control)] {
        log.create(&Topic { name: name.into(), role, partitions: 1 })?;
    }
    let posting = [("key".into(), Some("value".into()))];
    log.append("c", &posting)?;
    overwrite(&store, entries);
    open()?.append("c", &posting).map(drop)
}

libfuzzer_sys::fuzz_target!(|input: (u8, Entries, Vec<&[u8]>)| {
    let (pipeline, store) = (wasmill_fuzz::pipeline(input.0), Arc::new(MemoryStore::default()));
    overwrite(&store, &input.1);
    let _ = reopen_archive(&input.1);
    if let Some(program) = wasmill_fuzz::builtin_for(&pipeline.steps[0]) {
        import(&pipeline, &*program, &input.1);
        wasmill_fuzz::run(pipeline, &*program, store, &input.2);
    }
});
