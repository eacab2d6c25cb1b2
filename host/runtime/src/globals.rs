//! This host's copy of each global table. It follows the topic with no regard to time, and no task
//! starts before it has caught up once.

use crate::log::{At, Partition, Reader, Subscription};
use crate::shelf::{Checkpoint, Shelf};
use crate::{Error, Job, Result, WriteBatch};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{Failure, Fault, GlobalUpdate, Records, Tallies, Tally};
use wasmill_formats::Keying;
use wasmill_pipeline::{EdgeKind, OnError, TopicId};

/// The partition number under which a copy's rows are kept. The real ones hold its checkpoints.
const ROWS: u32 = u32::MAX;
const AIM_INTERVAL: Duration = Duration::from_secs(60);
/// A running copy may fall this far behind whatever the topic's retention, which may well be 0.
const LAG_ALLOWED_MILLIS: i64 = 600_000;

pub(crate) struct Globals {
    reader: Box<dyn Reader>,
    lanes: Vec<Lane>,
    inboxes: Vec<Records>,
    aim_at: Duration,
}

struct Lane {
    source: usize,
    topic: TopicId,
    partition: Partition,
    position: i64,
    /// Where the partition ended at `aimed_at`, by the wall clock.
    target: i64,
    aimed_at: i64,
    /// Every tombstone that the copy still needs was written after this.
    whole_at: i64,
    is_loaded: bool,
}

impl Lane {
    fn note_progress(&mut self) {
        if self.position >= self.target {
            (self.whole_at, self.is_loaded) = (self.aimed_at, true);
        }
    }

    fn check_tombstones(&self, job: &Job, now: i64) -> Result<()> {
        let oldest = job.tombstones_since(self.topic).min(now - LAG_ALLOWED_MILLIS);
        if self.whole_at >= oldest || job.parts.is_on_files {
            return Ok(());
        }
        let remedy = match self.is_loaded {
            true => "start the host again, and it loads the table afresh",
            false => "raise that above the time that a load takes, and start the host again",
        };
        Err(Error::refused(format!(
            "this host's copy of {} has been behind for longer than that topic's delete.retention.ms, \
             and may have missed deletes; {remedy}",
            self.partition
        )))
    }
}

impl Job {
    /// Named by the very topic and how it is read too, so that a change to either starts a new copy.
    fn global_shelf(&self, source: usize, partition: u32) -> Shelf {
        let topic = &self.topics[self.blueprint.layout.source_topics[source].0 as usize];
        let source = &self.blueprint.pipeline.sources[source];
        let transcoders = [&source.transcoders.key, &source.transcoders.value]
            .map(|it| it.as_ref().map(|it| it.fingerprint()));
        let mut reading = serde_json::json!([
            transcoders,
            source.topic,
            topic.id.map(|id| format!("{id:x}")),
            source.key,
            source.encoding.key.kind() as u8,
            source.encoding.value.kind() as u8
        ]);
        if let Some(parts) = reading.as_array_mut() {
            parts.extend(source.envelope.map(|envelope| envelope.to_string().into()));
            // On files the copy is all there is, so it cannot be loaded afresh in another spelling.
            let is_by_value = source.keying == Keying::ByValue && source.may_have_json_keys();
            parts.extend((is_by_value && !self.parts.is_on_files).then(|| "by value".into()));
        }
        let name = format!(
            "{}.{:.16}",
            source.identity.stored,
            crate::versions::digest(reading.to_string().as_bytes())
        );
        Shelf::new(self.parts.store.clone(), &name, partition)
    }

    pub(crate) fn global_rows(&self, source: usize) -> Shelf {
        self.global_shelf(source, ROWS)
    }
}

impl Globals {
    pub fn shelves(&self, job: &Job) -> impl Iterator<Item = Shelf> {
        self.lanes.iter().flat_map(|lane| {
            [job.global_shelf(lane.source, lane.partition.index), job.global_rows(lane.source)]
        })
    }

    /// Nothing if the pipeline has no global table.
    pub fn start(job: &Job) -> Result<Option<Globals>> {
        let (pipeline, layout, log) =
            (&job.blueprint.pipeline, &job.blueprint.layout, &job.parts.log);
        let (mut lanes, mut subscriptions) = (Vec::new(), Vec::new());
        for source in (0..pipeline.sources.len())
            .filter(|&source| pipeline.sources[source].gives.kind == EdgeKind::Global)
        {
            let topic = layout.source_topics[source];
            let partitions: Vec<_> = (0..layout.topic(topic).partitions)
                .map(|index| job.partition(topic, index))
                .collect();
            let aimed_at = job.parts.clock.wall();
            let (starts, ends) =
                (log.offsets(&partitions, At::Start)?, log.offsets(&partitions, At::End)?);
            let checkpoint =
                |partition: &Partition| job.global_shelf(source, partition.index).checkpoint();
            let mut known = partitions.iter().map(checkpoint).collect::<Result<Vec<_>, _>>()?;
            let has_gap = partitions.iter().zip(&known).any(|(partition, known)| {
                // Unlike a changelog's checkpoint, this one is past its commit's marker.
                known.is_some_and(|known| {
                    !(starts[partition]..=ends[partition]).contains(&known.offset)
                        || (known.offset < ends[partition]
                            && known.written_at < job.tombstones_since(topic))
                })
            });
            // On files the copy is all that is left of earlier runs, and each brings its own input.
            if has_gap && !job.parts.is_on_files {
                partitions
                    .iter()
                    .try_for_each(|partition| job.global_shelf(source, partition.index).wipe())?;
                job.global_rows(source).wipe()?;
            }
            if has_gap || job.parts.is_on_files {
                known.fill(None);
            }
            for (partition, known) in partitions.into_iter().zip(known) {
                let position = known.map_or(starts[&partition], |known| known.offset);
                subscriptions.push(Subscription {
                    partition: partition.clone(),
                    offset: Some(position),
                    inbox: lanes.len(),
                    topic,
                });
                let target = ends[&partition];
                let whole_at =
                    known.filter(|_| position < target).map_or(aimed_at, |known| known.written_at);
                lanes.push(Lane {
                    source,
                    topic,
                    partition,
                    position,
                    target,
                    aimed_at,
                    whole_at,
                    is_loaded: position >= target,
                });
            }
        }
        job.has_globals.store(lanes.is_empty(), Ordering::Release);
        if lanes.is_empty() {
            return Ok(None);
        }
        let mut reader = log.reader()?;
        reader.assign(&subscriptions)?;
        let aim_at = job.parts.clock.elapsed() + AIM_INTERVAL;
        Ok(Some(Globals { reader, inboxes: vec![Records::default(); lanes.len()], lanes, aim_at }))
    }

    /// Gives the partitions' present ends to the lanes that have reached their targets.
    fn aim_again(&mut self, job: &Job) {
        self.aim_at = job.parts.clock.elapsed() + AIM_INTERVAL;
        for lanes in self.lanes.chunk_by_mut(|a, b| a.topic == b.topic) {
            let partitions: Vec<_> = lanes.iter().map(|lane| lane.partition.clone()).collect();
            let now = job.parts.clock.wall();
            // While the log does not answer, the copy ages.
            let Ok(ends) = job.parts.log.offsets(&partitions, At::End) else { continue };
            for lane in lanes.iter_mut().filter(|lane| lane.position >= lane.target) {
                (lane.target, lane.aimed_at) = (ends[&lane.partition], now);
                lane.note_progress();
            }
        }
    }

    /// Returns whether anything came.
    pub fn follow(&mut self, job: &Job) -> Result<bool> {
        if job.parts.clock.elapsed() >= self.aim_at {
            self.aim_again(job);
        }
        // What is left over waits for its schema.
        let is_waiting = self.inboxes.iter().any(|inbox| !inbox.is_empty());
        let count =
            if is_waiting { 0 } else { self.reader.fill(&mut self.inboxes, Duration::ZERO)? };
        let (positions, now) = (self.reader.positions()?, job.parts.clock.wall());
        let is_loading = self.lanes.iter().any(|lane| !lane.is_loaded);
        let mut has_moved = false;
        for (lane, inbox) in self.lanes.iter_mut().zip(&mut self.inboxes) {
            let Some(&position) =
                positions.get(&lane.partition).filter(|&&position| position > lane.position)
            else {
                continue;
            };
            lane.check_tombstones(job, now)?;
            let (source, rows) = (
                &job.blueprint.pipeline.sources[lane.source],
                Arc::new(job.global_rows(lane.source)),
            );
            let place = (lane.partition.index, job.blueprint.layout.topic(lane.topic).partitions);
            let mut update = GlobalUpdate::new(source, rows.clone(), place, is_loading);
            let (mut position, mut applied) = (position, inbox.len());
            for index in 0..inbox.len() {
                let record = inbox.get(index);
                match update.apply(&record, now) {
                    Ok(None) => {}
                    Ok(Some(fault)) => report(job, lane.source, fault, now),
                    Err(Failure::Waiting) => {
                        (position, applied) = (record.offset, index);
                        break;
                    }
                    Err(failure) => return Err(Error::refused(failure.to_string())),
                }
            }
            inbox.drop_first(applied);
            if position == lane.position {
                continue;
            }
            lane.position = position;
            lane.note_progress();
            let mut batch = WriteBatch::default();
            for change in update.state().changes() {
                rows.stage_entry(&mut batch, change.key, change.value);
            }
            let checkpoint = Checkpoint { offset: position, written_at: lane.whole_at };
            job.global_shelf(lane.source, lane.partition.index).stage(
                &mut batch,
                std::iter::empty(),
                checkpoint,
            );
            job.parts.store.write(&batch)?;
            job.global_mendings.fetch_add(update.has_mended().into(), Ordering::Release);
            has_moved = true;
        }
        if has_moved && job.parts.is_on_files {
            job.parts.log.purge(&positions)?;
        }
        let read = self.lanes.iter().map(|lane| (lane.partition.clone(), lane.position));
        job.read_until.lock().extend(read);
        if self.lanes.iter().all(|lane| lane.is_loaded) {
            job.has_globals.store(true, Ordering::Release);
        }
        Ok(count > 0)
    }
}

/// It counts as skipped, with the first worker's records.
fn report(job: &Job, source: usize, fault: Fault, now: i64) {
    match job.blueprint.pipeline.sources[source].on_error {
        OnError::Skip => tracing::warn!("passed over a record: {fault}"),
        _ => tracing::warn!("{fault}; a lookup of that row fails until the topic has a good one"),
    }
    let total = Tally { skipped: 1, ..Tally::default() };
    let mut parts = vec![Tally::default(); source];
    parts.push(total);
    let meters = &mut job.desks[0].report.lock().meters;
    meters.tallies += &Tallies { total, parts };
    meters.note_passed_over(&[fault], now);
}
