use super::*;
use crate::support::{Host, plugin, run, wasmill};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

#[test]
fn swaps_under_load_lose_nothing_and_cause_no_rebalance() {
    let job = aggregating(TOTAL, 4);
    let mut host = job.start();
    let generation = host.await_ready()["generation"].clone();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|slice| pay(&job, slice * 2000..(slice + 1) * 2000, 100)));
        for name in ["net-total", "total"].repeat(3) {
            host.call(&["deploy", "s", plugin(name).to_str().unwrap()]).succeeds();
        }
    });
    let status = host.await_caught_up();
    assert_eq!(status["generation"], generation);
    assert!(status["tasks"].as_array().unwrap().iter().all(|task| task["versions"]["s"] == 7));
    assert_counts(&broker().await_messages(&job.topic("out"), 40_000), 100, 400);
    let components = || {
        let control = broker().consume(&job.topic("control"));
        let latest: BTreeMap<_, _> =
            control.iter().map(|record| (record.key_text(), record.value.is_some())).collect();
        latest.iter().filter(|(key, is_kept)| key.starts_with("chunk/") && **is_kept).count()
    };
    assert_eq!(components(), 2, "each is sent once");
    for field in 0..4 {
        host.call(&["deploy", "s", "--config", &format!(r#"{{"field":"/{field}"}}"#)]).succeeds();
    }
    assert_eq!(components(), 1, "no rollback reaches `net-total` any more");
}

#[test]
fn a_total_stays_exact_from_rust_to_go_to_python_under_load() {
    let job = aggregating(TOTAL, 4);
    let (mut host, next) = (job.start(), ["total-go", "total-python"].map(plugin));
    let is_over = AtomicBool::new(false);
    let slices = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let slices = (0..2000).take_while(|_| !is_over.load(Ordering::SeqCst));
            slices.map(|slice| pay(&job, slice * 500..(slice + 1) * 500, 100)).count()
        });
        let await_more = |host: &mut Host| {
            let read = |status: &serde_json::Value| status["records"]["read"].as_u64().unwrap();
            let before = read(&host.await_ready());
            host.await_status("more records", |status| read(status) > before + 1000);
        };
        for component in next {
            await_more(&mut host);
            host.call(&["deploy", "s", component.to_str().unwrap()]).succeeds();
        }
        await_more(&mut host);
        is_over.store(true, Ordering::SeqCst);
        load.join().unwrap()
    });
    assert_eq!(host.history().len(), 3);
    assert_counts(
        &broker().await_messages(&job.topic("out"), slices * 500),
        100,
        slices as u64 * 5,
    );
}

#[test]
fn a_deploy_outlasts_a_restart_until_the_file_is_applied() {
    let job = aggregating(TOTAL, 2);
    let refund = || broker().produce(&job.topic("in"), [("a", r#"{"amount":10,"refund":true}"#)]);
    let last_total = |count| broker().await_pairs(&job.topic("out"), count).pop().unwrap();
    let mut host = job.start();
    refund();
    assert_eq!(last_total(1), "a=10");
    host.call(&["deploy", "s", plugin("net-total").to_str().unwrap()]).succeeds();
    refund();
    assert_eq!(last_total(2), "a=0");
    host.stop();

    std::fs::remove_dir_all(job.path("state")).unwrap();
    let host = job.start();
    refund();
    assert_eq!(last_total(3), "a=-10");
    host.stop().says(&["runs version 2 (net-total)", "--apply"]);

    job.edit(&pipeline("", "", "plugin = 'gone.wasm'"));
    job.start().stop().says(&["runs its deployed version"]);

    job.edit(&pipeline("", "", TOTAL));
    let _host = job.spawn("state", &["--apply"]);
    refund();
    assert_eq!(last_total(4), "a=0");
}

/// Swaps between the two layouts until there have been `swaps`, and kills the host at every fifth:
/// in turn during the deploy, as the tasks switch, and during the sweep.
fn swap_and_kill(job: &Job, mut host: Host, swaps: u64) -> Host {
    let seed = std::env::var("WASMILL_TEST_SEED").map_or(7, |seed| seed.parse().unwrap());
    let (mut random, mut can_roll_back, mut sweeps_killed) =
        (fastrand::Rng::with_seed(seed), false, 0);
    for round in 1.. {
        let step = host.step();
        let version = step["version"].as_u64().unwrap();
        if version > swaps && step["logic"] == "total-v2" {
            break;
        }
        let other = plugin(if step["logic"] == "total" { "total-v2" } else { "total" });
        let rolls_back = can_roll_back && random.u8(..4) > 0;
        let mut command = wasmill();
        match rolls_back {
            true => command.args(["rollback", "s"]),
            false => command.args(["deploy", "s"]).arg(other),
        };
        command.args(["--host", &host.url()]);
        let change = std::thread::spawn(move || run(&mut command, ""));
        can_roll_back = !rolls_back && round % 5 != 0;
        match round % 15 {
            5 => std::thread::sleep(Duration::from_millis(random.u64(0..500))),
            10 => host.await_log(&format!("to {} (", version + 1)),
            0 => {
                change.join().unwrap().succeeds();
                sweeps_killed += u32::from(host.step()["sweep"].is_object());
            }
            _ => {
                change.join().unwrap().succeeds();
                if round % 33 == 0 {
                    host.await_sweep();
                }
                continue;
            }
        }
        drop(host);
        host = job.start();
    }
    assert!(sweeps_killed > 0);
    host
}

#[test]
fn migrating_swaps_under_load_and_kill_9_keep_every_total_and_agree_with_history() {
    const KEYS: usize = 3000;
    const BUSY_KEYS: usize = 100;
    let (job, swaps) = (aggregating(TOTAL, 4), crate::support::short_or_long(33, 100));
    pay(&job, 0..KEYS, KEYS);
    let (mut host, is_over) = (job.start(), AtomicBool::new(false));
    host.await_caught_up();
    let (mut host, rounds) = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let rounds = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
            rounds
                .inspect(|_| {
                    pay(&job, 0..BUSY_KEYS, BUSY_KEYS);
                    std::thread::sleep(Duration::from_millis(30));
                })
                .count()
        });
        let host = scope.spawn(|| swap_and_kill(&job, host, swaps as u64)).join();
        is_over.store(true, Ordering::Relaxed);
        (host.unwrap(), load.join().unwrap())
    });
    host.await_caught_up();

    // Each input record gives one result, in the partition with the same number.
    let output = broker().await_messages(&job.topic("out"), KEYS + rounds * BUSY_KEYS);
    assert_eq!(output.len(), KEYS + rounds * BUSY_KEYS);
    let (history, mut offsets, mut totals) = (host.history(), [0; 4], BTreeMap::new());
    let mut versions_seen = std::collections::BTreeSet::new();
    for message in &output {
        let offset = &mut offsets[message.partition as usize];
        let has_begun = |it: &serde_json::Value| {
            it["partition"] == message.partition && it["offset"].as_u64() <= Some(*offset)
        };
        let version = history
            .iter()
            .rfind(|version| version["took_over"].as_array().unwrap().iter().any(has_begun))
            .unwrap();
        let total = totals.entry(message.key_text()).or_insert(0);
        (*total, *offset) = (*total + 1, *offset + 1);
        let expected = if version["logic"] == "total" {
            total.to_string()
        } else {
            format!(r#"{{"total":{total},"largest":1}}"#)
        };
        assert_eq!(message.value_text(), expected, "version {}", version["version"]);
        versions_seen.insert(version["version"].as_u64());
    }
    assert!(history.len() > swaps && versions_seen.len() > swaps * 3 / 10, "{versions_seen:?}");

    host.stop();
    std::fs::remove_dir_all(job.path("state")).unwrap();
    let mut host = job.start();
    assert_eq!(host.step()["logic"], "total-v2");
    let rows = host.call(&["query", "s"]).succeeds().json();
    assert!(
        rows.iter()
            .map(|row| (row["key"].as_str().unwrap(), row["value"]["total"].as_u64().unwrap()))
            .eq(totals)
    );
}

#[test]
fn deploys_through_two_hosts_at_once_end_in_one_order_on_both() {
    let job = aggregating(TOTAL, 2);
    let mut hosts = [job.start(), job.spawn("second", &[])];
    hosts[1].await_tasks(1);
    let urls = hosts.each_mut().map(Host::url);
    let mut landed = BTreeMap::new();
    for round in 0..10 {
        let deploys = [0, 1].map(|index| {
            let (field, mut command) = (format!("/{round}/{index}"), wasmill());
            command.args([
                "deploy",
                "s",
                "--json",
                "--host",
                &urls[index],
                "--config",
                &format!(r#"{{"field":"{field}"}}"#),
            ]);
            std::thread::spawn(move || (run(&mut command, ""), field))
        });
        for (outcome, field) in deploys.map(|deploy| deploy.join().unwrap()) {
            match outcome.code {
                Some(0) => assert_eq!(
                    landed.insert(outcome.json()[0]["version"].as_u64().unwrap(), field),
                    None
                ),
                _ => drop(outcome.exits(1).says(&["another deploy of this step landed first"])),
            }
        }
    }
    assert!(landed.len() >= 10);
    for host in &mut hosts {
        let fields =
            host.history().into_iter().skip(1).map(|version| version["config"]["field"].clone());
        assert!(fields.eq(landed.values().cloned()));
        host.await_status("the last version", |status| {
            status["tasks"][0]["versions"]["s"] == landed.len() + 1
        });
    }
}

#[test]
fn a_failed_probation_takes_every_host_back_and_loses_no_record() {
    let job = aggregating(TOTAL, 2);
    let (mut first, mut second) = (job.start(), job.spawn("second", &[]));
    second.await_tasks(1);
    first.deploy("successor", &["--probation", "1h", "--config", r#"{"panics_on":13}"#]).succeeds();
    let has_version =
        |version| move |status: &serde_json::Value| status["tasks"][0]["versions"]["s"] == version;
    second.await_status("the new version", has_version(2));
    broker().produce(
        &job.topic("in"),
        [("a", 1), ("d", 1), ("a", 13), ("a", 1)]
            .map(|(key, n)| (key, format!("{{\"amount\":{n}}}"))),
    );
    for host in [&mut first, &mut second] {
        assert_eq!(
            host.await_status("the fall-back", has_version(3))["steps"][0]["logic"],
            "total"
        );
    }
    assert_eq!(broker().await_pairs(&job.topic("out"), 4), ["a=1", "a=14", "a=15", "d=1"]);
}

#[test]
fn a_component_of_64_mib_goes_through_the_control_topic() {
    let padded =
        |bytes: usize| {
            let mut component = std::fs::read(plugin("total-v2")).unwrap();
            // A custom section with an empty name. Its length takes four bytes of LEB128.
            let length = bytes - component.len() - 5;
            component.push(0);
            component.extend((0..4).map(|index| {
                (length >> (7 * index)) as u8 & 0x7f | if index < 3 { 0x80 } else { 0 }
            }));
            let start = component.len();
            component.resize(bytes, 0);
            fastrand::fill(&mut component[start + 1..]);
            component
        };
    let job = aggregating(TOTAL, 1);
    let mut host = job.start();
    let mut deploy =
        |bytes| host.call(&["deploy", "s", job.write("big.wasm", padded(bytes)).to_str().unwrap()]);
    deploy((64 << 20) + 1).exits(1).says(&["larger than 64 MiB"]);
    deploy(64 << 20).succeeds();
    host.stop();

    let _host = job.spawn("empty", &[]);
    pay(&job, 0..1, 1);
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), [r#"u0={"total":1,"largest":1}"#]);
}
