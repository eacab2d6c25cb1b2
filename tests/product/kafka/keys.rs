//! Keys from values, change events and global tables, over real partitions.

use super::*;
use crate::support::{TIMEOUT, eventually};
use rdkafka::producer::{BaseRecord, Producer};

/// Each record is a partition, a key, a value unless it is a tombstone, and a timestamp.
pub(super) fn place<V: AsRef<[u8]>>(topic: &str, records: &[(i32, &str, Option<V>, i64)]) {
    let producer = broker().producer();
    for (partition, key, value, time) in records {
        let mut record = BaseRecord::to(topic).partition(*partition).key(*key).timestamp(*time);
        record.payload = value.as_ref().map(AsRef::as_ref);
        producer.send(record).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

/// Waits until the last values in `NAME-out` are these, as `key=value` in key order.
fn await_table(job: &Job, expected: &str) {
    let table = || {
        let messages = broker().consume(&job.topic("out"));
        let latest: BTreeMap<_, _> =
            messages.iter().map(|it| (it.key_text(), it.value_text())).collect();
        latest.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    };
    eventually(|| format!("{expected}, not {}", table()), || (table() == expected).then_some(()));
}

#[test]
fn a_tombstone_under_a_pointer_finds_its_row_from_another_partition() {
    let step = "builtin = 'sum'\nconfig.field = '/n'\ngroup_by = '/id'";
    let job = with_old_records(&pipeline("", "kind = 'table'\nkey = '/id'", step), 3);
    let row = |id: u8, n: u8| Some(format!(r#"{{"id":{id},"n":{n}}}"#));
    let (topic, home) = (job.topic("in"), super::defaults::home_of);
    place(&topic, &[(home("a"), "a", row(1, 1), 1), (home("b"), "b", row(2, 1), 5)]);
    let host = job.start();
    await_table(&job, "1=1 2=1");
    place(&topic, &[((home("a") + 1) % 3, "a", None, 2), ((home("b") + 1) % 3, "b", row(2, 9), 4)]);
    await_table(&job, "1=0 2=1");
    // In a backlog, whichever partition is read first.
    host.stop();
    for (partition, key, id) in [(0, "c", 3), (1, "d", 4), (2, "e", 5)] {
        place(&topic, &[(partition, key, row(id, 1), 6), ((partition + 1) % 3, key, None, 7)]);
    }
    let _host = job.start();
    await_table(&job, "1=0 2=1 3=0 4=0 5=0");
}

#[test]
fn a_tombstone_under_a_pointer_finds_its_row_under_another_spelling_of_its_key() {
    let (source, step) = (
        "kind = 'table'\nkey = '/id'\nkey_format = 'json'",
        "builtin = 'count'\ngroup_by = '/all'",
    );
    let job = with_old_records(&pipeline("", source, step), 3);
    let home = super::defaults::home_of;
    let keys: Vec<_> =
        (0..9).map(|n| [format!(r#"{{"k": {n}}}"#), format!(r#"{{"k":{n}}}"#)]).collect();
    let row = |n| Some(format!(r#"{{"id":{n},"all":1}}"#));
    let rows = keys.iter().zip(0..).map(|([key, _], n)| (home(key), &**key, row(n), 1));
    place(&job.topic("in"), &rows.collect::<Vec<_>>());
    let _host = job.start();
    await_table(&job, "1=9");
    let deletes = keys.iter().map(|[_, key]| (home(key), &**key, None::<&str>, 2));
    place(&job.topic("in"), &deletes.collect::<Vec<_>>());
    await_table(&job, "1=0");
}

#[test]
fn a_tombstone_under_a_pointer_deletes_only_its_own_row_across_partitions() {
    let step = "builtin = 'sum'\nconfig.field = '/n'\ngroup_by = '/id'";
    let job = with_old_records(&pipeline("", "kind = 'table'\nkey = '/id'", step), 3);
    let row = |id: u8, n: u8| Some(format!(r#"{{"id":{id},"n":{n}}}"#));
    let topic = job.topic("in");
    place(
        &topic,
        &[
            (0, "a", row(1, 1), 1),
            (1, "b", row(2, 1), 1),
            (2, "c", row(3, 1), 1),
            (0, "d", row(4, 1), 1),
        ],
    );
    let host = job.start();
    await_table(&job, "1=1 2=1 3=1 4=1");
    place(&topic, &[(1, "e", row(3, 5), 2), (0, "d", None, 3)]);
    await_table(&job, "1=1 2=1 3=5 4=0");
    host.stop();
    std::fs::remove_dir_all(job.path("state")).unwrap();
    // `f` wrote row 4 before the tombstone of `d`, which has overtaken it.
    place(
        &topic,
        &[(0, "a", None, 3), (1, "b", row(5, 1), 3), (2, "c", None, 3), (2, "f", row(4, 7), 2)],
    );
    place(&topic, &[(2, "g", row(6, 1), 4)]);
    let mut host = job.start();
    host.await_caught_up();
    await_table(&job, "1=0 2=1 3=5 4=7 5=1 6=1");
}

#[test]
fn change_events_in_json_and_avro_sum_exactly() {
    const SCHEMA: &str = r#"{"type":"record","name":"Envelope","fields":[
        {"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},
            {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
            {"name":"tax","type":{"type":"record","name":"VariableScaleDecimal","fields":[
                {"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}}]}]},
        {"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}"#;
    // Avro's numbers and lengths are doubled. The price is 0.25 and the tax 0.5.
    let avro = |op: u8, id: u8| {
        let row = [2, id * 2, 2, 25, 2, 2, 5];
        let sides = if op == b'd' { [&row[..], &[0]] } else { [&[0], &row[..]] };
        [&[0, 0, 0, 0, 1], sides[0], sides[1], &[2, op]].concat()
    };
    let json = |op: u8, id: u8| {
        let side = if op == b'd' { "before" } else { "after" };
        let price = r#"{"field":"price","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}"#;
        let row = format!(r#"{{"id":{id},"price":"GQ==","tax":{{"scale":1,"value":"BQ=="}}}}"#);
        let schema = format!(r#"{{"fields":[{{"field":"{side}","fields":[{price}]}}]}}"#);
        format!(r#"{{"schema":{schema},"payload":{{"op":"{}","{side}":{row}}}}}"#, op as char)
            .into_bytes()
    };
    for format in ["format = 'avro'\nschema = 'events.avsc'", ""] {
        let event = |op, id| if format.is_empty() { json(op, id) } else { avro(op, id) };
        let source = format!("kind = 'table'\nenvelope = 'debezium'\nkey = '/id'\n{format}");
        let step = "builtin = 'sum'\nconfig.field = '/price'\ngroup_by = ['/tax']";
        let job = with_old_records(&pipeline("", &source, step), 2);
        job.write("events.avsc", SCHEMA);
        let mut events: Vec<_> = ["k0", "k1", "k2", "k3"]
            .into_iter()
            .zip(0..)
            .map(|(key, id)| (i32::from(id % 2), key, Some(event(b'r', id)), 1))
            .collect();
        events.extend([(1, "k1", Some(event(b'd', 1)), 2), (1, "k1", None, 2)]);
        place(&job.topic("in"), &events);
        let mut host = job.start();
        assert_eq!(broker().await_messages(&job.topic("out"), 5).len(), 5);
        await_table(&job, "[0.5]=0.75");
        assert_eq!(host.call(&["query", "s", "[ 0.5 ]"]).succeeds().pairs(), ["[0.5]=0.75"]);
    }
}

#[test]
fn a_global_table_has_the_newest_rows_and_a_good_row_mends_a_paused_lookup() {
    let job = with_old_records(
        "[source.in]\ntopic = 'NAME-in'\n[source.r]\ntopic = 'NAME-r'\nkind = 'global'\n\
         [step.s]\nop = 'join'\ntype = 'left'\nleft = 'in'\nright = 'r'\nbuiltin = 'pair'\n\
         [step.found]\nop = 'transform'\ninput = 's'\nbuiltin = 'extract'\nconfig.field = '/right'\n\
         [sink.NAME-out]\ninput = 'found'",
        1,
    );
    let table = job.topic("r");
    broker().create(&table, 2, FOR_EVER);
    place(
        &table,
        &[
            (0, "a", Some("2"), 2),
            (0, "b", Some("1"), 1),
            (0, "c", None, 2),
            (0, "d", Some("1"), 1),
        ],
    );
    place(
        &table,
        &[
            (1, "a", Some("1"), 1),
            (1, "b", Some("2"), 2),
            (1, "c", Some("1"), 1),
            (1, "d", Some("{"), 2),
        ],
    );
    broker().produce(&job.topic("in"), ["a", "b", "c", "d"].map(|key| (key, "0")));
    let mut host = job.spawn("state", &[]);
    let status = host.await_status("a pause", |status| status["tasks"][0]["phase"] == "paused");
    assert_eq!(status["records"]["skipped"], 1, "{status}");
    host.await_log("a lookup of that row fails");
    await_table(&job, "a=2 b=2 c=null");
    place(&table, &[(0, "d", Some("3"), 3)]);
    await_table(&job, "a=2 b=2 c=null d=3");
}

#[test]
fn the_tombstone_after_an_older_delete_leaves_a_global_tables_newer_row_in_another_partition() {
    use super::defaults::{LOOKUP, job, morning, send, values};
    let (job, start) = (
        job(&[("orders", ""), ("prices", "kind = 'global'\nenvelope = 'debezium'")], LOOKUP),
        morning(),
    );
    let event = |op: &str, at: i64| {
        let (before, after) = if op == "d" { ("{}", "null") } else { ("null", r#"{"price":7}"#) };
        Some(format!(
            r#"{{"op":"{op}","before":{before},"after":{after},"source":{{"ts_ms":{}}}}}"#,
            start + at
        ))
    };
    place(&job.topic("prices"), &[(0, "k", event("c", 20), start + 99)]);
    let _host = job.start();
    place(
        &job.topic("prices"),
        &[(1, "k", event("d", 10), start + 99), (1, "k", None, start + 99)],
    );
    send(&job, "orders", [("k".into(), 1.into(), start)]);
    assert_eq!(values(&job, 1)[0]["right"]["price"], 7);
}
