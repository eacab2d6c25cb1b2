//! On a real broker.

mod brokers;
mod capacity;
mod changeovers;
mod chaos;
mod cluster;
mod combining;
mod console;
mod defaults;
mod disks;
mod edits;
mod erasing;
mod exactly_once;
mod first_batches;
mod growth;
mod joins;
mod keys;
mod lookups;
mod losses;
mod managed;
mod mending;
mod metrics;
mod misdeeds;
mod money;
mod oracle;
mod outages;
mod partitioners;
mod refusals;
mod registries;
mod renames;
mod reports;
mod restores;
mod savepoints;
mod schemas;
mod security;
mod services;
mod sinks;
mod skips;
mod swaps;
mod takeover;
mod time;
mod tokens;
mod topics;
mod transactions;
mod variables;

use crate::support::{Broker, FOR_EVER, Host, Job, Message, broker};
use std::collections::BTreeMap;
use std::ops::Range;

/// `NAME-in` through the aggregate `s` to `NAME-out`.
fn pipeline(top: &str, source: &str, step: &str) -> String {
    format!(
        "{top}\n[kafka]\n'session.timeout.ms' = 6000\n[source.in]\ntopic = 'NAME-in'\n{source}\n\
         [step.s]\nop = 'aggregate'\ninput = 'in'\n{step}\n[sink.out]\ntopic = 'NAME-out'\ninput = 's'\n"
    )
}

fn with_topics(body: &str, partitions: i32) -> Job {
    with_settings(body, partitions, &[])
}

/// For records that are stamped further back than Kafka's 7 days.
fn with_old_records(body: &str, partitions: i32) -> Job {
    with_settings(body, partitions, FOR_EVER)
}

fn with_settings(body: &str, partitions: i32, settings: &[(&str, &str)]) -> Job {
    let job = Job::new(body);
    for suffix in ["in", "out"] {
        broker().create(&job.topic(suffix), partitions, settings);
    }
    job
}

fn aggregating(step: &str, partitions: i32) -> Job {
    with_topics(&pipeline("", "", step), partitions)
}

const TOTAL: &str = "plugin = \"@total\"";
const COUNT: &str = "builtin = 'count'";

/// Payments of 1, spread evenly over `keys` users.
fn pay(job: &Job, numbers: Range<usize>, keys: usize) {
    let payment = |n: usize| {
        (
            format!("u{}", n % keys),
            format!("{{\"user\":\"u{}\",\"amount\":1,\"tip\":1000000}}", n % keys),
        )
    };
    broker().produce(&job.topic("in"), numbers.map(payment));
}

/// Pays 1 for each of four users, with no Kafka key, and waits until each has this total.
fn pay_and_await(broker: &Broker, job: &Job, host: &mut Host, each: u64) {
    let payments = (0..4).map(|n| ("", format!(r#"{{"user":"u{n}","amount":1}}"#)));
    broker.produce(&job.topic("in"), payments);
    let messages = host.until("its output", |_| {
        Some(broker.consume(&job.topic("out"))).filter(|all| all.len() as u64 == 4 * each)
    });
    assert_counts(&messages, 4, each);
}

/// Asserts that each key's values run 1, 2, 3… with no gap or repeat, up to `each`.
#[track_caller]
fn assert_counts(messages: &[Message], keys: usize, each: u64) {
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    for message in messages {
        let count = counts.entry(message.key_text()).or_default();
        *count += 1;
        assert_eq!(message.value_text(), count.to_string(), "for key {}", message.key_text());
    }
    assert_eq!(counts.into_values().collect::<Vec<_>>(), vec![each; keys]);
}

/// A number from the environment, for a longer run or another seed.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

fn replayed(status: &serde_json::Value) -> u64 {
    status["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["restore"]["records"].as_u64().unwrap())
        .sum()
}
