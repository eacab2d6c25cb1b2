//! Answers what other hosts ask this one.

use crate::{Error, Job, Question, Result};
use serde_json::{Value, json};

impl Job {
    pub fn answer(&self, question: &Question) -> Result<Value> {
        let step = |name: &str| self.topology.pipeline.step_named(name).map_err(Error::retry);
        Ok(match question {
            Question::Status => json!(self.statuses().local_status()),
            Question::IsLive { step: name, version } => {
                json!(self.deploys().is_live_and_latest_here(step(name)?, *version)?)
            }
            Question::Takeovers { step: name } => json!(self.deploys().takeovers(step(name)?)?),
            Question::Rows { step: name, ordinal, selection, partitions, may_be_stale } => {
                json!(self.queries().local_rows(
                    (step(name)?, *ordinal),
                    selection,
                    partitions,
                    *may_be_stale
                )?)
            }
            Question::Incident { step: name, partition } => {
                json!(self.admin().local_incident(step(name)?, *partition)?)
            }
            Question::Cut { id, request } => self.answer_cut(id, request)?,
            Question::Erase(request) => json!(self.admin().local_erase(request)?),
            Question::Skip(skip) => json!(self.admin().local_skip(skip)?),
        })
    }
}
