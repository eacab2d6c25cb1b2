//! A thread for the host, for each of its services and for each worker.

use anyhow::{Result, anyhow};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use wasmill_runtime::{Activity, Host, Job, Service, Worker};
use wasmill_sandbox::THREAD_STACK_BYTES;
use wasmill_server::{Pulse, Vitals};

/// The longest that a thread waits before it looks for a command again.
pub const WAIT: Duration = Duration::from_millis(20);
pub const IDLE: Duration = Duration::from_millis(2);
/// A service may be waiting for a broker, and holds nothing that must be committed.
const SERVICE_STOP_WAIT_MAX: Duration = Duration::from_secs(1);

type Outcome = wasmill_runtime::Result<()>;

pub struct Threads {
    main: Vec<JoinHandle<Outcome>>,
    services: Vec<JoinHandle<Outcome>>,
}

impl Threads {
    pub fn start(
        job: &Arc<Job>,
        (mut host, unstarted): (Host, Vec<Service>),
        vitals: &Vitals,
    ) -> Result<Threads> {
        let (mut main, mut services) = (Vec::new(), Vec::new());
        for mut service in unstarted {
            let pulse = (!service.may_block()).then(|| vitals.pulse(service.name()));
            services.push(spawn(service.name(), job, move || {
                let pulse = pulse.as_deref();
                drive(pulse, WAIT, || service.step(WAIT))
            })?);
        }
        let pulse = vitals.pulse("host");
        main.push(spawn("host", job, move || {
            let pulse = Some(&*pulse);
            let outcome = drive(pulse, IDLE, || host.step(WAIT));
            // Even after an error, the host has to see its workers out.
            host.stop();
            outcome.and(drive(pulse, IDLE, || host.step(WAIT)))
        })?);
        for index in 0..job.workers() {
            let mut worker = Worker::new(job.clone(), index);
            let name = format!("worker-{index}");
            let pulse = vitals.pulse(&name);
            main.push(spawn(&name, job, move || drive(Some(&pulse), IDLE, || worker.step(WAIT)))?);
        }
        Ok(Threads { main, services })
    }

    /// Call it once the job has been stopped. No service may outlast a job that has a successor.
    pub fn join(self, has_successor: bool) -> Result<()> {
        let mut outcomes: Vec<_> = self.main.into_iter().map(JoinHandle::join).collect();
        let began = Instant::now();
        while !self.services.iter().all(JoinHandle::is_finished)
            && began.elapsed() < SERVICE_STOP_WAIT_MAX
        {
            thread::sleep(IDLE);
        }
        let awaited = self.services.into_iter().filter(|it| has_successor || it.is_finished());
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
) -> Result<JoinHandle<Outcome>> {
    struct StopOnExit(Arc<Job>);
    impl Drop for StopOnExit {
        fn drop(&mut self) {
            self.0.stop();
        }
    }
    let guard = StopOnExit(job.clone());
    let builder = thread::Builder::new().name(name.into()).stack_size(THREAD_STACK_BYTES);
    Ok(builder.spawn(move || {
        let _guard = guard;
        work()
    })?)
}
