#![no_main]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_engine::{LoadError, Loader, Program, Setup};
use wasmill_pipeline::{Topic, TopicRole};
use wasmill_runtime::*;

#[derive(Default)]
struct Outside(AtomicU64);

impl Clock for Outside {
    fn wall(&self) -> i64 {
        1 << 40
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.0.fetch_add(10, Ordering::Relaxed))
    }
}

impl Loader for Outside {
    fn load(&self, _: &[u8], _: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        Err(LoadError::Logic("there is no sandbox".into()))
    }
}

/// Each line is a key, and after a space its value.
fn run(lines: &str) -> Result<()> {
    let (pipeline, outside) = (wasmill_fuzz::pipeline(0), Arc::new(Outside::default()));
    let options =
        Options { keeps_changelogs: true, keeps_input: false, is_lasting: false, is_fed: false };
    let log: Arc<dyn Log> = Arc::new(EmbeddedLog::open(Arc::new(MemoryStore::default()), options)?);
    ["a", "t", "out"].iter().try_for_each(|&name| {
        log.create(&Topic { name: name.into(), role: TopicRole::Source, partitions: 2 })
    })?;
    log.create(&control_topic(&pipeline))?;
    let posting = |line: &str| {
        line.split_once(' ')
            .map_or((line.into(), None), |(key, value)| (key.into(), Some(value.into())))
    };
    log.append(&pipeline.control_topic(), &lines.lines().map(posting).collect::<Vec<_>>())?;
    let (clock, store): (Arc<dyn Clock>, _) = (outside.clone(), Arc::new(MemoryStore::default()));
    let validation = TopicValidation::run(pipeline.clone(), &log, &clock, false)?;
    let parts = Parts {
        log,
        store,
        clock,
        loader: outside.clone(),
        host: "h".into(),
        threads_max: 1,
        skips_removed_input: false,
        accepts_loss: false,
        cluster: None,
    };
    let job = Job::open(validation, parts)?;
    let count = Candidate::load(
        Code::Builtin("count".into()),
        pipeline.steps[0].config.clone(),
        &pipeline.steps[0],
        &*outside,
    );
    job.deploys().adopt(0, count.unwrap(), false)?;
    let ((mut host, mut services), mut worker) =
        (Host::join(job.clone())?, Worker::new(job.clone(), 0));
    for _ in 0..12 {
        host.step(Duration::ZERO)?;
        services.iter_mut().try_for_each(|service| service.step(Duration::ZERO).map(drop))?;
        worker.step(Duration::ZERO)?;
    }
    let first_row = wasmill_engine::Selection::first(1);
    let _ = (
        job.statuses().status(),
        job.deploys().history(0),
        job.queries().query(0, &first_row, true),
    );
    job.deploys().roll_back(0, None).map(drop)
}

libfuzzer_sys::fuzz_target!(|lines: &str| drop(run(lines)));
