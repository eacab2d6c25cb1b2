//! A thread for the host, for each of its services and for each worker.

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use wasmill_runtime::{Activity, Error, Host, Job, Service, Stopper, Worker};
use wasmill_sandbox::THREAD_STACK_BYTES;
use wasmill_server::{Pulse, Vitals};

/// The longest that a thread waits before it looks for a command again.
pub const WAIT: Duration = Duration::from_millis(20);
pub const IDLE: Duration = Duration::from_millis(2);
/// A service may be waiting for a broker, and holds nothing that must be committed.
const SERVICE_STOP_WAIT_MAX: Duration = Duration::from_secs(1);

/// Ending the process is as safe as a crash, so it need not wait for ever for a last commit.
const STOP_WAIT_MAX: Duration = Duration::from_secs(45);

type Outcome = wasmill_runtime::Result<()>;
type Handles = Mutex<Vec<JoinHandle<Outcome>>>;

/// The host's own thread adds to them, when an edit calls for more.
#[derive(Clone)]
pub struct Threads {
    main: Arc<Handles>,
    services: Arc<Handles>,
    vitals: Arc<Vitals>,
}

impl Threads {
    pub fn start(
        job: &Arc<Job>,
        (mut host, services): (Host, Vec<Service>),
        vitals: &Arc<Vitals>,
    ) -> Result<Threads> {
        let (main, vitals) = (Arc::default(), vitals.clone());
        let threads = Threads { main, services: Arc::default(), vitals };
        threads.add((services, job, 0..job.workers()))?;
        let (pulse, own) = (threads.vitals.pulse("host"), threads.clone());
        let handle = spawn("host", job, move || {
            let run = |host: &mut Host| {
                drive(Some(&pulse), IDLE, || {
                    let outcome = host.step(WAIT);
                    own.add(host.take_newcomers()).and(outcome)
                })
            };
            let outcome = run(&mut host);
            // Even after an error, the host has to see its workers out.
            host.stop();
            outcome.and(run(&mut host))
        })?;
        threads.main.lock().push(handle);
        Ok(threads)
    }

    fn add(&self, (services, job, workers): (Vec<Service>, &Arc<Job>, Range<usize>)) -> Outcome {
        // One that gets no thread is dropped, which tells the host not to wait for it.
        let workers: Vec<_> =
            workers.map(|index| (index, Worker::new(job.clone(), index))).collect();
        for mut service in services {
            let pulse = (!service.may_block()).then(|| self.vitals.pulse(service.name()));
            let name = service.name();
            let work = move || drive(pulse.as_deref(), WAIT, || service.step(WAIT));
            self.services.lock().push(spawn(name, job, work)?);
        }
        for (index, mut worker) in workers {
            let name = format!("worker-{index}");
            let pulse = self.vitals.pulse(&name);
            let work = move || drive(Some(&pulse), IDLE, || worker.step(WAIT));
            self.main.lock().push(spawn(&name, job, work)?);
        }
        Ok(())
    }

    /// Call it once the job has been stopped. No thread may outlast a job that is opened again, so it
    /// waits for as long as `is_reopened` holds.
    pub fn join(self, is_reopened: impl Fn() -> bool) -> Result<()> {
        if let Some(name) = stuck_thread(&self.main, STOP_WAIT_MAX, || false) {
            let stuck = format!("thread `{name}` has not stopped in {STOP_WAIT_MAX:?}");
            if is_reopened() {
                tracing::warn!("{stuck}; the job is opened again once it has");
            }
            if stuck_thread(&self.main, Duration::ZERO, &is_reopened).is_some() {
                bail!("{stuck}; the next start goes on from the last commit");
            }
        }
        stuck_thread(&self.services, SERVICE_STOP_WAIT_MAX, is_reopened);
        let [main, services] = [self.main, self.services].map(|it| std::mem::take(&mut *it.lock()));
        let ended = services.into_iter().filter(JoinHandle::is_finished);
        let mut outcomes = main.into_iter().rev().chain(ended).map(JoinHandle::join);
        outcomes.try_for_each(|outcome| {
            Ok(outcome.map_err(|_| anyhow!("a thread panicked; this is a bug in Wasmill"))??)
        })
    }
}

/// Waits for the threads to end, and names one that has not. It waits past `patience` while `insists` holds.
fn stuck_thread(
    threads: &Handles,
    patience: Duration,
    insists: impl Fn() -> bool,
) -> Option<String> {
    let began = Instant::now();
    loop {
        let running = threads.lock().iter().find(|it| !it.is_finished())?.thread().clone();
        if began.elapsed() >= patience && !insists() {
            return Some(running.name().unwrap_or_default().into());
        }
        thread::sleep(IDLE);
    }
}

fn drive(
    pulse: Option<&Pulse>,
    rest: Duration,
    mut step: impl FnMut() -> wasmill_runtime::Result<Activity>,
) -> Outcome {
    loop {
        pulse.inspect(|it| it.beat());
        match step()? {
            Activity::Busy => {}
            Activity::Idle => thread::sleep(rest),
            Activity::Stopped => return Ok(()),
        }
    }
}

/// However one thread ends, the others are stopped.
fn spawn(
    name: &str,
    job: &Arc<Job>,
    work: impl FnOnce() -> Outcome + Send + 'static,
) -> wasmill_runtime::Result<JoinHandle<Outcome>> {
    struct StopOnExit(Stopper);
    impl Drop for StopOnExit {
        fn drop(&mut self) {
            self.0.stop();
        }
    }
    let guard = StopOnExit(job.stopper());
    let builder = thread::Builder::new().name(name.into()).stack_size(THREAD_STACK_BYTES);
    let started = builder.spawn(move || {
        let _guard = guard;
        work()
    });
    started.map_err(|error| Error::refused(format!("cannot start a thread: {error}")))
}
