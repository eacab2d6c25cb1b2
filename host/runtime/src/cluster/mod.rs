//! Answers for the whole job from any host, by asking the others.

mod overview;
mod query;

pub use query::Found;

use crate::control::{Contact, Role};
use crate::{Error, Job, Result, Skip};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmill_engine::Selection;

/// Carries questions to other hosts' [`Job::answer`].
pub trait Peers: Send + Sync {
    /// One answer for each. A host that cannot be reached is a `Retry`.
    fn ask(&self, questions: &[(Contact, Question)]) -> Vec<Result<Value>>;
}

/// What one host asks another about itself. Hosts of two releases may meet, so it only grows.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Question {
    Status,
    IsLive { step: String, version: u32 },
    Takeovers { step: String },
    Rows { step: String, selection: Selection, partitions: Vec<u32>, may_be_stale: bool },
    Incident { step: String, partition: Option<u32> },
    Skip(Skip),
}

impl Question {
    pub fn changes_the_job(&self) -> bool {
        matches!(self, Question::Skip(_))
    }
}

impl Job {
    pub fn answer(&self, question: &Question) -> Result<Value> {
        let step = |name: &str| self.topology.pipeline.step_named(name).map_err(Error::retry);
        Ok(match question {
            Question::Status => json!(self.local_status()),
            Question::IsLive { step: name, version } => {
                self.control.catch_up()?;
                json!(
                    self.has_loaded_latest(step(name)?) && self.is_live_here(step(name)?, *version)
                )
            }
            Question::Takeovers { step: name } => json!(self.takeovers(step(name)?)?),
            Question::Rows { step: name, selection, partitions, may_be_stale } => {
                json!(self.local_rows(step(name)?, selection, partitions, *may_be_stale)?)
            }
            Question::Incident { step: name, partition } => {
                json!(self.local_incident(step(name)?, *partition)?)
            }
            Question::Skip(skip) => json!(self.local_skip(skip)?),
        })
    }

    /// Asks each of these hosts, this one among them or not.
    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        questions: Vec<(String, Question)>,
    ) -> Vec<Result<T>> {
        let metadata = self.control.metadata();
        let contact = |host: &String| {
            metadata.subscription(host).filter(|_| *host != self.parts.host)?.contact.clone()
        };
        let contacts: Vec<_> = questions.iter().map(|(host, _)| contact(host)).collect();
        drop(metadata);
        let remote: Vec<_> = (contacts.iter().zip(&questions))
            .filter_map(|(contact, (_, question))| Some((contact.clone()?, question.clone())))
            .collect();
        let mut answers = self.parts.cluster.iter().flat_map(|cluster| cluster.peers.ask(&remote));
        let answer = |(contact, (host, question)): (&Option<Contact>, &(String, Question))| {
            let answer = match contact {
                None if *host == self.parts.host => self.answer(question),
                _ => (contact.as_ref().and_then(|_| answers.next())).unwrap_or_else(|| {
                    Err(Error::retry(format!("host {host} has given no address")))
                }),
            };
            serde_json::from_value(answer?).map_err(|error| {
                Error::retry(format!("the answer of host {host} cannot be read: {error}"))
            })
        };
        contacts.iter().zip(&questions).map(answer).collect()
    }

    /// Asks this host, and the others that run the job's topology.
    pub(crate) fn ask_all<T: DeserializeOwned>(&self, question: &Question) -> Vec<Result<T>> {
        let hosts = self.hosts(|role| matches!(role, Role::Working | Role::Leaving));
        self.ask(hosts.into_iter().map(|host| (host, question.clone())).collect())
    }

    /// A host with another pipeline file than the one that runs cannot speak for the job.
    pub(crate) fn refuse_if_waiting(&self) -> Result<()> {
        if self.placement().is_none_or(|placement| placement.share.role != Role::Waiting) {
            return Ok(());
        }
        let working = self.hosts(|role| role == Role::Working).pop().unwrap_or_default();
        let contact = self
            .control
            .metadata()
            .subscription(&working)
            .and_then(|subscription| subscription.contact.clone());
        let url = contact.map(|contact| contact.url).unwrap_or_default();
        Err(Error::retry(format!(
            "this host waits, with another pipeline file than the one that runs; ask the host at {url}"
        )))
    }

    /// This one first.
    fn hosts(&self, is_wanted: fn(Role) -> bool) -> Vec<String> {
        let metadata = self.control.metadata();
        let shares =
            metadata.last_assignment().into_iter().flat_map(|assignment| &assignment.shares);
        let others = shares.filter(|share| share.host != self.parts.host && is_wanted(share.role));
        std::iter::once(&self.parts.host).chain(others.map(|share| &share.host)).cloned().collect()
    }

    /// Whether every task of the step has committed `version` or a later one.
    pub fn is_live(&self, step: usize, version: u32) -> Result<bool> {
        if !self.is_live_here(step, version) {
            return Ok(false);
        }
        let answers =
            self.ask_all(&Question::IsLive { step: self.step(step).name.clone(), version });
        Ok(answers.into_iter().collect::<Result<Vec<bool>>>()?.into_iter().all(|is_live| is_live))
    }
}
