//! Which logic runs on a savepoint's state.
//!
//! It is the savepoint's own, since a file may be older than a swap. A file's logic that the job has never had is a
//! mended one, and follows the savepoint's as a deploy does, before any record is processed.

use crate::control::{Build, ClusterMetadata, Deploy, LogicRef, Reason, VersionHistory};
use crate::deploy::{ROLLBACKS_MAX, migration};
use crate::savepoint::Savepoint;
use crate::{Candidate, Code, Error, Parts, Result};
use std::collections::BTreeMap;
use wasmill_pipeline::{Pipeline, Step};

const OTHER_FILE: &str =
    "this file differs from the saved job's in its guarantee, sources, steps or sinks";

pub(super) struct StepLogic {
    pub step: usize,
    /// The last one runs. They have no ids or uploads yet.
    pub deploys: Vec<Deploy>,
    /// Whether the file has other logic than the one that will run.
    pub ignores_file: bool,
    /// By digest.
    components: BTreeMap<String, Vec<u8>>,
}

/// A step that is left out keeps its logic, or gets the file's as any new step does.
pub(super) fn choose(
    pipeline: &Pipeline,
    savepoint: &Savepoint,
    metadata: &ClusterMetadata,
    files: Vec<Option<Candidate>>,
    apply: bool,
    parts: &Parts,
) -> Result<Vec<StepLogic>> {
    let (mut all, roster) = (Vec::new(), &savepoint.manifest.roster);
    for ((index, step), file) in pipeline.steps.iter().enumerate().zip(files) {
        let steps = &savepoint.manifest.steps;
        let saved = steps.iter().find(|it| it.name == step.identity.stored && it.op == step.op());
        let (deploys, components) = Default::default();
        let mut logic = StepLogic { step: index, deploys, ignores_file: false, components };
        if let Some(saved) = saved {
            for digest in saved.builds().filter_map(Build::digest) {
                logic.components.insert(digest.into(), savepoint.chunk(digest)?);
            }
            let reason = Reason::Savepoint { at: savepoint.at(), version: saved.version };
            // A new job does not know the saved one's flow, which may differ in no more than its sinks.
            let is_alike = saved.fits_roster && roster.stored_names() == pipeline.stored_names();
            let flow =
                if is_alike { Some(pipeline.flow_digest.clone()) } else { saved.flow.clone() };
            let migration = saved.migration.clone();
            logic.deploys.push(Deploy {
                migration,
                flow,
                ..deploy_of(step, saved.build.clone(), reason)
            });
        }
        let is_of_other_flow = saved.is_some() && roster.is_of_other_flow(pipeline);
        if is_of_other_flow && file.is_none() {
            return Err(Error::refused(format!(
                "{OTHER_FILE}, so it needs its own logic for step `{}`, which does not load; mend that first",
                step.name
            )));
        }
        let mut known = (saved.iter().flat_map(|it| &it.earlier))
            .chain(metadata.history(step).deploys.iter().map(|it| &it.build));
        match file.filter(|file| saved.is_none_or(|it| !it.build.is_same_as(&file.build))) {
            Some(file)
                if apply || (saved.is_some() && !known.any(|it| it.is_same_as(&file.build))) =>
            {
                logic.follow_with(pipeline, file, is_of_other_flow)?;
            }
            Some(file)
                if is_of_other_flow
                    && saved.is_some_and(|it| {
                        it.flow.as_ref() != Some(&pipeline.flow_digest)
                            && !it.stands_in_for.contains(&file.build.fingerprint())
                    }) =>
            {
                return Err(Error::refused(format!(
                    "{OTHER_FILE}, and has other logic or config \
                     for step `{}` than the savepoint. Add --apply to run the file's in every step. Only if the savepoint's fits these steps, you can put that into the file instead",
                    step.name
                )));
            }
            file => logic.ignores_file = file.is_some() && saved.is_some(),
        }
        logic.check_loading(step, parts)?;
        all.extend((!logic.deploys.is_empty()).then_some(logic));
    }
    Ok(all)
}

fn deploy_of(step: &Step, build: Build, reason: Reason) -> Deploy {
    Deploy {
        id: String::new(),
        parent: None,
        step: step.identity.stored.clone(),
        op: step.op(),
        build,
        migration: None,
        probation_until: None,
        keeps: ROLLBACKS_MAX,
        came_with_flow: false,
        flow: None,
        reason,
        at: 0,
    }
}

impl StepLogic {
    fn follow_with(
        &mut self,
        pipeline: &Pipeline,
        mut file: Candidate,
        came_with_flow: bool,
    ) -> Result<()> {
        let (step, flow) = (&pipeline.steps[self.step], Some(pipeline.flow_digest.clone()));
        let mut history = VersionHistory::default();
        history.restore(self.deploys.clone());
        let needed =
            history.current().map(|saved| migration(&step.name, &history, saved, &mut file.build));
        let migration = needed.transpose().map_err(|error| {
            Error::refused(format!(
                "{error}. To run the savepoint's logic, put that into the pipeline file"
            ))
        })?;
        if let (Code::Component { bytes, .. }, Some(digest)) = (file.code, file.build.digest()) {
            self.components.insert(digest.into(), bytes);
        }
        let deploy = deploy_of(step, file.build, Reason::Deploy);
        self.deploys.push(Deploy {
            migration: migration.flatten(),
            came_with_flow,
            flow,
            ..deploy
        });
        Ok(())
    }

    /// Of the savepoint's builds that the hosts will need.
    fn check_loading(&self, step: &Step, parts: &Parts) -> Result<()> {
        let Some(last) = self.deploys.last() else { return Ok(()) };
        let is_files =
            |it: &Build| matches!(last.reason, Reason::Deploy) && it.is_same_as(&last.build);
        for build in last.builds().filter(|it| !is_files(it)) {
            let code = match &build.logic {
                LogicRef::Builtin(name) => Code::Builtin(name.clone()),
                LogicRef::Component { name, digest, .. } => {
                    let bytes = self.components.get(digest).cloned().unwrap_or_default();
                    Code::Component { name: name.clone(), bytes }
                }
            };
            Candidate::load(code, build.config.clone(), step, &*parts.loader).map_err(|error| {
                Error::refused(format!(
                    "the savepoint's logic of step `{}` does not load: {error}. Add --apply to run the pipeline file's",
                    step.name
                ))
            })?;
        }
        Ok(())
    }

    /// Its deploys as they are posted, and the digest, the upload and the bytes of each component.
    #[expect(clippy::type_complexity, reason = "it has one caller")]
    pub fn to_post(
        &self,
        new_id: &dyn Fn() -> String,
        at: i64,
    ) -> (Vec<Deploy>, Vec<(&str, String, &[u8])>) {
        let components = self.components.iter().map(|(digest, it)| (&**digest, new_id(), &it[..]));
        let (components, mut deploys) = (components.collect::<Vec<_>>(), self.deploys.clone());
        for deploy in &mut deploys {
            (deploy.id, deploy.at) = (new_id(), at);
            let migrator = deploy.migration.as_mut().map(|migration| &mut migration.by);
            for build in std::iter::once(&mut deploy.build).chain(migrator) {
                if let LogicRef::Component { digest, upload, .. } = &mut build.logic {
                    let own = components.iter().find(|it| it.0 == digest);
                    *upload = own.map(|it| it.1.clone()).unwrap_or_default();
                }
            }
        }
        (deploys, components)
    }
}
