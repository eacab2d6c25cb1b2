//! Several sources may read one topic. Offsets, clocks and plans go by a topic's name, so each source but the first
//! knows the topic by an **alias**: its name, a `#` and the source's stored name. No topic can be called that.

use crate::{Pipeline, Source};

pub fn alias(topic: &str, stored_name: &str) -> String {
    format!("{}#{stored_name}", unaliased(topic))
}

/// What Kafka calls it.
pub fn unaliased(topic: &str) -> &str {
    topic.split_once('#').map_or(topic, |(topic, _)| topic)
}

impl Source {
    pub fn has_alias(&self) -> bool {
        self.topic.contains('#')
    }
}

impl Pipeline {
    /// Each alias, with the topic that its offsets are committed under. A group has one offset for each
    /// partition, so that is the source's changelog, which has as many partitions and which the group never reads.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, String)> {
        let aliased = self.sources.iter().filter(|source| source.has_alias());
        aliased.map(|source| (&*source.topic, self.changelog_topic(&source.identity.stored)))
    }

    /// What the group knows an input by.
    pub fn topic_in_group(&self, topic: &str) -> String {
        self.aliases().find(|(alias, _)| *alias == topic).map_or(topic.to_owned(), |it| it.1)
    }
}
