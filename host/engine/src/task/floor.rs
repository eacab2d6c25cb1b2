//! What a step keeps for a stray that has yet to come.
//!
//! A step that reads a source in place goes by its own partition's clock. A later stray may be in
//! order in a partition that is hours behind. So the step expires nothing past the **floor**, which
//! is the lowest clock among the source's partitions. Once a stray has made the source go through a
//! repartition topic, the step's clock falls back to the floor.

use super::Task;
use super::stream_time::Timeline;
use serde::{Deserialize, Serialize};
use wasmill_pipeline::{Node, PhysicalPlan};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Floor {
    pub time: i64,
    /// How many sources the step's store took in place.
    sources: usize,
}

impl Timeline {
    /// This time, or the floor if that is lower.
    #[inline]
    pub fn floored(&self, time: i64) -> i64 {
        self.floor.map_or(time, |floor| floor.time.min(time))
    }

    pub fn raise_floor(&mut self, time: i64) {
        self.floor.iter_mut().for_each(|floor| floor.time = floor.time.max(time));
    }

    /// Brings a stored floor into line with the plan that runs now.
    pub(super) fn load_floor(&mut self, plan: &PhysicalPlan, node: &Node) {
        let sources = node.store.map_or(0, |store| plan.stores[store].sources_in_place.len());
        let time = self.floored(self.now);
        if self.floor.is_some_and(|floor| floor.sources > sources) {
            (self.now, self.newest) = (time, self.newest.map(|it| self.floored(it)));
        }
        let time = self.floor.map_or(time, |floor| floor.time);
        self.floor = (!node.floor_sources.is_empty()).then_some(Floor { time, sources });
    }
}

impl Task {
    /// `floors` has the lowest clock among each source's partitions.
    pub fn follow_floors(&mut self, floors: &[i64]) {
        let topology = self.topology.clone();
        for (index, node) in topology.plan.stages[self.stage].nodes.iter().enumerate() {
            let of_source = |&source: &usize| {
                let own = self.input_clock(topology.plan.source_topics[source]);
                (floors[source], own.map_or(-1, |(clock, _)| clock.time))
            };
            // A floor past all of the task's own clocks would change nothing, and cost a commit.
            let both = node.floor_sources.iter().map(of_source);
            let Some((lowest, own)) = both.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
                continue;
            };
            let lag = node.work.step().map_or(0, |step| topology.pipeline.steps[step].clock_lag);
            let time = &mut self.nodes[index].clocks.time;
            let before = time.floor;
            if lowest.min(own) >= 0 {
                time.raise_floor(lowest.min(own) - lag);
            }
            self.has_new_floor |= time.floor != before;
        }
    }
}
