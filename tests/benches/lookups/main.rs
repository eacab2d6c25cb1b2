//! How many lookups one thread makes in a second, beside plain threads that call the same service.
#![allow(clippy::unwrap_used)]

#[path = "../../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};
use support::{Job, WebService, broker};

const DELAY: Duration = Duration::from_millis(50);
const CARDS: usize = 10_000;
const SECONDS: usize = 12;

/// Calls a second, by so many threads that each make one at a time.
fn plain_threads(url: &str, threads: usize) -> f64 {
    let (calls, began) = (SECONDS * 20, Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
                (0..calls)
                    .for_each(|_| drop(agent.get(url).call().unwrap().body_mut().read_to_vec()));
            });
        }
    });
    (threads * calls) as f64 / began.elapsed().as_secs_f64()
}

/// Committed results a second, and the host's CPU for each in microseconds.
fn job(url: &str, records: usize, service: &str, step: &str) -> [f64; 2] {
    let job = Job::new(&format!(
        "threads = 1\n[service.scores]\nurl = '{url}'\n{service}\n[source.NAME-in]\n\
         [step.s]\nop = 'lookup'\ninput = 'NAME-in'\nservice = 'scores'\npath = '/cards/{{/card}}'\n{step}\n\
         builtin = 'sql'\nconfig.select = 'l.*, r.risk'\n[sink.NAME-out]\ninput = 's'"
    ));
    ["in", "out"].iter().for_each(|name| broker().create(&job.topic(name), 4, &[]));
    let payment = |n: usize| {
        let card = format!("card-{:05}", n * 7919 % CARDS);
        let value = format!(r#"{{"id":{n},"card":"{card}","amount":{}}}"#, n % 900);
        (card, value)
    };
    broker().produce(&job.topic("in"), (0..records).map(payment));
    let (mut host, began) = (job.start(), Instant::now());
    host.await_status("the last commit", |status| status["records"]["written"] == records);
    let figures =
        [records as f64 / began.elapsed().as_secs_f64(), host.cpu_seconds() * 1e6 / records as f64];
    host.stop();
    figures
}

fn main() {
    let web = WebService::start(|_| {
        std::thread::sleep(DELAY);
        ("200", r#"{"risk":0.25}"#.into())
    });
    let mut figures = serde_json::Map::new();
    println!(
        "{:<44}{:>10}{:>10}{:>8}{:>8}",
        "lookups a second (goal: 2,000)", "one thread", "plain", "ratio", "µs CPU"
    );
    for (label, name, open) in
        [("the default of 128 calls at once", "default", 128), ("concurrency = 512", "wide", 512)]
    {
        let setting = if open == 128 { String::new() } else { format!("concurrency = {open}") };
        let [rate, cpu] = job(&web.url, open * SECONDS * 20, &setting, "");
        let plain = plain_threads(&web.url, open);
        println!("{label:<44}{rate:>10.0}{plain:>10.0}{:>8.2}{cpu:>8.0}", rate / plain);
        figures.insert(format!("{name}_rate"), rate.into());
        figures.insert(format!("{name}_ratio"), (rate / plain).into());
    }
    let [rate, cpu] = job(&web.url, 3_000_000, "concurrency = 512", "cache = '1h'");
    println!("{:<44}{rate:>10.0}{:>26.1}", "with a cache, and 10,000 cards", cpu);
    figures.insert("cached_rate".into(), rate.into());
    support::save_figures(&figures);
}
