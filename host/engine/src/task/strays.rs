//! Holds a task at a **stray**: a record that is not in the partition where the plan expects its key.

use super::Task;
use crate::{Records, Topology, placing_key};
use std::ops::Range;
use wasmill_formats::Partitioners;
use wasmill_pipeline::Work;

/// One source whose placement the plan relies on.
pub(super) struct KeyCheck {
    source: usize,
    expected: Partitioners,
    /// Those of them that the records on offer have fitted.
    found: Partitioners,
    /// The offset before which it has checked them all.
    checked_until: i64,
}

impl KeyCheck {
    pub fn all_of(topology: &Topology, stage: usize) -> Vec<KeyCheck> {
        let checks = topology.plan.stages[stage].nodes.iter().filter_map(|node| {
            let Work::Source(source) = node.work else { return None };
            let expected = topology.plan.source_fits[source];
            (!expected.is_empty()).then_some(KeyCheck {
                source,
                expected,
                found: expected,
                checked_until: 0,
            })
        });
        checks.collect()
    }
}

impl Task {
    /// Where the first stray among these records is, or else their end. They follow those checked before.
    pub fn first_stray(&mut self, records: &Records, range: Range<usize>) -> usize {
        let (Topology { pipeline, plan, .. }, mut first) = (&*self.topology, range.end);
        for check in self.key_checks.iter_mut().filter(|check| !check.expected.is_empty()) {
            let (source, topic) =
                (&pipeline.sources[check.source], plan.source_topics[check.source]);
            let partitions = plan.topic(topic).partitions;
            for index in range.clone() {
                let record = records.get(index);
                if record.topic != topic || record.offset < check.checked_until {
                    continue;
                }
                let key = record.key.and_then(|key| placing_key(source, key));
                let fitting = |key: &[u8]| check.expected.fitting(key, self.partition, partitions);
                let fits = key.as_deref().map_or(check.expected, fitting);
                if fits != check.expected {
                    (first, check.found) = (first.min(index), check.found.and(fits));
                } else if index < first {
                    check.checked_until = record.offset + 1;
                }
            }
        }
        first
    }

    /// Whether it takes no more input until it is told to expect less.
    pub fn has_met_stray(&self) -> bool {
        self.key_checks.iter().any(|check| check.found != check.expected)
    }

    /// For each source that it checks, `exchange` gets the partitioners that its keys have fitted,
    /// and answers with those that they must fit from now on.
    pub fn exchange_fits(&mut self, mut exchange: impl FnMut(usize, Partitioners) -> Partitioners) {
        for check in &mut self.key_checks {
            check.expected = exchange(check.source, check.found);
            check.found = check.expected;
        }
    }
}
