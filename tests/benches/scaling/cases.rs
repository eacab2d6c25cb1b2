//! The loads, each at scale 1 or 10.

use crate::run::{Load, Order};

const INSIDE: usize = 1024;
const BEYOND: usize = 32;

const COUNT: &str = "op = 'aggregate'\ninput = 'in'\nbuiltin = 'count'";
const JOIN: &str = "op = 'join'\nleft = 'in'\nright = 'in'\nbuiltin = 'pair'\nwindow.grace = '0s'";
const LOOKUP: &str = "op = 'join'\nleft = 'in'\nright = 'table'\nbuiltin = 'pair'";
const PLAIN: Load = Load {
    step: String::new(),
    memory_mib: INSIDE,
    keys: 0,
    records: 0,
    millis_apart: 1,
    order: Order::Rising,
    padding: 0,
};

fn windowed(window: &str) -> String {
    format!("{COUNT}\nemit = 'close'\nwindow = {{ {window}, retain = '0s', grace = '0s' }}")
}

/// Each has a name and a label.
pub fn all(scale: usize) -> Vec<(&'static str, &'static str, Load)> {
    let run = |step, memory_mib, keys, records| Load {
        step,
        memory_mib,
        keys,
        records: records * scale,
        ..PLAIN
    };
    let counts = |memory_mib, keys| Load {
        records: 4_000_000,
        ..run(COUNT.into(), memory_mib, keys * scale, 0)
    };
    let tumbling = |seconds| windowed(&format!("type = 'tumbling', size = '{seconds}s'"));
    let sliding = |seconds| windowed(&format!("type = 'sliding', size = '{seconds}s'"));
    let join = |seconds| format!("{JOIN}\nwindow.within = '{seconds}s'");
    // Each record opens a session and closes one, with as many open as the gap has milliseconds.
    let sessions = windowed(&format!("type = 'session', gap = '{}ms'", 10_000 * scale));
    let collect = windowed("type = 'session', gap = '1h'")
        .replace("builtin = 'count'", "plugin = \"@collect\"");
    let amounts = format!(
        "op = 'transform'\ninput = 'in'\nbuiltin = 'extract'\nconfig.field = '/n'\n[step.all]\n{}",
        collect.replace("'in'", "'s'")
    );
    let versions = |order| Load { order, ..run(LOOKUP.into(), INSIDE, 1, 50_000) };
    let kept = "op = 'aggregate'\ninput = 'in'\nplugin = \"@collect\"".to_owned();
    vec![
        ("keys_inside", "count, 100,000 keys, inside memory", counts(INSIDE, 100_000)),
        ("keys_beyond", "count, 1,000,000 keys", counts(BEYOND, 1_000_000)),
        (
            "length_inside",
            "tumbling, 500,000 records, inside memory",
            run(tumbling(50), INSIDE, 10_000, 500_000),
        ),
        (
            "length_beyond",
            "tumbling, 400,000 records",
            run(tumbling(100), BEYOND, 100_000, 400_000),
        ),
        ("length_sliding", "sliding, 60,000 records", run(sliding(15), BEYOND, 10_000, 60_000)),
        ("length_join", "join, 60,000 records", run(join(5), BEYOND, 10_000, 60_000)),
        (
            "length_spill",
            "join of an hour, 300,000 records",
            run(join(3600), BEYOND, 1 << 30, 300_000),
        ),
        (
            "open_windows",
            "closing among 10,000 open sessions",
            Load { step: sessions, keys: 1 << 30, records: 400_000, ..PLAIN },
        ),
        ("hot_session", "one key collects 45,000 records", run(amounts, INSIDE, 1, 45_000)),
        (
            "hot_large",
            "one key collects 700 records of 1 KB",
            Load { padding: 1000, ..run(collect, INSIDE, 1, 700) },
        ),
        ("hot_sliding", "one key slides, 1,000 records", run(sliding(3600), BEYOND, 1, 1000)),
        (
            "wide_values",
            "500 values of 200 KB",
            Load { padding: 200_000, ..run(kept, BEYOND, 1 << 30, 500) },
        ),
        ("versions_rising", "50,000 versions of a key", versions(Order::Rising)),
        ("versions_falling", "the same, newest first", versions(Order::Falling)),
    ]
}

pub fn closing() -> Load {
    let step = windowed("type = 'tumbling', size = '1h'");
    Load { step, memory_mib: 128, keys: 1 << 30, records: 3_000_000, millis_apart: 0, ..PLAIN }
}
