//! Cuts the planned nodes into stages, and marks what each must know of those after it.

use super::planner::Planner;
use super::*;
use crate::Op;

impl Planner<'_> {
    pub fn mark_needs(&mut self) {
        // A node comes after all that feed it, through a topic too.
        for index in (0..self.nodes.len()).rev() {
            let node = &mut self.nodes[index];
            if let Some(step) = node.work.step().map(|step| &self.pipeline.steps[step]) {
                let has_grace = step.join.is_some_and(|join| join.grace.is_some());
                let has_windowed_rows = step.op.is_stateful() && step.takes[0].window.is_some();
                node.keeps_time |= step.window.is_some()
                    || step.ttl.is_some()
                    || step.op == Op::Process
                    || has_grace
                    || has_windowed_rows;
            }
            let Node { keeps_time, feeds_lookup, topic, inputs, .. } = node.clone();
            for (before, earlier) in self.nodes[..index].iter_mut().enumerate() {
                let writes_it = earlier.exits.iter().any(|exit| Some(exit.topic) == topic);
                let is_input = inputs.iter().any(|port| port.node == before);
                // The clock of a table that comes through a topic spares the stream some waiting.
                earlier.keeps_time |=
                    (is_input && keeps_time) || (writes_it && (keeps_time || feeds_lookup));
                earlier.feeds_lookup |= is_input && feeds_lookup;
            }
            self.nodes[index].keeps_time |=
                feeds_lookup && matches!(self.nodes[index].work, Work::Repartitioned(_));
        }
    }

    /// A stage is a set of nodes that are connected without a topic in between.
    pub fn cut_into_stages(mut self) -> Layout {
        let mut first_of: Vec<usize> = (0..self.nodes.len()).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            for port in &node.inputs {
                let (a, b) = (first_of[index], first_of[port.node]);
                let joined = first_of.iter_mut().filter(|first| **first == a.max(b));
                joined.for_each(|first| *first = a.min(b));
            }
        }
        for first in (0..self.nodes.len()).filter(|&index| first_of[index] == index) {
            let members: Vec<_> = (0..self.nodes.len()).filter(|&i| first_of[i] == first).collect();
            let mut nodes: Vec<_> = members.iter().map(|&i| self.nodes[i].clone()).collect();
            for port in nodes.iter_mut().flat_map(|node| &mut node.inputs) {
                port.node = members.partition_point(|&member| member < port.node);
            }
            let widths = members.iter().map(|&i| self.spreads[i].partitions);
            self.layout.stages.push(Stage {
                name: self.pipeline.name_of(nodes[0].work).to_owned(),
                partitions: widths.max().unwrap_or(1),
                nodes,
            });
        }
        self.layout
    }
}
