//! Marks which nodes need event time, and what each of them takes for its clock.

use super::planner::Planner;
use super::*;
use crate::{EdgeKind, InputOrder, Op};
use std::collections::BTreeSet;

impl Planner<'_> {
    /// The nodes whose output it gets, through a topic too. They all come before it.
    pub fn feeders_of(&self, index: usize) -> Vec<usize> {
        let Node { inputs, topic, .. } = &self.nodes[index];
        let writes_it = |&before: &usize| {
            self.nodes[before].exits.iter().any(|exit| Some(exit.topic) == *topic)
        };
        match topic {
            Some(_) => (0..index).filter(writes_it).collect(),
            None => inputs.iter().map(|port| port.node).collect(),
        }
    }

    pub fn is_table_join(&self, index: usize) -> bool {
        matches!(self.nodes[index].work, Work::Step(step) if self.pipeline.steps[step].is_table_join())
    }

    /// The timestamps that a node sees say how far its input is only if they are event times, and
    /// if no other topic can still bring earlier ones.
    pub fn mark_clocks(&mut self) {
        let mut timed_by: Vec<BTreeSet<usize>> = Vec::new();
        let (mut follows_lookup, mut is_retimed): (Vec<bool>, Vec<bool>) = Default::default();
        for index in 0..self.nodes.len() {
            let timed_inputs = if self.is_table_join(index) { 1 } else { usize::MAX };
            let feeders = self.feeders_of(index).into_iter().take(timed_inputs);
            let mut sources: BTreeSet<_> = feeders.flat_map(|it| &timed_by[it]).copied().collect();
            if let Work::Source(source) = self.nodes[index].work {
                sources.insert(source);
            }
            let all = || sources.iter().map(|&source| &self.pipeline.sources[source]);
            let is_held = self.feeders_of(index).into_iter().any(|it| follows_lookup[it]);
            follows_lookup.push(is_held || self.is_table_join(index));
            // A stream that waits for a table falls behind the files that it was merged with.
            let is_merged_in_order = self.pipeline.input_order == InputOrder::ByLine
                || (self.pipeline.input_order != InputOrder::Unknown && !is_held);
            let node = &mut self.nodes[index];
            node.is_self_timed &= (sources.len() < 2 || is_merged_in_order)
                && !all()
                    .any(|it| it.gives.kind == EdgeKind::Table && it.gives.has_untimed_deletes);
            node.patience = Patience {
                millis: all().map(|source| source.quiet.millis).max().unwrap_or(0),
                is_written: all().all(|source| source.quiet.is_written),
                delays_results: false,
            };
            let retimes = node.work.step().is_some_and(|step| self.pipeline.steps[step].retimes());
            is_retimed.push(retimes || self.feeders_of(index).iter().any(|&it| is_retimed[it]));
            // A source's clock says nothing of the times that a step has stamped.
            if !is_retimed[index] {
                self.nodes[index].floor_sources = self.floor_sources(index, &sources);
            }
            timed_by.push(sources);
        }
    }

    /// Those of the sources that a node goes by whose strays it could still take after its clock has passed them.
    fn floor_sources(&self, index: usize, timed_by: &BTreeSet<usize>) -> Vec<usize> {
        let Node { work: Work::Step(step), store: Some(store), .. } = self.nodes[index] else {
            return Vec::new();
        };
        let step = &self.pipeline.steps[step];
        // What a close or a timer has emitted cannot be taken back. Files have no strays.
        let may_fall_back = !step.has_written_retention
            && !step.waits_for_close()
            && matches!(step.op(), Op::Aggregate | Op::Join)
            && self.pipeline.input_order == InputOrder::Unknown;
        let may_stray = |source: &usize| {
            self.plan.stores[store].sources_in_place.contains(source)
                && !self.plan.source_fits[*source].is_empty()
        };
        timed_by.iter().copied().filter(|source| may_fall_back && may_stray(source)).collect()
    }

    pub fn mark_needs(&mut self) {
        for index in (0..self.nodes.len()).rev() {
            // A gathered record names its partition only beside its sender's clock.
            self.nodes[index].keeps_time |= matches!(self.nodes[index].work, Work::Gathered(_));
            let feeders = self.feeders_of(index);
            let gathers = |&it: &usize| self.nodes[it].keeps_newest_for.is_some();
            let mut keeps_time = self.nodes[index].keeps_time || feeders.iter().any(gathers);
            let mut delays_results = self.nodes[index].patience.delays_results;
            if let Some(step) = self.nodes[index].work.step().map(|step| &self.pipeline.steps[step])
            {
                let has_windowed_rows = step.op().is_stateful() && step.takes[0].window.is_some();
                keeps_time |= step.window().is_some()
                    || step.ttl().is_some()
                    || step.op() == Op::Process
                    || has_windowed_rows
                    || self.is_table_join(index);
                delays_results |= step.waits_for_close()
                    || step.ttl().is_some()
                    || step.op() == Op::Process
                    || step.join().is_some_and(|join| join.grace().is_some());
            }
            self.nodes[index].keeps_time = keeps_time;
            self.nodes[index].floor_sources.retain(|_| keeps_time);
            for &node in feeders.iter().chain([&index]) {
                self.nodes[node].patience.delays_results |= delays_results;
            }
            let timed_inputs = if self.is_table_join(index) { 1 } else { usize::MAX };
            for feeder in feeders.into_iter().take(timed_inputs) {
                self.nodes[feeder].keeps_time |= keeps_time;
            }
        }
    }
}
