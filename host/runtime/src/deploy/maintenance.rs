//! What a host posts for its tasks: a sweep that they have finished, and a probation that has failed.

use super::Version;
use crate::control::Message;
use crate::{ErrorKind, Job, Result};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct VersionMaintenance {
    /// By step and version.
    failed_fallbacks: BTreeSet<(usize, u32)>,
}

impl VersionMaintenance {
    pub fn carry_out(&mut self, job: &Job, versions: &[Arc<Version>]) -> Result<()> {
        for (step, version) in versions.iter().enumerate() {
            if version.deploy.probation_until.is_some() {
                self.watch_probation(job, step, version)?;
            }
            report_sweep(job, step, version)?;
        }
        Ok(())
    }

    fn watch_probation(&mut self, job: &Job, step: usize, version: &Version) -> Result<()> {
        let fault = job.tasks().into_iter().filter_map(|task| task.error).find(|fault| {
            fault.fails_probation
                && fault.step == job.step(step).name
                && fault.version == Some(version.number)
        });
        match fault
            .filter(|_| !self.failed_fallbacks.contains(&(step, version.number)))
            .map(|fault| job.fall_back(step, &fault))
        {
            Some(Err(error)) if !matches!(error.kind, ErrorKind::Retry | ErrorKind::Restart) => {
                tracing::error!(
                    "step `{}` cannot fall back, and stays paused: {error}",
                    job.step(step).name
                );
                self.failed_fallbacks.insert((step, version.number));
                Ok(())
            }
            outcome => outcome.unwrap_or(Ok(())),
        }
    }
}

fn report_sweep(job: &Job, step: usize, version: &Version) -> Result<()> {
    let Some((sweep, swept)) = job.sweep_of(step, &version.deploy) else { return Ok(()) };
    let is_new = |partition: &u32| !swept.contains(partition);
    let partitions: Vec<_> = sweep.done_here.into_iter().filter(is_new).collect();
    if partitions.is_empty() {
        return Ok(());
    }
    let message = Message::Swept {
        step: version.deploy.step.clone(),
        op: version.deploy.op,
        since: sweep.since,
        partitions,
        of: sweep.partitions,
    };
    job.control.post(&[message.posting(&job.new_id())])
}
