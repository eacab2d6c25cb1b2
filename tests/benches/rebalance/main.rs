//! The longest gap in the output of the tasks that stay, and of those that move, while hosts come and go.
#![allow(clippy::unwrap_used)]

#[path = "../../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use support::{Host, Job, Traffic, broker};

const PARTITIONS: i32 = 12;
const KEYS: usize = 10_000;
const ROUNDS: usize = 5;
const COMMIT_MILLIS: f64 = 100.0;

/// By partition, once so many hosts share the tasks evenly: which of the two that last has it, if either.
fn owners(lasting: &mut [Host; 2], hosts: usize) -> Vec<Option<usize>> {
    let mut owners = vec![None; PARTITIONS as usize];
    for (index, host) in lasting.iter_mut().enumerate() {
        let status = host.await_status("an even share", |status| {
            let tasks = status["tasks"].as_array().unwrap().len();
            status["ready"] == true && tasks * hosts == PARTITIONS as usize
        });
        for task in status["tasks"].as_array().unwrap() {
            owners[task["partition"].as_u64().unwrap() as usize] = Some(index);
        }
    }
    owners
}

fn main() {
    let job = Job::new(
        "threads = 1\n[source.NAME-in]\n[step.s]\nop = 'aggregate'\ninput = 'NAME-in'\nplugin = \"@total\"\n[sink.NAME-out]\ninput = 's'",
    );
    let (input, output) = (job.topic("in"), job.topic("out"));
    [&input, &output].into_iter().for_each(|topic| broker().create(topic, PARTITIONS, &[]));
    let mut lasting = [job.start(), job.spawn("second", &[])];
    let mut before = owners(&mut lasting, 2);
    // By event: each round's longest gap among the tasks that stayed, and among those that moved.
    let mut events = BTreeMap::<_, [Vec<f64>; 2]>::new();
    Traffic::run((&input, &output), PARTITIONS, KEYS, |traffic| {
        let mut measure = |name, hosts, event: &mut dyn FnMut()| {
            let mut after = Vec::new();
            let gaps = traffic.gaps_across(|| {
                event();
                after = owners(&mut lasting, hosts);
            });
            for (has_moved, all) in [false, true].into_iter().zip(events.entry(name).or_default()) {
                let own = (0..gaps.len()).filter(|&it| (before[it] != after[it]) == has_moved);
                all.push(own.map(|it| gaps[it]).fold(0.0, f64::max));
            }
            before = after;
        };
        for round in 0..ROUNDS {
            let mut third = None;
            measure("nothing", 2, &mut || {});
            measure("join", 3, &mut || third = Some(job.spawn(&format!("third-{round}"), &[])));
            measure("leave", 2, &mut || drop(third.take().unwrap().stop()));
            measure("join", 3, &mut || third = Some(job.spawn(&format!("fourth-{round}"), &[])));
            measure("kill", 2, &mut || third.take().unwrap().signal("KILL"));
        }
    });

    let (mut figures, mut worst_of_all) = (serde_json::Map::new(), 0.0);
    println!("{:<36}{:>16}{:>16}", "Longest gap in ms: median, worst", "stayed", "moved");
    for (event, mut gaps) in events {
        gaps.iter_mut().for_each(|all| all.sort_by(f64::total_cmp));
        let [(median, worst), moved] = gaps.map(|all| (all[all.len() / 2], all[all.len() - 1]));
        println!("{event:<36}{median:>9.0}{worst:>7.0}{:>9.0}{:>7.0}", moved.0, moved.1);
        figures.insert(format!("{event}_stayed_gap_ms"), worst.into());
        figures.insert(format!("{event}_moved_gap_ms"), moved.1.into());
        worst_of_all = worst.max(worst_of_all);
    }
    let intervals = worst_of_all / COMMIT_MILLIS;
    println!(
        "The longest gap of a task that stayed was {intervals:.2} commit intervals; the goal is at most 3."
    );
    figures.insert("stayed_commit_intervals".into(), intervals.into());
    support::save_figures(&figures);
}
