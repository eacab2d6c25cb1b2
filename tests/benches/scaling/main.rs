//! Whether cost follows the work: each case runs at one size and at ten times that.
#![allow(clippy::unwrap_used)]

mod cases;
mod idle;
mod query;
mod run;
#[path = "../../support/mod.rs"]
mod support;

use run::Cost;

fn main() {
    let mut figures = serde_json::Map::new();
    println!(
        "{:<44}{:>18}{:>7}{:>16}{:>16}",
        "at 1x and 10x", "CPU ns a record", "ratio", "memory MiB", "disk MiB"
    );
    let only = std::env::var("WASMILL_BENCH_CASE").unwrap_or_default();
    for ((name, label, small), (.., large)) in
        cases::all(1).into_iter().zip(cases::all(10)).filter(|(case, _)| case.0.contains(&only))
    {
        // The small one before and after, in case the machine drifts.
        let (before, large, after) = (small.measure(), large.measure(), small.measure());
        let small = Cost {
            nanos_per_record: before.nanos_per_record.midpoint(after.nanos_per_record),
            ..after
        };
        let ratio = large.nanos_per_record / small.nanos_per_record;
        println!(
            "{label:<44}{:>9.0}{:>9.0}{ratio:>7.2}{:>8.0}{:>8.0}{:>8.0}{:>8.0}",
            small.nanos_per_record,
            large.nanos_per_record,
            small.memory_mib,
            large.memory_mib,
            small.disk_mib,
            large.disk_mib
        );
        figures.insert(format!("{name}_time_ratio"), ratio.into());
        figures
            .insert(format!("{name}_memory_ratio"), (large.memory_mib / small.memory_mib).into());
        figures.insert(format!("{name}_disk_ratio"), (large.disk_mib / small.disk_mib).into());
    }
    if "closing".contains(&only) {
        let cost = cases::closing().measure();
        println!(
            "\n3,000,000 windows closed at once with memory = \"128MiB\": {:.0} MiB at the peak",
            cost.memory_mib
        );
        figures.insert("closing_memory_mib".into(), cost.memory_mib.into());
    }
    if "query".contains(&only) {
        let [few, many] = [1000, 10_000].map(query::cpu_micros);
        println!(
            "A query for one of 1,000 and of 10,000 windows: {few:.0} and {many:.0} µs of CPU"
        );
        figures.insert("query_time_ratio".into(), (many / few).into());
    }
    if "idle".contains(&only) {
        let [few, many] = [50, 500].map(idle::share_of_a_core);
        println!(
            "50 and 500 idle partitions: {:.1}% and {:.1}% of a core",
            few * 100.0,
            many * 100.0
        );
        figures.insert("idle_share_of_a_core".into(), many.into());
    }
    support::save_figures(&figures);
}
