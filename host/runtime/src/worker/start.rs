//! Opens a restored task, and decides where its inputs begin.

use super::manager::{ActiveTask, TaskManager};
use super::{Tools, WARN_INTERVAL};
use crate::log::{At, Partition, Position, Positions};
use crate::status::Phase;
use crate::storage::truncation;
use crate::{Error, ErrorKind, Job, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{StoreRef, Task};
use wasmill_pipeline::Start;

const OPEN_RETRY_DELAY: Duration = Duration::from_secs(1);

impl TaskManager {
    /// Returns whether any task was opened.
    pub fn open_restored(&mut self, tools: &mut Tools) -> Result<bool> {
        let job = tools.job;
        let (mut opened, mut damage) = (false, self.restorer.damage());
        for (index, active) in
            self.active_tasks.iter_mut().enumerate().filter(|(_, active)| active.task.is_none())
        {
            let progress = self.restorer.progress(index);
            active.status.restore = progress;
            active.loss =
                active.loss.take().or_else(|| self.restorer.loss(index).map(str::to_owned));
            active.status.trouble = active.loss.clone().or(damage.remove(&index));
            active.status.phase = match active.status.trouble {
                Some(_) => Phase::Stopped,
                None if active.warn_at.is_zero() => Phase::Restoring,
                None => Phase::Starting,
            };
            if !progress.is_done()
                || active.loss.is_some()
                || !job.has_globals.load(Ordering::Acquire)
                || job.parts.clock.elapsed() < active.open_at
            {
                continue;
            }
            let store_partition = |store_ref| match store_ref {
                StoreRef::Store(store) => Arc::new(
                    job.store_partition(store, active.partition)
                        .through(tools.mailbox.write_behind.clone()),
                ) as _,
                StoreRef::Global(source) => Arc::new(job.global_rows(source)) as _,
            };
            let mut task =
                Task::open(job.topology.clone(), active.stage, active.partition, store_partition)?;
            if task.versions().iter().any(|(&step, &version)| version > tools.running[step].version)
            {
                // Its last owner ran a version that this host has yet to load.
                active.open_at = job.parts.clock.elapsed() + OPEN_RETRY_DELAY;
                continue;
            }
            match find_starts(job, &mut task, active.partition, &self.group_offsets) {
                Ok(None) => {}
                Ok(loss) => {
                    active.loss = loss;
                    continue;
                }
                // One partition without a leader must not hold up the worker's other tasks.
                Err(error) if error.kind == ErrorKind::Retry => {
                    let now = job.parts.clock.elapsed();
                    if now >= active.warn_at {
                        tracing::warn!("{error}; trying again");
                        active.warn_at = now + WARN_INTERVAL;
                    }
                    active.open_at = now + OPEN_RETRY_DELAY;
                    break;
                }
                // After a long stall, what is gone from its input may be what its successor has read.
                Err(_) if has_been_overtaken(job, active)? => {
                    return Err(Error::restart("another host has gone on with a task"));
                }
                Err(error) => return Err(error),
            }
            // After a loss, what the group has is the evidence of it.
            active.has_unposted_offsets = job.parts.accepts_loss
                || task.offsets().any(|(topic, offset)| {
                    let committed = self.group_offsets.get(&job.partition(topic, active.partition));
                    offset > committed.map(|it| it.offset)
                });
            if tools.fresh_tasks.contains(&(active.stage, active.partition)) {
                task.forget_quiet();
            }
            task.switch_to(tools.running)?;
            if progress.records > 0 {
                let (stage, partition, records) =
                    (&active.status.stage, active.partition, progress.records);
                tracing::info!(
                    stage,
                    partition,
                    records,
                    "task {stage}/{partition}: replayed {records} changelog records"
                );
            }
            active.task = Some(task);
            opened = true;
        }
        if opened {
            // Its start and its versions are committed before it takes a record.
            self.commit(tools)?;
            for active in self.active_tasks.iter().filter(|active| active.task.is_some()) {
                tools.fresh_tasks.remove(&(active.stage, active.partition));
            }
        }
        Ok(opened)
    }
}

fn has_been_overtaken(job: &Job, active: &ActiveTask) -> Result<bool> {
    let plan = &job.topology.plan;
    for store in plan.stores_of(active.stage, active.partition) {
        let partition = job.partition(plan.stores[store].changelog, active.partition);
        let checkpoint =
            job.store_partition(store, active.partition).checkpoint()?.unwrap_or_default();
        if checkpoint.is_behind(job.parts.log.offset(&partition, At::End)?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Moves the task's inputs to where they begin. Returns what a truncation has cost it, if it may not.
fn find_starts(
    job: &Job,
    task: &mut Task,
    index: u32,
    group: &Positions,
) -> Result<Option<String>> {
    let log = &*job.parts.log;
    for (topic, stored) in task.offsets().collect::<Vec<_>>() {
        let partition = job.partition(topic, index);
        let stored = stored.map(|offset| Position { offset, epoch: task.epoch(topic) });
        let known = stored.max(group.get(&partition).copied());
        let mut position = first_position(job, &partition, known)?;
        let ends = log.ends(std::slice::from_ref(&partition))?;
        if let Some(lost) =
            truncation::find(log, &[(partition.clone(), position)].into(), &ends)?.pop()
        {
            if !job.parts.accepts_loss {
                return Ok(Some(lost.of_input()));
            }
            tracing::warn!("{}; reading on from offset {}", lost.cause(), lost.from);
            position.offset = lost.from;
            task.rewind(topic, lost.from);
        }
        task.skip_to(topic, past_retention(job, &partition, position.offset)?);
        task.set_epoch(topic, ends[&partition].epoch);
    }
    Ok(None)
}

fn first_position(job: &Job, partition: &Partition, known: Option<Position>) -> Result<Position> {
    let partitions = std::slice::from_ref(partition);
    let bare = |offset| Position { offset, epoch: None };
    let offset_at = |at| job.parts.log.offset(partition, at).map(bare);
    let source =
        job.topology.pipeline.sources.iter().find(|source| source.topic == partition.topic);
    let known = known.or(job.imported_offsets.get(partition).copied().map(bare));
    let reset = job.starts.get(&partition.topic).map(|&time| Start::Time(time));
    Ok(
        match (
            known,
            reset.as_ref().or(source.map(|source| &source.start)).unwrap_or(&Start::Earliest),
        ) {
            (Some(known), _) => known,
            (None, Start::Earliest) => return offset_at(At::Start),
            (None, Start::Latest) => return offset_at(At::End),
            (None, Start::Time(time)) => return offset_at(At::Time(*time)),
            (None, Start::Group(group)) => {
                match job.parts.log.group_offsets(group, Some(partitions))?.pop() {
                    // Not every client commits a true epoch.
                    Some(it) => bare(it.offset),
                    // A group commits nothing for a partition that it has never had a record from.
                    None if job
                        .parts
                        .log
                        .group_offsets(group, None)?
                        .iter()
                        .any(|other| other.partition.topic == partition.topic) =>
                    {
                        return offset_at(At::Start);
                    }
                    None => {
                        return Err(Error::refused(format!(
                            "group `{group}` has no offsets on topic `{}`; correct the source's `start`",
                            partition.topic
                        )));
                    }
                }
            }
        },
    )
}

fn past_retention(job: &Job, partition: &Partition, offset: i64) -> Result<i64> {
    let start = job.parts.log.offset(partition, At::Start)?;
    if offset < start {
        let loss = format!(
            "retention has removed offsets {offset} to {} of {partition} before the job read them",
            start - 1
        );
        if !job.parts.skips_removed_input {
            return Err(Error::refused(format!(
                "{loss}. To keep the state and go on without them, run once with --skip-removed-input; \
                 to start over, use `wasmill reset`"
            )));
        }
        tracing::warn!("{loss}; going on without them");
    }
    Ok(offset.max(start))
}
