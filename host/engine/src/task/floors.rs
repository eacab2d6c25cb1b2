//! Passes the floors of a task's sources on to its steps. `time::stream_time::Floor` says what they are for.

use super::Task;

/// The lowest clock among the partitions of a source that are still waited for.
#[derive(Debug, Clone, Copy)]
pub struct SourceFloor {
    pub time: i64,
    /// All have been silent for as long as one is waited for, so other sources may pass it.
    pub is_silent: bool,
}

impl Default for SourceFloor {
    fn default() -> SourceFloor {
        SourceFloor { time: -1, is_silent: false }
    }
}

impl Task {
    /// `floors` are by source.
    pub fn follow_floors(&mut self, floors: &[SourceFloor]) {
        let topology = self.topology.clone();
        for (index, node) in topology.plan.stages[self.stage].nodes.iter().enumerate() {
            let own_floors = || node.floor_sources.iter().map(|&source| floors[source]);
            let awaited = own_floors().filter(|it| !it.is_silent).map(|it| it.time).min();
            let floor = awaited.or(own_floors().map(|it| it.time).max());
            // A floor past all of the task's own clocks would change nothing, and cost a commit.
            let clock_of = |&source: &usize| self.input_clock(topology.plan.source_topics[source]);
            let own = node.floor_sources.iter().filter_map(clock_of).map(|it| it.0.time).max();
            let Some(floor) = floor.min(own).filter(|&floor| floor >= 0) else { continue };
            let lag = node.work.step().map_or(0, |step| topology.pipeline.steps[step].clock_lag);
            let time = &mut self.nodes[index].clocks.time;
            let before = time.floor;
            time.raise_floor(floor - lag);
            self.has_new_floor |= time.floor != before;
        }
    }
}
