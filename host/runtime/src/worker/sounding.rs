//! Finds the offset in a table's repartition topic by which every row has arrived that was in Kafka
//! when a stream record was fetched. Clocks cannot say: a quiet sender may just have woken.

use crate::log::{At, Offsets, Partition};
use crate::{Job, Result};
use std::time::Duration;
use wasmill_pipeline::{TopicId, TopicRole};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Sounding {
    /// The partitions of each topic on the rows' way, in order.
    route: Vec<Vec<Partition>>,
    own: Partition,
    /// Whether the rows come from one source through one stage, whose clocks then say how far it is.
    pub is_direct: bool,
    /// For each of the task's lanes, the offset before which this sounding holds for its records.
    pub covers: Vec<i64>,
    leg: usize,
    /// What the job has to read of the current leg.
    targets: Option<Offsets>,
    committed: Offsets,
    end: Option<i64>,
    poll_at: Duration,
}

impl Sounding {
    pub fn new(job: &Job, topic: TopicId, partition: u32) -> Sounding {
        let layout = &job.blueprint.layout;
        let route = layout.upstream_of(topic);
        let partitions = |&id: &TopicId| {
            (0..layout.topic(id).partitions).map(|number| job.partition(id, number)).collect()
        };
        Sounding {
            is_direct: matches!(route[..], [only] if layout.topic(only).role == TopicRole::Source),
            route: route.iter().map(partitions).collect(),
            own: job.partition(topic, partition),
            covers: Vec::new(),
            leg: 0,
            targets: None,
            committed: Offsets::new(),
            end: None,
            poll_at: Duration::ZERO,
        }
    }

    pub fn restart(&mut self, covers: Vec<i64>) {
        (self.covers, self.leg, self.targets, self.end) = (covers, 0, None, None);
    }

    /// The offset, once the stages before have committed all that they had to.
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
            let targets = match &self.targets {
                Some(targets) => targets,
                None => &*self.targets.insert(log.offsets(partitions, At::End)?),
            };
            let is_through = |committed: &Offsets| {
                targets.iter().all(|(partition, end)| committed.get(partition).unwrap_or(&0) >= end)
            };
            if !is_through(&self.committed) {
                let found = log.group_offsets(&job.blueprint.pipeline.name, Some(partitions))?;
                self.committed
                    .extend(found.into_iter().map(|found| (found.partition, found.offset)));
            }
            if !is_through(&self.committed) {
                return Ok(None);
            }
            (self.leg, self.targets) = (self.leg + 1, None);
        }
        log.offset(&self.own, At::End).map(Some)
    }
}
