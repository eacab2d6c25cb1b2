//! A partition takes any sequence number from a producer that it does not know. So when it refuses the
//! first batch, it may still take the second, and librdkafka then reports both as delivered.

use super::*;
use crate::support::Proxy;

const AT_LEAST_ONCE: &str = "guarantee = 'at-least-once'";

/// A second batch follows an unanswered one only if that has few records.
fn with_first_batch_refused(top: &str, topic: &str) -> (Job, Proxy, Host) {
    let body = pipeline(&format!("threads = 1\n{top}"), "", COUNT);
    let job = with_topics(&body.replace("[kafka]", "[kafka]\n'batch.num.messages' = 1"), 1);
    let proxy = Proxy::to(&broker().address);
    proxy.refuse_next_batch(&job.topic(topic));
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    host.await_caught_up();
    pay(&job, 0..5, 5);
    host.until("the refusal", |_| (!proxy.has_planted()).then_some(()));
    host.await_caught_up();
    (job, proxy, host)
}

#[test]
fn a_sink_misses_no_result() {
    let (job, _proxy, host) = with_first_batch_refused("", "out");
    host.stop();
    assert_counts(&broker().consume(&job.topic("out")), 5, 1);
}

#[test]
fn a_sink_misses_no_result_without_transactions() {
    let (job, _proxy, host) = with_first_batch_refused(AT_LEAST_ONCE, "out");
    host.stop();
    let results = broker().consume(&job.topic("out"));
    let keys: std::collections::BTreeSet<_> = results.iter().map(Message::key_text).collect();
    assert_eq!(Vec::from_iter(keys), ["u0", "u1", "u2", "u3", "u4"]);
}

/// Another host has only the topics to go by.
fn assert_restores(top: &str, topic: &str) {
    let (job, _proxy, host) = with_first_batch_refused(top, topic);
    host.stop();
    let mut host = Host::spawn(&mut job.on(&broker().address, "other"));
    pay(&job, 0..5, 5);
    let results = host.until("its output", |_| {
        Some(broker().consume(&job.topic("out"))).filter(|all| all.len() >= 10)
    });
    assert_counts(&results, 5, 2);
    host.stop();
}

#[test]
fn a_changelog_misses_no_change() {
    assert_restores("", "s-changelog");
}

/// Nothing could take back the changes that came after a gap, so there must be none.
#[test]
fn a_changelog_keeps_its_order_without_transactions() {
    assert_restores(AT_LEAST_ONCE, "s-changelog");
}

#[test]
fn the_control_topic_keeps_its_order() {
    let (job, _proxy, host) = with_first_batch_refused("", "control");
    host.stop();
    let first = broker().consume(&job.topic("control")).remove(0);
    assert!(first.key_text().starts_with("job/"), "it begins with {}", first.key_text());
}
