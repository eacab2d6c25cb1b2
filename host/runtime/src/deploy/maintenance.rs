//! What a host posts for its tasks: a sweep that they have finished, and a probation that has failed.

use super::Deploys;
use crate::control::{Deploy, Message};
use crate::job::versions::Version;
use crate::report::SweepStatus;
use crate::{ErrorKind, Job, Result};
use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct VersionMaintenance {
    /// By step and version.
    failed_fallbacks: BTreeSet<(usize, u32)>,
}

impl VersionMaintenance {
    pub fn carry_out(&mut self, job: &Job) -> Result<()> {
        for step in job.steps() {
            let Some(version) = &job.versions(step).current() else { continue };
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
            .map(|fault| job.deploys().fall_back(step, &fault))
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
    let Some((sweep, swept)) = job.deploys().sweep_of(step, &version.deploy) else { return Ok(()) };
    let is_new = |partition: &u32| !swept.contains(partition);
    let partitions: Vec<_> = sweep.done_here.into_iter().filter(is_new).collect();
    if partitions.is_empty() {
        return Ok(());
    }
    let message = Message::Swept {
        edition: job.topology.pipeline.edition,
        step: version.deploy.step.clone(),
        op: version.deploy.op,
        since: sweep.since,
        partitions,
        of: sweep.partitions,
    };
    job.control.post(&[message.posting(&job.new_id())])
}

impl Deploys<'_> {
    /// The deploy's sweep if it is unfinished, and the partitions that the metadata knows to be done.
    pub(crate) fn sweep_of(
        &self,
        step: usize,
        deploy: &Deploy,
    ) -> Option<(SweepStatus, BTreeSet<u32>)> {
        let metadata = self.job.control.metadata();
        let history = metadata.history(self.job.step(step));
        let migration = history.pending(deploy)?;
        let swept = history.swept_partitions(migration.since);
        let (plan, tasks) = (&self.job.topology.plan, self.job.tasks());
        let own = tasks.iter().filter_map(|task| Some((task.partition, task.sweeps.get(&step)?)));
        let own = own.filter(|(_, sweep)| sweep.since == migration.since);
        let status = SweepStatus {
            from: migration.other,
            to: deploy.build.manifest.state_version,
            partitions: plan.store_partitions(plan.locate(step)?.1.store?),
            partitions_done: swept.len() as u32,
            migrated: own.clone().map(|(_, sweep)| sweep.migrated).sum(),
            failure: own.clone().find_map(|(_, sweep)| sweep.failure.clone()),
            since: migration.since,
            done_here: own
                .filter(|(_, sweep)| sweep.is_done())
                .map(|(partition, _)| partition)
                .collect(),
        };
        Some((status, swept))
    }
}
