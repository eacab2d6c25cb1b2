//! Marks the nodes that must tell which is the newest of a table's rows from several partitions.
//! A lookup and a versioned table go by timestamps anyway.

use super::planner::Planner;
use super::{Node, Work};
use crate::{EdgeKind, Op, Step};

fn keeps_last_row(step: &Step, side: usize) -> bool {
    let edge = step.takes[side];
    (edge.kind, edge.window, edge.history) == (EdgeKind::Table, None, None)
        && step.op() != Op::Process
        && !step.is_table_join()
}

impl Planner<'_> {
    /// Finds the readers that bring together a table whose rows for one key may lie in several partitions.
    pub fn mark_tables_from_several_partitions(&mut self) {
        for reader in 0..self.nodes.len() {
            let Work::Repartitioned(step) = self.nodes[reader].work else { continue };
            // Even if it moves only for its partition count, since nothing then checks its keys.
            let is_scattered = |writer: &usize| self.nodes[*writer].work == Work::Forward(step);
            let taken_as = |node: &Node| node.inputs.iter().position(|port| port.node == reader);
            let side = self.nodes.iter().find_map(taken_as).unwrap_or(0).min(1);
            if self.feeders_of(reader).iter().any(is_scattered)
                && keeps_last_row(&self.pipeline.steps[step], side)
            {
                self.nodes[reader].keeps_newest_for = Some(side as u8);
            }
        }
    }

    /// Finds the nodes that would get such a reader, if a stray came.
    pub fn mark_tables_in_place(&mut self) {
        for index in 0..self.nodes.len() {
            let Node { work, store: Some(store), ref inputs, .. } = self.nodes[index] else {
                continue;
            };
            let Some(number) = work.step() else { continue };
            let step = &self.pipeline.steps[number];
            // A foreign-key join's one reader would weigh left rows for its lookups too, unless it sorts.
            let is_sorted = |it: &Node| it.work == Work::Step(number) && it.sorting.is_some();
            let is_weighed_before = matches!(work, Work::Regroup(_))
                && step.join().is_some()
                && !self.nodes.iter().any(is_sorted);
            let mut sides = [false; 2];
            for (input, port) in inputs.iter().enumerate().filter(|_| !is_weighed_before) {
                let side = if step.join().is_some() { input } else { 0 };
                sides[side] |= keeps_last_row(step, side)
                    && self.plan.stores[store].home.is_some()
                    && self.is_straight_from_a_source(port.node);
            }
            self.nodes[index].takes_in_place = sides;
        }
    }

    /// Whether any of the node's rows reach it with no topic and no state in between.
    pub fn is_straight_from_a_source(&self, index: usize) -> bool {
        let own = self.upstream_nodes(index, false);
        let mut is_straight = vec![false; index + 1];
        for node in own {
            let Node { work, inputs, .. } = &self.nodes[node];
            is_straight[node] = matches!(work, Work::Source(_))
                || (self.nodes[node].remembers_no_rows()
                    && inputs.iter().any(|port| is_straight[port.node]));
        }
        is_straight[index]
    }
}
