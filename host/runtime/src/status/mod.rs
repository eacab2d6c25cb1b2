//! What a host says of itself. These types are also the JSON of `status --json`.

pub(crate) mod meters;

use crate::control::{Deploy, Role, TaskId};
use crate::deploy::Version;
use crate::log::Partition;
use crate::mailbox::Mailbox;
use crate::{Error, Job, Result, ShadowStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Decision, Fault, Notice, Sweep, Tally, Topology};
use wasmill_pipeline::{Guarantee, Op, PartKind};

/// A status matters most while a broker is away, so it does not wait for that.
const LAG_WAIT_MAX: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub name: String,
    pub host: String,
    pub guarantee: Guarantee,
    /// A digest of all in the pipeline file that only a restart changes.
    pub settings: String,
    /// None while the group rebalances.
    pub generation: Option<i32>,
    /// Whether every host has answered, and all of its tasks are restored and listed here.
    pub ready: bool,
    /// Committed by the hosts' present processes.
    pub records: Tally,
    /// The same for each source, step and sink.
    pub parts: Vec<PartStatus>,
    /// The latest few records that were skipped or dead-lettered, the newest first.
    pub passed_over: Vec<PassedOver>,
    /// This host's wall clock, in epoch milliseconds.
    pub at: i64,
    pub hosts: Vec<HostStatus>,
    pub steps: Vec<StepStatus>,
    pub tasks: Vec<TaskStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PartStatus {
    pub kind: PartKind,
    pub name: String,
    /// What it has been given. A global source's are not counted.
    pub records: u64,
    pub late: u64,
    pub skipped: u64,
    pub dead_lettered: u64,
    pub dropped: u64,
    /// Records that were too late for some of their windows.
    #[serde(default)]
    pub partly_late: u64,
    /// Lookups that found no row.
    #[serde(default)]
    pub missed: u64,
}

impl PartStatus {
    pub(crate) fn add(&mut self, other: &PartStatus) {
        self.records += other.records;
        self.late += other.late;
        self.skipped += other.skipped;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
        self.partly_late += other.partly_late;
        self.missed += other.missed;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    pub at: i64,
    pub fault: Fault,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    pub host: String,
    pub url: Option<String>,
    /// None while the group rebalances.
    pub role: Option<Role>,
    pub threads: usize,
    pub standbys: Vec<StandbyStatus>,
    /// What keeps it from committing, or from reaching the log.
    pub troubles: Vec<String>,
    /// Why it did not answer.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StandbyStatus {
    pub stage: String,
    pub partition: u32,
    /// Whether the task will move here once this has caught up.
    pub warming: bool,
    /// It has all that was committed this long ago. None until it has first caught up.
    pub staleness_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StepStatus {
    pub name: String,
    pub op: Op,
    pub version: u32,
    pub logic: String,
    pub digest: Option<String>,
    pub state_version: u32,
    pub config: serde_json::Value,
    /// What the step has cost under this version, on the hosts' present processes.
    pub cpu_seconds: f64,
    /// While it is on probation.
    pub probation_until: Option<i64>,
    pub sweep: Option<SweepStatus>,
    pub shadow: Option<ShadowStatus>,
}

/// A sweep that has yet to finish on some host.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SweepStatus {
    /// State versions.
    pub from: u32,
    pub to: u32,
    pub partitions: u32,
    pub partitions_done: u32,
    pub migrated: u64,
    pub failure: Option<String>,
    #[serde(skip)]
    pub(crate) since: u32,
    #[serde(skip)]
    pub(crate) done_here: Vec<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskStatus {
    pub stage: String,
    pub partition: u32,
    pub host: String,
    pub worker: usize,
    pub phase: Phase,
    pub inputs: Vec<InputStatus>,
    /// By step.
    pub versions: BTreeMap<String, u32>,
    pub restore: RestoreStatus,
    pub error: Option<Fault>,
    /// Why it is stopped, with a remedy.
    #[serde(default)]
    pub trouble: Option<String>,
    /// The latest few requests to skip a record, since the task started.
    #[serde(default)]
    pub skips: Vec<Decision>,
    pub notices: Vec<Notice>,
    /// Rows that it has read, and keeps in its state until their turn comes.
    #[serde(default)]
    pub held: u64,
    /// By step.
    #[serde(skip)]
    pub(crate) sweeps: BTreeMap<usize, Sweep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Starting,
    Restoring,
    Running,
    Paused,
    /// A partition that it needs has been truncated, or has a damaged record.
    Stopped,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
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
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct RestoreStatus {
    pub records: u64,
    pub offsets_read: u64,
    /// Those that have been stored as well.
    pub offsets_done: u64,
    pub offsets_total: u64,
}

impl RestoreStatus {
    pub fn is_done(&self) -> bool {
        self.offsets_done >= self.offsets_total
    }
}

impl TaskStatus {
    pub(crate) fn starting(
        Topology { plan, .. }: &Topology,
        host: &str,
        worker: usize,
        (stage, partition): TaskId,
    ) -> TaskStatus {
        TaskStatus {
            stage: plan.stages[stage].name.clone(),
            partition,
            host: host.to_owned(),
            worker,
            phase: Phase::Starting,
            inputs: (plan.inputs_of(stage, partition))
                .map(|id| InputStatus { topic: plan.topic(id).name.clone(), ..Default::default() })
                .collect(),
            versions: Default::default(),
            restore: Default::default(),
            error: None,
            trouble: None,
            skips: Vec::new(),
            notices: Vec::new(),
            held: 0,
            sweeps: Default::default(),
        }
    }

    pub fn stoppage(&self) -> Option<String> {
        Some(format!(
            "task {}/{} is stopped: {}",
            self.stage,
            self.partition,
            self.trouble.as_ref()?
        ))
    }
}

impl Job {
    /// Whether it is ready, and no task is still on its way here.
    pub fn is_settled(&self) -> bool {
        self.is_ready()
            && self.settled_placement().is_some_and(|placement| placement.share.warming.is_empty())
    }

    pub fn host_status(&self) -> HostStatus {
        let (placement, now) = (self.settled_placement(), self.parts.clock.elapsed());
        let standby = |(task, complete_at): (&TaskId, &Option<Duration>)| StandbyStatus {
            stage: self.topology.plan.stages[task.0].name.clone(),
            partition: task.1,
            warming: placement
                .as_ref()
                .is_some_and(|placement| placement.share.warming.contains(task)),
            staleness_ms: complete_at.map(|at| now.saturating_sub(at).as_millis() as u64),
        };
        HostStatus {
            host: self.parts.host.clone(),
            url: self.parts.cluster.as_ref().map(|cluster| cluster.contact.url.clone()),
            role: placement.as_ref().map(|placement| placement.share.role),
            threads: self.workers(),
            standbys: self.copies.lock().iter().map(standby).collect(),
            troubles: self.troubles(),
            error: None,
        }
    }

    pub fn tasks(&self) -> Vec<TaskStatus> {
        let mut tasks: Vec<_> =
            self.mailboxes.iter().flat_map(|mailbox| mailbox.report.lock().tasks.clone()).collect();
        let stages = &self.topology.plan.stages;
        tasks.sort_by_key(|task| {
            (stages.iter().position(|stage| stage.name == task.stage), task.partition)
        });
        tasks
    }

    pub(crate) fn tasks_of(&self, stage: usize) -> Vec<TaskStatus> {
        let mut tasks = self.tasks();
        tasks.retain(|task| task.stage == self.topology.plan.stages[stage].name);
        tasks
    }

    /// For each task. A run on files has no other hosts.
    pub fn standbys_wanted(&self) -> usize {
        if self.capabilities.is_local { 0 } else { self.topology.pipeline.standbys }
    }

    /// Whether the workers have taken up this generation's tasks, and all are restored.
    pub fn is_ready(&self) -> bool {
        let is_restored = |task: &TaskStatus| matches!(task.phase, Phase::Running | Phase::Paused);
        self.settled_placement().is_some()
            && self.mailboxes.iter().all(|mailbox| mailbox.has_applied_command())
            && self.tasks().iter().all(is_restored)
    }

    /// Whether every task of the step on this host has committed `version` or a later one.
    pub(crate) fn is_live_here(&self, step: usize, version: u32) -> bool {
        let name = &self.topology.pipeline.steps[step].name;
        let has_switched =
            |task: &TaskStatus| task.versions.get(name).is_none_or(|&own| own >= version);
        let current = self.versions[step].current().as_ref().map(Arc::as_ptr);
        // A shadow comes and goes within one version.
        let is_commanded = |mailbox: &Mailbox| {
            mailbox.command.lock().versions.get(step).map(Arc::as_ptr) == current
        };
        self.mailboxes.iter().all(is_commanded)
            && self.is_ready()
            && self.tasks().iter().all(has_switched)
    }

    /// None while the group rebalances.
    pub fn generation(&self) -> Option<i32> {
        self.settled_placement().map(|placement| placement.generation)
    }

    /// By step.
    pub fn live_versions(&self) -> impl Iterator<Item = Option<u32>> {
        self.versions.iter().map(|it| it.current().map(|it| it.number))
    }

    /// The deploy's sweep if it is unfinished, and the partitions that the metadata knows to be done.
    pub(crate) fn sweep_of(
        &self,
        step: usize,
        deploy: &Deploy,
    ) -> Option<(SweepStatus, BTreeSet<u32>)> {
        let metadata = self.control.metadata();
        let history = metadata.history(self.step(step));
        let migration = history.pending(deploy)?;
        let swept = history.swept_partitions(migration.since);
        drop(metadata);
        let (plan, tasks) = (&self.topology.plan, self.tasks());
        let own = tasks.iter().filter_map(|task| Some((task.partition, task.sweeps.get(&step)?)));
        let own = own.filter(|(_, sweep)| sweep.since == migration.since);
        let status = SweepStatus {
            from: migration.other,
            to: deploy.build.manifest.state_version,
            partitions: plan.store_partitions(plan.locate(step)?.1.store?),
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
            name: self.step(step).name.clone(),
            op: deploy.op,
            version: *number,
            logic: deploy.build.name(),
            digest: deploy.build.digest().map(str::to_owned),
            state_version: deploy.build.manifest.state_version,
            config: self.step(step).variables.conceal(&deploy.build.config).json().clone(),
            cpu_seconds: (self.meters().iter())
                .filter_map(|meters| meters.cpu.get(&(step, *number)))
                .sum::<Duration>()
                .as_secs_f64(),
            probation_until: deploy
                .probation_until
                .filter(|&until| until > self.parts.clock.wall()),
            sweep: self.sweep_of(step, deploy).map(|(sweep, _)| sweep),
            shadow: shadow.as_ref().map(|shadow| shadow.status()),
        }
    }

    /// Asks the log for the inputs' ends.
    pub fn fill_in_lag(&self, tasks: &mut [TaskStatus], wait: Duration) -> Result<()> {
        let partitions: Vec<_> = (tasks.iter())
            .flat_map(|task| {
                task.inputs.iter().map(|input| Partition::new(&input.topic, task.partition))
            })
            // So that a host with no tasks also learns whether the log answers.
            .chain([Partition::new(&self.topology.pipeline.control_topic(), 0)])
            .collect();
        let answer = self.parts.log.ask_for_ends(partitions).recv_timeout(wait);
        let ends =
            answer.map_err(|_| Error::retry("the leaders of its inputs do not all answer"))??;
        for task in tasks {
            for input in &mut task.inputs {
                let end = ends.get(&Partition::new(&input.topic, task.partition));
                input.lag = end.zip(input.offset).map(|(end, offset)| (end.offset - offset).max(0));
            }
        }
        Ok(())
    }

    /// Of this host alone. If the log does not answer, lag is left out.
    pub fn local_status(&self) -> Status {
        let (ready, at, mut tasks) = (self.is_ready(), self.parts.clock.wall(), self.tasks());
        let (records, parts) = (self.records(), self.part_statuses());
        let unreachable = self.fill_in_lag(&mut tasks, LAG_WAIT_MAX).err();
        let mut host = self.host_status();
        host.troubles.extend(unreachable.map(|error| error.message));
        let steps = self.versions.iter().enumerate();
        let steps = steps
            .filter_map(|(step, versions)| Some(self.step_status(step, &*versions.current()?)))
            .collect();
        Status {
            name: self.topology.pipeline.name.clone(),
            host: self.parts.host.clone(),
            guarantee: self.topology.pipeline.guarantee,
            settings: self.topology.pipeline.settings_digest.clone(),
            generation: self.generation(),
            ready,
            records,
            parts,
            passed_over: self.passed_over(),
            at,
            hosts: vec![host],
            steps,
            tasks,
        }
    }
}
