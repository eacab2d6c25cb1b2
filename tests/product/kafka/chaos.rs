//! Three hosts under random faults. `WASMILL_TEST_FAULTS=100` makes this the long run; the short one
//! has each kind once.

use super::disks::corrupt;
use super::*;
use crate::support::{Broker, Host, Link, Proxy, eventually, limited, plugin};
use fastrand::Rng;
use serde_json::Value;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

const PARTITIONS: i32 = 12;
const USERS: i64 = 60;
/// Recent: a restarted broker forgets a producer whose timestamps are a day old, and takes its retry as new.
static START: LazyLock<i64> = LazyLock::new(|| (jiff::Timestamp::now().as_second() - 3600) * 1000);
const PAST_A_SESSION: Duration = Duration::from_millis(7500);

/// Payments move to their user's partition, meet the user's profile, and are totalled and windowed.
const PIPELINE: &str = r#"
standbys = 1
threads = 2
[kafka]
"session.timeout.ms" = 6000
[source.payments]
key = "/user"
quiet = "1d"
[source.profiles]
kind = "table"
[step.known]
op = "join"
left = "payments"
right = "profiles"
builtin = "pair"
[step.s]
op = "aggregate"
input = "known"
plugin = "@total"
config.field = "/right"
[step.seconds]
op = "aggregate"
input = "known"
builtin = "count"
window = { type = "tumbling", size = "1s", retain = "0s", grace = "0s" }
emit = "close"
[sink.totals]
input = "s"
[sink.seconds]
input = "seconds"
"#;

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Cut,
    LoseAnswers,
    Delay,
    Terminate,
    DeleteState,
    StaleState,
    FullDisk,
    Corrupt,
    RestartBroker,
}

const FAULTS: [Fault; 11] = {
    use Fault::*;
    [
        Kill,
        Freeze,
        Cut,
        LoseAnswers,
        Delay,
        Terminate,
        DeleteState,
        StaleState,
        FullDisk,
        Corrupt,
        RestartBroker,
    ]
};

struct Machine<'a> {
    job: &'a Job,
    state_dir: String,
    proxy: Proxy,
    host: Option<Host>,
}

impl Machine<'_> {
    fn command(&self) -> std::process::Command {
        self.job.on(&self.proxy.address, &self.state_dir)
    }

    /// As a supervisor does. Only a disk, or a broker that is away at its start, may end a host.
    fn supervise(&mut self) -> &mut Host {
        if let Some(host) = self.host.take_if(Host::has_ended) {
            let outcome = host.wait().exits(1);
            let is_excused = outcome.stderr.contains("error: the store in")
                || !outcome.stderr.contains("listening on");
            assert!(is_excused, "{}", outcome.stderr);
        }
        let mut command = self.command();
        self.host.get_or_insert_with(|| Host::spawn(&mut command))
    }

    fn await_running(&mut self) {
        let log = std::cell::RefCell::new(String::new());
        eventually(
            || format!("a host to start; its log:\n{}", log.borrow()),
            || {
                let host = self.supervise();
                log.replace(host.log());
                (log.borrow().contains("task(s) on") && !host.has_ended()).then_some(())
            },
        );
    }

    fn link_for(&self, link: Link, span: Duration) {
        self.proxy.set(link);
        sleep(span);
        self.proxy.set(Link::Sound);
    }

    fn suffer(&mut self, (fault, is_long): (Fault, bool), broker: &Broker, random: &mut Rng) {
        let (path, backup) =
            (self.job.path(&self.state_dir), self.job.path(&format!("{}.old", self.state_dir)));
        let span =
            if is_long { PAST_A_SESSION } else { Duration::from_millis(random.u64(200..2000)) };
        match fault {
            Fault::Freeze => {
                self.supervise().signal("STOP");
                sleep(PAST_A_SESSION);
                self.supervise().signal("CONT");
            }
            Fault::Cut => self.link_for(Link::Cut, span),
            Fault::LoseAnswers => self.link_for(Link::LosingAnswers, span),
            Fault::Delay => {
                self.link_for(Link::Delayed(Duration::from_millis(random.u64(50..1500))), span)
            }
            Fault::RestartBroker => broker.restart(),
            Fault::Terminate => self.host.take().into_iter().for_each(|host| {
                host.signal("TERM");
                host.wait();
            }),
            _ => self.host = None,
        }
        match fault {
            Fault::Kill if !backup.exists() => copy(&path, &backup),
            Fault::StaleState => {
                if !backup.exists() {
                    copy(&path, &backup);
                    self.await_running();
                    sleep(Duration::from_secs(3));
                    self.host = None;
                }
                std::fs::remove_dir_all(&path).and_then(|()| std::fs::rename(backup, path)).unwrap()
            }
            Fault::DeleteState => std::fs::remove_dir_all(path).unwrap(),
            Fault::Corrupt => corrupt(&path, [".sst", ".log", "MANIFEST"][random.usize(..3)]),
            Fault::FullDisk => {
                self.host = Some(Host::spawn(&mut limited("-f 100", &self.command())))
            }
            _ => {}
        }
    }

    /// A fault may keep it from landing, or from being answered.
    fn swap(&mut self, name: &str) {
        let url = self
            .supervise()
            .log()
            .split_once("listening on ")
            .and_then(|(_, rest)| Some(rest.lines().next()?.to_owned()));
        let mut command = crate::support::wasmill();
        command.args(["deploy", "s"]).arg(plugin(name));
        if let Some(url) = url {
            std::thread::spawn(move || crate::support::run(command.args(["--host", &url]), ""));
        }
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        if let Some(host) = self.host.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("the log of the host on {}:\n{}", self.state_dir, host.log());
        }
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(
        std::process::Command::new("cp").arg("-R").args([from, to]).status().unwrap().success()
    );
}

/// One payment for each user, a tenth of a second after the last round.
fn round(broker: &Broker, number: i64) {
    let payment = |user: i64| {
        (
            ((user + number) % i64::from(PARTITIONS)) as i32,
            String::new(),
            format!(r#"{{"user":{user}}}"#),
            *START + number * 100,
        )
    };
    broker.place("payments", (0..USERS).map(payment));
}

#[test]
fn three_hosts_under_random_faults_lose_no_record_and_double_none() {
    let (faults, mut random) = (
        setting("WASMILL_TEST_FAULTS", 11) as usize,
        Rng::with_seed(setting("WASMILL_TEST_SEED", 7)),
    );
    let (broker, job, is_over) = (Broker::start(), Job::new(PIPELINE), AtomicBool::new(false));
    for topic in ["payments", "profiles", "totals", "seconds"] {
        broker.create(topic, PARTITIONS, FOR_EVER);
    }
    let profile = |user: String| {
        (
            wasmill_formats::partition_of(user.as_bytes(), PARTITIONS as u32) as i32,
            user,
            "1".into(),
            1,
        )
    };
    broker.place("profiles", (0..USERS).map(|user| profile(user.to_string())));
    let mut machines = [0, 1, 2].map(|n| Machine {
        job: &job,
        state_dir: format!("state{n}"),
        proxy: Proxy::to(&broker.address),
        host: None,
    });
    machines.iter_mut().for_each(Machine::await_running);
    let only = std::env::var("WASMILL_TEST_FAULT_KINDS").ok();
    let is_wanted =
        |fault: &Fault| only.as_ref().is_none_or(|only| only.contains(&format!("{fault:?}")));
    // A bad link outlasts a session every other time.
    let each_kind = |is_long| FAULTS.into_iter().filter(is_wanted).map(move |it| (it, is_long));
    let mut schedule: Vec<_> =
        each_kind(true).chain(each_kind(false)).cycle().take(faults).collect();
    random.shuffle(&mut schedule);

    let rounds = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let numbers = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
            numbers
                .inspect(|&number| {
                    round(&broker, number);
                    sleep(Duration::from_millis(100));
                })
                .count() as i64
        });
        let storm = scope.spawn(|| {
            for (number, fault) in schedule.into_iter().enumerate() {
                let victim = random.usize(..3);
                println!("{number}: {fault:?} on {victim}");
                machines[random.usize(..3)].swap(["total-v2", "total"][number % 2]);
                sleep(Duration::from_millis(random.u64(0..1500)));
                machines[victim].suffer(fault, &broker, &mut random);
                machines.iter_mut().for_each(Machine::await_running);
            }
        });
        let outcome = storm.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.and(load.join()).unwrap()
    });

    round(&broker, rounds + 20);
    let (records, windows) =
        (((rounds + 1) * USERS) as usize, ((rounds + 9) / 10 * USERS) as usize);
    assert_eq!(broker.consume("payments").len(), records, "the input itself is wrong");
    let logs = std::cell::RefCell::new(String::new());
    let [totals, seconds] = eventually(
        || format!("all output; the hosts' logs:\n{}", logs.borrow()),
        || {
            *logs.borrow_mut() =
                machines.iter_mut().map(|machine| machine.supervise().log() + "\n").collect();
            Some(["totals", "seconds"].map(|topic| broker.consume(topic)))
                .filter(|[totals, seconds]| totals.len() >= records && seconds.len() >= windows)
        },
    );
    let json = |message: &Message| serde_json::from_str::<Value>(message.value_text()).unwrap();
    assert!(totals.iter().any(|message| json(message).is_object()), "no swap took effect");
    let plain = |message: &Message| {
        let value = json(message);
        Message {
            value: Some(value.get("total").unwrap_or(&value).to_string().into()),
            ..message.clone()
        }
    };
    assert_counts(&totals.iter().map(plain).collect::<Vec<_>>(), USERS as usize, rounds as u64 + 1);
    let closed: BTreeMap<_, _> = seconds
        .iter()
        .map(|it| {
            ((it.key_text(), json(it)["start"].as_i64().unwrap()), json(it)["value"].as_i64())
        })
        .collect();
    assert_eq!((seconds.len(), closed.len()), (windows, windows));
    assert!(
        closed
            .iter()
            .all(|((_, start), count)| *count == Some((rounds - (start - *START) / 100).min(10)))
    );
    println!("{records} records, {windows} windows");
}
