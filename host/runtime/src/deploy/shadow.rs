//! A shadow version. Workers only hand over copies of their calls, while there is room. Another
//! thread compiles the shadow and runs each copy on it and on the live version, so nothing that it
//! does can hold a worker up.

use super::Version;
use crate::control::Deploy;
use crate::{Activity, Job};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use wasmill_engine::{Answer, Running, Sample, Tap, printable};
use wasmill_pipeline::Variables;

const QUEUED_SAMPLES_MAX: usize = 32;
const QUEUED_BYTES_MAX: usize = 4 << 20;
const DIFFERENCES_KEPT: usize = 5;
const COSTS_KEPT: usize = 101;
/// So that shadows take a fifth of a core at most.
const REST_PER_WORK: u32 = 4;

/// What hosts have found since each began to run the shadow.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ShadowStatus {
    pub id: String,
    pub logic: String,
    pub digest: Option<String>,
    pub config: serde_json::Value,
    pub batches: u64,
    pub batches_skipped: u64,
    pub results: u64,
    pub differing: u64,
    /// The latest few.
    pub differences: VecDeque<Difference>,
    /// Batches that it failed on.
    pub errors: u64,
    pub last_error: Option<String>,
    /// Its time over the live version's: the median of recent batches.
    pub relative_cpu: Option<f64>,
}

/// JSON texts, cut short if long.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub key: String,
    pub input: String,
    pub live: String,
    pub shadow: String,
}

impl ShadowStatus {
    /// Adds another host's findings on the same shadow.
    pub(crate) fn add(&mut self, other: ShadowStatus) {
        if self.id != other.id {
            return;
        }
        if other.batches > self.batches {
            self.relative_cpu = other.relative_cpu.or(self.relative_cpu);
        }
        self.batches += other.batches;
        self.batches_skipped += other.batches_skipped;
        self.results += other.results;
        self.differing += other.differing;
        self.errors += other.errors;
        self.differences.extend(other.differences);
        self.differences.truncate(DIFFERENCES_KEPT);
        self.last_error = self.last_error.take().or(other.last_error);
    }
}

pub(crate) struct Shadow {
    pub deploy: Deploy,
    samples: Mutex<VecDeque<Sample>>,
    skipped: AtomicU64,
    findings: Mutex<ShadowStatus>,
}

impl Shadow {
    pub(super) fn new(deploy: Deploy, variables: &Variables) -> Shadow {
        let build = &deploy.build;
        let (logic, digest, config) = (
            build.name(),
            build.digest().map(str::to_owned),
            variables.conceal(&build.config).json().clone(),
        );
        let findings = Mutex::new(ShadowStatus {
            id: deploy.id.clone(),
            logic,
            digest,
            config,
            ..Default::default()
        });
        Shadow { deploy, samples: Mutex::default(), skipped: AtomicU64::new(0), findings }
    }

    pub fn status(&self) -> ShadowStatus {
        ShadowStatus {
            batches_skipped: self.skipped.load(Ordering::Relaxed),
            ..self.findings.lock().clone()
        }
    }

    fn note_error(&self, error: impl ToString) {
        let mut findings = self.findings.lock();
        findings.errors += 1;
        findings.last_error = Some(error.to_string());
    }
}

impl Tap for Shadow {
    fn has_room(&self) -> bool {
        let samples = self.samples.lock();
        let bytes = samples.iter().map(|sample| sample.invocation.bytes() + sample.state.bytes());
        samples.len() < QUEUED_SAMPLES_MAX && bytes.sum::<usize>() < QUEUED_BYTES_MAX
    }

    fn take(&self, sample: Option<Sample>) {
        match sample {
            Some(sample) => self.samples.lock().push_back(sample),
            None => drop(self.skipped.fetch_add(1, Ordering::Relaxed)),
        }
    }
}

/// A step function that runs the shadows of all steps.
pub struct ShadowRunner {
    job: Arc<Job>,
    /// By step.
    trials: Vec<Option<Trial>>,
    rest_until: Duration,
}

struct Trial {
    shadow: Arc<Shadow>,
    /// The live version and the shadow, unless that did not load.
    pair: Option<[Running; 2]>,
    costs: VecDeque<f64>,
}

impl ShadowRunner {
    pub fn new(job: Arc<Job>) -> ShadowRunner {
        ShadowRunner {
            trials: job.versions.iter().map(|_| None).collect(),
            job,
            rest_until: Duration::ZERO,
        }
    }

    /// After work: how long to wait before the next step.
    pub fn rest(&self) -> Option<Duration> {
        self.rest_until
            .checked_sub(self.job.parts.clock.elapsed())
            .map(|rest| rest.min(Duration::from_millis(50)))
    }

    pub fn step(&mut self) -> Activity {
        let job = &*self.job;
        if job.is_stopping() {
            return Activity::Stopped;
        }
        let is_rested = job.parts.clock.elapsed() >= self.rest_until;
        let mut worked = None;
        for (step, trial) in self.trials.iter_mut().enumerate() {
            let version = job.versions[step].current();
            let shadow =
                version.as_ref().and_then(|version| Some((version, version.shadow.as_ref()?)));
            if trial
                .take_if(|trial| {
                    !shadow.is_some_and(|(_, shadow)| Arc::ptr_eq(shadow, &trial.shadow))
                })
                .is_some()
            {
                self.rest_until = Duration::ZERO;
            }
            let Some((version, shadow)) = shadow.filter(|_| is_rested) else { continue };
            let trial = trial.get_or_insert_with(|| Trial::start(job, step, version, shadow));
            let (sample, began) = (shadow.samples.lock().pop_front(), job.parts.clock.elapsed());
            if let Some(sample) = sample {
                trial.compare(job, step, sample);
                *worked.get_or_insert(Duration::ZERO) += job.parts.clock.elapsed() - began;
            }
        }
        let Some(worked) = worked else { return Activity::Idle };
        self.rest_until = job.parts.clock.elapsed() + worked * REST_PER_WORK;
        Activity::Busy
    }
}

impl Trial {
    fn start(job: &Job, step: usize, version: &Version, shadow: &Arc<Shadow>) -> Trial {
        let loaded =
            job.load_own(step, &shadow.deploy).inspect_err(|error| shadow.note_error(error));
        let pair = loaded.ok().map(|loaded| [version.own.start(0, false), loaded.start(0, false)]);
        Trial { shadow: shadow.clone(), pair, costs: VecDeque::new() }
    }

    fn compare(&mut self, job: &Job, step: usize, Sample { invocation, mut state }: Sample) {
        let Some([live, shadow]) = &mut self.pair else { return self.shadow.take(None) };
        let setup = wasmill_engine::Setup::new(job.step(step), &serde_json::Value::Null);
        let mut run = |running: &mut Running| {
            let began = job.parts.clock.elapsed();
            let outcome = invocation.run(running, &mut state);
            let time = job.parts.clock.elapsed() - began;
            outcome
                .and_then(|outcome| invocation.answers(&outcome, &setup))
                .map(|answers| (answers, time))
        };
        // The first run pays for reading the state, so it is not the one that is timed.
        let Ok((expected, live_time)) = run(live).and_then(|_| run(live)) else {
            return self.shadow.take(None);
        };
        // Nor is the one that starts the shadow's instance.
        let outcome =
            if self.costs.is_empty() { run(shadow).and_then(|_| run(shadow)) } else { run(shadow) };
        self.shadow.findings.lock().batches += 1;
        let (found, time) = match outcome {
            Ok(outcome) => outcome,
            Err(failure) => return self.shadow.note_error(failure.masked(&setup.variables)),
        };
        self.costs.push_front(time.as_secs_f64() / live_time.as_secs_f64().max(1e-9));
        self.costs.truncate(COSTS_KEPT);
        let mut costs = Vec::from(self.costs.clone());
        costs.sort_by(f64::total_cmp);
        let differing: Vec<_> =
            expected.iter().zip(&found).filter(|(live, shadow)| differ(live, shadow)).collect();

        let mut findings = self.shadow.findings.lock();
        findings.relative_cpu = Some(costs[(costs.len() - 1) / 2]);
        findings.results += expected.len().min(found.len()) as u64;
        findings.differing += differing.len() as u64;
        for (live, shadow) in differing.into_iter().take(DIFFERENCES_KEPT) {
            let [key, input, live, shadow] = [&live.key, &live.input, &live.output, &shadow.output]
                .map(|text| printable(&setup.variables.mask(text)));
            findings.differences.push_front(Difference { key, input, live, shadow });
        }
        findings.differences.truncate(DIFFERENCES_KEPT);
    }
}

/// The order of an object's fields is no difference.
fn differ(live: &Answer, shadow: &Answer) -> bool {
    !wasmill_formats::is_same_json(&live.output, &shadow.output)
}
