//! A local store that is full, corrupt or out of date.

use super::*;
use crate::support::{Host, limited};
use std::path::Path;

/// Overwrites the middle of each file with this in its name.
pub fn corrupt(state_dir: &Path, part: &str) {
    for entry in std::fs::read_dir(state_dir.join("state")).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().contains(part) {
            let mut bytes = std::fs::read(entry.path()).unwrap();
            let middle = bytes.len() / 3..bytes.len() / 2;
            bytes[middle].iter_mut().for_each(|byte| *byte ^= 0x55);
            std::fs::write(entry.path(), bytes).unwrap();
        }
    }
}

#[test]
fn a_full_disk_stops_the_host_and_loses_nothing() {
    let job = aggregating(COUNT, 2);
    pay(&job, 0..30_000, 30_000);
    let full = Host::spawn(&mut limited("-f 400", &job.on(&broker().address, "state")));
    full.wait().exits(1).says(&["check that disk's free space"]);
    let _host = job.start();
    pay(&job, 0..30_000, 30_000);
    assert_counts(&broker().await_messages(&job.topic("out"), 60_000), 30_000, 2);
}

#[test]
fn a_store_found_corrupt_as_it_opens_is_restored() {
    let job = aggregating(COUNT, 1);
    for (round, part) in ["nothing", ".log", "MANIFEST"].into_iter().enumerate() {
        corrupt(&job.path("state"), part);
        pay(&job, 0..5000, 5000);
        let host = job.spawn("state", &[]);
        assert_counts(
            &broker().await_messages(&job.topic("out"), 5000 * (round + 1)),
            5000,
            round as u64 + 1,
        );
        assert_eq!(host.stop().stderr.contains("is corrupt"), round > 1, "{part}");
    }
}

#[test]
fn corruption_that_only_a_read_finds_stops_the_host_and_the_next_start_restores() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..60_000, 60_000);
    job.start().await_caught_up();
    // This start turns the write-ahead log into a table file.
    job.start().stop();
    // A small file has little but its index, which is read as the store opens.
    let files = std::fs::read_dir(job.path("state/state")).unwrap().flatten();
    let tables = files.filter(|file| file.path().extension().is_some_and(|it| it == "sst"));
    let largest = tables.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    corrupt(&job.path("state"), largest.file_name().to_str().unwrap());
    pay(&job, 0..60_000, 60_000);
    let outcome = job.spawn("state", &[]).wait();
    outcome.exits(1).says(&["Corruption", "the next start restores it"]);
    let _host = job.start();
    assert_counts(&broker().await_messages(&job.topic("out"), 120_000), 60_000, 2);
}

#[test]
fn a_store_older_than_the_changelogs_tombstones_is_restored_in_full() {
    let job = aggregating("plugin = \"@tally\"", 1);
    let order = |order: &str| broker().produce(&job.topic("in"), [("a", format!("\"{order}\""))]);
    order("put x");
    let mut old = job.spawn("old", &[]);
    old.await_caught_up();
    old.stop();
    let eager = [
        ("cleanup.policy", "compact"),
        ("delete.retention.ms", "5000"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    broker().configure(&job.topic("s-changelog"), &eager);
    order("delete x");
    let mut new = job.start();
    new.await_caught_up();
    new.until("the tombstone to go", |_| {
        order("ok");
        std::thread::sleep(std::time::Duration::from_millis(300));
        broker()
            .consume(&job.topic("s-changelog"))
            .iter()
            .all(|entry| !entry.key.as_ref().unwrap().ends_with(b"x"))
            .then_some(())
    });
    new.stop();
    order("list");
    let mut old = job.spawn("old", &[]);
    old.await_caught_up();
    old.stop().says(&["restoring it in full"]);
    assert_eq!(broker().consume(&job.topic("out")).pop().unwrap().value_text(), "[]");
}
