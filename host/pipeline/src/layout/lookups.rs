//! Which topics a task must read before which, so that a stream record meets every row that was
//! in Kafka when it was fetched.

use super::planner::Planner;
use super::{Port, TopicId, Work};
use crate::{InputOrder, JoinKind, Op, Producer};
use std::collections::BTreeSet;

/// Two topics that one stage reads, unless `table` is global. Records of `stream` are looked up in rows that come of `table`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lookup {
    pub stream: TopicId,
    pub table: TopicId,
    /// The topics by which the rows reach `table`, each after those that feed it.
    pub route: Vec<TopicId>,
}

impl Planner<'_> {
    pub fn lookups(&self) -> Vec<Lookup> {
        let all = self.all_waits();
        // Where no repartition has opened a circle of waits, the task goes by timestamps alone.
        all.iter().filter(|lookup| !would_wait_for_itself(lookup, &all)).cloned().collect()
    }

    fn all_waits(&self) -> Vec<Lookup> {
        let mut all = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let tables = match (self.global_of(index), &node.inputs[..]) {
                (Some(global), _) => vec![(global, Vec::new())],
                (None, [_, right]) if self.is_lookup(index) => self.topics_into(right.node),
                _ => continue,
            };
            for lookup in self.waits(node.inputs[0], &tables) {
                if !all.contains(&lookup) {
                    all.push(lookup);
                }
            }
        }
        all
    }

    /// Rows that a stream makes within its own task are there before it is looked up.
    fn waits(&self, stream: Port, tables: &[(TopicId, Vec<TopicId>)]) -> Vec<Lookup> {
        let mut waits = Vec::new();
        for (stream, _) in self.topics_into(stream.node) {
            let others = tables.iter().filter(|(table, _)| *table != stream).cloned();
            waits.extend(others.map(|(table, route)| Lookup { stream, table, route }));
        }
        waits
    }

    /// Whether a stream that stays in place would wait for rows that come only once it has gone on.
    /// `table_moves` if that is about to go through a repartition topic.
    pub fn would_stall(&self, stream: Port, table: Port, table_moves: bool) -> bool {
        let (tables, others) = (self.topics_into(table.node), self.all_waits());
        let is_table = |(topic, _): &(TopicId, _)| tables.iter().any(|(table, _)| table == topic);
        (table_moves && self.topics_into(stream.node).iter().any(is_table))
            || self.waits(stream, &tables).iter().any(|it| would_wait_for_itself(it, &others))
    }

    /// Finds the aggregates and joins of tables whose results a stream meets in their own task, and whose rows come
    /// from several partitions. Files are fed in time order already.
    pub fn mark_sorting_steps(&mut self) {
        let is_on_kafka = self.pipeline.input_order == InputOrder::Unknown;
        for lookup in 0..self.nodes.len() {
            let (true, &[stream, table]) =
                (is_on_kafka && self.is_lookup(lookup), &self.nodes[lookup].inputs[..])
            else {
                continue;
            };
            let (streams, mut pending) = (self.topics_into(stream.node), vec![table.node]);
            let mut seen = BTreeSet::new();
            while let Some(node) = pending.pop() {
                let inputs = self.nodes[node].inputs.iter().map(|port| port.node);
                pending.extend(inputs.filter(|&input| seen.insert(input)));
                let Work::Step(step) = self.nodes[node].work else { continue };
                let step = &self.pipeline.steps[step];
                let topics = self.topics_into(node);
                let is_moved = |(_, route): &(TopicId, Vec<TopicId>)| !route.is_empty();
                let is_mixed = match step.join {
                    Some(join) => join.kind == JoinKind::Tables && topics.iter().any(is_moved),
                    None => step.op == Op::Aggregate && topics.iter().all(is_moved),
                };
                self.nodes[node].sorts_input |= is_mixed
                    && step.window.is_none()
                    && topics.iter().all(|topic| !streams.contains(topic));
            }
        }
    }

    /// The topics whose records reach the node within its stage, each with those before it.
    fn topics_into(&self, node: usize) -> Vec<(TopicId, Vec<TopicId>)> {
        let readers = |node: usize, crosses_topics: bool| {
            let (mut pending, mut seen) = (vec![node], BTreeSet::new());
            while let Some(node) = pending.pop() {
                if seen.insert(node) && (crosses_topics || self.nodes[node].topic.is_none()) {
                    pending.extend(self.feeders_of(node));
                }
            }
            seen.into_iter().filter_map(|node: usize| Some((node, self.nodes[node].topic?)))
        };
        let with_route = |(reader, topic)| {
            let before = readers(reader, true).map(|(_, it)| it).filter(|&it| it != topic);
            (topic, before.collect())
        };
        readers(node, false).map(with_route).collect()
    }

    /// The topic of the global table that the node looks its input up in.
    fn global_of(&self, index: usize) -> Option<TopicId> {
        let Work::Step(step) = self.nodes[index].work else { return None };
        let step = &self.pipeline.steps[step];
        match (step.join?.kind, step.inputs[1].producer) {
            (JoinKind::StreamGlobal, Producer::Source(it)) => Some(self.layout.source_topics[it]),
            _ => None,
        }
    }
}

/// Whether the table can be whole only once the stream has gone on.
fn would_wait_for_itself(lookup: &Lookup, others: &[Lookup]) -> bool {
    let (mut pending, mut awaited) = (vec![lookup], BTreeSet::new());
    while let Some(Lookup { table, route, .. }) = pending.pop() {
        for &topic in route.iter().chain([table]).filter(|&&topic| awaited.insert(topic)) {
            pending.extend(others.iter().filter(|other| other.stream == topic));
        }
    }
    awaited.contains(&lookup.stream)
}
