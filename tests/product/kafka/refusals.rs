use super::*;
use crate::support::TIMEOUT;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

fn reset(job: &Job) -> crate::support::Outcome {
    job.call("reset", &["--brokers", &broker().address, "--state-dir", "state", "--yes"])
}

#[test]
fn an_unreachable_broker() {
    let closed =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let job = Job::new(&pipeline("", "", COUNT));
    let outcome = job.call("run", &["--brokers", &closed, "--listen", "127.0.0.1:0"]);
    outcome
        .exits(1)
        .says(&[&format!("cannot reach a Kafka broker at {closed}"), "Connection refused"]);
}

#[test]
fn a_missing_topic() {
    let job = Job::new(&pipeline("", "", COUNT));
    let cause = format!("topic `{}` does not exist", job.topic("in"));
    job.fail_to_start().exits(1).says(&[&cause]);
    job.call("check", &["--brokers", &broker().address]).exits(1).says(&[&cause]);
    for suffix in ["in", "out", "control"] {
        assert_eq!(broker().partitions(&job.topic(suffix)), 0, "{suffix} was created");
    }
}

#[test]
fn offsets_that_retention_has_removed() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..10, 1);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
    pay(&job, 10..30, 1);
    broker().delete_records(&job.topic("in"), 0, 25);
    job.fail_to_start()
        .exits(1)
        .says(&["retention has removed offsets 10 to 24", "--skip-removed-input"]);
    let _host = job.spawn("state", &["--skip-removed-input"]);
    assert_counts(&broker().await_messages(&job.topic("out"), 15), 1, 15);
}

#[test]
fn a_name_that_is_another_applications_group() {
    let job = aggregating(COUNT, 1);
    let theirs = job.topic("theirs");
    broker().create(&theirs, 1, &[]);
    let other: BaseConsumer =
        broker().client(&[("group.id", &job.name), ("enable.auto.commit", "false")]);
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&theirs, 0, Offset::Offset(3)).unwrap();
    other.commit(&offsets, CommitMode::Sync).unwrap();
    let cause = ["is another application's consumer group", &theirs];
    job.fail_to_start().exits(1).says(&cause);
    reset(&job).exits(1).says(&cause);
    assert_eq!(
        other.committed_offsets(offsets, TIMEOUT).unwrap().elements()[0].offset(),
        Offset::Offset(3)
    );
    assert_eq!(broker().partitions(&job.topic("control")), 0);
}

#[test]
fn a_group_whose_members_have_not_committed_yet() {
    for protocol in ["classic", "consumer"] {
        let job = aggregating(COUNT, 1);
        let other: BaseConsumer =
            broker().client(&[("group.id", &job.name), ("group.protocol", protocol)]);
        other.subscribe(&[&job.topic("in")]).unwrap();
        while other.assignment().unwrap().count() == 0 {
            other.poll(std::time::Duration::from_millis(20));
        }
        job.fail_to_start().exits(1).says(&["members that are not Wasmill hosts"]);
    }
}

#[test]
fn internal_topics_that_are_not_ours_or_are_gone() {
    let job = aggregating(COUNT, 1);
    let changelog = job.topic("s-changelog");
    broker().create(&changelog, 1, &[("cleanup.policy", "compact")]);
    job.fail_to_start().exits(1).says(&[&changelog, "did not create it"]);
    reset(&job).succeeds();
    assert_eq!(broker().partitions(&changelog), 1);

    broker().delete(&changelog);
    job.start().stop();
    broker().delete(&changelog);
    job.fail_to_start().exits(1).says(&[&changelog, "has been deleted", "wasmill reset"]);
}

#[test]
fn a_result_too_large_for_the_broker() {
    let job = Job::new(&pipeline("", "", "plugin = \"@tally\""));
    broker().create(&job.topic("in"), 1, &[]);
    broker().create(&job.topic("out"), 1, &[("max.message.bytes", "2000")]);
    // Many small results first: together they are far over the limit too.
    let orders =
        std::iter::repeat_n("\"ok\"", 3000).chain(["\"grow 1860\"", "\"grow 5000\"", "\"ok\""]);
    broker().produce(&job.topic("in"), orders.map(|order| ("a", order)));
    let mut host = job.start();
    host.await_log(&format!(
        "a result of 5005 bytes is too large for topic `{}`",
        job.topic("out")
    ));
    host.stop().says(&["offset 3001", "max.message.bytes"]);
    assert_eq!(broker().await_messages(&job.topic("out"), 3001).len(), 3001);

    job.edit(&pipeline("", "", "plugin = \"@tally\"\non_error = 'dead-letter'"));
    let _host = job.start();
    assert_eq!(broker().await_pairs(&job.topic("out"), 3002).pop().unwrap(), "a=3002");
    assert_eq!(broker().await_pairs(&job.topic("dead-letters"), 1), ["a=\"grow 5000\""]);
}

#[test]
fn other_records_that_a_topic_would_reject() {
    let job = Job::new(
        "[source.in]\ntopic = 'NAME-in'\nkey = '/k'\ntimestamp = '/at'\nmax_future = '100y'\non_error = 'skip'\n[sink.NAME-out]\ninput = 'in'",
    );
    broker().create(&job.topic("in"), 1, &[]);
    broker().create(&job.topic("out"), 1, &[("cleanup.policy", "compact")]);
    let values =
        [r#"{"k":null,"at":5}"#, r#"{"k":"a","at":"2099-01-01T00:00:00Z"}"#, r#"{"k":"b","at":5}"#];
    broker().produce(&job.topic("in"), values.map(|value| ("", value)));
    let host = job.start();
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), [r#"b={"k":"b","at":5}"#]);
    host.stop().says(&["rejects a record with no key", "message.timestamp.after.max.ms"]);
}

#[test]
fn reset_waits_for_the_job_to_stop_and_then_starts_it_over() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..3, 1);
    let mut host = job.start();
    host.await_caught_up();
    job.call("reset", &["--brokers", &broker().address, "--yes"])
        .exits(1)
        .says(&["still running on 1 host"]);
    host.stop();
    reset(&job).succeeds();
    for (suffix, partitions) in
        [("in", 1), ("out", 1), ("s-changelog", 0), ("in-changelog", 0), ("control", 0)]
    {
        assert_eq!(broker().partitions(&job.topic(suffix)), partitions, "{suffix}");
    }
    let _host = job.start();
    assert_eq!(broker().await_pairs(&job.topic("out"), 6), ["u0=1", "u0=2", "u0=3"].repeat(2));
}

#[test]
fn a_changelog_that_has_lost_its_records_does_not_cost_the_local_state() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..3, 1);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
    broker().delete(&job.topic("s-changelog"));
    broker().create(&job.topic("s-changelog"), 1, &[("cleanup.policy", "compact")]);
    for _ in 0..2 {
        let mut host = job.spawn("state", &[]);
        host.await_log("has lost committed state");
        host.stop();
    }
}

#[test]
fn a_repartition_added_in_front_of_state() {
    let job = aggregating(COUNT, 2);
    job.start().stop();
    job.edit(&pipeline("", "repartition = true", COUNT));
    job.fail_to_start().exits(1).says(&["`repartitioned` was false and is now true"]);
}

#[test]
fn an_input_that_was_recreated_and_has_outgrown_the_old_offsets() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..5, 1);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
    broker().delete(&job.topic("in"));
    broker().create(&job.topic("in"), 1, &[]);
    pay(&job, 0..20, 1);
    job.fail_to_start().exits(1).says(&["`topic id` was", "recreated", "Rename the source"]);
    job.edit(
        &pipeline("", "", COUNT)
            .replace("source.in", "source.new")
            .replace("input = 'in'", "input = 'new'"),
    );
    let _host = job.start();
    assert_counts(&broker().await_messages(&job.topic("out"), 25), 1, 25);
}

#[test]
fn a_topic_deleted_under_a_running_job() {
    let job = aggregating(COUNT, 1);
    let host = job.start();
    broker().delete(&job.topic("out"));
    host.wait().exits(1).says(&[&format!("topic `{}` does not exist any more", job.topic("out"))]);
}
