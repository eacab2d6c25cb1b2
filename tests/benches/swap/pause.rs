//! The longest gap that a `read_committed` consumer sees in any partition of the output, under a
//! steady load: with nothing going on, across a migrating swap, and across a restart.

use crate::support::{Job, PAYMENT, Traffic, broker, plugin};
use crate::{Figures, median};
use std::time::Instant;

const PARTITIONS: i32 = 4;
const COMMIT_MILLIS: f64 = 100.0;
const ROUNDS: usize = 9;

pub fn measure(name: &str, keys: usize, figures: &mut Figures) {
    plugin("total-v2");
    let job = Job::new(
        "threads = 1\n[source.NAME-in]\n[step.s]\nop = 'aggregate'\ninput = 'NAME-in'\nplugin = \"@total\"\n[sink.NAME-out]\ninput = 's'",
    );
    let (input, output) = (job.topic("in"), job.topic("out"));
    [&input, &output].into_iter().for_each(|topic| broker().create(topic, PARTITIONS, &[]));
    let mut host = job.start();
    for start in (0..keys).step_by(500_000) {
        broker().produce(
            &input,
            (start..keys.min(start + 500_000)).map(|key| (key.to_string(), PAYMENT)),
        );
        host.await_caught_up();
    }

    let (usual, swaps, commands, restarts) =
        Traffic::run((&input, &output), PARTITIONS, keys, |traffic| {
            let usual: Vec<_> = (0..ROUNDS).map(|_| traffic.gap_across(|| {})).collect();

            let (generation, mut commands) = (host.await_ready()["generation"].take(), Vec::new());
            let swap = |round| {
                traffic.gap_across(|| {
                    let began = Instant::now();
                    if round % 2 == 0 {
                        host.deploy("total-v2", &[])
                    } else {
                        host.call(&["rollback", "s"])
                    }
                    .succeeds();
                    commands.push(began.elapsed().as_secs_f64() * 1000.0);
                })
            };
            let swaps: Vec<_> = (0..ROUNDS).map(swap).collect();
            assert_eq!(host.await_ready()["generation"], generation, "there was a rebalance");

            let mut host = Some(host);
            let mut restart = || {
                host.take().unwrap().stop();
                host = Some(job.start());
            };
            (
                usual,
                swaps,
                commands,
                (0..3).map(|_| traffic.gap_across(&mut restart)).collect::<Vec<_>>(),
            )
        });

    println!("{:<44}{:>10}{:>10}", format!("{keys} keys, milliseconds"), "median", "worst");
    let mut row = |label: &str, figure: &str, all: Vec<f64>| {
        let (worst, median) = (all.iter().copied().fold(0.0, f64::max), median(all));
        println!("{label:<44}{median:>10.0}{worst:>10.0}");
        figures.insert(format!("{name}_{figure}_ms"), median.into());
        (median, worst)
    };
    let (usual, _) = row("longest gap, usually", "usual_gap", usual);
    let (_, worst) = row("longest gap, across a migrating swap", "swap_gap", swaps);
    row("longest gap, across a stop and restart", "restart_gap", restarts);
    row("the command, with compiling", "command", commands);
    let extra = (worst - usual) / COMMIT_MILLIS;
    println!(
        "The worst swap added {extra:.2} commit intervals; the goal is at most 2. No rebalance.\n"
    );
    figures.insert(format!("{name}_extra_commit_intervals"), extra.into());
}
