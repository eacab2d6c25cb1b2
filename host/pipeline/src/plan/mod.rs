//! How a pipeline runs: cut into stages at its repartition topics, with a store for each source
//! and stateful step. Topics and stores go by sources' and steps' stored names, never by position, so
//! editing one part of a pipeline leaves the others' state where it is.

mod clocks;
mod home;
mod joins;
mod lookups;
mod names;
mod placing;
mod planner;
mod rescaling;
mod sorters;
mod stages;
mod tables;

pub use home::{Home, Homes};
pub use lookups::{Inflow, Leg, Lookup, Wait};
pub use names::{TopicName, owner_of};
pub use sorters::{Sorter, Sorting};

use crate::words::words;
use crate::{EdgeKind, Patience, Pipeline, StageId};
use wasmill_formats::Partitioners;

#[derive(Debug, Clone)]
pub struct PhysicalPlan {
    pub topics: Vec<Topic>,
    /// Within a stage, each comes before those that it feeds.
    pub stores: Vec<Store>,
    pub stages: Vec<Stage>,
    /// One for each of the pipeline's sources.
    pub source_topics: Vec<TopicId>,
    /// For each sink, those of its topics.
    pub sink_topics: Vec<Vec<TopicId>>,
    pub dead_letters: Option<TopicId>,
    pub lookups: Vec<Lookup>,
    /// Each comes after those that feed it.
    pub sorters: Vec<Sorter>,
    /// What it was planned with, and what that has led to.
    pub homes: Homes,
    /// For each source, what all of its keys must fit. Empty if nothing relies on their partitions.
    pub source_fits: Vec<Partitioners>,
    is_single: bool,
}

/// An index into [`PhysicalPlan::topics`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub u32);

#[derive(Debug, Clone)]
pub struct Topic {
    pub name: String,
    pub role: TopicRole,
    pub partitions: u32,
}

words!(TopicRole {
    Source = "source", Sink = "sink", Changelog = "changelog", Repartition = "repartition",
    DeadLetters = "dead-letters", Control = "control"
});

impl TopicRole {
    pub fn is_internal(self) -> bool {
        !matches!(self, TopicRole::Source | TopicRole::Sink)
    }

    pub fn is_compacted(self) -> bool {
        matches!(self, TopicRole::Changelog | TopicRole::Control)
    }

    pub(crate) fn is_reserved(pipeline: &str, topic: &str) -> bool {
        let rest = topic.strip_prefix(pipeline).filter(|rest| rest.starts_with('-'));
        rest.is_some_and(|rest| {
            let is_for_a_part = |suffix| rest[1..].ends_with(suffix);
            ["-control", "-dead-letters"].contains(&rest)
                || is_for_a_part("-changelog")
                || is_for_a_part("-repartition")
        })
    }
}

/// The state of one source or step. A source's holds its offsets.
#[derive(Debug, Clone)]
pub struct Store {
    pub name: String,
    pub changelog: TopicId,
    /// What must stay the same for the stored entries to keep their meaning.
    pub shape: Shape,
    /// If it is kept by key, in several partitions.
    pub home: Option<Home>,
    /// Those whose keys reach it in the partitions that they were written to.
    pub sources_in_place: Vec<usize>,
}

pub type Shape = std::collections::BTreeMap<String, String>;

/// Nodes that hand records to each other in memory. A task is one partition of a stage.
#[derive(Debug, Clone)]
pub struct Stage {
    pub id: StageId,
    /// That of its first source or step. Two stages may share it.
    pub name: String,
    pub partitions: u32,
    /// Each comes after its inputs.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub work: Work,
    /// The topic that it reads, if it has no `inputs`.
    pub topic: Option<TopicId>,
    /// Where it keeps its state, or its offset in `topic`: an index into [`PhysicalPlan::stores`].
    pub store: Option<usize>,
    pub inputs: Vec<Port>,
    pub exits: Vec<Exit>,
    /// Whether its input comes in the order of the sources' records, so that the timestamps that
    /// it sees can be its clock. Otherwise it goes by the clock that its input carries.
    pub is_self_timed: bool,
    /// Whether it, or anything after it, needs event time.
    pub keeps_time: bool,
    /// The sources whose lowest clock, over all partitions, limits what it may expire. They are those
    /// that it reads in place and goes by, unless it emits on a close or its retention is written.
    pub floor_sources: Vec<usize>,
    /// How long its clock waits for a silent input.
    pub patience: Patience,
    /// If it is a [`Sorter`].
    pub sorting: Option<Sorting>,
    /// Whether it makes or passes on revisions of a table's past, which only a lookup takes.
    pub gives_past_rows: bool,
    /// For a repartition topic's reader: it brings together a table's rows from several
    /// partitions, of which the newest stands. This is the step's side that they are for.
    pub keeps_newest_for: Option<u8>,
    /// For such a reader: whether its rows are sorted before they are taken.
    pub feeds_sorter: bool,
    /// By side: whether it takes a table from the partitions that it was written to, which may yet
    /// turn out to need bringing together.
    pub takes_in_place: [bool; 2],
}

impl Node {
    /// Whether each row goes on as it came, if not at once.
    fn remembers_no_rows(&self) -> bool {
        self.store.is_none() || self.sorting == Some(Sorting::ByAnswer)
    }
}

/// The numbers index the pipeline's sources and steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Source(usize),
    /// Reads a source's records once each Kafka key's are in one partition.
    Gathered(usize),
    /// Gives records the key that the step groups them by.
    Regroup(usize),
    /// Passes a step's input to a repartition topic as it is.
    Forward(usize),
    /// Reads one of the step's repartition topics.
    Repartitioned(usize),
    /// The right side of a foreign-key join, which answers the left side's lookups.
    Answer(usize),
    Step(usize),
}

impl Work {
    pub fn source(self) -> Option<usize> {
        match self {
            Work::Source(source) | Work::Gathered(source) => Some(source),
            _ => None,
        }
    }

    pub fn step(self) -> Option<usize> {
        match self {
            Work::Source(_) | Work::Gathered(_) => None,
            Work::Regroup(step)
            | Work::Forward(step)
            | Work::Repartitioned(step)
            | Work::Answer(step)
            | Work::Step(step) => Some(step),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Port {
    pub node: usize,
    pub branch: u8,
}

/// Where a node's branch leaves the stage.
#[derive(Debug, Clone, Copy)]
pub struct Exit {
    pub branch: u8,
    /// A sink's first, if it has several.
    pub topic: TopicId,
    pub to: Destination,
    /// Of the store that a repartition topic leads to.
    pub home: Home,
}

#[derive(Debug, Clone, Copy)]
pub enum Destination {
    Sink(usize),
    Repartition(usize),
    /// The repartition topic of this source; see [`Work::Gathered`].
    Gathering(usize),
}

impl Exit {
    pub fn repartitions(&self) -> bool {
        !matches!(self.to, Destination::Sink(_))
    }
}

/// The partition counts of the topics that a pipeline names.
pub enum Partitioning<'a> {
    Counts(&'a dyn Fn(&str) -> u32),
    /// Every topic has one partition for good, so nothing needs repartitioning.
    Single,
}

impl PhysicalPlan {
    pub fn new(pipeline: &Pipeline, partitioning: Partitioning) -> PhysicalPlan {
        planner::plan(pipeline, partitioning, Homes::default())
    }

    pub fn topic(&self, id: TopicId) -> &Topic {
        &self.topics[id.0 as usize]
    }

    pub fn topic_ids(&self) -> impl Iterator<Item = TopicId> + use<> {
        (0..self.topics.len() as u32).map(TopicId)
    }

    pub fn store_partitions(&self, store: usize) -> u32 {
        self.topic(self.stores[store].changelog).partitions
    }

    /// The stores that a task has a partition of. Merged inputs may differ in partition count.
    pub fn stores_of(&self, stage: usize, partition: u32) -> Vec<usize> {
        let mut stores: Vec<_> = (self.stages[stage].nodes.iter())
            .filter_map(|node| node.store.filter(|&store| partition < self.store_partitions(store)))
            .collect();
        stores.sort_unstable();
        stores.dedup();
        stores
    }

    /// The topics that a task reads a partition of.
    pub fn inputs_of(&self, stage: usize, partition: u32) -> impl Iterator<Item = TopicId> {
        (self.stages[stage].nodes.iter())
            .filter_map(move |node| node.topic.filter(|&id| partition < self.topic(id).partitions))
    }

    /// The stage that writes a repartition topic.
    pub fn writer_of(&self, topic: TopicId) -> Option<usize> {
        let writes = |node: &Node| node.exits.iter().any(|exit| exit.topic == topic);
        self.stages.iter().position(|stage| stage.nodes.iter().any(writes))
    }

    /// Every topic whose records can end up in this one, each after those that feed it.
    pub fn upstream_of(&self, topic: TopicId) -> Vec<TopicId> {
        let (mut pending, mut found) = (vec![topic], std::collections::BTreeSet::new());
        while let Some(topic) = pending.pop() {
            let nodes =
                self.writer_of(topic).into_iter().flat_map(|writer| &self.stages[writer].nodes);
            pending
                .extend(nodes.filter_map(|node| node.topic).filter(|&topic| found.insert(topic)));
        }
        // The planner adds a topic after all that feed it.
        found.into_iter().collect()
    }

    /// Whether anything that the stage sends can end up in this topic.
    pub fn leads_to(&self, stage: usize, topic: TopicId) -> bool {
        let upstream = self.upstream_of(topic);
        self.stages[stage]
            .nodes
            .iter()
            .filter_map(|node| node.topic)
            .any(|own| upstream.contains(&own))
    }

    /// Whether a later stage that goes by this one's clock may have timers set.
    pub fn feeds_timers(&self, pipeline: &Pipeline, stage: usize) -> bool {
        let is_process = |node: &Node| matches!(node.work, Work::Step(step) if pipeline.steps[step].op() == crate::Op::Process);
        let with_timers = self.stages.iter().filter(|later| later.nodes.iter().any(is_process));
        with_timers
            .flat_map(|later| &later.nodes)
            .filter_map(|node| node.topic)
            .any(|topic| self.leads_to(stage, topic))
    }

    /// Whether a later stage goes by this one's clock.
    pub fn sends_time(&self, stage: usize) -> bool {
        let mut nodes = self.stages[stage].nodes.iter();
        nodes.any(|node| node.keeps_time && node.exits.iter().any(Exit::repartitions))
    }

    /// The stage whose tasks have this store.
    pub fn stage_of(&self, store: usize) -> Option<usize> {
        self.stages.iter().position(|stage| stage.nodes.iter().any(|it| it.store == Some(store)))
    }

    /// The stage that runs a step's logic, and the step's node in it.
    pub fn locate(&self, step: usize) -> Option<(usize, &Node)> {
        self.stages.iter().enumerate().find_map(|(index, stage)| {
            let node = stage.nodes.iter().find(|node| node.work == Work::Step(step));
            Some((index, node?))
        })
    }
}

impl Pipeline {
    /// How many of a node's first branches give a table. Late records are a stream.
    #[inline]
    pub fn table_branches(&self, work: Work) -> usize {
        let (gives, branches) = match work {
            Work::Source(source) | Work::Gathered(source) => (&self.sources[source].gives, 1),
            Work::Step(step) => {
                let step = &self.steps[step];
                (&step.gives, step.late_branch().map_or(1 + step.outputs.len(), usize::from))
            }
            _ => return 0,
        };
        if gives.kind == EdgeKind::Table { branches } else { 0 }
    }

    /// The source or step that a node works for.
    pub fn name_of(&self, work: Work) -> &str {
        match work {
            Work::Source(source) | Work::Gathered(source) => &self.sources[source].name,
            Work::Regroup(step)
            | Work::Forward(step)
            | Work::Repartitioned(step)
            | Work::Answer(step)
            | Work::Step(step) => &self.steps[step].name,
        }
    }
}

/// The entry of a store's shape which says that its keys are spelled by value.
pub(crate) const MARK: &str = "JSON keys";
