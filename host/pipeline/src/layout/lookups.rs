//! Which topics a task must read before which, so that a stream record meets every row that was
//! in Kafka when it was fetched.

use super::TopicId;
use super::planner::Planner;
use std::collections::BTreeSet;

/// Two topics that one stage reads. Records of `stream` are looked up in rows that come of `table`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lookup {
    pub stream: TopicId,
    pub table: TopicId,
    /// The topics by which the rows reach `table`, each after those that feed it.
    pub route: Vec<TopicId>,
}

impl Planner<'_> {
    pub fn lookups(&self) -> Vec<Lookup> {
        // By node: the topics whose records reach it within its stage, and those before them.
        let (mut near, mut far): (Vec<BTreeSet<usize>>, Vec<BTreeSet<TopicId>>) =
            Default::default();
        let mut all = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let feeders = self.feeders_of(index);
            let mut topics: BTreeSet<_> =
                feeders.iter().flat_map(|&it| &far[it]).copied().collect();
            topics.extend(node.topic);
            far.push(topics);
            near.push(match node.topic {
                Some(_) => BTreeSet::from([index]),
                None => feeders.iter().flat_map(|&it| &near[it]).copied().collect(),
            });
            let (true, &[left, right]) = (self.is_lookup(index), &feeders[..]) else { continue };
            for stream in near[left].iter().filter_map(|&reader| self.nodes[reader].topic) {
                for &reader in &near[right] {
                    let Some(table) = self.nodes[reader].topic else { continue };
                    // The planner adds a topic after all that feed it.
                    let route = far[reader].iter().copied().filter(|&it| it != table).collect();
                    let lookup = Lookup { stream, table, route };
                    if !all.contains(&lookup) && !would_wait_for_itself(&lookup, &all) {
                        all.push(lookup);
                    }
                }
            }
        }
        all
    }
}

/// Whether the table can be whole only once the stream has gone on.
fn would_wait_for_itself(lookup: &Lookup, others: &[Lookup]) -> bool {
    let (mut pending, mut awaited) = (vec![lookup], BTreeSet::new());
    while let Some(Lookup { table, route, .. }) = pending.pop() {
        for &topic in route.iter().chain([table]).filter(|&&topic| awaited.insert(topic)) {
            pending.extend(others.iter().filter(|other| other.stream == topic));
        }
    }
    awaited.contains(&lookup.stream)
}
