//! What a task waits for, so that a stream record meets every row that was in Kafka when it was
//! fetched, and so that a sorter has all such rows before it lets any go.

use super::planner::Planner;
use super::{PhysicalPlan, TopicId, Work};
use crate::{JoinKind, Producer};
use std::collections::BTreeSet;

/// Records of `stream` stay unread until the rows of `table` have come.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lookup {
    pub stream: TopicId,
    pub table: Wait,
}

/// The way by which rows come to a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub inflows: Vec<Inflow>,
    /// The stores of the sorters between those topics and the node, in order.
    pub sorters: Vec<usize>,
}

/// A topic that the node's own task reads, or a global table's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Inflow {
    pub topic: TopicId,
    /// All that its rows have passed before, each after those that feed it.
    pub route: Vec<Leg>,
}

/// A place where rows queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    Topic(TopicId),
    /// By its store.
    Sorter(usize),
}

impl Wait {
    fn for_global(topic: TopicId) -> Wait {
        Wait { inflows: vec![Inflow { topic, route: Vec::new() }], sorters: Vec::new() }
    }

    /// Every topic on the way.
    pub fn topics(&self) -> impl Iterator<Item = TopicId> {
        self.inflows.iter().flat_map(|inflow| {
            let before = inflow.route.iter().filter_map(|leg| match *leg {
                Leg::Topic(topic) => Some(topic),
                Leg::Sorter(_) => None,
            });
            before.chain([inflow.topic])
        })
    }
}

impl PhysicalPlan {
    /// Those of its lookups and of its sorters.
    pub fn waits(&self) -> impl Iterator<Item = &Wait> {
        let tables = self.lookups.iter().map(|lookup| &lookup.table);
        tables.chain(self.sorters.iter().map(|sorter| &sorter.input))
    }

    /// Whether a task waits for rows that it reads straight from this source's topic.
    pub fn is_awaited_in_place(&self, source: usize) -> bool {
        let mut inflows = self.waits().flat_map(|wait| &wait.inflows);
        self.source_in_homes(source).is_some()
            && inflows.any(|inflow| inflow.topic == self.source_topics[source])
    }
}

impl Planner<'_> {
    /// The waits of the lookups that leave their streams unread meanwhile.
    pub fn lookups(&self) -> Vec<Lookup> {
        let mut all = Vec::new();
        for index in 0..self.nodes.len() {
            let own =
                self.lookups_of(index).into_iter().filter(|_| self.nodes[index].sorting.is_none());
            for lookup in own.chain(self.table_reads_of(index)) {
                // A file of whole records goes line by line, whatever would wait for itself.
                if !all.contains(&lookup) && !lookup.would_wait_for_itself(&all) {
                    all.push(lookup);
                }
            }
        }
        all
    }

    /// One for each topic that brings the node's stream. None if it is no lookup.
    pub fn lookups_of(&self, index: usize) -> Vec<Lookup> {
        let table = match (self.global_of(index), &self.nodes[index].inputs[..]) {
            (Some(topic), _) => Wait::for_global(topic),
            (None, [_, right]) if self.is_table_join(index) => self.wait_for(right.node),
            _ => return Vec::new(),
        };
        let streams = self.wait_for(self.nodes[index].inputs[0].node).inflows;
        streams.iter().map(|it| Lookup { stream: it.topic, table: table.clone() }).collect()
    }

    /// One for each topic that brings the node's input, and each of its step's `tables`.
    fn table_reads_of(&self, index: usize) -> Vec<Lookup> {
        let Work::Step(step) = self.nodes[index].work else { return Vec::new() };
        let reads_of = |source: usize| {
            let table = Wait::for_global(self.plan.source_topics[source]);
            let inflows = self.wait_for(index).inflows.into_iter();
            inflows.map(move |it| Lookup { stream: it.topic, table: table.clone() })
        };
        self.pipeline.steps[step].table_sources().flat_map(reads_of).collect()
    }

    /// The way of the rows that the node gives.
    pub fn wait_for(&self, node: usize) -> Wait {
        let sorter = |&it: &usize| self.nodes[it].sorting.and(self.nodes[it].store);
        let legs = |it: usize| {
            self.nodes[it].topic.map(Leg::Topic).into_iter().chain(sorter(&it).map(Leg::Sorter))
        };
        let inflow = |&reader: &usize| {
            let before = self.upstream_nodes(reader, true).into_iter().filter(|&it| it != reader);
            Some(Inflow {
                topic: self.nodes[reader].topic?,
                route: before.flat_map(legs).collect(),
            })
        };
        let own = self.upstream_nodes(node, false);
        Wait {
            inflows: own.iter().filter_map(inflow).collect(),
            sorters: own.iter().filter_map(sorter).collect(),
        }
    }

    /// The node, and those whose rows reach it.
    pub fn upstream_nodes(&self, node: usize, crosses_topics: bool) -> BTreeSet<usize> {
        let (mut pending, mut seen) = (vec![node], BTreeSet::new());
        while let Some(node) = pending.pop() {
            if seen.insert(node) && (crosses_topics || self.nodes[node].topic.is_none()) {
                pending.extend(self.feeders_of(node));
            }
        }
        seen
    }

    /// The topic of the global table that the node looks its input up in.
    fn global_of(&self, index: usize) -> Option<TopicId> {
        let Work::Step(step) = self.nodes[index].work else { return None };
        let step = &self.pipeline.steps[step];
        match (step.join()?.kind(), step.inputs[1].producer) {
            (JoinKind::StreamGlobal, Producer::Source(it)) => Some(self.plan.source_topics[it]),
            _ => None,
        }
    }
}

impl Lookup {
    /// Whether the table can be whole only once the stream has gone on.
    pub(super) fn would_wait_for_itself(&self, others: &[Lookup]) -> bool {
        let (mut pending, mut awaited) = (vec![self], BTreeSet::new());
        while let Some(lookup) = pending.pop() {
            for topic in lookup.table.topics().filter(|&topic| awaited.insert(topic)) {
                pending.extend(others.iter().filter(|other| other.stream == topic));
            }
        }
        awaited.contains(&self.stream)
    }
}
