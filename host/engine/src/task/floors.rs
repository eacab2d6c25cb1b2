//! Raises the floors of a task's steps.

use super::Task;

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
