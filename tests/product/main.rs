//! Tests of the whole product, in one binary because linking it is slow.

#![allow(clippy::unwrap_used)]

mod api;
mod authoring;
mod batching;
mod change_events;
mod console;
mod deploys;
mod docs;
mod failures;
mod files;
mod incidents;
mod joins;
mod kafka;
mod keys;
mod languages;
mod migrations;
mod money;
mod operators;
mod ordering;
mod output;
mod pipeline_files;
mod release;
mod renames;
mod reports;
mod rig;
mod routing;
mod sandbox;
mod schemas;
mod services;
mod sql;
mod state_dirs;
mod steps;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod timers;
mod trials;
mod tutorial;
mod values;
mod windows;

/// `key value` lines as `--records` input, stamped 1, 2, 3… A value is JSON.
fn records(lines: &[&str]) -> String {
    let record = |(line, time): (&&str, i32)| {
        let (key, value) = line.split_once(' ').unwrap();
        format!("{{\"key\":\"{key}\",\"value\":{value},\"timestamp\":{time}}}\n")
    };
    lines.iter().zip(1..).map(record).collect()
}

/// `time key value` lines as `--records` input. A key may be written `topic:key`.
fn stamped(lines: &[&str]) -> String {
    let record = |line: &&str| {
        let [time, key, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (topic, key) = key.split_once(':').unwrap_or(("in", key));
        format!(
            "{{\"topic\":\"{topic}\",\"key\":\"{key}\",\"value\":{value},\"timestamp\":{time}}}\n"
        )
    };
    lines.iter().map(record).collect()
}

fn totals() -> support::Job {
    support::Job::new(&one_step("aggregate", "plugin = \"@total\""))
}

/// A payment of each amount by the key `a`, as `--records` input.
fn payments(amounts: &[i64]) -> String {
    amounts.iter().map(|amount| records(&[&format!("a {{\"amount\":{amount}}}")])).collect()
}

/// A pipeline from the source `in` through the step `s` to the sink `out`.
fn one_step(op: &str, settings: &str) -> String {
    format!(
        "[source.in]\n[step.s]\nop = \"{op}\"\ninput = \"in\"\n{settings}\n[sink.out]\ninput = \"s\"\n"
    )
}
