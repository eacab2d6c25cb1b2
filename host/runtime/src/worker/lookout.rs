//! Keeps a task's clock from running past a stray that another task has yet to find.
//!
//! Old records can take a clock hours ahead in one batch. So before a task takes any, the keys of
//! all that its siblings' partitions have are checked: by those tasks as far as memory goes, and
//! beyond that by `ReadAhead`. Live records are not held, since the tasks are then moments apart.
//! A step with a floor needs none of this if no result waits for its clock, since that can fall back.

use super::barrier::Barrier;
use crate::{Job, Result};
use wasmill_engine::{LIVE_MILLIS, Record, predecode};
use wasmill_pipeline::Inflow;

/// For one partition of a source.
pub(super) struct Lookout {
    source: usize,
    barrier: Barrier,
    /// The task may take the records before this offset.
    pub cleared_until: i64,
    /// The offset of the record that waits.
    waits_at: Option<i64>,
}

impl Lookout {
    /// Nothing if no stray could be late.
    pub fn new(job: &Job, source: usize, partition: u32) -> Option<Lookout> {
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        let inflow = Inflow { topic: plan.source_topics[source], route: Vec::new() };
        let is_needed =
            !job.capabilities.is_fed_in_order && plan.is_timed_in_place(pipeline, source);
        let barrier = Barrier::new(job, &inflow, partition).filter(|_| is_needed)?;
        Some(Lookout { source, barrier, cleared_until: 0, waits_at: None })
    }

    pub fn is_waiting(&self) -> bool {
        self.waits_at.is_some()
    }

    pub fn stop(&mut self) {
        self.waits_at = None;
    }

    /// Clears `next` and more, unless it has to wait. The queue has been read up to `fetched_until`.
    pub fn advance(&mut self, job: &Job, next: &Record, fetched_until: i64) -> Result<()> {
        if !self.is_waiting() {
            let source = &job.topology.pipeline.sources[self.source];
            if predecode(source, next).and_then(|it| it.time)
                >= Some(job.parts.clock.wall() - LIVE_MILLIS)
            {
                self.cleared_until = fetched_until.max(next.offset + 1);
                return Ok(());
            }
            self.barrier.restart();
            self.waits_at = Some(next.offset);
        }
        self.poll(job)
    }

    /// Ends the wait, if it can.
    pub fn poll(&mut self, job: &Job) -> Result<()> {
        if let Some(offset) = self.waits_at
            && self.barrier.is_passed(job, None)?
        {
            self.cleared_until = self.barrier.own_target().unwrap_or(0).max(offset + 1);
            self.waits_at = None;
        }
        Ok(())
    }
}
