use super::*;
use crate::support::TIMEOUT;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

#[test]
fn state_comes_back_from_a_changelog_that_ends_in_an_aborted_transaction() {
    let job = aggregating("plugin = \"@tally\"", 2);
    let (input, changelog) = (job.topic("in"), job.topic("s-changelog"));
    let mut host = job.start();
    // Each in a commit of its own, so that the changelog holds a value, a tombstone and a value.
    for orders in [["put x", "put y"], ["delete x", "delete y"], ["put x", "ok"]] {
        broker().produce(&input, orders.map(|order| ("a", format!("\"{order}\""))));
        host.await_caught_up();
    }
    host.stop();
    let entries = broker().consume(&changelog);
    assert_eq!(entries.iter().filter(|entry| entry.value.is_none()).count(), 2);

    let vandal: BaseProducer = broker().client(&[("transactional.id", &job.name)]);
    vandal.init_transactions(TIMEOUT).unwrap();
    vandal.begin_transaction().unwrap();
    for (entry, partition) in entries.iter().flat_map(|entry| [(entry, 0), (entry, 1)]) {
        vandal
            .send(
                BaseRecord::<_, ()>::to(&changelog)
                    .partition(partition)
                    .key(entry.key.as_ref().unwrap()),
            )
            .unwrap();
    }
    vandal.flush(TIMEOUT).unwrap();
    vandal.abort_transaction(TIMEOUT).unwrap();

    std::fs::remove_dir_all(job.path("state")).unwrap();
    let mut host = job.start();
    assert_eq!(host.call(&["query", "s", "a"]).succeeds().pairs(), ["a=6"]);
    broker().produce(&input, [("a", "\"list\""), ("a", "\"ok\"")]);
    assert_eq!(broker().await_pairs(&job.topic("out"), 8)[5..], ["a=6", "a=[\"x\"]", "a=8"]);
}

#[test]
fn a_clean_restart_emits_nothing_even_without_the_groups_offsets() {
    // The first stage has no stateful step, and must not read its input again either.
    let job = with_topics(&pipeline("", "key = '/user'", TOTAL), 2);
    pay(&job, 0..1000, 10);
    let mut host = job.start();
    broker().await_messages(&job.topic("out"), 1000);
    host.await_caught_up();
    host.stop();
    let written = || {
        ["out", "s-repartition", "s-changelog", "in-changelog"]
            .map(|suffix| broker().consume(&job.topic(suffix)).len())
    };
    let before = written();
    for (deletes_group, deletes_state) in [(false, false), (true, false), (false, true)] {
        if deletes_group {
            broker().delete_group(&job.name);
        }
        if deletes_state {
            std::fs::remove_dir_all(job.path("state")).unwrap();
        }
        let mut host = job.start();
        assert_eq!(replayed(&host.await_caught_up()) > 0, deletes_state);
        host.stop().says(&["0 read, 0 written"]);
        assert_eq!(written(), before);
    }
    let _host = job.start();
    pay(&job, 1000..1010, 10);
    assert_counts(&broker().await_messages(&job.topic("out"), 1010), 10, 101);
}

#[test]
fn a_stale_state_directory_catches_up_and_one_from_before_a_reset_is_dropped() {
    let job = aggregating(COUNT, 2);
    for (round, state_dir) in ["old", "new", "old"].into_iter().enumerate() {
        pay(&job, 0..10, 10);
        let host = job.spawn(state_dir, &[]);
        assert_counts(
            &broker().await_messages(&job.topic("out"), 10 * (round + 1)),
            10,
            round as u64 + 1,
        );
        host.stop();
    }
    job.call("reset", &["--brokers", &broker().address, "--state-dir", "new", "--yes"]).succeeds();
    let mut host = job.spawn("old", &[]);
    host.await_caught_up();
    assert_eq!(host.call(&["query", "s", "u1"]).succeeds().pairs(), ["u1=3"]);
    host.stop().says(&["before a reset", "30 read"]);
}

#[test]
fn start_applies_to_the_first_run_only() {
    let job = with_topics(&pipeline("", "start = 'latest'", COUNT), 2);
    pay(&job, 0..100, 10);
    job.start().stop();
    pay(&job, 0..10, 10);
    let mut host = job.start();
    host.await_caught_up();
    assert_counts(&broker().await_messages(&job.topic("out"), 10), 10, 1);

    let from_group = format!("start = {{ group = '{}' }}", job.name);
    for (start, read) in [
        (&*from_group, "0 read"),
        ("start = 2020-01-01T00:00:00Z", "110 read"),
        ("start = '2999-01-01T00:00:00Z'", "0 read"),
    ] {
        let other = Job::new(&format!("[source.in]\ntopic = '{}'\n{start}", job.topic("in")));
        let mut host = other.start();
        host.await_caught_up();
        host.stop().says(&[&format!("stopped: {read}")]);
    }
}
