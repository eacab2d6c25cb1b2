use super::*;
use crate::{Input, OnError, Producer, Step};

pub(super) fn plan(pipeline: &Pipeline, partitioning: Partitioning) -> Layout {
    let mut planner = Planner {
        pipeline,
        partitioning,
        layout: Layout {
            topics: Vec::new(),
            stores: Vec::new(),
            stages: Vec::new(),
            source_topics: Vec::new(),
            dead_letters: None,
        },
        nodes: Vec::new(),
        spreads: Vec::new(),
    };
    (0..pipeline.sources.len()).for_each(|source| planner.add_source(source));
    (0..pipeline.steps.len()).for_each(|step| planner.add_step(step));
    (0..pipeline.sinks.len()).for_each(|sink| planner.add_sink(sink));
    let mut policies = (pipeline.sources.iter().map(|source| source.on_error))
        .chain(pipeline.steps.iter().map(|step| step.on_error));
    if policies.any(|policy| policy == OnError::DeadLetter) {
        let name = format!("{}-dead-letters", pipeline.name);
        planner.layout.dead_letters = Some(planner.topic(name, TopicRole::DeadLetters, 1));
    }
    planner.cut_into_stages()
}

/// How a node's output lies over partitions.
#[derive(Clone, Copy)]
struct Spread {
    partitions: u32,
    /// Whether all records of a key are in one partition.
    by_key: bool,
}

struct Planner<'a> {
    pipeline: &'a Pipeline,
    partitioning: Partitioning<'a>,
    layout: Layout,
    nodes: Vec<Node>,
    spreads: Vec<Spread>,
}

impl Planner<'_> {
    fn add_source(&mut self, index: usize) {
        let source = &self.pipeline.sources[index];
        let partitions = self.partitions_of(&source.topic);
        let by_key = source.key.is_none() && !source.repartition;
        let topic = self.topic(source.topic.clone(), TopicRole::Source, partitions);
        self.layout.source_topics.push(topic);
        let shape = Shape::from([("op".into(), "source".into())]);
        let store = self.store(&source.name, partitions, shape);
        let node = self.node(Work::Source(index), Vec::new(), Spread { partitions, by_key });
        (node.topic, node.store) = (Some(topic), Some(store));
    }

    fn add_step(&mut self, index: usize) {
        let step = &self.pipeline.steps[index];
        let mut inputs: Vec<_> = step.inputs.iter().map(|input| self.port(input)).collect();
        let mut spread = self.merged_spread(&inputs);
        spread.by_key &= !step.rekeys && step.group_by.is_none();
        if !step.op.is_stateful() {
            self.node(Work::Step(index), inputs, spread);
            return;
        }
        let repartitions = !spread.by_key && !matches!(self.partitioning, Partitioning::Single);
        let store = self.store(&step.name, spread.partitions, shape_of(step, repartitions));
        if repartitions || step.group_by.is_some() {
            self.node(Work::Regroup(index), inputs, spread);
            inputs = vec![self.last_port()];
        }
        spread.by_key = true;
        if repartitions {
            let name = format!("{}-{}-repartition", self.pipeline.name, step.name);
            let topic = self.topic(name, TopicRole::Repartition, spread.partitions);
            self.exit(self.last_port(), topic, Destination::Repartition(index));
            let node = self.node(Work::Repartitioned(index), Vec::new(), spread);
            (node.topic, node.store) = (Some(topic), Some(store));
            inputs = vec![self.last_port()];
        }
        self.node(Work::Step(index), inputs, spread).store = Some(store);
    }

    fn add_sink(&mut self, index: usize) {
        let sink = &self.pipeline.sinks[index];
        let partitions = self.partitions_of(&sink.topic);
        let topic = self.topic(sink.topic.clone(), TopicRole::Sink, partitions);
        for input in &sink.inputs {
            self.exit(self.port(input), topic, Destination::Sink(index));
        }
    }

    fn partitions_of(&self, topic: &str) -> u32 {
        match self.partitioning {
            Partitioning::Counts(count) => count(topic),
            Partitioning::Single => 1,
        }
    }

    fn merged_spread(&self, inputs: &[Port]) -> Spread {
        let spreads = inputs.iter().map(|port| self.spreads[port.node]);
        let merged = spreads.reduce(|a, b| Spread {
            partitions: a.partitions.max(b.partitions),
            by_key: a.by_key && b.by_key && a.partitions == b.partitions,
        });
        merged.expect("a checked step has an input")
    }

    fn port(&self, input: &Input) -> Port {
        let work = match input.producer {
            Producer::Source(source) => Work::Source(source),
            Producer::Step(step) => Work::Step(step),
        };
        let node = self.nodes.iter().position(|node| node.work == work);
        Port { node: node.expect("a checked pipeline lists inputs first"), branch: input.branch }
    }

    fn last_port(&self) -> Port {
        Port { node: self.nodes.len() - 1, branch: 0 }
    }

    fn node(&mut self, work: Work, inputs: Vec<Port>, spread: Spread) -> &mut Node {
        self.spreads.push(spread);
        self.nodes.push_mut(Node { work, topic: None, store: None, inputs, exits: Vec::new() })
    }

    fn exit(&mut self, Port { node, branch }: Port, topic: TopicId, to: Destination) {
        self.nodes[node].exits.push(Exit { branch, topic, to });
    }

    fn topic(&mut self, name: String, role: TopicRole, partitions: u32) -> TopicId {
        let topics = &mut self.layout.topics;
        let known = topics.iter().position(|topic| topic.name == name);
        TopicId(known.unwrap_or_else(|| {
            topics.push(Topic { name, role, partitions });
            topics.len() - 1
        }) as u32)
    }

    fn store(&mut self, name: &str, partitions: u32, shape: Shape) -> usize {
        let topic = format!("{}-{name}-changelog", self.pipeline.name);
        let changelog = self.topic(topic, TopicRole::Changelog, partitions);
        self.layout.stores.push(Store { name: name.to_owned(), changelog, shape });
        self.layout.stores.len() - 1
    }

    /// A stage is a set of nodes that are connected without a topic in between.
    fn cut_into_stages(mut self) -> Layout {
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

/// With a repartition added or taken away, keys would arrive in other partitions than their state.
fn shape_of(step: &Step, repartitions: bool) -> Shape {
    let mut shape = Shape::from([("op".into(), step.op.to_string())]);
    if let Some(path) = &step.group_by {
        shape.insert("group_by".into(), serde_json::json!(path).to_string());
    }
    shape.insert("repartitioned".into(), repartitions.to_string());
    shape
}
