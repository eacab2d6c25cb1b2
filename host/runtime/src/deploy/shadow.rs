//! A shadow version. Workers only hand over copies of their calls, while there is room. Another
//! thread compiles the shadow and runs each copy on it and on the live version, so nothing that it
//! does can hold a worker up.

use crate::job::shadow::Shadow;
use crate::job::versions::Version;
use crate::report::shadow::DIFFERENCES_KEPT;
use crate::{Activity, Difference, Job};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Answer, Running, Sample, Tap, printable};

const COSTS_KEPT: usize = 101;
/// So that shadows take a fifth of a core at most.
const REST_PER_WORK: u32 = 4;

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
            trials: job.steps().map(|_| None).collect(),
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
        if self.job.successor().is_some() {
            *self = ShadowRunner::new(self.job.latest());
        }
        let job = &*self.job;
        if job.is_stopping() {
            return Activity::Stopped;
        }
        let is_rested = job.parts.clock.elapsed() >= self.rest_until;
        let mut worked = None;
        for (step, trial) in self.trials.iter_mut().enumerate() {
            let version = job.versions(step).current();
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
        let loaded = job
            .deploys()
            .load_own(step, &shadow.deploy)
            .inspect_err(|error| shadow.note_error(error));
        let pair = loaded.ok().map(|loaded| [version.own.start(0, false), loaded.start(0, false)]);
        Trial { shadow: shadow.clone(), pair, costs: VecDeque::new() }
    }

    fn compare(&mut self, job: &Job, step: usize, sample: Sample) {
        let Sample { invocation, mut state, tables } = sample;
        let Some([live, shadow]) = &mut self.pair else { return self.shadow.take(None) };
        let setup = wasmill_engine::Setup::new(job.step(step), &serde_json::Value::Null);
        let mut run = |running: &mut Running| {
            running.lend_tables(&tables);
            let began = job.parts.clock.elapsed();
            let outcome = invocation.run(running, &mut state);
            running.lend_tables(&Default::default());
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
