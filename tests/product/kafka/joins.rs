//! Joins over real partitions.

use super::*;
use crate::support::{TIMEOUT, eventually};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

fn joining(left: (&str, i32), right: (&str, i32), settings: &str) -> Job {
    let job = Job::new(&format!(
        "[source.l]\ntopic = 'NAME-l'\nquiet = '200ms'\n{}\n[source.r]\ntopic = 'NAME-r'\nquiet = '200ms'\n{}\n\
         [step.s]\nop = 'join'\nleft = 'l'\nright = 'r'\nbuiltin = 'pair'\n{settings}\n[sink.NAME-out]\ninput = 's'",
        left.0, right.0
    ));
    for (suffix, partitions) in [("l", left.1), ("r", right.1), ("out", 2)] {
        broker().create(&job.topic(suffix), partitions, &[]);
    }
    job
}

const TABLE: &str = "kind = 'table'";
const KEYS: usize = 200;

fn keys() -> impl Iterator<Item = String> + Clone {
    (0..KEYS).map(|n| format!("k{n:03}"))
}

#[test]
fn a_stream_never_misses_an_earlier_row_whatever_the_partition_counts() {
    for (right, settings) in [
        (TABLE, ""),
        (TABLE, "on = ''"),
        ("kind = 'table'\nrepartition = true", ""),
        ("kind = 'global'", "on = ''"),
        ("", "window.within = '1h'\nwindow.grace = '0s'"),
    ] {
        let job = joining(("", 2), (right, 3), settings);
        let filler = (0..20_000).map(|n| (format!("other{n}"), "0"));
        broker().produce(&job.topic("r"), filler.chain(keys().map(|key| (key, "1"))));
        broker().produce(&job.topic("l"), keys().map(|key| (key.clone(), format!("\"{key}\""))));
        let _host = job.start();
        let expected: Vec<_> =
            keys().map(|key| format!(r#"{key}={{"left":"{key}","right":1}}"#)).collect();
        assert_eq!(broker().await_pairs(&job.topic("out"), KEYS), expected, "{right} {settings}");
    }
}

#[test]
fn a_foreign_key_join_follows_both_tables_across_a_kill_and_a_lost_disk() {
    let job = joining((TABLE, 3), (TABLE, 2), "on = ''");
    let await_table = |right: &dyn Fn(usize) -> Option<(usize, usize)>| {
        let row = |(n, key): (usize, String)| {
            let (group, value) = right(n)?;
            Some((key, format!(r#"{{"left":"g{group}","right":{value}}}"#)))
        };
        let expected: BTreeMap<_, _> = keys().enumerate().filter_map(row).collect();
        eventually(
            || "the joined table".into(),
            || {
                let messages = broker().consume(&job.topic("out"));
                let latest: BTreeMap<_, _> =
                    messages.iter().map(|message| (message.key_text(), message)).collect();
                let rows = latest.into_iter().filter(|(_, message)| message.value.is_some());
                rows.map(|(key, message)| (key.to_owned(), message.value_text().to_owned()))
                    .eq(expected.clone())
                    .then_some(())
            },
        );
    };
    let refer = |groups: usize| {
        broker().produce(
            &job.topic("l"),
            keys().enumerate().map(|(n, key)| (key, format!("\"g{}\"", n % groups))),
        );
    };
    refer(4);
    broker().produce(&job.topic("r"), (0..4).map(|group| (format!("g{group}"), "1")));
    let host = job.start();
    await_table(&|n| Some((n % 4, 1)));
    refer(5);
    drop(host);
    job.start().stop();
    std::fs::remove_dir_all(job.path("state")).unwrap();
    broker().produce(&job.topic("r"), [("g0", "2")]);
    let _host = job.start();
    await_table(&|n| (n % 5 < 4).then_some((n % 5, if n % 5 == 0 { 2 } else { 1 })));
}

#[test]
fn a_stream_waits_for_a_row_on_its_way_from_a_quiet_table() {
    let job = joining(("", 2), ("kind = 'table'\nrepartition = true", 3), "type = 'left'");
    let mut host = job.start();
    let producer = broker().producer();
    for (round, key) in keys().take(5).enumerate() {
        host.await_caught_up();
        for side in ["r", "l"] {
            producer.send(BaseRecord::to(&job.topic(side)).key(&key).payload("1")).unwrap();
            producer.flush(TIMEOUT).unwrap();
        }
        let joined = broker().await_pairs(&job.topic("out"), round + 1);
        assert_eq!(joined[round], format!(r#"{key}={{"left":1,"right":1}}"#));
    }
}

#[test]
fn a_stream_does_not_wait_for_rows_that_an_open_window_holds_back() {
    let job = Job::new(
        "[source.l]\ntopic = 'NAME-l'\n[source.r]\ntopic = 'NAME-r'\n\
         [step.days]\nop = 'aggregate'\ninput = 'r'\nbuiltin = 'count'\ngroup_by = []\n\
         window = { type = 'tumbling', size = '1d', grace = '0s' }\nemit = 'close'\n\
         [step.latest]\nop = 'aggregate'\ninput = 'days'\nbuiltin = 'sum'\ngroup_by = ''\n\
         [step.s]\nop = 'join'\nleft = 'l'\nright = 'latest'\ntype = 'left'\nbuiltin = 'pair'\n[sink.NAME-out]\ninput = 's'",
    );
    for side in ["r", "l"] {
        broker().create(&job.topic(side), 2, &[]);
        broker().produce(&job.topic(side), [("k", "1")]);
    }
    let mut host = job.start();
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), [r#"k={"left":1,"right":null}"#]);
    // Nor for offsets that the group has lost.
    host.await_caught_up();
    host.stop();
    broker().delete_group(&job.name);
    broker().produce(&job.topic("l"), [("k", "2")]);
    let _host = job.start();
    assert_eq!(broker().await_pairs(&job.topic("out"), 2)[1], r#"k={"left":2,"right":null}"#);
}

#[test]
fn a_task_goes_on_after_a_pause_though_only_a_marker_is_left_of_its_table() {
    let job = joining(
        ("", 1),
        (TABLE, 1),
        "[step.t]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'sum'\nconfig.field = '/left'",
    );
    let writer: BaseProducer = broker().client(&[("transactional.id", &job.topic("writer"))]);
    writer.init_transactions(TIMEOUT).unwrap();
    writer.begin_transaction().unwrap();
    writer.send(BaseRecord::to(&job.topic("r")).key("a").payload("1")).unwrap();
    writer.commit_transaction(TIMEOUT).unwrap();
    broker().produce(&job.topic("l"), [("a", "\"no number\""), ("a", "2")]);
    let mut host = job.start();
    eventually(
        || "the pause".into(),
        || (host.call(&["incident", "t"]).code == Some(0)).then_some(()),
    );
    host.call(&["skip", "t", "--partition", "0"]).succeeds();
    let pairs = broker().await_pairs(&job.topic("out"), 2);
    assert!(pairs.contains(&r#"a={"left":2,"right":1}"#.into()), "{pairs:?}");
}

#[test]
fn a_global_table_whose_topic_was_recreated_is_loaded_afresh() {
    let job = joining(("", 1), ("kind = 'global'", 1), "on = ''");
    for (round, value) in [(1, "1"), (2, "2")] {
        broker().produce(&job.topic("r"), [("a", value), ("b", value), ("c", value)]);
        broker().produce(&job.topic("l"), [("k", "\"a\"")]);
        let host = job.start();
        let pairs = broker().await_pairs(&job.topic("out"), round);
        assert_eq!(pairs[round - 1], format!(r#"k={{"left":"a","right":{value}}}"#));
        host.stop();
        broker().delete(&job.topic("r"));
        broker().create(&job.topic("r"), 1, &[]);
    }
}
