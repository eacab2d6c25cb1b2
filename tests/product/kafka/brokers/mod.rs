//! On a cluster of three brokers.

mod faults;

use super::*;
use crate::support::{Api, Cluster, Host, eventually, shop_client};
use rdkafka::admin::TopicReplication;
use std::thread::sleep;
use std::time::Duration;

fn elect(cluster: &Cluster, kind: &str) {
    shop_client("admin.py", &[&cluster.all.address, "elect", kind], "");
}

fn start(job: &Job, brokers: &str, flags: &[&str]) -> Host {
    Host::spawn(job.on(brokers, "state").args(flags))
}

/// One cluster serves them all, since it takes a while to start.
#[test]
fn first_starts_a_dead_broker_and_an_unclean_election() {
    let cluster = Cluster::start();
    first_starts_succeed_and_create_safe_topics(&cluster);
    a_provided_topic_must_be_safe(&cluster);

    let (idling, idler) = start_with_a_partition_on_broker_2(&cluster);
    let (joining, counting) = (Job::new(JOIN), Job::new(&pipeline("", "", COUNT)));
    ["orders", "rates", "out"].iter().for_each(|it| cluster.create(&joining.topic(it), 3));
    let unclean = [("unclean.leader.election.enable", "true")];
    cluster.all.create_on(
        TopicReplication::Variable(&[&[1, 2]]),
        &counting.topic("in"),
        1,
        &unclean,
    );
    cluster.create(&counting.topic("out"), 1);
    // It is told of only the broker that is to die.
    let mut joiner = start(&joining, &cluster.address(2), &[]);
    let mut counter = start(&counting, &cluster.all.address, &[]);
    cluster.all.produce(&counting.topic("in"), [("k", "1"); 5]);
    joiner.await_ready();
    counter.await_caught_up();
    cluster.kill(2);
    let has_shrunk =
        || (cluster.replication(&counting.topic("in")) == Some((1, 2, 1))).then_some(());
    eventually(|| "broker 2 to be fenced".into(), has_shrunk);
    a_global_join_finds_new_rows(&cluster, &joining, joiner);
    a_partition_with_no_leader_holds_up_no_other(&cluster, &idling, idler);
    an_unclean_election_stops_the_task(&cluster, &counting, counter);
}

/// `WASMILL_TEST_STARTS=50` makes this the long run.
fn first_starts_succeed_and_create_safe_topics(cluster: &Cluster) {
    for _ in 0..setting("WASMILL_TEST_STARTS", 3) {
        let job = Job::new(&pipeline("", "key = '/user'", COUNT));
        ["in", "out"].iter().for_each(|it| cluster.create(&job.topic(it), 1));
        let mut host = start(&job, &cluster.all.address, &[]);
        host.await_ready();
        host.stop();
        for topic in ["control", "s-changelog", "dead-letters"].map(|it| job.topic(it)) {
            let settings = cluster.all.settings(&topic);
            assert_eq!(settings["min.insync.replicas"], "2");
            assert_eq!(settings["unclean.leader.election.enable"], "false");
            assert_eq!(cluster.replication(&topic).unwrap().1, 3);
        }
        job.call("reset", &["--brokers", &cluster.all.address, "--yes"]).succeeds();
    }
}

fn a_provided_topic_must_be_safe(cluster: &Cluster) {
    let job = Job::new(&pipeline("topics.create = false", "", COUNT));
    cluster.create(&job.topic("in"), 1);
    let listed = job.call("check", &["--brokers", &cluster.all.address]).succeeds();
    assert!(listed.stdout.contains("replication factor 3"), "{}", listed.stdout);
    assert!(listed.stdout.contains("min.insync.replicas=2"), "{}", listed.stdout);
    for (in_sync, unclean, said) in [
        ("1", "false", "min.insync.replicas=2"),
        ("2", "true", "unclean.leader.election.enable=false"),
    ] {
        let job = Job::new(&pipeline("topics.create = false", "", COUNT));
        cluster.create(&job.topic("in"), 1);
        let settings = [
            ("cleanup.policy", "compact"),
            ("min.insync.replicas", in_sync),
            ("unclean.leader.election.enable", unclean),
        ];
        cluster.all.create_on(TopicReplication::Fixed(3), &job.topic("control"), 1, &settings);
        cluster.await_health();
        start(&job, &cluster.all.address, &[]).wait().exits(1).says(&[&job.topic("control"), said]);
    }
}

const JOIN: &str = "[source.NAME-orders]\n[source.NAME-rates]\nkind = 'global'\n\
    [step.s]\nop = 'join'\ntype = 'left'\nleft = 'NAME-orders'\nright = 'NAME-rates'\nbuiltin = 'pair'\n\
    [sink.NAME-out]\ninput = 's'";

fn a_global_join_finds_new_rows(cluster: &Cluster, job: &Job, mut host: Host) {
    let (api, mut slowest) = (Api::of(&mut host), Duration::ZERO);
    for number in 0..6 {
        let key = format!("k{number}");
        cluster.all.produce(&job.topic("rates"), [(&key, "2")]);
        sleep(Duration::from_secs(2));
        cluster.all.produce(&job.topic("orders"), [(&key, "1")]);
        let began = std::time::Instant::now();
        assert_eq!([api.get("/v1/live").status, api.get("/v1/status").status], [200; 2]);
        slowest = slowest.max(began.elapsed());
    }
    let joined = cluster.all.await_messages(&job.topic("out"), 6);
    assert!(joined.iter().all(|it| it.value_text() == r#"{"left":1,"right":2}"#), "{joined:?}");
    println!("with a broker dead, the API's slowest answer took {slowest:?}");
    host.stop();
}

fn start_with_a_partition_on_broker_2(cluster: &Cluster) -> (Job, Host) {
    let step = format!(
        "{COUNT}\nemit = 'close'\nwindow = {{ type = 'tumbling', size = '1s', grace = '0s' }}"
    );
    let job = Job::new(&pipeline("threads = 1", "idle = '1s'", &step));
    cluster.all.create_on(TopicReplication::Variable(&[&[1], &[2]]), &job.topic("in"), 2, &[]);
    cluster.create(&job.topic("out"), 1);
    let mut host = start(&job, &cluster.all.address, &[]);
    host.await_ready();
    (job, host)
}

fn a_partition_with_no_leader_holds_up_no_other(cluster: &Cluster, job: &Job, mut host: Host) {
    let mut keys = (0..).map(|number| format!("k{number}"));
    let key = keys.find(|key| wasmill_formats::partition_of(key.as_bytes(), 2) == 0).unwrap();
    let ahead = jiff::Timestamp::now().as_millisecond() + 3000;
    cluster.all.place(&job.topic("in"), [(0, key, "1".into(), ahead)]);
    cluster.all.await_messages(&job.topic("out"), 1);
    let named = format!("`{}` partition 1 has no leader", job.topic("in"));
    host.await_status("the cause", |status| status["hosts"].to_string().contains(&named));
}

/// Broker 2 is down, so only broker 1 gets the next records.
fn an_unclean_election_stops_the_task(cluster: &Cluster, job: &Job, mut host: Host) {
    let (input, output) = (job.topic("in"), job.topic("out"));
    cluster.all.produce(&input, [("k", "1"); 10]);
    cluster.all.await_messages(&output, 15);
    // It is to find a log that has grown past its offset again.
    host.signal("STOP");
    cluster.kill(1);
    cluster.start_nodes(&[2]);
    let has_moved = || cluster.replication(&input).filter(|(leader, ..)| *leader == 2);
    eventually(|| "an unclean election".into(), has_moved);
    cluster.all.produce(&input, [("k", "1"); 20]);
    host.signal("CONT");
    host.await_log("is stopped");
    let status = host.await_status("its status", |it| it["tasks"][0]["phase"] == "stopped");
    let trouble = status["tasks"][0]["trouble"].as_str().unwrap();
    assert!(trouble.contains("offsets 5 to 14") && trouble.contains("--accept-loss"), "{trouble}");
    let api = Api::of(&mut host);
    assert_eq!(api.get("/v1/live").status, 200);
    assert!(api.get("/v1/ready").json().to_string().contains("a task is stopped"));
    host.call(&["query", "s", "k"]).exits(1).says(&["is stopped", "--accept-loss"]);
    host.stop();
    assert_counts(&cluster.all.consume(&output), 1, 15);

    let mut host = start(job, &cluster.all.address, &["--accept-loss"]);
    host.await_caught_up();
    host.stop();
    let _host = start(job, &cluster.all.address, &[]);
    cluster.all.produce(&input, [("k", "1")]);
    assert_counts(&cluster.all.await_messages(&output, 36), 1, 36);
}
