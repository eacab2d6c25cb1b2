//! What a record costs on Wasmill, Kafka Streams and Flink, on one broker. docs/benchmarks.md has the method.
#![allow(clippy::unwrap_used)]

mod events;
mod floor;
mod input;
mod jvm;
mod race;
mod report;
mod side;
#[path = "../../support/mod.rs"]
mod support;
mod tail;
mod workloads;

use race::Race;
use report::Outcome;
use side::Engine;
use std::time::Duration;
use workloads::Workload;

/// The floor gets the same allocator as the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Of commits and checkpoints.
const INTERVAL: Duration = Duration::from_millis(100);
const LONG_INTERVAL: Duration = Duration::from_secs(10);
const QUICK: [&str; 4] = ["filter", "count", "tumbling", "lookup"];

fn ours(workload: &Workload, threads: usize) -> Engine {
    Engine::Wasmill { pipeline: workload.pipeline.clone(), threads }
}

fn beside_the_peer(workload: &Workload) -> Outcome<'_> {
    let mut race = Race::start(workload, &[ours(workload, 1), Engine::KafkaStreams], INTERVAL);
    race.warm_up();
    race.measure_cost(true);
    race.measure_latency();
    let (mut figures, floor) = race.finish();
    Outcome { workload, ours: figures.remove(0), theirs: figures.remove(0), floor }
}

/// Each side's microseconds of CPU for a record, and its peak memory.
fn costs(workload: &Workload, engines: &[Engine]) -> Vec<(f64, f64)> {
    let mut race = Race::start(workload, engines, INTERVAL);
    race.warm_up();
    race.measure_cost(false);
    let cost = |side: race::Figures| (1e6 / side.per_cpu_second.median(), side.memory_mib);
    race.finish().0.into_iter().map(cost).collect()
}

fn beside_flink(workloads: &[Workload]) {
    let only = std::env::var("WASMILL_BENCH_INTERVAL").ok();
    let intervals = [("100ms", INTERVAL), ("10s", LONG_INTERVAL)];
    let mut saved = serde_json::Map::new();
    println!(
        "| Wasmill, then Flink | Interval | Ratio | Thousands a CPU-second | Peak MiB |\n|---|---|---:|---:|---:|"
    );
    for workload in workloads {
        for (name, interval) in
            intervals.into_iter().filter(|it| only.as_ref().is_none_or(|only| only == it.0))
        {
            let mut race = Race::start(workload, &[ours(workload, 1), Engine::Flink], interval);
            race.warm_up();
            race.measure_cost(false);
            let figures = race.finish().0;
            let [ours, theirs] = [0, 1].map(|side| figures[side].per_cpu_second.overall() / 1000.0);
            let (label, ratio, memory) =
                (workload.label, ours / theirs, [0, 1].map(|side| figures[side].memory_mib));
            println!(
                "| {label} | {name} | **{ratio:.1}** | {ours:.0}, {theirs:.0} | {:.0}, {:.0} |",
                memory[0], memory[1]
            );
            saved.insert(format!("{}_flink_{name}_cpu_ratio", workload.name), ratio.into());
        }
    }
    support::save_figures(&saved);
}

fn main() {
    let cases = std::env::var("WASMILL_BENCH_CASE").unwrap_or_default();
    let cases: Vec<_> = match &cases[..] {
        "quick" => QUICK.into(),
        list => list.split_terminator(',').collect(),
    };
    let is_wanted = |name: &str| cases.is_empty() || cases.contains(&name);
    let mut workloads = workloads::all();
    workloads.retain(|workload| is_wanted(workload.name));
    if std::env::var_os("WASMILL_FLINK_JARS").is_some() {
        return beside_flink(&workloads);
    }
    if std::env::var_os("WASMILL_BENCH_ALONE").is_some() {
        for workload in &workloads {
            let (micros, memory) = costs(workload, &[ours(workload, 1)])[0];
            println!("{:<28}{micros:>7.2} µs{memory:>6.0} MiB", workload.label);
        }
        return;
    }

    if let Some(binary) = std::env::var_os("WASMILL_BENCH_BASELINE") {
        for workload in &workloads {
            let baseline =
                Engine::Baseline { pipeline: workload.pipeline.clone(), binary: binary.clone() };
            let costs = costs(workload, &[ours(workload, 1), baseline]);
            let (ours, baseline) = (costs[0].0, costs[1].0);
            println!(
                "{:<28}{ours:>7.2} µs against {baseline:.2} µs, or {:.2} of it",
                workload.label,
                ours / baseline
            );
        }
        return;
    }

    let (mut saved, mut outcomes) = (serde_json::Map::new(), Vec::new());
    println!("{}", report::HEADING);
    for outcome in workloads.iter().map(beside_the_peer) {
        println!("{}", outcome.row());
        outcome.save(&mut saved);
        outcomes.push(outcome);
    }
    println!();
    let mut show = |label: &str, name: &str, figure: f64| {
        println!("{label:<72}{figure:>7.2}");
        saved.insert(name.into(), figure.into());
    };
    let (cpu, memory) = (report::cpu_ratio(&outcomes), report::memory_ratio(&outcomes));
    show(
        "Records per CPU-second over the peer's, stateful, geometric mean",
        "cpu_ratio_geomean",
        cpu,
    );
    show(
        "The peer's peak memory over ours, with small state, at the least",
        "memory_ratio",
        memory,
    );
    if is_wanted("total") {
        let wasm = workloads::running_total(workloads::TOTAL);
        let native = workloads::running_total("builtin = 'sum'\nconfig.field = '/amount'");
        let costs = costs(&wasm, &[ours(&wasm, 1), ours(&native, 1), ours(&wasm, 2)]);
        show(
            "A running total's CPU in Wasm over native",
            "wasm_over_native",
            costs[0].0 / costs[1].0,
        );
        show("Its CPU on two threads over one", "two_threads_over_one", costs[2].0 / costs[0].0);
    }
    support::save_figures(&saved);
    if let Some(file) = std::env::var_os("WASMILL_BENCH_JSON") {
        let file = std::path::Path::new(&file).with_extension("svg");
        std::fs::write(file, report::chart(&outcomes)).unwrap();
    }
}
