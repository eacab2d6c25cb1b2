//! What the built-in `sql` costs, beside the plain built-ins that do the same.
#![allow(clippy::unwrap_used)]

#[path = "../../support/mod.rs"]
mod support;

use support::{Job, broker};

const RECORDS: usize = 3_000_000;
const USERS: usize = 10_000;
const RUNS: usize = 5;
const FOUR: &str = "count(*) AS n, sum(amount) AS total, avg(amount) AS mean, max(amount) AS most";

fn payment(n: usize) -> (String, String) {
    let (user, cents) = (format!("user-{:05}", n * 7919 % USERS), 100 + n % 9000);
    let value = format!(
        r#"{{"id":{n},"user":"{user}","amount":{}.{:02},"currency":"EUR","at":{}}}"#,
        cents / 100,
        cents % 100,
        1_700_000_000_000 + n
    );
    (user, value)
}

/// The host's CPU for a record, in nanoseconds.
fn cost(topic: &str, step: &str) -> f64 {
    let job = Job::new(&format!(
        "threads = 1\n[source.in]\ntopic = '{topic}'\n[step.s]\ninput = 'in'\n{step}\n[sink.NAME-out]\ninput = 's'"
    ));
    broker().create(&job.topic("out"), 4, &[]);
    let mut host = job.start();
    host.await_status("the last commit", |status| status["records"]["read"] == RECORDS);
    let seconds = host.cpu_seconds();
    host.stop();
    broker().delete(&job.topic("out"));
    seconds * 1e9 / RECORDS as f64
}

fn main() {
    let topic = Job::new("").name;
    broker().create(&topic, 4, &[]);
    broker().produce(&topic, (0..RECORDS).map(payment));
    let transform = |logic: &str| format!("op = 'transform'\n{logic}");
    let aggregate = |logic: &str| format!("op = 'aggregate'\n{logic}");
    let select =
        |columns: &str| aggregate(&format!("builtin = 'sql'\nconfig.select = '{columns}'"));
    let steps = [
        transform("builtin = 'filter'\nconfig = { field = '/amount', at_least = 82 }"),
        transform("builtin = 'sql'\nconfig.where = 'amount >= 82'"),
        aggregate("builtin = 'sum'\nconfig.field = '/amount'"),
        select("sum(amount) AS total"),
        select(FOUR),
    ];
    let runs: Vec<_> = (0..RUNS).map(|_| steps.each_ref().map(|step| cost(&topic, step))).collect();
    let median = |step: usize| {
        let mut costs: Vec<_> = runs.iter().map(|run| run[step]).collect();
        costs.sort_by(f64::total_cmp);
        costs[RUNS / 2]
    };
    let mut figures = serde_json::Map::new();
    println!("{:<52}{:>8}{:>8}{:>8}", "nanoseconds of CPU for a record", "it", "against", "ratio");
    for (label, name, own, other) in [
        ("a filter, against `filter` (goal: 1.2)", "filter_ratio", 1, 0),
        ("a sum, against `sum` (goal: 1.2)", "sum_ratio", 3, 2),
        ("four aggregates, against one (goal: 2)", "four_ratio", 4, 3),
    ] {
        let (own, other) = (median(own), median(other));
        println!("{label:<52}{own:>8.0}{other:>8.0}{:>8.2}", own / other);
        figures.insert(name.into(), (own / other).into());
    }
    support::save_figures(&figures);
}
