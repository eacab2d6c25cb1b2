//! Finds the offset in a task's partition by which every row has arrived that was in Kafka when the
//! barrier began. Clocks cannot say: rows come in any order, and a quiet sender may just have woken.

use super::progress::{self, Progress};
use crate::log::{At, GroupOffset, Offsets, Partition};
use crate::{Job, Result};
use std::time::Duration;
use wasmill_pipeline::{Inflow, Leg, TopicRole};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const WARN_INTERVAL: Duration = Duration::from_secs(60);
/// How long a task waits for another of its stage that makes no progress. That is long enough
/// to hear of a misplaced row, and keeps a paused task from holding up the others.
pub(super) const SIBLING_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Barrier {
    route: Vec<Leg>,
    own: Partition,
    whereabouts: Whereabouts,
    leg: usize,
    /// What the job has to read of the current leg.
    targets: Option<Offsets>,
    reached: Offsets,
    /// Since when it has waited for siblings with none moving, and where it has given up on each.
    stalled_since: Option<Duration>,
    given_up: Offsets,
    end: Option<i64>,
    poll_at: Duration,
    warn_at: Duration,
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
    /// Nothing if the topic has no partition for this task.
    pub fn new(job: &Job, inflow: &Inflow, partition: u32) -> Option<Barrier> {
        let layout = &job.blueprint.layout;
        let mut nodes = layout.stages.iter().flat_map(|stage| &stage.nodes);
        let whole_topic = || vec![Leg::Topic(inflow.topic)];
        let (whereabouts, route) = match layout.topic(inflow.topic).role {
            TopicRole::Repartition => (Whereabouts::Moved, inflow.route.clone()),
            _ if nodes.any(|it| it.topic == Some(inflow.topic)) => {
                (Whereabouts::InPlace, whole_topic())
            }
            _ => (Whereabouts::Global, whole_topic()),
        };
        let has_partition = partition < layout.topic(inflow.topic).partitions;
        (has_partition || whereabouts == Whereabouts::Global).then(|| Barrier {
            route,
            own: job.partition(inflow.topic, partition),
            whereabouts,
            leg: 0,
            targets: None,
            reached: Offsets::new(),
            stalled_since: None,
            given_up: Offsets::new(),
            end: None,
            poll_at: Duration::ZERO,
            warn_at: Duration::ZERO,
        })
    }

    pub fn restart(&mut self) {
        (self.leg, self.targets, self.end) = (0, None, None);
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
        while let Some(&leg) = self.route.get(self.leg) {
            let is_through = match leg {
                Leg::Topic(topic) => {
                    if self.targets.is_none() {
                        self.targets = Some(log.offsets(&job.partitions(topic), At::End)?);
                    }
                    self.is_through(job)?
                }
                Leg::Sorter(_) => {
                    let Progress { ends, reached } = Progress::of(job, leg)?;
                    let ends = self.targets.get_or_insert(ends).clone();
                    !Progress { ends, reached }.has_backlog()
                }
            };
            if !is_through {
                return Ok(None);
            }
            if self.whereabouts != Whereabouts::Moved {
                return Ok(Some(self.own_target().unwrap_or(0)));
            }
            (self.leg, self.targets) = (self.leg + 1, None);
        }
        log.offset(&self.own, At::End).map(Some)
    }

    /// For a source: where the task's own partition ended when the barrier began.
    pub fn own_target(&self) -> Option<i64> {
        self.targets.as_ref()?.get(&self.own).copied()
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
            let read = job.read_until.lock();
            self.note(self.awaited().into_iter().filter_map(|it| Some((*read.get(&it)?, it))));
        }
        let (awaited, now) = (self.awaited(), job.parts.clock.elapsed());
        if !awaited.is_empty() && self.whereabouts != Whereabouts::Global {
            let found =
                job.parts.log.group_offsets(&job.blueprint.pipeline.name, Some(&awaited))?;
            let is_in_place = self.whereabouts == Whereabouts::InPlace;
            let reached = |it: &GroupOffset| {
                progress::checked_in(it).filter(|_| is_in_place).unwrap_or(it.offset)
            };
            self.note(found.into_iter().map(|found| (reached(&found), found.partition)));
        }
        let reached = |partition: &Partition| self.reached.get(partition).copied().unwrap_or(0);
        let mut awaited = self.awaited();
        awaited.retain(|partition| self.given_up.get(partition) != Some(&reached(partition)));
        let stalled = now - *self.stalled_since.get_or_insert(now);
        if let Some(first) = awaited.first().filter(|_| stalled >= SIBLING_PATIENCE) {
            if self.whereabouts == Whereabouts::InPlace {
                tracing::warn!("{first} is not being read; {} goes on without its keys", self.own);
                self.given_up.extend(awaited.drain(..).map(|it| (it.clone(), reached(&it))));
            } else if now >= self.warn_at {
                tracing::warn!("lookups wait for the rows of {first}, which is not being read");
                self.warn_at = now + WARN_INTERVAL;
            }
        }
        if awaited.is_empty() {
            self.stalled_since = None;
        }
        Ok(awaited.is_empty())
    }
}
