//! Saves a call that has failed, for `wasmill test --incident`.

use super::Admin;
use crate::{Error, Question, Result};
use serde::{Deserialize, Serialize};
use wasmill_engine::{Fault, Incident, Setup};

/// What `wasmill incident` writes.
#[derive(Debug, Serialize, Deserialize)]
pub struct IncidentFile {
    pub format: u32,
    pub pipeline: String,
    pub logic: String,
    pub digest: Option<String>,
    pub setup: Setup,
    /// Whether the setup's config names variables, which whoever replays it has to set.
    #[serde(default)]
    pub config_is_template: bool,
    pub incident: Incident,
}

impl IncidentFile {
    pub const FORMAT: u32 = 1;
}

impl Admin<'_> {
    /// The step's latest failed call. One that a task is paused on goes first.
    pub fn incident(&self, step: usize, partition: Option<u32>) -> Result<IncidentFile> {
        let name = &self.job.step(step).name;
        let question = Question::Incident { step: name.clone(), partition };
        let answers = self.job.ask_all(&question, || self.local_incident(step, partition));
        let unanswered = answers.iter().find_map(|answer| answer.as_ref().err().cloned());
        let latest = answers.into_iter().flatten().flatten().max_by_key(|(rank, _)| *rank);
        latest.map(|(_, file)| file).ok_or_else(|| {
            unanswered.unwrap_or_else(|| {
                Error::refused(format!(
                    "the logic of step `{name}` has not failed there since its hosts started"
                ))
            })
        })
    }

    /// With whether a task is paused on it, and when it was.
    pub(crate) fn local_incident(
        &self,
        step: usize,
        partition: Option<u32>,
    ) -> Result<Option<((bool, i64), IncidentFile)>> {
        let spec = &self.job.topology.pipeline.steps[step];
        let paused: Vec<_> = self.job.tasks().into_iter().filter_map(|task| task.error).collect();
        let mut incidents = Vec::new();
        for mailbox in &self.job.mailboxes {
            let report = mailbox.report.lock();
            let own = report.incidents.iter().filter(|((of, at), _)| {
                *of == spec.id() && partition.is_none_or(|wanted| wanted == *at)
            });
            incidents.extend(own.map(|(_, incident)| incident.clone()));
        }
        let is_paused_on = |fault: &Fault| {
            paused
                .iter()
                .any(|paused| (&paused.step, &paused.origin) == (&fault.step, &fault.origin))
        };
        let ranked = incidents
            .into_iter()
            .map(|(at, incident)| ((is_paused_on(&incident.fault), at), incident));
        let Some((rank, incident)) = ranked.max_by_key(|(rank, _)| *rank) else { return Ok(None) };
        let metadata = self.job.control.metadata();
        let deploy =
            incident.fault.version.and_then(|number| metadata.history(spec).version(number));
        let build = &deploy.ok_or_else(|| Error::retry("the job is still starting"))?.build;
        let config = spec.variables.conceal(&build.config);
        let file = IncidentFile {
            format: IncidentFile::FORMAT,
            pipeline: self.job.topology.pipeline.name.clone(),
            logic: build.name(),
            digest: build.digest().map(str::to_owned),
            setup: Setup::new(spec, config.json()),
            config_is_template: config.is_template(),
            incident: (*incident).clone(),
        };
        Ok(Some((rank, file)))
    }
}
