//! What an operator does with savepoints during a storm. Each part of that may be killed, frozen or cut off too.

use crate::world::{Machine, Process, World, files_logic};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use wasmill_pipeline::Start;
use wasmill_runtime::*;

/// The refusal of a file that is older than a deploy, where the other file was the saved job's.
const OTHER_LOGIC: &str = "has other logic or config";

#[derive(Default)]
pub struct MemoryArchive(Mutex<BTreeMap<String, Vec<u8>>>);

impl Archive for MemoryArchive {
    fn location(&self) -> String {
        "memory".into()
    }

    fn list(&self, folder: &str) -> Result<BTreeMap<String, u64>> {
        let listed = |(name, bytes): (&String, &Vec<u8>)| {
            let (own, name) = name.split_once('/').unwrap_or(("", name));
            (own == folder).then(|| (name.to_owned(), bytes.len() as u64))
        };
        Ok(self.0.lock().iter().filter_map(listed).collect())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(name).cloned())
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.0.lock().insert(name.into(), bytes);
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }
}

#[derive(Default)]
pub struct Saver {
    archive: Arc<MemoryArchive>,
    current: Mutex<Option<(Arc<Process>, Taking, Upload)>>,
    /// The names of those that are whole.
    saved: Mutex<Vec<String>>,
    commands: AtomicU32,
    pub rewinds: AtomicUsize,
}

impl Saver {
    fn repository(&self) -> Repository {
        Repository::new(self.archive.clone())
    }

    pub fn step(&self, world: &Arc<World>) {
        if world.below(60) == 0 {
            return self.rewind(world);
        }
        // It is taken while a step of it is frozen.
        let Some(mut current) = self.current.try_lock() else { return };
        let Some((process, mut taking, mut upload)) = current.take().or_else(|| self.begin(world))
        else {
            return;
        };
        // Reading costs no simulated time, so several steps go at once.
        for _ in 0..8 {
            let Ok(piece) = process.serve(|job| taking.step(job)) else { return };
            if upload.add(piece.chunks).is_err() {
                return;
            }
            if let Some(manifest) = piece.manifest {
                let saved = upload.finish(manifest).ok();
                return self
                    .saved
                    .lock()
                    .extend(saved.map(|it| it.savepoint.replace("memory/", "")));
            }
            if piece.waiting.is_some() || taking.is_holding() {
                break;
            }
        }
        *current = Some((process, taking, upload));
    }

    fn begin(&self, world: &World) -> Option<(Arc<Process>, Taking, Upload)> {
        let process =
            world.process(world.below(world.machines.len())).filter(|_| world.below(4) == 0)?;
        let (taking, clock) =
            (Taking::new(&process.job()).unwrap(), world.clock.clone() as Arc<dyn Clock>);
        Some((process, taking, Upload::begin(&self.repository(), &clock, "upload").unwrap()))
    }

    /// A process that is not a host, and what it is asked.
    fn command(&self, world: &Arc<World>, file: usize) -> (Parts, Wishes) {
        let host = format!("command{}", self.commands.fetch_add(1, Relaxed));
        let (parts, _) = world.parts(&Machine { host, ..Machine::default() }, 0);
        let pipeline = world.files[file].pipeline.clone();
        let logic = pipeline.steps.iter().map(|step| Some(files_logic(step))).collect();
        (parts, Wishes { pipeline, logic, apply: false, starts: Vec::new() })
    }

    fn rewind(&self, world: &Arc<World>) {
        let ((parts, wishes), now) = (self.command(world, 0), world.clock.wall());
        let to = now - world.below(3000) as i64;
        let planned = Restoration::rewind(wishes, &self.repository(), None, to, parts);
        match planned.and_then(|it| it.carry_out(&mut |_, _| Ok(()))) {
            Ok(()) => drop(self.rewinds.fetch_add(1, Relaxed)),
            Err(error) if error.kind == ErrorKind::Refused => {
                let causes = [
                    "has no savepoint",
                    "has never run",
                    "has not confirmed",
                    "stop the hosts first",
                    OTHER_LOGIC,
                ];
                assert!(causes.iter().any(|it| error.message.contains(it)), "{error}");
            }
            Err(_) => {}
        }
    }

    /// By partition: where the input stood in the last savepoint.
    pub fn last_offsets(&self) -> Option<Vec<i64>> {
        let manifest = self.archive.get(self.saved.lock().last()?).unwrap()?;
        let json = str::from_utf8(&manifest).unwrap().split_once('\n').unwrap().1;
        let json: serde_json::Value = serde_json::from_str(json).unwrap();
        let positions = json["sources"][0]["positions"].as_array().unwrap();
        Some(positions.iter().map(|it| it["offset"].as_i64().unwrap()).collect())
    }

    /// As hosts with `--from-savepoint` do, until one gets through.
    pub fn start_from(&self, world: &Arc<World>) {
        let (name, mut file) = (self.saved.lock().last().cloned(), 0);
        for attempt in 0..30 {
            if attempt == 20 {
                world.calls_per_misfortune.store(0, Relaxed);
            }
            let (parts, wishes) = self.command(world, file);
            let disk = world.machines[attempt % 2].lock().disk.clone();
            let wishes = Wishes {
                starts: vec![(Some("in".into()), StartAt::Elsewhere(Start::Earliest))],
                ..wishes
            };
            let open = || Ok((self.repository(), name.clone()));
            let planned = Restoration::first(wishes, "memory", &open, parts);
            match planned.and_then(|it| {
                it.map_or(Ok(()), |mut it| {
                    it.keep_copy_in(disk);
                    it.carry_out(&mut |_, _| Ok(()))
                })
            }) {
                Ok(()) => return,
                Err(error) if file == 0 && error.message.contains(OTHER_LOGIC) => file = 1,
                Err(error) => assert!(error.kind != ErrorKind::Refused && attempt < 29, "{error}"),
            }
            world.clock.millis.fetch_add(7000, Relaxed);
        }
    }

    /// Output from before a rewind may look complete, so the job must also have read all of its input again.
    pub fn is_through(&self, job: &Job) -> bool {
        let status = job.statuses().local_status();
        !job.is_stopping()
            && status.tasks.iter().flat_map(|it| &it.inputs).all(|it| it.lag == Some(0))
    }
}
