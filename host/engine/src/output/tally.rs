//! What became of records: in all, and at each source, step and sink.

use crate::{Records, Topology};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;
use wasmill_pipeline::{Destination, Exit, Node, Work};

/// Counts of records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    /// From sources.
    pub read: u64,
    /// To sinks.
    pub written: u64,
    pub late: u64,
    pub skipped: u64,
    pub dead_lettered: u64,
    /// For having no key or no value.
    pub dropped: u64,
    /// In some of their windows or pairs, and too late for others.
    #[serde(default)]
    pub partly_late: u64,
    /// Lookups that found no row.
    #[serde(default)]
    pub missed: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.read += other.read;
        self.written += other.written;
        self.late += other.late;
        self.skipped += other.skipped;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
        self.partly_late += other.partly_late;
        self.missed += other.missed;
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tallies {
    pub total: Tally,
    /// In the order of [`wasmill_pipeline::Pipeline::parts`], or empty. A part's `read` is what it has been given.
    pub parts: Vec<Tally>,
}

impl Tallies {
    /// For one run of a node, which was given `rows` and sent all in `outbox` from `sent_before` on.
    pub(crate) fn count(
        &mut self,
        Topology { pipeline, plan, .. }: &Topology,
        node: &Node,
        tally: Tally,
        rows: usize,
        outbox: &Records,
        sent_before: usize,
    ) {
        if tally == Tally::default() && rows == 0 {
            return;
        }
        self.total += tally;
        let (first_step, first_sink) =
            (pipeline.sources.len(), pipeline.sources.len() + pipeline.steps.len());
        self.parts.resize(first_sink + pipeline.sinks.len(), Tally::default());
        let (part, read) = match node.work {
            Work::Source(source) => (source, tally.read),
            Work::Gathered(source) => (source, 0),
            Work::Step(step) => (first_step + step, rows as u64),
            Work::Regroup(step)
            | Work::Forward(step)
            | Work::Repartitioned(step)
            | Work::Answer(step) => (first_step + step, 0),
        };
        self.parts[part] += Tally { read, written: 0, ..tally };
        for Exit { to, .. } in &node.exits {
            let Destination::Sink(sink) = to else { continue };
            let is_its =
                |&index: &usize| plan.sink_topics[*sink].contains(&outbox.get(index).topic);
            self.parts[first_sink + sink].read += match node.exits.len() {
                1 => tally.written,
                _ => (sent_before..outbox.len()).filter(is_its).count() as u64,
            };
        }
    }
}

impl AddAssign<&Tallies> for Tallies {
    fn add_assign(&mut self, other: &Tallies) {
        self.total += other.total;
        self.parts.resize(self.parts.len().max(other.parts.len()), Tally::default());
        self.parts.iter_mut().zip(&other.parts).for_each(|(own, other)| *own += *other);
    }
}
