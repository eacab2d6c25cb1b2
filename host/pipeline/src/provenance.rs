//! What a step's state is made of: its sources, and how their records came by their keys.

use crate::{
    EdgeKind, Identity, Input, JoinKind, Op, PartKind, Pipeline, Producer, Source, Step, Work,
};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_formats::Format;

/// By source topic: the ways, in words, in which its records have come by their keys.
pub type Keying = BTreeMap<String, BTreeSet<String>>;

/// What a step's state is made of.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    /// The source topics whose records reach it.
    pub topics: BTreeSet<String>,
    /// Of those whose keys it stores.
    pub keying: Keying,
    /// Whether a step before it has state, and so can emit while the sources are silent.
    pub follows_state: bool,
}

impl Step {
    /// The source that it looks records up in, if every host has all of that.
    pub fn global_table(&self) -> Option<usize> {
        match self.inputs.get(1)?.producer {
            Producer::Source(source) if self.join()?.kind() == JoinKind::StreamGlobal => {
                Some(source)
            }
            _ => None,
        }
    }

    /// The sources of its `tables`.
    pub fn table_sources(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().filter_map(|table| match table.producer {
            Producer::Source(source) => Some(source),
            Producer::Step(_) => None,
        })
    }

    pub(crate) fn calls_service(&self) -> bool {
        self.op() == Op::Lookup
    }

    /// Whether records that count as read may be waiting in it for a service.
    pub fn awaits_service(&self) -> bool {
        self.operation.service_lookup().is_some_and(|it| !it.is_bypassed)
    }

    /// A join with a global table stores no records.
    pub fn holds_state(&self) -> bool {
        self.remembers_keys()
            || self.op() == Op::Lookup
            || (self.op().is_stateful()
                && self.join().is_none_or(|join| join.kind() != JoinKind::StreamGlobal))
    }
}

impl Pipeline {
    /// `names` has them by the names in the file.
    pub fn set_stored_names(&mut self, names: &BTreeMap<String, String>) {
        let stored = |name: &str| names.get(name).map_or(name, String::as_str).to_owned();
        for source in &mut self.sources {
            source.identity.stored = stored(&source.name);
        }
        for step in &mut self.steps {
            step.identity.stored = stored(&step.name);
            for input in &mut step.inputs {
                input.stored = match input.name.split_once('.') {
                    Some((step, branch)) => format!("{}.{branch}", stored(step)),
                    None => stored(&input.name),
                };
            }
        }
    }

    /// As [`name_of`](Self::name_of), but the stored name.
    pub fn stored_name_of(&self, work: Work) -> &str {
        match work {
            Work::Source(source) | Work::Gathered(source) => &self.sources[source].identity.stored,
            _ => work.step().map_or("", |step| &self.steps[step].identity.stored),
        }
    }

    /// Of the source or step that the file calls `name`.
    pub fn stored_name(&self, name: &str) -> Option<&str> {
        self.identities().find(|(own, _)| *own == name).map(|(_, identity)| &*identity.stored)
    }

    /// What the file calls the source or step with this stored name.
    pub fn name_of_stored(&self, stored: &str) -> Option<&str> {
        self.identities().find(|(_, identity)| identity.stored == stored).map(|(name, _)| name)
    }

    /// What `other` calls one of this pipeline's parts, if it has it. Both have their stored names.
    pub fn counterpart<'a>(
        &self,
        (kind, name): (PartKind, &str),
        other: &'a Pipeline,
    ) -> Option<&'a str> {
        let name = match kind {
            PartKind::Sink => name,
            _ => other.name_of_stored(self.stored_name(name)?)?,
        };
        other.parts().find(|&it| it == (kind, name)).map(|(_, name)| name)
    }

    /// The names of the sources that are not in the `earlier` pipeline, and feed nothing that is.
    pub fn independent_sources(&self, earlier: &Pipeline) -> BTreeSet<String> {
        let was_there = |name: &str, identity: &Identity| {
            earlier.has_source_or_step(name)
                || identity.renamed_from.as_ref().is_some_and(|it| earlier.has_source_or_step(it))
        };
        let old_sinks =
            self.sinks.iter().filter(|it| earlier.sink_topics().any(|old| it.writes(old)));
        let old_steps = self.steps.iter().filter(|it| was_there(&it.name, &it.identity));
        let mut open: Vec<_> = old_sinks
            .flat_map(|it| &it.inputs)
            .chain(old_steps.flat_map(|it| it.inputs.iter().chain(&it.tables)))
            .collect();
        let new = self.sources.iter().filter(|it| !was_there(&it.name, &it.identity));
        let (mut names, mut seen): (BTreeSet<_>, _) =
            (new.map(|it| it.name.clone()).collect(), BTreeSet::new());
        while let Some(input) = open.pop() {
            match input.producer {
                Producer::Source(source) => drop(names.remove(&self.sources[source].name)),
                Producer::Step(step) if seen.insert(step) => open.extend(&self.steps[step].inputs),
                Producer::Step(_) => {}
            }
        }
        names
    }

    /// Of the sources with these names.
    pub fn read_anew(&mut self, names: &BTreeSet<String>) {
        self.sources.iter_mut().for_each(|it| it.identity.reads_anew = names.contains(&it.name));
    }

    /// With their names.
    pub fn identities(&self) -> impl Iterator<Item = (&str, &Identity)> {
        let sources = self.sources.iter();
        let steps = self.steps.iter().map(|step| (&*step.name, &step.identity));
        sources.map(|source| (&*source.name, &source.identity)).chain(steps)
    }

    /// Of its sources and steps.
    pub fn stored_names(&self) -> BTreeSet<String> {
        self.identities().map(|(_, it)| it.stored.clone()).collect()
    }

    /// The sources and stateful steps whose results reach a step as a table's rows, through
    /// transforms alone. Their names are stored, and no rename changes them: each has the join's side,
    /// the last branch on the way, and the topic or the stored name.
    pub fn table_feeds(&self, step: &Step) -> BTreeMap<String, Producer> {
        let mut feeds = BTreeMap::new();
        for (index, input) in step.inputs.iter().enumerate() {
            let side = if step.op() == Op::Join { index } else { 0 };
            let is_table = self.edge(input).kind == EdgeKind::Table;
            let mut open = Vec::from_iter(is_table.then_some((input, None)));
            let mut seen = BTreeSet::new();
            while let Some((input, branch)) = open.pop() {
                let branch = branch.or(input.name.split_once('.').map(|(_, branch)| branch));
                let origin = match input.producer {
                    Producer::Source(it) => format!("topic {}", self.sources[it].topic),
                    Producer::Step(it) if !self.steps[it].op().is_stateful() => {
                        let is_new = seen.insert((it, branch));
                        let inputs = self.steps[it].inputs.iter().filter(|_| is_new);
                        open.extend(inputs.map(|input| (input, branch)));
                        continue;
                    }
                    Producer::Step(it) => format!("step {}", self.steps[it].identity.stored),
                };
                feeds.insert(format!("{side}/{} {origin}", branch.unwrap_or("")), input.producer);
            }
        }
        feeds
    }

    /// Whether one of [`table_feeds`](Self::table_feeds) is a topic that this pipeline does not read.
    pub fn leaves_unread(&self, feed: &str) -> bool {
        let topic = feed.split_once(" topic ").map(|(_, topic)| topic);
        topic.is_some_and(|topic| self.sources.iter().all(|source| source.topic != topic))
    }

    pub fn joins_a_topic_to_itself(&self) -> bool {
        let provenances = self.provenances();
        let topics_of = |input: &Input| match input.producer {
            Producer::Source(source) => [self.sources[source].topic.clone()].into(),
            Producer::Step(step) => provenances[step].topics.clone(),
        };
        let mut joins = self.steps.iter().filter(|step| step.join().is_some());
        joins.any(|it| !topics_of(&it.inputs[0]).is_disjoint(&topics_of(&it.inputs[1])))
    }

    /// One for each step.
    pub fn provenances(&self) -> Vec<Provenance> {
        let (mut of_states, mut of_outputs) = (Vec::new(), Vec::<Provenance>::new());
        for step in &self.steps {
            let of_input = |input: &Input| match input.producer {
                Producer::Source(source) => of_source(&self.sources[source]),
                Producer::Step(step) => of_outputs[step].clone(),
            };
            let inputs: Vec<_> = step.inputs.iter().map(of_input).collect();
            let (mut state, mut output) = (merged(&inputs), merged(&inputs));
            let keyed_by = |way: String| -> Keying {
                state.topics.iter().map(|topic| (topic.clone(), [way.clone()].into())).collect()
            };
            match &step.group_by() {
                _ if step.rekeys() => output.keying = keyed_by("a step's logic".into()),
                Some(_) if step.op() == Op::Join => output.keying = inputs[0].keying.clone(),
                Some(path) => output.keying = keyed_by(serde_json::json!(path).to_string()),
                None => {}
            }
            // A stream's own keys mean nothing to a step that regroups it.
            if step.group_by().is_some() && step.takes[0].kind == EdgeKind::Stream {
                let table = inputs.get(1).filter(|_| step.op() == Op::Join);
                state.keying = table.map(|table| table.keying.clone()).unwrap_or_default();
            }
            // A record that waits for its answer goes on whatever its key.
            if step.op() == Op::Lookup {
                state.keying.clear();
            }
            output.follows_state |= step.holds_state();
            of_states.push(state);
            of_outputs.push(output);
        }
        of_states
    }
}

fn of_source(source: &Source) -> Provenance {
    let way = match (&source.key, source.encoding.key) {
        _ if source.gives.kind == EdgeKind::Global => return Provenance::default(),
        (Some(path), _) => serde_json::json!(path).to_string(),
        // Both give the key's bytes as they are.
        (None, Format::Text | Format::Bytes) => "their own keys".into(),
        (None, format) => format!("their own keys, read as {format}"),
    };
    let way = source.envelope.iter().fold(way, |way, it| format!("{way}, in {it}'s events"));
    let topic = source.topic.clone();
    let keying = [(topic.clone(), [way].into())].into();
    Provenance { topics: [topic].into(), keying, follows_state: false }
}

fn merged(inputs: &[Provenance]) -> Provenance {
    let mut all = Provenance::default();
    for input in inputs {
        all.topics.extend(input.topics.iter().cloned());
        all.follows_state |= input.follows_state;
        for (topic, ways) in &input.keying {
            all.keying.entry(topic.clone()).or_default().extend(ways.iter().cloned());
        }
    }
    all
}
