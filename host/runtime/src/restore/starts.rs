//! Decides where a restored task's inputs begin.

use crate::job::inputs::own_offsets;
use crate::log::{At, Partition, Position, Positions, truncation};
use crate::report::TaskId;
use crate::{Error, Job, Log, Result};
use wasmill_engine::Task;
use wasmill_pipeline::{EdgeKind, PhysicalPlan, Pipeline, Start, unaliased};

/// Whether another host has committed for the task since its stores here were restored.
pub(super) fn has_been_overtaken(job: &Job, task: TaskId) -> Result<bool> {
    let (plan, (stage, index)) = (&job.topology.plan, job.slot_of(task));
    for store in plan.stores_of(stage, index) {
        let partition = job.partition(plan.stores[store].changelog, index);
        let checkpoint = job.store_partition(store, index).checkpoint()?.unwrap_or_default();
        if checkpoint.is_behind(job.parts.log.offset(&partition, At::End)?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Moves the task's inputs to where they begin. Returns what a truncation has cost it, if it may not.
pub(super) fn find_starts(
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
    let bare = |offset| Position { offset, epoch: None };
    if let Some(known) = known.or(job.inputs.imported_offsets.get(partition).copied().map(bare)) {
        return Ok(known);
    }
    let source =
        job.topology.pipeline.sources.iter().find(|source| source.topic == partition.topic);
    let reset = job.inputs.starts.get(&partition.topic).map(|&time| Start::Time(time));
    let start = reset.as_ref().or(source.map(|source| &source.start)).unwrap_or(&Start::Earliest);
    // Not every client commits a true epoch, so a group's is not taken.
    first_offset(&*job.parts.log, partition, start).map(bare)
}

/// For an edit: whether its new sources can begin. A task that cannot would stop its host, and the rest of the job with it.
pub(crate) fn check_starts(job: &Job, pipeline: &Pipeline, plan: &PhysicalPlan) -> Result<()> {
    let (log, old) = (&*job.parts.log, &job.topology.pipeline);
    let known = own_offsets(log, pipeline, None)?;
    for (source, &topic) in pipeline.sources.iter().zip(&plan.source_topics) {
        if source.gives.kind == EdgeKind::Global
            || old.name_of_stored(&source.identity.stored).is_some()
        {
            continue;
        }
        let of_source =
            |error: Error| Error { message: format!("source `{}`: {error}", source.name), ..error };
        for partition in
            (0..plan.topic(topic).partitions).map(|it| Partition::new(&source.topic, it))
        {
            let first = match (known.iter().find(|it| it.partition == partition), &source.start) {
                (Some(known), _) => known.offset,
                (None, Start::Group(_)) => {
                    first_offset(log, &partition, &source.start).map_err(of_source)?
                }
                (None, _) => continue,
            };
            if first < log.offset(&partition, At::Start)? && !job.parts.skips_removed_input {
                return Err(of_source(Error::refused(format!(
                    "it would begin at offset {first} of {partition}, which retention has removed; give it another `start`, \
                     and only new steps and sinks to feed"
                ))));
            }
        }
    }
    Ok(())
}

pub(crate) fn first_offset(log: &dyn Log, partition: &Partition, start: &Start) -> Result<i64> {
    let group = match start {
        Start::Earliest => return log.offset(partition, At::Start),
        Start::Latest => return log.offset(partition, At::End),
        Start::Time(time) => return log.offset(partition, At::Time(*time)),
        Start::Group(group) => group,
    };
    if let Some(committed) = log.group_offsets(group, Some(std::slice::from_ref(partition)))?.pop()
    {
        return Ok(committed.offset);
    }
    let topic = unaliased(&partition.topic);
    // A group commits nothing for a partition that it has never had a record from.
    if log.group_offsets(group, None)?.iter().any(|it| it.partition.topic == topic) {
        return log.offset(partition, At::Start);
    }
    Err(Error::refused(format!(
        "group `{group}` has no offsets on topic `{topic}`; correct the source's `start`"
    )))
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
