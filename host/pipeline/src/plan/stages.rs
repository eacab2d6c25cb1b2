//! Cuts the planned nodes into stages.

use super::planner::Planner;
use super::*;

impl Planner<'_> {
    /// A stage is a set of nodes that are connected without a topic in between, or share a store.
    pub fn cut_into_stages(mut self) -> PhysicalPlan {
        let mut first_of: Vec<usize> = (0..self.nodes.len()).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            let shares_store = |it: &Node| it.store.is_some() && it.store == node.store;
            let inputs = node.inputs.iter().map(|port| port.node);
            for other in inputs.chain(self.nodes.iter().position(shares_store)) {
                let (a, b) = (first_of[index], first_of[other]);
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
            let topics = nodes.iter().filter_map(|node| Some(&*self.plan.topic(node.topic?).name));
            let id = StageId::of(topics.collect());
            self.plan.stages.push(Stage {
                id,
                name: self.pipeline.name_of(nodes[0].work).to_owned(),
                partitions: widths.max().unwrap_or(1),
                nodes,
            });
        }
        self.plan
    }
}
