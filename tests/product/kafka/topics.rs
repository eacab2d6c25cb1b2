//! What Wasmill writes to topics, as other clients see it.

use super::*;
use crate::support::{Broker, Host, TIMEOUT};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use wasmill_engine::{Record, pack};

#[test]
fn internal_topics_have_the_right_settings_and_keys_hash_as_in_java() {
    let job = with_topics(&pipeline("threads = 3", "", "builtin = 'count'\ngroup_by = ''"), 7);
    let keys: Vec<_> = (0..300).map(|n| "é".repeat(n % 4) + &n.to_string()).collect();
    broker().produce(&job.topic("in"), keys.iter().map(|key| (key, format!("\"{key}\""))));
    let mut host = job.start();
    let partitions = |messages: Vec<Message>| -> BTreeMap<_, _> {
        messages.into_iter().map(|message| (message.key, message.partition)).collect()
    };
    let expected = partitions(broker().consume(&job.topic("in")));
    assert_eq!(partitions(broker().await_messages(&job.topic("out"), 300)), expected);
    let mut moved = BTreeMap::new();
    for message in broker().consume(&job.topic("s-repartition")) {
        let record = Record { value: message.value.as_deref(), ..Record::default() };
        pack::open(record, |row| {
            moved.insert(row.key.map(<[u8]>::to_vec), message.partition);
        });
    }
    assert_eq!(moved, expected);
    let status = host.await_caught_up();
    let workers: Vec<_> = status["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["worker"].as_u64().unwrap())
        .collect();
    assert_eq!(
        [0, 1, 2].map(|worker| workers.iter().filter(|&&of| of == worker).count()),
        [5, 5, 4]
    );

    for (suffix, partitions, policy) in [
        ("s-changelog", 7, "compact"),
        ("in-changelog", 7, "compact"),
        ("control", 1, "compact"),
        ("s-repartition", 7, "delete"),
    ] {
        let settings = broker().settings(&job.topic(suffix));
        assert_eq!(
            (broker().partitions(&job.topic(suffix)), &*settings["cleanup.policy"]),
            (partitions, policy)
        );
        assert_eq!(settings["message.timestamp.type"], "CreateTime");
    }
    assert_eq!(broker().settings(&job.topic("s-repartition"))["retention.ms"], "-1");
    // What has been consumed is trimmed, and the job still starts afterwards.
    host.until("the trim", |_| {
        broker()
            .bounds(&job.topic("s-repartition"))
            .iter()
            .all(|(start, end)| start == end)
            .then_some(())
    });
    host.stop();
    job.start().stop().says(&["0 read, 0 written"]);
}

#[test]
fn merged_topics_of_unlike_partition_counts_are_repartitioned() {
    let job = Job::new(
        "[source.a]\ntopic = 'NAME-a'\n[source.b]\ntopic = 'NAME-b'\n\
         [step.s]\nop = 'aggregate'\ninput = ['a', 'b']\nbuiltin = 'count'\n[sink.NAME-out]\ninput = 's'",
    );
    for (suffix, partitions) in [("a", 2), ("b", 3)] {
        broker().create(&job.topic(suffix), partitions, &[]);
        broker().produce(&job.topic(suffix), (0..20).map(|key| (key.to_string(), "0")));
    }
    let host = job.start();
    assert_counts(&broker().await_messages(&job.topic("out"), 40), 20, 2);
    host.stop().says(&["the broker has created it"]);
}

#[test]
fn null_empty_and_json_null_pass_through_unchanged() {
    let job = with_old_records(
        "[source.NAME-in]\nformat = 'bytes'\nkey_format = 'bytes'\n[sink.NAME-out]\ninput = 'NAME-in'\nformat = 'bytes'\nkey_format = 'bytes'",
        1,
    );
    let (producer, input) = (broker().producer(), job.topic("in"));
    let forms: [Option<&[u8]>; 4] = [None, Some(b""), Some(b"null"), Some(b"\xff\0")];
    for (key, payload) in forms.into_iter().flat_map(|key| forms.map(|value| (key, value))) {
        let headers = Some(OwnedHeaders::new().insert(Header { key: "h", value: payload }));
        producer
            .send(BaseRecord {
                key,
                payload,
                headers,
                timestamp: Some(42),
                ..BaseRecord::to(&input)
            })
            .unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
    let _host = job.start();
    assert_eq!(broker().await_messages(&job.topic("out"), 16), broker().consume(&input));
}

#[test]
fn a_job_can_be_the_first_thing_that_a_new_broker_sees() {
    let (fresh, job) = (Broker::start(), Job::new(&pipeline("", "", COUNT)));
    fresh.create(&job.topic("in"), 1, &[]);
    fresh.produce(&job.topic("in"), [("a", "1")]);
    let mut host = Host::spawn(
        &mut job.command("run", &["--brokers", &fresh.address, "--listen", "127.0.0.1:0"]),
    );
    host.await_caught_up();
    assert_eq!(fresh.await_pairs(&job.topic("out"), 1), ["a=1"]);
    assert!(job.path("home/wasmill").join(&job.name).join("wasmill.json").exists());
}
