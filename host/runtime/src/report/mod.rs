//! What a host says of itself. These types are also the JSON of `status --json`.

pub(crate) mod meters;
pub(crate) mod shadow;

pub use meters::{Latencies, Meters};
pub use shadow::{Difference, ShadowStatus};

use crate::control::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wasmill_engine::{Decision, Fault, Notice, RecordExcerpt, Sweep, Tally};
use wasmill_pipeline::{Guarantee, Op, PartKind, StageId};

/// Stage and partition.
pub(crate) type TaskId = (StageId, u32);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub name: String,
    pub host: String,
    pub guarantee: Guarantee,
    /// A digest of the pipeline's settings, apart from the steps' logic and how it connects.
    pub settings: String,
    /// None on files, where sources, steps and sinks cannot be changed.
    pub definition: Option<DefinitionStatus>,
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
    #[serde(default)]
    pub savepoints: Option<ScheduleStatus>,
    pub hosts: Vec<HostStatus>,
    pub steps: Vec<StepStatus>,
    pub tasks: Vec<TaskStatus>,
}

/// Of the sources, steps and sinks that this host runs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DefinitionStatus {
    pub digest: String,
    /// Whether the hosts are preparing an edit.
    pub is_changing: bool,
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
    /// Whether Kafka has just failed to answer it twice, the second time about the control topic alone.
    #[serde(default)]
    pub is_cut_off: bool,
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
    /// If this version came of the one before failing its probation.
    #[serde(default)]
    pub fallback: Option<Fallback>,
    pub sweep: Option<SweepStatus>,
    pub shadow: Option<ShadowStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    pub at: i64,
    /// The version whose logic runs again.
    pub to: u32,
    pub fault: Fault,
}

/// The savepoints that the job takes by itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ScheduleStatus {
    pub every_ms: u64,
    /// When the latest was taken, if the host that takes them has answered.
    pub latest_at: Option<i64>,
    pub is_taking: bool,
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
    /// Only this host's own have it.
    #[serde(skip)]
    pub(crate) id: TaskId,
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
    /// The record that it is paused on, as the failing step was given it.
    #[serde(default)]
    pub failed_record: Option<RecordExcerpt>,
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
    /// In offsets. A transaction's marker has one, and on a repartition topic one holds many records.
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
    pub fn stoppage(&self) -> Option<String> {
        Some(format!(
            "task {}/{} is stopped: {}",
            self.stage,
            self.partition,
            self.trouble.as_ref()?
        ))
    }
}
