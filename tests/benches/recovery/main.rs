//! How long output stops after a lost disk, a crash, a lost host and a move by savepoint, beside Kafka Streams.

#![allow(clippy::unwrap_used)]

mod contender;
mod savepoints;
#[path = "../../support/mod.rs"]
mod support;

use contender::{Contender, Engine, SESSION_MILLIS};
use std::thread::sleep;
use std::time::Duration;
use support::Host;

const KEYS: usize = 5_000_000;
const FEW_KEYS: usize = 10_000;
const RUNS: usize = 3;

fn median(mut measure: impl FnMut() -> f64) -> f64 {
    let mut runs: Vec<_> = (0..RUNS).map(|_| measure()).collect();
    runs.sort_by(f64::total_cmp);
    runs[RUNS / 2]
}

/// It keeps its name in the group, so that no session has to end first.
fn lose_state(contender: &Contender) {
    let (own, theirs) = (
        contender.job.path("first/state"),
        contender.job.path(&format!("first/{}", contender.job.name)),
    );
    let tasks = (0..contender::PARTITIONS).map(|partition| theirs.join(format!("0_{partition}")));
    let folders: Vec<_> = tasks.chain([own]).filter(|folder| folder.exists()).collect();
    assert!(!folders.is_empty());
    folders.iter().for_each(|folder| std::fs::remove_dir_all(folder).unwrap());
}

fn restart(contender: &mut Contender, host: &mut Option<Host>, loses_state: bool) -> f64 {
    // Compactions that the last run left are no part of this one.
    sleep(Duration::from_secs(3));
    *host = None;
    if loses_state {
        lose_state(contender);
    }
    let mut command = contender.command("first");
    contender.seconds_to_output(|| {}, || *host = Some(Host::spawn(&mut command)))
}

/// The first host dies in the midst of a transaction, and the second has its standbys.
fn failover(contender: &mut Contender, first: &mut Option<Host>) -> f64 {
    let mut second = Host::spawn(&mut contender.command("second"));
    let seconds = median(|| {
        let has_standbys = |status: &serde_json::Value| {
            let standbys = status["hosts"][0]["standbys"].as_array().unwrap();
            status["tasks"].as_array().unwrap().len() == 2
                && standbys.len() == 2
                && standbys.iter().all(|it| it["staleness_ms"].is_u64())
        };
        first.as_mut().unwrap().await_status("its standbys", has_standbys);
        second.await_status("its standbys", has_standbys);
        sleep(Duration::from_secs(1));
        let input = contender.job.topic("in");
        let seconds = contender.seconds_to_output(
            || support::broker().produce(&input, (0..FEW_KEYS).map(|n| (format!("busy-{n}"), "1"))),
            || *first = None,
        );
        *first = Some(Host::spawn(&mut contender.command("first")));
        seconds
    });
    second.stop();
    first.as_mut().unwrap().await_tasks(4);
    seconds
}

fn main() {
    let mut figures = serde_json::Map::new();
    let mut row = |label: &str, name: &str, figure: f64| {
        println!("{label:<64}{figure:>8.2}");
        figures.insert(name.into(), figure.into());
        figure
    };
    let mut ours = Contender::new(Engine::Wasmill);
    let mut host = Some(Host::spawn(&mut ours.command("first")));
    ours.fill(0..FEW_KEYS);
    let small = row(
        "Wasmill: failover with 10,000 keys, seconds",
        "failover_small_seconds",
        failover(&mut ours, &mut host),
    );
    ours.fill(FEW_KEYS..KEYS);
    let restore =
        row("Wasmill: restore", "restore_seconds", median(|| restart(&mut ours, &mut host, true)));
    let crash = row(
        "Wasmill: kill -9 and restart",
        "crash_seconds",
        median(|| restart(&mut ours, &mut host, false)),
    );
    let large = row(
        "Wasmill: failover with 5,000,000 keys",
        "failover_large_seconds",
        failover(&mut ours, &mut host),
    );
    row(
        "the slower failover, beyond the session timeout (goal: 2)",
        "failover_extra_seconds",
        small.max(large) - f64::from(SESSION_MILLIS) / 1000.0,
    );
    let (kept, seconds) = savepoints::take(&mut ours, &mut host);
    row("Wasmill: a savepoint under load", "savepoint_seconds", seconds);
    row("the throughput kept meanwhile (goal: 0.8)", "savepoint_throughput_kept", kept);
    drop(host);
    let start = savepoints::seconds_to_start(&ours);
    row("Wasmill: a start from that savepoint", "savepoint_start_seconds", start);

    if std::env::var("WASMILL_BENCH_CASE").is_ok_and(|only| only == "wasmill") {
        return support::save_figures(&figures);
    }
    let mut peer = Contender::new(Engine::KafkaStreams { keeps_state: false });
    let mut host = Some(Host::spawn(&mut peer.command("first")));
    peer.fill(0..KEYS);
    let theirs = row(
        "Kafka Streams: restore",
        "peer_restore_seconds",
        median(|| restart(&mut peer, &mut host, true)),
    );
    row("ratio (goal: 3)", "restore_ratio", theirs / restore);
    row("ratio to a start from a savepoint (goal: 10)", "savepoint_start_ratio", theirs / start);
    let theirs = row(
        "Kafka Streams: kill -9 and restart",
        "peer_crash_seconds",
        median(|| restart(&mut peer, &mut host, false)),
    );
    row("ratio (goal: 10)", "crash_ratio", theirs / crash);
    peer.engine = Engine::KafkaStreams { keeps_state: true };
    restart(&mut peer, &mut host, true);
    let theirs = row(
        "Kafka Streams with transactional stores: the same",
        "peer_keeping_crash_seconds",
        median(|| restart(&mut peer, &mut host, false)),
    );
    row("ratio (goal: 3)", "keeping_crash_ratio", theirs / crash);
    support::save_figures(&figures);
}
