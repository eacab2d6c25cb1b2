//! Which topics a task must read before which, so that a stream record meets every row that was
//! in Kafka when it was fetched.

use super::planner::Planner;
use super::{Port, TopicId, Work};
use crate::{JoinKind, Producer};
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
        let mut all = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let tables = match (self.global_of(index), &node.inputs[..]) {
                (Some(global), _) => vec![(global, Vec::new())],
                (None, [_, right]) if self.is_lookup(index) => self.topics_into(right.node),
                _ => continue,
            };
            for (stream, _) in self.topics_into(node.inputs[0].node) {
                for (table, route) in tables.iter().cloned() {
                    let lookup = Lookup { stream, table, route };
                    if !all.contains(&lookup) && !would_wait_for_itself(&lookup, &all) {
                        all.push(lookup);
                    }
                }
            }
        }
        all
    }

    /// Whether a topic that feeds `stream` also reaches `table` by way of another. `table` itself
    /// may be about to go through one.
    pub fn travels_from(&self, stream: Port, table: Port, is_about_to: bool) -> bool {
        let tables = self.topics_into(table.node);
        self.topics_into(stream.node).iter().any(|(topic, _)| {
            tables
                .iter()
                .any(|(near, route)| route.contains(topic) || (is_about_to && near == topic))
        })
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
