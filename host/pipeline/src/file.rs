//! The pipeline file as written, with the place of everything that a check may point at.

use crate::values::{Length, Names, OrFile, Shift, Size, Span};
use crate::{
    Body, EdgeKind, Emit, Guarantee, JoinType, OnError, OnLate, Op, Secret, Start, TopicBy,
    WindowForm, described,
};
use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use toml::Spanned;
use wasmill_formats::{Format, KeyPath, Pointer, TimeUnit};

pub(crate) type Setting<T> = Option<Spanned<T>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    /// The consumer group, and the prefix of every internal topic.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// By default exactly-once.
    #[serde(default)]
    pub guarantee: Guarantee,
    /// How often output becomes visible. By default 100ms.
    #[schemars(with = "Option<Span>")]
    pub commit_interval: Setting<Span>,
    /// Worker threads. By default one for each core.
    #[schemars(with = "Option<usize>")]
    pub threads: Setting<usize>,
    /// How many other hosts follow each task's state.
    #[schemars(with = "Option<usize>")]
    pub standbys: Setting<usize>,
    /// For caches, buffers and RocksDB together. By default 512MiB.
    #[schemars(with = "Option<Size>")]
    pub memory: Setting<Size>,
    /// librdkafka properties.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Value>")]
    pub kafka: Tables<toml::Value>,
    /// The schema registry.
    #[schemars(with = "Option<RegistryTable>")]
    pub registry: Setting<RegistryTable>,
    /// For internal topics: create, replication_factor, and any of Kafka's topic settings.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Value>")]
    pub topics: Tables<toml::Value>,
    /// Takes savepoints on a schedule.
    pub savepoints: Option<SavepointsTable>,
    /// HTTP services that lookups may call, by name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, ServiceTable>")]
    pub service: Tables<ServiceTable>,
    /// Topics to read, by name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, SourceTable>")]
    pub source: Tables<SourceTable>,
    /// Logic to run, by name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, StepTable>")]
    pub step: Tables<StepTable>,
    /// Topics to write, by name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, SinkTable>")]
    pub sink: Tables<SinkTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `url`, `every` and `keep`")]
pub(crate) struct SavepointsTable {
    /// A folder that all hosts share, or s3://BUCKET/PATH.
    #[schemars(with = "String")]
    pub url: Spanned<String>,
    /// By default 1h.
    #[schemars(with = "Option<Span>")]
    pub every: Setting<Span>,
    /// How many of the newest stay. By default 24.
    #[schemars(with = "Option<usize>")]
    pub keep: Setting<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as [source.payments]")]
pub(crate) struct SourceTable {
    /// The name that it had, whose offsets it goes on with.
    #[schemars(with = "Option<String>")]
    pub renamed_from: Setting<String>,
    /// That it is meant to start with nothing, if it is new to the job.
    #[serde(default)]
    pub fresh: bool,
    /// By default the source's name.
    #[schemars(with = "Option<String>")]
    pub topic: Setting<String>,
    /// By default json.
    pub format: Option<Format>,
    /// By default text.
    pub key_format: Option<Format>,
    /// For avro, protobuf or json-schema: a schema file, or a table with more.
    #[schemars(with = "Option<SchemaSetting>")]
    pub schema: Setting<OrFile<SchemaTable>>,
    /// The same for keys.
    #[schemars(with = "Option<SchemaSetting>")]
    pub key_schema: Setting<OrFile<SchemaTable>>,
    /// For a topic of change events, which become rows and deletes.
    #[schemars(with = "Option<crate::SourceEnvelope>")]
    pub envelope: Setting<crate::SourceEnvelope>,
    /// Where in the value the key is, in place of the record's own.
    #[schemars(with = "Option<described::Pointer>")]
    pub key: Setting<Pointer>,
    /// Where in the value the event time is, in place of the record's own.
    #[schemars(with = "Option<described::Pointer>")]
    pub timestamp: Setting<Pointer>,
    /// By default ms.
    #[schemars(with = "Option<TimeUnit>")]
    pub timestamp_unit: Setting<TimeUnit>,
    /// A strptime pattern, such as "%d/%m/%Y %H:%M".
    #[schemars(with = "Option<String>")]
    pub timestamp_format: Setting<String>,
    /// For times with no offset. By default UTC.
    #[schemars(with = "Option<String>")]
    pub timezone: Setting<String>,
    /// A record further ahead of the clock is bad. By default 10m.
    pub max_future: Option<Span>,
    /// By default stream.
    #[schemars(with = "Option<EdgeKind>")]
    pub kind: Setting<EdgeKind>,
    /// How long a table keeps old versions.
    #[schemars(with = "Option<Span>")]
    pub history: Setting<Span>,
    /// After this long with nothing to read, event time follows the clock.
    #[schemars(with = "Option<Span>")]
    pub idle: Setting<Span>,
    /// How long clocks wait for a silent partition. By default 10s.
    pub quiet: Option<Span>,
    /// For a table that is a dump: its rows count from the beginning of time.
    #[schemars(with = "Option<bool>")]
    pub preload: Setting<bool>,
    /// Repartitions it from the start, without waiting for a key that is out of place.
    #[serde(default)]
    pub repartition: bool,
    /// Where a first run begins.
    #[serde(default)]
    pub start: Start,
    /// What becomes of a bad record. By default pause.
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as [step.totals]")]
pub(crate) struct StepTable {
    /// The name that it had, whose state it goes on with.
    #[schemars(with = "Option<String>")]
    pub renamed_from: Setting<String>,
    /// That it is meant to start with nothing, if it is new to the job.
    #[serde(default)]
    pub fresh: bool,
    /// What kind of logic it runs.
    #[schemars(with = "Op")]
    pub op: Spanned<Op>,
    /// A source, a step or step.branch, or a list of these.
    #[schemars(with = "Option<Names>")]
    pub input: Setting<Names>,
    /// A join's left input.
    #[schemars(with = "Option<String>")]
    pub left: Setting<String>,
    /// A join's right input.
    #[schemars(with = "Option<String>")]
    pub right: Setting<String>,
    /// By default inner for a join, and left for a lookup.
    #[serde(rename = "type")]
    #[schemars(with = "Option<JoinType>")]
    pub join_type: Setting<JoinType>,
    /// What in the left value a join looks up by.
    #[schemars(with = "Option<described::KeyPath>")]
    pub on: Setting<KeyPath>,
    /// How long a stream waits for a versioned table, or an ordered process for earlier records.
    #[schemars(with = "Option<Span>")]
    pub grace: Setting<Span>,
    /// How far out of order a stream may be that is looked up in a step's table.
    #[schemars(with = "Option<Span>")]
    pub history: Setting<Span>,
    /// For an aggregate, or a join of streams.
    #[schemars(with = "Option<WindowTable>")]
    pub window: Setting<WindowTable>,
    /// How long an untouched key is kept.
    #[schemars(with = "Option<Span>")]
    pub ttl: Setting<Span>,
    /// Whether a process gets each key's records in event-time order, or a lookup makes a key's calls one after another.
    #[schemars(with = "Option<bool>")]
    pub ordered: Setting<bool>,
    /// The global tables that its plugin may read.
    #[schemars(with = "Option<Names>")]
    pub tables: Setting<Names>,
    /// The [service.NAME] that a lookup calls.
    #[schemars(with = "Option<String>")]
    pub service: Setting<String>,
    /// What follows the service's URL, with {/pointer} for a field and {key} for the record's key.
    #[schemars(with = "Option<String>")]
    pub path: Setting<String>,
    /// More headers for each call, with fields as in `path`.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub headers: Setting<BTreeMap<String, String>>,
    /// What a lookup posts: a pointer, or a table of them by name. Without it, a call is a GET.
    #[schemars(with = "Option<Body>")]
    pub body: Setting<Body>,
    /// How long a lookup uses an answer again. By default it does not.
    #[schemars(with = "Option<Span>")]
    pub cache: Setting<Span>,
    /// Has a lookup make no calls. Every record then goes on without an answer.
    #[schemars(with = "Option<bool>")]
    pub bypass: Setting<bool>,
    /// A component or a source folder, relative to this file.
    #[schemars(with = "Option<String>")]
    pub plugin: Setting<String>,
    /// The name of a built-in.
    #[schemars(with = "Option<String>")]
    pub builtin: Setting<String>,
    /// Given to the logic as JSON.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub config: Setting<toml::Table>,
    /// Branch names.
    #[schemars(with = "Option<Vec<String>>")]
    pub outputs: Setting<Vec<String>>,
    /// Whether the logic changes keys.
    #[schemars(with = "Option<bool>")]
    pub rekeys: Setting<bool>,
    /// Whether the logic sets earlier timestamps.
    #[schemars(with = "Option<bool>")]
    pub retimes: Setting<bool>,
    /// Converts the output.
    #[schemars(with = "Option<EdgeKind>")]
    pub kind: Setting<EdgeKind>,
    /// What to group by, in place of the key.
    #[schemars(with = "Option<described::KeyPath>")]
    pub group_by: Setting<KeyPath>,
    /// Into how many parts its state and its work are divided. By default as many as its input.
    #[schemars(with = "Option<u32>")]
    pub partitions: Setting<u32>,
    /// When an aggregate gives results. By default update.
    #[schemars(with = "Option<Emit>")]
    pub emit: Setting<Emit>,
    /// What becomes of a late record. By default dead-letter.
    #[schemars(with = "Option<OnLate>")]
    pub on_late: Setting<OnLate>,
    /// For each plugin instance and call.
    #[serde(default)]
    pub limits: LimitsTable,
    /// What becomes of a bad record. By default pause.
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "{ type = \"tumbling\", size = \"1m\" }")]
pub(crate) struct WindowTable {
    #[serde(rename = "type")]
    pub window_type: Option<WindowType>,
    pub size: Option<Length>,
    pub advance: Option<Length>,
    /// The zone by whose clocks tumbling and hopping windows go, such as Europe/Berlin.
    #[schemars(with = "Option<String>")]
    pub timezone: Setting<String>,
    /// How far after the full hour, midnight, Monday or the first of the month they start.
    pub offset: Option<Shift>,
    pub gap: Option<Span>,
    pub before: Option<Span>,
    pub after: Option<Span>,
    pub within: Option<Span>,
    pub grace: Option<Span>,
    pub retain: Option<Span>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WindowType {
    Tumbling,
    Hopping,
    Sliding,
    Session,
    Input,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "{ memory = \"64MiB\", time = \"1s\" }")]
pub(crate) struct LimitsTable {
    #[schemars(with = "Option<Size>")]
    pub memory: Setting<Size>,
    #[schemars(with = "Option<Span>")]
    pub time: Setting<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as [sink.totals]")]
pub(crate) struct SinkTable {
    /// A source, a step or step.branch, or a list of these.
    #[schemars(with = "Names")]
    pub input: Spanned<Names>,
    /// By default the sink's name. Beside `topics`, it takes the records that name none of those.
    #[schemars(with = "Option<String>")]
    pub topic: Setting<String>,
    /// Those that a record may choose: a list, or a table of them by what the record says.
    #[schemars(with = "Option<Topics>")]
    pub topics: Setting<Topics>,
    /// Where a record says which of `topics` it goes to: a pointer, or { header = "NAME" }.
    #[schemars(with = "Option<TopicBy>")]
    pub topic_by: Setting<TopicBy>,
    /// By default json.
    pub format: Option<Format>,
    /// By default text.
    pub key_format: Option<Format>,
    /// For avro, protobuf or json-schema: a schema file, or a table with more.
    #[schemars(with = "Option<SchemaSetting>")]
    pub schema: Setting<OrFile<SchemaTable>>,
    /// The same for keys.
    #[schemars(with = "Option<SchemaSetting>")]
    pub key_schema: Setting<OrFile<SchemaTable>>,
    /// Where a window's bounds go. By default value.
    #[schemars(with = "Option<WindowForm>")]
    pub window: Setting<WindowForm>,
    /// What its records are stamped with. By default event.
    #[serde(default)]
    pub timestamp: crate::SinkTime,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write a list of topics, or a table such as { de = \"orders-de\" }")]
pub(crate) enum Topics {
    List(Vec<String>),
    ByWord(BTreeMap<String, String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub(crate) struct RegistryTable {
    /// One or several, with commas between them.
    pub url: String,
    #[schemars(with = "Option<String>")]
    pub username: Option<Secret>,
    #[schemars(with = "Option<String>")]
    pub password: Option<Secret>,
    /// A bearer token.
    #[schemars(with = "Option<String>")]
    pub token: Option<Secret>,
    /// Where to get bearer tokens, which are renewed.
    pub oauth: Option<OauthTable>,
    /// More headers for each request.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub headers: Option<BTreeMap<String, Secret>>,
    /// A PEM file of the authorities to trust. By default the system's.
    pub ca: Option<PathBuf>,
    /// A PEM file of this client's certificate.
    pub certificate: Option<PathBuf>,
    /// A PEM file of its key, in PKCS #8.
    pub key: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as [service.scores], with a `url`")]
pub(crate) struct ServiceTable {
    /// What every call's URL begins with.
    #[schemars(with = "String")]
    pub url: Spanned<String>,
    #[schemars(with = "Option<String>")]
    pub username: Option<Secret>,
    #[schemars(with = "Option<String>")]
    pub password: Option<Secret>,
    /// A bearer token.
    #[schemars(with = "Option<String>")]
    pub token: Option<Secret>,
    /// Where to get bearer tokens, which are renewed.
    pub oauth: Option<OauthTable>,
    /// More headers for each call.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub headers: Option<BTreeMap<String, Secret>>,
    /// A PEM file of the authorities to trust. By default the system's.
    pub ca: Option<PathBuf>,
    /// A PEM file of this client's certificate.
    pub certificate: Option<PathBuf>,
    /// A PEM file of its key, in PKCS #8.
    pub key: Option<PathBuf>,
    /// For one try of a call. By default 10s.
    #[schemars(with = "Option<Span>")]
    pub timeout: Setting<Span>,
    /// How many calls a host has open at once. By default 128.
    #[schemars(with = "Option<usize>")]
    pub concurrency: Setting<usize>,
    /// How many calls a host makes in a second. By default there is no limit.
    #[schemars(with = "Option<f64>")]
    pub rate: Setting<f64>,
    /// The statuses that make a record bad. By default 400, 413, 414 and 422.
    #[schemars(with = "Option<Vec<u16>>")]
    pub bad_statuses: Setting<Vec<u16>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub(crate) struct OauthTable {
    /// The token endpoint, or file:// and the path of a file that something else keeps fresh.
    pub url: String,
    pub client_id: Option<String>,
    #[schemars(with = "Option<String>")]
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SchemaTable {
    /// An .avsc, .proto or .json file.
    pub file: Option<PathBuf>,
    /// Which Protobuf message. By default the first.
    pub message: Option<String>,
    /// The subject in the registry, as `:.CONTEXT:NAME` if it is in a context. By default TOPIC-value or TOPIC-key.
    pub subject: Option<String>,
    /// The id that a sink writes, which is then not registered.
    pub id: Option<u32>,
    /// Whether records begin with Confluent's header. By default true.
    pub framed: Option<bool>,
}

impl From<PathBuf> for SchemaTable {
    fn from(file: PathBuf) -> SchemaTable {
        SchemaTable { file: Some(file), ..SchemaTable::default() }
    }
}

/// Named entries in file order.
pub(crate) struct Tables<T>(pub Vec<(Spanned<String>, T)>);

impl<T> Default for Tables<T> {
    fn default() -> Self {
        Tables(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Tables<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Tables::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Tables<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("named tables, each under a heading such as [source.payments]")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub(crate) enum SchemaSetting {
    File(String),
    Table(SchemaTable),
}
