//! Finds the offset in a task's partition by which every row has arrived that was in Kafka when the
//! barrier began. Clocks cannot say: rows come in any order, and a quiet sender may just have woken.

use super::progress::Progress;
use crate::log::{At, GroupOffset, Offsets, Partition};
use crate::{ErrorKind, Job, Result, notes};
use std::time::Duration;
use wasmill_pipeline::{Inflow, Leg, TopicRole};

/// It asks the brokers less often the longer it has waited.
const POLL_INTERVAL_MIN: Duration = Duration::from_millis(10);
const POLL_INTERVAL_MAX: Duration = Duration::from_millis(250);
const POLLS_PER_WAIT: u32 = 20;
/// After so long with no progress, it says what it waits for.
const STALL_MIN: Duration = Duration::from_secs(10);
const WARN_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Barrier {
    route: Vec<Leg>,
    own: Partition,
    whereabouts: Whereabouts,
    leg: usize,
    /// What the job has to read of the current leg.
    targets: Option<Offsets>,
    reached: Offsets,
    end: Option<i64>,
    /// How far the task has taken its own partition.
    taken: Option<i64>,
    waits_since: Option<Duration>,
    stalled_since: Option<Duration>,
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
        let plan = &job.topology.plan;
        let mut nodes = plan.stages.iter().flat_map(|stage| &stage.nodes);
        let whole_topic = || vec![Leg::Topic(inflow.topic)];
        let (whereabouts, route) = match plan.topic(inflow.topic).role {
            TopicRole::Repartition => (Whereabouts::Moved, inflow.route.clone()),
            _ if nodes.any(|it| it.topic == Some(inflow.topic)) => {
                (Whereabouts::InPlace, whole_topic())
            }
            _ => (Whereabouts::Global, whole_topic()),
        };
        let has_partition = partition < plan.topic(inflow.topic).partitions;
        (has_partition || whereabouts == Whereabouts::Global).then(|| Barrier {
            route,
            own: job.partition(inflow.topic, partition),
            whereabouts,
            leg: 0,
            targets: None,
            reached: Offsets::new(),
            end: None,
            taken: None,
            waits_since: None,
            stalled_since: None,
            poll_at: Duration::ZERO,
            warn_at: Duration::ZERO,
        })
    }

    pub fn restart(&mut self) {
        (self.leg, self.targets, self.end) = (0, None, None);
        (self.waits_since, self.stalled_since) = (None, None);
    }

    /// Whether the tasks before have committed all that they had to, and this one has `taken` its
    /// partition as far as that. With `None`, only the others count.
    pub fn is_passed(&mut self, job: &Job, taken: Option<i64>) -> Result<bool> {
        let (now, mut failure) = (job.parts.clock.elapsed(), None);
        if self.end.is_none() {
            if now < self.poll_at {
                return Ok(false);
            }
            match self.follow_route(job) {
                Err(error) if error.kind == ErrorKind::Retry => failure = Some(error.message),
                end => self.end = end?,
            }
        }
        match self.end {
            Some(end) if taken.is_none_or(|taken| taken >= end) => return Ok(true),
            Some(_) => {}
            None => {
                let waited = now - *self.waits_since.get_or_insert(now);
                let delay = (waited / POLLS_PER_WAIT).clamp(POLL_INTERVAL_MIN, POLL_INTERVAL_MAX);
                self.poll_at = job.parts.clock.elapsed() + delay;
            }
        }
        if std::mem::replace(&mut self.taken, taken) != taken {
            self.stalled_since = None;
        }
        if now - *self.stalled_since.get_or_insert(now) >= STALL_MIN && now >= self.warn_at {
            let cause = failure.unwrap_or_else(|| self.obstacle(job));
            tracing::warn!("a task waits for all of {} to come: {cause}", self.own);
            self.warn_at = now + WARN_INTERVAL;
        }
        Ok(false)
    }

    fn obstacle(&self, job: &Job) -> String {
        match (self.end, self.route.get(self.leg), self.awaited().first()) {
            (None, Some(&Leg::Sorter(store)), _) => {
                format!(
                    "`{}` has rows left to sort or to look up",
                    job.topology.plan.stores[store].name
                )
            }
            (None, _, Some(partition)) => format!("{partition} is not being read"),
            _ => format!(
                "it gets nothing from offset {} on; is a transaction open there?",
                self.taken.unwrap_or(0)
            ),
        }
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
            let read = job.key_checks.read_until.lock();
            self.note(self.awaited().into_iter().filter_map(|it| Some((*read.get(&it)?, it))));
        }
        let awaited = self.awaited();
        if !awaited.is_empty() && self.whereabouts != Whereabouts::Global {
            let found = job.committed(Some(&awaited))?;
            let is_in_place = self.whereabouts == Whereabouts::InPlace;
            let reached =
                |it: &GroupOffset| if is_in_place { notes::checked_in(it) } else { it.offset };
            self.note(found.into_iter().map(|found| (reached(&found), found.partition)));
        }
        Ok(self.awaited().is_empty())
    }
}
