//! Keeps steps and their logic together when the job goes over to another pipeline file by a restart.
//!
//! Versions outlast a restart, and a new file runs only once most hosts have it. So a file that changes both would run
//! its steps with the old logic or, with `--apply`, give its logic to the old steps. The first is refused. For the
//! second, the deploys wait, and land in one message with the file's entry in the roster.

use super::Deploys;
use crate::control::{ClusterMetadata, Message};
use crate::job::file_logic::FileLogic;
use crate::{Candidate, Error, ErrorKind, Manner, Result, roster};
use std::collections::BTreeMap;

const OTHER_FILE: &str = "this host's pipeline differs from the one that the job last ran in its guarantee, sources, steps or sinks";

impl Deploys<'_> {
    /// [Adopts](Self::adopt) the file of a host that is about to join. A step whose logic does not load has no candidate.
    pub fn adopt_file(&self, candidates: &[(usize, Candidate)], apply: bool) -> Result<()> {
        let (job, pipeline) = (self.job, &self.job.topology.pipeline);
        let mut file = FileLogic::default();
        for (step, candidate) in candidates {
            let stored = job.step(*step).identity.stored.clone();
            file.fingerprints.insert(stored, candidate.build.fingerprint());
            if apply {
                file.to_deploy.push((*step, self.spelled(*step, candidate.clone())?));
            }
        }
        *job.file_logic.lock() = file.clone();
        job.control.catch_up()?;
        let metadata = job.control.metadata();
        let takes_over = self.takes_over(&metadata);
        let unloaded =
            pipeline.steps.iter().find(|it| !file.fingerprints.contains_key(&it.identity.stored));
        if let Some(step) = unloaded.filter(|_| takes_over) {
            return Err(Error::refused(format!(
                "{OTHER_FILE}, so it needs its own logic for step `{}`, which does not load; mend that first",
                step.name
            )));
        }
        let defers = takes_over && apply;
        if defers {
            // A deploy that does not fit the state is refused now, while the old file still runs.
            file.to_deploy.retain(|it| self.has_version(it.0));
            self.draft_all(pipeline, &file.to_deploy, Manner::Live)?;
        } else {
            self.refuse_mixture(&metadata)?;
        }
        for (step, candidate) in candidates.iter().filter(|it| !(defers && self.has_version(it.0)))
        {
            self.adopt(*step, candidate.clone(), apply)?;
        }
        if defers { self.load_or_change_over() } else { Ok(()) }
    }

    /// A host needs a version of each step to join. If the live one does not load, only an idle job can be given the file's.
    fn load_or_change_over(&self) -> Result<()> {
        let job = self.job;
        // A run on files has no other host to wait for.
        if job.file().is_none() {
            return self.change_over(|| true);
        }
        match job.steps().try_for_each(|step| self.follow_history(step).map(drop)) {
            Err(error) if error.kind != ErrorKind::Retry => {}
            outcome => return outcome,
        }
        let members = job.parts.log.members(&job.topology.pipeline.name)?;
        if members.iter().any(|it| it.host.as_ref() != Some(&job.parts.host)) {
            return Err(Error::retry(
                "this host cannot wait beside those that run another file, since it cannot load their logic; stop them, or use `wasmill apply`",
            ));
        }
        self.change_over(|| true)
    }

    /// Whether the job last ran another flow than this host has.
    fn takes_over(&self, metadata: &ClusterMetadata) -> bool {
        metadata.is_of_other_flow(&self.job.topology.pipeline)
    }

    /// Whether it has loaded the logic that came with its flow, which another host may have posted.
    /// A host that cannot must leave, or its tasks would run nowhere.
    pub(crate) fn has_logic_of_flow(&self, metadata: &ClusterMetadata) -> Result<bool> {
        for step in self.job.steps() {
            let (versions, history) =
                (self.job.versions(step), metadata.history(self.job.step(step)));
            if versions.current().map_or(0, |it| it.number) < history.flow_since() {
                let failure = versions.failure.lock().clone();
                return failure
                    .filter(|(number, _)| *number == history.number())
                    .map_or(Ok(false), |(_, error)| Err(error));
            }
        }
        Ok(true)
    }

    /// Whether it runs tasks though another file has entered the roster, whose logic is then not for this job's steps.
    pub(crate) fn is_overtaken(&self, metadata: &ClusterMetadata) -> bool {
        self.takes_over(metadata) && self.job.group.runs_the_job()
    }

    /// By stored name: the logic that this job's steps were written with, in the host's file or the applied one.
    fn own_fingerprints(&self, metadata: &ClusterMetadata) -> BTreeMap<String, String> {
        let definition = &self.job.topology.pipeline.definition;
        let edit = metadata.edits.current.as_ref().filter(|it| it.digest == definition.digest);
        let mut all = edit.map(|it| it.logic.clone()).unwrap_or_default();
        all.extend(self.job.file_logic.lock().fingerprints.clone());
        all
    }

    fn refuse_mixture(&self, metadata: &ClusterMetadata) -> Result<()> {
        let (pipeline, edits) = (&self.job.topology.pipeline, &metadata.edits);
        // An edit's logic was checked as it was enacted, so a deploy since then is one for its steps.
        let is_enacted = edits.awaits_roster
            && edits.current.as_ref().is_some_and(|it| it.digest == pipeline.definition.digest);
        if is_enacted || !self.takes_over(metadata) {
            return Ok(());
        }
        let fingerprints = self.own_fingerprints(metadata);
        let (mut unfit, mut stale) = (Vec::new(), Vec::new());
        for step in &pipeline.steps {
            let (own, history) = (fingerprints.get(&step.identity.stored), metadata.history(step));
            let Some((own, live)) = own.zip(history.current()) else { continue };
            let named = format!(
                "step `{}` (version {}, {})",
                step.name,
                history.number(),
                live.build.name()
            );
            // A host that has only waited has still posted its new steps' first versions.
            let flow = live.flow.as_ref().filter(|it| metadata.flows.has_run(it));
            if flow != Some(&pipeline.flow_digest) && !history.stands_in_for(own, &metadata.flows) {
                unfit.push(named);
            } else if live.build.fingerprint() != *own {
                stale.push(named);
            }
        }
        if unfit.is_empty() {
            return Ok(());
        }
        let mut message = format!(
            "{OTHER_FILE}, and has other logic or config than the job has for {}. Start with --apply to run the file's steps and logic together",
            unfit.join(" and ")
        );
        if !stale.is_empty() {
            message += &format!(
                ". That also takes back what was deployed to {}, unless you put it into the file",
                stale.join(" and ")
            );
        }
        // Otherwise the steps are the applied ones, and the file's logic is not looked at.
        if !self.job.file_logic.lock().fingerprints.is_empty() {
            message += ". Only if the job's logic fits the new steps, you can put it into the file instead";
        }
        Err(Error::refused(message))
    }

    /// Records that this host's file is the one that runs. Call before any task takes a record.
    /// Another topology may win meanwhile, so it posts only if it `is_still_due`.
    pub(crate) fn change_over(&self, is_still_due: impl Fn() -> bool) -> Result<()> {
        let (job, metadata) = (self.job, self.job.control.metadata());
        if roster::is_in_roster(job, &metadata) {
            return Ok(());
        }
        let (pipeline, mut to_deploy) =
            (&job.topology.pipeline, job.file_logic.lock().to_deploy.clone());
        to_deploy.retain(|_| self.takes_over(&metadata));
        if to_deploy.is_empty() {
            self.refuse_mixture(&metadata)?;
        }
        let (deploys, mut postings) = match self.draft_all(pipeline, &to_deploy, Manner::Live) {
            // Another host's have landed first.
            Err(_) if roster::is_in_roster(job, &job.control.metadata()) => return Ok(()),
            drafts => drafts?,
        };
        let mut roster = roster::next_roster(job, &metadata)?;
        roster.flow = Some(pipeline.flow_digest.clone());
        let message = match deploys.is_empty() {
            true => Message::Roster(roster),
            false => Message::Changeover { roster, deploys },
        };
        postings.push(message.posting(&job.new_id()));
        // Should another host's land first, it is of the same topology.
        if is_still_due() { job.control.post(&postings) } else { Ok(()) }
    }
}
