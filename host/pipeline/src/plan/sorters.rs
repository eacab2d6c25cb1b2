//! Which nodes hold their input back, and for how long.
//!
//! A table that a step makes has a row for each moment only if the step takes its input in time
//! order. Clocks cannot tell when that is complete, since a topic may be in any order.

use super::planner::Planner;
use super::{Destination, Leg, Lookup, Wait, Work};
use crate::{EdgeKind, InputOrder, JoinKind, Op};
use std::collections::BTreeSet;

/// How long old rows wait where only lookups would see them.
const UNSEEN_PATIENCE_MILLIS: i64 = 3_600_000;

/// A node that keeps its input in its store, and takes it in **rounds**. A round ends once all has
/// arrived that was in Kafka when it began.
#[derive(Debug, Clone)]
pub struct Sorter {
    pub work: Work,
    pub store: usize,
    pub sorting: Sorting,
    pub input: Wait,
    /// Where the streams queue that are looked up in what it gives.
    pub waiters: Vec<Leg>,
    /// How long it puts off a round of old rows for which no stream waits, since more may be loading.
    pub patience_millis: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sorting {
    ByTime,
    /// A lookup holds its stream, in its order, since the table is made of records that come after.
    Stream,
    /// A step holds its rows, in their order, until a service has answered. It needs no rounds.
    ByAnswer,
}

impl Planner<'_> {
    pub fn mark_service_lookups(&mut self) {
        for node in &mut self.nodes {
            if matches!(node.work, Work::Step(it) if self.pipeline.steps[it].op() == Op::Lookup) {
                node.sorting = Some(Sorting::ByAnswer);
            }
        }
    }

    pub fn mark_sorters(&mut self) {
        if self.pipeline.input_order == InputOrder::ByLine {
            return;
        }
        let gathers = self.nodes.iter_mut().filter(|it| matches!(it.work, Work::Gathered(_)));
        gathers.for_each(|node| node.sorting = Some(Sorting::ByTime));
        let lookups: Vec<_> = (0..self.nodes.len()).filter(|&it| self.is_table_join(it)).collect();
        for &lookup in &lookups {
            if let [_, table] = self.nodes[lookup].inputs[..] {
                self.mark_table(table.node, true, &mut BTreeSet::new());
            }
        }
        let mut waits = Vec::new();
        for lookup in lookups {
            // By every topic on the stream's way. A repartition that comes later must not change this.
            let stream = self.wait_for(self.nodes[lookup].inputs[0].node);
            let table = self.lookups_of(lookup).pop().map(|it| it.table);
            let own: Vec<_> = (stream.topics())
                .filter_map(|stream| Some(Lookup { stream, table: table.clone()? }))
                .collect();
            // Files are read once, so what a sorter holds comes out only at their end.
            let is_held_on_files = self.pipeline.input_order == InputOrder::ByTime
                && self.nodes[lookup].inputs.get(1).is_some_and(|table| {
                    let [stream, table] = [self.nodes[lookup].inputs[0], *table]
                        .map(|port| self.upstream_nodes(port.node, true));
                    table.iter().any(|it| self.nodes[*it].sorting.is_some() || stream.contains(it))
                });
            if is_held_on_files || own.iter().any(|it| it.would_wait_for_itself(&waits)) {
                self.nodes[lookup].sorting = Some(Sorting::Stream);
            } else {
                waits.extend(own);
            }
        }
    }

    /// For a node that gives a table which is looked up. `is_direct` if no state lies between them.
    fn mark_table(&mut self, index: usize, is_direct: bool, seen: &mut BTreeSet<(usize, bool)>) {
        let (node, feeders) = (&self.nodes[index], self.feeders_of(index));
        let Some(step) = node.work.step().filter(|_| seen.insert((index, is_direct))) else {
            return;
        };
        let step = &self.pipeline.steps[step];
        let is_stateless = node.store.is_none() || node.topic.is_some();
        let takes_table = step.takes[0].kind == EdgeKind::Table;
        // What makes new keys goes row by row, and needs time order only to tell which row stands.
        // A table that is in place may yet be repartitioned, for an older row in another partition.
        let is_in_place = node.store.is_some_and(|it| self.plan.stores[it].home.is_some())
            && feeders.iter().any(|&it| self.is_straight_from_a_source(it));
        let weighs_times = step.takes[0].history.is_some()
            || is_in_place
            || feeders.iter().any(|&it| self.nodes[it].keeps_newest_for.is_some());
        let sorts = match (node.work, step.op()) {
            _ if node.remembers_no_rows() || is_stateless || step.window().is_some() => false,
            (Work::Regroup(_), _) | (Work::Step(_), Op::Transform) => takes_table && weighs_times,
            _ => step
                .join()
                .is_none_or(|it| matches!(it.kind(), JoinKind::Tables | JoinKind::ForeignKey)),
        };
        let revises = sorts
            && matches!(node.work, Work::Step(_))
            && step.op() == Op::Aggregate
            && step.ttl().is_none();
        let goes_on = takes_table || is_stateless || node.remembers_no_rows();
        let node = &mut self.nodes[index];
        node.sorting =
            sorts.then_some(Sorting::ByTime).or(node.sorting.filter(|&it| it == Sorting::ByAnswer));
        node.gives_past_rows |= is_direct && (is_stateless || revises);
        for feeder in feeders.into_iter().filter(|_| goes_on) {
            self.nodes[feeder].feeds_sorter |= sorts;
            self.mark_table(feeder, is_direct && is_stateless, seen);
        }
    }

    pub fn sorters(&self) -> Vec<Sorter> {
        let sorter = |index: usize| {
            let (node, mut input) = (&self.nodes[index], self.wait_for(index));
            let (sorting, store) = node.sorting.zip(node.store)?;
            input.inflows.retain(|_| sorting != Sorting::ByAnswer);
            input.sorters.retain(|&other| other != store);
            let is_after = |later: &usize| self.upstream_nodes(*later, true).contains(&index);
            let waiters_at =
                |lookup: usize| match (self.nodes[lookup].sorting, self.nodes[lookup].store) {
                    (Some(_), Some(store)) => vec![Leg::Sorter(store)],
                    _ => self.lookups_of(lookup).iter().map(|it| Leg::Topic(it.stream)).collect(),
                };
            let looks_it_up = |&later: &usize| {
                let table = self.nodes[later].inputs.get(1).filter(|_| self.is_table_join(later));
                table.is_some_and(|table| is_after(&table.node))
            };
            let patience_millis = match (node.work, node.sorting) {
                (Work::Gathered(_), _) | (_, Some(Sorting::Stream)) => 0,
                _ if node.patience.is_written || self.is_seen(index) => node.patience.millis,
                _ => UNSEEN_PATIENCE_MILLIS,
            };
            let waiters = (index..self.nodes.len()).filter(looks_it_up).flat_map(waiters_at);
            Some(Sorter {
                work: node.work,
                store,
                sorting,
                input,
                waiters: waiters.collect(),
                patience_millis,
            })
        };
        (0..self.nodes.len()).filter_map(sorter).collect()
    }

    /// Whether the node's rows reach a sink, or state that can be queried, other than by a lookup.
    fn is_seen(&self, index: usize) -> bool {
        let mut is_reached = vec![false; self.nodes.len()];
        (index..self.nodes.len()).any(|later| {
            let inputs = if self.is_table_join(later) { 1 } else { usize::MAX };
            let mut feeders = self.feeders_of(later).into_iter().take(inputs);
            is_reached[later] = later == index || feeders.any(|it| is_reached[it]);
            let node = &self.nodes[later];
            let op = node.work.step().map(|step| self.pipeline.steps[step].op());
            is_reached[later]
                && (matches!(op, Some(Op::Aggregate | Op::Process))
                    || node.exits.iter().any(|exit| matches!(exit.to, Destination::Sink(_))))
        })
    }
}
