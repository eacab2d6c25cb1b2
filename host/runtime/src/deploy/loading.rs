//! Compiles what the metadata names, off the workers' threads, and keeps what a rollback will need.

use super::{Deploys, succession};
use crate::control::{Build, Deploy, LogicRef, VersionHistory};
use crate::digest::digest;
use crate::job::shadow::Shadow;
use crate::job::versions::{Loaded, Version};
use crate::{Candidate, Code, Error, Result};
use std::sync::Arc;
use wasmill_engine::Program;

impl Deploys<'_> {
    pub(super) fn code_of(&self, build: &Build) -> Result<Code> {
        let (name, expected, upload) = match &build.logic {
            LogicRef::Builtin(name) => return Ok(Code::Builtin(name.clone())),
            LogicRef::Component { name, digest, upload } => (name.clone(), digest, upload),
        };
        let bytes = self.job.control.metadata().component(upload);
        if digest(&bytes) != *expected {
            return Err(Error::damaged(format!("the control topic does not hold all of `{name}`")));
        }
        Ok(Code::Component { name, bytes })
    }

    fn program(&self, step: usize, build: &Build) -> Result<Arc<dyn Program>> {
        let versions = self.job.versions(step);
        if let Some((_, program)) =
            versions.programs.lock().iter().find(|(known, _)| known.is_same_as(build))
        {
            return Ok(program.clone());
        }
        let spec = &self.job.topology.pipeline.steps[step];
        let Candidate { program, .. } = Candidate::load(
            self.code_of(build)?,
            build.config.clone(),
            spec,
            &*self.job.parts.loader,
        )
        .map_err(|error| Error::refused(format!("{} does not load: {error}", build.name())))?;
        let (own, stored) = (program.manifest().state_version, build.manifest.state_version);
        if build.config.is_template() && own != stored {
            return Err(Error::refused(format!(
                "{} was deployed with state version {stored}, and has {own} with the values of this host's variables",
                build.name()
            )));
        }
        versions.remember(build, &program);
        Ok(program)
    }

    fn load(&self, step: usize, build: &Build, other: Option<(u32, &Build)>) -> Result<Loaded> {
        let other = other
            .map(|(other, by)| Ok::<_, Error>((other, self.program(step, by)?)))
            .transpose()?;
        Ok(Loaded {
            program: self.program(step, build)?,
            other,
            layout: build.manifest.layout.clone(),
        })
    }

    pub(super) fn load_own(&self, step: usize, deploy: &Deploy) -> Result<Loaded> {
        self.load(
            step,
            &deploy.build,
            deploy.migration.as_ref().map(|migration| (migration.other, &migration.by)),
        )
    }

    /// `parent` counts only while the deploy is on probation and has a way back.
    pub(super) fn load_version(
        &self,
        step: usize,
        number: u32,
        deploy: Deploy,
        parent: Option<Build>,
    ) -> Result<Version> {
        let is_on_probation = deploy.probation_until > Some(self.job.parts.clock.wall())
            && self.has_way_back(&deploy);
        let parent = parent.filter(|_| is_on_probation);
        let parent =
            parent.map(|parent| self.load(step, &parent, succession::way_back(&deploy, &parent)?));
        let (own, parent) = (self.load_own(step, &deploy)?, parent.transpose()?);
        Ok(Version { number, deploy, shadow: None, own, parent, needs_sweep: false })
    }

    /// For a successor: compiles what its steps will run once these deploys have landed.
    pub(crate) fn load_ahead(&self, deploys: &[Deploy]) -> Result<()> {
        let metadata = self.job.control.metadata();
        for step in self.job.steps() {
            let spec = self.job.step(step);
            let history = metadata.history(spec);
            let (deploy, parent) = match deploys.iter().find(|it| it.step == spec.identity.stored) {
                Some(coming) => (Some(coming), history.current()),
                None => (history.current(), history.previous().map(|(_, it)| it)),
            };
            let deploy = deploy
                .ok_or_else(|| Error::refused(format!("step `{}` has no version", spec.name)))?;
            self.load_version(step, 0, deploy.clone(), parent.map(|it| it.build.clone())).map_err(
                |error| Error { message: format!("in step `{}`, {error}", spec.name), ..error },
            )?;
        }
        Ok(())
    }

    pub(crate) fn has_loaded_latest(&self, step: usize) -> bool {
        self.job.versions(step).current().is_some_and(|known| {
            self.is_latest(&known, self.job.control.metadata().history(self.job.step(step)))
        })
    }

    /// A successor inherits versions, and loads one again whose probation its edit has ended.
    fn is_latest(&self, known: &Version, history: &VersionHistory) -> bool {
        known.is_latest_of(history) && (known.parent.is_none() || self.has_way_back(&known.deploy))
    }

    /// The step's current version, compiled now if it is new to this host.
    pub(crate) fn follow_history(&self, step: usize) -> Result<Arc<Version>> {
        let (name, versions) =
            (&self.job.topology.pipeline.steps[step].name, self.job.versions(step));
        let _loading = versions.loading.lock();
        let metadata = self.job.control.metadata();
        let history = metadata.history(self.job.step(step));
        let number = history.number();
        // The logic of another edition must not meet this one's state, nor that of an edit or another file this topology.
        let stays = |known: &Arc<Version>| {
            self.is_latest(known, history)
                || !self.job.is_of_edition(&metadata)
                || self.job.is_behind_edits(&metadata)
                || self.is_overtaken(&metadata)
        };
        if let Some(known) = versions.current().filter(stays) {
            return Ok(known);
        }
        let deploy = history
            .current()
            .ok_or_else(|| Error::refused(format!("step `{name}` has no version yet")))?
            .clone();
        let (needs_sweep, parent) = (
            history.pending(&deploy).is_some(),
            history.previous().map(|(_, it)| it.build.clone()),
        );
        let shadow = (history.shadow.clone())
            .map(|shadow| Arc::new(Shadow::new(shadow, &self.job.step(step).variables)));
        versions
            .programs
            .lock()
            .retain(|(known, _)| history.kept().any(|kept| kept.is_same_as(known)));
        let version = self.load_version(step, number, deploy, parent).map_err(|error| {
            // Its component may have been deleted for a newer version's sake.
            if self.job.control.metadata().history(self.job.step(step)).number() != number {
                return Error::retry(format!("step `{name}` has changed again"));
            }
            Error::refused(format!(
                "cannot load version {number} of step `{name}`: {error}. Start with --apply to deploy the pipeline file's logic"
            ))
        })?;
        let version = Arc::new(Version { shadow, needs_sweep, ..version });
        *versions.current.lock() = Some(version.clone());
        Ok(version)
    }
}
