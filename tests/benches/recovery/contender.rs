//! The same job on Wasmill and on Kafka Streams: a count for each key, exactly once, on one thread.

use crate::support::{FOR_EVER, Job, broker, root, run};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use std::process::Command;
use std::time::{Duration, Instant};

pub const PARTITIONS: i32 = 4;
pub const SESSION_MILLIS: u32 = 6000;

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Wasmill,
    /// With its transactional stores, which spare it a full restore after a crash, or without.
    KafkaStreams {
        keeps_state: bool,
    },
}

pub struct Contender {
    pub job: Job,
    pub engine: Engine,
    output: BaseConsumer,
    pub probes: u64,
}

impl Contender {
    pub fn new(engine: Engine) -> Contender {
        let job = Job::new(&format!(
            "threads = 1\nstandbys = 1\n[kafka]\n'session.timeout.ms' = {SESSION_MILLIS}\n[source.in]\ntopic = 'NAME-in'\n\
             [step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'commit'\n[sink.NAME-out]\ninput = 's'"
        ));
        ["in", "out"]
            .into_iter()
            .for_each(|suffix| broker().create(&job.topic(suffix), PARTITIONS, FOR_EVER));
        if engine != Engine::Wasmill {
            let source = root().join("tests/benches/recovery/Counter.java");
            run(
                Command::new("javac")
                    .args(["-cp", &class_path(), "-d"])
                    .arg(job.path(""))
                    .arg(source),
                "",
            )
            .succeeds();
        }
        let output = broker().client(&[
            ("group.id", "bench"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ]);
        Contender { job, engine, output, probes: 0 }
    }

    pub fn command(&self, state_dir: &str) -> Command {
        let Engine::KafkaStreams { keeps_state } = self.engine else {
            return self.job.on(&broker().address, state_dir);
        };
        let settings = [
            format!("application.id={}", self.job.name),
            format!("bootstrap.servers={}", broker().address),
            format!("state.dir={}", self.job.path(state_dir).display()),
            format!("main.consumer.group.instance.id={state_dir}"),
            format!("main.consumer.session.timeout.ms={SESSION_MILLIS}"),
            "main.consumer.heartbeat.interval.ms=500".into(),
            format!("enable.transactional.statestores={keeps_state}"),
        ];
        let mut java = Command::new("java");
        java.args([
            "-XX:+UseParallelGC",
            "-Xms1g",
            "-cp",
            &format!("{}:{}", class_path(), self.job.path("").display()),
            "Counter",
        ]);
        java.args([self.job.topic("in"), self.job.topic("out")]).args(settings);
        java
    }

    /// Adds keys up to this many, and waits until all are counted.
    pub fn fill(&mut self, keys: std::ops::Range<usize>) {
        broker().produce(&self.job.topic("in"), keys.map(record));
        self.seconds_to_output(|| {}, || {});
    }

    /// From the event until every partition has committed the right count for a record sent after it.
    pub fn seconds_to_output(&mut self, prelude: impl FnOnce(), event: impl FnOnce()) -> f64 {
        let (mut list, out) = (TopicPartitionList::new(), self.job.topic("out"));
        for (partition, (_, end)) in (0..).zip(broker().bounds(&out)) {
            list.add_partition_offset(&out, partition, Offset::Offset(end)).unwrap();
        }
        self.output.assign(&list).unwrap();
        self.probes += 1;
        prelude();
        let began = Instant::now();
        event();
        let probe = |partition: i32| {
            let is_at_home = |key: &String| {
                wasmill_formats::partition_of(key.as_bytes(), PARTITIONS as u32) == partition as u32
            };
            let key = (0..).map(|n| format!("probe-{n}")).find(is_at_home).unwrap();
            (partition, key, "1".into(), 1)
        };
        broker().place(&self.job.topic("in"), (0..PARTITIONS).map(probe));
        for _ in 0..PARTITIONS {
            let mut messages = std::iter::repeat_with(|| {
                self.output.poll(Duration::from_secs(300)).unwrap().unwrap()
            });
            let probe =
                messages.find(|message| message.key().unwrap().starts_with(b"probe")).unwrap();
            assert_eq!(probe.payload(), Some(self.probes.to_string().as_bytes()));
        }
        let seconds = began.elapsed().as_secs_f64();
        self.output.unassign().unwrap();
        seconds
    }
}

pub fn record(key: usize) -> (String, &'static str) {
    (format!("user-{:08x}", (key as u32).wrapping_mul(0x9e37_79b1)), "1")
}

fn class_path() -> String {
    format!(
        "{}/*",
        std::env::var("WASMILL_ORACLE_JARS").expect("./x bench fetches the jars and sets this")
    )
}
