//! Finds the **floor** of each source that is read in place: the lowest clock that any of its
//! partitions' tasks has committed, on whatever host. A silent partition is passed by the rules that
//! hold after a repartition.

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
    /// The partitions that have been read to the end: that offset, and since when.
    silent: BTreeMap<Partition, (i64, Duration)>,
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
        let committed = job.parts.log.group_offsets(&pipeline.name, None)?;
        let committed: BTreeMap<_, _> = committed.iter().map(|it| (&it.partition, it)).collect();
        for (source, ends) in ends_by_source {
            // The silence before a load is no reason to pass the partitions that it has yet to reach.
            let has_woken = |(partition, end): (&Partition, &i64)| {
                self.silent.get(partition).is_some_and(|(offset, _)| offset != end)
            };
            if job.inputs.floors.lock()[source].is_silent && ends.iter().any(has_woken) {
                self.silent.retain(|partition, _| !ends.contains_key(partition));
            }
            let clocks = ends.into_iter().map(|(partition, end)| {
                let offset = committed.get(&partition);
                let is_read = offset.is_some_and(|it| it.offset >= end);
                let time = offset.and_then(|it| notes::noted_clock(it)).unwrap_or(-1);
                (time, self.silence(partition, is_read.then_some(end), now))
            });
            let floor = lowest(&clocks.collect::<Vec<_>>(), pipeline.sources[source].quiet, wall);
            job.inputs.floors.lock()[source] = floor;
        }
        Ok(false)
    }
}

impl Floors {
    /// For how many milliseconds the partition has been read to this same end.
    fn silence(&mut self, partition: Partition, end: Option<i64>, now: Duration) -> Option<i64> {
        let known = self.silent.remove(&partition);
        let since = known.filter(|&(offset, _)| Some(offset) == end).map_or(now, |it| it.1);
        self.silent.insert(partition, (end?, since));
        Some((now - since).as_millis() as i64)
    }
}

/// Each partition has its clock, and the length of its silence.
fn lowest(partitions: &[(i64, Option<i64>)], quiet: Patience, wall: i64) -> SourceFloor {
    let highest = partitions.iter().map(|&(time, _)| time).max().unwrap_or(-1);
    let is_brief = quiet.is_written || highest >= wall - LIVE_MILLIS;
    // As after a repartition, it is quiet after one `quiet`, and passed after another.
    let silence_max = if is_brief { 2 * quiet.millis } else { SILENCE_MILLIS_MAX };
    let awaited = partitions.iter().filter(|&&(_, silence)| silence < Some(silence_max));
    let lowest = awaited.map(|&(time, _)| time).min();
    SourceFloor { time: lowest.unwrap_or(highest), is_silent: lowest.is_none() }
}
