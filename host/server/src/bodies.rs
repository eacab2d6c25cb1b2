//! The bodies of requests and answers that are the API's own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// What is left out stays as it is.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeployRequest {
    pub component: Option<Upload>,
    pub builtin: Option<String>,
    pub config: Option<serde_json::Value>,
    /// Whether `${NAME}` and `$${` in the config are read as in a pipeline file. By default they are
    /// if it names one of the variables in that step's config in the host's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expand: Option<bool>,
    #[serde(default)]
    pub shadow: bool,
    pub probation_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PromoteRequest {
    /// The shadow's id in the status. It is refused if another has taken its place.
    pub shadow: Option<String>,
    pub probation_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkipRequest {
    pub partition: u32,
    /// The record's. It is refused if the task is paused on another.
    pub offset: Option<i64>,
    /// The same for the `id` of the task's error, which also tells apart records that share an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default)]
    pub dead_letter: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub name: String,
    pub base64: String,
}

impl Upload {
    pub fn new(name: String, bytes: &[u8]) -> Upload {
        Upload { name, base64: BASE64_STANDARD.encode(bytes) }
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowsRequest {
    /// Which sort of state. By default it is the first of the step's `state` in the topology.
    pub state: Option<wasmill_engine::View>,
    /// Only this one of a plugin's cells.
    pub cell: Option<String>,
    /// One key. Give at most one of this, a prefix and a range.
    pub key: Option<String>,
    /// Only keys that begin with this.
    pub prefix: Option<String>,
    /// Only keys from this one on, in byte order.
    pub from_key: Option<String>,
    /// Only keys up to and including this one.
    pub to_key: Option<String>,
    /// Whether those four are in base64.
    #[serde(default)]
    pub base64: bool,
    /// Lets standbys answer.
    #[serde(default)]
    pub standby: bool,
    /// Rows in a page: at most 1,000.
    pub limit: Option<usize>,
    /// Only windows that start at or after this, or records and timers from this time on, in epoch milliseconds.
    pub from: Option<i64>,
    /// Only windows that start at or before this.
    pub to: Option<i64>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RowsPage {
    #[schemars(with = "Vec<Row>")]
    pub rows: Vec<Box<RawValue>>,
    pub next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staleness_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Row {
    /// As one would type it to ask for it: text, or else base64.
    pub(crate) key: String,
    /// Present, and true, if the key is in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base64: Option<bool>,
    #[schemars(with = "serde_json::Value")]
    pub(crate) value: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) window: Option<wasmill_engine::Window>,
    #[serde(flatten)]
    pub(crate) details: wasmill_engine::Details,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Problem {
    pub(crate) error: String,
}
