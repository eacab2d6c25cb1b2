//! Three hosts on three brokers that fail. `./x faults` is the long run; the short one has each kind once.

use super::*;
use crate::support::{Link, Network, Proxy};
use fastrand::Rng;
use rdkafka::Offset;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

const PARTITIONS: i32 = 3;
const USERS: usize = 12;
const FAULT_SECONDS: std::ops::RangeInclusive<f64> = 5.0..=120.0;

/// Payments move to their user's partition, meet two kinds of table, and are counted.
const PIPELINE: &str = r#"
standbys = 1
threads = 1
commit_interval = "250ms"
[source.payments]
key = "/user"
[source.profiles]
kind = "table"
[source.plans]
kind = "global"
[step.known]
op = "join"
left = "payments"
right = "profiles"
builtin = "pair"
[step.planned]
op = "join"
left = "known"
right = "plans"
builtin = "pair"
[step.s]
op = "aggregate"
input = "planned"
builtin = "count"
[step.latest]
op = "aggregate"
input = "planned"
builtin = "max"
config.field = "/left/left/round"
[sink.counts]
input = "s"
[sink.rounds]
input = "latest"
"#;

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Roll,
    Freeze,
    FreezeAll,
    CutOff,
    NewAddresses,
    Elect,
    KillHostToo,
}

const FAULTS: [Fault; 8] = {
    use Fault::*;
    [Kill, Elect, Freeze, NewAddresses, KillHostToo, CutOff, Roll, FreezeAll]
};

struct Scene {
    job: Job,
    hosts: Vec<Host>,
    network: Network,
    /// At the addresses that the hosts are given, and at those that the brokers now advertise.
    bootstrap: [Proxy; 3],
    advertised: [Proxy; 3],
}

fn proxies(cluster: &Cluster, network: &Network) -> [Proxy; 3] {
    Cluster::NODES.map(|node| Proxy::within(network, &cluster.address(node)))
}

impl Scene {
    fn start_host(&self, number: usize) -> Host {
        let brokers = self.bootstrap.each_ref().map(|it| it.address.as_str()).join(",");
        Host::spawn(&mut self.job.on(&brokers, &format!("state{number}")))
    }

    fn suffer(&mut self, cluster: &Cluster, fault: Fault, node: usize, span: Duration) {
        let signal =
            |nodes: &[usize], name| assert!(nodes.iter().all(|&it| cluster.signal(it, name)));
        match fault {
            Fault::Kill | Fault::KillHostToo => {
                cluster.kill(node);
                if matches!(fault, Fault::KillHostToo) {
                    self.hosts.remove(node - 1);
                }
                sleep(span.min(Duration::from_secs(12)));
                if self.hosts.len() < 3 {
                    self.hosts.insert(node - 1, self.start_host(node - 1));
                }
                cluster.start_nodes(&[node]);
            }
            Fault::Roll => Cluster::NODES.into_iter().for_each(|node| {
                cluster.await_health();
                cluster.stop(node);
                cluster.start_nodes(&[node]);
            }),
            Fault::Freeze | Fault::FreezeAll => {
                let nodes =
                    if matches!(fault, Fault::Freeze) { &[node][..] } else { &Cluster::NODES };
                signal(nodes, "STOP");
                sleep(span);
                self.assert_live();
                signal(nodes, "CONT");
            }
            // From the hosts alone, so it stays a leader and a coordinator.
            Fault::CutOff => {
                let links = [&self.bootstrap[node - 1], &self.advertised[node - 1]];
                links.iter().for_each(|proxy| proxy.set(Link::Silent));
                sleep(span.min(Duration::from_secs(30)));
                links.iter().for_each(|proxy| proxy.set(Link::Sound));
            }
            Fault::NewAddresses => {
                let old = std::mem::replace(&mut self.advertised, proxies(cluster, &self.network));
                old.iter().for_each(|proxy| proxy.set(Link::Cut));
            }
            // It moves the leaders that earlier faults have displaced, and the coordinators with them.
            Fault::Elect => elect(cluster, "PREFERRED"),
        }
    }

    fn assert_live(&mut self) {
        for host in &mut self.hosts {
            assert!(!host.has_ended(), "a host has ended");
            assert_eq!(Api::of(host).get("/v1/live").status, 200);
        }
    }

    /// Until every user's payment of this round has come out.
    fn await_round(&mut self, cluster: &Cluster, round: u64) {
        eventually(
            || format!("round {round}"),
            || {
                assert!(!self.hosts.iter_mut().any(Host::has_ended), "a host has ended");
                sleep(Duration::from_millis(300));
                let latest = cluster.all.consume_from("rounds", Offset::OffsetTail(2000));
                let reached =
                    latest.iter().filter(|it| it.value_text().parse::<u64>().unwrap() >= round);
                let users: std::collections::BTreeSet<_> = reached.map(Message::key_text).collect();
                (users.len() == USERS).then_some(())
            },
        );
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        for (number, host) in self.hosts.iter_mut().enumerate().filter(|_| std::thread::panicking())
        {
            if !host.has_ended() {
                eprintln!("{}", host.call(&["status"]).stdout);
            }
            let log = host.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "the log of host {number} ends:\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

/// Pays for each user twice a second. A round that fails may be there in part, and the input decides.
fn pay_in_rounds(cluster: &Cluster, rounds: &AtomicU64, is_over: &AtomicBool) {
    let mut known: Option<BaseProducer> = None;
    while !is_over.load(Ordering::Relaxed) {
        let (producer, round) = (
            known.take().unwrap_or_else(|| cluster.all.producer()),
            rounds.fetch_add(1, Ordering::Relaxed),
        );
        for user in 0..USERS {
            let payment = format!(r#"{{"user":{user},"round":{round}}}"#);
            let partition = (user as u64 + round) as i32 % PARTITIONS;
            drop(
                producer.send(
                    BaseRecord::<str, _>::to("payments").partition(partition).payload(&payment),
                ),
            );
        }
        known = producer
            .flush(Duration::from_secs(3))
            .ok()
            .filter(|()| producer.client().fatal_error().is_none())
            .map(|()| producer);
        sleep(Duration::from_millis(500));
    }
}

#[test]
fn results_stay_exact_and_no_host_is_restarted() {
    let (count, mut random) = (
        setting("WASMILL_TEST_FAULTS", 0) as usize,
        Rng::with_seed(setting("WASMILL_TEST_SEED", 7)),
    );
    let (cluster, network) = (Cluster::start(), Network::default());
    for topic in ["payments", "profiles", "plans", "counts"] {
        cluster.create(topic, PARTITIONS);
    }
    cluster.create("rounds", 1);
    for table in ["profiles", "plans"] {
        cluster.all.produce(table, (0..USERS).map(|user| (user.to_string(), "1")));
    }
    let (bootstrap, advertised) = (proxies(&cluster, &network), proxies(&cluster, &network));
    let mut scene =
        Scene { job: Job::new(PIPELINE), hosts: Vec::new(), network, bootstrap, advertised };
    scene.hosts = (0..3).map(|number| scene.start_host(number)).collect();
    scene.hosts.iter_mut().for_each(|host| host.await_log("task(s) on"));

    let only = std::env::var("WASMILL_TEST_FAULT_KINDS").ok();
    let is_wanted = |fault: &Fault| {
        only.as_ref().is_none_or(|only| only.split(',').any(|it| it == format!("{fault:?}")))
    };
    let kinds: Vec<_> = FAULTS.into_iter().filter(is_wanted).collect();
    let (rounds, is_over, mut slowest) =
        (AtomicU64::new(0), AtomicBool::new(false), Duration::ZERO);
    std::thread::scope(|scope| {
        scope.spawn(|| pay_in_rounds(&cluster, &rounds, &is_over));
        let storm = scope.spawn(|| {
            for (number, &fault) in kinds.iter().cycle().take(count.max(kinds.len())).enumerate() {
                // Most lengths are around the clients' timeouts. A short run has one that is past them.
                let (shortest, longest) = FAULT_SECONDS.into_inner();
                let seconds = if count == 0 {
                    12.0
                } else {
                    shortest * (longest / shortest).powf(random.f64().powf(1.5))
                };
                let node = random.usize(1..=3);
                print!("{number}: {fault:?}, node {node}, {seconds:.0} s: ");
                scene.suffer(&cluster, fault, node, Duration::from_secs_f64(seconds));
                cluster.await_health();
                let healed_at = Instant::now();
                scene.await_round(&cluster, rounds.load(Ordering::Relaxed));
                println!("output caught up {:.1?} after the cluster was well", healed_at.elapsed());
                slowest = slowest.max(healed_at.elapsed());
                scene.assert_live();
            }
        });
        let outcome = storm.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });

    let mut paid = BTreeMap::<String, u64>::new();
    for payment in cluster.all.consume("payments") {
        *paid
            .entry(serde_json::from_str::<Value>(payment.value_text()).unwrap()["user"].to_string())
            .or_default() += 1;
    }
    let counts = cluster.all.await_messages("counts", paid.values().sum::<u64>() as usize);
    for (user, &payments) in &paid {
        let own: Vec<_> = counts.iter().filter(|it| it.key_text() == user).cloned().collect();
        assert_counts(&own, 1, payments);
    }
    println!(
        "{} payments were each counted once; the slowest recovery took {slowest:.1?}",
        counts.len()
    );
}
