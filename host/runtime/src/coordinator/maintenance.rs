//! What a host does on the log now and then, for no task in particular.

use crate::control::Assignment;
use crate::job::service::Work;
use crate::log::{Offsets, Partition};
use crate::topics::retirement::Retirement;
use crate::{Error, ErrorKind, Job, Result};
use std::time::Duration;
use wasmill_pipeline::{EdgeKind, TopicRole};

const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const PURGE_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Maintenance {
    watch_at: Duration,
    purge_at: Duration,
    purged: Offsets,
    retirement: Retirement,
}

pub(super) fn note_departures(job: &Job, before: Option<&Assignment>, assignment: &Assignment) {
    let shares = before.iter().flat_map(|before| &before.shares);
    for gone in shares.filter(|old| assignment.shares.iter().all(|share| share.host != old.host)) {
        // Any of its workers may have had a task.
        let spare =
            job.control.metadata().due_subscription(&gone.host).map_or(0, |it| it.spare_workers);
        let busy = if gone.tasks.is_empty() { 0 } else { gone.workers + spare };
        job.group.to_fence.lock().extend((0..busy).map(|worker| job.writer_id(&gone.host, worker)));
    }
}

/// Apart from other maintenance, since readers are waiting for it.
pub(super) struct Fencing;

impl Work for Fencing {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        let to_fence = std::mem::take(&mut *job.group.to_fence.lock());
        if !to_fence.is_empty() {
            // Once is enough: the transactions' timeouts do the same, later.
            let not_fatal =
                |error| Error::retry(format!("cannot end a departed host's transactions: {error}"));
            job.parts.log.fence(&to_fence).map_err(not_fatal)?;
        }
        Ok(false)
    }
}

impl Work for Maintenance {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        self.purge_repartitions(job)?;
        if job.parts.clock.elapsed() >= self.watch_at {
            let outcome = job.watch.lock().check(&*job.parts.log);
            self.watch_at = job.parts.clock.elapsed() + WATCH_INTERVAL;
            // A host that was frozen may find the topics of its edition or its steps deleted.
            if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Refused)
                && job.control.catch_up().is_ok()
                && let metadata = job.control.metadata()
                && (!job.is_of_edition(&metadata) || job.is_behind_edits(&metadata))
            {
                return Ok(false);
            }
            for topic in outcome? {
                let mut sources = job.topology.pipeline.sources.iter();
                match sources.any(|it| it.topic == topic && it.gives.kind != EdgeKind::Global) {
                    true => job.growth.note_found(),
                    false => job.outdate(),
                }
            }
        }
        self.retirement.carry_out(job).map(|()| false)
    }
}

impl Maintenance {
    pub fn new(job: &Job) -> Maintenance {
        let (now, host) = (job.parts.clock.elapsed(), &job.parts.host);
        let workers_before = job
            .control
            .metadata()
            .due_subscription(host)
            .map_or(0, |subscription| subscription.workers + subscription.spare_workers);
        let gone = (job.workers()..workers_before).map(|worker| job.writer_id(host, worker));
        job.group.to_fence.lock().extend(gone);
        Maintenance {
            watch_at: now + WATCH_INTERVAL,
            purge_at: now + PURGE_INTERVAL,
            purged: Offsets::new(),
            retirement: Retirement::default(),
        }
    }

    /// Repartition topics keep records for ever, so drop those whose effects are committed.
    fn purge_repartitions(&mut self, job: &Job) -> Result<()> {
        let now = job.parts.clock.elapsed();
        // A savepoint has yet to read the rows that were in flight at its cut.
        if job.cuts.expire(now) || now < self.purge_at {
            return Ok(());
        }
        self.purge_at = now + PURGE_INTERVAL;
        let topics = &job.topology.plan.topics;
        let mut consumed = Offsets::new();
        for task in job.tasks() {
            let is_repartition = |name: &str| {
                topics
                    .iter()
                    .any(|topic| topic.role == TopicRole::Repartition && topic.name == name)
            };
            let inputs = task.inputs.iter().filter(|input| is_repartition(&input.topic));
            consumed.extend(inputs.filter_map(|input| {
                Some((Partition::new(&input.topic, task.partition), input.offset?))
            }));
        }
        if consumed != self.purged {
            let not_fatal =
                |error| Error::retry(format!("cannot trim a repartition topic: {error}"));
            job.parts.log.purge(&consumed).map_err(not_fatal)?;
            self.purged = consumed;
        }
        Ok(())
    }
}
