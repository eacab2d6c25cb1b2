//! Notices a topic that changes under a running job. Kafka's clients would carry on without a word.

use crate::log::TopicInfo;
use crate::{Error, Log, Result};
use std::collections::BTreeMap;
use wasmill_pipeline::{PhysicalPlan, TopicRole};

pub(crate) struct Watch(Vec<Watched>);

struct Watched {
    name: String,
    role: TopicRole,
    at_start: TopicInfo,
    /// A source may have more.
    planned: u32,
    was_missing: bool,
}

impl Watch {
    pub fn new(plan: &PhysicalPlan, at_start: BTreeMap<String, TopicInfo>) -> Watch {
        let watched = plan.topics.iter().filter_map(|topic| {
            let at_start = *at_start.get(&topic.name)?;
            Some(Watched {
                name: topic.name.clone(),
                role: topic.role,
                at_start,
                planned: topic.partitions,
                was_missing: false,
            })
        });
        Watch(watched.collect())
    }

    /// In the order of the plan's topics, all of which exist once the job has been provisioned.
    pub fn at_start(&self) -> Vec<TopicInfo> {
        self.0.iter().map(|topic| topic.at_start).collect()
    }

    pub fn has_grown(&self) -> bool {
        self.0.iter().any(|it| it.role == TopicRole::Source && it.at_start.partitions > it.planned)
    }

    /// Returns the sources' topics that have more partitions than the plan.
    pub fn check(&mut self, log: &dyn Log) -> Result<Vec<String>> {
        let mut grown = Vec::new();
        let found =
            log.describe(&self.0.iter().map(|topic| topic.name.as_str()).collect::<Vec<_>>())?;
        for Watched { name, role, at_start, planned, was_missing } in &mut self.0 {
            // A broker that has just started may not know of a topic yet, so once is not enough.
            let is_gone = std::mem::replace(was_missing, !found.contains_key(name)) && *was_missing;
            let holds_progress = !matches!(role, TopicRole::Sink | TopicRole::DeadLetters);
            // A cluster that begins to give topics ids has not recreated them.
            at_start.id = at_start.id.or(found.get(name).and_then(|now| now.id));
            let change = match found.get(name).filter(|_| holds_progress) {
                _ if is_gone => "does not exist any more".into(),
                Some(now) if now.id.is_some() && now.id != at_start.id => {
                    "has been deleted and created again".into()
                }
                // A broker may have yet to hear of a growth.
                Some(now) if *role == TopicRole::Source => {
                    grown.extend((now.partitions > *planned).then(|| name.clone()));
                    continue;
                }
                Some(now) if now.partitions != at_start.partitions => {
                    format!("now has {} partitions", now.partitions)
                }
                _ => continue,
            };
            return Err(Error::refused(format!(
                "topic `{name}` {change}, so the job has stopped at its last commit; the next start says how to go on"
            )));
        }
        Ok(grown)
    }
}
