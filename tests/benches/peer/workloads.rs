//! What all sides are given to do. `Workloads.java` and `FlinkWorkloads.java` have each again, under the same name.

use crate::events::{self, Event};
use crate::support::root;
use std::ops::Range;

pub struct Workload {
    pub name: &'static str,
    pub label: &'static str,
    /// Our sources, steps and one sink.
    pub pipeline: String,
    pub sources: &'static [&'static str],
    pub events: fn(Range<u64>) -> Box<dyn Iterator<Item = Event>>,
    /// Events in one run.
    pub round: u64,
    /// Events before the first run, at the least: enough to fill the state, and for some to expire.
    pub preload: u64,
    pub output: Output,
    pub state: State,
    /// Our `memory`.
    pub memory_mib: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Stream,
    Table,
    Windows,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    None,
    /// Up to 100,000 entries.
    Small,
    Large,
}

const BYTES: &str = "format = 'bytes'\n";
const COUNT: &str = "plugin = \"@count\"";
pub const TOTAL: &str = "plugin = \"@total\"";

/// Where the peer has no need to parse a value, `source` spares us that too.
fn aggregate(source: &str, logic: &str, window: &str) -> String {
    let window = match window {
        "" => String::new(),
        _ => format!("window = {{ {window}, retain = '0s' }}"),
    };
    format!(
        "[source.payments]\n{source}[step.s]\nop = 'aggregate'\ninput = 'payments'\n{logic}\n\
         emit = 'commit'\n{window}\n[sink.out]\ninput = 's'\n"
    )
}

/// Like the peer, it stores only the fields that it needs.
fn join(right: &str, kind: &str, step: &str) -> String {
    let project = |name: &str, input: &str, kind: &str| {
        format!(
            "[step.{name}]\nop = 'transform'\ninput = '{input}'\nkind = '{kind}'\nplugin = \"@project\"\nconfig.to = '{name}'\n"
        )
    };
    let (left, stored_left, fields) = match kind {
        "table" => ("payments", String::new(), "id = '/id', amount = '/amount'"),
        _ => (
            "id-and-amount",
            project("id-and-amount", "payments", kind),
            "id = '/0', amount = '/1'",
        ),
    };
    format!(
        "[source.payments]\n[source.{right}]\n{stored_left}{}[step.s]\nop = 'join'\nleft = '{left}'\n\
         right = 'country'\nplugin = \"@receipt\"\nconfig = {{ {fields} }}\n{step}\n[sink.out]\ninput = 's'\n",
        project("country", right, kind)
    )
}

/// An example, but emitting at each commit, as the peer's cache does.
fn nexmark(query: &str) -> String {
    let file = root().join(format!("examples/nexmark-{query}/pipeline.toml"));
    let text = std::fs::read_to_string(file).unwrap();
    let first = if text.contains("\"input\"") { "\nkind = 'stream'" } else { "" };
    (text.split_once('\n').unwrap().1)
        .replace("../..", root().to_str().unwrap())
        .replacen("emit = \"close\"", &format!("emit = 'commit'{first}"), 1)
        .replace("emit = \"close\"", "emit = 'commit'")
}

fn payments(name: &'static str, label: &'static str, pipeline: String) -> Workload {
    Workload {
        name,
        label,
        pipeline,
        sources: &["payments"],
        events: events::payments::<10_000, 10>,
        round: 500_000,
        preload: 0,
        output: Output::Windows,
        state: State::Small,
        memory_mib: 512,
    }
}

pub fn running_total(logic: &str) -> Workload {
    let total = payments("total", "Running total", aggregate("", logic, ""));
    Workload { output: Output::Table, round: 2_000_000, ..total }
}

pub fn all() -> Vec<Workload> {
    let filter = "[source.payments]\n[step.s]\nop = 'transform'\ninput = 'payments'\n\
        plugin = \"@project\"\nconfig = { to = 'large-payments', at_least = 5000 }\n[sink.out]\ninput = 's'\n";
    let words = "[source.lines]\n[step.words]\nop = 'transform'\ninput = 'lines'\nrekeys = true\n\
        plugin = \"@split-words\"\nconfig.field = '/text'\n[step.s]\nop = 'aggregate'\n\
        input = 'words'\nplugin = \"@count\"\nemit = 'commit'\n[sink.out]\ninput = 's'\n";
    let fraud = aggregate(BYTES, COUNT, "type = 'sliding', size = '1m'").replace(
        "[sink.out]\ninput = 's'",
        "[step.alerts]\nop = 'transform'\ninput = 's'\nplugin = \"@threshold\"\n\
         config.at_least = 3\n[sink.out]\ninput = 'alerts'",
    );
    let average = "plugin = \"@average\"\nconfig.field = '/amount'";
    let hopping = aggregate("", average, "type = 'hopping', size = '1m', advance = '10s'");
    let sessions = aggregate(BYTES, COUNT, "type = 'session', gap = '15s'");
    let shipments = join("shipments", "stream", "window = { within = '10s', grace = '1m' }");
    let bids = |name, label| Workload {
        sources: &["bids"],
        events: events::bids,
        round: 300_000,
        ..payments(name, label, nexmark(name))
    };
    let auctions = |name, label, output| Workload {
        sources: &["people", "auctions"],
        events: events::people_and_auctions,
        round: 100_000,
        output,
        state: State::Large,
        ..bids(name, label)
    };
    vec![
        Workload {
            output: Output::Stream,
            state: State::None,
            ..payments("filter", "Filter and map", filter.into())
        },
        Workload {
            output: Output::Table,
            round: 1_000_000,
            ..payments("count", "Count, 10 thousand keys", aggregate(BYTES, COUNT, ""))
        },
        Workload {
            events: events::payments::<10_000_000, 10>,
            output: Output::Table,
            state: State::Large,
            round: 300_000,
            preload: 10_000_000,
            ..payments("count_large", "Count, 10 million keys", aggregate(BYTES, COUNT, ""))
        },
        Workload {
            events: events::payments_by_device,
            output: Output::Table,
            state: State::Large,
            round: 150_000,
            preload: events::DEVICES,
            memory_mib: 32,
            ..payments("count_beyond", "Count, ten times `memory`", aggregate(BYTES, COUNT, ""))
        },
        Workload {
            sources: &["lines"],
            events: events::lines,
            output: Output::Table,
            round: 100_000,
            ..payments("words", "Word count", words.into())
        },
        payments(
            "tumbling",
            "Tumbling revenue",
            aggregate("", TOTAL, "type = 'tumbling', size = '1m'"),
        ),
        Workload { round: 150_000, ..payments("hopping", "Hopping average", hopping) },
        Workload {
            events: events::payments::<40_000, 1>,
            state: State::Large,
            round: 60_000,
            ..payments("sliding", "Sliding fraud", fraud)
        },
        Workload {
            events: events::payments::<10_000, 1>,
            round: 100_000,
            ..payments("sessions", "Sessions", sessions)
        },
        Workload {
            sources: &["payments", "profiles"],
            events: events::payments_and_profiles,
            output: Output::Stream,
            round: 300_000,
            // The profiles, in turns of their own: the peer may take payments ahead of them.
            preload: events::USERS,
            ..payments("lookup", "Stream-table join", join("profiles", "table", ""))
        },
        Workload {
            sources: &["payments", "shipments"],
            events: events::payments_and_shipments,
            output: Output::Stream,
            state: State::Large,
            round: 150_000,
            preload: 900_000,
            ..payments("join", "Stream-stream join", shipments)
        },
        auctions("q3", "Nexmark q3", Output::Table),
        Workload {
            pipeline: nexmark("q5").replace("[source.bids]\n", &format!("[source.bids]\n{BYTES}")),
            ..bids("q5", "Nexmark q5")
        },
        bids("q7", "Nexmark q7"),
        Workload { preload: 600_000, ..auctions("q8", "Nexmark q8", Output::Stream) },
        Workload { round: 200_000, preload: 1_400_000, ..bids("q11", "Nexmark q11") },
    ]
}
