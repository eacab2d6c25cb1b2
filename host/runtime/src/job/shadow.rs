//! The queue through which workers hand copies of their calls to a shadow version.

use crate::ShadowStatus;
use crate::control::Deploy;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use wasmill_engine::{Sample, Tap};
use wasmill_pipeline::Variables;

pub(crate) const QUEUED_SAMPLES_MAX: usize = 32;

pub(crate) const QUEUED_BYTES_MAX: usize = 4 << 20;

pub(crate) struct Shadow {
    pub deploy: Deploy,
    pub(crate) samples: Mutex<VecDeque<Sample>>,
    pub(crate) skipped: AtomicU64,
    pub(crate) findings: Mutex<ShadowStatus>,
}

impl Shadow {
    pub(crate) fn new(deploy: Deploy, variables: &Variables) -> Shadow {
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

    pub(crate) fn note_error(&self, error: impl ToString) {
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
