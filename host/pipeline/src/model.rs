//! A checked pipeline: every name resolves, defaults are filled in, and steps follow their inputs.

use crate::operation::{Emit, Join, JoinKind, Op, Operation};
use crate::words::words;
use crate::{
    Anchor, Config, Definition, KafkaProperty, PartKind, RegistrySettings, SavepointSettings,
    SchemaSettings, Service, SinkTime, SinkTopic, Start, StepId, TopicChoice, TopicSettings,
    WindowForm, WindowSpec,
};
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;
use wasmill_formats::{Encoding, Format, KeyPath, Keying, Partitioners, TimeField, Transcoders};

#[derive(Debug, Clone)]
pub struct Pipeline {
    pub name: String,
    /// Goes up each time that the job's state is replaced by a savepoint's. Like stored names, it is not the file's to say.
    pub edition: u32,
    /// By stored name: the parts whose state is in an earlier one, since they were out of the file at the time.
    pub earlier_editions: BTreeMap<String, u32>,
    pub guarantee: Guarantee,
    pub commit_interval: Duration,
    pub threads: Option<usize>,
    pub standbys: usize,
    /// Of all that decides what becomes of a record, apart from the steps' logic.
    pub flow_digest: String,
    pub memory: usize,
    pub kafka: Vec<KafkaProperty>,
    pub topics: TopicSettings,
    pub registry: Option<RegistrySettings>,
    pub savepoints: Option<SavepointSettings>,
    pub services: Vec<Service>,
    /// Of all but `[kafka]`, `[registry]`, `[savepoints]`, `[service]` and what a deploy can change.
    pub settings_digest: String,
    pub definition: Definition,
    pub input_order: InputOrder,
    pub sources: Vec<Source>,
    /// In file order, except that each comes after its inputs.
    pub steps: Vec<Step>,
    pub sinks: Vec<Sink>,
}

impl Pipeline {
    pub fn step_named(&self, name: &str) -> Result<usize, String> {
        let names: Vec<_> = self.steps.iter().map(|step| step.name.as_str()).collect();
        names.iter().position(|&step| step == name).ok_or_else(|| {
            let hint = match crate::nearest(name, &names) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("its steps are: {}", names.join(", ")),
            };
            format!("`{}` has no step `{name}`; {hint}", self.name)
        })
    }

    /// The sources, then the steps, then the sinks.
    pub fn parts(&self) -> impl Iterator<Item = (PartKind, &str)> {
        let sources = self.sources.iter().map(|it| (PartKind::Source, &*it.name));
        let steps = self.steps.iter().map(|it| (PartKind::Step, &*it.name));
        sources.chain(steps).chain(self.sinks.iter().map(|it| (PartKind::Sink, &*it.name)))
    }

    /// What a step does, in a few words.
    pub fn describe(&self, step: &Step) -> String {
        match &step.operation {
            Operation::Join(join) => format!("{} {} join", join.keeps, join.kind()),
            Operation::Lookup(it) => {
                format!("{} lookup in {}", it.keeps, self.services[it.service].name)
            }
            Operation::Process(_, Some(_)) => "ordered process".into(),
            other => other.op().to_string(),
        }
    }

    /// One that several sinks write comes several times.
    pub fn sink_topics(&self) -> impl Iterator<Item = &String> {
        self.sinks.iter().flat_map(Sink::topic_names)
    }

    /// Why lookups wait, with a remedy.
    pub fn service_troubles(&self) -> impl Iterator<Item = String> {
        self.services.iter().filter_map(|service| service.client.as_ref()?.trouble())
    }

    pub fn has_source_or_step(&self, name: &str) -> bool {
        self.parts().any(|(kind, own)| kind != PartKind::Sink && own == name)
    }

    pub fn edge(&self, input: &Input) -> Edge {
        match input.producer {
            Producer::Source(source) => self.sources[source].gives,
            Producer::Step(step) if self.steps[step].late_branch() == Some(input.branch) => {
                Edge { kind: EdgeKind::Stream, history: None, ..self.steps[step].takes[0] }
            }
            Producer::Step(step) => self.steps[step].gives,
        }
    }

    /// How far event time must move past a record for all the windows that it opened to close.
    pub fn horizon(&self) -> i64 {
        let span = |step: &Step| {
            let grace = step.join().as_ref().and_then(|join| join.grace());
            step.window().map_or(0, WindowSpec::span) + grace.unwrap_or(0) + step.clock_lag + 1
        };
        self.steps.iter().map(span).sum()
    }
}

/// What is known of the order in which records of different topics reach a task.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum InputOrder {
    /// On Kafka, any topic may yet get records from before those of another.
    #[default]
    Unknown,
    /// Files of values, merged by their timestamps.
    ByTime,
    /// A file of whole records. Its order is the one that counts, as in Kafka Streams' test driver.
    ByLine,
}

/// What is known of the records that pass from a source or step to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    pub kind: EdgeKind,
    /// If they have windows.
    pub window: Option<Anchor>,
    /// For a versioned table, how long old versions count.
    pub history: Option<i64>,
    /// Whether a tombstone's time is not event time, which a pointer takes from values.
    pub has_untimed_deletes: bool,
    /// Whether a stateful step made it. Its last update of a row then stands, whatever its time.
    pub is_derived: bool,
    /// Whether rows that come before the stream count from the beginning of time.
    pub is_preloaded: bool,
    /// Unknown after a plugin has changed keys.
    pub key_format: Option<Format>,
    /// Whether a pointer gave the keys, which then meet transcoded ones too.
    pub key_is_field: bool,
}

#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub identity: Identity,
    /// It may be an [alias](crate::alias).
    pub topic: String,
    pub encoding: Encoding,
    /// The key's and the value's.
    pub schemas: [Option<SchemaSettings>; 2],
    /// Those with a schema are missing until it has been loaded.
    pub transcoders: Transcoders,
    pub envelope: Option<SourceEnvelope>,
    pub key: Option<KeyPath>,
    pub keying: Keying,
    pub timestamp: Option<TimeField>,
    pub gives: Edge,
    pub max_future: Duration,
    pub idle: Option<Duration>,
    pub quiet: Patience,
    pub repartition: bool,
    /// The partitioners that may have placed its keys. Only a run on files rules any out beforehand.
    pub fits: Partitioners,
    pub start: Start,
    pub on_error: OnError,
}

/// How long a clock waits for an input that is silent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Patience {
    pub millis: i64,
    /// Whether the author chose it. It then also holds while all inputs are silent.
    pub is_written: bool,
    /// Whether any result waits for the clock. If none does, patience costs only disk space.
    pub delays_results: bool,
}

impl Default for Patience {
    fn default() -> Patience {
        Patience { millis: 10_000, is_written: false, delays_results: true }
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    pub identity: Identity,
    pub operation: Operation,
    pub inputs: Vec<Input>,
    /// The global sources that its plugin may read.
    pub tables: Vec<Input>,
    pub logic: LogicSource,
    /// Where the file names the logic, for errors found when it is loaded.
    pub logic_span: Range<usize>,
    pub config: crate::Config,
    /// Those of all steps, since one's output is another's input.
    pub variables: crate::Variables,
    pub config_span: Option<Range<usize>>,
    /// Branch 0 is the main output; these are branches 1 and up.
    pub outputs: Vec<String>,
    /// A join's left and right. For other steps, both are the merged input.
    pub takes: [Edge; 2],
    pub gives: Edge,
    pub keying: Keying,
    /// Whether it joins or merges keys that a pointer gave with those of `key_format = "json"`.
    pub mixes_keys: bool,
    /// Whether it gives a table's updates without their deletes, and with no `kind` written.
    pub drops_deletes: bool,
    /// Whether the file says how long its state is kept: by a `retain`, a `history` or a `ttl`.
    pub has_written_retention: bool,
    /// How far its clock runs behind its input's, because it is `ordered` or its `grace` has been changed.
    /// See [`Step::keep_stored_grace`].
    pub clock_lag: i64,
    pub partitions: Option<u32>,
    /// How many its state has, while that is not what the file comes to. See [`Pipeline::keep_stored_partitions`].
    pub stored_partitions: Option<u32>,
    pub limits: Limits,
    pub on_error: OnError,
}

impl Step {
    pub fn id(&self) -> StepId {
        StepId::of(&self.identity.stored, &self.op().to_string())
    }

    /// The one that carries its late records, which is the last of its `outputs`.
    pub fn late_branch(&self) -> Option<u8> {
        let has_one = self.op() == Op::Join
            || self.window().is_some()
            || self.operation.time_order().is_some();
        u8::try_from(self.outputs.len()).ok().filter(|&last| has_one && last > 0)
    }

    /// Whether all of a key's rows must meet in one partition of its store.
    pub fn is_keyed(&self) -> bool {
        self.op().is_stateful() && self.join().is_none_or(|it| it.kind() != JoinKind::StreamGlobal)
    }

    /// Whether its logic is given a record's own key beside that of its group.
    pub fn regroups(&self) -> bool {
        self.op() == Op::Aggregate && self.group_by().is_some()
    }

    /// Whether it looks a stream up in a partitioned table.
    pub fn is_table_join(&self) -> bool {
        self.join().is_some_and(|join| join.kind() == JoinKind::StreamTable)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    /// As the file writes it.
    pub name: String,
    /// The same, with its producer's stored name.
    pub stored: String,
    pub producer: Producer,
    pub branch: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Producer {
    Source(usize),
    Step(usize),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LogicSource {
    Builtin(String),
    /// A component or a source folder.
    Plugin(PathBuf),
}

#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    pub memory: usize,
    pub time: Duration,
}

words!(EdgeKind { Stream = "stream", Table = "table", Global = "global" });
words!(SourceEnvelope { Debezium = "debezium" });
words!(#[derive(Default)] Guarantee {
    #[default] ExactlyOnce = "exactly-once", AtLeastOnce = "at-least-once"
});
words!(#[derive(Default)] OnError {
    #[default] Pause = "pause", Skip = "skip", DeadLetter = "dead-letter"
});

/// Short for the same of its [`Operation`].
impl Step {
    #[inline]
    pub fn op(&self) -> Op {
        self.operation.op()
    }

    #[inline]
    pub fn join(&self) -> Option<&Join> {
        self.operation.join()
    }

    #[inline]
    pub fn window(&self) -> Option<WindowSpec> {
        self.operation.window()
    }

    #[inline]
    pub fn ttl(&self) -> Option<i64> {
        self.operation.ttl()
    }

    #[inline]
    pub fn group_by(&self) -> Option<&KeyPath> {
        self.operation.group_by()
    }

    #[inline]
    pub fn emit(&self) -> Emit {
        self.operation.emit()
    }

    #[inline]
    pub fn rekeys(&self) -> bool {
        self.operation.rewrites().keys
    }

    #[inline]
    pub fn retimes(&self) -> bool {
        self.operation.rewrites().times
    }
}

impl Step {
    /// What its logic is given. A deployed config may name only the variables that the file's does,
    /// or whoever may deploy could read the host's whole environment.
    pub fn expand(&self, config: &Config) -> Result<Value, String> {
        match config.names().difference(&self.config.names()).next() {
            Some(name) => Err(format!(
                "it names `${{{name}}}`, and the config of step `{}` in this host's pipeline file \
                 does not. Name it there and restart the hosts with it set, or write `$${{` for a \
                 literal `${{`",
                self.name
            )),
            None => config.expand(&|name| self.variables.get(name)),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Identity {
    /// What its topics, stores, versions and dead letters go by. It is the name in the file, until
    /// [`Pipeline::set_stored_names`] has said what the job remembers.
    pub stored: String,
    pub renamed_from: Option<String>,
    /// Whether, if it is new to the job, it is meant to start with nothing.
    pub is_fresh: bool,
    /// A new source's: it begins at its `start` even if the job has offsets for its topic. An edit decides that.
    pub reads_anew: bool,
}

#[derive(Debug, Clone)]
pub struct Sink {
    pub name: String,
    /// Just one, unless it has a `choice`.
    pub topics: Vec<SinkTopic>,
    pub choice: Option<TopicChoice>,
    pub inputs: Vec<Input>,
    pub encoding: Encoding,
    pub window: WindowForm,
    pub timestamp: SinkTime,
}

impl Sink {
    pub fn topic_names(&self) -> impl Iterator<Item = &String> {
        self.topics.iter().map(|topic| &topic.name)
    }

    pub fn writes(&self, topic: &str) -> bool {
        self.topic_names().any(|own| own == topic)
    }
}
