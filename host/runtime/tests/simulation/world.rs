//! Machines, and the processes on them. Nothing runs but what the world steps.

use crate::edits::File;
use crate::faults::{Fate, Flaky};
use crate::logic::Counters;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;
use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_pipeline::{LogicSource, Pipeline, Topic, TopicRole};
use wasmill_runtime::*;

/// Long enough for the others to go through a few rebalances.
const STALL_MILLIS_MAX: usize = 4000;

#[derive(Default)]
pub struct SimulatedClock {
    pub millis: AtomicU64,
    pub days_skipped: AtomicU64,
}

impl Clock for SimulatedClock {
    fn wall(&self) -> i64 {
        (self.millis.load(Ordering::Relaxed)
            + self.days_skipped.load(Ordering::Relaxed) * 86_400_000) as i64
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.millis.load(Ordering::Relaxed))
    }
}

#[derive(Default)]
pub struct Machine {
    /// It goes with the disk.
    pub host: String,
    pub disk: Arc<MemoryStore>,
    pub process: Option<Arc<Process>>,
    pub is_starting: bool,
}

enum Thread {
    Service(wasmill_runtime::Service),
    Host(Box<Host>),
    Worker(Box<Worker>),
    Deploys(DeployFollower),
}

struct Slot {
    thread: Mutex<Option<Thread>>,
    /// Those that move records and tasks get most of the turns.
    is_busy: bool,
    /// It gets no turn until then.
    stalls_until: AtomicU64,
}

pub struct Process {
    first_job: Arc<Job>,
    pub fate: Arc<Fate>,
    /// While it is set, no deployed version loads.
    pub is_compiling: AtomicBool,
    /// An edit may add to them.
    threads: Mutex<Vec<Arc<Slot>>>,
    pub coordinator: usize,
    /// Calls that are frozen midway, and whether each is a worker's. Others may hold any lock.
    frozen: Mutex<Vec<bool>>,
}

impl Process {
    pub fn job(&self) -> Arc<Job> {
        self.first_job.latest()
    }

    fn add(&self, threads: impl IntoIterator<Item = Thread>) {
        for thread in threads {
            let is_busy = match &thread {
                Thread::Service(service) => {
                    ["restores", "planning", "key order"].contains(&service.name())
                }
                Thread::Host(_) | Thread::Worker(_) => true,
                Thread::Deploys(_) => false,
            };
            let slot = Slot { thread: Some(thread).into(), is_busy, stalls_until: 0.into() };
            self.threads.lock().push(slot.into());
        }
    }

    fn slots(&self) -> Vec<Arc<Slot>> {
        self.threads.lock().clone()
    }

    /// As a request to its API.
    pub fn serve<T>(&self, request: impl FnOnce(&Job) -> Result<T>) -> Result<T> {
        if self.fate.is_dead() || !self.frozen.lock().is_empty() {
            return Err(Error::retry("no answer"));
        }
        self.frozen.lock().push(false);
        let outcome = request(&self.job());
        self.frozen.lock().pop();
        if self.fate.is_dead() { Err(Error::retry("the answer broke off")) } else { outcome }
    }

    pub fn stall(&self, thread: usize, millis: u64) {
        self.threads.lock()[thread].stalls_until.store(self.now() + millis, Ordering::Relaxed);
    }

    fn now(&self) -> u64 {
        self.fate.world.upgrade().unwrap().clock.millis.load(Ordering::Relaxed)
    }

    fn step(&self, index: usize) {
        let own = self.threads.lock()[index].clone();
        if self.now() < own.stalls_until.load(Ordering::Relaxed) {
            return;
        }
        let slot = own.thread.try_lock().filter(|_| !self.frozen.lock().contains(&false));
        let Some(mut slot) = slot else { return };
        let Some(thread) = &mut *slot else { return };
        self.frozen.lock().push(matches!(thread, Thread::Worker(_)));
        let outcome = match thread {
            Thread::Host(host) => {
                let outcome = host.step(Duration::ZERO);
                let (services, job, workers) = host.take_newcomers();
                self.add(services.into_iter().map(Thread::Service).chain(workers_of(job, workers)));
                outcome
            }
            Thread::Service(service) => service.step(Duration::ZERO),
            Thread::Worker(worker) => worker.step(Duration::ZERO),
            Thread::Deploys(_) if self.is_compiling.load(Ordering::Relaxed) => Ok(Activity::Idle),
            Thread::Deploys(deploys) => Ok(deploys.step()),
        };
        self.frozen.lock().pop();
        if !self.fate.is_dead() && outcome.unwrap() == Activity::Stopped {
            *slot = None;
        }
    }

    fn has_ended(&self) -> bool {
        self.fate.is_dead()
            || self
                .threads
                .lock()
                .iter()
                .all(|slot| slot.thread.try_lock().is_some_and(|slot| slot.is_none()))
    }
}

pub struct World {
    pub random: Mutex<Rng>,
    pub log: EmbeddedLog,
    pub clock: Arc<SimulatedClock>,
    pub machines: Vec<Mutex<Machine>>,
    pub files: Vec<Arc<File>>,
    /// One call in about so many meets each misfortune. At 0, none does.
    pub calls_per_misfortune: AtomicU32,
    /// What goes on while a process is frozen.
    pub meanwhile: Mutex<Option<Arc<Meanwhile>>>,
    /// By generation.
    pub pipelines_run: Mutex<BTreeMap<i32, usize>>,
    pub graveyard: Mutex<Vec<Box<dyn Any + Send>>>,
}

type Meanwhile = dyn Fn(&str) + Send + Sync;

struct Network(Weak<World>);

impl Peers for Network {
    fn ask(&self, questions: &[(Contact, Question)]) -> Vec<Result<Value>> {
        let world = self.0.upgrade().unwrap();
        let ask = |(contact, question): &(Contact, Question)| {
            let process =
                world.processes().into_iter().find(|process| process.fate.host == contact.url);
            process
                .ok_or_else(|| Error::retry("connection refused"))?
                .serve(|job| job.answer(question))
        };
        questions.iter().map(ask).collect()
    }
}

impl World {
    pub fn new(seed: u64, machines: usize, partitions: u32, texts: &[String]) -> Arc<World> {
        let options =
            Options { keeps_changelogs: true, keeps_input: true, is_lasting: false, is_fed: false };
        let log = EmbeddedLog::open(Arc::new(MemoryStore::default()), options).unwrap();
        let parse = |text: &String| Pipeline::parse(text, Path::new(""), &|_| None).unwrap();
        let pipelines: Vec<_> = texts.iter().map(parse).collect();
        let file = |(text, pipeline): (&String, &Pipeline)| File {
            text: text.clone(),
            pipeline: pipeline.clone(),
        };
        let files = texts.iter().zip(&pipelines).map(file).map(Arc::new).collect();
        for pipeline in &pipelines {
            let sources = pipeline.sources.iter().map(|source| (&source.topic, TopicRole::Source));
            for (name, role) in
                sources.chain(pipeline.sink_topics().map(|topic| (topic, TopicRole::Sink)))
            {
                log.create(&Topic { name: name.clone(), role, partitions }).unwrap();
            }
        }
        let machine =
            |index| Mutex::new(Machine { host: format!("host{index}"), ..Machine::default() });
        Arc::new(World {
            random: Mutex::new(Rng::with_seed(seed)),
            log,
            clock: Arc::default(),
            machines: (0..machines).map(machine).collect(),
            files,
            calls_per_misfortune: AtomicU32::new(0),
            meanwhile: Mutex::default(),
            pipelines_run: Mutex::default(),
            graveyard: Mutex::default(),
        })
    }

    pub fn below(&self, end: usize) -> usize {
        self.random.lock().usize(..end)
    }

    pub fn misfortune(&self) -> usize {
        match self.calls_per_misfortune.load(Ordering::Relaxed) {
            0 => usize::MAX,
            calls => self.below(calls as usize),
        }
    }

    pub fn freeze(&self, host: &str) {
        let meanwhile = self.meanwhile.lock().clone();
        meanwhile.iter().for_each(|meanwhile| meanwhile(host));
    }

    pub fn process(&self, machine: usize) -> Option<Arc<Process>> {
        let mut machine = self.machines[machine].lock();
        machine.process.take_if(|process| process.has_ended());
        machine.process.clone()
    }

    pub fn processes(&self) -> Vec<Arc<Process>> {
        (0..self.machines.len()).filter_map(|machine| self.process(machine)).collect()
    }

    pub fn is_off(&self, machine: usize) -> bool {
        self.process(machine).is_none() && !self.machines[machine].lock().is_starting
    }

    pub fn kill(&self, machine: usize) {
        self.process(machine)
            .inspect(|process| process.fate.is_dead.store(true, Ordering::Relaxed));
    }

    /// What a new process has of the world.
    pub fn parts(self: &Arc<Self>, machine: &Machine, pipeline: usize) -> (Parts, Arc<Fate>) {
        let (host, world) = (machine.host.clone(), Arc::downgrade(self));
        let fate = Arc::new(Fate {
            world: world.clone(),
            host: host.clone(),
            pipeline,
            is_dead: false.into(),
        });
        let parts = Parts {
            log: Arc::new(log::Aliased(Arc::new(Flaky(self.log.clone(), fate.clone())))),
            store: Arc::new(Flaky(machine.disk.clone(), fate.clone())),
            clock: self.clock.clone(),
            loader: Arc::new(Counters),
            cluster: Some(Cluster {
                file: self.files[pipeline].clone(),
                archive: None,
                scratch: Arc::new(crate::savepoints::MemoryArchive::default()),
                contact: Contact { url: host.clone(), secret: String::new() },
                peers: Arc::new(Network(world)),
                keeps_unused: Duration::from_secs([0, 2, 600][self.below(3)]),
            }),
            host,
            threads_max: 1,
            skips_removed_input: false,
            accepts_loss: false,
        };
        (parts, fate)
    }

    /// A start that meets an error ends there, as the binary's does.
    pub fn start(self: &Arc<Self>, index: usize, pipeline: usize, threads_max: usize) {
        let mut machine = self.machines[index].lock();
        let (parts, fate) = self.parts(&machine, pipeline);
        let parts = Parts { threads_max, ..parts };
        machine.is_starting = true;
        drop(machine);
        let started = launch(&self.files[pipeline], parts, &fate);
        assert!(
            fate.is_dead()
                || started.as_ref().err().is_none_or(|error| matches!(
                    error.kind,
                    ErrorKind::Retry | ErrorKind::Restart
                )),
            "{:?}",
            started.err()
        );
        let mut machine = self.machines[index].lock();
        (machine.process, machine.is_starting) = (started.ok().map(Arc::new), false);
        // Ids are made of a host's name and the time.
        self.clock.millis.fetch_add(1, Ordering::Relaxed);
    }

    pub fn step_one_thread(&self, but_host: Option<&str>) {
        self.clock.millis.fetch_add(1 + self.below(8) as u64, Ordering::Relaxed);
        if let Some(process) = self
            .process(self.below(self.machines.len()))
            .filter(|process| Some(&*process.fate.host) != but_host)
        {
            let (slots, is_any) = (process.slots(), self.below(5) == 0);
            let threads: Vec<_> =
                (0..slots.len()).filter(|&it| is_any || slots[it].is_busy).collect();
            let thread = threads[self.below(threads.len())];
            if self.misfortune() < 3 {
                process.stall(thread, self.below(STALL_MILLIS_MAX) as u64);
            }
            process.step(thread);
        }
    }

    /// Lets about this long go by, in steps of a quarter of a second.
    pub fn pass(&self, millis: u64) {
        for _ in 0..millis / 250 {
            self.step_every_thread_after(250);
        }
    }

    pub fn step_every_thread(&self) {
        self.step_every_thread_after(50);
    }

    pub fn step_every_thread_after(&self, millis: u64) {
        self.clock.millis.fetch_add(millis, Ordering::Relaxed);
        for process in self.processes() {
            (0..process.slots().len()).for_each(|thread| process.step(thread));
        }
    }
}

fn launch(file: &File, parts: Parts, fate: &Arc<Fate>) -> Result<Process> {
    let job = Job::open(TopicValidation::of_host(file, &parts.log, &parts.clock)?, parts)?;
    let is_own = job.topology.pipeline.definition.digest == file.digest();
    for (index, step) in file.pipeline.steps.iter().enumerate().filter(|_| is_own) {
        job.deploys().adopt(index, files_logic(step), false)?;
    }
    let (host, services) = Host::join(job.clone())?;
    let process = Process {
        first_job: job.clone(),
        fate: fate.clone(),
        is_compiling: false.into(),
        threads: Mutex::default(),
        coordinator: services.len(),
        frozen: Mutex::default(),
    };
    process.add(services.into_iter().map(Thread::Service));
    process.add([Thread::Host(host.into()), Thread::Deploys(DeployFollower::new(job.clone()))]);
    process.add(workers_of(&job, 0..job.workers()));
    Ok(process)
}

pub fn files_logic(step: &wasmill_pipeline::Step) -> Candidate {
    let code = match &step.logic {
        LogicSource::Builtin(name) => Code::Builtin(name.clone()),
        LogicSource::Plugin(_) => Code::Component { name: "counter".into(), bytes: vec![1] },
    };
    Candidate::load(code, step.config.clone(), step, &Counters).unwrap()
}

fn workers_of(job: &Arc<Job>, numbers: std::ops::Range<usize>) -> impl Iterator<Item = Thread> {
    numbers.map(|index| Thread::Worker(Worker::new(job.clone(), index).into()))
}
