//! What queries cost a job that is working flat out, at the rate limit and past it.
#![allow(clippy::unwrap_used)]

#[path = "../../support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use support::{Api, Job, broker};

const RECORDS: usize = 4_000_000;
const USERS: usize = 10_000;
const RUNS: usize = 5;
/// Name, what is asked for, and requests a second. A full page counts as 21 of the 100 that a host allows.
const LOADS: [(&str, &str, u32); 4] = [
    ("none", "", 0),
    ("keys", "key=user-00007", 100),
    ("pages", "limit=1000", 5),
    ("flood", "key=user-00007", 1000),
];
const CLIENTS: u32 = 8;

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(0.0)
}

/// Whether each request was answered, and in how many milliseconds.
fn ask_steadily(
    api: &Api,
    query: &str,
    first: Instant,
    interval: Duration,
    is_over: &AtomicBool,
) -> Vec<(bool, f64)> {
    let ask = |number| {
        std::thread::sleep((first + interval * number).saturating_duration_since(Instant::now()));
        let (began, status) =
            (Instant::now(), api.get(&format!("/v1/steps/s/rows?{query}")).status);
        assert!([200, 429].contains(&status), "{status}");
        (status == 200, began.elapsed().as_secs_f64() * 1e3)
    };
    (0..).take_while(|_| !is_over.load(Ordering::Relaxed)).map(ask).collect()
}

/// Records a second, answers a second, and the median milliseconds of an answer and of a refusal.
fn measure(topic: &str, query: &str, rate: u32) -> [f64; 4] {
    let job = Job::new(&format!(
        "threads = 1\n[source.in]\ntopic = '{topic}'\n[step.s]\nop = 'aggregate'\ninput = 'in'\nplugin = \"@total\"\n[sink.NAME-out]\ninput = 's'"
    ));
    broker().create(&job.topic("out"), 4, &[]);
    let mut host = job.spawn("state", &[]);
    host.await_log("task(s) on");
    let (api, began, is_over) = (Api::of(&mut host), Instant::now(), AtomicBool::new(false));
    let (seconds, requests): (_, Vec<_>) = std::thread::scope(|scope| {
        let (api, is_over, gap) = (&api, &is_over, Duration::from_secs(1) / rate.max(1));
        let start = |client| {
            scope.spawn(move || {
                ask_steadily(api, query, began + gap * client, gap * CLIENTS, is_over)
            })
        };
        let clients: Vec<_> = (0..CLIENTS.min(rate)).map(start).collect();
        while api.get("/v1/status").json()["records"]["written"] != RECORDS {
            std::thread::sleep(Duration::from_millis(50));
        }
        is_over.store(true, Ordering::Relaxed);
        (
            began.elapsed().as_secs_f64(),
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect(),
        )
    });
    host.stop();
    let [answers, refusals] = [true, false].map(|wanted| {
        requests.iter().filter(|it| it.0 == wanted).map(|it| it.1).collect::<Vec<_>>()
    });
    [RECORDS as f64 / seconds, answers.len() as f64 / seconds, median(answers), median(refusals)]
}

fn main() {
    let topic = Job::new("").name;
    broker().create(&topic, 4, &[]);
    let payment = |n: usize| {
        let user = format!("user-{:05}", n * 7919 % USERS);
        (
            user.clone(),
            format!(
                r#"{{"id":{n},"user":"{user}","amount":{},"currency":"EUR","at":1700000000000}}"#,
                100 + n % 9000
            ),
        )
    };
    broker().produce(&topic, (0..RECORDS).map(payment));
    measure(&topic, "", 0);
    let runs: Vec<_> =
        (0..RUNS).map(|_| LOADS.map(|(_, query, rate)| measure(&topic, query, rate))).collect();
    let mut figures = serde_json::Map::new();
    println!(
        "{:<8}{:>8}{:>12}{:>8}{:>12}{:>12}{:>12}",
        "load", "asked", "records/s", "kept", "answered/s", "answer ms", "refusal ms"
    );
    for (load, (name, _, rate)) in LOADS.into_iter().enumerate() {
        let [records, answered, answer, refusal] =
            [0, 1, 2, 3].map(|figure| median(runs.iter().map(|run| run[load][figure]).collect()));
        let kept = median(runs.iter().map(|run| run[load][0] / run[0][0]).collect());
        println!(
            "{name:<8}{rate:>8}{records:>12.0}{kept:>8.2}{answered:>12.0}{answer:>12.1}{refusal:>12.1}"
        );
        figures.insert(format!("{name}_throughput_ratio"), kept.into());
        figures.insert(format!("{name}_refusal_ms"), refusal.into());
    }
    support::save_figures(&figures);
}
