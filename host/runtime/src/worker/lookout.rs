//! Keeps a task's clock from running past a stray that another task has yet to find.
//!
//! Old records can take a clock hours ahead in one batch. So before a task takes any, its siblings
//! check the keys of all that their partitions have. They can do so only for as much as fits in
//! memory. Live records are not held, since the tasks are then moments apart.

use super::LIVE_MILLIS;
use super::barrier::{Barrier, SIBLING_PATIENCE};
use crate::{ErrorKind, Job, Result};
use std::time::Duration;
use wasmill_engine::{Record, event_time};
use wasmill_pipeline::Inflow;

/// For one partition of a source.
pub(super) struct Lookout {
    source: usize,
    barrier: Barrier,
    /// The task may take the records before this offset.
    pub cleared_until: i64,
    waits_since: Option<Duration>,
}

impl Lookout {
    /// Nothing if no stray could be late.
    pub fn new(job: &Job, source: usize, partition: u32) -> Option<Lookout> {
        let (pipeline, layout) = (&job.blueprint.pipeline, &job.blueprint.layout);
        let inflow = Inflow { topic: layout.source_topics[source], route: Vec::new() };
        let is_needed = !job.parts.is_on_files && layout.is_timed_in_place(pipeline, source);
        let barrier = Barrier::new(job, &inflow, partition).filter(|_| is_needed)?;
        Some(Lookout { source, barrier, cleared_until: 0, waits_since: None })
    }

    pub fn is_waiting(&self) -> bool {
        self.waits_since.is_some()
    }

    pub fn stop(&mut self) {
        self.waits_since = None;
    }

    /// Clears `next` and more, unless it has to wait. The lane has been read up to `fetched_until`.
    pub fn advance(
        &mut self,
        job: &Job,
        next: &Record,
        fetched_until: i64,
        has_room: bool,
    ) -> Result<()> {
        let (now, source) =
            (job.parts.clock.elapsed(), &job.blueprint.pipeline.sources[self.source]);
        if self.waits_since.is_none() {
            if event_time(source, next) >= Some(job.parts.clock.wall() - LIVE_MILLIS) {
                self.cleared_until = fetched_until.max(next.offset + 1);
                return Ok(());
            }
            self.barrier.restart();
        }
        let gives_up = now >= *self.waits_since.get_or_insert(now) + SIBLING_PATIENCE || !has_room;
        let end = match self.barrier.end(job) {
            Ok(Some(end)) => end,
            Err(error) if error.kind != ErrorKind::Retry => return Err(error),
            _ if gives_up => self.barrier.own_target().unwrap_or(fetched_until),
            _ => return Ok(()),
        };
        (self.cleared_until, self.waits_since) = (end.max(next.offset + 1), None);
        Ok(())
    }
}
