//! What a task does about time when no record comes, and what it stores and tells of it.

use super::clocks::timed_inputs;
use super::feed::Feed;
use super::{NodeState, Task};
use crate::envelope::Envelope;
use crate::operators::process::WAITING;
use crate::task::Clocks;
use crate::time::stream_time::{Timeline, next_due};
use crate::{Failure, Record, Running, State, StoreError, Watermark, stored};
use wasmill_pipeline::{Exit, Guarantee, Node, Op, TopicId, Work};
use wasmill_state::Queue;

/// At the least, for each store at each commit.
const EXPIRIES_PER_COMMIT: usize = 8192;

impl Task {
    pub(super) fn specs(&self) -> &[Node] {
        &self.topology.plan.stages[self.stage].nodes
    }

    fn clocks_key(&self, node: usize) -> Vec<u8> {
        let topic =
            self.specs()[node].topic.map_or("", |topic| &self.topology.plan.topic(topic).name);
        [&[stored::CLOCKS.space], topic.as_bytes()].concat()
    }

    pub(super) fn load_clocks(&mut self) -> Result<(), StoreError> {
        let topology = self.topology.clone();
        for (index, spec) in topology.plan.stages[self.stage].nodes.iter().enumerate() {
            let key = self.clocks_key(index);
            let mut clocks = Clocks::default();
            match self.nodes[index].state.map(|state| &mut self.states[state].1) {
                Some(state) => {
                    if let Some(value) = state.get(&key)? {
                        clocks = Clocks::decode(value)?;
                    }
                    if matches!(spec.work, Work::Step(_)) {
                        // With no transaction, entries may have been stored without their clocks.
                        if topology.pipeline.guarantee == Guarantee::ExactlyOnce {
                            state.assume_nothing_after(clocks.time.stored_until);
                        } else if spec.sorting == Some(wasmill_pipeline::Sorting::ByAnswer) {
                            clocks.time.sorter.cover(state)?;
                        }
                        state.look_for_cells()?;
                        clocks.time.load_floor(&topology.plan, spec);
                    }
                }
                // With no store it has no time of its own, and with no partition no input.
                None => {
                    let inputs = timed_inputs(&topology, spec).iter();
                    let inputs: Vec<_> =
                        inputs.map(|port| self.nodes[port.node].clocks.time.out).collect();
                    clocks.time.out = clocks.combiner.current(&inputs);
                }
            }
            clocks.combiner.reached =
                if spec.topic.is_some() { clocks.time.out.time } else { clocks.time.now };
            if let Some(writer) = spec.topic.and_then(|topic| topology.plan.writer_of(topic)) {
                clocks
                    .upstream
                    .resize(topology.plan.stages[writer].partitions as usize, Watermark::default());
                clocks.senders.resize(clocks.upstream.len(), Default::default());
            }
            self.nodes[index].may_idle = match spec.work {
                Work::Source(source) => topology.pipeline.sources[source].idle.is_some(),
                _ => {
                    timed_inputs(&topology, spec).iter().any(|port| self.nodes[port.node].may_idle)
                }
            };
            self.nodes[index].stored_clocks = clocks.clone();
            self.nodes[index].clocks = clocks;
        }
        Ok(())
    }

    pub(super) fn timed_states(&self) -> impl Iterator<Item = (&Timeline, &State)> {
        let nodes = self.nodes.iter().zip(self.specs()).filter(|(_, spec)| spec.topic.is_none());
        nodes.filter_map(|(node, _)| Some((&node.clocks.time, &self.states[node.state?].1)))
    }

    /// Whether a jump of the clock or a sorter's round has left more to do than one pass could, or state is still to be loaded.
    pub fn is_behind(&self) -> bool {
        self.has_overdue() || self.is_releasing() || self.is_loading()
    }

    /// Whether only a commit lets it go on loading its state.
    pub fn awaits_spill(&self) -> bool {
        self.states.iter().any(|(_, state)| state.is_loading() && state.is_spilling())
    }

    fn is_loading(&self) -> bool {
        self.states.iter().any(|(_, state)| state.is_loading())
    }

    pub(super) fn has_overdue(&self) -> bool {
        self.timed_states().any(|(time, state)| next_due(state) <= time.now)
    }

    /// Does a bounded part of what needs no input, and returns whether there was any.
    pub fn keep_time(&mut self, running: &mut [Running], now: i64) -> Result<bool, StoreError> {
        if self.paused.is_some() {
            return Ok(false);
        }
        if self.is_loading() {
            return self
                .states
                .iter_mut()
                .try_for_each(|(_, state)| state.load_more())
                .map(|()| true);
        }
        let is_needed = std::mem::take(&mut self.has_new_floor)
            || self.has_overdue()
            || self.nodes.iter().zip(self.specs()).any(|(NodeState { clocks, .. }, spec)| {
                clocks.resting.is_some()
                    || (spec.keeps_time
                        && timed_inputs(&self.topology, spec).len() > 1
                        && clocks.combiner.is_due(now))
            })
            || self.timed_states().any(|(_, state)| state.next_due(Queue::DueWall) <= now);
        if is_needed {
            self.pass_time(None, 0, running, now)?;
        }
        if self.paused.is_some() || self.has_overdue() {
            return Ok(is_needed);
        }
        let has_released = self.release_batch(running, now).map_err(StoreError::from)?;
        Ok(self.follow_calls(running, now).map_err(StoreError::from)? || has_released || is_needed)
    }

    /// At the end of input: moves the step's clock just far enough to close all that it has open. Returns
    /// whether it has handed records to a process, so that the timers which those set need another call.
    pub fn finish(
        &mut self,
        step: usize,
        running: &mut [Running],
        now: i64,
    ) -> Result<bool, StoreError> {
        let node = self.specs().iter().position(|it| it.work == Work::Step(step) && it.keeps_time);
        let Some(node) = node.filter(|_| self.paused.is_none()) else { return Ok(false) };
        let has_waiting = self.topology.pipeline.steps[step].op() == Op::Process
            && self.nodes[node]
                .state
                .is_some_and(|it| self.states[it].1.next_due(WAITING) < i64::MAX);
        self.pass_time(Some(step), 0, running, now).map(|()| has_waiting)
    }

    pub(super) fn pass_time(
        &mut self,
        finishes: Option<usize>,
        first_node: usize,
        running: &mut [Running],
        now: i64,
    ) -> Result<(), StoreError> {
        let (_, fault) = self.advance(Feed::Time { finishes, first_node }, 0..1, running, now)?;
        self.pause_on(fault);
        Ok(())
    }

    /// Each node that writes a repartition topic whose readers have yet to hear its clock.
    fn unannounced(&self) -> impl Iterator<Item = usize> {
        let repartitions = |spec: &Node| spec.exits.iter().any(Exit::repartitions);
        (self.nodes.iter().zip(self.specs()).enumerate())
            .filter(move |(_, (node, spec))| {
                spec.keeps_time && repartitions(spec) && node.clocks.time.out != node.announced
            })
            .map(|(index, _)| index)
    }

    pub fn has_news_of_time(&self) -> bool {
        self.unannounced().next().is_some()
    }

    /// Sends a marker to every partition, since records carry the clock only to some. Its key is the
    /// generation (i32).
    pub fn announce_time(&mut self, now: i64) {
        for index in self.unannounced().collect::<Vec<_>>() {
            let clock = self.nodes[index].clocks.time.out;
            self.nodes[index].announced = clock;
            let mut marker = Vec::new();
            Envelope { clock: Some((self.partition, clock)), ..Envelope::default() }
                .encode(&mut marker);
            let plan = &self.topology.plan;
            for exit in &plan.stages[self.stage].nodes[index].exits {
                for partition in (0..plan.topic(exit.topic).partitions).map(Some) {
                    self.outbox.push(Record {
                        topic: exit.topic,
                        partition,
                        time: now,
                        key: Some(&self.generation.to_le_bytes()),
                        value: Some(&marker),
                        ..Record::default()
                    });
                }
            }
            self.has_announced = true;
        }
    }

    /// The clock of one input, and the upstream partition that holds it back, if any does.
    pub fn input_clock(&self, topic: TopicId) -> Option<(Watermark, Option<u32>)> {
        let index =
            self.specs().iter().position(|node| node.topic == Some(topic) && node.keeps_time)?;
        let Clocks { time, upstream, combiner, .. } = &self.nodes[index].clocks;
        Some((time.out, combiner.holder(upstream).map(|partition| partition as u32)))
    }

    /// Whether results wait for a sender to this topic that has had no record, while all the others have gone quiet.
    pub fn awaits_empty_sender(&self, topic: TopicId) -> bool {
        let waits = |node: &Node| node.topic == Some(topic) && node.patience.delays_results;
        self.specs().iter().position(waits).is_some_and(|index| {
            let Clocks { time, upstream, .. } = &self.nodes[index].clocks;
            time.out.quiet && time.out.time < 0 && upstream.iter().any(|it| it.time >= 0)
        })
    }

    pub(super) fn has_time_to_store(&self) -> bool {
        let has_expired = |(time, state): (&Timeline, &State)| {
            expiry_clocks(time).iter().any(|&(queue, now)| state.next_expiry(queue) <= now)
        };
        self.has_announced
            || self
                .nodes
                .iter()
                .any(|node| node.state.is_some() && !node.clocks.is_stored_as(&node.stored_clocks))
            || (self.may_expire() && self.timed_states().any(has_expired))
    }

    /// A window that has yet to be emitted must stay.
    fn may_expire(&self) -> bool {
        self.paused.is_none() && !self.has_overdue()
    }

    pub(super) fn store_time(&mut self) -> Result<(), Failure> {
        let (topology, may_expire) = (self.topology.clone(), self.may_expire());
        for (index, spec) in topology.plan.stages[self.stage].nodes.iter().enumerate() {
            let key = self.clocks_key(index);
            let NodeState { clocks, stored_clocks, state: Some(state), .. } =
                &mut self.nodes[index]
            else {
                continue;
            };
            let state = &mut self.states[*state].1;
            state.prepare_commit()?;
            if matches!(spec.work, Work::Step(_)) {
                let latest = state.latest_changed_time().unwrap_or(-1);
                clocks.time.stored_until = clocks.time.stored_until.max(latest);
            }
            if let Some(step) = spec.work.step().filter(|_| may_expire && spec.topic.is_none()) {
                let step = &topology.pipeline.steps[step];

                // At least as fast as entries are added, so that the store levels off.
                let limit = EXPIRIES_PER_COMMIT + state.changes_made();
                for (queue, now) in expiry_clocks(&clocks.time) {
                    state.expire(queue, now, step.ttl(), limit)?;
                }
            }
            if spec.topic.is_none() {
                state.pack_windows()?;
            }
            if !clocks.is_stored_as(stored_clocks) {
                clocks.former.forget_passed(clocks.time.now);
                state.put(&key, &[&clocks.encode()])?;
                *stored_clocks = clocks.clone();
            }
        }
        self.has_announced = false;
        Ok(())
    }
}

fn expiry_clocks(time: &Timeline) -> [(Queue, i64); 3] {
    [
        (Queue::Expiry, time.now),
        (Queue::ExpiryLeft, time.newest[0]),
        (Queue::ExpiryRight, time.newest[1]),
    ]
    .map(|(queue, clock)| (queue, time.floored(clock)))
}
