//! One partition of one stage.

mod emitter;
mod fault;
mod owed;
mod pass;
mod progress;

pub(crate) use emitter::Emitter;
pub use fault::{Fault, Origin, printable};

use crate::records::RecordsMark;
use crate::state::StateMark;
use crate::{Batch, Blueprint, Committed, Records, Running, State, StoreError};
use fault::Halt;
use pass::Feed;
use progress::Lane;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::sync::Arc;
use wasmill_pipeline::Work;

/// Past this, a larger batch saves nothing and only leaves the processor's cache.
pub const BATCH_ROWS_MAX: usize = 512;

/// Counts of records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// From sources.
    pub read: u64,
    /// To sinks.
    pub written: u64,
    pub late: u64,
    pub skipped: u64,
    pub dead_lettered: u64,
    /// For having no key or no value.
    pub dropped: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.read += other.read;
        self.written += other.written;
        self.late += other.late;
        self.skipped += other.skipped;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
    }
}

pub struct Task {
    blueprint: Arc<Blueprint>,
    stage: usize,
    nodes: Vec<NodeState>,
    /// Each with its index in the layout's stores.
    states: Vec<(usize, State)>,
    lanes: Vec<Lane>,
    versions: BTreeMap<usize, u32>,
    outbox: Records,
    tally: Tally,
    /// The first few records skipped or dead-lettered since the last commit.
    noted: Vec<Fault>,
    paused: Option<Fault>,
    /// What is left of a batch that ran past a time limit.
    to_take_singly: usize,
}

struct NodeState {
    /// By branch: whether a node takes it as input.
    taken_branches: Vec<bool>,
    state: Option<usize>,
    owed: Batch,
}

struct Savepoint {
    states: Vec<StateMark>,
    owed: Vec<usize>,
    outbox: RecordsMark,
    tally: Tally,
    noted: usize,
}

impl Task {
    /// `committed` gives this partition of a store, fully restored.
    pub fn open(
        blueprint: Arc<Blueprint>,
        stage: usize,
        partition: u32,
        committed: impl Fn(usize) -> Arc<dyn Committed>,
    ) -> Result<Task, StoreError> {
        let layout = &blueprint.layout;
        let mut states: Vec<_> = (layout.stores_of(stage, partition).into_iter())
            .map(|store| {
                let limits = blueprint.limits_of(layout.stores[store].changelog);
                (store, State::new(committed(store), limits.record_bytes_max))
            })
            .collect();
        let (mut nodes, mut lanes): (Vec<NodeState>, _) = (Vec::new(), Vec::new());
        for node in &layout.stages[stage].nodes {
            for port in &node.inputs {
                let (taken, branch) =
                    (&mut nodes[port.node].taken_branches, usize::from(port.branch));
                taken.resize(taken.len().max(branch + 1), false);
                taken[branch] = true;
            }
            let state = states.iter().position(|(store, _)| Some(*store) == node.store);
            if let (Some(topic), Some(index)) = (node.topic, state) {
                lanes.push(Lane::load(
                    topic,
                    &layout.topic(topic).name,
                    index,
                    &mut states[index].1,
                )?);
            }
            let state = state.filter(|_| matches!(node.work, Work::Step(_)));
            nodes.push(NodeState { taken_branches: Vec::new(), state, owed: Batch::default() });
        }
        let mut task = Task {
            blueprint,
            stage,
            nodes,
            states,
            lanes,
            versions: BTreeMap::new(),
            outbox: Records::default(),
            tally: Tally::default(),
            noted: Vec::new(),
            paused: None,
            to_take_singly: 0,
        };
        task.load_versions()?;
        task.load_owed()?;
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
        if self.paused.is_some() {
            return Ok(range.start);
        }
        let (end, fault) = self.advance(Feed::Input(records), range.clone(), running, now)?;
        self.paused = fault;
        for lane in &mut self.lanes {
            let mut taken = (range.start..end).rev().map(|index| records.get(index));
            if let Some(last) = taken.find(|record| record.topic == lane.topic) {
                lane.offset = Some(last.offset + 1);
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
        let mut next_fault = None;
        while !causes.is_empty() {
            let savepoint = self.savepoint();
            let Err(halt) = self.pass(feed, causes.clone(), running, now) else {
                self.outbox.sort_since(savepoint.outbox);
                break;
            };
            self.roll_back(savepoint);
            (causes.end, next_fault) = match halt {
                Halt::Store(error) => return Err(error),
                Halt::Pause { cause, fault } => (cause as usize, Some(*fault)),
                Halt::TooLarge => (causes.start + causes.len() / 2, None),
                Halt::TooSlow => {
                    self.to_take_singly = causes.len();
                    (causes.start + 1, None)
                }
            };
        }
        self.states.iter_mut().for_each(|(_, state)| state.forget_undo());
        Ok((causes.end, next_fault))
    }

    fn savepoint(&self) -> Savepoint {
        Savepoint {
            states: self.states.iter().map(|(_, state)| state.mark()).collect(),
            owed: self.nodes.iter().map(|node| node.owed.len()).collect(),
            outbox: self.outbox.mark(),
            tally: self.tally,
            noted: self.noted.len(),
        }
    }

    fn roll_back(&mut self, savepoint: Savepoint) {
        for ((_, state), mark) in self.states.iter_mut().zip(savepoint.states) {
            state.roll_back(mark);
        }
        for (node, rows) in self.nodes.iter_mut().zip(savepoint.owed) {
            node.owed.truncate(rows);
        }
        self.outbox.cut_back(savepoint.outbox);
        self.tally = savepoint.tally;
        self.noted.truncate(savepoint.noted);
    }

    pub fn paused(&self) -> Option<&Fault> {
        self.paused.as_ref()
    }

    /// Lets a paused task try again, from its offsets.
    pub fn resume(&mut self) -> Result<(), StoreError> {
        self.paused = None;
        self.load_owed()
    }

    /// Records to send in the current transaction. The caller clears it.
    pub fn outbox(&mut self) -> &mut Records {
        &mut self.outbox
    }

    pub fn has_uncommitted(&self) -> bool {
        self.lanes.iter().any(|lane| lane.offset != lane.stored_offset)
            || self.states.iter().any(|(_, state)| state.is_dirty())
    }

    /// Completes the outbox and the state's changes for a commit.
    pub fn prepare_commit(&mut self, running: &mut [Running], now: i64) -> Result<(), StoreError> {
        self.release_owed(running, now)?;
        self.store_offsets()
    }

    /// Each state, with its index in the layout's stores.
    pub fn states(&self) -> impl Iterator<Item = (usize, &State)> {
        self.states.iter().map(|(store, state)| (*store, state))
    }

    /// Call once the changes are in the committed state. Returns what the commit covered.
    pub fn mark_committed(&mut self) -> (Tally, Vec<Fault>) {
        self.states.iter_mut().for_each(|(_, state)| state.mark_committed());
        (std::mem::take(&mut self.tally), std::mem::take(&mut self.noted))
    }

    /// Memory held for uncommitted and cached state.
    pub fn bytes(&self) -> usize {
        let owed = self.nodes.iter().map(|node| node.owed.bytes());
        self.states.iter().map(|(_, state)| state.bytes()).chain(owed).sum()
    }

    /// Halves the caches. It has no effect before a commit.
    pub fn evict(&mut self) {
        self.states.iter_mut().for_each(|(_, state)| state.evict());
    }
}
