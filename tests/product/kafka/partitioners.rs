//! Inputs meet whichever partitioner wrote them.

use super::*;
use crate::support::Host;
use wasmill_formats::partition_of;

const JAVA: &str = "murmur2_random";
const LIBRDKAFKA: &str = "consistent_random";
const SARAMA: &str = "fnv1a_random";
const KEYS: usize = 400;

const MERGE: &str = "op = 'aggregate'\ninput = ['a', 'b']\nbuiltin = 'count'";
const JOIN: &str = "op = 'join'\nleft = 'a'\nright = 'b'\nbuiltin = 'pair'\ntype = 'left'";
const TABLE: &str = "kind = 'table'";

fn two_topics(a: &str, b: &str, step: &str) -> Job {
    let job = Job::new(&format!(
        "[source.a]\ntopic = 'NAME-a'\n{a}\n[source.b]\ntopic = 'NAME-b'\n{b}\n\
         [step.s]\n{step}\n[sink.NAME-out]\ninput = 's'"
    ));
    ["a", "b", "out"].iter().for_each(|suffix| broker().create(&job.topic(suffix), 4, &[]));
    job
}

fn keys() -> impl Iterator<Item = String> {
    (0..KEYS).map(|n| format!("k{n:03}"))
}

fn write(job: &Job, suffix: &str, partitioner: &str) {
    broker().produce_by(partitioner, &job.topic(suffix), keys().map(|key| (key, "1")));
}

#[track_caller]
fn await_counts(job: &Job, each: usize) {
    assert_counts(&broker().await_messages(&job.topic("out"), each * KEYS), KEYS, each as u64);
}

#[track_caller]
fn await_joined(job: &Job) {
    let expected: Vec<_> = keys().map(|key| format!(r#"{key}={{"left":1,"right":1}}"#)).collect();
    assert_eq!(broker().await_pairs(&job.topic("out"), KEYS), expected);
}

/// The part of each one's name that says which input it carries.
fn repartitions(job: &Job) -> Vec<&'static str> {
    let exists = |name: &&str| broker().partitions(&job.topic(&format!("{name}-repartition"))) > 0;
    ["s", "s.left", "s.right"].into_iter().filter(exists).collect()
}

#[test]
fn backlogs_of_unlike_partitioners_are_merged_and_joined_from_their_first_record() {
    let merge = two_topics("", "", MERGE);
    let join = two_topics("", TABLE, JOIN);
    let hosts = [&merge, &join].map(|job| {
        write(job, "b", LIBRDKAFKA);
        write(job, "a", JAVA);
        job.spawn("state", &[])
    });
    await_counts(&merge, 2);
    await_joined(&join);
    assert_eq!([repartitions(&merge), repartitions(&join)], [["s"], ["s.left"]]);
    for host in hosts {
        assert!(!host.stop().stderr.contains("from now on"));
    }
}

#[test]
fn topics_that_start_empty_are_repartitioned_only_if_they_disagree() {
    for (a, b, moved) in
        [(JAVA, LIBRDKAFKA, &["s.left"][..]), (LIBRDKAFKA, LIBRDKAFKA, &[]), (SARAMA, SARAMA, &[])]
    {
        let job = two_topics("", TABLE, JOIN);
        let mut host = job.start();
        write(&job, "b", b);
        host.await_caught_up();
        write(&job, "a", a);
        await_joined(&job);
        assert_eq!(repartitions(&job), moved);
    }
}

#[test]
fn a_table_in_place_meets_a_stream_that_is_repartitioned() {
    for (starts_empty, moved) in [(false, &["s.left"][..]), (true, &["s.left", "s.right"])] {
        let job = two_topics("key = ''", TABLE, JOIN);
        let host = starts_empty.then(|| job.start());
        write(&job, "b", LIBRDKAFKA);
        let mut host = host.unwrap_or_else(|| job.start());
        broker().produce(&job.topic("a"), keys().map(|key| ("", format!("\"{key}\""))));
        let joined = |key| format!(r#"{key}={{"left":"{key}","right":1}}"#);
        let expected: Vec<_> = keys().map(joined).collect();
        assert_eq!(broker().await_pairs(&job.topic("out"), KEYS), expected);
        host.await_caught_up();
        assert_eq!(repartitions(&job), moved);
    }
}

#[test]
fn running_hosts_take_in_a_second_producer_and_keep_their_state() {
    let job = two_topics("", "", MERGE);
    ["a", "b"].iter().for_each(|suffix| write(&job, suffix, LIBRDKAFKA));
    let mut hosts = [job.start(), job.spawn("second", &[])];
    hosts.iter_mut().for_each(|host| drop(host.await_tasks(2)));
    await_counts(&job, 2);
    assert_eq!(repartitions(&job), [""; 0]);

    write(&job, "a", JAVA);
    await_counts(&job, 3);
    for host in &mut hosts {
        host.await_tasks(4);
        host.await_log(&format!("go through `{}` from now on", job.topic("s-repartition")));
    }
    for key in keys().take(4) {
        assert_eq!(hosts[0].call(&["query", "s", &key]).succeeds().json()[0]["value"], 3);
    }
    drop(hosts.map(Host::stop));
    write(&job, "b", SARAMA);
    let _host = job.start();
    await_counts(&job, 4);
}

/// A key that Java puts into this one of two partitions.
fn key_in(partition: u32) -> String {
    keys().find(|key| partition_of(key.as_bytes(), 2) == partition).unwrap()
}

#[test]
fn a_stray_row_behind_a_paused_task_is_found() {
    let job = Job::new(&format!(
        "[source.a]\ntopic = 'NAME-a'\n[source.b]\ntopic = 'NAME-b'\n{TABLE}\n\
         [step.s]\n{JOIN}\n[sink.NAME-out]\ninput = 's'"
    ));
    ["a", "b", "out"].iter().for_each(|suffix| broker().create(&job.topic(suffix), 2, FOR_EVER));
    let record = |partition, home, value: &str, time| (partition, key_in(home), value.into(), time);
    let mut host = job.start();
    broker().place(&job.topic("b"), [record(0, 0, "1", 10), record(1, 1, "1", 10)]);
    broker().place(&job.topic("a"), [record(1, 1, "not JSON", 20)]);
    host.await_status("a pause", |status| status["tasks"][1]["phase"] == "paused");

    // The other task goes on past rows that are at home.
    broker().place(&job.topic("b"), [record(1, 1, "2", 30)]);
    broker().place(&job.topic("a"), [record(0, 0, "1", 40)]);
    broker().await_messages(&job.topic("out"), 1);
    broker().place(&job.topic("b"), [record(1, 0, "3", 50)]);
    broker().place(&job.topic("a"), [record(0, 0, "2", 60)]);
    host.await_log("from now on");
    host.await_status("a pause in the new layout", |status| {
        let tasks = status["tasks"].as_array().unwrap();
        tasks.len() > 2 && tasks.iter().any(|task| task["phase"] == "paused")
    });
    host.call(&["skip", "a", "--partition", "1"]).succeeds();
    let rows = [r#"{"left":1,"right":1}"#, r#"{"left":2,"right":3}"#];
    let expected = rows.map(|row| format!("{}={row}", key_in(0)));
    assert_eq!(broker().await_pairs(&job.topic("out"), 2), expected);
}

#[test]
fn the_first_stray_deep_in_a_backlog_is_not_late() {
    let window = "window = { type = 'tumbling', size = '1h', grace = '0s' }\nemit = 'close'";
    let job = with_old_records(&pipeline("", "", &format!("{COUNT}\n{window}")), 2);
    let (own, other, hour) = (key_in(0), key_in(1), 3_600_000);
    // It lies behind more than a task reads ahead, and away from the ends that a start looks at.
    let filler = |bytes: usize| (1, other.clone(), format!("\"{}\"", "x".repeat(bytes)), 1);
    let records = (0..4000).map(|_| filler(10_000)).chain([(1, own.clone(), "1".into(), 1)]);
    let ends = [(0, &own, 1), (0, &own, hour), (1, &other, hour)];
    let ends = ends.map(|(partition, key, time)| (partition, key.clone(), "1".into(), time));
    broker().place(&job.topic("in"), records.chain((0..2500).map(|_| filler(1))).chain(ends));
    let _host = job.start();
    let count = |key, count| format!(r#"{key}={{"start":0,"end":{hour},"value":{count}}}"#);
    let mut expected = [count(&own, 2), count(&other, 6500)];
    expected.sort();
    assert_eq!(broker().await_pairs(&job.topic("out"), 2), expected);
}

#[test]
fn java_numbers_go_to_the_partition_of_their_bytes() {
    let job = with_topics(&pipeline("", "key_format = 'long'", COUNT), 4);
    let _host = job.start();
    for (partitioner, each) in [(LIBRDKAFKA, 1), (JAVA, 2)] {
        let records = (0..KEYS as i64).map(|key| (key.to_be_bytes(), "1"));
        broker().produce_by(partitioner, &job.topic("in"), records);
        await_counts(&job, each);
        assert_eq!(repartitions(&job).len(), each - 1);
    }
}

#[test]
fn a_repartition_topic_that_may_not_be_created_is_asked_for() {
    let job = with_topics(&pipeline("[topics]\ncreate = false", "", COUNT), 4);
    for (suffix, partitions) in [("control", 1), ("in-changelog", 4), ("s-changelog", 4)] {
        broker().create(&job.topic(suffix), partitions, &[("cleanup.policy", "compact")]);
    }
    broker().create(&job.topic("dead-letters"), 1, &[]);
    write(&job, "in", LIBRDKAFKA);
    let host = job.start();
    await_counts(&job, 1);
    write(&job, "in", JAVA);
    host.wait().exits(1).says(&[&format!("these must exist: {}", job.topic("s-repartition"))]);
    broker().create(&job.topic("s-repartition"), 4, &[("retention.ms", "-1")]);
    let _host = job.start();
    await_counts(&job, 2);
}

#[test]
fn imported_state_stays_where_another_partitioner_had_it() {
    let job = with_topics(&pipeline("", "start = 0", COUNT), 4);
    let changelog = job.topic("old");
    broker().create(&changelog, 4, &[]);
    write(&job, "old", LIBRDKAFKA);
    let flags = ["s", "--topic", &changelog, "--format", "json", "--brokers", &broker().address];
    job.call("import", &flags).succeeds();
    write(&job, "in", JAVA);
    let _host = job.start();
    let expected: Vec<_> = keys().map(|key| format!("{key}=2")).collect();
    assert_eq!(broker().await_pairs(&job.topic("out"), KEYS), expected);
}

#[test]
fn the_newest_row_wins_in_a_table_that_moves_for_its_partition_count() {
    let job = Job::new(
        "[source.l]\ntopic = 'NAME-l'\nkind = 'table'\n[source.r]\ntopic = 'NAME-r'\nkind = 'table'\n\
         [step.s]\nop = 'join'\ntype = 'left'\nleft = 'l'\nright = 'r'\nbuiltin = 'pair'\n\
         [sink.out]\ntopic = 'NAME-out'\ninput = 's'\n",
    );
    for (suffix, partitions) in [("l", 2), ("r", 4), ("out", 1)] {
        broker().create(&job.topic(suffix), partitions, FOR_EVER);
    }
    let row = |partition, time: i64| (partition, "k".to_owned(), time.to_string(), time);
    broker().place(&job.topic("l"), [row(0, 20)]);
    let _host = job.start();
    broker().await_messages(&job.topic("out"), 1);
    broker().place(&job.topic("l"), [row(1, 10), row(1, 30)]);
    let expected = [r#"k={"left":20,"right":null}"#, r#"k={"left":30,"right":null}"#];
    assert_eq!(broker().await_pairs(&job.topic("out"), 2), expected);
}
