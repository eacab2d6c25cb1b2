//! Throughput while a share of the records makes the plugin panic, and each of those is dead-lettered.

use crate::support::{Job, broker};
use crate::{Figures, median};
use std::time::Instant;

const RUNS: usize = 3;

/// Records, and how many in a hundred trap.
const LOADS: [(usize, u8); 4] = [(1_000_000, 0), (1_000_000, 1), (10_000, 100), (100_000, 100)];

fn fill((records, percent): (usize, u8)) -> String {
    let (topic, mut random) = (Job::new("").name, fastrand::Rng::with_seed(1));
    broker().create(&topic, 4, &[]);
    let payment = |n: usize| {
        let (user, amount) = (
            format!("user-{:05}", n * 7919 % 10_000),
            if random.u8(..100) < percent { 13 } else { 100 + n % 9000 },
        );
        let value = format!(
            r#"{{"id":{n},"user":"{user}","card":"4000000000000000-12-30","amount":{amount},"currency":"EUR","at":1700000000000}}"#
        );
        (user, value)
    };
    broker().produce(&topic, (0..records).map(payment));
    topic
}

fn records_per_second(topic: &str, records: usize) -> f64 {
    let job = Job::new(&format!(
        "threads = 1\n[source.in]\ntopic = '{topic}'\n[step.s]\nop = 'aggregate'\ninput = 'in'\nplugin = \"@successor\"\n\
         config.panics_on = 13\non_error = 'dead-letter'\n[sink.NAME-out]\ninput = 's'"
    ));
    broker().create(&job.topic("out"), 4, &[]);
    let mut host = job.spawn("state", &[]);
    host.await_log("task(s) on");
    let began = Instant::now();
    host.await_status("the last commit", |status| status["records"]["read"] == records);
    let seconds = began.elapsed().as_secs_f64();
    host.stop();
    records as f64 / seconds
}

pub fn measure(figures: &mut Figures) {
    let topics = LOADS.map(fill);
    let runs: Vec<_> = (0..RUNS)
        .map(|_| [0, 1, 2, 3].map(|load| records_per_second(&topics[load], LOADS[load].0)))
        .collect();
    let rates = [0, 1, 2, 3].map(|load| median(runs.iter().map(|run| run[load]).collect()));
    println!("records per second");
    for ((records, percent), rate) in LOADS.into_iter().zip(rates) {
        println!("{:<44}{rate:>10.0}", format!("{percent}% of {records} trap"));
    }
    let (kept, growth) = (rates[1] / rates[0], rates[2] / rates[3]);
    println!("1% trapping leaves {kept:.2} of the throughput; the goal is over 0.5.");
    println!("With all trapping, ten times the records take {growth:.2} times as long for each.");
    figures.insert("trapping_throughput_ratio".into(), kept.into());
    figures.insert("all_trapping_time_ratio".into(), growth.into());
}
