//! Finds one moment of the whole job.
//!
//! Every worker commits, and then waits. While none has a transaction open, each task's stores and offsets are those
//! of its last commit, and the rows in flight are those from its offsets to the ends of the repartition topics. The
//! hosts take snapshots, those ends are noted, and the workers go on. The cut counts only if none has moved meanwhile,
//! and the tasks have had no other owners.

use super::cut::Held;
use super::manifest::{Manifest, SavedRepartition, SavedSource, SavedStep, SavedStore};
use crate::admin::letters::topic_id;
use crate::control::roster::Roster;
use crate::control::{Assignment, ClusterMetadata, Fork, Share};
use crate::job::peers::CutRequest;
use crate::log::{At, Offsets, Partition};
use crate::{Error, Job, Question, Result, assignor};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::InputPosition;
use wasmill_pipeline::{TopicRole, Work};

/// How long the other workers wait for one that is in a long call or commit.
const HOLD_WAIT_MAX: Duration = Duration::from_secs(10);
/// How many earlier versions of a step a savepoint tells from new logic.
const EARLIER_VERSIONS_MAX: usize = 64;

/// One attempt at a cut, and afterwards the handle of its snapshots.
pub(super) struct Cutting {
    id: String,
    assignment: Assignment,
    began: Duration,
}

/// What the cut has, apart from what is in the snapshots and the topics.
pub(super) struct Moment {
    /// It names no chunks of entries or rows yet.
    pub manifest: Manifest,
    pub metadata: Arc<ClusterMetadata>,
    pub positions: BTreeMap<Partition, InputPosition>,
    /// Of the repartition topics.
    pub ends: Offsets,
}

fn moving() -> Error {
    Error::retry("tasks are moving or being restored")
}

impl Cutting {
    /// It holds no worker unless all hosts answer, and their tasks run.
    pub fn begin(job: &Job) -> Result<Cutting> {
        job.refuse_if_waiting()?;
        let metadata = job.control.metadata();
        let is_own = |it: &&Assignment| it.topology == assignor::topology_digest(&job.topology);
        let assignment = metadata.last_assignment().filter(is_own).ok_or_else(moving)?.clone();
        let cutting = Cutting { id: job.new_id(), assignment, began: Duration::ZERO };
        cutting.ask_all::<i32>(job, CutRequest::Check)?;
        Ok(Cutting { began: job.parts.clock.elapsed(), ..cutting })
    }

    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.assignment.shares.iter().filter(|share| !share.tasks.is_empty())
    }

    fn ask<T: DeserializeOwned>(
        &self,
        job: &Job,
        asked: &[(String, CutRequest)],
    ) -> Result<Vec<T>> {
        let question = |it: &CutRequest| Question::Cut { id: self.id.clone(), request: it.clone() };
        let answer = |request: &CutRequest| {
            let json = job.answer_cut(&self.id, request)?;
            serde_json::from_value(json).map_err(|error| Error::damaged(error.to_string()))
        };
        job.ask(asked, question, answer).into_iter().collect()
    }

    /// Asks each host that has tasks.
    pub fn ask_all<T: DeserializeOwned>(&self, job: &Job, request: CutRequest) -> Result<Vec<T>> {
        let asked: Vec<_> = self.shares().map(|it| (it.host.clone(), request.clone())).collect();
        self.ask(job, &asked)
    }

    /// Asks the host that had this task.
    pub fn ask_owner<T: DeserializeOwned>(
        &self,
        job: &Job,
        task: (usize, u32),
        request: CutRequest,
    ) -> Result<T> {
        let owner = self.shares().find(|share| share.tasks.contains(&task)).ok_or_else(moving)?;
        self.ask(job, &[(owner.host.clone(), request)])?.pop().ok_or_else(moving)
    }

    /// Has the hosts let go of their workers and snapshots. One that cannot be reached does so by itself.
    pub fn forget(&self, job: &Job) {
        let _they_expire = self.ask_all::<()>(job, CutRequest::Forget);
    }

    /// Nothing while a worker has yet to commit. After an error, [`forget`](Self::forget) it.
    pub fn advance(&self, job: &Job) -> Result<Option<Moment>> {
        let answers = self.ask_all::<Option<Held>>(job, CutRequest::Hold)?;
        // A host that has yet to hear of a halt would go on after the cut.
        let halted_for = job.control.metadata().editions.halted_for();
        let answers = answers.into_iter().map(|it| it.filter(|it| it.halted_for == halted_for));
        let Some(held) = answers.collect::<Option<Vec<_>>>() else {
            let is_overdue = job.parts.clock.elapsed() - self.began > HOLD_WAIT_MAX;
            return if is_overdue {
                Err(Error::retry("a worker does not commit"))
            } else {
                Ok(None)
            };
        };
        let (plan, log) = (&job.topology.plan, &*job.parts.log);
        let is_as_assigned = |(held, share): (&Held, &Share)| {
            held.generation == self.assignment.generation
                && share.tasks.iter().all(|task| held.tasks.contains(task))
        };
        let tasks: u32 = plan.stages.iter().map(|stage| stage.partitions).sum();
        if !held.iter().zip(self.shares()).all(is_as_assigned)
            || self.shares().map(|share| share.tasks.len()).sum::<usize>() != tasks as usize
        {
            return Err(moving());
        }
        let at = job.parts.clock.wall();
        let written = plan.topic_ids().filter(|&it| {
            matches!(plan.topic(it).role, TopicRole::Repartition | TopicRole::DeadLetters)
        });
        let written: Vec<_> = written.flat_map(|topic| job.partitions(topic)).collect();
        let mut ends =
            if written.is_empty() { Offsets::new() } else { log.offsets(&written, At::End)? };
        job.control.catch_up()?;
        let metadata = job.control.metadata();
        let are_intact = self.ask_all::<bool>(job, CutRequest::Release)?;
        if are_intact.contains(&false) || !self.is_current(job, &metadata) {
            return Err(moving());
        }
        let letters = plan.dead_letters.map(|topic| job.partition(topic, 0));
        let letters = match letters.and_then(|it| ends.remove_entry(&it)) {
            Some((it, end)) => topic_id(log, &it.topic, &metadata.replays)?.map(|id| (id, end)),
            None => None,
        };
        let positions = held.into_iter().flat_map(|held| held.positions);
        let positions =
            positions.map(|(topic, index, it)| (Partition { topic, index }, it)).collect();
        let cut = Fork { edition: job.topology.pipeline.edition, at, letters };
        let manifest = describe(job, &metadata, cut, &positions).ok_or_else(moving)?;
        Ok(Some(Moment { manifest, metadata, positions, ends }))
    }

    fn is_current(&self, job: &Job, metadata: &ClusterMetadata) -> bool {
        let members =
            |it: &Assignment| it.shares.iter().map(|it| it.member.clone()).collect::<Vec<_>>();
        let is_same = |last: &Assignment| {
            last.generation == self.assignment.generation
                && members(last) == members(&self.assignment)
        };
        metadata.last_assignment().is_some_and(is_same) && job.is_of_edition(metadata)
    }
}

/// Nothing if the job is about to open on another plan.
fn describe(
    job: &Job,
    metadata: &ClusterMetadata,
    cut: Fork,
    positions: &BTreeMap<Partition, InputPosition>,
) -> Option<Manifest> {
    let pipeline = &job.topology.pipeline;
    // Homes narrow while a plan runs.
    let plan = job.topology.plan.replan(pipeline, metadata.homes.clone());
    plan.runs_like(&job.topology.plan).then_some(())?;
    let mut manifest = Manifest {
        job: pipeline.name.clone(),
        job_id: metadata.job_id.clone()?,
        cut,
        lineage: metadata.editions.lineage.clone(),
        is_scheduled: false,
        roster: Roster::of(metadata, pipeline),
        sources: Vec::new(),
        steps: Vec::new(),
        stores: Vec::new(),
        repartitions: Vec::new(),
    };
    for node in plan.stages.iter().flat_map(|stage| &stage.nodes) {
        let Some((id, store)) = node.topic.zip(node.store) else { continue };
        let (name, topic) =
            (pipeline.stored_name_of(node.work).to_owned(), plan.topic(id).name.clone());
        if matches!(node.work, Work::Source(_)) {
            let positions = job.partitions(id).into_iter().map(|it| positions.get(&it).copied());
            let topic_id = job.topics[id.0 as usize].id.map(|id| format!("{id:032x}"));
            let positions = positions.collect::<Option<_>>()?;
            let earlier_counts =
                metadata.editions.earlier_counts.get(&topic).cloned().unwrap_or_default();
            manifest.sources.push(SavedSource { name, topic, topic_id, positions, earlier_counts });
        } else {
            let stem = wasmill_pipeline::TopicName::parse(&topic)?.stem;
            let side = stem.strip_prefix(&format!("{}-{name}", pipeline.name))?.to_owned();
            let (store, chunks) = (plan.stores[store].name.clone(), Vec::new());
            manifest.repartitions.push(SavedRepartition {
                topic,
                reader: name,
                side,
                store,
                chunks,
            });
        }
    }
    for step in &pipeline.steps {
        let history = metadata.history(step);
        let earlier = history.deploys.iter().rev().skip(1).take(EARLIER_VERSIONS_MAX);
        let older = history.interchangeable(&metadata.flows).skip(1).take(EARLIER_VERSIONS_MAX);
        manifest.steps.push(SavedStep {
            name: step.identity.stored.clone(),
            op: step.op(),
            version: history.number(),
            build: history.current()?.build.clone(),
            migration: history.pending(history.current()?).cloned(),
            earlier: earlier.map(|deploy| deploy.build.clone()).collect(),
            flow: history.current()?.flow.clone(),
            fits_roster: metadata.flows.fits(history.current()?, pipeline),
            stands_in_for: older.map(|deploy| deploy.build.fingerprint()).collect(),
        });
    }
    for (index, store) in plan.stores.iter().enumerate() {
        manifest.stores.push(SavedStore {
            name: store.name.clone(),
            shape: metadata.shapes.get(plan.name_in_homes(index))?.clone(),
            home: store.home,
            partitions: vec![Vec::new(); plan.store_partitions(index) as usize],
        });
    }
    Some(manifest)
}
