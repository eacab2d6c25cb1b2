//! A step's versions: checking a new one, posting it, and loading those that the ledger names.

use crate::control::{self, Deploy, LogicRef, Message};
use crate::{Error, Job, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use wasmill_engine::{Failure, LoadError, Loader, Program, Running, Selection, builtin, look_up};
use wasmill_pipeline::Step;

pub const COMPONENT_BYTES_MAX: usize = 64 << 20;
const CONFIG_BYTES_MAX: usize = 256 << 10;
const TRIAL_KEYS_PER_PARTITION: usize = 32;

pub enum Code {
    Builtin(String),
    Component { name: String, bytes: Vec<u8> },
}

/// Logic that has loaded with its config.
pub struct Candidate {
    code: Code,
    logic: LogicRef,
    config: Value,
    pub program: Arc<dyn Program>,
}

#[derive(Clone)]
pub(crate) struct Version {
    pub number: u32,
    pub deploy: Deploy,
    pub program: Arc<dyn Program>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Deployed {
    pub step: String,
    pub version: u32,
    pub logic: String,
    /// False if this logic and config were live already.
    pub changed: bool,
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl LogicRef {
    pub(crate) fn name(&self) -> String {
        match self {
            LogicRef::Builtin(name) => format!("built-in {name}"),
            LogicRef::Component { name, .. } => name.clone(),
        }
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        match self {
            LogicRef::Builtin(_) => None,
            LogicRef::Component { digest, .. } => Some(digest),
        }
    }
}

impl Candidate {
    pub fn load(
        code: Code,
        config: Value,
        step: &Step,
        loader: &dyn Loader,
    ) -> Result<Candidate, LoadError> {
        if !config.is_object() || config.to_string().len() > CONFIG_BYTES_MAX {
            let limit = CONFIG_BYTES_MAX >> 10;
            return Err(LoadError::Config(format!(
                "it must be a JSON object of at most {limit} KiB"
            )));
        }
        let (program, logic) = match &code {
            Code::Builtin(name) => {
                (builtin::load(name, step, &config)?, LogicRef::Builtin(name.clone()))
            }
            Code::Component { bytes, .. } if bytes.len() > COMPONENT_BYTES_MAX => {
                let limit = COMPONENT_BYTES_MAX >> 20;
                return Err(LoadError::Logic(format!("a component may have at most {limit} MiB")));
            }
            Code::Component { name, bytes } => {
                let logic = LogicRef::Component { name: name.clone(), digest: digest(bytes) };
                (loader.load(bytes, step, &config)?, logic)
            }
        };
        program.manifest().check_fit(step)?;
        Ok(Candidate { code, logic, config, program })
    }

    fn is_same_as(&self, deploy: &Deploy) -> bool {
        let same_code = self.logic == deploy.logic
            || (self.logic.digest().is_some() && self.logic.digest() == deploy.logic.digest());
        same_code && self.config == deploy.config
    }
}

impl Job {
    /// Offers a step the pipeline file's logic. It is taken if the step has no history, or with
    /// `apply`. Otherwise a restart would undo a swap, so this only warns of a difference.
    pub fn adopt(&self, step: usize, candidate: Candidate, apply: bool) -> Result<()> {
        let spec = &self.blueprint.pipeline.steps[step];
        let (current, of_another_op) = match self.current(step) {
            Some(found) if found.1.op != spec.op => (None, Some(found)),
            found => (found, None),
        };
        match current {
            Some((number, deploy)) if candidate.is_same_as(&deploy) => {
                self.remember(step, Version { number, deploy, program: candidate.program });
            }
            Some((number, deploy)) if !apply => tracing::warn!(
                "step `{}` runs version {number} ({}), whose logic or config differs from the \
                 pipeline file's; pass --apply to deploy the file's",
                spec.name,
                deploy.logic.name(),
            ),
            Some((_, deploy)) => {
                self.replace(step, candidate, &deploy)?;
            }
            // Should another host's first version land before this one, that one runs.
            None => {
                self.post(step, candidate, of_another_op.map(|(_, deploy)| deploy.id))?;
            }
        }
        Ok(())
    }

    /// Posts a new version. What is not given stays as it is.
    pub fn deploy(
        &self,
        step: usize,
        code: Option<Code>,
        config: Option<Value>,
    ) -> Result<Deployed> {
        let spec = &self.blueprint.pipeline.steps[step];
        self.control.lock().catch_up()?;
        let (version, current) = self.current(step).ok_or_else(|| no_version(spec))?;
        let code = code.map_or_else(|| self.code_of(&current), Ok)?;
        let config = config.unwrap_or_else(|| current.config.clone());
        let candidate = Candidate::load(code, config, spec, &*self.parts.loader)
            .map_err(|error| Error::refused(error.to_string()))?;
        let (logic, changed) = (candidate.logic.name(), !candidate.is_same_as(&current));
        let version = if changed { self.replace(step, candidate, &current)? } else { version };
        Ok(Deployed { step: spec.name.clone(), version, logic, changed })
    }

    fn replace(&self, step: usize, candidate: Candidate, current: &Deploy) -> Result<u32> {
        if current.op.is_stateful() {
            check_succession(current, &candidate)?;
            self.try_on_state(step, &candidate)?;
        }
        let version = self.post(step, candidate, Some(current.id.clone()))?;
        version.ok_or_else(|| {
            Error::refused(
                "another deploy of this step landed first; see `wasmill status`, then try again",
            )
        })
    }

    /// Reads a sample of this host's state with the new logic.
    fn try_on_state(&self, step: usize, candidate: &Candidate) -> Result<()> {
        let layout = &self.blueprint.layout;
        let Some(store) = layout.locate(step).and_then(|(_, node)| node.store) else {
            return Ok(());
        };
        let mut running = Running::new(0, &*candidate.program);
        let sample = Selection::first(TRIAL_KEYS_PER_PARTITION);
        for partition in 0..layout.store_partitions(store) {
            match look_up(
                &self.blueprint.pipeline.steps[step],
                &self.shelf(store, partition),
                &sample,
                &mut running,
            ) {
                Ok(_) => {}
                Err(Failure::Store(error)) => return Err(error.into()),
                Err(failure) => {
                    return Err(Error::refused(format!(
                        "the new logic fails on the state of step `{}`: {failure}",
                        self.blueprint.pipeline.steps[step].name
                    )));
                }
            }
        }
        Ok(())
    }

    /// Returns the version's number, or nothing if it was void.
    fn post(
        &self,
        step: usize,
        candidate: Candidate,
        parent: Option<String>,
    ) -> Result<Option<u32>> {
        let spec = &self.blueprint.pipeline.steps[step];
        let Candidate { code, logic, config, program } = candidate;
        let id = self.new_id();
        let mut postings = match (&code, logic.digest()) {
            (Code::Component { bytes, .. }, Some(digest)) => control::chunks(digest, &id, bytes),
            _ => Vec::new(),
        };
        let deploy = Deploy {
            id: id.clone(),
            parent,
            step: spec.name.clone(),
            op: spec.op,
            logic,
            config,
            manifest: program.manifest().clone(),
            at: self.parts.clock.wall(),
        };
        postings.push(Message::Deploy(deploy.clone()).posting(&id));
        let mut control = self.control.lock();
        control.post(&postings)?;
        let place = control.ledger.history(&spec.name).iter().position(|posted| posted.id == id);
        let number = place.map(|place| place as u32 + 1);
        if let Some(number) = number {
            self.remember(step, Version { number, deploy, program });
        }
        if let Err(error) = control.sweep() {
            tracing::warn!("cannot delete old components yet: {error}");
        }
        Ok(number)
    }

    fn current(&self, step: usize) -> Option<(u32, Deploy)> {
        let control = self.control.lock();
        let history = control.ledger.history(&self.blueprint.pipeline.steps[step].name);
        Some((history.len() as u32, history.last()?.clone()))
    }

    fn code_of(&self, deploy: &Deploy) -> Result<Code> {
        Ok(match &deploy.logic {
            LogicRef::Builtin(name) => Code::Builtin(name.clone()),
            LogicRef::Component { name, digest: expected } => {
                let bytes = self.control.lock().ledger.component(&deploy.id);
                if digest(&bytes) != *expected {
                    return Err(Error::damaged(format!(
                        "the control topic does not hold all of `{name}`; start with --apply to deploy the file's plugin"
                    )));
                }
                Code::Component { name: name.clone(), bytes }
            }
        })
    }

    fn remember(&self, step: usize, version: Version) {
        let known = &mut self.versions.lock()[step];
        if known.as_ref().is_none_or(|known| known.number < version.number) {
            *known = Some(version);
        }
    }

    /// The current version of every step, compiled now if it is new to this host.
    pub(crate) fn load_versions(&self) -> Result<Vec<Version>> {
        for (step, spec) in self.blueprint.pipeline.steps.iter().enumerate() {
            let newest = self.control.lock().ledger.history(&spec.name).len() as u32;
            if self.versions.lock()[step].as_ref().is_some_and(|known| known.number >= newest) {
                continue;
            }
            let (number, deploy) = self.current(step).ok_or_else(|| no_version(spec))?;
            let loaded = Candidate::load(
                self.code_of(&deploy)?,
                deploy.config.clone(),
                spec,
                &*self.parts.loader,
            );
            let Candidate { program, .. } = loaded.map_err(|error| {
                Error::refused(format!(
                    "cannot load version {number} of step `{}`: {error}. \
                     Start with --apply to deploy the pipeline file's logic",
                    spec.name
                ))
            })?;
            self.remember(step, Version { number, deploy, program });
        }
        Ok(self.versions.lock().iter().flatten().cloned().collect())
    }
}

fn no_version(step: &Step) -> Error {
    Error::refused(format!("step `{}` has no version yet", step.name))
}

fn check_succession(current: &Deploy, candidate: &Candidate) -> Result<()> {
    let (step, was) = (&current.step, current.manifest.state_version);
    let now = candidate.program.manifest().state_version;
    match (&current.logic, &candidate.logic) {
        _ if was != now => Err(Error::refused(format!(
            "step `{step}` holds state version {was}, and the new logic has state version {now} with \
             no way to migrate; keep the version and its layout, or run it as a step with a new name"
        ))),
        (LogicRef::Builtin(old), LogicRef::Builtin(new)) if old != new => {
            Err(Error::refused(format!(
                "step `{step}` holds the state of built-in `{old}`, which means nothing to `{new}`; \
             give the step a new name"
            )))
        }
        _ => Ok(()),
    }
}
