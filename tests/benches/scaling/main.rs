//! Whether cost follows the work: each case runs at one size and at ten times that.
#![allow(clippy::unwrap_used)]

mod run;
#[path = "../../support/mod.rs"]
mod support;

use run::{Cost, Load};

const INSIDE: &str = "1GiB";
const BEYOND: &str = "32MiB";

const COUNT: &str = "op = 'aggregate'\ninput = 'in'\nbuiltin = 'count'";
const PLAIN: Load =
    Load { step: String::new(), memory: INSIDE, keys: 0, records: 0, millis_apart: 1 };

fn windowed(window: &str) -> String {
    format!("{COUNT}\nemit = 'close'\nwindow = {{ {window}, retain = '0s', grace = '0s' }}")
}

/// Each with a name, a label, and the load at scale 1 or 10.
fn cases(scale: usize) -> Vec<(&'static str, &'static str, Load)> {
    let counts = |memory, keys| Load {
        step: COUNT.into(),
        memory,
        keys: keys * scale,
        records: 4_000_000,
        ..PLAIN
    };
    let run = |step, memory, keys, records| Load {
        step,
        memory,
        keys,
        records: records * scale,
        ..PLAIN
    };
    let tumbling = |seconds| windowed(&format!("type = 'tumbling', size = '{seconds}s'"));
    let join = "op = 'join'\nleft = 'in'\nright = 'in'\nbuiltin = 'pair'\nwindow.within = '5s'\nwindow.grace = '0s'";
    // Each record opens a session and closes one, with as many open as the gap has milliseconds.
    let sessions = windowed(&format!("type = 'session', gap = '{}ms'", 10_000 * scale));
    vec![
        ("keys_inside", "count, 100,000 keys, inside memory", counts(INSIDE, 100_000)),
        ("keys_beyond", "count, 250,000 keys, beyond memory", counts(BEYOND, 250_000)),
        (
            "length_inside",
            "tumbling, 500,000 records, inside memory",
            run(tumbling(50), INSIDE, 10_000, 500_000),
        ),
        (
            "length_beyond",
            "tumbling, 400,000 records, beyond memory",
            run(tumbling(100), BEYOND, 100_000, 400_000),
        ),
        (
            "length_sliding",
            "sliding, 60,000 records",
            run(windowed("type = 'sliding', size = '15s'"), BEYOND, 10_000, 60_000),
        ),
        ("length_join", "join, 60,000 records", run(join.into(), BEYOND, 10_000, 60_000)),
        (
            "open_windows",
            "closing among 10,000 open sessions",
            Load { step: sessions, keys: 1 << 30, records: 400_000, ..PLAIN },
        ),
    ]
}

fn main() {
    let mut figures = serde_json::Map::new();
    println!(
        "{:<44}{:>18}{:>7}{:>16}{:>16}",
        "at 1x and 10x", "CPU ns a record", "ratio", "memory MiB", "disk MiB"
    );
    let only = std::env::var("WASMILL_BENCH_CASE").unwrap_or_default();
    for ((name, label, small), (.., large)) in
        cases(1).into_iter().zip(cases(10)).filter(|(case, _)| case.0.contains(&only))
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
        let step = windowed("type = 'tumbling', size = '1h'");
        let cost =
            Load { step, memory: "128MiB", keys: 1 << 30, records: 3_000_000, millis_apart: 0 }
                .measure();
        println!(
            "\n3,000,000 windows closed at once with memory = \"128MiB\": {:.0} MiB at the peak",
            cost.memory_mib
        );
        figures.insert("closing_memory_mib".into(), cost.memory_mib.into());
    }
    support::save_figures(&figures);
}
