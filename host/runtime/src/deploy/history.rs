//! What `wasmill history` shows.

use crate::control::{Deploy, Reason};
use crate::{Error, ErrorKind, Job, Question, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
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

impl Job {
    pub fn history(&self, step: usize) -> Result<History> {
        let name = &self.step(step).name;
        let describe = |(deploy, version): (&Deploy, u32)| VersionStatus {
            version,
            at: deploy.at,
            reason: deploy.reason.clone(),
            logic: deploy.build.name(),
            digest: deploy.build.digest().map(str::to_owned),
            state_version: deploy.build.manifest.state_version,
            config: self.step(step).variables.conceal(&deploy.build.config).json().clone(),
            probation_until: deploy.probation_until,
            took_over: Vec::new(),
        };
        let is_current = match self.control.catch_up() {
            Err(error) if matches!(error.kind, ErrorKind::Retry | ErrorKind::Restart) => false,
            outcome => outcome.map(|()| true)?,
        };
        let metadata = self.control.metadata();
        let mut versions: Vec<_> =
            metadata.history(self.step(step)).deploys.iter().zip(1..).map(describe).collect();
        drop(metadata);
        let answers =
            self.ask_all::<Vec<(u32, Takeover)>>(&Question::Takeovers { step: name.clone() });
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
        if !self.is_ready() {
            return Err(Error::retry("tasks are moving or being restored"));
        }
        let (plan, mut all) = (&self.topology.plan, Vec::new());
        let stage = plan.locate(step).map_or(0, |(stage, _)| stage);
        let tasks = self.tasks_of(stage);
        self.store_write_behind()?;
        for (topic, store) in
            plan.stages[stage].nodes.iter().filter_map(|node| node.topic.zip(node.store))
        {
            for partition in tasks.iter().map(|task| task.partition) {
                for (number, offset) in
                    stored::takeovers(&self.store_partition(store, partition), self.step(step))?
                {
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
