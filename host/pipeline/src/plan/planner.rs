use super::*;
use crate::{EdgeKind, Emit, Input, OnError, Op, Producer, Step};
use wasmill_formats::{Format, Keying, Partitioners};

pub(super) fn plan(pipeline: &Pipeline, partitioning: Partitioning, homes: Homes) -> PhysicalPlan {
    let is_single = matches!(partitioning, Partitioning::Single);
    let mut planner = Planner {
        pipeline,
        partitioning,
        plan: PhysicalPlan {
            topics: Vec::new(),
            stores: Vec::new(),
            stages: Vec::new(),
            source_topics: Vec::new(),
            sink_topics: Vec::new(),
            dead_letters: None,
            lookups: Vec::new(),
            sorters: Vec::new(),
            homes,
            source_fits: vec![Partitioners::NONE; pipeline.sources.len()],
            is_single,
        },
        nodes: Vec::new(),
        spreads: Vec::new(),
    };
    (0..pipeline.sources.len()).for_each(|source| planner.add_source(source));
    (0..pipeline.steps.len()).for_each(|step| planner.add_step(step));
    (0..pipeline.sinks.len()).for_each(|sink| planner.add_sink(sink));
    let mut policies = (pipeline.sources.iter().map(|source| source.on_error))
        .chain(pipeline.steps.iter().map(|step| step.on_error));
    // An operator may dead-letter the record that a task is paused on.
    let keeps_late = |step: &Step| step.operation.on_late() == Some(crate::OnLate::DeadLetter);
    if policies.any(|policy| policy != OnError::Skip) || pipeline.steps.iter().any(keeps_late) {
        let name = pipeline.dead_letter_topic();
        planner.plan.dead_letters = Some(planner.topic(name, TopicRole::DeadLetters, 1));
    }
    planner.mark_service_lookups();
    planner.mark_tables_from_several_partitions();
    planner.mark_sorters();
    planner.mark_tables_in_place();
    planner.mark_clocks();
    planner.mark_needs();
    planner.plan.lookups = planner.lookups();
    planner.plan.sorters = planner.sorters();
    planner.cut_into_stages()
}

/// How a node's output lies over partitions, and in time.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub partitions: u32,
    /// Whether all records of a key are in one partition, provided that they fit a partitioner.
    pub by_key: bool,
    /// If they were placed by other bytes than steps get as keys: the format of those.
    pub hashed_as: Option<Format>,
    /// The partitioners that they have fitted so far.
    pub fits: Partitioners,
    /// See [`Node::is_self_timed`].
    pub in_source_order: bool,
}

impl Spread {
    pub fn is_placed_like(self, other: Spread) -> bool {
        self.by_key
            && other.by_key
            && (self.partitions, self.hashed_as) == (other.partitions, other.hashed_as)
    }
}

pub(super) struct Planner<'a> {
    pub pipeline: &'a Pipeline,
    partitioning: Partitioning<'a>,
    pub plan: PhysicalPlan,
    pub nodes: Vec<Node>,
    pub spreads: Vec<Spread>,
}

impl Planner<'_> {
    fn add_source(&mut self, index: usize) {
        let source = &self.pipeline.sources[index];
        let partitions = self.partitions_of(&source.topic);
        let topic = self.topic(source.topic.clone(), TopicRole::Source, partitions);
        self.plan.source_topics.push(topic);
        if source.gives.kind == EdgeKind::Global {
            return;
        }
        let store = self.store(
            &source.identity.stored,
            partitions,
            Shape::from([("op".into(), "source".into())]),
        );
        // A schema's id is among a key's bytes, so equal keys may lie in several partitions.
        let by_key =
            source.key.is_none() && !source.repartition && !source.encoding.key.has_schema();
        let hashed_as = Some(source.encoding.key).filter(|format| format.is_transcoded());
        let fits = self.source_fits(index, store);
        let spread = Spread { partitions, by_key, hashed_as, fits, in_source_order: true };
        let port = self.node(Work::Source(index), Vec::new(), Some(store), spread);
        self.nodes[port.node].topic = Some(topic);
        if source.key.is_some() && source.gives.kind == EdgeKind::Table {
            self.gather(index, port, store);
        }
    }

    /// Under a `key` pointer, a tombstone must meet the record of what its Kafka key last wrote. So
    /// where a Kafka key can be in several partitions, records are first brought together by it.
    fn gather(&mut self, source: usize, port: Port, store: usize) {
        let of_rows = self.spreads[port.node];
        self.spreads[port.node] = Spread { by_key: true, hashed_as: None, ..of_rows };
        self.choose_home(store, &[&[port]]);
        let home = self.destination(&[port], store, "");
        self.spreads[port.node] = of_rows;
        let Some(home) = home else { return };
        let name = self.pipeline.repartition_topic(&self.plan.stores[store].name);
        let topic = self.topic(name, TopicRole::Repartition, of_rows.partitions);
        self.exit(port, topic, Destination::Gathering(source), home);
        let spread = Spread { in_source_order: false, ..of_rows };
        let port = self.node(Work::Gathered(source), Vec::new(), Some(store), spread);
        self.nodes[port.node].topic = Some(topic);
    }

    fn add_step(&mut self, index: usize) {
        let step = &self.pipeline.steps[index];
        if let Some(join) = step.join() {
            return self.add_join(index, join);
        }
        let mut inputs: Vec<_> = step.inputs.iter().map(|input| self.input(index, input)).collect();
        let mut store = None;
        if step.op().is_stateful() {
            if step.group_by().is_some() {
                inputs = vec![self.regroup(index, inputs)];
            }
            let partitions = self.own_partitions(index, self.spread_of(&inputs).partitions);
            let own = self.step_store(index, "", partitions, &[&inputs]);
            inputs = self.by_key(index, "", inputs, own);
            store = Some(own);
        } else if step.remembers_keys() && !step.retimes() {
            // A table's updates of one key must meet the record of what that key has written.
            let partitions = self.spread_of(&inputs).partitions;
            let is_table = step.takes[0].kind == EdgeKind::Table;
            let sides: &[&[Port]] = if is_table { &[&inputs] } else { &[] };
            let own = self.step_store(index, "", partitions, sides);
            if is_table {
                inputs = self.by_key(index, "", inputs, own);
            }
            store = Some(own);
        } else if step.retimes() || step.calls_service() {
            store = Some(self.step_store(index, "", self.spread_of(&inputs).partitions, &[]));
        }
        let mut spread = self.spread_of(&inputs);
        spread.by_key &= !step.rekeys();
        spread.in_source_order &= step.window().is_none()
            && step.emit() == Emit::Update
            && step.op() != Op::Process
            && !step.calls_service();
        self.node(Work::Step(index), inputs, store, spread);
    }

    /// Those of a step's keyed state. A single log has one, whatever the file says.
    pub fn own_partitions(&self, step: usize, of_input: u32) -> u32 {
        let step = &self.pipeline.steps[step];
        let own = step.stored_partitions.or(step.partitions);
        own.filter(|_| !self.plan.is_single).unwrap_or(of_input)
    }

    /// Keys that get quotes on their way in then belong in other partitions.
    pub fn input(&mut self, step: usize, input: &Input) -> Port {
        let port = self.port(input);
        if !self.pipeline.steps[step].quotes_keys() || !self.pipeline.edge(input).key_is_field {
            return port;
        }
        let spread = Spread { by_key: false, ..self.spread_of(&[port]) };
        self.node(Work::Forward(step), vec![port], None, spread)
    }

    /// A table's rows are first brought together by their own key, since the node that regroups
    /// them must remember where it sent each.
    pub fn regroup(&mut self, step: usize, mut inputs: Vec<Port>) -> Port {
        let mut store = None;
        if self.pipeline.steps[step].takes[0].kind == EdgeKind::Table {
            let own =
                self.step_store(step, ".rows", self.spread_of(&inputs).partitions, &[&inputs]);
            inputs = self.by_key(step, ".rows", inputs, own);
            store = Some(own);
        }
        let spread = Spread { by_key: false, ..self.spread_of(&inputs) };
        self.node(Work::Regroup(step), inputs, store, spread)
    }

    /// Whatever their keys turn out to fit.
    pub fn must_move(&self, inputs: &[Port], partitions: u32) -> bool {
        let spread = self.spread_of(inputs);
        let is_in_place = spread.by_key && spread.partitions == partitions;
        !is_in_place && !matches!(self.partitioning, Partitioning::Single)
    }

    /// Brings each key's records to its partition of `store`, through a topic if need be.
    pub fn by_key(
        &mut self,
        step: usize,
        suffix: &str,
        inputs: Vec<Port>,
        store: usize,
    ) -> Vec<Port> {
        let partitions = self.plan.store_partitions(store);
        let Some(home) = self.destination(&inputs, store, suffix) else {
            return inputs;
        };
        let is_ours = |work| matches!(work, Work::Regroup(of) | Work::Answer(of) | Work::Forward(of) if of == step);
        let last = match inputs[..] {
            [only] if is_ours(self.nodes[only.node].work) => only,
            _ => {
                let spread = self.spread_of(&inputs);
                let by_key = spread.by_key && !spread.fits.is_empty();
                self.node(Work::Forward(step), inputs, None, Spread { by_key, ..spread })
            }
        };
        let stem = format!("{}{suffix}", self.pipeline.steps[step].identity.stored);
        let name = self.pipeline.repartition_topic(&stem);
        let topic = self.topic(name, TopicRole::Repartition, partitions);
        self.exit(last, topic, Destination::Repartition(step), home);
        let spread = Spread {
            partitions,
            by_key: true,
            hashed_as: home.hashed_as,
            fits: home.fits,
            in_source_order: false,
        };
        let port = self.node(Work::Repartitioned(step), Vec::new(), Some(store), spread);
        self.nodes[port.node].topic = Some(topic);
        vec![port]
    }

    /// Which of its `sides` must move is part of a store's shape, since that decides which bytes of
    /// a key are hashed, and a repartition topic that is taken away may hold records.
    pub fn step_store(
        &mut self,
        step: usize,
        suffix: &str,
        partitions: u32,
        sides: &[&[Port]],
    ) -> usize {
        let step = &self.pipeline.steps[step];
        let mut shape = shape_of(step);
        let moves: Vec<_> =
            sides.iter().map(|side| self.must_move(side, partitions).to_string()).collect();
        shape.insert("repartitioned".into(), moves.join(" and "));
        let store = self.store(&format!("{}{suffix}", step.identity.stored), partitions, shape);
        self.choose_home(store, sides);
        store
    }

    fn add_sink(&mut self, index: usize) {
        let sink = &self.pipeline.sinks[index];
        let topics: Vec<_> = (sink.topic_names())
            .map(|name| self.topic(name.clone(), TopicRole::Sink, self.partitions_of(name)))
            .collect();
        for input in &sink.inputs {
            self.exit(self.port(input), topics[0], Destination::Sink(index), Home::ANY);
        }
        self.plan.sink_topics.push(topics);
    }

    fn partitions_of(&self, topic: &str) -> u32 {
        match self.partitioning {
            Partitioning::Counts(count) => count(topic),
            Partitioning::Single => 1,
        }
    }

    pub fn spread_of(&self, inputs: &[Port]) -> Spread {
        let spreads = inputs.iter().map(|port| self.spreads[port.node]);
        let merged = spreads.reduce(|a, b| Spread {
            partitions: a.partitions.max(b.partitions),
            by_key: a.is_placed_like(b),
            hashed_as: a.hashed_as,
            fits: a.fits.and(b.fits),
            in_source_order: a.in_source_order && b.in_source_order,
        });
        merged.expect("a checked step has an input")
    }

    pub fn port(&self, input: &Input) -> Port {
        let node = self.nodes.iter().rposition(|node| match input.producer {
            Producer::Source(source) => node.work.source() == Some(source),
            Producer::Step(step) => node.work == Work::Step(step),
        });
        Port { node: node.expect("a checked pipeline lists inputs first"), branch: input.branch }
    }

    pub fn node(
        &mut self,
        work: Work,
        inputs: Vec<Port>,
        store: Option<usize>,
        spread: Spread,
    ) -> Port {
        self.nodes.push(Node {
            work,
            topic: None,
            store,
            is_self_timed: inputs.iter().all(|port| self.spreads[port.node].in_source_order),
            inputs,
            exits: Vec::new(),
            keeps_time: false,
            floor_sources: Vec::new(),
            patience: Default::default(),
            sorting: None,
            gives_past_rows: false,
            keeps_newest_for: None,
            feeds_sorter: false,
            takes_in_place: [false; 2],
        });
        let home = store.and_then(|store| self.plan.stores[store].home);
        self.spreads.push(Spread { fits: home.map_or(spread.fits, |home| home.fits), ..spread });
        Port { node: self.nodes.len() - 1, branch: 0 }
    }

    fn exit(&mut self, Port { node, branch }: Port, topic: TopicId, to: Destination, home: Home) {
        self.nodes[node].exits.push(Exit { branch, topic, to, home });
    }

    fn topic(&mut self, name: String, role: TopicRole, partitions: u32) -> TopicId {
        let topics = &mut self.plan.topics;
        let known = topics.iter().position(|topic| topic.name == name);
        TopicId(known.unwrap_or_else(|| {
            topics.push(Topic { name, role, partitions });
            topics.len() - 1
        }) as u32)
    }

    fn store(&mut self, name: &str, partitions: u32, shape: Shape) -> usize {
        let topic = self.pipeline.changelog_topic(name);
        let changelog = self.topic(topic, TopicRole::Changelog, partitions);
        self.plan.stores.push(Store {
            name: name.to_owned(),
            changelog,
            shape,
            home: None,
            sources_in_place: Vec::new(),
        });
        self.plan.stores.len() - 1
    }
}

fn shape_of(step: &Step) -> Shape {
    let takes = if step.join().is_some() { &step.takes[..] } else { &step.takes[..1] };
    let is_table = |kind: EdgeKind| {
        kind == EdgeKind::Table && step.op() != Op::Process && !step.calls_service()
    };
    let tables = takes.iter().enumerate().filter(|(_, edge)| is_table(edge.kind));
    let table = |(side, edge): (usize, &crate::Edge)| {
        let is_versioned = edge.history.is_some() && step.op() != Op::Transform;
        let versioned = if is_versioned { "a versioned table" } else { "a table" };
        (["input", "right"][side], Some(versioned.to_owned()))
    };
    let key = if step.join().is_some() { "on" } else { "group_by" };
    let entries = [
        ("op", Some(step.op().to_string())),
        (MARK, (step.stores_keys() && step.keying == Keying::ByValue).then(|| "by value".into())),
        (key, step.group_by().as_ref().map(|path| serde_json::json!(path).to_string())),
        ("window", step.window().map(|window| window.to_string())),
        // Only then are open windows listed by their end.
        ("emit", (step.emit() == Emit::Close).then(|| step.emit().to_string())),
        (
            "sides",
            step.join().map(|_| format!("{} {}", step.inputs[0].stored, step.inputs[1].stored)),
        ),
        ("join", step.join().map(|join| format!("{} {}", join.keeps, join.kind()))),
        ("grace", step.join().and_then(|join| join.grace()).map(|grace| format!("{grace}ms"))),
    ];
    let entries = entries.into_iter().chain(tables.map(table));
    entries.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}
