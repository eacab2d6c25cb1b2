//! Event time and lookups with the settings that nobody touched, against the answer over the whole input.

use super::*;
use crate::support::{Host, eventually};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use wasmill_formats::partition_of;

const PARTITIONS: i32 = 3;
const MINUTE: i64 = 60_000;

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// A whole minute, some hours ago.
fn morning() -> i64 {
    now() / MINUTE * MINUTE - 300 * MINUTE
}

/// Each source reads a topic of its own name, and the sink `out` reads the step `s`.
fn job(sources: &[(&str, &str)], steps: &str) -> Job {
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
fn send(job: &Job, name: &str, records: impl IntoIterator<Item = (String, Value, i64)>) {
    let place = |(key, value, time): (String, Value, i64)| {
        (partition_of(key.as_bytes(), PARTITIONS as u32) as i32, key, value.to_string(), time)
    };
    broker().place(&job.topic(name), records.into_iter().map(place));
}

/// A key for each partition.
fn closing_keys() -> impl Iterator<Item = String> {
    (0..PARTITIONS as u32).map(|partition| {
        let mut keys = (0..).map(|n| format!("end{n}"));
        keys.find(|key| partition_of(key.as_bytes(), PARTITIONS as u32) == partition).unwrap()
    })
}

fn values(job: &Job, count: usize) -> Vec<Value> {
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
    // A record a second in each partition. The last stays empty, and the second lags.
    let load = |host: &mut Host, partition: i32, seconds: Range<i64>| {
        let record = |second| (partition, "k".into(), "0".into(), start + second * 1000);
        broker().place(&job.topic("in"), seconds.map(record));
        host.await_caught_up();
    };
    await_quiet(&mut host);
    load(&mut host, 0, 0..600);
    load(&mut host, 1, 0..150);
    assert_eq!(values(&job, 2).len(), 2);
    await_quiet(&mut host);
    load(&mut host, 0, 600..901);
    await_quiet(&mut host);
    load(&mut host, 1, 150..901);
    let counts: Vec<_> = values(&job, 15).iter().map(|window| window["value"].clone()).collect();
    assert_eq!(counts, [120; 15]);
    host.stop().says(&[" 0 late"]);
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

const LOOKUP: &str =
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
fn a_stream_that_is_looked_up_in_its_own_aggregate_meets_the_count_so_far() {
    for (key, group_by) in [("", ""), ("key = '/0'", ""), ("", "group_by = '/0'")] {
        let counts = format!(
            "[step.prices]\nop = 'aggregate'\ninput = 'orders'\nbuiltin = 'count'\n{group_by}"
        );
        let (job, start) = (job(&[("orders", key)], &format!("{LOOKUP}\n{counts}")), morning());
        let order = |n: i64| (format!("u{}", n % 7), json!([format!("u{}", n % 7), n]), start + n);
        send(&job, "orders", (0..700).map(order));
        let _host = job.start();
        for pair in values(&job, 700) {
            assert_eq!(
                pair["right"],
                pair["left"][1].as_i64().unwrap() / 7 + 1,
                "{key} {group_by}"
            );
        }
    }
}

#[test]
fn a_backlog_meets_the_totals_of_its_time_though_they_come_from_all_partitions() {
    let counts = |name, input| {
        format!(
            "[step.{name}]\nop = 'aggregate'\ninput = '{input}'\nbuiltin = 'count'\ngroup_by = ''\n"
        )
    };
    let steps = format!("{LOOKUP}\n{}", counts("prices", "clicks"));
    let (job, start) = (job(&[("orders", ""), ("clicks", "")], &steps), morning());
    send(&job, "clicks", (0..3000).map(|n| (format!("c{n}"), json!("a"), start + n)));
    send(&job, "orders", (0..300).map(|n| ("a".into(), json!(n * 10), start + n * 10)));
    let _host = job.start();
    for pair in values(&job, 300) {
        assert_eq!(pair["right"], pair["left"].as_i64().unwrap() + 1);
    }
}

#[test]
fn two_streams_meet_each_others_counts() {
    let count = |name, input| {
        format!("[step.{name}]\nop = 'aggregate'\ninput = '{input}'\nbuiltin = 'count'\n")
    };
    let other = LOOKUP.replace("orders", "clicks").replace("prices", "sold");
    let steps = format!(
        "op = 'transform'\nbuiltin = 'pass'\ninput = ['a', 'b']\n[step.a]\n{LOOKUP}\n[step.b]\n{other}\n{}{}",
        count("prices", "clicks"),
        count("sold", "orders")
    );
    let (job, start) = (job(&[("orders", ""), ("clicks", "")], &steps), morning());
    for (name, first) in [("orders", 0), ("clicks", 1)] {
        send(&job, name, (first..40).step_by(2).map(|n| ("k".into(), json!(n), start + n)));
    }
    let _host = job.start();
    for pair in values(&job, 40) {
        assert_eq!(pair["right"].as_i64().unwrap_or(0), (pair["left"].as_i64().unwrap() + 1) / 2);
    }
}

#[test]
fn an_older_row_from_a_second_producer_does_not_replace_one_that_was_read_in_place() {
    let (table, start) = ("kind = 'table'", morning());
    let job = job(&[("orders", table), ("prices", table)], LOOKUP);
    send(&job, "orders", [("k".into(), json!("newer"), start + 5)]);
    let _host = job.start();
    values(&job, 1);
    let elsewhere = (partition_of(b"k", PARTITIONS as u32) as i32 + 1) % PARTITIONS;
    let stray = |key: &str, value: &str| (elsewhere, key.to_owned(), format!("\"{value}\""), start);
    broker().place(&job.topic("orders"), [stray("k", "older"), stray("last", "last")]);
    let has_last = |rows: &Vec<Value>| rows.iter().any(|row| row["left"] == "last");
    let rows = eventually(|| "the last row".into(), || Some(values(&job, 2)).filter(has_last));
    assert!(rows.iter().all(|row| row["left"] != "older"), "{rows:?}");
}

#[test]
fn a_backlog_meets_the_sums_that_a_table_had_at_its_time() {
    let sums = "[step.prices]\nop = 'aggregate'\ninput = 'rows'\nbuiltin = 'sum'\nconfig.field = '/1'\ngroup_by = '/0'";
    let job = job(&[("orders", ""), ("rows", "kind = 'table'")], &format!("{LOOKUP}\n{sums}"));
    let start = morning();
    // Each of ten rows grows by one in turn. The last update is stamped too early, and stands.
    let row = |n: i64, amount: i64, at| (format!("r{}", n % 10), json!(["a", amount]), start + at);
    send(&job, "rows", (0..2000).map(|n| row(n, n / 10 + 1, n)).chain([row(9, 1200, 1500)]));
    send(&job, "orders", (0..=200).map(|n| ("a".into(), json!(n * 10), start + n * 10)));
    let _host = job.start();
    for pair in values(&job, 201) {
        let at = pair["left"].as_i64().unwrap();
        assert_eq!(pair["right"], if at < 2000 { at + 1 } else { 3000 });
    }
}

#[test]
fn a_backlog_meets_the_rows_that_a_join_of_tables_had_at_its_time() {
    let joined = "[step.prices]\nop = 'join'\nleft = 'a'\nright = 'b'\nbuiltin = 'pair'";
    let sources =
        [("orders", ""), ("a", "kind = 'table'\nrepartition = true"), ("b", "kind = 'table'")];
    let (job, start) = (job(&sources, &format!("{LOOKUP}\n{joined}")), morning());
    for (name, delay) in [("a", 0), ("b", 1), ("orders", 2)] {
        send(
            &job,
            name,
            (0..500).map(|n| (format!("k{}", n % 5), json!(n), start + n * 3 + delay)),
        );
    }
    let _host = job.start();
    for pair in values(&job, 500) {
        assert_eq!(pair["right"], json!({"left": pair["left"], "right": pair["left"]}));
    }
}
