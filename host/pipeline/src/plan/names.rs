//! What a job's internal topics and local stores are called.

use super::TopicRole;
use crate::Pipeline;

/// The name of a changelog or a repartition topic, in its parts.
#[derive(Debug, Clone, Copy)]
pub struct TopicName<'a> {
    /// The job's name, and the store's or the input's.
    pub stem: &'a str,
    pub edition: u32,
    pub role: TopicRole,
}

impl TopicName<'_> {
    /// Nothing for any other topic. A stored name has only a number or a side after a dot, so it never ends as an edition does.
    #[inline]
    pub fn parse(name: &str) -> Option<TopicName<'_>> {
        let (rest, role) = match name.strip_suffix("-repartition") {
            Some(rest) => (rest, TopicRole::Repartition),
            None => (name.strip_suffix("-changelog")?, TopicRole::Changelog),
        };
        let numbered = rest.rsplit_once('.');
        let numbered =
            numbered.and_then(|(stem, it)| Some((stem, it.strip_prefix('e')?.parse().ok()?)));
        let (stem, edition) = numbered.unwrap_or((rest, 0));
        Some(TopicName { stem, edition, role })
    }
}

/// The stored name that a store's or a repartition topic's name begins with. It may end in a number.
pub fn owner_of(name: &str) -> &str {
    let mut parts = name.split('.');
    let first = parts.next().unwrap_or_default();
    let number = parts.next().filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
    &name[..first.len() + number.map_or(0, |it| it.len() + 1)]
}

impl Pipeline {
    /// A store's name in this edition of the job's state.
    pub fn in_edition(&self, name: &str) -> String {
        match self.earlier_editions.get(owner_of(name)).copied().unwrap_or(self.edition) {
            0 => name.to_owned(),
            edition => format!("{name}.e{edition}"),
        }
    }

    pub fn control_topic(&self) -> String {
        format!("{}-control", self.name)
    }

    pub fn changelog_topic(&self, store: &str) -> String {
        format!("{}-{}-changelog", self.name, self.in_edition(store))
    }

    /// `input` is a stored name, and a suffix if the step has several.
    pub fn repartition_topic(&self, input: &str) -> String {
        format!("{}-{}-repartition", self.name, self.in_edition(input))
    }

    pub fn dead_letter_topic(&self) -> String {
        format!("{}-dead-letters", self.name)
    }
}
