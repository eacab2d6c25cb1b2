//! Changes the sources, steps and sinks of a running job. An edit goes through these stages:
//!
//! 1. One host checks it against the job's state, and proposes it with the logic of its steps.
//! 2. Each host [prepares](Preparation) a successor of its job, and says so in its subscription. One that cannot recalls the edit.
//! 3. The host with the first task enacts it, and the next assignment is of the new topology.
//! 4. Each worker commits, and opens its tasks again on the state that they have in memory.

mod catching_up;
mod outline;
mod preparation;

pub(crate) use catching_up::CatchingUp;
pub use outline::{Action, Change, EditOutline};
pub(crate) use preparation::Preparation;

use crate::control::{Applied, ClusterMetadata, Edit, Message, Role};
use crate::job::successor::PipelineFile;
use crate::report::Status;
use crate::roster;
use crate::topics::provision::TopicValidation;
use crate::{Candidate, Code, Error, Job, Manner, Question, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_pipeline::{LogicSource, Step};

/// With its schemas and configs. The control topic takes it as one record.
const EDIT_BYTES_MAX: usize = 768 << 10;
/// How many earlier files stand for the current definition.
const REPLACED_MAX: usize = 64;

pub struct Edits<'a> {
    job: &'a Job,
}

pub struct Proposal {
    pub applied: Applied,
    /// By step: the SHA-256 of its plugin.
    pub digests: BTreeMap<String, String>,
    /// By step: those of them that the outline says are needed.
    pub components: BTreeMap<String, Code>,
    /// The sources and steps whose state the user has agreed to drop.
    pub drops: BTreeSet<String>,
    pub manner: Manner,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum EditProgress {
    /// The job runs as it was, until these hosts are ready.
    Preparing {
        hosts: Vec<String>,
    },
    /// Nothing has changed.
    Recalled {
        reason: String,
    },
    /// It is the job's, and not all of its tasks run yet.
    Starting,
    Running,
}

impl Job {
    pub fn edits(&self) -> Edits<'_> {
        Edits { job: self }
    }
}

/// The hosts that run the job, and have yet to prepare this edit.
fn unprepared(metadata: &ClusterMetadata, edit: &Edit) -> Vec<String> {
    let is_ready = |host: &String| {
        let next = metadata.subscription(host).and_then(|it| it.next.as_ref());
        next.is_some_and(|(number, _)| *number == edit.number)
    };
    working_hosts(metadata).filter(|host| !is_ready(host)).cloned().collect()
}

fn working_hosts(metadata: &ClusterMetadata) -> impl Iterator<Item = &String> {
    let shares = metadata.last_assignment().into_iter().flat_map(|it| &it.shares);
    shares.filter(|share| share.role == Role::Working).map(|share| &share.host)
}

impl Edits<'_> {
    fn file(&self) -> Result<&dyn PipelineFile> {
        self.job.file().ok_or_else(|| {
            Error::refused("a run on files keeps its sources, steps and sinks; start it again")
        })
    }

    /// What it would do, unless it would be refused. This changes nothing.
    pub fn outline(&self, proposal: &Proposal) -> Result<EditOutline> {
        Ok(outline::of(self.job, &self.validate(proposal)?, &proposal.digests))
    }

    fn validate(&self, proposal: &Proposal) -> Result<TopicValidation> {
        let job = self.job;
        job.refuse_if_waiting()?;
        job.control.catch_up()?;
        let metadata = job.control.metadata();
        if job.is_over() || job.is_overtaken(&metadata) || !roster::is_in_roster(job, &metadata) {
            return Err(Error::retry(
                "the job is still starting, or taking up an edit; try again shortly",
            ));
        }
        let pipeline = self.file()?.parse(Some(&proposal.applied))?;
        let validation = TopicValidation::beside(job, pipeline)?;
        validation.refuse_unprovided()?;
        roster::refuse_returns(&validation.pipeline, &metadata)?;
        Ok(validation)
    }

    /// It takes the place of any that is pending. Returns its number, or nothing if the job has this definition already.
    pub fn propose(&self, proposal: Proposal) -> Result<Option<u32>> {
        let job = self.job;
        let mut validation = self.validate(&proposal)?;
        if let Some(edit) = job.control.metadata().edits.pending.as_ref().map(|it| it.number) {
            let reason = "another `apply` has taken its place".into();
            job.control.post(&[Message::Recall { edit, reason }.posting(&job.new_id())])?;
            // The names that that one has used are no longer free.
            validation = self.validate(&proposal)?;
        }
        let (old, new) = (&job.topology.pipeline, &validation.pipeline);
        if old.definition.digest == new.definition.digest {
            return Ok(None);
        }
        let outline = outline::of(job, &validation, &proposal.digests);
        if let Some(name) = outline.drops().find(|&name| !proposal.drops.contains(name)) {
            return Err(Error::refused(format!(
                "this would delete the state of `{name}`, which has not been agreed to; apply it again"
            )));
        }
        let (mut postings, mut deploys) = (Vec::new(), Vec::new());
        for step in new.steps.iter().filter(|it| outline.new_logic.contains(&it.name)) {
            let candidate = self.load(step, &proposal.components)?;
            let (deploy, chunks) =
                job.deploys().draft_for_edit(step, &candidate, proposal.manner)?;
            deploys.push(deploy);
            postings.extend(chunks);
        }
        let metadata = job.control.metadata();
        let [before, after] = [old, new].map(|it| -> BTreeSet<_> {
            it.identities().map(|(_, identity)| identity.stored.clone()).collect()
        });
        let edit = Edit {
            number: metadata.edits.last_number + 1,
            applied: Applied { pipeline: new.definition.text(), ..proposal.applied },
            digest: new.definition.digest.clone(),
            replaces: replaced_files(&metadata)?,
            adds: &after - &before,
            drops: &before - &after,
            deploys,
        };
        let (number, digest) = (edit.number, edit.digest.clone());
        let proposing = Message::Propose(edit).posting(&job.new_id());
        if proposing.1.as_ref().is_some_and(|it| it.len() > EDIT_BYTES_MAX) {
            return Err(Error::refused(format!(
                "an edit may have at most {} KiB, with its configs and schemas; deploy large configs afterwards, \
                 or take the schemas from a registry",
                EDIT_BYTES_MAX >> 10
            )));
        }
        postings.push(proposing);
        job.control.post(&postings)?;
        let edits = &job.control.metadata().edits;
        let mut known = edits.pending.iter().chain(&edits.current);
        match known.any(|it| it.number == number && it.digest == digest)
            || edits.recalled.as_ref().is_some_and(|it| it.0 == number)
        {
            true => Ok(Some(number)),
            false => Err(Error::refused("another `apply` has landed first; try again")),
        }
    }

    fn load(&self, step: &Step, components: &BTreeMap<String, Code>) -> Result<Candidate> {
        let refused = |why: String| Error::refused(format!("step `{}`: {why}", step.name));
        let code = match &step.logic {
            LogicSource::Builtin(name) => Code::Builtin(name.clone()),
            LogicSource::Plugin(_) => (components.get(&step.name).cloned())
                .ok_or_else(|| refused("its component has not been sent; apply it again".into()))?,
        };
        Candidate::load(code, step.config.clone(), step, &*self.job.parts.loader)
            .map_err(|error| refused(error.to_string()))
    }

    pub fn progress(&self, number: u32) -> Result<EditProgress> {
        let job = self.job;
        job.control.catch_up()?;
        let metadata = job.control.metadata();
        let edits = &metadata.edits;
        if let Some(edit) = edits.pending.as_ref().filter(|it| it.number == number) {
            return Ok(EditProgress::Preparing { hosts: unprepared(&metadata, edit) });
        }
        let Some(edit) = edits.current.as_ref().filter(|it| it.number == number) else {
            let recalled = edits.recalled.clone().filter(|it| it.0 == number);
            return recalled.map(|(_, reason)| EditProgress::Recalled { reason }).ok_or_else(
                || {
                    Error::refused(format!(
                        "edit {number} is not the job's latest; see `wasmill status`"
                    ))
                },
            );
        };
        let runs_it = |status: Result<Status>| {
            status.is_ok_and(|it| {
                it.ready && it.definition.is_some_and(|it| it.digest == edit.digest)
            })
        };
        let statuses = job.ask_all(&Question::Status, || Ok(job.statuses().local_status()));
        Ok(if statuses.into_iter().all(runs_it) {
            EditProgress::Running
        } else {
            EditProgress::Starting
        })
    }

    /// For a host that was opened on its own file though an edit has replaced that. All hosts then run their own files again.
    pub fn return_to_file(&self) -> Result<()> {
        let job = self.job;
        match job.control.metadata().edits.in_place_of(self.file()?.digest()) {
            Some(_) => job.control.post(&[Message::Unapply.posting(&job.new_id())]),
            None => Ok(()),
        }
    }
}

/// Those that the hosts have now, after those that earlier edits have replaced or brought.
fn replaced_files(metadata: &ClusterMetadata) -> Result<Vec<String>> {
    let earlier =
        metadata.edits.current.iter().flat_map(|it| it.replaces.iter().chain([&it.digest]));
    let mut all: Vec<_> = earlier.cloned().collect();
    for host in working_hosts(metadata) {
        let subscription = metadata.subscription(host);
        let subscription = subscription
            .ok_or_else(|| Error::retry("the group is rebalancing; try again shortly"))?;
        let file = subscription.file.clone().ok_or_else(|| {
            Error::refused(format!(
                "host {host} is of a release that cannot change sources, steps and sinks while it runs; upgrade it first"
            ))
        })?;
        all.retain(|known| *known != file);
        all.push(file);
    }
    all.drain(..all.len().saturating_sub(REPLACED_MAX));
    Ok(all)
}
