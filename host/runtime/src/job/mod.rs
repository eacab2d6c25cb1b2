//! What a host's threads share. Each part of the runtime works on a [`Job`], and none is known here.

pub(crate) mod budget;
pub(crate) mod fits;
pub(crate) mod mailbox;
pub(crate) mod peers;
pub(crate) mod service;
pub(crate) mod shadow;
mod tasks;
pub(crate) mod versions;
pub(crate) mod watch;

use crate::control::{Contact, Control, Replays, Share, Subscription, TaskSlot};
use crate::job::fits::Fits;
use crate::job::mailbox::Mailbox;
use crate::job::versions::{Version, Versions};
use crate::job::watch::Watch;
use crate::log::{Capabilities, Offsets, Partition, TopicInfo};
use crate::report::TaskId;
use crate::storage::store_partition::{self, StorePartition};
use crate::{Clock, Log, Peers, Result, Store};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use wasmill_engine::{Loader, Schema, Topology, schema_of};
use wasmill_pipeline::{Step, StepId, TopicId};

/// The outside world, as one host has it.
#[derive(Clone)]
pub struct Parts {
    pub log: Arc<dyn Log>,
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub loader: Arc<dyn Loader>,
    /// Unique among hosts, and the same across this one's restarts.
    pub host: String,
    pub threads_max: usize,
    /// Go on from the oldest record left, where retention has removed unread input.
    pub skips_removed_input: bool,
    /// Go on from what is left, where a partition has been truncated.
    pub accepts_loss: bool,
    /// Nothing for a host that is always alone.
    pub cluster: Option<Cluster>,
}

#[derive(Clone)]
pub struct Cluster {
    pub contact: Contact,
    pub peers: Arc<dyn Peers>,
    /// How long the state of a task that has left stays, in case it comes back.
    pub keeps_unused: Duration,
}

/// This host's part of the assignment that its workers have been given.
pub(crate) struct Placement {
    pub generation: i32,
    pub share: Share,
    /// The same allocation as in the placement before, if the host follows the same tasks.
    pub followed: Arc<[TaskId]>,
}

pub struct Job {
    pub topology: Arc<Topology>,
    pub(crate) parts: Parts,
    pub(crate) capabilities: Capabilities,
    /// By topic: where a reset has put a source's start.
    pub(crate) starts: BTreeMap<String, i64>,
    pub(crate) imported_offsets: Offsets,
    pub(crate) replays_before: BTreeMap<String, Arc<Replays>>,
    pub(crate) control: Control,
    pub(crate) fits: Mutex<Fits>,
    /// By source: the lowest clock among its partitions, where a step needs that.
    pub(crate) floors: Mutex<Vec<i64>>,
    pub(crate) watch: Mutex<Watch>,
    versions: BTreeMap<StepId, Versions>,
    pub(crate) mailboxes: Vec<Mailbox>,
    /// It lasts through a rebalance, unless the group has gone on without this host.
    pub(crate) placement: Mutex<Option<Arc<Placement>>>,
    pub(crate) is_rebalancing: AtomicBool,
    /// When each followed task's copy was last known to be complete.
    pub(crate) copies: Mutex<BTreeMap<TaskId, Option<Duration>>>,
    /// Held while a standby writes its stores, and while its tasks are taken back.
    pub(crate) standby_writes: Mutex<()>,
    /// What the host has to say of itself, until that is posted.
    pub(crate) next_subscription: Mutex<Option<Subscription>>,
    /// The generation that this host has to post an assignment for.
    pub(crate) to_assign: Mutex<Option<i32>>,
    /// The generation whose tasks wait for its file to enter the roster.
    pub(crate) to_enter: Mutex<Option<i32>>,
    /// The source topics that are not known to have had a record.
    pub(crate) unwritten: Mutex<BTreeSet<TopicId>>,
    /// Writers that are gone, and whose open transactions hold up every reader behind them.
    pub(crate) to_fence: Mutex<Vec<String>>,
    /// By the part of the host: its last failure to reach the log, and when that was.
    pub(crate) waits: Mutex<BTreeMap<&'static str, (Duration, String)>>,
    /// By topic, as they were at the start.
    pub(crate) topics: Vec<TopicInfo>,
    pub(crate) is_leaving: AtomicBool,
    /// How far this host has read the partitions that barriers wait for, and found no stray, committed or not.
    pub(crate) read_until: Mutex<Offsets>,
    /// Whether the global tables have been loaded.
    pub(crate) has_globals: AtomicBool,
    /// Goes up when bad rows of a global table have been mended.
    pub(crate) global_mendings: AtomicU64,
    stopping: AtomicBool,
    ids: Ids,
}

impl Job {
    pub(crate) fn new(
        topology: Topology,
        parts: Parts,
        control: Control,
        watch: Watch,
        ids: Ids,
    ) -> Result<Arc<Job>> {
        let metadata = control.metadata();
        let (starts, imported_offsets) =
            (metadata.starts.clone(), metadata.imported_offsets.clone());
        let (job_id, replays_before) = (metadata.job_id.clone(), metadata.replays_before.clone());
        store_partition::claim(&*parts.store, job_id.as_deref().unwrap_or_default())?;
        let tasks: usize = topology.plan.stages.iter().map(|stage| stage.partitions as usize).sum();
        Ok(Arc::new(Job {
            versions: topology
                .pipeline
                .steps
                .iter()
                .map(|step| (step.id(), Versions::default()))
                .collect(),
            topics: watch.at_start(),
            fits: Mutex::new(Fits::new(&topology.plan)),
            floors: Mutex::new(vec![-1; topology.pipeline.sources.len()]),
            unwritten: Mutex::new(topology.plan.source_topics.iter().copied().collect()),
            topology: Arc::new(topology),
            starts,
            imported_offsets,
            replays_before,
            control,
            watch: Mutex::new(watch),
            mailboxes: (0..parts.threads_max.clamp(1, tasks))
                .map(|_| Mailbox::new(parts.store.clone()))
                .collect(),
            capabilities: parts.log.capabilities(),
            parts,
            placement: Mutex::new(None),
            is_rebalancing: AtomicBool::new(false),
            copies: Mutex::default(),
            standby_writes: Mutex::default(),
            next_subscription: Mutex::default(),
            to_assign: Mutex::default(),
            to_enter: Mutex::default(),
            to_fence: Mutex::default(),
            waits: Mutex::default(),
            is_leaving: AtomicBool::new(false),
            read_until: Mutex::default(),
            has_globals: AtomicBool::new(false),
            global_mendings: AtomicU64::new(0),
            stopping: AtomicBool::new(false),
            ids,
        }))
    }

    /// How many workers the job needs driven.
    pub fn workers(&self) -> usize {
        self.mailboxes.len()
    }

    /// Has the workers commit and stop, and the host leave the group.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Has the host stop once others are ready to take its tasks.
    pub fn hand_over(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    /// The requests to replay dead letters.
    pub(crate) fn replays(&self) -> Arc<Replays> {
        self.control.metadata().replays.clone()
    }

    pub(crate) fn placement(&self) -> Option<Arc<Placement>> {
        self.placement.lock().clone()
    }

    /// Nothing while the group rebalances.
    pub(crate) fn settled_placement(&self) -> Option<Arc<Placement>> {
        self.placement().filter(|_| !self.is_rebalancing.load(Ordering::Acquire))
    }

    pub(crate) fn id_of(&self, (stage, partition): TaskSlot) -> TaskId {
        (self.topology.plan.stages[stage].id, partition)
    }

    /// The task must be one of this topology's.
    pub(crate) fn slot_of(&self, (stage, partition): TaskId) -> TaskSlot {
        let stages = &self.topology.plan.stages;
        (stages.iter().take_while(|it| it.id != stage).count(), partition)
    }

    pub(crate) fn steps(&self) -> Range<usize> {
        0..self.topology.pipeline.steps.len()
    }

    pub(crate) fn versions(&self, step: usize) -> &Versions {
        &self.versions[&self.step(step).id()]
    }

    /// Of each step that has one, the newest that has been loaded.
    pub(crate) fn current_versions(&self) -> BTreeMap<StepId, Arc<Version>> {
        self.versions.iter().filter_map(|(&id, versions)| Some((id, versions.current()?))).collect()
    }

    pub(crate) fn new_ticket(&self) -> u64 {
        self.ids.number()
    }

    pub(crate) fn inputs_of(&self, task: TaskId) -> impl Iterator<Item = Partition> {
        let (stage, index) = self.slot_of(task);
        self.topology.plan.inputs_of(stage, index).map(move |topic| self.partition(topic, index))
    }

    pub(crate) fn changelogs_of(&self, task: TaskId) -> impl Iterator<Item = Partition> {
        let (stage, index) = self.slot_of(task);
        let plan = &self.topology.plan;
        let stores = plan.stores_of(stage, index).into_iter();
        stores.map(move |store| self.partition(plan.stores[store].changelog, index))
    }

    pub(crate) fn writer_id(&self, host: &str, worker: usize) -> String {
        format!("{}-{host}-{worker}", self.topology.pipeline.name)
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub(crate) fn step(&self, index: usize) -> &Step {
        &self.topology.pipeline.steps[index]
    }

    pub(crate) fn schema_of(&self, store: usize) -> Schema {
        schema_of(&self.topology.pipeline, &self.topology.plan, store)
    }

    pub(crate) fn new_id(&self) -> String {
        self.ids.next(&self.parts)
    }

    /// The time from which the topic is sure to have kept its tombstones.
    pub(crate) fn tombstones_since(&self, topic: TopicId) -> i64 {
        self.parts.clock.wall().saturating_sub(self.topics[topic.0 as usize].tombstone_millis)
    }

    pub(crate) fn store_partitions(&self, task: TaskId) -> impl Iterator<Item = StorePartition> {
        let (stage, partition) = self.slot_of(task);
        self.topology
            .plan
            .stores_of(stage, partition)
            .into_iter()
            .map(move |store| self.store_partition(store, partition))
    }

    pub(crate) fn partition(&self, topic: TopicId, index: u32) -> Partition {
        Partition::new(&self.topology.plan.topic(topic).name, index)
    }

    pub(crate) fn partitions(&self, topic: TopicId) -> Vec<Partition> {
        let count = self.topology.plan.topic(topic).partitions;
        (0..count).map(|index| self.partition(topic, index)).collect()
    }

    /// Call before reading a store partition that a worker owns.
    pub(crate) fn store_write_behind(&self) -> Result<()> {
        Ok(self.mailboxes.iter().try_for_each(|mailbox| mailbox.write_behind.store())?)
    }

    pub(crate) fn store_partition(&self, store: usize, partition: u32) -> StorePartition {
        StorePartition::new(
            self.parts.store.clone(),
            &self.topology.plan.stores[store].name,
            partition,
        )
    }
}

/// Gives the ids of a host's control messages.
#[derive(Default)]
pub(crate) struct Ids(AtomicU64);

impl Ids {
    fn number(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }

    pub fn next(&self, parts: &Parts) -> String {
        format!("{}-{}-{}", parts.host, parts.clock.wall(), self.number())
    }
}
