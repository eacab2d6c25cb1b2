//! Removes one key from a step.

use super::Task;
use crate::StoreError;
use crate::operators::join::foreign_key::SUBSCRIBERS;
use crate::operators::process::WAITING;
use crate::operators::tables::entries::{GROUPS, read_group};
use crate::operators::tables::writers::WRITERS;
use crate::stored::{self, SUPPRESSED};
use wasmill_pipeline::{Op, Work};
use wasmill_state::{Erased, Queue, Queued};

impl Task {
    /// Call right after a commit, once the committed state has every change, and commit again straight away.
    pub fn erase(&mut self, step: usize, key: &[u8]) -> Result<Erased, StoreError> {
        let (topology, mut erased) = (self.topology.clone(), Erased::default());
        for (node, spec) in self.nodes.iter().zip(&topology.plan.stages[self.stage].nodes) {
            let Some(state) = node.state.map(|state| &mut self.states[state].1) else { continue };
            if spec.work == Work::Answer(step) {
                let is_own = |entry: &[u8], _: &[u8]| stored::after_key(entry) == Some(key);
                erased.entries += state.erase_where(&[SUBSCRIBERS.space], &is_own)?;
            }
            let is_join = topology.pipeline.steps[step].op() == Op::Join;
            // A join's has the key's own row, and an aggregate's the rows that are in its group.
            if spec.work == Work::Regroup(step) && !is_join {
                let is_in_group =
                    |_: &[u8], it: &[u8]| read_group(it).is_ok_and(|it| it.0.bytes == key);
                erased.entries += state.erase_where(&[GROUPS.space], &is_in_group)?;
            }
            if spec.work != Work::Step(step) && (spec.work != Work::Regroup(step) || !is_join) {
                continue;
            }
            for side in [u8::MAX - 1, u8::MAX] {
                erased.entries +=
                    state.erase_where(&WRITERS.key(side.into(), key, None), &|_, _| true)?;
            }
            let own = state.erase(key)?;
            erased = Erased { entries: erased.entries + own.entries, ..own };
            let is_own_row = |_: &[u8], value: &[u8]| {
                stored::unpack_whole_row(value)
                    .is_ok_and(|row| row.key.is_some_and(|it| it.bytes == key))
            };
            let is_own_timer =
                |entry: &[u8], _: &[u8]| Queued::of(entry).is_some_and(|it| it.order == key);
            let has_timers = topology.pipeline.steps[step].op() == Op::Process;
            for queue in [Queue::DueLeft, Queue::DueRight, Queue::DueWall, Queue::Held] {
                erased.entries += match has_timers && ![Queue::Held, WAITING].contains(&queue) {
                    true => state.erase_where(&queue.prefix(), &is_own_timer)?,
                    false => state.erase_where(&queue.prefix(), &is_own_row)?,
                };
            }
            erased.entries += state.erase_where(&[SUPPRESSED.space], &is_own_row)?;
        }
        self.forget_calls();
        Ok(erased)
    }
}
