//! Finds the offset in a table's partition by which every row has arrived that was in Kafka when a
//! stream record was fetched. Clocks cannot say: rows come in any order, and a quiet sender may just
//! have woken.

use crate::log::{At, Offsets, Partition};
use crate::{Job, Result};
use std::time::Duration;
use wasmill_pipeline::{Lookup, TopicId, TopicRole};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long a stream waits for a task of its own stage that makes no progress. That is long enough
/// to hear of a misplaced row, and keeps a paused task from holding up the others.
const SIBLING_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Barrier {
    /// The partitions of each topic on the rows' way, in order.
    route: Vec<Vec<Partition>>,
    own: Partition,
    whereabouts: Whereabouts,
    /// The stream's offset before which this barrier holds for its records.
    pub covers: i64,
    leg: usize,
    /// What the job has to read of the current leg.
    targets: Option<Offsets>,
    reached: Offsets,
    /// Since when it has waited for siblings with none moving, and where it has given up on each.
    stalled_since: Option<Duration>,
    given_up: Offsets,
    end: Option<i64>,
    poll_at: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Whereabouts {
    /// The rows come through a repartition topic.
    Moved,
    /// They lie in a source topic. The one leg is all of that, since another partition may hold a
    /// row that belongs in this one.
    InPlace,
    /// They are in the host's copy of a source topic, and the task reads none of them.
    Global,
}

impl Barrier {
    pub fn new(job: &Job, lookup: &Lookup, partition: u32) -> Barrier {
        let layout = &job.blueprint.layout;
        let partitions = |&id: &TopicId| {
            (0..layout.topic(id).partitions).map(|number| job.partition(id, number)).collect()
        };
        let mut nodes = layout.stages.iter().flat_map(|stage| &stage.nodes);
        let (whereabouts, route) = match layout.topic(lookup.table).role {
            TopicRole::Repartition => (Whereabouts::Moved, lookup.route.clone()),
            _ if nodes.any(|it| it.topic == Some(lookup.table)) => {
                (Whereabouts::InPlace, vec![lookup.table])
            }
            _ => (Whereabouts::Global, vec![lookup.table]),
        };
        Barrier {
            route: route.iter().map(partitions).collect(),
            own: job.partition(lookup.table, partition),
            whereabouts,
            covers: 0,
            leg: 0,
            targets: None,
            reached: Offsets::new(),
            stalled_since: None,
            given_up: Offsets::new(),
            end: None,
            poll_at: Duration::ZERO,
        }
    }

    pub fn restart(&mut self, covers: i64) {
        (self.covers, self.leg, self.targets, self.end) = (covers, 0, None, None);
    }

    /// The offset, once the tasks before have committed all that they had to.
    pub fn end(&mut self, job: &Job) -> Result<Option<i64>> {
        if self.end.is_some() || job.parts.clock.elapsed() < self.poll_at {
            return Ok(self.end);
        }
        let answer = self.follow_route(job);
        if !matches!(answer, Ok(Some(_))) {
            self.poll_at = job.parts.clock.elapsed() + POLL_INTERVAL;
        }
        self.end = answer?;
        Ok(self.end)
    }

    fn follow_route(&mut self, job: &Job) -> Result<Option<i64>> {
        let log = &job.parts.log;
        while let Some(partitions) = self.route.get(self.leg) {
            if self.targets.is_none() {
                self.targets = Some(log.offsets(partitions, At::End)?);
            }
            if !self.is_through(job)? {
                return Ok(None);
            }
            if self.whereabouts != Whereabouts::Moved {
                return Ok(Some(
                    self.targets.iter().find_map(|it| it.get(&self.own)).map_or(0, |end| *end),
                ));
            }
            (self.leg, self.targets) = (self.leg + 1, None);
        }
        log.offset(&self.own, At::End).map(Some)
    }

    /// The partitions of the current leg that have yet to be read as far as they must.
    fn awaited(&self) -> Vec<Partition> {
        let is_awaited = |&(partition, end): &(&Partition, &i64)| {
            self.reached.get(partition).unwrap_or(&0) < end
                && (*partition != self.own || self.whereabouts == Whereabouts::Global)
        };
        self.targets.iter().flatten().filter(is_awaited).map(|(it, _)| it.clone()).collect()
    }

    fn note(&mut self, offsets: impl Iterator<Item = (i64, Partition)>) {
        for (offset, partition) in offsets {
            let known = self.reached.entry(partition).or_default();
            if offset > *known {
                (*known, self.stalled_since) = (offset, None);
            }
        }
    }

    fn is_through(&mut self, job: &Job) -> Result<bool> {
        // Rows that have to travel are through only once they are committed.
        if self.whereabouts != Whereabouts::Moved {
            let read = job.tables_read.lock();
            self.note(self.awaited().into_iter().filter_map(|it| Some((*read.get(&it)?, it))));
        }
        let (awaited, now) = (self.awaited(), job.parts.clock.elapsed());
        if !awaited.is_empty() && self.whereabouts != Whereabouts::Global {
            let found =
                job.parts.log.group_offsets(&job.blueprint.pipeline.name, Some(&awaited))?;
            self.note(found.into_iter().map(|found| (found.offset, found.partition)));
        }
        let reached = |partition: &Partition| self.reached.get(partition).copied().unwrap_or(0);
        let mut awaited = self.awaited();
        awaited.retain(|partition| self.given_up.get(partition) != Some(&reached(partition)));
        if self.whereabouts == Whereabouts::InPlace
            && now >= *self.stalled_since.get_or_insert(now) + SIBLING_PATIENCE
        {
            self.given_up.extend(awaited.drain(..).map(|it| (it.clone(), reached(&it))));
        }
        if awaited.is_empty() {
            self.stalled_since = None;
        }
        Ok(awaited.is_empty())
    }
}
