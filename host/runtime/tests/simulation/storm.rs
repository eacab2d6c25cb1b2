//! One seed: a storm of faults, deploys and queries, and then a calm in which all must come right.

use crate::edits;
use crate::model::{self, Model, PARTITIONS, USERS};
use crate::savepoints::Saver;
use crate::world::World;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wasmill_engine::{Committed, Entries, Keys, Selection};
use wasmill_runtime::{Clock, Code, ErrorKind, Job, Log, Manner, MemoryStore, Store, WriteBatch};

const MACHINES: usize = 4;
const STORM_STEPS: usize = 3000;
const LULL_ROUNDS_MAX: usize = 300;
const CALM_STEPS_MAX: usize = 50_000;

#[derive(Debug, PartialEq)]
pub struct Course {
    /// Queries that got an answer during the storm.
    pub answered: usize,
    outputs: [Vec<Duration>; USERS],
}

struct Storm {
    world: Arc<World>,
    model: Mutex<Model>,
    /// By machine: a host's name, and what its disk once held.
    backups: Mutex<[Option<(String, Entries)>; MACHINES]>,
    /// Hosts that have ended without leaving the group, until their sessions do.
    sessions: Mutex<Vec<String>>,
    newest_pipeline: AtomicUsize,
    freezes: AtomicUsize,
    answered: AtomicUsize,
    /// With one, the job is also saved and rewound.
    saver: Option<Arc<Saver>>,
    /// With one, the job is edited, and all hosts keep one file. It is the variant that the job is to end with.
    last_edit: Mutex<Option<usize>>,
}

pub fn run(seed: u64) -> Course {
    let world = new_world(seed, PARTITIONS);
    let storm = Storm::new(&world, Model::new(&world.log), None);
    storm.rage();
    let answered = storm.answered.load(Relaxed);
    storm.calm();
    Course { answered, outputs: storm.model.lock().seen_at.clone() }
}

/// Every other seed ends on a second cluster with other partitions. Returns how many rewinds and moves there were.
pub fn run_with_savepoints(seed: u64) -> [usize; 2] {
    let (world, saver) = (new_world(seed, PARTITIONS), Arc::new(Saver::default()));
    let mut model = Model::new(&world.log);
    model.may_repeat = true;
    let mut storm = Storm::new(&world, model, Some(saver.clone()));
    // Most attempts at a savepoint meet a rebalance.
    (0..6).take_while(|_| saver.last_offsets().is_none()).for_each(|_| storm.rage());
    storm.rage();
    let last = saver.last_offsets().filter(|_| seed.is_multiple_of(8));
    let moves = usize::from(last.is_some());
    if let Some(offsets) = last {
        let partitions = [1, 2, 5, 6][world.below(4)];
        let second = new_world(seed + 1, partitions);
        storm.model.lock().check_output(world.clock.elapsed());
        let model = storm.model.lock().move_to(&second.log, partitions, offsets);
        second.clock.millis.store(world.clock.millis.load(Relaxed), Relaxed);
        second.calls_per_misfortune.store(150, Relaxed);
        saver.start_from(&second);
        storm = Storm::new(&second, model, Some(Arc::default()));
        storm.rage();
    }
    storm.calm();
    [saver.rewinds.load(Relaxed), moves]
}

/// The hosts' two files differ in the steps' `partitions`, and the input grows. Returns whether the state has moved.
pub fn run_with_rescaling(seed: u64) -> bool {
    let with = |step: &str, count: u64| format!("[step.{step}]\npartitions = {count}\n");
    let pipeline = model::pipeline(seed as usize % 3);
    let other = (pipeline.replace("[step.totals]\n", &with("totals", 1 + seed % 5)))
        .replace("[step.windows]\n", &with("windows", 1 + seed % 7));
    let world = World::new(seed, MACHINES, PARTITIONS, &[pipeline, other]);
    let storm = Storm::new(&world, Model::new(&world.log), None);
    for _ in 0..3 {
        storm.rage();
        if world.below(2) == 0 {
            storm.model.lock().grow(1 + world.below(3) as u32);
            continue;
        }
        storm.newest_pipeline.fetch_xor(1, Relaxed);
        (0..MACHINES).filter_map(|it| world.process(it)).for_each(|it| it.job().hand_over());
    }
    storm.calm();
    world.processes()[0].job().topology.pipeline.edition > 0
}

/// It ends with a step that has been added midway, and must have counted all of the input.
/// Returns how many edits have taken effect just before a storm.
pub fn run_with_edits(seed: u64) -> usize {
    let world = new_world(seed, PARTITIONS);
    let storm = Storm::new(&world, Model::new(&world.log), None);
    *storm.last_edit.lock() = Some(world.below(edits::VARIANTS) | edits::RECOUNTS);
    let mut switches = 0;
    for _ in 0..3 {
        switches += usize::from(storm.edit_in_a_lull(world.below(edits::VARIANTS)));
        storm.rage();
    }
    storm.calm();
    switches
}

fn new_world(seed: u64, partitions: u32) -> Arc<World> {
    let pipeline = model::pipeline(seed as usize % 3);
    let pipelines = [pipeline.clone(), pipeline + "[sink.copy]\ninput = 'totals'"];
    World::new(seed, MACHINES, partitions, &pipelines)
}

impl Storm {
    fn new(world: &Arc<World>, model: Model, saver: Option<Arc<Saver>>) -> Arc<Storm> {
        let storm = Arc::new(Storm {
            model: Mutex::new(model),
            world: world.clone(),
            backups: Mutex::default(),
            sessions: Mutex::default(),
            newest_pipeline: 0.into(),
            freezes: 0.into(),
            answered: 0.into(),
            saver,
            last_edit: Mutex::default(),
        });
        let weak = Arc::downgrade(&storm);
        *world.meanwhile.lock() =
            Some(Arc::new(move |host| weak.upgrade().unwrap().meanwhile(host)));
        storm
    }

    fn rage(&self) {
        let world = &self.world;
        world.calls_per_misfortune.store([150, 600, 2500][world.below(3)], Relaxed);
        (0..STORM_STEPS).for_each(|_| self.step(None));
    }

    fn step(&self, frozen_host: Option<&str>) {
        let world = &self.world;
        match world.below(200) {
            0 => self.disturb(world.below(MACHINES)),
            1 => self.deploy(),
            2..5 => self.mend(world.below(MACHINES)),
            45 if self.last_edit.lock().is_some() && world.below(3) == 0 => {
                self.edit(world.below(edits::VARIANTS))
            }
            25..45 if let Some(saver) = &self.saver => saver.step(world),
            5..10 => {
                self.query(world.below(MACHINES), world.below(USERS), world.below(3) == 0);
            }
            10..25 => self.feed(),
            _ => world.step_one_thread(frozen_host),
        }
    }

    fn feed(&self) {
        let mut model = self.model.lock();
        let (user, count) = (self.world.below(USERS), model.partitions as usize);
        model.feed(user, self.world.below(count) as u32)
    }

    /// One thread stands still in mid-call. Sometimes its whole process does, past its session.
    fn meanwhile(&self, host: &str) {
        if self.freezes.fetch_add(1, Relaxed) < 2 {
            let is_long = self.world.below(3) == 0;
            if is_long {
                self.world.log.expel(host);
            }
            (0..self.world.below(if is_long { 800 } else { 40 }))
                .for_each(|_| self.step(is_long.then_some(host)));
        }
        self.freezes.fetch_sub(1, Relaxed);
    }

    fn disturb(&self, index: usize) {
        let world = &self.world;
        let host = world.machines[index].lock().host.clone();
        match world.below(10) {
            0 => world.log.time_out_transactions(),
            // If it is alive, it is a zombie until it next looks at the group.
            1 => world.log.expel(&host),
            2 | 3 => world.kill(index),
            4 => world.process(index).iter().for_each(|process| process.job().hand_over()),
            5 => world.process(index).iter().for_each(|process| process.job().stop()),
            6 => {
                world.clock.days_skipped.fetch_add(2, Relaxed);
                world.log.drop_tombstones().unwrap();
            }
            7 => world.log.delete_group("").unwrap(),
            8 if self.last_edit.lock().is_some() => {}
            8 => drop(self.newest_pipeline.fetch_xor(1, Relaxed)),
            _ => {
                self.backups.lock()[index] = Some((
                    host,
                    world.machines[index].lock().disk.scan(&[], &[u8::MAX], usize::MAX).unwrap(),
                ))
            }
        }
    }

    /// What time and a supervisor do for a machine that is off.
    fn mend(&self, index: usize) {
        let world = &self.world;
        self.sessions.lock().pop().inspect(|host| world.log.expel(host));
        if !world.is_off(index) {
            return;
        }
        let mut machine = world.machines[index].lock();
        match (world.below(6), &self.backups.lock()[index]) {
            (0, _) => return world.log.expel(&machine.host),
            (1, _) => {
                let new = format!("host{index}-{}", world.clock.wall());
                self.sessions.lock().push(std::mem::replace(&mut machine.host, new));
                machine.disk = Arc::default();
            }
            (2 | 3, Some((host, entries))) if *host == machine.host => {
                let mut batch = WriteBatch::default();
                entries.iter().for_each(|(key, value)| batch.set(&[key], Some(value)));
                machine.disk = Arc::new(MemoryStore::default());
                machine.disk.write(&batch).unwrap();
            }
            _ => {}
        }
        drop(machine);
        world.start(index, self.newest_pipeline.load(Relaxed), 1 + world.below(3));
    }

    /// It may be refused, lose a race, or break off at any point.
    fn deploy(&self) {
        let Some(process) = self.world.process(self.world.below(MACHINES)) else { return };
        let code =
            Code::Component { name: "counter".into(), bytes: vec![1 + self.world.below(2) as u8] };
        let _ = process.serve(|job| match self.world.below(3) {
            0 => job.deploys().roll_back(0, None),
            _ => job.deploys().deploy(0, Some(code), None, Manner::Live),
        });
    }

    fn edit(&self, variant: usize) {
        let process = self.world.process(self.world.below(MACHINES));
        let _ = process.map(|process| process.serve(|job| edits::apply(job, variant)));
    }

    /// An edit waits for the group to settle, which a storm seldom lets it do. A lull ends as soon as one host
    /// has gone over to this variant, so that the storm meets the others midway. Returns whether one has.
    fn edit_in_a_lull(&self, variant: usize) -> bool {
        let (world, digest) = (&self.world, edits::digest(variant));
        let is_run = || {
            world
                .processes()
                .iter()
                .any(|it| it.job().topology.pipeline.definition.digest == digest)
        };
        if is_run() {
            return false;
        }
        world.calls_per_misfortune.store(20_000, Relaxed);
        (0..LULL_ROUNDS_MAX).any(|round| {
            if round % 10 == 0 {
                (0..MACHINES).for_each(|index| self.mend(index));
                self.edit(variant);
            }
            self.feed();
            world.step_every_thread();
            is_run()
        })
    }

    /// Whether every host runs this variant, and its added step has caught up. Until then it is applied again.
    fn has_ended_with(&self, variant: usize) -> bool {
        let (processes, digest) = (self.world.processes(), Some(edits::digest(variant)));
        let statuses =
            || processes.iter().filter_map(|it| it.job().statuses().local_status().definition);
        if statuses().any(|it| it.is_changing) {
            return false;
        }
        if statuses().any(|it| Some(it.digest) != digest) {
            self.edit(variant);
            return false;
        }
        let count = |job: &Job, user: usize| {
            let selection =
                Selection { keys: Keys::One(user.to_string().into()), ..Selection::first(1) };
            let found = job.queries().query(
                job.topology.pipeline.step_named("recount").unwrap(),
                &selection,
                false,
            )?;
            Ok(found.rows.first().map_or(0, |row| serde_json::from_slice(&row.value).unwrap()))
        };
        let fed = self.model.lock().fed;
        (0..USERS).all(|user| {
            let count: Option<usize> = processes[0].serve(|job| count(job, user)).ok();
            assert!(count <= Some(fed[user]), "user {user} is recounted too often");
            count == Some(fed[user])
        })
    }

    /// Returns whether it was answered. An answer has all that was committed before it was asked
    /// for, or from a standby all that was committed its staleness before.
    fn query(&self, machine: usize, user: usize, may_be_stale: bool) -> bool {
        let Some(process) = self.world.process(machine) else { return false };
        let asked_at = self.world.clock.elapsed();
        self.model.lock().check_output(asked_at);
        let committed = self.model.lock().seen_at[user].clone();
        let selection =
            Selection { keys: Keys::One(user.to_string().into()), ..Selection::first(1) };
        let found = match process.serve(|job| job.queries().query(0, &selection, may_be_stale)) {
            Err(error) if error.kind == ErrorKind::Retry => return false,
            outcome => outcome.unwrap(),
        };
        let count = found.rows.first().map_or(0, |row| serde_json::from_slice(&row.value).unwrap());
        let is_owed = |at: &&Duration| {
            found.staleness_ms.is_none_or(|millis| **at + Duration::from_millis(millis) < asked_at)
        };
        let possible = committed.iter().filter(is_owed).count()..=self.model.lock().fed[user];
        // A rewind takes counts back.
        if self.saver.is_some() && count < *possible.start() {
            return false;
        }
        assert!(
            possible.contains(&count) && (may_be_stale || found.staleness_ms.is_none()),
            "{found:?} is not {possible:?}"
        );
        self.answered.fetch_add(1, Relaxed);
        true
    }

    fn calm(&self) {
        let (world, pipeline) = (&self.world, self.newest_pipeline.load(Relaxed));
        world.calls_per_misfortune.store(0, Relaxed);
        self.sessions.lock().drain(..).for_each(|host| world.log.expel(&host));
        world.log.time_out_transactions();
        self.model.lock().close_windows();
        for step in 0..CALM_STEPS_MAX {
            world.step_one_thread(None);
            if step % 100 > 0 {
                continue;
            }
            for index in 0..MACHINES {
                match world.process(index) {
                    Some(process) if process.fate.pipeline != pipeline => process.job().hand_over(),
                    Some(_) => {}
                    None => world.start(index, pipeline, 2),
                }
            }
            self.model.lock().check_output(world.clock.elapsed());
            let is_settled = world.processes().iter().all(|process| {
                process.job().statuses().is_settled()
                    && process.fate.pipeline == pipeline
                    && !process.job().topology.pipeline.awaits_rescaling()
                    && self.saver.as_ref().is_none_or(|saver| saver.is_through(&process.job()))
            });
            let last_edit = *self.last_edit.lock();
            if is_settled
                && last_edit.is_none_or(|variant| self.has_ended_with(variant))
                && self.model.lock().is_complete()
                && (0..USERS).all(|user| self.query(user % MACHINES, user, false))
            {
                return;
            }
        }
        panic!(
            "the job has stalled: {:#?}",
            world
                .processes()
                .iter()
                .map(|process| process.job().statuses().local_status())
                .collect::<Vec<_>>()
        );
    }
}
