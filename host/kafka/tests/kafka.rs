//! What is settled before any broker is asked.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use wasmill_kafka::{Settings, check_property, settings_for, with_replicas};
use wasmill_pipeline::{Pipeline, TopicRole, TopicSettings};

#[test]
fn a_property_must_be_librdkafkas_and_not_one_that_the_guarantees_rest_on() {
    for (name, value) in
        [("linger.ms", "5"), ("security.protocol", "sasl_ssl"), ("sasl.oauthbearer.client.id", "a")]
    {
        assert_eq!(check_property(name, value), Ok(()), "{name}");
    }
    for (name, value, cause) in [
        ("isolation.level", "read_uncommitted", "Wasmill sets `isolation.level` itself"),
        ("transactional.id", "a", "Wasmill sets"),
        ("acks", "1", "Wasmill sets"),
        ("request.required.acks", "1", "Wasmill sets"),
        ("lingre.ms", "5", "librdkafka refuses"),
        ("linger.ms", "soon", "librdkafka refuses"),
        ("client.id", "a\0b", "NUL"),
    ] {
        let refusal = check_property(name, value).unwrap_err();
        assert!(refusal.contains(cause), "{name}: {refusal}");
    }
}

#[test]
fn a_refusal_does_not_quote_a_secret() {
    for (name, value) in [("sasl.pasword", "hunter2"), ("sasl.password", "hunter2\0")] {
        let refusal = check_property(name, value).unwrap_err();
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn the_commands_brokers_go_before_the_files() {
    let brokers = |table: &str, given| {
        let text = format!("name = 'job'\n[source.in]\n[sink.out]\ninput = 'in'\n{table}");
        let pipeline = Pipeline::parse(&text, Path::new(""), &|_| None).unwrap();
        Settings::new(&pipeline, given, 1).map(|settings| settings.brokers)
    };
    let table = "[kafka]\n'bootstrap.servers' = 'file:9092'";
    assert_eq!(brokers(table, None).unwrap(), "file:9092");
    assert_eq!(brokers(table, Some("flag:9092")).unwrap(), "flag:9092");
    assert_eq!(brokers("", None), None);
}

#[test]
fn a_topic_gets_up_to_three_replicas_and_can_spare_one() {
    for (wish, brokers, replicas, in_sync) in [
        (None, 1, None, None),
        (None, 2, Some(2), None),
        (None, 9, Some(3), Some("2")),
        (Some(1), 9, Some(1), None),
    ] {
        let wishes = TopicSettings { replication_factor: wish, ..TopicSettings::default() };
        let wishes = with_replicas(&wishes, brokers);
        assert_eq!(wishes.replication_factor, replicas, "{wish:?} on {brokers}");
        let settings = settings_for(TopicRole::Changelog, &wishes);
        assert_eq!(settings.get("min.insync.replicas").map(String::as_str), in_sync);
    }
}

#[test]
fn internal_topics_lose_nothing_to_age_or_an_election_and_take_the_files_settings() {
    let settings = [("segment.bytes".into(), "1048576".into())].into();
    let wishes = TopicSettings { settings, ..TopicSettings::default() };
    let [changelog, repartition] =
        [TopicRole::Changelog, TopicRole::Repartition].map(|role| settings_for(role, &wishes));
    assert_eq!(changelog["cleanup.policy"], "compact");
    assert_eq!(repartition["cleanup.policy"], "delete");
    assert_eq!([&repartition["retention.ms"], &repartition["retention.bytes"]], ["-1"; 2]);
    for settings in [changelog, repartition] {
        assert_eq!(settings["unclean.leader.election.enable"], "false");
        assert_eq!(settings["segment.bytes"], "1048576");
    }
}
