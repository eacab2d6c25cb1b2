//! What an operator can do about a record that has failed: save it, or get a task past it.

use crate::orders::Pardon;
use crate::status::TaskStatus;
use crate::{Error, Job, Question, Result};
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
#[derive(Serialize, Deserialize)]
pub struct Passing {
    pub fault: Fault,
    task: (String, u32),
}

impl Job {
    /// The step's latest failed call. One that a task is paused on goes first.
    pub fn incident(&self, step: usize, partition: Option<u32>) -> Result<IncidentFile> {
        let name = &self.step(step).name;
        let answers = self.ask_all::<Option<((bool, i64), IncidentFile)>>(&Question::Incident {
            step: name.clone(),
            partition,
        });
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
        let ranked = incidents
            .into_iter()
            .map(|(at, incident)| ((is_paused_on(&incident.fault), at), incident));
        let Some((rank, incident)) = ranked.max_by_key(|(rank, _)| *rank) else { return Ok(None) };
        let control = self.control.lock();
        let deploy =
            incident.fault.version.and_then(|number| control.ledger.lineage(spec).version(number));
        let build = &deploy.ok_or_else(|| Error::retry("the job is still starting"))?.build;
        let file = IncidentFile {
            format: IncidentFile::FORMAT,
            pipeline: self.blueprint.pipeline.name.clone(),
            logic: build.name(),
            digest: build.digest().map(str::to_owned),
            setup: Setup::new(spec, &build.config),
            incident: (*incident).clone(),
        };
        Ok(Some((rank, file)))
    }

    /// Has the task that is paused at this source or step go past its record, which must be at `offset` if that is given.
    pub fn skip(
        &self,
        name: &str,
        partition: u32,
        offset: Option<i64>,
        policy: OnError,
    ) -> Result<Passing> {
        let host = paused_at(&self.status().tasks, name, partition)?.0.host.clone();
        self.ask(vec![(host, Question::Skip { name: name.to_owned(), partition, offset, policy })])
            .remove(0)
    }

    pub(crate) fn local_skip(
        &self,
        name: &str,
        partition: u32,
        offset: Option<i64>,
        policy: OnError,
    ) -> Result<Passing> {
        let tasks = self.tasks();
        let (task, fault) = paused_at(&tasks, name, partition)?;
        if offset.is_some() && offset != fault.origin.as_ref().map(|origin| origin.offset) {
            return Err(Error::refused(format!(
                "the task is now paused on another record: {fault}"
            )));
        }
        let desk = &self.desks[task.worker];
        desk.pardons.lock().push(Pardon { partition, fault: fault.clone(), policy });
        desk.order(|_| {});
        Ok(Passing { fault: fault.clone(), task: (task.stage.clone(), partition) })
    }

    /// Whether the task has committed the record. It is an error if it has paused on it again.
    pub fn has_passed(&self, passing: &Passing) -> Result<bool> {
        let status = self.status();
        if !status.ready {
            return Ok(false);
        }
        let is_it =
            |task: &TaskStatus| (&task.stage, task.partition) == (&passing.task.0, passing.task.1);
        let Some(task) = status.tasks.into_iter().find(is_it) else { return Ok(false) };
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

fn paused_at<'a>(
    tasks: &'a [TaskStatus],
    name: &str,
    partition: u32,
) -> Result<(&'a TaskStatus, &'a Fault)> {
    let paused = || tasks.iter().filter_map(|task| Some((task, task.error.as_ref()?)));
    paused().find(|(task, fault)| task.partition == partition && fault.step == name).ok_or_else(
        || {
            let others: Vec<_> = paused()
                .map(|(task, fault)| format!("`{}` on partition {}", fault.step, task.partition))
                .collect();
            let others = if others.is_empty() {
                "none is".into()
            } else {
                format!("paused are: {}", others.join(", "))
            };
            Error::refused(format!(
                "no task is paused at `{name}` on partition {partition}; {others}"
            ))
        },
    )
}
