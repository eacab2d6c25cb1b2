//! Opens a restored task, and decides where its inputs begin.

use super::Tools;
use super::shift::{Shift, Slot};
use crate::log::{At, Partition};
use crate::{Error, ErrorKind, Job, Result};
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
        let mut opened = false;
        for (index, slot) in
            self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.task.is_none())
        {
            let progress = self.restorer.progress(index);
            slot.status.restore = progress;
            if !progress.is_done()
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
            let start = |(topic, stored): (_, Option<i64>)| {
                let partition = job.partition(topic, slot.partition);
                let known = stored.max(self.group_offsets.get(&partition).copied());
                Ok((topic, first_offset(job, partition, known)?))
            };
            match task.offsets().map(start).collect::<Result<Vec<_>>>() {
                Ok(starts) => {
                    starts.into_iter().for_each(|(topic, offset)| task.skip_to(topic, offset))
                }
                // One partition without a leader must not hold up the worker's other tasks.
                Err(error) if error.kind == ErrorKind::Retry => {
                    tracing::warn!("{error}; trying again");
                    slot.open_at = job.parts.clock.elapsed() + OPEN_RETRY_DELAY;
                    continue;
                }
                // After a long stall, what is gone from its input may be what its successor has read.
                Err(_) if has_been_overtaken(job, slot)? => {
                    return Err(Error::restart("another host has gone on with a task"));
                }
                Err(error) => return Err(error),
            }
            slot.owes_offsets = task.offsets().any(|(topic, offset)| {
                offset > self.group_offsets.get(&job.partition(topic, slot.partition)).copied()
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

fn first_offset(job: &Job, partition: Partition, known: Option<i64>) -> Result<i64> {
    let partitions = std::slice::from_ref(&partition);
    let offset_at = |at| job.parts.log.offset(&partition, at);
    let source =
        job.blueprint.pipeline.sources.iter().find(|source| source.topic == partition.topic);
    let known = known.or(job.imported_offsets.get(&partition).copied());
    let reset = job.starts.get(&partition.topic).map(|&time| Start::Time(time));
    let offset = match (
        known,
        reset.as_ref().or(source.map(|source| &source.start)).unwrap_or(&Start::Earliest),
    ) {
        (Some(known), _) => known,
        (None, Start::Earliest) => return offset_at(At::Start),
        (None, Start::Latest) => return offset_at(At::End),
        (None, Start::Time(time)) => return offset_at(At::Time(*time)),
        (None, Start::Group(group)) => {
            match job.parts.log.group_offsets(group, Some(partitions))?.pop() {
                Some(committed) => committed.offset,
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
    };
    let (start, end) = (offset_at(At::Start)?, offset_at(At::End)?);
    if offset > end {
        return Err(Error::refused(format!(
            "the job has read {partition} up to offset {offset}, but it ends at {end}: the topic has \
             been recreated or cut short. Start over with `wasmill reset`"
        )));
    }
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
