//! What a host says while Kafka is away, and when a restart would help.

use super::*;
use crate::support::{Api, Host, Link, Proxy, Request};

#[test]
fn a_host_that_has_run_before_waits_for_kafka_and_says_so() {
    let (job, proxy) = (aggregating(COUNT, 1), Proxy::to(&broker().address));
    let start = || Host::spawn(&mut job.on(&proxy.address, "state"));
    start().await_ready();
    proxy.set(Link::Cut);
    let mut host = start();
    let api = Api::of(&mut host);
    let ready = api.get("/v1/ready");
    assert_eq!((api.get("/v1/live").status, ready.status), (200, 503));
    assert!(ready.text.contains("cannot reach a Kafka broker"), "{}", ready.text);
    proxy.set(Link::Sound);
    pay(&job, 0..2, 1);
    assert_counts(&broker().await_messages(&job.topic("out"), 2), 1, 2);
}

#[test]
fn settings_that_cannot_be_read_are_not_taken_for_kafkas_defaults() {
    let (job, proxy) = (aggregating(COUNT, 1), Proxy::to(&broker().address));
    job.start().stop();
    const REQUEST_TIMED_OUT: i16 = 7;
    (0..3).for_each(|_| proxy.plant(Request::DescribeConfigs, REQUEST_TIMED_OUT));
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    host.await_ready();
    host.stop().says(&["cannot look up topic", "Request timed out"]);
}

#[test]
fn liveness_fails_while_a_thread_is_stuck() {
    let job = aggregating("plugin = \"@tally\"\nlimits.time = '1m'", 1);
    let mut host = job.spawn("state", &["--stall-limit", "3s"]);
    host.await_ready();
    let api = Api::of(&mut host);
    host.until("it to be live", |_| (api.get("/v1/live").status == 200).then_some(()));
    broker().produce(&job.topic("in"), [("a", "\"loop\"")]);
    host.until("it to be stuck", |_| {
        let live = api.get("/v1/live");
        (live.status == 503 && live.text.contains("`worker-0` has been stuck")).then_some(())
    });
}
