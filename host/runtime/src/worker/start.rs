//! Opens a restored task, and decides where its inputs begin.

use super::shift::{Shift, Slot};
use super::{Tools, WARN_INTERVAL};
use crate::log::{At, Partition, Position, Positions};
use crate::status::Phase;
use crate::{Error, ErrorKind, Job, Result, truncation};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{Shelving, Task};
use wasmill_pipeline::Start;

const OPEN_RETRY_DELAY: Duration = Duration::from_secs(1);

impl Shift {
    /// Returns whether any task was opened.
    pub fn open_restored(&mut self, tools: &mut Tools) -> Result<bool> {
        let job = tools.job;
        let (mut opened, mut damage) = (false, self.restorer.damage());
        for (index, slot) in
            self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.task.is_none())
        {
            let progress = self.restorer.progress(index);
            slot.status.restore = progress;
            slot.loss = slot.loss.take().or_else(|| self.restorer.loss(index).map(str::to_owned));
            slot.status.trouble = slot.loss.clone().or(damage.remove(&index));
            slot.status.phase = match slot.status.trouble {
                Some(_) => Phase::Stopped,
                None if slot.warn_at.is_zero() => Phase::Restoring,
                None => Phase::Starting,
            };
            if !progress.is_done()
                || slot.loss.is_some()
                || !job.has_globals.load(Ordering::Acquire)
                || job.parts.clock.elapsed() < slot.open_at
            {
                continue;
            }
            let shelf = |shelving| match shelving {
                Shelving::Store(store) => {
                    Arc::new(job.shelf(store, slot.partition).through(tools.desk.backlog.clone()))
                        as _
                }
                Shelving::Global(source) => Arc::new(job.global_rows(source)) as _,
            };
            let mut task = Task::open(job.blueprint.clone(), slot.stage, slot.partition, shelf)?;
            if task.versions().iter().any(|(&step, &version)| version > tools.running[step].version)
            {
                // Its last owner ran a version that this host has yet to load.
                slot.open_at = job.parts.clock.elapsed() + OPEN_RETRY_DELAY;
                continue;
            }
            match find_starts(job, &mut task, slot.partition, &self.group_offsets) {
                Ok(None) => {}
                Ok(loss) => {
                    slot.loss = loss;
                    continue;
                }
                // One partition without a leader must not hold up the worker's other tasks.
                Err(error) if error.kind == ErrorKind::Retry => {
                    let now = job.parts.clock.elapsed();
                    if now >= slot.warn_at {
                        tracing::warn!("{error}; trying again");
                        slot.warn_at = now + WARN_INTERVAL;
                    }
                    slot.open_at = now + OPEN_RETRY_DELAY;
                    break;
                }
                // After a long stall, what is gone from its input may be what its successor has read.
                Err(_) if has_been_overtaken(job, slot)? => {
                    return Err(Error::restart("another host has gone on with a task"));
                }
                Err(error) => return Err(error),
            }
            // After a loss, what the group has is the evidence of it.
            slot.owes_offsets = job.parts.accepts_loss
                || task.offsets().any(|(topic, offset)| {
                    let committed = self.group_offsets.get(&job.partition(topic, slot.partition));
                    offset > committed.map(|it| it.offset)
                });
            if tools.fresh_tasks.contains(&(slot.stage, slot.partition)) {
                task.forget_quiet();
            }
            task.switch_to(tools.running)?;
            if progress.records > 0 {
                let (stage, partition, records) =
                    (&slot.status.stage, slot.partition, progress.records);
                tracing::info!(
                    stage,
                    partition,
                    records,
                    "task {stage}/{partition}: replayed {records} changelog records"
                );
            }
            slot.task = Some(task);
            opened = true;
        }
        if opened {
            // Its start and its versions are committed before it takes a record.
            self.commit(tools)?;
            for slot in self.slots.iter().filter(|slot| slot.task.is_some()) {
                tools.fresh_tasks.remove(&(slot.stage, slot.partition));
            }
        }
        Ok(opened)
    }
}

fn has_been_overtaken(job: &Job, slot: &Slot) -> Result<bool> {
    let layout = &job.blueprint.layout;
    for store in layout.stores_of(slot.stage, slot.partition) {
        let partition = job.partition(layout.stores[store].changelog, slot.partition);
        let checkpoint = job.shelf(store, slot.partition).checkpoint()?.unwrap_or_default();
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
        job.blueprint.pipeline.sources.iter().find(|source| source.topic == partition.topic);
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
