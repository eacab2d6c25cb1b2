//! Avro, Protobuf and Java's numbers, with Confluent's client and a real registry.

use super::*;
use crate::support::{certificates, registry, root, serve, shop_client};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

/// From `NAME-in` to `NAME-out`, and as JSON to `NAME-json`.
fn copying(registry: &str, source: &str, sink: &str) -> Job {
    let body = format!(
        "[registry]\n{registry}\n[source.NAME-in]\ntimestamp = '/at'\n{source}\n[sink.NAME-out]\ninput = 'NAME-in'\n{sink}\n[sink.NAME-json]\ninput = 'NAME-in'"
    );
    let job = Job::new(&body.replace("SHOP", root().join("tests/shop").to_str().unwrap()));
    for (suffix, partitions) in [("in", 3), ("out", 3), ("json", 1), ("again", 1)] {
        broker().create(&job.topic(suffix), partitions, FOR_EVER);
    }
    job
}

fn orders(script: &str, action: &str, topic: &str) {
    shop_client(script, &[action, &broker().address, &registry().url, topic], "");
}

fn over_tls(ca: &str) -> String {
    format!("url = '{}'\nca = '{}'", registry().tls_url, certificates().join(ca).display())
}

#[test]
fn avro_goes_both_ways() {
    let formats = "format = 'avro'\nkey_format = 'avro'";
    let job = copying(
        &over_tls("ca.pem"),
        formats,
        &format!("{formats}\nschema = 'SHOP/order.avsc'\nkey_schema.subject = 'NAME-in-key'"),
    );

    orders("avro_orders.py", "write", &job.topic("in"));
    let _host = job.start();
    let pairs = broker().await_pairs(&job.topic("json"), 5);
    let rest = r#""at":"2024-03-01T09:30:00.123456Z","day":"1969-12-31""#;
    let tags = r#""tags":{"a":[],"b":["/w=="]}"#;
    assert_eq!(
        pairs[2],
        format!(
            r#"3={{"id":3,"customer":{{"name":"Zoë"}},"price":1234567890123456789012.10,{rest},"note":7,{tags}}}"#
        )
    );
    assert_eq!(
        pairs[3],
        format!(
            r#"4={{"id":4,"customer":{{"name":"Zoë"}},"price":5.50,{rest},"note":7.0,{tags},"state":"PAID"}}"#
        )
    );
    orders("avro_orders.py", "read", &job.topic("out"));
    let [theirs, ours] = ["in", "out"].map(|it| {
        broker()
            .consume(&job.topic(it))
            .into_iter()
            .map(|it| (it.key, it.partition))
            .collect::<BTreeMap<_, _>>()
    });
    assert_eq!(ours, theirs);
    assert!(broker().consume(&job.topic("out")).iter().all(|it| it.timestamp == 1_709_285_400_123));
}

#[test]
fn a_sources_own_schema_gives_every_version_one_shape() {
    let job = copying(
        &over_tls("ca.pem"),
        "format = 'avro'\nkey_format = 'avro'\nschema = 'reader.avsc'",
        "",
    );
    job.write(
        "reader.avsc",
        r#"{"type":"record","name":"Order","fields":[{"name":"number","aliases":["id"],"type":"double"},
        {"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"state","type":"string","default":"?"},
        {"name":"day","type":["null","long"]},{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":40,"scale":3}}]}"#,
    );
    orders("avro_orders.py", "write", &job.topic("in"));
    let _host = job.start();
    let at = r#""at":"2024-03-01T09:30:00.123Z""#;
    let pairs = broker().await_pairs(&job.topic("json"), 5);
    assert_eq!(
        pairs[2..4],
        [
            format!(
                r#"3={{"number":3.0,{at},"state":"?","day":-1,"price":1234567890123456789012.100}}"#
            ),
            format!(r#"4={{"number":4.0,{at},"state":"PAID","day":-1,"price":5.500}}"#)
        ]
    );
}

#[test]
fn protobuf_goes_both_ways() {
    let sink = "format = 'protobuf'\nschema = { file = 'SHOP/order.proto', message = 'Order' }\n\
        [sink.NAME-again]\ninput = 'NAME-in'\nformat = 'protobuf'\nschema = { subject = 'NAME-in-value', message = 'shop.Order' }";
    let job = copying(&format!("url = '{}'", registry().url), "format = 'protobuf'", sink);
    ["write-old", "write"]
        .iter()
        .for_each(|action| orders("protobuf_orders.py", action, &job.topic("in")));
    let _host = job.start();
    let (customer, at) = (r#""customer":{"name":"Zoë"}"#, r#""at":"2024-03-01T09:30:00.123456Z""#);
    let expected = [
        format!(
            r#"1={{"id":1,{customer},"price":1234567890123456789012.10,{at},"note_text":"7","tags":{{"a":0,"b":1}}}}"#
        ),
        format!(
            r#"{0}={{"id":{0},{customer},"price":-1.27,{at},"note_number":7,"tags":{{"a":0,"b":1}},"state":"PAID"}}"#,
            1u64 << 62
        ),
    ];
    assert_eq!(broker().await_pairs(&job.topic("json"), 2), expected);
    ["out", "again"]
        .iter()
        .for_each(|topic| orders("protobuf_orders.py", "read", &job.topic(topic)));

    // By the schema that the sink has registered, with its import.
    let body = format!(
        "[registry]\nurl = '{}'\n[source.in]\ntopic = '{}'\nformat = 'protobuf'\n[sink.NAME-out]\ninput = 'in'",
        registry().url,
        job.topic("out")
    );
    let reader = with_old_records(&body, 1);
    let _host = reader.start();
    assert_eq!(broker().await_pairs(&reader.topic("out"), 2)[1], expected[1]);
}

#[test]
fn an_untrusted_registry_is_named() {
    copying(&over_tls("other.pem"), "format = 'avro'", "")
        .fail_to_start()
        .exits(1)
        .says(&["TLS with the schema registry", "`ca`"]);
}

#[test]
fn an_outage_makes_records_wait_and_only_an_unknown_id_is_bad() {
    let (status, asked) = (Arc::new(AtomicU16::new(503)), Arc::new(AtomicU16::new(0)));
    let (shown, counted) = (status.clone(), asked.clone());
    let url = serve(move |head, _| {
        match (shown.load(Ordering::Relaxed), head.split([' ', '?']).nth(1).unwrap()) {
            _ if !head.contains("Basic bWU6aHVudGVyMg==") => (401, String::new()),
            (200, "/schemas/ids/7") => (
                200,
                format!(
                    r#"{{"schema":"\"long\"","asked":{}}}"#,
                    counted.fetch_add(1, Ordering::Relaxed)
                ),
            ),
            (200, _) => (404, r#"{"error_code":40403}"#.into()),
            (status, _) => (status, "{}".into()),
        }
    });
    // A node that lags behind the first.
    let url = format!("{url},{}", serve(|_, _| (404, r#"{"error_code":40403}"#.into())));
    let body = |password| {
        let source = "format = 'avro'\ntimestamp = ''\non_error = 'dead-letter'";
        format!(
            "[registry]\nurl = '{url}'\nusername = 'me'\npassword = '{password}'\n[source.NAME-in]\n{source}\n[source.NAME-more]\n\
             [step.s]\nop = 'transform'\nbuiltin = 'pass'\ninput = ['NAME-in', 'NAME-more']\n[sink.NAME-out]\ninput = 's'"
        )
    };
    let job = with_old_records(&body("wrong"), 1);
    broker().create(&job.topic("more"), 1, FOR_EVER);
    job.fail_to_start().exits(1).says(&["refuses this client (401)"]);
    job.edit(&body("hunter2"));
    broker().produce(
        &job.topic("in"),
        [
            ("a", "\0\0\0\0\x07\x02"),
            ("b", "\0\0\0\0\x08\x02"),
            ("c", "{}"),
            ("d", "\0\0\0\0\x07\x08"),
        ],
    );
    broker().place(&job.topic("more"), [(0, "e".into(), "9".into(), 9)]);
    let mut host = job.start();
    host.await_log("records with schema 7 wait");
    for outage in [404, 401] {
        status.store(outage, Ordering::Relaxed);
        std::thread::sleep(std::time::Duration::from_millis(1200));
    }
    assert!(
        ["out", "dead-letters"].iter().all(|topic| broker().consume(&job.topic(topic)).is_empty())
    );
    status.store(200, Ordering::Relaxed);
    let values: Vec<_> = broker()
        .await_messages(&job.topic("out"), 3)
        .iter()
        .map(|it| it.value_text().to_owned())
        .collect();
    assert_eq!(
        (values, asked.load(Ordering::Relaxed)),
        (["1", "4", "9"].map(String::from).into(), 1)
    );
    assert_eq!(broker().await_pairs(&job.topic("dead-letters"), 2), ["b=\0\0\0\0\x08\x02", "c={}"]);
    assert!(
        !host
            .stop()
            .says(&["the registry has no schema 8", "lacks the header"])
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn long_keys_meet_whichever_side_has_to_move_and_hash_as_in_java() {
    let job = Job::new(
        "[source.NAME-left]\nkey_format = 'long'\n[source.NAME-right]\nkind = 'table'\nkey_format = 'long'\nformat = 'double'\n\
         [step.by-key]\nop = 'join'\nleft = 'NAME-left'\nright = 'NAME-right'\nbuiltin = 'pair'\n\
         [step.by-field]\nop = 'join'\nleft = 'NAME-left'\nright = 'NAME-right'\nbuiltin = 'pair'\non = ''\n\
         [step.halves]\nop = 'transform'\ninput = ['by-key', 'by-field']\nbuiltin = 'extract'\nconfig.field = '/right'\n\
         [sink.NAME-out]\ninput = 'halves'\nkey_format = 'long'\nformat = 'double'",
    );
    [("left", 2), ("right", 5), ("out", 5)]
        .iter()
        .for_each(|&(suffix, count)| broker().create(&job.topic(suffix), count, &[]));
    broker().produce(
        &job.topic("right"),
        (-10..10i64).map(|n| (n.to_be_bytes(), (n as f64 / 2.0).to_be_bytes())),
    );
    broker().produce(&job.topic("left"), (-10..10i64).map(|n| (n.to_be_bytes(), n.to_string())));
    let _host = job.start();
    let rows = |messages: Vec<Message>| {
        crate::support::sorted(messages.into_iter().map(|it| (it.partition, it.key, it.value)))
    };
    let right = broker().consume(&job.topic("right"));
    assert_eq!(
        rows(broker().await_messages(&job.topic("out"), 40)),
        rows([right.clone(), right].concat())
    );
}
