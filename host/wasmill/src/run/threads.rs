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

/// The host's own thread adds to them, when an edit calls for more.
#[derive(Clone)]
pub struct Threads {
    main: Arc<Mutex<Vec<JoinHandle<Outcome>>>>,
    services: Arc<Mutex<Vec<JoinHandle<Outcome>>>>,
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

    /// Waits for the host and the workers to end, and names one that does not.
    fn stuck_thread(&self) -> Option<String> {
        let began = Instant::now();
        loop {
            let running = self.main.lock().iter().find(|it| !it.is_finished())?.thread().clone();
            if began.elapsed() >= STOP_WAIT_MAX {
                return Some(running.name().unwrap_or_default().into());
            }
            thread::sleep(IDLE);
        }
    }

    /// Call it once the job has been stopped. No service may outlast a job that is opened again.
    pub fn join(self, is_reopened: bool) -> Result<()> {
        if let Some(name) = self.stuck_thread() {
            let stuck = format!("thread `{name}` has not stopped in {STOP_WAIT_MAX:?}");
            if !is_reopened {
                bail!("{stuck}; the next start goes on from the last commit");
            }
            tracing::warn!("{stuck}; the job is opened again once it has");
        }
        let next = || self.main.lock().pop();
        let mut outcomes: Vec<_> = std::iter::from_fn(next).map(JoinHandle::join).collect();
        let (began, services) = (Instant::now(), std::mem::take(&mut *self.services.lock()));
        while !services.iter().all(JoinHandle::is_finished)
            && began.elapsed() < SERVICE_STOP_WAIT_MAX
        {
            thread::sleep(IDLE);
        }
        let awaited = services.into_iter().filter(|it| is_reopened || it.is_finished());
        outcomes.extend(awaited.map(JoinHandle::join));
        outcomes.into_iter().try_for_each(|outcome| {
            Ok(outcome.map_err(|_| anyhow!("a thread panicked; this is a bug in Wasmill"))??)
        })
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
