//! Several hosts: sharing, standbys, handovers, and answers through any of them.

use super::*;
use crate::support::{Host, Link, Proxy, Request, eventually};

fn two_hosts(job: &Job, tasks_each: usize) -> [Host; 2] {
    let mut hosts = [job.start(), job.spawn("second", &[])];
    hosts.iter_mut().for_each(|host| drop(host.await_tasks(tasks_each)));
    hosts
}

fn await_standbys(host: &mut Host, count: usize) {
    host.await_status("its standbys", |status| {
        let standbys = status["hosts"][0]["standbys"].as_array().unwrap();
        standbys.len() == count
            && standbys
                .iter()
                .all(|standby| standby["staleness_ms"].as_u64().is_some_and(|millis| millis < 1000))
    });
}

#[test]
fn a_joining_host_warms_up_first_and_a_stopping_one_hands_over_first() {
    let job = aggregating(COUNT, 4);
    pay(&job, 0..20_000, 20_000);
    let mut first = job.spawn("state", &["--keep-unused", "0s"]);
    first.await_caught_up();
    let mut second = job.spawn("second", &[]);
    assert!(replayed(&second.await_tasks(2)) < 10, "it restored while nobody ran the tasks");
    first.await_log("deleted 4 store partition(s)");
    second.stop();
    assert!(replayed(&first.await_tasks(4)) < 10, "it restored while nobody ran the tasks");
    pay(&job, 0..20_000, 20_000);
    assert_counts(&broker().await_messages(&job.topic("out"), 40_000), 20_000, 2);
}

#[test]
fn a_standby_answers_on_request_and_takes_over_without_a_restore() {
    let job = with_topics(&pipeline("standbys = 1", "", COUNT), 4);
    pay(&job, 0..5000, 5000);
    let [first, mut second] = two_hosts(&job, 2);
    broker().await_messages(&job.topic("out"), 5000);
    let ask = |host: &mut Host| host.call(&["query", "s", "--standby"]);
    eventually(
        || "the standbys".into(),
        || {
            Some(ask(&mut second))
                .filter(|it| it.stderr.contains("ms stale") && it.json().len() == 5000)
        },
    );
    await_standbys(&mut second, 2);
    drop(first);
    second.call(&["query", "s", "u1"]).exits(1).says(&["does not answer"]);
    assert!(second.call(&["status"]).succeeds().stdout.contains("no answer"));
    pay(&job, 0..5000, 5000);
    assert!(replayed(&second.await_tasks(4)) < 2500);
    assert_counts(&broker().await_messages(&job.topic("out"), 10_000), 5000, 2);
}

#[test]
fn any_host_answers_for_the_whole_job() {
    let job = aggregating(TOTAL, 4);
    let mut hosts = two_hosts(&job, 2);
    pay(&job, 0..2500, 2500);
    broker().await_messages(&job.topic("out"), 2500);
    hosts[0].deploy("total-v2", &[]).succeeds();
    for host in &mut hosts {
        let status = host.call(&["status", "--json"]).succeeds().json().remove(0);
        let versions: Vec<_> =
            status["tasks"].as_array().unwrap().iter().map(|task| &task["versions"]["s"]).collect();
        assert_eq!((versions, &status["records"]["read"]), (vec![&2.into(); 4], &2500.into()));
        let offsets = host.history()[1]["took_over"].take();
        assert_eq!(
            offsets
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["offset"].as_u64().unwrap())
                .sum::<u64>(),
            2500
        );
        let mut keys = |arguments: &[&str]| -> Vec<String> {
            let rows = host.call(&[&["query", "s"], arguments].concat()).succeeds().json();
            rows.iter().map(|row| row["key"].as_str().unwrap().to_owned()).collect()
        };
        let all = keys(&[]);
        assert_eq!((all.len(), all.is_sorted()), (2500, true));
        assert_eq!([keys(&["u7"]), keys(&["nobody"])].concat(), ["u7"]);
        assert_eq!(keys(&["--prefix", "u249"]).len(), 11);
        assert_eq!(keys(&["--from-key", "u997", "--to-key", "u998"]), ["u997", "u998"]);
    }
    for partition in 0..4 {
        let is_there = |key: &String| wasmill_formats::partition_of(key.as_bytes(), 4) == partition;
        let key = (0..).map(|n| format!("k{n}")).find(is_there).unwrap();
        broker().produce(&job.topic("in"), [(key, "0")]);
        let number = partition.to_string();
        eventually(
            || "the incident".into(),
            || {
                (hosts[0].call(&["incident", "s", "--partition", &number]).code == Some(0))
                    .then_some(())
            },
        );
        hosts[0].call(&["skip", "s", "--partition", &number]).succeeds();
    }
}

#[test]
fn a_host_that_is_cut_off_does_not_answer_from_its_old_state() {
    let (job, proxy) = (aggregating(COUNT, 1), Proxy::to(&broker().address));
    let mut first = Host::spawn(&mut job.on(&proxy.address, "state"));
    first.await_tasks(1);
    let mut second = job.spawn("second", &[]);
    second.await_ready();
    proxy.set(Link::Cut);
    pay(&job, 0..1, 1);
    broker().await_messages(&job.topic("out"), 1);
    first.call(&["query", "s", "u0"]).exits(1);
    proxy.set(Link::Sound);
    let rows = eventually(
        || "an answer".into(),
        || Some(first.call(&["query", "s", "u0"])).filter(|it| it.code == Some(0)),
    );
    assert_eq!(rows.pairs(), ["u0=1"]);
}

#[test]
fn a_rolling_restart_runs_one_topology_at_a_time() {
    let job = aggregating(COUNT, 2);
    let [first, mut second] = two_hosts(&job, 1);
    // The new stage comes first, so that the old one's number changes.
    let added = format!(
        "[source.NAME-a]\n[step.a]\nop = 'aggregate'\ninput = 'NAME-a'\n{COUNT}\n[sink.NAME-a-out]\ninput = 'a'"
    );
    broker().create(&job.topic("a"), 2, &[]);
    broker().produce(&job.topic("a"), (0..200).map(|n| (format!("u{}", n % 10), "1")));
    job.edit(&format!("{}[sink.NAME-copy]\ninput = 's'", pipeline(&added, "", COUNT)));
    first.stop();
    second.await_tasks(2);
    let mut first = job.spawn("state", &[]);
    first.await_log("this one waits");
    first.deploy("total", &[]).exits(1).says(&["this host waits"]);
    first.call(&["query", "s"]).exits(1).says(&[&second.url()]);
    pay(&job, 0..100, 100);
    broker().await_messages(&job.topic("out"), 100);
    second.stop();
    let mut second = job.spawn("second", &[]);
    pay(&job, 0..100, 100);
    first.await_tasks(2);
    second.await_tasks(2);
    assert_counts(&broker().await_messages(&job.topic("a-out"), 200), 10, 20);
    assert_counts(&broker().await_messages(&job.topic("out"), 200), 100, 2);
    let copies = broker().await_messages(&job.topic("copy"), 100);
    assert!(copies.iter().all(|copy| copy.value_text() == "2"));
}

#[test]
fn of_two_hosts_on_copies_of_one_state_directory_one_stops_and_says_why() {
    let job = aggregating(COUNT, 1);
    let first = job.start();
    std::fs::create_dir(job.path("copy")).unwrap();
    std::fs::copy(job.path("state/wasmill.json"), job.path("copy/wasmill.json")).unwrap();
    let mut hosts = vec![first, job.spawn("copy", &[])];
    pay(&job, 0..100, 10);
    let ended = eventually(|| "one to end".into(), || hosts.iter_mut().position(Host::has_ended));
    hosts.remove(ended).wait().exits(1).says(&["joining again", "give each host its own"]);
    assert_counts(&broker().await_messages(&job.topic("out"), 100), 10, 10);
}

#[test]
fn a_host_that_is_fenced_after_each_of_several_outages_goes_on() {
    let (job, proxy) = (aggregating(COUNT, 1), Proxy::to(&broker().address));
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    for fencings in 1..=3 {
        host.await_tasks(1);
        proxy.set(Link::Cut);
        std::thread::sleep(std::time::Duration::from_secs(2));
        proxy.set(Link::Sound);
        // As a broker does that has restarted.
        proxy.plant(Request::Heartbeat, rdkafka::error::RDKafkaErrorCode::FencedInstanceId as i16);
        host.until("a fencing", |host| {
            (host.log().matches("joining again").count() == fencings).then_some(())
        });
    }
    pay(&job, 0..100, 10);
    assert_counts(&broker().await_messages(&job.topic("out"), 100), 10, 10);
}
