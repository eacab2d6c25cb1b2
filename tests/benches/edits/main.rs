//! What it costs a job's steps that another is added, and catches up on a million records.
#![allow(clippy::unwrap_used)]

#[path = "../../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};
use support::{Host, Job, Message, Traffic, broker};

const PARTITIONS: i32 = 4;
const HISTORY: usize = 1_000_000;
const KEYS: usize = 100_000;
const ROUNDS: usize = 5;
const USUAL_TIME: Duration = Duration::from_secs(10);
const FIRST: &str = "[source.NAME-in]\n[step.s]\nop = 'aggregate'\ninput = 'NAME-in'\nplugin = \"@total\"\n\
    [sink.NAME-out]\ninput = 's'\n";
const ADDED: &str = "[source.history]\ntopic = 'NAME-in'\n[step.again]\nop = 'aggregate'\ninput = 'history'\n\
    plugin = \"@total\"\n[sink.NAME-again]\ninput = 'again'\n";

fn p99(latencies: &[i64]) -> f64 {
    latencies[latencies.len() * 99 / 100] as f64
}

fn await_catch_up(host: &mut Host) {
    loop {
        let status = host.await_status("its status", |_| true);
        let tasks = status["tasks"].as_array().unwrap().iter();
        let mut inputs = tasks.flat_map(|task| task["inputs"].as_array().unwrap());
        if inputs.all(|input| input["lag"].as_u64().is_some_and(|lag| lag < 1000)) {
            return;
        }
        sleep(Duration::from_millis(200));
    }
}

fn totals(messages: Vec<Message>, add: impl Fn(u64, &str) -> u64) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::<_, u64>::new();
    for message in messages {
        let total = totals.entry(message.key_text().to_owned()).or_default();
        *total = add(*total, message.value_text());
    }
    totals
}

/// The p99 before, the p99 and the longest latency from the start of `apply` until the step has caught up, and the seconds of that.
fn measure() -> [f64; 4] {
    let job = Job::new(FIRST);
    let [input, output, again] = ["in", "out", "again"].map(|it| job.topic(it));
    [&input, &output, &again].iter().for_each(|topic| broker().create(topic, PARTITIONS, &[]));
    let payment = |n: usize| ((n % KEYS).to_string(), format!(r#"{{"amount":{}}}"#, n % 97));
    broker().produce(&input, (0..HISTORY).map(payment));
    let mut host = job.start();
    host.await_caught_up();
    job.edit(&format!("{FIRST}{ADDED}"));
    let figures = Traffic::run((&input, &output), PARTITIONS, KEYS, |traffic| {
        let usual = traffic.latencies_during(|| sleep(USUAL_TIME));
        let began = Instant::now();
        let during = traffic.latencies_during(|| {
            job.call("apply", &["--host", &host.url()]).succeeds();
            await_catch_up(&mut host);
        });
        [p99(&usual), p99(&during), during[during.len() - 1] as f64, began.elapsed().as_secs_f64()]
    });
    host.await_caught_up();
    host.stop();
    let amount =
        |value: &str| serde_json::from_str::<serde_json::Value>(value).unwrap()["amount"].as_u64();
    let expected = totals(broker().consume(&input), |total, value| total + amount(value).unwrap());
    for sink in [&output, &again] {
        assert!(
            totals(broker().consume(sink), |_, value| value.parse().unwrap()) == expected,
            "{sink} is wrong"
        );
    }
    figures
}

fn main() {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| measure()).collect();
    let mut figures = serde_json::Map::new();
    println!("{:<56}{:>10}{:>10}", "", "median", "worst");
    let mut row = |label: &str, name: &str, figure: fn(&[f64; 4]) -> f64| {
        let mut all: Vec<_> = rounds.iter().map(figure).collect();
        all.sort_by(f64::total_cmp);
        println!("{label:<56}{:>10.2}{:>10.2}", all[ROUNDS / 2], all[ROUNDS - 1]);
        figures.insert(name.into(), all[ROUNDS / 2].into());
    };
    row("The old step's p99 before, ms", "usual_p99_ms", |it| it[0]);
    row("The same while the new one is added and catches up", "catch_up_p99_ms", |it| it[1]);
    row("Their ratio (goal: 2)", "p99_ratio", |it| it[1] / it[0]);
    row("Its longest latency meanwhile, ms", "longest_ms", |it| it[2]);
    row("From `apply` until it has caught up, seconds", "catch_up_seconds", |it| it[3]);
    support::save_figures(&figures);
}
