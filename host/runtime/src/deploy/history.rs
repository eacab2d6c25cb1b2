//! What `wasmill history` shows.

use super::Deploys;
use crate::control::{Deploy, Reason};
use crate::job::mailbox::Mailbox;
use crate::report::TaskStatus;
use crate::{Error, ErrorKind, Question, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_engine::stored;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct History {
    pub step: String,
    /// The oldest first.
    pub versions: Vec<VersionStatus>,
    /// False if Kafka could not be asked for newer versions, or a host for its offsets.
    pub is_complete: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct VersionStatus {
    pub version: u32,
    pub at: i64,
    pub reason: Reason,
    pub logic: String,
    pub digest: Option<String>,
    pub state_version: u32,
    pub config: serde_json::Value,
    pub probation_until: Option<i64>,
    /// A task that went straight on to a later version has none.
    pub took_over: Vec<Takeover>,
}

/// The version's first record in one of the inputs of the step's stage.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Takeover {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
}

impl Deploys<'_> {
    pub fn history(&self, step: usize) -> Result<History> {
        let name = &self.job.step(step).name;
        let describe = |(deploy, version): (&Deploy, u32)| VersionStatus {
            version,
            at: deploy.at,
            reason: deploy.reason.clone(),
            logic: deploy.build.name(),
            digest: deploy.build.digest().map(str::to_owned),
            state_version: deploy.build.manifest.state_version,
            config: self.job.step(step).variables.conceal(&deploy.build.config).json().clone(),
            probation_until: deploy.probation_until,
            took_over: Vec::new(),
        };
        let is_current = match self.job.control.catch_up() {
            Err(error) if matches!(error.kind, ErrorKind::Retry | ErrorKind::Restart) => false,
            outcome => outcome.map(|()| true)?,
        };
        let metadata = self.job.control.metadata();
        let mut versions: Vec<_> =
            metadata.history(self.job.step(step)).deploys.iter().zip(1..).map(describe).collect();
        let answers =
            self.job.ask_all(&Question::Takeovers { step: name.clone() }, || self.takeovers(step));
        let is_complete = is_current && answers.iter().all(Result::is_ok);
        let mut takeovers: Vec<_> = answers.into_iter().flatten().flatten().collect();
        takeovers.sort();
        takeovers.dedup();
        for (number, takeover) in takeovers {
            versions
                .get_mut((number as usize).wrapping_sub(1))
                .into_iter()
                .for_each(|version| version.took_over.push(takeover.clone()));
        }
        Ok(History { step: name.clone(), versions, is_complete })
    }

    /// Of this host's tasks, each with its version.
    pub(crate) fn takeovers(&self, step: usize) -> Result<Vec<(u32, Takeover)>> {
        if !self.job.is_ready() {
            return Err(Error::retry("tasks are moving or being restored"));
        }
        let (plan, mut all) = (&self.job.topology.plan, Vec::new());
        let stage = plan.locate(step).map_or(0, |(stage, _)| stage);
        let tasks = self.job.tasks_of(stage);
        self.job.store_write_behind()?;
        for (topic, store) in
            plan.stages[stage].nodes.iter().filter_map(|node| node.topic.zip(node.store))
        {
            for partition in tasks.iter().map(|task| task.partition) {
                for (number, offset) in stored::takeovers(
                    &self.job.store_partition(store, partition),
                    self.job.step(step),
                )? {
                    all.push((
                        number,
                        Takeover { topic: plan.topic(topic).name.clone(), partition, offset },
                    ));
                }
            }
        }
        Ok(all)
    }
}

impl Deploys<'_> {
    pub(crate) fn is_live_and_latest_here(&self, step: usize, version: u32) -> Result<bool> {
        self.job.control.catch_up()?;
        Ok(self.has_loaded_latest(step) && self.is_live_here(step, version))
    }

    /// Whether every task of the step on this host has committed `version` or a later one.
    pub(crate) fn is_live_here(&self, step: usize, version: u32) -> bool {
        let name = &self.job.topology.pipeline.steps[step].name;
        let has_switched =
            |task: &TaskStatus| task.versions.get(name).is_none_or(|&own| own >= version);
        let current = self.job.versions(step).current().as_ref().map(Arc::as_ptr);
        // A shadow comes and goes within one version.
        let is_commanded = |mailbox: &Mailbox| {
            mailbox.command.lock().versions.get(&self.job.step(step).id()).map(Arc::as_ptr)
                == current
        };
        self.job.mailboxes.iter().all(is_commanded)
            && self.job.is_ready()
            && self.job.tasks().iter().all(has_switched)
    }

    /// By step.
    pub fn live_versions(&self) -> Vec<Option<u32>> {
        self.job.steps().map(|step| self.job.versions(step).current().map(|it| it.number)).collect()
    }

    /// Whether every task of the step has committed `version` or a later one.
    pub fn is_live(&self, step: usize, version: u32) -> Result<bool> {
        if !self.is_live_here(step, version) {
            return Ok(false);
        }
        let question = Question::IsLive { step: self.job.step(step).name.clone(), version };
        let answers = self.job.ask_all(&question, || self.is_live_and_latest_here(step, version));
        Ok(answers.into_iter().collect::<Result<Vec<bool>>>()?.into_iter().all(|is_live| is_live))
    }
}
