//! The versions of a step's logic that a host has loaded.

use crate::Error;
use crate::control::{Build, Deploy, VersionHistory};
use crate::job::shadow::Shadow;
use parking_lot::Mutex;
use std::sync::Arc;
use wasmill_engine::{Layout, Probation, Program, Running, Setup};
use wasmill_pipeline::Step;

/// Whether what has been loaded for the one is right for the other, in an edited pipeline.
pub(crate) fn loads_alike(old: &Step, new: &Step) -> bool {
    let told = |step: &Step| {
        let setup = serde_json::json!(Setup::new(step, &Default::default()));
        // A built-in is compiled for its input's kinds and windows.
        (
            step.id(),
            step.keying,
            step.config.names(),
            setup,
            step.takes.map(|it| (it.kind, it.window)),
        )
    };
    told(old) == told(new) && old.variables.has_names_of(&new.variables)
}

/// One step's.
#[derive(Default)]
pub(crate) struct Versions {
    /// The newest that has been loaded.
    pub(crate) current: Mutex<Option<Arc<Version>>>,
    pub(crate) programs: Mutex<Vec<(Build, Arc<dyn Program>)>>,
    /// Held while a version loads, so that it is compiled once.
    pub(crate) loading: Mutex<()>,
    /// The last version that did not load, and why.
    pub(crate) failure: Mutex<Option<(u32, Error)>>,
}

impl Versions {
    pub fn current(&self) -> Option<Arc<Version>> {
        self.current.lock().clone()
    }

    pub(crate) fn remember(&self, build: &Build, program: &Arc<dyn Program>) {
        self.forget(build);
        self.programs.lock().push((build.clone(), program.clone()));
    }

    pub(crate) fn forget(&self, build: &Build) {
        self.programs.lock().retain(|(known, _)| !known.is_same_as(build));
    }
}

/// Logic, with what it needs to read the other layout.
#[derive(Clone)]
pub(crate) struct Loaded {
    pub(crate) program: Arc<dyn Program>,
    pub(crate) other: Option<(u32, Arc<dyn Program>)>,
    /// As it was deployed.
    pub(crate) layout: Option<Layout>,
}

impl Loaded {
    pub fn start(&self, number: u32, logs: bool) -> Running {
        let mut running = Running::new(number, &*self.program, logs);
        self.layout.iter().for_each(|layout| running.enter(layout));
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
    pub(crate) own: Loaded,
    /// For a probation.
    pub(crate) parent: Option<Loaded>,
    pub(crate) needs_sweep: bool,
}

impl Version {
    pub(crate) fn is_latest_of(&self, history: &VersionHistory) -> bool {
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
