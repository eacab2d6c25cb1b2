//! More partitions, more state and more input than there is room for at once.

use super::*;
use crate::support::{Broker, Host, Link, Proxy, limited};

/// What docs/production.md allows beyond `memory`, for one thread.
const OVERHEAD_MIB: u64 = 160;

fn noise(random: &mut fastrand::Rng, bytes: usize) -> String {
    format!(
        "\"{}\"",
        std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect::<String>()
    )
}

/// Returns the most heap that it was seen to have.
fn catch_up(host: &mut Host, records: u64) -> u64 {
    let (mut peak, began) = (0, std::time::Instant::now());
    loop {
        peak = peak.max(host.heap_mib());
        if host.await_status("its status", |_| true)["records"]["read"] == records {
            return peak;
        }
        assert!(began.elapsed().as_secs() < 600, "{}", host.log());
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it measures memory in /proc")]
fn three_stores_on_many_partitions_stay_within_memory_and_1024_files() {
    let (partitions, keys) = crate::support::short_or_long((64, 25_000), (256, 100_000));
    let broker = Broker::start();
    let step = |n| format!("[step.s{n}]\nop = 'aggregate'\ninput = 'in'\n{COUNT}\n");
    let job = Job::new(&format!(
        "memory = '64MiB'\nthreads = 1\n[source.in]\n{}[sink.out]\ninput = 's2'",
        (0..3).map(step).collect::<String>()
    ));
    broker.create("in", partitions, &[]);
    broker.create("out", 4, &[]);
    broker.produce("in", (0..2 * keys).map(|n| (format!("{:060}", n % keys), "1")));
    let mut host = Host::spawn(&mut limited("-n 1024", &job.on(&broker.address, "state")));
    let peak = catch_up(&mut host, 2 * keys as u64);
    println!("{partitions} partitions: {peak} MiB");
    assert!(peak <= 64 + OVERHEAD_MIB, "{peak} MiB");
    assert_counts(&broker.await_messages("out", 2 * keys), keys, 2);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it measures memory in /proc")]
fn state_of_ten_times_memory_runs_and_is_restored() {
    const KEYS: usize = 8400;
    let job = Job::new(
        "memory = '16MiB'\nthreads = 1\n[source.NAME-l]\n[source.NAME-r]\nkind = 'table'\n\
        [step.s]\nop = 'join'\nleft = 'NAME-l'\nright = 'NAME-r'\nbuiltin = 'pair'\n[sink.NAME-out]\ninput = 's'",
    );
    ["l", "r", "out"].into_iter().for_each(|suffix| broker().create(&job.topic(suffix), 2, &[]));
    let row = |key: usize| {
        (format!("{key:04}"), noise(&mut fastrand::Rng::with_seed(key as u64), 20_000))
    };
    broker().produce(&job.topic("r"), (0..KEYS).map(row));
    let mut host = job.spawn("state", &[]);
    let mut peak = catch_up(&mut host, KEYS as u64);
    host.stop();
    let sample = (0..KEYS).step_by(84).map(row);
    broker().produce(&job.topic("l"), sample.clone().map(|(key, _)| (key, "0")));
    peak = peak.max(catch_up(&mut job.spawn("empty", &[]), 100));
    println!("ten times memory: {peak} MiB");
    assert!(peak <= 16 + OVERHEAD_MIB, "{peak} MiB");
    let expected = sample.map(|(key, value)| format!(r#"{key}={{"left":0,"right":{value}}}"#));
    assert!(expected.eq(broker().await_pairs(&job.topic("out"), 100)));
}

#[test]
fn behind_a_slow_sink_the_job_stops_fetching_keeps_committing_and_stays_in_its_group() {
    const RECORDS: u32 = 50_000;
    let job = with_topics(
        "memory = '16MiB'\ncommit_interval = '1s'\nthreads = 1\n[kafka]\n'transaction.timeout.ms' = 6000\n'batch.size' = 65536\n[source.NAME-in]\n[sink.NAME-out]\ninput = 'NAME-in'",
        1,
    );
    let (proxy, mut random) = (Proxy::to(&broker().address), fastrand::Rng::with_seed(1));
    proxy.set(Link::Narrow(400_000));
    broker()
        .produce(&job.topic("in"), (0..RECORDS).map(|n| (n.to_string(), noise(&mut random, 1000))));
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    let generation = host.await_ready()["generation"].take();
    host.await_status("some commits", |status| status["records"]["written"].as_u64() >= Some(4000));
    let fetched = proxy.bytes_answered();
    assert!((4_000_000..20_000_000).contains(&fetched), "{fetched} bytes of 50 MB");
    proxy.set(Link::Sound);
    assert_eq!(host.await_caught_up()["generation"], generation);
    let keys = broker()
        .await_messages(&job.topic("out"), RECORDS as usize)
        .into_iter()
        .map(|message| message.key_text().parse::<u32>().unwrap());
    assert!(keys.eq(0..RECORDS));
}

#[test]
fn a_plugin_that_takes_longer_than_a_session_leaves_the_host_in_its_group() {
    let job = aggregating("plugin = \"@tally\"\nlimits.time = '7s'\non_error = 'skip'", 1);
    let mut host = job.start();
    let generation = host.await_ready()["generation"].take();
    broker().produce(&job.topic("in"), ["\"loop\"", "\"ok\""].map(|order| ("a", order)));
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), ["a=1"]);
    assert_eq!(host.await_ready()["generation"], generation);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it measures memory in /proc")]
fn a_join_whose_window_outgrows_memory_finds_every_partner_after_a_restore() {
    const KEYS: usize = 20_000;
    let job = Job::new(
        "memory = '16MiB'\nthreads = 1\n[source.NAME-l]\n[source.NAME-r]\n[step.s]\nop = 'join'\n\
        left = 'NAME-l'\nright = 'NAME-r'\nbuiltin = 'pair'\nwindow = { within = '1h', grace = '0s' }\n[sink.NAME-out]\ninput = 's'",
    );
    ["l", "r", "out"].into_iter().for_each(|suffix| broker().create(&job.topic(suffix), 2, &[]));
    let row =
        |key: usize| (format!("{key:05}"), noise(&mut fastrand::Rng::with_seed(key as u64), 2000));
    broker().produce(&job.topic("r"), (0..KEYS).map(row));
    let mut host = job.spawn("state", &[]);
    let mut peak = catch_up(&mut host, KEYS as u64);
    host.stop();
    let logged = broker().consume(&job.topic("s-changelog"));
    for space in *b"js" {
        let is_in_space = |key: &Option<Vec<u8>>| key.as_ref().is_some_and(|key| key[0] == space);
        assert!(logged.iter().any(|it| is_in_space(&it.key)), "some are packed, and some spilled");
    }
    let sample = (0..KEYS).step_by(40).map(row);
    broker().produce(&job.topic("l"), sample.clone().map(|(key, _)| (key, "0")));
    peak = peak.max(catch_up(&mut job.spawn("empty", &[]), 500));
    assert!(peak <= 16 + OVERHEAD_MIB, "{peak} MiB");
    let expected = sample.map(|(key, value)| format!(r#"{key}={{"left":0,"right":{value}}}"#));
    assert!(expected.eq(broker().await_pairs(&job.topic("out"), 500)));
}
