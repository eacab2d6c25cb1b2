//! Runs pipelines inside the test process, where it can choose every cut and every restart.

use crate::support::Job as Folder;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_engine::*;
use wasmill_formats::headers;
use wasmill_pipeline::{LogicSource, Partitioning, PhysicalPlan, Pipeline, Step, Topic, TopicRole};
use wasmill_runtime::log::{Fetch, Partition};
use wasmill_runtime::*;
use wasmill_sandbox::Sandbox;
use wasmill_store::RocksStore;

const WALL: i64 = 1 << 40;

/// Source, key, value and time.
pub type Input = (usize, Option<String>, Option<String>, i64);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Emission {
    #[serde(default)]
    pub topic: String,
    pub key: Option<String>,
    pub window: Option<[i64; 2]>,
    pub value: Option<String>,
    pub time: i64,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub output: Vec<Emission>,
    pub state: Entries,
    pub paused_at: Option<i64>,
}

pub struct Rig {
    topology: Arc<Topology>,
    programs: Vec<Arc<dyn Program>>,
    store: Arc<RocksStore>,
    _folder: Folder,
}

/// Compiles each plugin once for each way in which it is set up.
struct CachingLoader;

impl Loader for CachingLoader {
    fn load(&self, component: &[u8], setup: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        static PROGRAMS: LazyLock<Mutex<BTreeMap<String, Arc<dyn Program>>>> =
            LazyLock::new(Mutex::default);
        let name = format!("{setup:?} {}", component.len());
        let load = || Sandbox::new().unwrap().load(component, setup).unwrap();
        Ok(PROGRAMS.lock().unwrap().entry(name).or_insert_with(load).clone())
    }
}

struct StoppedClock;

impl Clock for StoppedClock {
    fn wall(&self) -> i64 {
        WALL
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

/// One of the plan's stores, under a prefix of one byte.
struct StorePartition(Arc<RocksStore>, u8);

impl Committed for StorePartition {
    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        unreachable!("only a shadow takes one")
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(&[&[self.1], key].concat())
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        let entries =
            self.0.scan(&[&[self.1], start].concat(), &[&[self.1], end].concat(), limit)?;
        Ok(entries.into_iter().map(|(key, value)| (key[1..].to_vec(), value)).collect())
    }
}

/// A join's clocks have the time of the last row that it has spilled.
fn without_spills(value: Vec<u8>) -> Vec<u8> {
    match serde_json::from_slice::<serde_json::Value>(&value[5..]) {
        Ok(mut clocks) if clocks["time"]["seen"].as_i64() >= Some(0) => {
            clocks["time"]["stored_until"].take();
            clocks.to_string().into()
        }
        _ => value,
    }
}

fn candidate(step: &Step) -> Candidate {
    let code = match &step.logic {
        LogicSource::Builtin(name) => Code::Builtin(name.clone()),
        LogicSource::Plugin(path) => {
            Code::Component { name: String::new(), bytes: std::fs::read(path).unwrap() }
        }
    };
    Candidate::load(code, step.config.clone(), step, &CachingLoader).unwrap()
}

fn record((_, key, value, time): &Input) -> Record<'_> {
    let (key, value) = (key.as_deref().map(str::as_bytes), value.as_deref().map(str::as_bytes));
    Record { time: *time, key, value, ..Record::default() }
}

/// A windowed sink must say `window = "headers"`.
fn emission(topic: &str, record: Record) -> Emission {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let header =
        |name| text(headers::iter(record.headers).find(|header| header.0 == name)?.1?).parse().ok();
    let [start, end] = WINDOW_HEADERS.map(header);
    let (key, value, window) =
        (record.key.map(text), record.value.map(text), start.zip(end).map(Into::into));
    Emission {
        topic: topic.rsplit('-').next().unwrap().to_owned(),
        key,
        window,
        value,
        time: record.time,
    }
}

impl Rig {
    pub fn new(body: &str) -> Rig {
        let folder = Folder::new(body);
        let path = folder.path("pipeline.toml");
        let text = std::fs::read_to_string(&path).unwrap();
        let mut pipeline = Pipeline::parse(&text, &path, &|_| None)
            .unwrap_or_else(|error| panic!("{}", error.render(&text, &path)));
        pipeline.input_order = wasmill_pipeline::InputOrder::ByLine;
        let programs = pipeline.steps.iter().map(|step| candidate(step).program).collect();
        let plan = PhysicalPlan::new(&pipeline, Partitioning::Single);
        let topology = Arc::new(Topology::without_broker(pipeline, plan, 1000));
        let store = Arc::new(RocksStore::open(&folder.path("state"), 16 << 20).unwrap());
        Rig { topology, programs, store, _folder: folder }
    }

    /// Runs the one task. It commits after every `commit_every` batches, and then may store, evict or start afresh.
    pub fn run(&self, input: &[Input], batch_rows: usize, commit_every: usize) -> Outcome {
        let stored = || self.store.scan(&[], &[u8::MAX], usize::MAX).unwrap();
        let mut wipe = WriteBatch::default();
        stored().iter().for_each(|(key, _)| wipe.set(&[key], None));
        self.store.write(&wipe).unwrap();
        let mut records = Records::default();
        for (input, offset) in input.iter().zip(0..) {
            records.push(Record {
                topic: self.topology.plan.source_topics[input.0],
                offset,
                ..record(input)
            });
        }
        let mut running: Vec<_> =
            self.programs.iter().map(|program| Running::new(1, &**program, true)).collect();
        let partition = |(StoreRef::Store(store) | StoreRef::Global(store))| {
            Arc::new(StorePartition(self.store.clone(), store as u8)) as _
        };
        let open = || Task::open(self.topology.clone(), 0, 0, partition).unwrap();
        let (mut task, mut output, mut next, mut batches) = (open(), Vec::new(), 0, 0);
        let mut write_behind = WriteBatch::default();
        let is_over = |task: &Task, next| {
            task.paused().is_some() || (next == records.len() && !task.is_behind())
        };
        while !is_over(&task, next) {
            next = task
                .process(&records, next..records.len().min(next + batch_rows), &mut running, WALL)
                .unwrap();
            batches += 1;
            if is_over(&task, next) || batches % commit_every == 0 {
                self.commit(&mut task, &mut running, &mut output, &mut write_behind);
                let turn = batches / commit_every % 7;
                let was_over = is_over(&task, next);
                if turn % 2 == 1 && !was_over {
                    continue;
                }
                self.store.write(&std::mem::take(&mut write_behind)).unwrap();
                let mut stored = task.mark_stored();
                match turn {
                    2 if !was_over => task = open(),
                    4 => {}
                    _ => stored.evict(),
                }
            }
        }
        let paused_at = task.paused().map(|fault| fault.origin.as_ref().unwrap().offset);
        // When an expiry is next looked at depends on the commits, and no result on that. So does
        // which rows or windows share a pack, how often a window has been in one, and what has been spilled.
        let state = stored()
            .into_iter()
            .filter(|(key, _)| !matches!(key[1..], [b'q', 3..=5 | 7.., ..] | [b'j', ..]))
            .filter(|(key, _)| !(key[1..].starts_with(b"s") && key.len() == 19))
            .map(|(key, value)| (key, without_spills([&[1], &value[1..]].concat())))
            .collect();
        Outcome { output, state, paused_at }
    }

    fn commit(
        &self,
        task: &mut Task,
        running: &mut [Running],
        output: &mut Vec<Emission>,
        batch: &mut WriteBatch,
    ) {
        let prepared = task.prepare_commit(running, WALL).unwrap();
        output.extend(
            task.outbox()
                .iter()
                .map(|record| emission(&self.topology.plan.topic(record.topic).name, record)),
        );
        task.outbox().clear();
        for (store, state) in task.states() {
            state.changes().for_each(|change| batch.apply(&[store as u8], change));
        }
        task.mark_committed(Some(prepared));
    }

    /// Runs the whole runtime on the embedded log, and gives what reaches the sink `out`. With
    /// `restarts`, it stops after each record, and starts again with the store that this returns.
    pub fn run_job(
        &self,
        input: &[Input],
        restarts: Option<fn(Arc<MemoryStore>) -> Arc<MemoryStore>>,
    ) -> Vec<Emission> {
        let pipeline = &self.topology.pipeline;
        let options =
            Options { keeps_input: false, keeps_changelogs: true, is_lasting: false, is_fed: true };
        let log = EmbeddedLog::open(Arc::new(MemoryStore::default()), options).unwrap();
        let sources = pipeline.sources.iter().map(|source| (&*source.topic, TopicRole::Source));
        for (name, role) in sources.chain([("out", TopicRole::Sink)]) {
            log.create(&Topic { name: name.into(), role, partitions: 1 }).unwrap();
        }
        let mut store = Arc::new(MemoryStore::default());
        for part in input.chunks(restarts.map_or(input.len(), |_| 1)) {
            let parts = Parts {
                log: Arc::new(log.clone()),
                store: store.clone(),
                clock: Arc::new(StoppedClock),
                loader: Arc::new(CachingLoader),
                host: "host".into(),
                threads_max: 1,
                skips_removed_input: false,
                accepts_loss: false,
                cluster: None,
            };
            let job = Job::open(
                TopicValidation::run(pipeline.clone(), &parts.log, &parts.clock, true).unwrap(),
                parts,
            )
            .unwrap();
            pipeline.steps.iter().enumerate().for_each(|(index, step)| {
                job.deploys().adopt(index, candidate(step), false).unwrap()
            });
            let mut driver = Driver::start(job.clone()).unwrap();
            while !job.is_ready() {
                driver.step().unwrap();
            }
            for input in part {
                log.feed(&pipeline.sources[input.0].topic, &record(input)).unwrap();
                while driver.work().unwrap() {}
            }
            driver.commit().unwrap();
            assert_eq!(driver.paused(), None);
            store = restarts.map_or(store.clone(), |next| next(store));
        }
        let (mut reader, mut output) = (log.reader().unwrap(), [Records::default()]);
        reader
            .assign(&[Fetch {
                partition: Partition::new("out", 0),
                offset: None,
                epoch: None,
                inbox: 0,
                topic: Default::default(),
            }])
            .unwrap();
        while reader.fill(&mut output, Duration::ZERO).unwrap() > 0 {}
        output[0].iter().map(|record| emission("out", record)).collect()
    }
}
