//! A task runs one partition of one stage. It does no I/O and reads no clock, so its driver must
//! call it in this order:
//!
//! 1. [`Task::open`], once its stores are restored, and then [`Task::enter_generation`], and
//!    [`Task::switch_to`] with the logic to run.
//! 2. [`Task::process`] with input from [`Task::offsets`] on, and [`Task::keep_time`] with or without
//!    input. After each, the driver sends what is in [`Task::outbox`] and clears that.
//! 3. [`Task::prepare_commit`]. The driver sends the outbox again, the changes in [`Task::states`] and
//!    the offsets, and commits them together.
//! 4. [`Task::mark_committed`], once that commit has succeeded. If it may have failed, the driver drops
//!    the task and opens another.
//! 5. [`Task::mark_stored`], once the local store has every committed change. Only then may
//!    [`Stored::evict`] free memory.
//!
//! Steps 2 to 4 repeat, and step 5 follows some of the commits. A task that is [paused](Task::paused)
//! takes no input until it is resumed or its record is skipped, and is committed like any other. Nor does one
//! that [is full](Task::is_full) of rows that wait for a service, which only `keep_time` lets go.

mod blame;
mod calls;
mod clocks;
mod erasing;
mod feed;
mod floors;
mod isolation;
mod letters;
mod node_run;
mod pass;
mod progress;
mod reading;
mod seeding;
mod silence;
mod skips;
mod sorting;
mod strays;
mod suppression;
mod sweep;
mod time;

pub(crate) use clocks::Clocks;
pub use floors::SourceFloor;
pub use letters::Letter;
pub use progress::InputPosition;
pub use seeding::Seeding;
pub use skips::{Decision, SkipOutcome};
pub use sorting::Holding;
pub use sweep::Sweep;

use crate::operators::{self, Operator};
use crate::output::{Notices, SuppressionBuffer};
use crate::records::RecordsMark;
use crate::{
    Committed, Fault, Incident, Notice, Position, Records, Running, State, StoreError, Tables,
    Tallies, Topology, Watermark,
};
use blame::{Failures, Halt};
use calls::Calls;
use feed::Feed;
use progress::InputPartition;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use strays::KeyCheck;
use wasmill_pipeline::{Node, OnError, Sorting, Work};
use wasmill_state::StateMark;

pub struct Task {
    topology: Arc<Topology>,
    stage: usize,
    partition: u32,
    /// Of the group.
    generation: i32,
    nodes: Vec<NodeState>,
    /// Each with its index in the plan's stores.
    states: Vec<(usize, State)>,
    input_partitions: Vec<InputPartition>,
    key_checks: Vec<KeyCheck>,
    versions: BTreeMap<usize, u32>,
    outbox: Records,
    tallies: Tallies,
    failures: Failures,
    paused: Option<Fault>,
    /// What is left of a batch that ran past a time limit.
    to_take_singly: usize,
    has_announced: bool,
    /// A floor has risen, and the clocks that it held back have yet to follow.
    has_new_floor: bool,
    notices: Notices,
}

#[derive(Default)]
struct NodeState {
    /// Nothing if it reads a topic.
    operator: Option<Box<dyn Operator>>,
    /// By branch: whether a node takes it as input.
    taken_branches: Vec<bool>,
    /// Of its main branch, which is likely to be much the same in the next pass.
    last_size: [usize; 3],
    state: Option<usize>,
    global: Option<Arc<dyn Committed>>,
    tables: Tables,
    /// If it is a lookup.
    calls: Option<Calls>,
    suppressed: SuppressionBuffer,
    clocks: Clocks,
    stored_clocks: Clocks,
    /// The output clock that the last markers gave.
    announced: Watermark,
    /// Whether `idle` moves its clock on while no record comes.
    may_idle: bool,
    sweep: Option<Sweep>,
    /// For a sorter: the end of the round that it is passing on.
    releases_until: Option<Position>,
}

/// Shows that a task's outbox and changes are complete. Only with it can they be marked as committed.
#[must_use]
pub struct Prepared(());

/// A task whose every change is in the local store, so that it may forget some.
pub struct Stored<'a>(&'a mut Task);

impl Stored<'_> {
    /// Has small entries take a third of the room, and a little longer to find.
    pub fn compact(&mut self) {
        self.0.states.iter_mut().for_each(|(_, state)| state.compact());
    }

    pub fn evictable_bytes(&self) -> usize {
        self.0.states().map(|(_, state)| state.evictable_bytes()).sum()
    }

    /// Shrinks the largest of its caches.
    pub fn evict(&mut self) {
        let states = self.0.states.iter_mut().map(|(_, state)| state);
        states.max_by_key(|state| state.evictable_bytes()).into_iter().for_each(State::evict);
    }
}

/// Committed state that a task reads.
#[derive(Debug, Clone, Copy)]
pub enum StoreRef {
    /// The task's partition of one of the plan's stores.
    Store(usize),
    /// The host's copy of a global source.
    Global(usize),
}

struct TaskMark {
    states: Vec<StateMark>,
    nodes: Vec<(usize, Clocks)>,
    outbox: RecordsMark,
    tallies: Tallies,
    noted: usize,
}

impl Task {
    /// All that `committed` gives must be fully restored.
    pub fn open(
        topology: Arc<Topology>,
        stage: usize,
        partition: u32,
        committed: impl Fn(StoreRef) -> Arc<dyn Committed>,
    ) -> Result<Task, StoreError> {
        Task::open_with(topology, stage, partition, committed, BTreeMap::new())
    }

    /// The same task in an edited pipeline, with the caches of the stores that it still has. Call it right after
    /// a commit, once the committed state that it reads has every change.
    pub fn open_again(
        mut self,
        topology: Arc<Topology>,
        stage: usize,
        committed: impl Fn(StoreRef) -> Arc<dyn Committed>,
    ) -> Result<Task, StoreError> {
        let old = self.topology.clone();
        let states = self.states.drain(..).map(|(store, it)| (&*old.plan.stores[store].name, it));
        let mut task =
            Task::open_with(topology.clone(), stage, self.partition, committed, states.collect())?;
        let topic_of =
            |topology: &Topology, node: &Node| Some(topology.plan.topic(node.topic?).name.clone());
        // What it has heard from its senders in this generation is not stored.
        for (node, spec) in task.nodes.iter_mut().zip(&topology.plan.stages[stage].nodes) {
            let is_same =
                |it: &Node| spec.topic.is_some() && topic_of(&old, it) == topic_of(&topology, spec);
            let Some(before) = self.specs().iter().position(is_same) else { continue };
            let senders = node.clocks.senders.iter_mut().zip(&self.nodes[before].clocks.senders);
            senders.for_each(|(sender, known)| sender.clone_from(known));
        }
        Ok(task)
    }

    /// `open` has states by the names of their stores.
    fn open_with(
        topology: Arc<Topology>,
        stage: usize,
        partition: u32,
        committed: impl Fn(StoreRef) -> Arc<dyn Committed>,
        mut open: BTreeMap<&str, State>,
    ) -> Result<Task, StoreError> {
        let plan = &topology.plan;
        let state_of = |store: usize| {
            let schema = crate::schema_of(&topology.pipeline, plan, store);
            if let Some(state) =
                open.remove(&*plan.stores[store].name).filter(|it| *it.schema() == schema)
            {
                return Ok((store, state));
            }
            let bytes_max = topology.limits_of(plan.stores[store].changelog).record_bytes_max;
            let mut state = State::new(committed(StoreRef::Store(store)), schema, bytes_max);
            state.open().map(|()| (store, state))
        };
        let states = plan.stores_of(stage, partition).into_iter().map(state_of);
        let mut states = states.collect::<Result<Vec<_>, StoreError>>()?;
        let (mut nodes, mut input_partitions): (Vec<NodeState>, _) = (Vec::new(), Vec::new());
        for node in &plan.stages[stage].nodes {
            for port in &node.inputs {
                let (taken, branch) =
                    (&mut nodes[port.node].taken_branches, usize::from(port.branch));
                taken.resize(taken.len().max(branch + 1), false);
                taken[branch] = true;
            }
            let state = states.iter().position(|(store, _)| Some(*store) == node.store);
            if let (Some(topic), Some(index)) = (node.topic, state) {
                input_partitions.push(InputPartition::load(
                    topic,
                    &plan.topic(topic).name,
                    index,
                    &mut states[index].1,
                )?);
            }
            let step = match node.work {
                Work::Step(step) => Some(&topology.pipeline.steps[step]),
                _ => None,
            };
            let copy_of = |source| committed(StoreRef::Global(source));
            let global = step.and_then(|step| step.global_table()).map(copy_of);
            let tables = step.into_iter().flat_map(|step| step.table_sources());
            let tables =
                Tables::new(tables.map(|it| (&*topology.pipeline.sources[it].name, copy_of(it))));
            let calls = (node.sorting == Some(Sorting::ByAnswer)).then(Calls::default);
            let operator = operators::of(&topology.pipeline, node.work);
            if let Some((operator, state)) = operator.as_ref().zip(state) {
                states[state].1.set_segmenting(operator.segmenting());
            }
            nodes.push(NodeState {
                operator,
                state,
                global,
                tables,
                calls,
                ..NodeState::default()
            });
        }
        let mut task = Task {
            key_checks: KeyCheck::all_of(&topology, stage),
            topology,
            stage,
            partition,
            generation: 0,
            has_announced: false,
            has_new_floor: false,
            notices: Notices::default(),
            nodes,
            states,
            input_partitions,
            versions: BTreeMap::new(),
            outbox: Records::default(),
            tallies: Tallies::default(),
            failures: Failures::default(),
            paused: None,
            to_take_singly: 0,
        };
        task.load_versions()?;
        task.load_clocks()?;
        task.load_suppressed()?;
        task.load_sweeps()?;
        task.release_leftovers();
        Ok(task)
    }

    /// Takes some or all of `records[range]` as one batch, and returns the index of the first that
    /// it did not take. If the task is then paused, that record is the one that failed.
    pub fn process(
        &mut self,
        records: &Records,
        range: Range<usize>,
        running: &mut [Running],
        now: i64,
    ) -> Result<usize, StoreError> {
        if self.paused.is_some() || self.is_behind() || self.is_full() {
            return self.keep_time(running, now).map(|_| range.start);
        }
        let (end, fault) = self.advance(Feed::Input(records), range.clone(), running, now)?;
        self.pause_on(fault);
        for input_partition in &mut self.input_partitions {
            let mut taken = (range.start..end).rev().map(|index| records.get(index));
            if let Some(last) = taken.find(|record| record.topic == input_partition.topic) {
                input_partition.position =
                    Some(InputPosition::after(&last, input_partition.position));
            }
        }
        Ok(end)
    }

    /// Runs the longest start of `causes` that fits in a batch and that no step pauses on.
    fn advance(
        &mut self,
        feed: Feed,
        mut causes: Range<usize>,
        running: &mut [Running],
        now: i64,
    ) -> Result<(usize, Option<Fault>), StoreError> {
        if self.to_take_singly > 0 {
            self.to_take_singly -= 1;
            causes.end = causes.end.min(causes.start + 1);
        }
        if let Feed::Input(records) = feed {
            causes.end = self.first_stray(records, causes.clone());
        }
        let mut next_fault = None;
        while !causes.is_empty() {
            let mark = self.mark();
            let Err(halt) = self.pass(feed, causes.clone(), running, now) else {
                self.outbox.sort_since(mark.outbox);
                self.failures.skips.conclude(feed, causes.clone(), &self.topology);
                break;
            };
            self.roll_back(mark);
            (causes.end, next_fault) = match halt {
                Halt::Store(error) => return Err(error),
                Halt::Pause { cause, mut fault } => {
                    self.failures.pauses += 1;
                    fault.id = Some(format!("{}-{now}-{}", self.stage, self.failures.pauses));
                    (cause as usize, Some(*fault))
                }
                Halt::TooLarge => (causes.start + causes.len() / 2, None),
                Halt::Cut { end } => (end, None),
                Halt::TooSlow => {
                    self.to_take_singly = causes.len();
                    (causes.start + 1, None)
                }
            };
        }
        self.states.iter_mut().for_each(|(_, state)| state.forget_undo());
        Ok((causes.end, next_fault))
    }

    fn mark(&self) -> TaskMark {
        TaskMark {
            states: self.states.iter().map(|(_, state)| state.mark()).collect(),
            nodes: self
                .nodes
                .iter()
                .map(|node| (node.suppressed.len(), node.clocks.clone()))
                .collect(),
            outbox: self.outbox.mark(),
            tallies: self.tallies.clone(),
            noted: self.failures.noted.len(),
        }
    }

    fn roll_back(&mut self, mark: TaskMark) {
        for ((_, state), mark) in self.states.iter_mut().zip(mark.states) {
            state.roll_back(mark);
        }
        for (node, (rows, clocks)) in self.nodes.iter_mut().zip(mark.nodes) {
            node.clocks = clocks;
            node.suppressed.truncate(rows);
        }
        self.outbox.cut_back(mark.outbox);
        self.tallies = mark.tallies;
        self.failures.noted.truncate(mark.noted);
        self.failures.skips.roll_back();
    }

    /// A paused task has input waiting, so it is not quiet.
    fn pause_on(&mut self, fault: Option<Fault>) {
        if fault.is_some() && self.paused.is_none() {
            self.paused = fault;
            self.hold_clocks();
            // By the time that it goes on, the service may have been mended.
            self.forget_calls();
        }
    }

    fn forget_calls(&mut self) {
        self.nodes.iter_mut().filter_map(|node| node.calls.as_mut()).for_each(Calls::forget);
    }

    pub fn paused(&self) -> Option<&Fault> {
        self.paused.as_ref()
    }

    /// Lets a paused task try again, from its offsets.
    pub fn resume(&mut self) -> Result<(), StoreError> {
        self.paused = None;
        self.release_clocks();
        self.load_suppressed()
    }

    /// If it is still paused on this fault, lets it go on with `policy` for that one record.
    pub fn skip(&mut self, fault: &Fault, policy: OnError) -> Result<(), StoreError> {
        if self.paused.as_ref() != Some(fault) {
            return Ok(());
        }
        self.failures.skips.grant(fault.clone(), policy);
        self.resume()
    }

    /// What has come of the latest skips. Ask right after a commit.
    pub fn decisions(&self) -> Vec<Decision> {
        self.failures.skips.decisions()
    }

    /// By step: the latest failed call since this was last asked.
    pub fn take_incidents(&mut self) -> BTreeMap<usize, Incident> {
        std::mem::take(&mut self.failures.incidents)
    }

    /// Records to send in the current transaction. The caller clears it.
    pub fn outbox(&mut self) -> &mut Records {
        &mut self.outbox
    }

    pub fn has_uncommitted(&self) -> bool {
        self.input_partitions
            .iter()
            .any(|input_partition| input_partition.position != input_partition.stored_position)
            || self.states.iter().any(|(_, state)| state.is_dirty() || state.is_spilling())
            || !self.outbox.is_empty()
            || self.has_time_to_store()
    }

    /// Completes the outbox and the state's changes for a commit.
    pub fn prepare_commit(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<Prepared, StoreError> {
        (self.release_suppressed(running, now).and_then(|()| self.store_time()))
            .map_err(StoreError::from)?;
        self.store_offsets()?;
        debug_assert!(
            self.states().all(|(_, state)| state
                .changes()
                .all(|it| state.schema().descriptor_of(it.key).is_some())),
            "an operator has written state that it did not declare"
        );
        Ok(Prepared(()))
    }

    /// Each state, with its index in the plan's stores.
    pub fn states(&self) -> impl Iterator<Item = (usize, &State)> {
        self.states.iter().map(|(store, state)| (*store, state))
    }

    /// Call once the changes are committed, or with nothing if it had none. Returns what the commit covered.
    pub fn mark_committed(&mut self, prepared: Option<Prepared>) -> (Tallies, Vec<Fault>) {
        assert!(prepared.is_some() || !self.states().any(|(_, state)| state.is_dirty()));
        assert!(self.outbox.is_empty() && self.nodes.iter().all(|node| node.suppressed.is_empty()));
        self.states.iter_mut().for_each(|(_, state)| state.mark_committed());
        (std::mem::take(&mut self.tallies), std::mem::take(&mut self.failures.noted))
    }

    /// Reads on through the state that has had misses. Call it right after a commit, while there is room.
    pub fn preload(&mut self) -> Result<(), StoreError> {
        self.states.iter_mut().try_for_each(|(_, state)| state.preload())
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.notices.list()
    }

    /// Memory held for uncommitted and cached state.
    pub fn bytes(&self) -> usize {
        let suppressed = self.nodes.iter().map(|node| node.suppressed.bytes());
        self.states.iter().map(|(_, state)| state.bytes()).chain(suppressed).sum()
    }

    pub fn uncommitted_bytes(&self) -> usize {
        self.states.iter().map(|(_, state)| state.uncommitted_bytes()).sum::<usize>()
            + self.outbox.bytes()
    }

    /// Call right after a commit, once the committed state that it reads has every change.
    pub fn mark_stored(&mut self) -> Stored<'_> {
        self.states.iter_mut().for_each(|(_, state)| state.mark_stored());
        Stored(self)
    }
}
