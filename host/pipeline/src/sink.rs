//! A checked sink, and how a record chooses among its topics.

use crate::words::words;
use crate::{Input, SchemaSettings, described};
use std::collections::BTreeMap;
use wasmill_formats::{Encoding, Pointer, Transcoders};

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

#[derive(Debug, Clone)]
pub struct SinkTopic {
    pub name: String,
    /// The key's and the value's.
    pub schemas: [Option<SchemaSettings>; 2],
    /// Those with a schema are missing until it has been loaded.
    pub transcoders: Transcoders,
}

/// The numbers are places in [`Sink::topics`].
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

impl Sink {
    pub fn topic_names(&self) -> impl Iterator<Item = &String> {
        self.topics.iter().map(|topic| &topic.name)
    }

    pub fn writes(&self, topic: &str) -> bool {
        self.topic_names().any(|own| own == topic)
    }
}
