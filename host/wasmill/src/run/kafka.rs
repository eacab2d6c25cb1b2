//! One thread for the host, one for each worker, and this one to watch them.

use super::monitor::Monitor;
use super::{sidelines, stop_signal, summary};
use crate::cli::Run;
use crate::clock::SystemClock;
use crate::exit::usage;
use crate::http;
use crate::project::Project;
use crate::state_dir::{LogKind, StateDir};
use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use wasmill_engine::Tally;
use wasmill_kafka::KafkaLog;
use wasmill_runtime::{Activity, Cluster, ErrorKind, Host, Job, Log, Parts, Survey, Worker};
use wasmill_sandbox::THREAD_STACK_BYTES;
use wasmill_store::RocksStore;

/// The longest that a thread waits before it looks for orders again.
const WAIT: Duration = Duration::from_millis(20);
const IDLE: Duration = Duration::from_millis(2);
const REOPEN_DELAY: Duration = Duration::from_millis(250);

pub fn run(arguments: &Run, project: &Project) -> Result<()> {
    let name = &project.pipeline.name;
    let settings = project.kafka(arguments.brokers.as_deref()).ok_or_else(|| {
        usage("say where to run: --brokers HOST:PORT for Kafka, or --input or --records for files")
    })?;
    let path = arguments.state_dir.clone().map_or_else(|| StateDir::default_path(name), Ok)?;
    let mut state_dir = StateDir::lock(&path, name)?;
    let listener = http::Listener::bind(&arguments.serving)?;
    let contact = http::contact(&listener, arguments.advertise.as_deref())?;
    let peers = Arc::new(http::HttpPeers::new(&listener, arguments.serving.tls_ca.as_deref())?);
    let secret = contact.secret.clone();
    let cluster = Cluster { contact, peers, keeps_unused: arguments.keep_unused };
    let log: Arc<dyn Log> = Arc::new(KafkaLog::connect(settings)?);
    let mut job = open_job(arguments, project, log, cluster, &mut state_dir)?;

    let stop = stop_signal()?;
    let mut host = Host::join(job.clone())?;
    let served = Arc::new(Mutex::new(job.clone()));
    let _server = listener.serve(http::Subject::Host { job: served.clone(), secret })?;
    let mut records = Tally::default();
    let outcome = loop {
        let outcome = run_job(arguments, &job, host, &stop);
        records += job.records();
        if outcome.is_err() || !job.is_outdated() {
            break outcome;
        }
        match reopen(&job, &stop) {
            Ok(Some(next)) => (job, host) = next,
            stopped => break stopped.map(drop),
        }
        *served.lock() = job.clone();
    };
    tracing::info!("stopped: {}", summary(records));
    outcome
}

/// Nothing if a signal comes first. As a running host does, it waits out the broker's troubles.
fn reopen(job: &Job, stop: &AtomicBool) -> Result<Option<(Arc<Job>, Host)>> {
    while !stop.load(Ordering::Relaxed) {
        match job.reopen().and_then(|job| Ok((job.clone(), Host::join(job)?))) {
            Err(error) if matches!(error.kind, ErrorKind::Retry | ErrorKind::Restart) => {
                tracing::warn!("{error}; trying again");
                thread::sleep(REOPEN_DELAY);
            }
            outcome => return Ok(Some(outcome?)),
        }
    }
    Ok(None)
}

/// Until a signal, an error or a change of layout stops it.
fn run_job(arguments: &Run, job: &Arc<Job>, host: Host, stop: &AtomicBool) -> Result<()> {
    let _sidelines = sidelines::start(job, arguments.watch)?;
    let mut threads = vec![spawn("host".into(), job, move || drive_host(host))?];
    for index in 0..job.workers() {
        let mut worker = Worker::new(job.clone(), index);
        threads.push(spawn(format!("worker-{index}"), job, move || drive(|| worker.step(WAIT)))?);
    }
    let mut monitor = Monitor::default();
    while !job.is_stopping() && !stop.load(Ordering::Relaxed) {
        monitor.observe(job);
        thread::sleep(WAIT);
    }
    job.hand_over();
    let began = std::time::Instant::now();
    while !job.is_stopping() && began.elapsed() < arguments.handover {
        thread::sleep(IDLE);
    }
    if !job.is_stopping() && !arguments.handover.is_zero() {
        tracing::warn!(
            "no other host was ready for all of this one's tasks in time; a longer --handover would wait for that"
        );
    }
    job.stop();
    let outcomes: Vec<_> = threads.into_iter().map(JoinHandle::join).collect();
    outcomes.into_iter().try_for_each(|outcome| {
        Ok(outcome.map_err(|_| anyhow!("a thread panicked; this is a bug in Wasmill"))??)
    })
}

fn open_job(
    arguments: &Run,
    project: &Project,
    log: Arc<dyn Log>,
    cluster: Cluster,
    state_dir: &mut StateDir,
) -> Result<Arc<Job>> {
    let (pipeline, clock, loader) =
        (&project.pipeline, SystemClock::shared(), Arc::new(crate::sandbox::open()?));
    let mut survey = Survey::take(project.pipeline_on_kafka()?, &log, &clock, false)?;
    let mut candidates = Vec::new();
    for (index, step) in pipeline.steps.iter().enumerate() {
        match project.load(step, &*loader) {
            Ok(candidate) => candidates.push((index, candidate)),
            Err(error) if survey.has_history(index) && !arguments.apply => {
                tracing::warn!(
                    "step `{}` runs its deployed version; the file's does not load: {error:#}",
                    step.name
                );
            }
            Err(error) => return Err(error),
        }
    }
    let parts = Parts {
        host: state_dir.claim(&pipeline.name, LogKind::Kafka)?,
        store: Arc::new(RocksStore::open_copy(
            &state_dir.state_path(),
            wasmill_runtime::store_memory(pipeline.memory),
        )?),
        log,
        clock,
        loader,
        threads_max: project.threads(),
        skips_removed_input: arguments.skip_removed_input,
        is_on_files: false,
        cluster: Some(cluster),
    };
    let job = loop {
        let pipeline = survey.pipeline.clone();
        match Job::open(survey, parts.clone()) {
            // Another host has changed the layout since the survey.
            Err(error) if error.kind == ErrorKind::Restart => tracing::warn!("{error}"),
            outcome => break outcome?,
        }
        thread::sleep(REOPEN_DELAY);
        survey = Survey::take(pipeline, &parts.log, &parts.clock, false)?;
    };
    for (step, candidate) in candidates {
        job.adopt(step, candidate, arguments.apply)?;
    }
    Ok(job)
}

type Outcome = wasmill_runtime::Result<()>;

fn drive(mut step: impl FnMut() -> wasmill_runtime::Result<Activity>) -> Outcome {
    loop {
        match step()? {
            Activity::Busy => {}
            Activity::Idle => thread::sleep(IDLE),
            Activity::Stopped => return Ok(()),
        }
    }
}

/// Even after an error, the host has to see its workers out.
fn drive_host(mut host: Host) -> Outcome {
    let outcome = drive(|| host.step(WAIT));
    host.stop();
    outcome.and(drive(|| host.step(WAIT)))
}

/// However one thread ends, the others are stopped.
fn spawn(
    name: String,
    job: &Arc<Job>,
    work: impl FnOnce() -> Outcome + Send + 'static,
) -> Result<JoinHandle<Outcome>> {
    struct StopOnExit(Arc<Job>);
    impl Drop for StopOnExit {
        fn drop(&mut self) {
            self.0.stop();
        }
    }
    let guard = StopOnExit(job.clone());
    let builder = thread::Builder::new().name(name).stack_size(THREAD_STACK_BYTES);
    Ok(builder.spawn(move || {
        let _guard = guard;
        work()
    })?)
}
