//! What an operator can do about a record that has failed: save it, or get a task past it.

use crate::orders::Pardon;
use crate::status::TaskStatus;
use crate::{Error, Job, Result};
use serde::{Deserialize, Serialize};
use wasmill_engine::{Fault, Incident, Setup};
use wasmill_pipeline::OnError;

/// What `wasmill incident` writes.
#[derive(Debug, Serialize, Deserialize)]
pub struct IncidentFile {
    pub format: u32,
    pub pipeline: String,
    pub logic: String,
    pub digest: Option<String>,
    pub setup: Setup,
    pub incident: Incident,
}

impl IncidentFile {
    pub const FORMAT: u32 = 1;
}

/// A record that a task has been told to pass.
pub struct Passing {
    pub fault: Fault,
    task: (String, u32),
}

impl Job {
    /// The step's latest failed call on this host. One that a task is paused on goes first.
    pub fn incident(&self, step: usize, partition: Option<u32>) -> Result<IncidentFile> {
        let spec = &self.blueprint.pipeline.steps[step];
        let paused: Vec<_> = self.tasks().into_iter().filter_map(|task| task.error).collect();
        let mut incidents = Vec::new();
        for desk in &self.desks {
            let report = desk.report.lock();
            let own = report.incidents.iter().filter(|((of, at), _)| {
                *of == step && partition.is_none_or(|wanted| wanted == *at)
            });
            incidents.extend(own.map(|(_, incident)| incident.clone()));
        }
        let is_paused_on = |fault: &Fault| {
            paused
                .iter()
                .any(|paused| (&paused.step, &paused.origin) == (&fault.step, &fault.origin))
        };
        let (_, incident) = (incidents.into_iter())
            .max_by_key(|(at, incident)| (is_paused_on(&incident.fault), *at))
            .ok_or_else(|| {
                Error::refused(format!(
                    "the logic of step `{}` has not failed there since this host started",
                    spec.name
                ))
            })?;
        let control = self.control.lock();
        let deploy =
            incident.fault.version.and_then(|number| control.ledger.lineage(spec).version(number));
        let build = &deploy.ok_or_else(|| Error::retry("the job is still starting"))?.build;
        Ok(IncidentFile {
            format: IncidentFile::FORMAT,
            pipeline: self.blueprint.pipeline.name.clone(),
            logic: build.name(),
            digest: build.digest().map(str::to_owned),
            setup: Setup::new(spec, &build.config),
            incident: (*incident).clone(),
        })
    }

    /// Has the task that is paused at this source or step go past its record.
    pub fn skip(&self, name: &str, partition: u32, policy: OnError) -> Result<Passing> {
        let tasks = self.tasks();
        let paused = || tasks.iter().filter_map(|task| Some((task, task.error.as_ref()?)));
        let Some((task, fault)) =
            paused().find(|(task, fault)| task.partition == partition && fault.step == name)
        else {
            let others: Vec<_> = paused()
                .map(|(task, fault)| format!("`{}` on partition {}", fault.step, task.partition))
                .collect();
            let others = if others.is_empty() {
                "none is".into()
            } else {
                format!("paused are: {}", others.join(", "))
            };
            return Err(Error::refused(format!(
                "no task of this host is paused at `{name}` on partition {partition}; {others}"
            )));
        };
        let desk = &self.desks[task.worker];
        desk.pardons.lock().push(Pardon { partition, fault: fault.clone(), policy });
        desk.order(|_| {});
        Ok(Passing { fault: fault.clone(), task: (task.stage.clone(), partition) })
    }

    /// Whether the task has committed the record. It is an error if it has paused on it again.
    pub fn has_passed(&self, passing: &Passing) -> Result<bool> {
        if !self.is_ready() {
            return Ok(false);
        }
        let is_it =
            |task: &TaskStatus| (&task.stage, task.partition) == (&passing.task.0, passing.task.1);
        let task = self
            .tasks()
            .into_iter()
            .find(is_it)
            .ok_or_else(|| Error::retry("the task has moved to another host"))?;
        let Some(origin) = &passing.fault.origin else { return Ok(true) };
        match task.error {
            Some(fault) if fault.origin.as_ref() == Some(origin) => {
                Err(Error::refused(format!("the task has paused on that record again: {fault}")))
            }
            _ => Ok(task
                .inputs
                .iter()
                .any(|input| input.topic == origin.topic && input.offset > Some(origin.offset))),
        }
    }
}
