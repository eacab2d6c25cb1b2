//! When a task stops holding back the clocks after it, and when it must hold them again.

use super::pace::{Timeline, next_due};
use super::pass::timed_inputs;
use super::{NodeState, Task};
use crate::EdgeClock;
use wasmill_pipeline::{TopicId, Work};

const IDLE_STEP_MILLIS: i64 = 250;

impl Task {
    /// Call when every task of the job starts anew. Input may have come since one was quiet, so
    /// each holds the clock again until it has said so afresh.
    pub fn forget_quiet(&mut self) {
        for node in &mut self.nodes {
            node.clocks.upstream.iter_mut().for_each(|clock| clock.quiet = false);
        }
        self.hold_clocks();
    }

    pub(super) fn hold_clocks(&mut self) {
        for (index, spec) in self.blueprint.layout.stages[self.stage].nodes.iter().enumerate() {
            let mut inputs = timed_inputs(&self.blueprint, spec).iter();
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
            self.nodes.iter_mut().zip(&self.blueprint.layout.stages[self.stage].nodes)
        {
            let is_behind_a_topic = spec.keeps_time && !clocks.upstream.is_empty();
            clocks.resting = is_behind_a_topic.then(|| EdgeClock::combined(&clocks.upstream));
        }
    }

    pub fn would_rest(&self, topic: TopicId, silent_millis: i64, wall: i64) -> bool {
        self.resting_clock(topic, silent_millis, wall).is_some()
    }

    /// Tells the task that it has read a source to its end, and that nothing has come for this long.
    pub fn rest(&mut self, topic: TopicId, silent_millis: i64, wall: i64) {
        if let Some((index, clock)) = self.resting_clock(topic, silent_millis, wall) {
            self.nodes[index].clocks.resting = Some(clock);
        }
    }

    /// The clock that a source would take after this long with nothing to read, if that is a change.
    fn resting_clock(
        &self,
        topic: TopicId,
        silent_millis: i64,
        wall: i64,
    ) -> Option<(usize, EdgeClock)> {
        let (index, source) =
            self.specs().iter().enumerate().find_map(|(index, node)| match node.work {
                Work::Source(source) if node.topic == Some(topic) && node.keeps_time => {
                    Some((index, source))
                }
                _ => None,
            })?;
        let (source, time) =
            (&self.blueprint.pipeline.sources[source], &self.nodes[index].clocks.time);
        let out = time.out;
        let idle =
            source.idle.map(|idle| idle.as_millis() as i64).filter(|&idle| silent_millis >= idle);
        let is_worth_moving_to = |next: &i64| {
            !out.idle || (*next >= out.time + IDLE_STEP_MILLIS && !self.is_past_horizon(time))
        };
        let clock = match idle.map(|idle| wall - idle).filter(is_worth_moving_to) {
            Some(time) => EdgeClock { time, quiet: true, idle: true },
            None if silent_millis >= source.quiet.as_millis() as i64 && !out.quiet => {
                EdgeClock { quiet: true, ..out }
            }
            None => return None,
        };
        Some((index, clock))
    }

    /// Whether nothing is left for a source's clock to close or fire, so that an idle job can stop
    /// writing.
    fn is_past_horizon(&self, source: &Timeline) -> bool {
        let (pipeline, layout) = (&self.blueprint.pipeline, &self.blueprint.layout);
        let last = self.timed_states().map(|(time, _)| time.fired_at).fold(source.now, i64::max);
        source.out.time > last + pipeline.horizon()
            && self.timed_states().all(|(_, state)| next_due(state) == i64::MAX)
            && !layout.feeds_timers(pipeline, self.stage)
    }
}
