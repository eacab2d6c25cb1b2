//! When a task stops holding back the clocks after it, and when it must hold them again.

use super::clocks::{Clocks, timed_inputs};
use super::{NodeState, Task};
use crate::Watermark;
use crate::time::stream_time::{Timeline, next_due};
use crate::watermark::Ahead;
use wasmill_pipeline::{TopicId, Work};

const IDLE_STEP_MILLIS: i64 = 250;

impl Task {
    /// Call before it takes a record, and for each new generation of the group. Readers that have moved need
    /// to hear its clocks again. A sender that `has_moved`, by its stage and partition, holds the clock until
    /// its new owner has spoken.
    pub fn enter_generation(&mut self, generation: i32, has_moved: impl Fn(usize, u32) -> bool) {
        self.generation = generation;
        let (plan, mut has_forgotten) = (&self.topology.plan, false);
        for (node, spec) in self.nodes.iter_mut().zip(&plan.stages[self.stage].nodes) {
            node.announced = Watermark::default();
            let Some(stage) = spec.topic.and_then(|topic| plan.writer_of(topic)) else { continue };
            let Clocks { upstream, senders, .. } = &mut node.clocks;
            for ((clock, sender), partition) in upstream.iter_mut().zip(senders).zip(0..) {
                // The numbers start again after a group has expired.
                if has_moved(stage, partition) || sender.moved_in > generation {
                    sender.moved_in = generation;
                }
                if clock.quiet && !sender.may_be_quiet() {
                    (clock.quiet, has_forgotten) = (false, true);
                }
            }
        }
        if has_forgotten && self.paused.is_none() {
            self.hold_clocks();
            self.release_clocks();
        }
    }

    /// For a task that has come to this worker. Input may have come since a sender was quiet, so
    /// each holds the clock again until it has said so afresh.
    pub fn forget_quiet(&mut self) {
        for NodeState { clocks, .. } in &mut self.nodes {
            clocks.upstream.iter_mut().for_each(|clock| clock.quiet = false);
            clocks.senders.iter_mut().for_each(|sender| sender.moved_in = self.generation);
        }
        self.hold_clocks();
    }

    pub(super) fn hold_clocks(&mut self) {
        for (index, spec) in self.topology.plan.stages[self.stage].nodes.iter().enumerate() {
            let mut inputs = timed_inputs(&self.topology, spec).iter();
            // Only a reader of a topic that lacks this partition can get nothing.
            self.nodes[index].clocks.time.out.quiet &= match spec.topic {
                Some(_) => self.nodes[index].state.is_none(),
                None => inputs.all(|port| self.nodes[port.node].clocks.time.out.quiet),
            };
        }
    }

    /// Undoes [`hold_clocks`](Self::hold_clocks). A source finds its own way back to rest.
    pub(super) fn release_clocks(&mut self) {
        for (NodeState { clocks, .. }, spec) in
            self.nodes.iter_mut().zip(&self.topology.plan.stages[self.stage].nodes)
        {
            let is_behind_a_topic = spec.keeps_time && !clocks.upstream.is_empty();
            clocks.resting = is_behind_a_topic.then(|| clocks.combiner.current(&clocks.upstream));
        }
    }

    /// Whether [`rest`](Self::rest) would change anything.
    pub fn would_rest(&self, topic: TopicId, silent_millis: i64, wall: i64) -> bool {
        self.timed_reader_of(topic).is_some_and(|index| {
            let clocks = &self.nodes[index].clocks;
            (!clocks.upstream.is_empty() && clocks.combiner.is_due(wall))
                || clocks.ahead.is_some_and(|ahead| ahead.due <= wall)
                || self.resting_clock(index, silent_millis, wall).is_some()
        })
    }

    /// Tells the task that it has read a topic to its end, and that nothing has come since.
    pub fn rest(&mut self, topic: TopicId, silent_millis: i64, wall: i64) {
        let Some(index) = self.timed_reader_of(topic) else { return };
        let (patience, resting) =
            (self.specs()[index].patience, self.resting_clock(index, silent_millis, wall));
        let clocks = &mut self.nodes[index].clocks;
        clocks.resting = match Ahead::take_due(&mut clocks.ahead, wall, patience.millis) {
            Some(clock) => Some(Watermark { quiet: clocks.time.out.quiet, ..clock }),
            None if clocks.upstream.is_empty() => resting,
            None => Some(clocks.combiner.update(&clocks.upstream, false, wall, patience)),
        };
    }

    fn timed_reader_of(&self, topic: TopicId) -> Option<usize> {
        self.specs().iter().position(|node| node.topic == Some(topic) && node.keeps_time)
    }

    /// The clock that a source would take after this long with nothing to read, if that is a change.
    fn resting_clock(&self, index: usize, silent_millis: i64, wall: i64) -> Option<Watermark> {
        let Work::Source(source) = self.specs()[index].work else { return None };
        let (source, time) =
            (&self.topology.pipeline.sources[source], &self.nodes[index].clocks.time);
        let out = time.out;
        let idle =
            source.idle.map(|idle| idle.as_millis() as i64).filter(|&idle| silent_millis >= idle);
        let is_worth_moving_to = |next: &i64| {
            !out.idle || (*next >= out.time + IDLE_STEP_MILLIS && !self.is_past_horizon(time))
        };
        match idle.map(|idle| wall - idle).filter(is_worth_moving_to) {
            Some(time) => Some(Watermark { time, quiet: true, idle: true, ..Watermark::default() }),
            None => (silent_millis >= source.quiet.millis && !out.quiet)
                .then_some(Watermark { quiet: true, ..out }),
        }
    }

    /// Whether nothing is left for a source's clock to close or fire, so that an idle job can stop
    /// writing.
    fn is_past_horizon(&self, source: &Timeline) -> bool {
        let (pipeline, plan) = (&self.topology.pipeline, &self.topology.plan);
        let last = self.timed_states().map(|(time, _)| time.fired_at).fold(source.now, i64::max);
        source.out.time > last + pipeline.horizon()
            && self.timed_states().all(|(_, state)| next_due(state) == i64::MAX)
            && !plan.feeds_timers(pipeline, self.stage)
    }
}
