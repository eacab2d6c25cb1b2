//! Compiles what the metadata names, off the workers' threads, and keeps what a rollback will need.

use super::shadow::Shadow;
use super::{Candidate, Code, digest, succession};
use crate::control::{Build, Deploy, LogicRef, VersionHistory};
use crate::{Error, Job, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use wasmill_engine::{Probation, Program, Running};

/// One step's.
#[derive(Default)]
pub(crate) struct Versions {
    /// The newest that has been loaded.
    current: Mutex<Option<Arc<Version>>>,
    programs: Mutex<Vec<(Build, Arc<dyn Program>)>>,
    /// Held while a version loads, so that it is compiled once.
    loading: Mutex<()>,
}

impl Versions {
    pub fn current(&self) -> Option<Arc<Version>> {
        self.current.lock().clone()
    }

    pub(super) fn remember(&self, build: &Build, program: &Arc<dyn Program>) {
        self.forget(build);
        self.programs.lock().push((build.clone(), program.clone()));
    }

    pub(super) fn forget(&self, build: &Build) {
        self.programs.lock().retain(|(known, _)| !known.is_same_as(build));
    }
}

/// Logic, with what it needs to read the other layout.
#[derive(Clone)]
pub(super) struct Loaded {
    program: Arc<dyn Program>,
    other: Option<(u32, Arc<dyn Program>)>,
}

impl Loaded {
    pub fn start(&self, number: u32, logs: bool) -> Running {
        let mut running = Running::new(number, &*self.program, logs);
        if let Some((other, migrator)) = &self.other {
            running.migrate_from(*other, &**migrator);
        }
        running
    }
}

pub(crate) struct Version {
    pub number: u32,
    pub deploy: Deploy,
    pub shadow: Option<Arc<Shadow>>,
    pub(super) own: Loaded,
    /// For a probation.
    parent: Option<Loaded>,
    needs_sweep: bool,
}

impl Version {
    fn is_latest_of(&self, history: &VersionHistory) -> bool {
        let shadow = self.shadow.as_ref().map(|shadow| &shadow.deploy.id);
        self.number == history.number()
            && shadow == history.shadow.as_ref().map(|shadow| &shadow.id)
    }

    /// For a worker.
    pub fn start(&self) -> Running {
        let mut running = self.start_aside();
        running.tap = self.shadow.clone().map(|shadow| shadow as _);
        running.sweeps_since = self
            .deploy
            .migration
            .as_ref()
            .filter(|_| self.needs_sweep)
            .map(|migration| migration.since);
        running
    }

    /// For reading state outside a task.
    pub fn start_aside(&self) -> Running {
        let mut running = self.own.start(self.number, true);
        running.probation =
            (self.deploy.probation_until.zip(self.parent.as_ref())).map(|(until, parent)| {
                Probation { until, parent: parent.start(self.number, false).into() }
            });
        running
    }
}

impl Job {
    pub(super) fn code_of(&self, build: &Build) -> Result<Code> {
        let (name, expected, upload) = match &build.logic {
            LogicRef::Builtin(name) => return Ok(Code::Builtin(name.clone())),
            LogicRef::Component { name, digest, upload } => (name.clone(), digest, upload),
        };
        let bytes = self.control.metadata().component(upload);
        if digest(&bytes) != *expected {
            return Err(Error::damaged(format!("the control topic does not hold all of `{name}`")));
        }
        Ok(Code::Component { name, bytes })
    }

    fn program(&self, step: usize, build: &Build) -> Result<Arc<dyn Program>> {
        let versions = &self.versions[step];
        if let Some((_, program)) =
            versions.programs.lock().iter().find(|(known, _)| known.is_same_as(build))
        {
            return Ok(program.clone());
        }
        let spec = &self.topology.pipeline.steps[step];
        let Candidate { program, .. } =
            Candidate::load(self.code_of(build)?, build.config.clone(), spec, &*self.parts.loader)
                .map_err(|error| {
                    Error::refused(format!("{} does not load: {error}", build.name()))
                })?;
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
        Ok(Loaded { program: self.program(step, build)?, other })
    }

    pub(super) fn load_own(&self, step: usize, deploy: &Deploy) -> Result<Loaded> {
        self.load(
            step,
            &deploy.build,
            deploy.migration.as_ref().map(|migration| (migration.other, &migration.by)),
        )
    }

    /// `parent` counts only while the deploy is on probation.
    pub(super) fn load_version(
        &self,
        step: usize,
        number: u32,
        deploy: Deploy,
        parent: Option<Build>,
    ) -> Result<Version> {
        let parent = parent.filter(|_| deploy.probation_until > Some(self.parts.clock.wall()));
        let parent =
            parent.map(|parent| self.load(step, &parent, succession::way_back(&deploy, &parent)?));
        let (own, parent) = (self.load_own(step, &deploy)?, parent.transpose()?);
        Ok(Version { number, deploy, shadow: None, own, parent, needs_sweep: false })
    }

    pub(crate) fn has_loaded_latest(&self, step: usize) -> bool {
        self.versions[step].current().is_some_and(|known| {
            known.is_latest_of(self.control.metadata().history(self.step(step)))
        })
    }

    /// The step's current version, compiled now if it is new to this host.
    pub(crate) fn follow_history(&self, step: usize) -> Result<Arc<Version>> {
        let (name, versions) = (&self.topology.pipeline.steps[step].name, &self.versions[step]);
        let _loading = versions.loading.lock();
        let metadata = self.control.metadata();
        let history = metadata.history(self.step(step));
        let number = history.number();
        if let Some(known) = versions.current().filter(|known| known.is_latest_of(history)) {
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
            .map(|shadow| Arc::new(Shadow::new(shadow, &self.step(step).variables)));
        versions
            .programs
            .lock()
            .retain(|(known, _)| history.kept().any(|kept| kept.is_same_as(known)));
        drop(metadata);
        let version = self.load_version(step, number, deploy, parent).map_err(|error| {
            // Its component may have been deleted for a newer version's sake.
            if self.control.metadata().history(self.step(step)).number() != number {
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
