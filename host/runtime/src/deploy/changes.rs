//! The changes that can be made to a step. Each is checked against the metadata, and posted with its parent.

use super::{Deploys, succession};
use crate::control::{self, Build, Deploy, LogicRef, Message, Posting, Reason};
use crate::{Candidate, Code, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use wasmill_engine::{Failure, Fault, try_on_state};
use wasmill_pipeline::{Config, Pipeline, Step};

/// How many times in a row a step can be rolled back. Older components are deleted.
pub(crate) const ROLLBACKS_MAX: usize = 3;
/// The control topic takes deploys that land together as one record.
const JOINT_DEPLOYS_BYTES_MAX: usize = 768 << 10;
/// Of each sort, over all partitions.
const TRIAL_VALUES: usize = 2048;
const TRIAL_VALUES_PER_PARTITION_MIN: usize = 16;

#[derive(Debug, Clone, Copy, Default)]
pub enum Manner {
    #[default]
    Live,
    OnProbation(Duration),
    Shadow,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Deployed {
    pub step: String,
    /// The live one, even if this was a shadow.
    pub version: u32,
    pub logic: String,
    /// False if this logic and config were live already.
    pub changed: bool,
}

struct Change<'a> {
    step: usize,
    /// The version that it was decided on.
    parent: u32,
    build: Build,
    /// The component, if it may be new to the control topic.
    bytes: Option<&'a [u8]>,
    reason: Reason,
    manner: Manner,
}

impl Deploys<'_> {
    fn step_name(&self, step: usize) -> &str {
        &self.job.topology.pipeline.steps[step].name
    }

    /// The step's current version, by all that has been posted.
    fn latest(&self, step: usize) -> Result<(u32, Option<Deploy>)> {
        self.job.control.catch_up()?;
        let metadata = self.job.control.metadata();
        let history = metadata.history(self.job.step(step));
        Ok((history.number(), history.current().cloned()))
    }

    /// Offers a step the pipeline file's logic. It is taken if the step has no history, or with
    /// `apply`. Otherwise a restart would undo a swap, so this only warns of a difference.
    pub fn adopt(&self, step: usize, candidate: Candidate, apply: bool) -> Result<()> {
        let (spec, candidate) = (self.job.step(step), self.spelled(step, candidate)?);
        self.job.versions(step).remember(&candidate.build, &candidate.program);
        let (number, current) = self.latest(step)?;
        let Some(current) = current else {
            // Should another host's first version land before this one, that one runs.
            return self.post(Change::to(step, number, &candidate, Manner::Live)).map(drop);
        };
        if apply {
            self.deploy_over(step, number, &current, &candidate, Manner::Live)?;
        } else if !candidate.build.is_same_as(&current.build) {
            tracing::warn!(
                "step `{}` runs version {number} ({}), whose logic or config differs from the \
                 pipeline file's; `wasmill apply` or --apply deploys the file's",
                spec.name,
                current.build.name(),
            );
        }
        Ok(())
    }

    /// A built-in spells keys as the stored state has them, which the file does not say.
    pub(super) fn spelled(&self, step: usize, candidate: Candidate) -> Result<Candidate> {
        let Code::Builtin(_) = candidate.code else { return Ok(candidate) };
        let (spec, loader) = (self.job.step(step), &*self.job.parts.loader);
        Candidate::load(candidate.code, candidate.build.config, spec, loader)
            .map_err(|error| Error::refused(error.to_string()))
    }

    pub fn has_version(&self, step: usize) -> bool {
        self.job.control.metadata().history(self.job.step(step)).current().is_some()
    }

    /// What is not given stays as it is.
    pub fn deploy(
        &self,
        step: usize,
        code: Option<Code>,
        config: Option<Config>,
        manner: Manner,
    ) -> Result<Deployed> {
        self.job.refuse_if_waiting()?;
        let (number, current) = self.latest(step)?;
        let current = current.ok_or_else(|| Error::retry("the job is still starting"))?;
        let code = code.map_or_else(|| self.code_of(&current.build), Ok)?;
        let config = config.unwrap_or_else(|| current.build.config.clone());
        let candidate = Candidate::load(
            code,
            config,
            &self.job.topology.pipeline.steps[step],
            &*self.job.parts.loader,
        )
        .map_err(|error| Error::refused(error.to_string()))?;
        // Other hosts may have gained the majority while it was compiled.
        self.job.refuse_if_waiting()?;
        self.deploy_over(step, number, &current, &candidate, manner)
    }

    fn deploy_over(
        &self,
        step: usize,
        number: u32,
        current: &Deploy,
        candidate: &Candidate,
        manner: Manner,
    ) -> Result<Deployed> {
        if candidate.build.is_same_as(&current.build) {
            return Ok(Deployed {
                step: self.step_name(step).to_owned(),
                version: number,
                logic: current.build.name(),
                changed: false,
            });
        }
        self.job.versions(step).remember(&candidate.build, &candidate.program);
        let outcome = self.make(Change::to(step, number, candidate, manner));
        if outcome.is_err() {
            self.job.versions(step).forget(&candidate.build);
        }
        outcome
    }

    /// Whether the version before this one ran among the job's sources and steps, so that it may run there again.
    pub(super) fn has_way_back(&self, deploy: &Deploy) -> bool {
        !deploy.came_with_flow
            && self.job.control.metadata().flows.fits(deploy, &self.job.topology.pipeline)
    }

    /// Goes back to the version before the current one, passing over those that were taken back.
    /// `expected` is the version to take back.
    pub fn roll_back(&self, step: usize, expected: Option<u32>) -> Result<Deployed> {
        self.job.refuse_if_waiting()?;
        let (name, (number, current)) = (self.step_name(step), self.latest(step)?);
        let has_earlier =
            self.job.control.metadata().history(self.job.step(step)).previous().is_some();
        if has_earlier && current.as_ref().is_some_and(|it| !self.has_way_back(it)) {
            return Err(Error::refused(format!(
                "the logic of step `{name}` came with other sources, steps or sinks, or a source or step has been added or removed since, \
                 so the version before it may not fit. \
                 Go back with `wasmill apply` and the earlier file, or deploy the logic that you want"
            )));
        }
        if expected.is_none()
            && matches!(current.map(|current| current.reason), Some(Reason::Fallback { .. }))
        {
            let further = match has_earlier {
                true => format!("to go back further, add --version {number}"),
                false => "it has no earlier version left".into(),
            };
            return Err(Error::refused(format!(
                "step `{name}` has already fallen back by itself; {further}"
            )));
        }
        let change = self.back(step, |to| Reason::Rollback { to })?;
        if change.parent != expected.unwrap_or(number) {
            return Err(Error::refused(format!(
                "step `{name}` is at version {} now; see `wasmill history`",
                change.parent
            )));
        }
        self.make(change)
    }

    /// Does nothing unless the version that failed its probation is still the current one, among the same steps.
    pub(super) fn fall_back(&self, step: usize, fault: &Fault) -> Result<()> {
        let (_, current) = self.latest(step)?;
        if self.job.is_behind_edits(&self.job.control.metadata())
            || current.is_some_and(|it| !self.has_way_back(&it))
        {
            return Ok(());
        }
        let change = self.back(step, |to| Reason::Fallback { to, fault: fault.clone().into() })?;
        if Some(change.parent) == fault.version && self.post(change)?.is_some() {
            tracing::error!(
                "falling back to the version before, which handles this record: {fault}"
            );
            self.follow_history(step)?;
        }
        Ok(())
    }

    fn back(&self, step: usize, reason: impl FnOnce(u32) -> Reason) -> Result<Change<'static>> {
        let (name, metadata) = (self.step_name(step), self.job.control.metadata());
        let history = metadata.history(self.job.step(step));
        let (to, previous) = history.previous().ok_or_else(|| {
            Error::refused(format!("step `{name}` has no earlier version left to go back to; deploy the plugin that you want"))
        })?;
        Ok(Change {
            step,
            parent: history.number(),
            build: previous.build.clone(),
            bytes: None,
            reason: reason(to),
            manner: Manner::Live,
        })
    }

    fn shadow_of(&self, step: usize) -> Result<(u32, Deploy)> {
        self.job.control.catch_up()?;
        let (name, metadata) = (self.step_name(step), self.job.control.metadata());
        let history = metadata.history(self.job.step(step));
        let missing = || {
            Error::refused(format!(
                "step `{name}` has no shadow; start one with `wasmill deploy --shadow`"
            ))
        };
        Ok((history.number(), history.shadow.clone().ok_or_else(missing)?))
    }

    /// With `shadow`, only the one that has this id.
    pub fn promote(&self, step: usize, shadow: Option<&str>, manner: Manner) -> Result<Deployed> {
        self.job.refuse_if_waiting()?;
        let (parent, Deploy { id, build, .. }) = self.shadow_of(step)?;
        if shadow.is_some_and(|wanted| wanted != id) {
            return Err(Error::refused(
                "another shadow has taken that one's place; see `wasmill status`",
            ));
        }
        self.make(Change { step, parent, build, bytes: None, reason: Reason::Promote, manner })
    }

    pub fn discard(&self, step: usize) -> Result<Deployed> {
        self.job.refuse_if_waiting()?;
        let (version, Deploy { id, step: stored, op, build, .. }) = self.shadow_of(step)?;
        self.job.control.post(&[
            Message::Discard { step: stored, op, shadow: id }.posting(&self.job.new_id())
        ])?;
        self.job.control.tidy(|| self.job.new_id())?;
        self.follow_history(step)?;
        Ok(Deployed {
            step: self.step_name(step).to_owned(),
            version,
            logic: build.name(),
            changed: true,
        })
    }

    fn make(&self, change: Change) -> Result<Deployed> {
        let (step, logic) = (change.step, change.build.name());
        let version = self.post(change)?.ok_or_else(landed_first)?;
        self.follow_history(step)?;
        Ok(Deployed { step: self.step_name(step).to_owned(), version, logic, changed: true })
    }

    /// Returns the step's version afterwards, or nothing if the change was void.
    fn post(&self, change: Change) -> Result<Option<u32>> {
        let Some((deploy, parent)) = self.draft(self.job.step(change.step), &change)? else {
            return Ok(None);
        };
        // A fall-back's parent has just shown that it reads the state, and must not be refused.
        if parent.is_some() && !matches!(deploy.reason, Reason::Fallback { .. }) {
            self.try_out(change.step, &deploy, parent)?;
        }
        let (id, step) = (deploy.id.clone(), change.step);
        let mut postings = change.chunks_for(&deploy);
        let is_shadow = matches!(change.manner, Manner::Shadow);
        postings.push(
            if is_shadow { Message::Shadow(deploy) } else { Message::Deploy(deploy) }.posting(&id),
        );
        self.job.control.post(&postings)?;
        let metadata = self.job.control.metadata();
        let (history, number) =
            (metadata.history(self.job.step(step)), change.parent + u32::from(!is_shadow));
        let landed = if is_shadow { history.shadow.as_ref() } else { history.version(number) };
        let has_landed = landed.is_some_and(|landed| landed.id == id);
        if let Err(error) = self.job.control.tidy(|| self.job.new_id()) {
            tracing::warn!("cannot delete old components yet: {error}");
        }
        Ok(has_landed.then_some(number))
    }

    /// The deploys that are to land together with this pipeline, and their chunks. `candidates` are by its steps.
    pub(crate) fn draft_all(
        &self,
        pipeline: &Pipeline,
        candidates: &[(usize, Candidate)],
        manner: Manner,
    ) -> Result<(Vec<Deploy>, Vec<Posting>)> {
        let (metadata, mut deploys, mut postings) =
            (self.job.control.metadata(), Vec::new(), Vec::new());
        for (step, candidate) in candidates {
            let spec = &pipeline.steps[*step];
            if !metadata
                .history(spec)
                .current()
                .is_some_and(|it| it.build.is_same_as(&candidate.build))
            {
                // The version before it may not fit the new steps, so there is nothing to fall back to.
                let came_with_flow = metadata.history(spec).current().is_some()
                    && metadata.is_of_other_flow(pipeline);
                let manner = if came_with_flow { Manner::Live } else { manner };
                let (deploy, chunks) = self.draft_one(spec, candidate, manner)?;
                let flow = Some(pipeline.flow_digest.clone());
                deploys.push(Deploy { came_with_flow, flow, ..deploy });
                postings.extend(chunks);
            }
        }
        if serde_json::json!(deploys).to_string().len() > JOINT_DEPLOYS_BYTES_MAX {
            return Err(Error::refused(format!(
                "the configs that change at once may have at most {} KiB together. \
                 Make them smaller, or first deploy one whose logic also fits the steps that run now",
                JOINT_DEPLOYS_BYTES_MAX >> 10
            )));
        }
        Ok((deploys, postings))
    }

    fn draft_one(
        &self,
        spec: &Step,
        candidate: &Candidate,
        manner: Manner,
    ) -> Result<(Deploy, Vec<Posting>)> {
        let parent = self.job.control.metadata().history(spec).number();
        let step = self.job.steps().find(|&it| self.job.step(it).id() == spec.id());
        // A new step has nothing to fall back to.
        let manner = if parent == 0 { Manner::Live } else { manner };
        let change = Change::to(step.unwrap_or(0), parent, candidate, manner);
        let (deploy, holder) = self.draft(spec, &change)?.ok_or_else(landed_first)?;
        if let Some(step) = step.filter(|_| spec.holds_state()) {
            self.job.versions(step).remember(&candidate.build, &candidate.program);
            let outcome = self.try_out(step, &deploy, holder);
            self.job.versions(step).forget(&candidate.build);
            outcome?;
        }
        let chunks = change.chunks_for(&deploy);
        Ok((deploy, chunks))
    }

    /// The message, and the logic whose state it takes over. Nothing if the step has moved on.
    fn draft(&self, spec: &Step, change: &Change) -> Result<Option<(Deploy, Option<Build>)>> {
        let (id, at) = (self.job.new_id(), self.job.parts.clock.wall());
        let metadata = self.job.control.metadata();
        let history = metadata.history(spec);
        if history.number() != change.parent {
            return Ok(None);
        }
        let mut build = change.build.clone();
        // A component that is kept is not sent again, unless the control topic has lost some of it.
        let is_whole = |kept: &&Build| {
            change
                .bytes
                .zip(kept.upload())
                .is_none_or(|(bytes, upload)| metadata.component(upload) == bytes)
        };
        let kept = history
            .kept()
            .filter(|kept| kept.has_code(&build.logic))
            .find(is_whole)
            .and_then(Build::upload);
        if let LogicRef::Component { upload, .. } = &mut build.logic {
            *upload = kept.unwrap_or(&id).to_owned();
        }
        let holder = history.current();
        if let Some(holder) = holder {
            let is_shadow = matches!(change.manner, Manner::Shadow);
            succession::refuse_misleading(
                &spec.name,
                &holder.build,
                &build,
                &change.reason,
                is_shadow,
            )?;
        }
        let original = change.reason.returns_to().and_then(|number| history.version(number));
        let own_flow = || Some(self.job.topology.pipeline.flow_digest.clone());
        let deploy = Deploy {
            migration: holder.map_or(Ok(None), |holder| {
                succession::migration(&spec.name, history, holder, &mut build)
            })?,
            probation_until: match change.manner {
                Manner::OnProbation(span) => {
                    Some(at.saturating_add_unsigned(span.as_millis() as u64))
                }
                Manner::Live | Manner::Shadow => None,
            },
            parent: history.current().map(|current| current.id.clone()),
            step: spec.identity.stored.clone(),
            op: spec.op(),
            reason: change.reason.clone(),
            keeps: ROLLBACKS_MAX,
            came_with_flow: original.is_some_and(|it| it.came_with_flow),
            flow: original.map_or_else(own_flow, |it| it.flow.clone()),
            id,
            build,
            at,
        };
        Ok(Some((deploy, holder.map(|holder| holder.build.clone()))))
    }

    /// Reads a sample of this host's state as the new version would.
    fn try_out(&self, step: usize, deploy: &Deploy, parent: Option<Build>) -> Result<()> {
        let plan = &self.job.topology.plan;
        let mut running = self.load_version(step, 0, deploy.clone(), parent)?.start_aside();
        let Some(store) = plan.locate(step).and_then(|(_, node)| node.store) else {
            return Ok(());
        };
        self.job.store_write_behind()?;
        let partitions = plan.store_partitions(store);
        let limit = (TRIAL_VALUES / partitions as usize).max(TRIAL_VALUES_PER_PARTITION_MIN);
        let outcome = (0..partitions).try_for_each(|partition| {
            try_on_state(
                &self.job.store_partition(store, partition),
                &self.job.schema_of(store),
                &mut running,
                limit,
            )
        });
        outcome.map_err(|failure| match failure {
            Failure::Store(error) => error.into(),
            failure => Error::refused(format!(
                "{} fails on the state of step `{}`: {failure}",
                deploy.build.name(),
                self.step_name(step)
            )),
        })
    }
}

fn landed_first() -> Error {
    Error::refused(
        "another deploy of this step landed first; see `wasmill history`, then try again",
    )
}

impl<'a> Change<'a> {
    /// None if the control topic has the component already.
    fn chunks_for(&self, deploy: &Deploy) -> Vec<Posting> {
        match (self.bytes, deploy.build.digest()) {
            (Some(bytes), Some(digest)) if deploy.build.upload() == Some(&deploy.id) => {
                control::chunks(digest, &deploy.id, bytes)
            }
            _ => Vec::new(),
        }
    }

    fn to(step: usize, parent: u32, candidate: &'a Candidate, manner: Manner) -> Change<'a> {
        let bytes = match &candidate.code {
            Code::Component { bytes, .. } => Some(&bytes[..]),
            Code::Builtin(_) => None,
        };
        Change {
            step,
            parent,
            build: candidate.build.clone(),
            bytes,
            reason: Reason::Deploy,
            manner,
        }
    }
}
