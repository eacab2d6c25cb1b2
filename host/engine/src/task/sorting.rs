//! When a step that sorts its input by time takes all that it holds, though its clock has not
//! got there: before a lookup, which has waited for all rows that were in Kafka, and when no sender
//! has a backlog left.

use super::Task;
use super::pace::next_due;
use crate::{Records, Running, StoreError};
use std::ops::Range;
use wasmill_pipeline::{TopicId, Work};

impl Task {
    /// A step that holds rows for their turn.
    fn holding_step(&self) -> Option<usize> {
        self.nodes.iter().zip(self.specs()).find_map(|(node, spec)| {
            let Work::Step(step) = spec.work else { return None };
            let holds = next_due(&self.states[node.state?].1) < i64::MAX;
            (spec.sorts_input && holds).then_some(step)
        })
    }

    /// Folds some or all of what one step holds. Returns whether there was any.
    pub(super) fn fold_held(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<bool, StoreError> {
        let Some(step) = self.holding_step() else { return Ok(false) };
        self.pass_time(Some(step), 0, running, now).map(|()| true)
    }

    /// The longest start of `range` in which no lookup comes after a row that may be held, and
    /// whether it begins with a lookup.
    pub(super) fn until_lookup(&self, records: &Records, range: Range<usize>) -> (usize, bool) {
        if range.is_empty() || !self.specs().iter().any(|node| node.sorts_input) {
            return (range.end, false);
        }
        let topic = |index: usize| records.get(index).topic;
        let is_stream = |it: TopicId| self.blueprint.layout.lookups.iter().any(|l| l.stream == it);
        let first = topic(range.start);
        let end = range.clone().find(|&index| topic(index) != first && is_stream(topic(index)));
        (end.unwrap_or(range.end), is_stream(first))
    }

    /// Whether it holds rows though all that send to it are quiet or have reached the present.
    pub(super) fn holds_in_vain(&self, wall: i64) -> bool {
        let tables = self.nodes.iter().zip(self.specs()).filter(|(_, spec)| {
            self.blueprint.layout.lookups.iter().any(|lookup| Some(lookup.table) == spec.topic)
        });
        self.holding_step().is_some()
            && tables
                .flat_map(|(node, _)| &node.clocks.upstream)
                .all(|it| it.quiet || it.is_live(wall))
    }
}
