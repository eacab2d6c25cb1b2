//! Event time and lookups with the settings that nobody touched, against the answer over the whole input.

use super::keys::place;
use super::*;
use crate::support::{Host, TIMEOUT, eventually};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use wasmill_formats::partition_of;

pub(super) const PARTITIONS: i32 = 3;
pub(super) const MINUTE: i64 = 60_000;

pub(super) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// A whole minute, some hours ago.
pub(super) fn morning() -> i64 {
    now() / MINUTE * MINUTE - 300 * MINUTE
}

/// Each source reads a topic of its own name, and the sink `out` reads the step `s`.
pub(super) fn job(sources: &[(&str, &str)], steps: &str) -> Job {
    let source =
        |(name, rest): &(&str, &str)| format!("[source.{name}]\ntopic = 'NAME-{name}'\n{rest}\n");
    let body: String = sources.iter().map(source).collect();
    let job = Job::new(&format!("{body}[step.s]\n{steps}\n[sink.NAME-out]\ninput = 's'"));
    for (name, _) in sources.iter().chain(&[("out", "")]) {
        broker().create(&job.topic(name), PARTITIONS, &[]);
    }
    job
}

/// Each record is a key, a value and a time.
pub(super) fn send(job: &Job, name: &str, records: impl IntoIterator<Item = (String, Value, i64)>) {
    let place =
        |(key, value, time): (String, Value, i64)| (home_of(&key), key, value.to_string(), time);
    broker().place(&job.topic(name), records.into_iter().map(place));
}

pub(super) fn home_of(key: &str) -> i32 {
    partition_of(key.as_bytes(), PARTITIONS as u32) as i32
}

/// Writes a 1 to a partition that is not its key's. No reader gets past it until it is committed.
pub(super) fn begin_stray(topic: &str, key: &str, time: i64) -> rdkafka::producer::BaseProducer {
    let elsewhere = (0..PARTITIONS).find(|&it| it != home_of(key)).unwrap();
    let producer: rdkafka::producer::BaseProducer = broker().client(&[("transactional.id", topic)]);
    producer.init_transactions(TIMEOUT).unwrap();
    producer.begin_transaction().unwrap();
    let stray = BaseRecord::to(topic).partition(elsewhere).key(key).payload("1").timestamp(time);
    producer.send(stray).unwrap();
    producer.flush(TIMEOUT).unwrap();
    producer
}

/// A key for each partition.
fn closing_keys() -> impl Iterator<Item = String> {
    (0..PARTITIONS as u32).map(|partition| {
        let mut keys = (0..).map(|n| format!("end{n}"));
        keys.find(|key| partition_of(key.as_bytes(), PARTITIONS as u32) == partition).unwrap()
    })
}

pub(super) fn values(job: &Job, count: usize) -> Vec<Value> {
    let messages = broker().await_messages(&job.topic("out"), count);
    messages.iter().map(|message| serde_json::from_str(message.value_text()).unwrap()).collect()
}

fn await_quiet(host: &mut Host) {
    host.await_status("quiet sources", |status| {
        let tasks = status["tasks"].as_array().unwrap();
        let mut inputs = tasks.iter().flat_map(|task| task["inputs"].as_array().unwrap());
        inputs.all(|input| input["quiet"] == true)
    });
}

const MINUTES: &str = "op = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\ngroup_by = []\nemit = 'close'\n\
    window = { type = 'tumbling', size = '1m', grace = '0s' }";

#[test]
fn a_load_after_silence_loses_nothing_whichever_partition_wakes_first() {
    let (job, start) = (job(&[("in", "")], MINUTES), morning());
    let mut host = job.start();
    // A record a second in each partition. The second lags, and the last is empty until the end.
    let load = |host: &mut Host, partition: i32, seconds: Range<i64>| {
        let record = |second| (partition, "k".into(), "0".into(), start + second * 1000);
        broker().place(&job.topic("in"), seconds.map(record));
        host.await_caught_up();
    };
    await_quiet(&mut host);
    load(&mut host, 0, 0..600);
    load(&mut host, 1, 0..150);
    host.await_log("which has had no record, since its part of a load of old records may be next");
    load(&mut host, 0, 600..901);
    await_quiet(&mut host);
    load(&mut host, 1, 150..901);
    load(&mut host, 2, 0..901);
    let counts: Vec<_> = values(&job, 15).iter().map(|window| window["value"].clone()).collect();
    assert_eq!(counts, [180; 15]);
    host.stop().says(&[" 0 late"]);
}

#[test]
fn a_window_that_gives_updates_waits_for_a_partition_that_is_loaded_later() {
    let step = "op = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\ngroup_by = []\n\
        window = { type = 'tumbling', size = '1h' }";
    let (job, start) = (job(&[("in", "")], step), morning());
    let mut host = job.start();
    for partition in [0, 1] {
        let record = |n: i64| (partition, "k".into(), "0".into(), start + n * 60 * MINUTE);
        broker().place(&job.topic("in"), (0..4).map(record));
        host.await_caught_up();
        if partition == 0 {
            await_quiet(&mut host);
        }
    }
    host.stop().says(&[" 0 late"]);
    assert_eq!(values(&job, 8).iter().filter(|window| window["value"] == 2).count(), 4);
}

#[test]
fn a_record_from_the_future_makes_no_other_late() {
    let (job, start) = (job(&[("in", "")], MINUTES), morning());
    let record = |n: i64| {
        (format!("k{n}"), json!(0), if n == 100 { now() + 9 * MINUTE } else { start + n * 50 })
    };
    let ends = closing_keys().map(|key| (key, json!(0), start + MINUTE));
    send(&job, "in", (0..1001).map(record).chain(ends));
    let host = job.start();
    assert_eq!(values(&job, 1)[0]["value"], 1000);
    host.stop().says(&[" 0 late"]);
}

pub(super) const LOOKUP: &str =
    "op = 'join'\ntype = 'left'\nleft = 'orders'\nright = 'prices'\nbuiltin = 'pair'";

#[test]
fn a_backlog_of_orders_gets_the_prices_of_its_time() {
    for (prices, on) in [("", ""), ("key = '/item'", ""), ("key = '/item'", "on = '/item'")] {
        let prices = format!("kind = 'table'\n{prices}");
        let (job, start) =
            (job(&[("orders", ""), ("prices", &prices)], &format!("{LOOKUP}\n{on}")), morning());
        let record = |item: i64, at: i64| {
            (format!("i{item}"), json!({"item": format!("i{item}"), "at": at}), start + at)
        };
        // In key order, with a price for every ten minutes.
        send(
            &job,
            "prices",
            (0..40).flat_map(|item| (0..20).map(move |n| record(item, n * 10 * MINUTE))),
        );
        send(&job, "orders", (0..4000).map(|n| record(n % 41, n * 3000)));
        let mut host = job.start();
        for pair in values(&job, 4000) {
            let at = pair["left"]["at"].as_i64().unwrap() / (10 * MINUTE) * 10 * MINUTE;
            let price = (pair["left"]["item"] != "i40")
                .then(|| json!({"item": pair["left"]["item"], "at": at}));
            assert_eq!(pair["right"], json!(price), "{prices} {on}");
        }
        host.await_status("the misses", |status| status["records"]["missed"] == 4000 / 41);
    }
}

#[test]
fn a_dump_with_load_times_is_preloaded_and_later_rows_keep_their_time() {
    let (job, start) =
        (job(&[("orders", ""), ("prices", "kind = 'table'\npreload = true")], LOOKUP), morning());
    send(&job, "prices", [("a".into(), json!("dumped"), now())]);
    send(&job, "orders", [("a".into(), json!(1), start)]);
    let _host = job.start();
    values(&job, 1);
    send(&job, "prices", [("a".into(), json!("changed"), start + 10)]);
    send(&job, "orders", [9, 10].map(|at| ("a".into(), json!(1), start + at)));
    let prices: Vec<_> = values(&job, 3).iter().map(|pair| pair["right"].clone()).collect();
    assert_eq!(prices, ["dumped", "dumped", "changed"]);
}

#[test]
fn the_enrichment_example_gives_on_kafka_what_it_gives_on_files() {
    let folder = crate::support::root().join("examples/enrich-from-table");
    let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap();
    let body = read("pipeline.toml").split_once('\n').unwrap().1.replace("../../plugins/", "@");
    let named = |body: String, name| {
        body.replace(
            &format!("[source.{name}]"),
            &format!("[source.{name}]\ntopic = 'NAME-{name}'"),
        )
    };
    let job = Job::new(
        &["orders", "profiles"]
            .into_iter()
            .fold(body, named)
            .replace("sink.enriched-orders", "sink.NAME-out"),
    );
    broker().create(&job.topic("out"), 1, FOR_EVER);
    for name in ["orders", "profiles"] {
        broker().create(&job.topic(name), PARTITIONS, &[]);
        broker().produce(
            &job.topic(name),
            read(&format!("{name}.jsonl")).lines().map(|line| (line, line)),
        );
    }
    let _host = job.start();
    let mut found = values(&job, 3);
    found.sort_by_key(|order| order["order"].to_string());
    let expected = read("expected.jsonl");
    let expected =
        expected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["value"].take());
    assert_eq!(found, expected.collect::<Vec<_>>());
}

/// `count` records, one every 100 ms, each up to 2 s out of order.
fn disordered(count: i64) -> Vec<(i64, i64)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|n| (n, n * 100 + random.i64(0..2000))).collect()
}

#[test]
fn sliding_windows_with_no_grace_are_right_under_disorder() {
    let step = "op = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nwindow = { type = 'sliding', size = '5s' }";
    let (job, start) = (job(&[("in", "")], step), morning());
    let all: Vec<_> =
        disordered(600).iter().map(|(n, at)| (format!("k{}", n % 9), start + at)).collect();
    send(&job, "in", all.iter().map(|(key, at)| (key.clone(), json!(0), *at)));
    let mut host = job.start();
    host.await_caught_up();
    let rows = host.call(&["query", "s"]).succeeds().json();
    for (key, at) in &all {
        let count =
            all.iter().filter(|it| it.0 == *key && (at - 5000..=*at).contains(&it.1)).count();
        let window = rows.iter().find(|row| row["key"] == **key && row["window"]["end"] == *at);
        assert_eq!(window.unwrap()["value"], count);
    }
}

#[test]
fn no_paid_order_comes_out_unpaid_under_disorder_or_when_payments_come_second() {
    let step = "op = 'join'\ntype = 'left'\nleft = 'orders'\nright = 'payments'\nbuiltin = 'pair'\n\
        window = { after = '200ms', grace = '2s' }";
    let (job, start) = (job(&[("orders", ""), ("payments", "")], step), morning());
    let mut host = job.start();
    for (name, delay, step) in [("orders", 0, 1), ("payments", 150, 2)] {
        let record = |(n, at): (i64, i64)| (format!("o{n}"), json!(n), start + at + delay);
        let ends = closing_keys().map(|key| (key, json!(-1), start + 60 * MINUTE));
        send(&job, name, disordered(2000).into_iter().step_by(step).map(record).chain(ends));
        host.await_caught_up();
    }
    let pairs = values(&job, 2003);
    let is_right =
        |pair: &Value| pair["right"].is_null() == (pair["left"].as_i64().unwrap() % 2 == 1);
    assert!(pairs.len() == 2003 && pairs.iter().all(is_right));
    host.stop().says(&[" 0 late"]);
}

#[test]
fn of_a_keys_rows_in_several_partitions_the_newest_stands() {
    let step =
        "op = 'aggregate'\ninput = 'in'\nbuiltin = 'sum'\nconfig.field = '/1'\ngroup_by = []";
    let (job, start) = (job(&[("in", "kind = 'table'\nkey = '/0'")], step), morning());
    let mut host = job.start();
    // In its own partition, the last row stands whatever its time.
    for (partition, key, amount, at) in
        [(0, "a", 1, 20), (1, "a", 2, 10), (2, "b", 30, 5), (2, "b", 40, 4)]
    {
        let record =
            (partition, format!("{key}{partition}"), json!([key, amount]).to_string(), start + at);
        broker().place(&job.topic("in"), [record]);
        host.await_caught_up();
    }
    let total = || Some(host.call(&["query", "s"]).pairs()).filter(|rows| rows == &["[]=41"]);
    eventually(|| "a total of 41".into(), total);
}

#[test]
fn a_lookup_misses_no_row_that_was_written_just_before_it() {
    for kind in ["table", "global"] {
        let job = job(&[("orders", ""), ("prices", &format!("kind = '{kind}'"))], LOOKUP);
        let _host = job.start();
        let producer = broker().producer();
        for key in (0..40).map(|n| format!("k{n}")) {
            for topic in ["prices", "orders"].map(|name| job.topic(name)) {
                producer.send(BaseRecord::to(&topic).key(&key).payload("1")).unwrap();
                while producer.in_flight_count() > 0 {
                    producer.poll(Duration::from_millis(1));
                }
            }
        }
        assert_eq!(values(&job, 40), vec![json!({"left": 1, "right": 1}); 40], "{kind}");
    }
}

#[test]
fn an_older_row_from_a_second_producer_neither_replaces_nor_restores_one_that_was_read_in_place() {
    let (table, start) = ("kind = 'table'", morning());
    let count = "op = 'aggregate'\ninput = 'orders'\nbuiltin = 'count'\ngroup_by = ''";
    for step in [LOOKUP, count] {
        let job = job(
            &[("orders", table), ("prices", table)],
            &format!("{step}\n[sink.NAME-rows]\ninput = 'prices'"),
        );
        broker().create(&job.topic("rows"), 1, &[]);
        let row = |key: &'static str, value, at| (home_of(key), key, value, start + at);
        let newer = Some("\"newer\"");
        place(
            &job.topic("orders"),
            &[row("k", newer, 5), row("gone", newer, 1), row("gone", None, 5)],
        );
        let mut host = job.start();
        broker().await_messages(&job.topic("out"), 3);
        let stray = |key: &'static str, value| {
            ((home_of(key) + 1) % PARTITIONS, key, Some(value), start + 3)
        };
        place(
            &job.topic("orders"),
            &[stray("k", "\"older\""), stray("gone", "\"older\""), stray("last", "1")],
        );
        host.await_log("keys have come in other partitions");
        broker().await_messages(&job.topic("out"), 4);
        host.await_caught_up();
        let messages = broker().consume(&job.topic("out"));
        let has_older = |it: &&Message| {
            let mut parts = it.key.iter().chain(&it.value);
            parts.any(|part| String::from_utf8_lossy(part).contains("older"))
        };
        assert_eq!(messages.iter().filter(has_older).count(), 0, "{step}");
    }
}

#[test]
fn a_second_producers_records_are_not_late_though_their_windows_partition_is_read_first() {
    let step = MINUTES.replace("group_by = []\n", "");
    let (job, start) = (job(&[("in", "")], &step), morning());
    let mut host = job.start();
    let producer = begin_stray(&job.topic("in"), "k", start);
    send(&job, "in", [0, 5 * MINUTE].map(|at| ("k".into(), json!(1), start + at)));
    std::thread::sleep(Duration::from_secs(1));
    producer.commit_transaction(TIMEOUT).unwrap();
    host.await_log("keys have come in other partitions");
    send(&job, "in", closing_keys().map(|key| (key, json!(1), start + 5 * MINUTE)));
    assert_eq!(values(&job, 1)[0]["value"], 2);
}
