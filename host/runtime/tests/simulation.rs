//! Several hosts on the embedded log, stepped in an order that a seed picks, with crashes, lost
//! disks, expired sessions and deploys. The committed output must be that of a plain count.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use wasmill_engine::{LoadError, Loader, Program, Record, Records, Setup};
use wasmill_pipeline::{LogicSource, Pipeline, Topic, TopicRole};
use wasmill_runtime::embedded::{EmbeddedLog, Options};
use wasmill_runtime::log::{Partition, Subscription};
use wasmill_runtime::*;

const PIPELINE: &str = r#"
name = "sim"
commit_interval = "20ms"
[source.in]
key = "/user"
[step.totals]
op = "aggregate"
input = "in"
builtin = "sum"
config.field = "/one"
[sink.out]
input = "totals"
"#;
const PARTITIONS: u32 = 3;
const USERS: u32 = 7;

#[derive(Default)]
struct SimulatedClock(AtomicU64);

impl Clock for SimulatedClock {
    fn wall(&self) -> i64 {
        self.0.load(Ordering::Relaxed) as i64
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::Relaxed))
    }
}

struct NoPlugins;

impl Loader for NoPlugins {
    fn load(&self, _: &[u8], _: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        Err(LoadError::Logic("the simulation has built-ins only".into()))
    }
}

struct Process {
    job: Arc<Job>,
    host: Host,
    deploys: DeployFollower,
    workers: Vec<Worker>,
}

struct World {
    random: fastrand::Rng,
    log: EmbeddedLog,
    clock: Arc<SimulatedClock>,
    disks: Vec<Arc<MemoryStore>>,
    processes: Vec<Option<Process>>,
    /// Never dropped before the end: a killed process aborts nothing and leaves no group.
    killed: Vec<Process>,
    fed: u32,
}

impl World {
    fn new(seed: u64) -> World {
        let options = Options { keeps_changelogs: true, has_one_worker: false };
        let log = EmbeddedLog::open(Arc::new(MemoryStore::default()), options).unwrap();
        for (name, role) in [("in", TopicRole::Source), ("out", TopicRole::Sink)] {
            log.create(&Topic { name: name.into(), role, partitions: PARTITIONS }).unwrap();
        }
        World {
            random: fastrand::Rng::with_seed(seed),
            log,
            clock: Arc::default(),
            disks: (0..3).map(|_| Arc::default()).collect(),
            processes: (0..3).map(|_| None).collect(),
            killed: Vec::new(),
            fed: 0,
        }
    }

    fn start(&mut self, index: usize) {
        let pipeline = Pipeline::parse(PIPELINE, Path::new(""), &|_| None).unwrap();
        let parts = Parts {
            log: Arc::new(self.log.clone()),
            store: self.disks[index].clone(),
            clock: self.clock.clone(),
            loader: Arc::new(NoPlugins),
            host: format!("host{index}"),
            threads_max: 2,
            skips_removed_input: false,
            is_on_files: false,
        };
        let survey = Survey::take(pipeline.clone(), &parts.log, &parts.clock, false).unwrap();
        let job = Job::open(survey, parts).unwrap();
        for (number, step) in pipeline.steps.iter().enumerate() {
            let LogicSource::Builtin(name) = &step.logic else { unreachable!() };
            let candidate =
                Candidate::load(Code::Builtin(name.clone()), step.config.clone(), step, &NoPlugins);
            job.adopt(number, candidate.unwrap(), false).unwrap();
        }
        let workers = (0..job.workers()).map(|worker| Worker::new(job.clone(), worker)).collect();
        self.processes[index] = Some(Process {
            host: Host::join(job.clone()).unwrap(),
            deploys: DeployFollower::new(job.clone()),
            workers,
            job,
        });
    }

    fn step_one_thread(&mut self) {
        self.clock.0.fetch_add(self.random.u64(1..4), Ordering::Relaxed);
        let Some(process) = &mut self.processes[self.random.usize(..3)] else { return };
        match process.workers.get_mut(self.random.usize(..3)) {
            Some(worker) => worker.step(Duration::ZERO).unwrap(),
            None if self.random.bool() => process.deploys.step(),
            None => process.host.step(Duration::ZERO).unwrap(),
        };
    }

    fn feed(&mut self) {
        let value = format!(r#"{{"user":"u{}","one":1,"also":1}}"#, self.fed % USERS);
        let partition = Some(self.random.u32(..PARTITIONS));
        self.log
            .feed("in", &Record { partition, value: Some(value.as_bytes()), ..Record::default() })
            .unwrap();
        self.fed += 1;
    }

    fn disturb(&mut self) {
        let index = self.random.usize(..3);
        match (self.random.u8(..6), &self.processes[index]) {
            (0, _) => self.log.time_out_transactions(),
            // If it is alive, it is now a zombie until it next looks at the group.
            (1, _) => self.log.expel(&format!("host{index}")),
            (2, None) => self.disks[index] = Arc::default(),
            (_, None) => self.start(index),
            (2 | 3, Some(process)) => {
                let field = if self.random.bool() { "/one" } else { "/also" };
                process
                    .job
                    .deploy(0, None, Some(serde_json::json!({ "field": field })), Manner::Live)
                    .unwrap();
            }
            (_, Some(_)) => self.killed.extend(self.processes[index].take()),
        }
    }
}

#[test]
fn every_record_counts_once_whatever_happens() {
    for seed in 0..200 {
        let mut world = World::new(seed);
        world.start(0);
        for _ in 0..3000 {
            match world.random.u8(..100) {
                0 => world.disturb(),
                1..15 => world.feed(),
                _ => world.step_one_thread(),
            }
        }
        for index in 0..3 {
            if world.processes[index].is_none() {
                world.start(index);
            }
        }
        (0..3000).for_each(|_| world.step_one_thread());

        let mut reader = world.log.reader().unwrap();
        let subscribe = |index| Subscription {
            partition: Partition::new("out", index),
            offset: None,
            inbox: 0,
            topic: Default::default(),
        };
        reader.assign(&(0..PARTITIONS).map(subscribe).collect::<Vec<_>>()).unwrap();
        let mut output = [Records::default()];
        while reader.fill(&mut output, Duration::ZERO).unwrap() > 0 {}
        let mut counts = BTreeMap::new();
        for record in output[0].iter() {
            let count = counts.entry(record.key).or_insert(0);
            *count += 1;
            assert_eq!(
                str::from_utf8(record.value.unwrap()).unwrap(),
                count.to_string(),
                "seed {seed}"
            );
        }
        assert_eq!(output[0].len(), world.fed as usize, "seed {seed}");
    }
}
