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

use crate::control::{self, Applied, ClusterMetadata, Edit, Message};
use crate::job::successor::PipelineFile;
use crate::report::Status;
use crate::topics::provision::TopicValidation;
use crate::{Candidate, Code, Error, Job, Manner, Question, Result};
use crate::{restore, roster};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use wasmill_pipeline::{LogicSource, Pipeline, Step};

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
    metadata.last_assignment().into_iter().flat_map(|it| it.working_hosts())
}

impl Edits<'_> {
    fn file(&self) -> Result<&dyn PipelineFile> {
        self.job.file().ok_or_else(|| {
            Error::refused("a run on files keeps its sources, steps and sinks; start it again")
        })
    }

    /// What it would do, unless it would be refused. This changes nothing.
    pub fn outline(&self, proposal: &Proposal) -> Result<EditOutline> {
        outline::of(self.job, &self.validate(proposal)?.0, &proposal.digests)
    }

    /// Gives its pipeline with the stored names, and the metadata that this job was found to be current in.
    fn validate(&self, proposal: &Proposal) -> Result<(Pipeline, Arc<ClusterMetadata>)> {
        let job = self.job;
        job.refuse_if_waiting()?;
        job.control.catch_up()?;
        let metadata = job.control.metadata();
        if job.is_over() || job.is_behind_edits(&metadata) || !roster::is_in_roster(job, &metadata)
        {
            return Err(Error::retry(
                "the job is still starting, or taking up an edit; try again shortly",
            ));
        }
        let mut pipeline = self.file()?.parse(Some(&proposal.applied))?;
        pipeline.read_anew(&pipeline.independent_sources(&job.topology.pipeline));
        let validation = TopicValidation::beside(job, pipeline)?;
        validation.refuse_unprovided()?;
        roster::refuse_returns(&validation.pipeline, &metadata)?;
        restore::check_starts(job, &validation.pipeline, &validation.plan)?;
        Ok((validation.pipeline, metadata))
    }

    /// It takes the place of any that is pending. Returns its number, or nothing if the job has this definition already.
    pub fn propose(&self, proposal: Proposal) -> Result<Option<u32>> {
        let job = self.job;
        let (mut new, mut metadata) = self.validate(&proposal)?;
        let outline = outline::of(job, &new, &proposal.digests)?;
        if let Some(name) = outline.drops().find(|&name| !proposal.drops.contains(name)) {
            return Err(Error::refused(format!(
                "this would delete the state of `{name}`, which has not been agreed to; apply it again"
            )));
        }
        let is_needed = new.definition.digest != job.topology.pipeline.definition.digest;
        let steps = new
            .steps
            .iter()
            .enumerate()
            .filter(|(_, it)| is_needed && outline.new_logic.contains(&it.name));
        let load = |(index, step)| Ok((index, self.load(step, &proposal.components)?));
        let candidates = steps.map(load).collect::<Result<Vec<_>>>()?;
        if let Some(edit) = metadata.edits.pending.as_ref().map(|it| it.number) {
            let reason = "another `apply` has taken its place".into();
            job.control.post(&[Message::Recall { edit, reason }.posting(&job.new_id())])?;
            // The names that that one has used are no longer free.
            (new, metadata) = self.validate(&proposal)?;
        }
        if !is_needed {
            return Ok(None);
        }
        let (deploys, mut postings) =
            job.deploys().draft_all(&new, &candidates, proposal.manner)?;
        let (before, after) = (job.topology.pipeline.stored_names(), new.stored_names());
        let fingerprint = |step: &Step| {
            let coming = deploys.iter().find(|it| it.step == step.identity.stored);
            let deploy = coming.or(metadata.history(step).current())?;
            Some((step.identity.stored.clone(), deploy.build.fingerprint()))
        };
        // Its number makes it void if another has been proposed since it was validated.
        let (number, id) = (metadata.edits.last_number + 1, job.new_id());
        let edit = Edit {
            number,
            id: id.clone(),
            digest: new.definition.digest.clone(),
            replaces: replaced_files(&metadata)?,
            adds: &after - &before,
            drops: &before - &after,
            reads_anew: new.independent_sources(&job.topology.pipeline),
            logic: new.steps.iter().filter_map(fingerprint).collect(),
            deploys,
        };
        let applied = Applied { pipeline: new.definition.text(), ..proposal.applied };
        postings.extend(control::chunks(
            &edit.digest,
            &id,
            serde_json::json!(applied).to_string().as_bytes(),
        ));
        postings.push(Message::Propose(edit).posting(&id));
        job.control.post(&postings)?;
        let edits = &job.control.metadata().edits;
        match edits
            .pending
            .iter()
            .chain(&edits.current)
            .chain(edits.recalled.iter().map(|it| &it.0))
            .any(|it| it.id == id)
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
            let recalled = edits.recalled.clone().filter(|it| it.0.number == number);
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

    /// For a host that was opened on its own file though an edit has replaced that. All hosts then run their own files
    /// again, and from the same moment on this logic, which is by step. If some run a file that has not been replaced, the
    /// logic is left for when this file takes over from theirs.
    pub fn return_to_file(&self, candidates: &[(usize, Candidate)]) -> Result<()> {
        let job = self.job;
        job.control.catch_up()?;
        let is_replaced = || {
            Ok::<_, Error>(
                job.control.metadata().edits.in_place_of(self.file()?.digest()).is_some(),
            )
        };
        if !is_replaced()? {
            return Ok(());
        }
        let metadata = job.control.metadata();
        let runs_as_it_is = |file: &String| metadata.edits.in_place_of(file).is_none();
        let stays = working_hosts(&metadata)
            .filter_map(|host| metadata.subscription(host))
            .any(|it| it.host != job.parts.host && it.file.as_ref().is_some_and(runs_as_it_is));
        let candidates = if stays { &[] } else { candidates };
        let (deploys, mut postings) =
            job.deploys().draft_all(&job.topology.pipeline, candidates, Manner::Live)?;
        postings.push(Message::Unapply { deploys }.posting(&job.new_id()));
        job.control.post(&postings)?;
        match is_replaced()? {
            true => Err(Error::retry("another deploy has landed first")),
            false => Ok(()),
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
