//! The pipeline file as written, with the place of everything that a check may point at.

use crate::values::{Names, Size, Span};
use crate::{EdgeKind, Emit, Guarantee, JoinType, OnError, Op, Start, WindowForm};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt;
use toml::Spanned;
use wasmill_formats::{Format, KeyPath, Pointer, TimeUnit};

pub(crate) type Setting<T> = Option<Spanned<T>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    pub name: Spanned<String>,
    #[serde(default)]
    pub guarantee: Guarantee,
    pub commit_interval: Setting<Span>,
    pub threads: Setting<usize>,
    pub standbys: Setting<usize>,
    pub memory: Setting<Size>,
    #[serde(default)]
    pub kafka: Tables<toml::Value>,
    #[serde(default)]
    pub source: Tables<SourceTable>,
    #[serde(default)]
    pub step: Tables<StepTable>,
    #[serde(default)]
    pub sink: Tables<SinkTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [source.payments]")]
pub(crate) struct SourceTable {
    pub topic: Setting<String>,
    pub format: Option<Format>,
    pub key_format: Option<Format>,
    pub key: Setting<Pointer>,
    pub timestamp: Setting<Pointer>,
    pub timestamp_unit: Setting<TimeUnit>,
    pub max_future: Option<Span>,
    pub kind: Setting<EdgeKind>,
    pub history: Setting<Span>,
    pub idle: Setting<Span>,
    pub quiet: Option<Span>,
    #[serde(default)]
    pub repartition: bool,
    #[serde(default)]
    pub start: Start,
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [step.totals]")]
pub(crate) struct StepTable {
    pub op: Spanned<Op>,
    pub input: Setting<Names>,
    pub left: Setting<String>,
    pub right: Setting<String>,
    #[serde(rename = "type")]
    pub join_type: Setting<JoinType>,
    pub on: Setting<KeyPath>,
    pub grace: Setting<Span>,
    pub window: Setting<WindowTable>,
    pub ttl: Setting<Span>,
    pub plugin: Setting<String>,
    pub builtin: Setting<String>,
    pub config: Setting<toml::Table>,
    pub outputs: Setting<Vec<String>>,
    pub rekeys: Setting<bool>,
    pub retimes: Setting<bool>,
    pub kind: Setting<EdgeKind>,
    pub group_by: Setting<KeyPath>,
    pub emit: Setting<Emit>,
    #[serde(default)]
    pub limits: LimitsTable,
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ type = \"tumbling\", size = \"1m\" }")]
pub(crate) struct WindowTable {
    #[serde(rename = "type")]
    pub window_type: Option<WindowType>,
    pub size: Option<Span>,
    pub advance: Option<Span>,
    pub gap: Option<Span>,
    pub before: Option<Span>,
    pub after: Option<Span>,
    pub within: Option<Span>,
    pub grace: Option<Span>,
    pub retain: Option<Span>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WindowType {
    Tumbling,
    Hopping,
    Sliding,
    Session,
    Input,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ memory = \"64MiB\", time = \"1s\" }")]
pub(crate) struct LimitsTable {
    pub memory: Setting<Size>,
    pub time: Setting<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [sink.totals]")]
pub(crate) struct SinkTable {
    pub input: Spanned<Names>,
    pub topic: Setting<String>,
    pub format: Option<Format>,
    pub key_format: Option<Format>,
    pub window: Setting<WindowForm>,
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
