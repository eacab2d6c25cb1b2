//! A sink's topics, and how a record chooses among them.

use crate::words::words;
use crate::{SchemaSettings, described};
use std::collections::BTreeMap;
use wasmill_formats::{Pointer, Transcoders};

#[derive(Debug, Clone)]
pub struct SinkTopic {
    pub name: String,
    /// The key's and the value's.
    pub schemas: [Option<SchemaSettings>; 2],
    /// Those with a schema are missing until it has been loaded.
    pub transcoders: Transcoders,
}

/// The numbers are places in the sink's `topics`.
#[derive(Debug, Clone)]
pub struct TopicChoice {
    pub by: TopicBy,
    pub words: BTreeMap<String, usize>,
    /// For a record that has none of the words.
    pub otherwise: Option<usize>,
}

#[derive(Debug, Clone, serde::Deserialize, schemars::JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a JSON pointer such as \"/country\", or { header = \"NAME\" }"
)]
pub enum TopicBy {
    Field(#[schemars(with = "described::Pointer")] Pointer),
    Header { header: String },
}

words!(#[derive(Default)] SinkTime { #[default] Event = "event", Now = "now" });
words!(WindowForm { Value = "value", Headers = "headers", Key = "key" });
