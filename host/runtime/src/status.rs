//! What a host says of itself. These types are also the JSON of `status --json`.

use crate::control::Deploy;
use crate::log::{At, Partition};
use crate::orders::Desk;
use crate::versions::Version;
use crate::{Job, ShadowStatus};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use wasmill_engine::{Fault, Notice, Sweep, Tally};
use wasmill_pipeline::{Guarantee, Op};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub host: String,
    pub guarantee: Guarantee,
    /// A digest of all in the pipeline file that only a restart changes.
    pub settings: String,
    /// None while the group rebalances.
    pub generation: Option<i32>,
    /// Whether all of this host's tasks are restored and listed here.
    pub ready: bool,
    /// Committed by this process.
    pub records: Tally,
    pub steps: Vec<StepStatus>,
    pub tasks: Vec<TaskStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepStatus {
    pub name: String,
    pub op: Op,
    pub version: u32,
    pub logic: String,
    pub digest: Option<String>,
    pub state_version: u32,
    pub config: serde_json::Value,
    /// While it is on probation.
    pub probation_until: Option<i64>,
    pub sweep: Option<SweepStatus>,
    pub shadow: Option<ShadowStatus>,
}

/// A sweep that has yet to finish on some host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SweepStatus {
    /// State versions.
    pub from: u32,
    pub to: u32,
    pub partitions: u32,
    pub partitions_done: u32,
    /// By this host's tasks, as is `failure`.
    pub migrated: u64,
    pub failure: Option<String>,
    #[serde(skip)]
    pub(crate) since: u32,
    #[serde(skip)]
    pub(crate) done_here: Vec<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskStatus {
    pub stage: String,
    pub partition: u32,
    pub worker: usize,
    pub phase: Phase,
    pub inputs: Vec<InputStatus>,
    /// By step.
    pub versions: BTreeMap<String, u32>,
    pub restore: RestoreStatus,
    pub error: Option<Fault>,
    pub notices: Vec<Notice>,
    /// By step.
    #[serde(skip)]
    pub(crate) sweeps: BTreeMap<usize, Sweep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Starting,
    Restoring,
    Running,
    Paused,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct InputStatus {
    pub topic: String,
    pub offset: Option<i64>,
    pub lag: Option<i64>,
    /// Its clock, where anything goes by that: -1 before the first record.
    pub event_time: Option<i64>,
    pub quiet: bool,
    /// For a repartition topic: the task whose clock is the lowest.
    pub held_by: Option<String>,
}

/// The changelog that a task replayed when it last started.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct RestoreStatus {
    pub records: u64,
    pub offsets_done: u64,
    pub offsets_total: u64,
}

impl Job {
    pub fn tasks(&self) -> Vec<TaskStatus> {
        let mut tasks: Vec<_> =
            self.desks.iter().flat_map(|desk| desk.report.lock().tasks.clone()).collect();
        let stages = &self.blueprint.layout.stages;
        tasks.sort_by_key(|task| {
            (stages.iter().position(|stage| stage.name == task.stage), task.partition)
        });
        tasks
    }

    pub(crate) fn tasks_of(&self, stage: usize) -> Vec<TaskStatus> {
        let mut tasks = self.tasks();
        tasks.retain(|task| task.stage == self.blueprint.layout.stages[stage].name);
        tasks
    }

    /// Whether the workers have taken up this generation's tasks, and all are restored.
    pub fn is_ready(&self) -> bool {
        let is_restored = |task: &TaskStatus| matches!(task.phase, Phase::Running | Phase::Paused);
        self.generation.lock().is_some()
            && self.desks.iter().all(|desk| desk.has_obeyed())
            && self.tasks().iter().all(is_restored)
    }

    /// Whether every task of the step on this host has committed `version` or a later one.
    pub fn is_live(&self, step: usize, version: u32) -> bool {
        let name = &self.blueprint.pipeline.steps[step].name;
        let has_switched =
            |task: &TaskStatus| task.versions.get(name).is_none_or(|&own| own >= version);
        let current = self.versions[step].current().as_ref().map(Arc::as_ptr);
        // A shadow comes and goes within one version.
        let is_ordered =
            |desk: &Desk| desk.orders.lock().versions.get(step).map(Arc::as_ptr) == current;
        self.desks.iter().all(is_ordered)
            && self.is_ready()
            && self.tasks().iter().all(has_switched)
    }

    pub fn records(&self) -> Tally {
        let mut records = Tally::default();
        self.desks.iter().for_each(|desk| records += desk.report.lock().records);
        records
    }

    /// The deploy's sweep if it is unfinished, and the partitions that the ledger knows to be done.
    pub(crate) fn sweep_of(
        &self,
        step: usize,
        deploy: &Deploy,
    ) -> Option<(SweepStatus, BTreeSet<u32>)> {
        let control = self.control.lock();
        let lineage = control.ledger.lineage(self.step(step));
        let migration = lineage.pending(deploy)?;
        let swept = lineage.swept_partitions(migration.since);
        drop(control);
        let (layout, tasks) = (&self.blueprint.layout, self.tasks());
        let own = tasks.iter().filter_map(|task| Some((task.partition, task.sweeps.get(&step)?)));
        let own = own.filter(|(_, sweep)| sweep.since == migration.since);
        let status = SweepStatus {
            from: migration.other,
            to: deploy.build.manifest.state_version,
            partitions: layout.store_partitions(layout.locate(step)?.1.store?),
            partitions_done: swept.len() as u32,
            migrated: own.clone().map(|(_, sweep)| sweep.migrated).sum(),
            failure: own.clone().find_map(|(_, sweep)| sweep.failure.clone()),
            since: migration.since,
            done_here: own
                .filter(|(_, sweep)| sweep.is_done())
                .map(|(partition, _)| partition)
                .collect(),
        };
        Some((status, swept))
    }

    fn step_status(
        &self,
        step: usize,
        Version { number, deploy, shadow, .. }: &Version,
    ) -> StepStatus {
        StepStatus {
            name: deploy.step.clone(),
            op: deploy.op,
            version: *number,
            logic: deploy.build.name(),
            digest: deploy.build.digest().map(str::to_owned),
            state_version: deploy.build.manifest.state_version,
            config: deploy.build.config.clone(),
            probation_until: deploy
                .probation_until
                .filter(|&until| until > self.parts.clock.wall()),
            sweep: self.sweep_of(step, deploy).map(|(sweep, _)| sweep),
            shadow: shadow.as_ref().map(|shadow| shadow.status()),
        }
    }

    /// Asks the log for the inputs' ends. If it does not answer, lag is left out.
    pub fn status(&self) -> Status {
        let ready = self.is_ready();
        let mut tasks = self.tasks();
        let partitions: Vec<_> = (tasks.iter())
            .flat_map(|task| {
                task.inputs.iter().map(|input| Partition::new(&input.topic, task.partition))
            })
            .collect();
        let ends = self.parts.log.offsets(&partitions, At::End).unwrap_or_default();
        for task in &mut tasks {
            for input in &mut task.inputs {
                let end = ends.get(&Partition::new(&input.topic, task.partition));
                input.lag = end.zip(input.offset).map(|(end, offset)| (end - offset).max(0));
            }
        }
        let steps = self.versions.iter().enumerate();
        let steps = steps
            .filter_map(|(step, versions)| Some(self.step_status(step, &*versions.current()?)))
            .collect();
        let generation = *self.generation.lock();
        Status {
            name: self.blueprint.pipeline.name.clone(),
            host: self.parts.host.clone(),
            guarantee: self.blueprint.pipeline.guarantee,
            settings: self.blueprint.pipeline.settings_digest.clone(),
            generation,
            ready,
            records: self.records(),
            steps,
            tasks,
        }
    }
}
