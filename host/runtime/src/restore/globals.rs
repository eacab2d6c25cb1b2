//! This host's copy of each global table. It follows the topic with no regard to time, and no task
//! starts before it has caught up once.

use crate::job::service::Work;
use crate::log::{At, Fetch, Partition, Pending, Position, Positions, Reader, truncation};
use crate::storage::store_partition::{Checkpoint, StorePartition};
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
    /// Nothing after it has failed.
    reader: Option<Box<dyn Reader>>,
    followers: Vec<Follower>,
    inboxes: Vec<Records>,
    aim_at: Duration,
    /// The partitions' ends, and when they were asked for by the wall clock.
    asked: Option<(Pending<Positions>, i64)>,
}

struct Follower {
    /// It stays the same through edits of the pipeline.
    copy: String,
    source: usize,
    topic: TopicId,
    partition: Partition,
    position: i64,
    epoch: Option<i32>,
    /// Where the partition ended at `aimed_at`, by the wall clock.
    target: i64,
    aimed_at: i64,
    /// Every tombstone that the copy still needs was written after this.
    whole_at: i64,
    is_loaded: bool,
}

impl Follower {
    fn note_progress(&mut self) {
        if self.position >= self.target {
            (self.whole_at, self.is_loaded) = (self.aimed_at, true);
        }
    }

    fn may_have_missed_deletes(&self, job: &Job, now: i64) -> bool {
        let oldest = job.tombstones_since(self.topic).min(now - LAG_ALLOWED_MILLIS);
        self.whole_at < oldest && !job.capabilities.is_local
    }
}

/// Its tasks must not read a copy while that is wiped, so the whole job is opened again.
fn load_afresh(job: &Job, cause: String) -> bool {
    tracing::warn!("{cause}; loading that global table afresh");
    job.outdate();
    false
}

fn global_partition(job: &Job, source: usize, partition: u32) -> StorePartition {
    StorePartition::new(job.parts.store.clone(), &copy_name(job, source), partition)
}

/// It has the very topic and how that is read too, so that a change to either starts a new copy.
fn copy_name(job: &Job, source: usize) -> String {
    let topic = &job.topics[job.topology.plan.source_topics[source].0 as usize];
    let source = &job.topology.pipeline.sources[source];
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
        // With a local log the copy is all there is, so it cannot be loaded afresh in another spelling.
        let is_by_value = source.keying == Keying::ByValue && source.may_have_json_keys();
        parts.extend((is_by_value && !job.capabilities.is_local).then(|| "by value".into()));
    }
    format!(
        "{}.{:.16}",
        source.identity.stored,
        crate::digest::digest(reading.to_string().as_bytes())
    )
}

fn source_of_copy(job: &Job, copy: &str) -> Option<usize> {
    global_sources(job).find(|&source| copy_name(job, source) == copy)
}

pub(crate) fn global_rows(job: &Job, source: usize) -> StorePartition {
    global_partition(job, source, ROWS)
}

fn global_sources(job: &Job) -> impl Iterator<Item = usize> {
    let sources = &job.topology.pipeline.sources;
    (0..sources.len()).filter(|&source| sources[source].gives.kind == EdgeKind::Global)
}

pub(crate) fn global_partitions(job: &Job) -> impl Iterator<Item = StorePartition> {
    global_sources(job).flat_map(move |source| {
        let plan = &job.topology.plan;
        let partitions = 0..plan.topic(plan.source_topics[source]).partitions;
        partitions.chain([ROWS]).map(move |index| global_partition(job, source, index))
    })
}

impl Work for Globals {
    fn feeds_tasks(&self) -> bool {
        true
    }

    fn carry_over(&mut self, job: &Job) -> bool {
        self.followers.retain_mut(|it| {
            let Some(source) = source_of_copy(job, &it.copy) else { return false };
            (it.source, it.topic) = (source, job.topology.plan.source_topics[source]);
            true
        });
        // The reader knows the followers by their places.
        self.reader.take_if(|_| self.followers.len() < self.inboxes.len());
        self.inboxes.truncate(self.followers.len());
        true
    }

    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        if self.followers.is_empty() {
            return Ok(false);
        }
        if self.reader.is_none() {
            let position = |it: &Follower| Position { offset: it.position, epoch: it.epoch };
            let known =
                self.followers.iter().map(|it| (it.partition.clone(), position(it))).collect();
            if let Some(lost) = truncation::find_now(&*job.parts.log, &known)?.first() {
                return Ok(load_afresh(job, lost.cause()));
            }
            let partitions: Vec<_> = known.into_keys().collect();
            let starts = job.parts.log.offsets(&partitions, At::Start)?;
            if let Some(follower) =
                self.followers.iter().find(|it| it.position < starts[&it.partition])
            {
                return Ok(load_afresh(
                    job,
                    format!("retention has removed unread rows of {}", follower.partition),
                ));
            }
            self.start_reading(job)?;
        }
        self.aim_again(job);
        // A reader that has failed cannot be trusted to have handed over all.
        let is_busy = self.follow(job, wait).inspect_err(|_| self.reader = None)?;
        // Lookups wait for the partition meanwhile.
        let damage = self.reader.as_ref().and_then(|reader| reader.damage().pop_first());
        damage.map_or(Ok(is_busy), |(_, cause)| Err(Error::retry(cause)))
    }
}

impl Globals {
    /// For those that an `earlier` job, whose successor this is, does not follow. Nothing if there are none.
    pub fn start(job: &Job, earlier: Option<&Job>) -> Result<Option<Globals>> {
        let (plan, log, mut followers) = (&job.topology.plan, &job.parts.log, Vec::new());
        for source in global_sources(job) {
            let copy = copy_name(job, source);
            if earlier.is_some_and(|earlier| source_of_copy(earlier, &copy).is_some()) {
                continue;
            }
            let topic = plan.source_topics[source];
            let partitions: Vec<_> = (0..plan.topic(topic).partitions)
                .map(|index| job.partition(topic, index))
                .collect();
            let aimed_at = job.parts.clock.wall();
            let (starts, ends) = (log.offsets(&partitions, At::Start)?, log.ends(&partitions)?);
            let checkpoint =
                |partition: &Partition| global_partition(job, source, partition.index).checkpoint();
            let mut known = partitions.iter().map(checkpoint).collect::<Result<Vec<_>, _>>()?;
            let stored = || partitions.iter().zip(&known).filter_map(|(at, it)| Some((at, (*it)?)));
            let verified = stored().map(|(at, it)| (at.clone(), it.verified)).collect();
            let has_gap = !truncation::find(&**log, &verified, &ends)?.is_empty()
                || stored().any(|(partition, known)| {
                    // Unlike a changelog's checkpoint, this one is past its commit's marker.
                    let end = ends[partition].offset;
                    !(starts[partition]..=end).contains(&known.offset)
                        || (known.offset < end && known.written_at < job.tombstones_since(topic))
                });
            // With a local log the copy is all that is left of earlier runs, and each brings its own input.
            if has_gap && !job.capabilities.is_local {
                partitions.iter().try_for_each(|partition| {
                    global_partition(job, source, partition.index).wipe()
                })?;
                global_rows(job, source).wipe()?;
            }
            if has_gap || job.capabilities.is_local {
                known.fill(None);
            }
            for (partition, known) in partitions.into_iter().zip(known) {
                let position = known.map_or(starts[&partition], |known| known.offset);
                let Position { offset: target, epoch } = ends[&partition];
                let whole_at =
                    known.filter(|_| position < target).map_or(aimed_at, |known| known.written_at);
                followers.push(Follower {
                    copy: copy.clone(),
                    source,
                    topic,
                    partition,
                    position,
                    epoch,
                    target,
                    aimed_at,
                    whole_at,
                    is_loaded: position >= target,
                });
            }
        }
        job.copies.has_globals.store(followers.is_empty(), Ordering::Release);
        if followers.is_empty() {
            return Ok(None);
        }
        let (inboxes, aim_at) =
            (vec![Records::default(); followers.len()], job.parts.clock.elapsed() + AIM_INTERVAL);
        let mut globals = Globals { reader: None, inboxes, followers, aim_at, asked: None };
        globals.start_reading(job).map(|()| Some(globals))
    }

    fn start_reading(&mut self, job: &Job) -> Result<()> {
        let to_fetch = |(inbox, follower): (usize, &Follower)| Fetch {
            partition: follower.partition.clone(),
            offset: Some(follower.position),
            epoch: follower.epoch,
            inbox,
            topic: follower.topic,
        };
        let mut reader = job.parts.log.reader()?;
        reader.assign(&self.followers.iter().enumerate().map(to_fetch).collect::<Vec<_>>())?;
        self.inboxes.iter_mut().for_each(Records::clear);
        self.reader = Some(reader);
        Ok(())
    }

    /// Gives the partitions' present ends to the followers that have reached their targets.
    fn aim_again(&mut self, job: &Job) {
        if self.asked.is_none() && job.parts.clock.elapsed() >= self.aim_at {
            self.aim_at = job.parts.clock.elapsed() + AIM_INTERVAL;
            let partitions =
                self.followers.iter().map(|follower| follower.partition.clone()).collect();
            let now = job.parts.clock.wall();
            self.asked = Some((job.parts.log.ask_for_ends(partitions), now));
        }
        let answer = self.asked.as_ref().and_then(|(it, at)| Some((it.poll()?, *at)));
        self.asked.take_if(|_| answer.is_some());
        // While the log does not answer, the copy ages.
        let Some((Ok(ends), asked_at)) = answer else { return };
        for follower in
            self.followers.iter_mut().filter(|follower| follower.position >= follower.target)
        {
            (follower.target, follower.aimed_at) = (ends[&follower.partition].offset, asked_at);
            follower.note_progress();
        }
    }

    /// Returns whether anything came.
    fn follow(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        // What is left over waits for its schema.
        let is_waiting = self.inboxes.iter().any(|inbox| !inbox.is_empty());
        let count = if is_waiting { 0 } else { reader.fill(&mut self.inboxes, wait)? };
        let (positions, epochs) = (reader.positions()?, reader.epochs()?);
        let now = job.parts.clock.wall();
        let is_loading = self.followers.iter().any(|follower| !follower.is_loaded);
        let mut has_moved = false;
        for (follower, inbox) in self.followers.iter_mut().zip(&mut self.inboxes) {
            let Some(&position) = positions
                .get(&follower.partition)
                .filter(|&&position| position > follower.position)
            else {
                continue;
            };
            if follower.may_have_missed_deletes(job, now) {
                let cause = format!(
                    "this host's copy of {} has been behind for longer than that topic's \
                     delete.retention.ms, and may have missed deletes",
                    follower.partition
                );
                return match follower.is_loaded {
                    true => Ok(load_afresh(job, cause)),
                    false => Err(Error::refused(format!(
                        "{cause}; raise that above the time that a load takes, and start the host again"
                    ))),
                };
            }
            let (source, rows) = (
                &job.topology.pipeline.sources[follower.source],
                Arc::new(global_rows(job, follower.source)),
            );
            let place =
                (follower.partition.index, job.topology.plan.topic(follower.topic).partitions);
            let mut update = GlobalUpdate::new(source, rows.clone(), place, is_loading);
            let (mut position, mut applied) = (position, inbox.len());
            for index in 0..inbox.len() {
                let record = inbox.get(index);
                match update.apply(&record, now) {
                    Ok(None) => {}
                    Ok(Some(fault)) => report(job, follower.source, fault, now),
                    Err(Failure::Waiting) => {
                        (position, applied) = (record.offset, index);
                        break;
                    }
                    Err(failure) => return Err(Error::refused(failure.to_string())),
                }
            }
            inbox.drop_first(applied);
            if position == follower.position {
                continue;
            }
            (follower.position, follower.epoch) =
                (position, follower.epoch.max(epochs.get(&follower.partition).copied()));
            follower.note_progress();
            let mut batch = WriteBatch::default();
            for change in update.state().changes() {
                rows.stage_entry(&mut batch, change.key, change.value);
            }
            let verified = Position { offset: position, epoch: follower.epoch };
            let checkpoint =
                Checkpoint { offset: position, written_at: follower.whole_at, verified };
            global_partition(job, follower.source, follower.partition.index).stage(
                &mut batch,
                std::iter::empty(),
                checkpoint,
            );
            job.parts.store.write(&batch)?;
            job.copies.global_mendings.fetch_add(update.has_mended().into(), Ordering::Release);
            has_moved = true;
        }
        if has_moved && job.capabilities.is_local {
            job.parts.log.purge(&positions)?;
        }
        let read =
            self.followers.iter().map(|follower| (follower.partition.clone(), follower.position));
        job.key_checks.read_until.lock().extend(read);
        if self.followers.iter().all(|follower| follower.is_loaded) {
            job.copies.has_globals.store(true, Ordering::Release);
        }
        Ok(count > 0 || !(wait.is_zero() || is_waiting))
    }
}

/// It counts as skipped, with the first worker's records.
fn report(job: &Job, source: usize, fault: Fault, now: i64) {
    match job.topology.pipeline.sources[source].on_error {
        OnError::Skip => tracing::warn!("passed over a record: {fault}"),
        _ => tracing::warn!("{fault}; a lookup of that row fails until the topic has a good one"),
    }
    let total = Tally { skipped: 1, ..Tally::default() };
    let mut parts = vec![Tally::default(); source];
    parts.push(total);
    let meters = &mut job.mailboxes[0].report.lock().meters;
    meters.tallies += &Tallies { total, parts };
    meters.note_passed_over(&[fault], now);
}
