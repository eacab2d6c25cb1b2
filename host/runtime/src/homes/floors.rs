//! Finds the **floor** of each source that is read in place: the lowest clock that any of its
//! partitions' tasks has committed, on whatever host. A silent partition is waited for as long as
//! after a repartition.

use crate::job::service::Work;
use crate::log::{At, Partition};
use crate::{Job, Result, notes};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::{LIVE_MILLIS, SILENCE_MILLIS_MAX, SourceFloor};
use wasmill_pipeline::Patience;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Floors {
    look_at: Duration,
    /// The partitions that have been read to the end.
    silent: BTreeMap<Partition, Silence>,
}

#[derive(Clone, Copy)]
struct Silence {
    end: i64,
    since: Duration,
    /// The source's highest clock when it began, and when that first moved on.
    highest: i64,
    left_at: Option<Duration>,
}

impl Work for Floors {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        let (now, wall) = (job.parts.clock.elapsed(), job.parts.clock.wall());
        if now < self.look_at || job.group.placement().is_none() {
            return Ok(false);
        }
        self.look_at = now + LOOK_INTERVAL;
        let mut ends_by_source = Vec::new();
        for source in (0..pipeline.sources.len()).filter(|&source| plan.has_floor(source)) {
            let partitions = job.partitions(plan.source_topics[source]);
            ends_by_source.push((source, job.parts.log.offsets(&partitions, At::End)?));
        }
        if ends_by_source.is_empty() {
            return Ok(false);
        }
        // Asking for all does not wait for transactions that are open.
        let committed = job.committed(None)?;
        let committed: BTreeMap<_, _> = committed.iter().map(|it| (&it.partition, it)).collect();
        for (source, ends) in ends_by_source {
            let offset_of = |partition| committed.get(partition);
            let clock_of = |it| offset_of(it).and_then(|it| notes::noted_clock(it)).unwrap_or(-1);
            let highest = ends.keys().map(clock_of).max().unwrap_or(-1);
            let clocks = ends.iter().map(|(partition, &end)| {
                let is_read = offset_of(partition).is_some_and(|it| it.offset >= end);
                (clock_of(partition), self.silence(partition, is_read.then_some(end), highest, now))
            });
            let (clocks, quiet) = (clocks.collect::<Vec<_>>(), pipeline.sources[source].quiet);
            job.inputs.floors.lock()[source] = lowest(&clocks, quiet, now, wall);
        }
        Ok(false)
    }
}

impl Floors {
    /// `end` is that of the partition, if it has been read that far.
    fn silence(
        &mut self,
        partition: &Partition,
        end: Option<i64>,
        highest: i64,
        now: Duration,
    ) -> Option<Silence> {
        let (known, end) = (self.silent.remove(partition), end?);
        let new = Silence { end, since: now, highest, left_at: None };
        let mut silence = known.filter(|it| it.end == end).unwrap_or(new);
        silence.left_at = silence.left_at.or((highest > silence.highest).then_some(now));
        self.silent.insert(partition.clone(), silence);
        Some(silence)
    }
}

/// Each partition has its clock, and its silence.
fn lowest(
    partitions: &[(i64, Option<Silence>)],
    quiet: Patience,
    now: Duration,
    wall: i64,
) -> SourceFloor {
    let highest = partitions.iter().map(|&(time, _)| time).max().unwrap_or(-1);
    let is_brief = quiet.is_written || highest >= wall - LIVE_MILLIS;
    // As after a repartition, it is quiet after one `quiet`, and passed after another.
    let millis_max = if is_brief { 2 * quiet.millis } else { SILENCE_MILLIS_MAX };
    let is_over = |since: Duration| (now - since).as_millis() as i64 >= millis_max;
    // For old records, only the time counts in which the others have gone on without it.
    let is_passed =
        |it: Silence| if is_brief { Some(it.since) } else { it.left_at }.is_some_and(is_over);
    let awaited = partitions.iter().filter(|(_, silence)| !silence.is_some_and(is_passed));
    SourceFloor {
        time: awaited.map(|&(time, _)| time).min().unwrap_or(highest),
        is_silent: partitions.iter().all(|(_, it)| it.is_some_and(|it| is_over(it.since))),
    }
}
