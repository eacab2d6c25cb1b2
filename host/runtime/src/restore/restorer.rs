//! Brings local stores up to the end of their changelogs, and for a standby keeps them there.

use super::bounds::{Bounds, Changelog};
use crate::log::{Fetch, Offsets, Partition, Position, Positions, Reader};
use crate::report::RestoreStatus;
use crate::storage::store_partition::{Checkpoint, StorePartition};
use crate::{Error, Job, Result, WriteBatch};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::{Record, Records, Unpacker, stored};
use wasmill_pipeline::TopicId;

/// It is [prepared](Self::prepare) and [started](Self::start), and then [fetches](Self::fetch) and
/// [applies](Self::apply) in turn. Of those, the first and the last write the store, and the others
/// may wait for the log.
pub(crate) struct Restorer {
    /// Its own, so that a long poll for input does not hold it up.
    reader: Option<Box<dyn Reader>>,
    /// In the order of their tasks.
    restores: Vec<Restore>,
    /// One for each restore.
    inboxes: Vec<Records>,
    /// Whether it reads on past its targets.
    follows: bool,
    /// What has been read and not yet stored.
    gathered: WriteBatch,
    /// How far the records in the inboxes reach.
    positions: Offsets,
    epochs: BTreeMap<Partition, i32>,
    /// By task: why it cannot be restored.
    losses: BTreeMap<usize, String>,
}

struct Restore {
    task: usize,
    store_partition: StorePartition,
    unpacker: Unpacker,
    topic: TopicId,
    partition: Partition,
    /// Nothing if the store partition is empty.
    resumes_at: Option<Position>,
    first: i64,
    stored: i64,
    read: i64,
    /// The very end, not the last stable offset: an open transaction may hide committed ones.
    target: i64,
    /// By the wall clock: when the changelog ended at `target`.
    aimed_at: i64,
    /// Every tombstone that the store partition still needs was written after this.
    whole_at: i64,
    records: u64,
}

impl Restorer {
    /// Wipes the store partitions that cannot catch up.
    pub fn prepare(job: &Job, bounds: Bounds, follows: bool) -> Result<Restorer> {
        let Bounds { changelogs, aimed_at, losses } = bounds;
        let mut restores = Vec::new();
        for changelog in changelogs.into_iter().filter(|it| !losses.contains_key(&it.task)) {
            let checkpoint = resume_from(job, &changelog)?;
            let Changelog { task, store_partition, topic, partition, end, .. } = changelog;
            let (first, target) = (checkpoint.map_or(0, |it| it.offset), end.offset);
            let whole_at = checkpoint
                .filter(|old| old.is_behind(target))
                .map_or(aimed_at, |old| old.written_at);
            if first < target || follows {
                restores.push(Restore {
                    task,
                    store_partition,
                    unpacker: Unpacker::default(),
                    topic,
                    partition,
                    resumes_at: checkpoint.map(|_| Position { offset: first, ..end }),
                    first,
                    stored: first,
                    read: first,
                    target,
                    aimed_at,
                    whole_at,
                    records: 0,
                });
            }
        }
        Ok(Restorer {
            reader: None,
            inboxes: vec![Records::default(); restores.len()],
            restores,
            follows,
            gathered: WriteBatch::default(),
            positions: Offsets::new(),
            epochs: BTreeMap::new(),
            losses,
        })
    }

    pub fn start(&mut self, job: &Job) -> Result<()> {
        let to_fetch = |(inbox, restore): (usize, &Restore)| Fetch {
            partition: restore.partition.clone(),
            offset: restore.resumes_at.map(|it| it.offset),
            epoch: restore.resumes_at.and_then(|it| it.epoch),
            inbox,
            topic: restore.topic,
        };
        let fetches: Vec<_> = self.restores.iter().enumerate().map(to_fetch).collect();
        if !fetches.is_empty() {
            self.reader.insert(job.parts.log.reader()?).assign(&fetches)?;
        }
        Ok(())
    }

    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    /// What a truncation has cost the task, with a remedy.
    pub fn loss(&self, task: usize) -> Option<&str> {
        self.losses.get(&task).map(String::as_str)
    }

    /// By task: the damaged records that it stands before, with a remedy.
    pub fn damage(&self) -> BTreeMap<usize, String> {
        let mut damage = self.reader.as_ref().map(|it| it.damage()).unwrap_or_default();
        self.restores
            .iter()
            .filter_map(|it| Some((it.task, damage.remove(&it.partition)?)))
            .collect()
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.restores.iter().map(|restore| restore.partition.clone()).collect()
    }

    pub fn is_active(&self) -> bool {
        self.reader.is_some()
    }

    pub fn progress(&self, task: usize) -> RestoreStatus {
        let own = &self.restores[self.restores.partition_point(|restore| restore.task < task)..];
        let mut progress = RestoreStatus::default();
        for restore in own.iter().take_while(|restore| restore.task == task) {
            progress.records += restore.records;
            progress.offsets_done +=
                (restore.stored.min(restore.target) - restore.first).max(0) as u64;
            progress.offsets_read +=
                (restore.read.min(restore.target) - restore.first).max(0) as u64;
            progress.offsets_total += (restore.target - restore.first).max(0) as u64;
        }
        progress
    }

    /// Makes these ends, which were asked for at `now`, the targets of these tasks.
    pub fn aim_again(&mut self, ends: &Positions, now: i64, is_wanted: impl Fn(usize) -> bool) {
        for restore in self.restores.iter_mut().filter(|restore| is_wanted(restore.task)) {
            (restore.target, restore.aimed_at) = (ends[&restore.partition].offset, now);
        }
    }

    /// Returns whether any records came.
    pub fn fetch(&mut self, wait: Duration) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let count = reader.fill(&mut self.inboxes, wait)?;
        // The last offset may be a marker or an aborted record, which only a position passes.
        self.positions = reader.positions()?;
        self.epochs.extend(reader.epochs()?);
        Ok(count > 0)
    }

    /// Returns whether it got further.
    pub fn apply(&mut self, job: &Job) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let (mut finished, mut advanced) = (Vec::new(), false);
        for (restore, inbox) in self.restores.iter_mut().zip(&mut self.inboxes) {
            let is_reading = restore.read < restore.target || self.follows;
            if is_reading && restore.whole_at < job.tombstones_since(restore.topic) {
                return Err(Error::restart(format!(
                    "restoring {} has taken longer than that topic's delete.retention.ms",
                    restore.partition
                )));
            }
            let position = self.positions.get(&restore.partition).copied().unwrap_or(0);
            if position > restore.read && is_reading {
                for record in inbox.iter() {
                    check_entry(&record, &restore.partition)?;
                    let Restore { store_partition, unpacker, .. } = restore;
                    let entry = (record.key.unwrap_or_default(), record.value);
                    unpacker.apply(entry, store_partition, |key, value| {
                        store_partition.stage_entry(&mut self.gathered, key, value)
                    })?;
                }
                restore.records += inbox.len() as u64;
                (restore.read, advanced) = (position, true);
                finished.extend((position >= restore.target).then(|| restore.partition.clone()));
            }
            if restore.read >= restore.target {
                restore.whole_at = restore.aimed_at;
            }
            inbox.clear();
        }
        if !self.follows {
            reader.unassign(&finished)?;
        }
        if !finished.is_empty() || self.gathered.bytes() >= job.budget().restore {
            self.store(job)?;
        }
        Ok(advanced)
    }

    /// Writes what has been read, with its checkpoints.
    pub fn store(&mut self, job: &Job) -> Result<()> {
        if self.restores.iter().all(|restore| restore.read == restore.stored) {
            return Ok(());
        }
        for restore in self.restores.iter().filter(|restore| restore.read > restore.stored) {
            let (offset, epoch) = (restore.read, self.epochs.get(&restore.partition).copied());
            let verified = Position { offset, epoch };
            let checkpoint = Checkpoint { offset, written_at: restore.whole_at, verified };
            restore.store_partition.stage(&mut self.gathered, std::iter::empty(), checkpoint);
        }
        // Nothing waits for a standby, and running tasks need the cores.
        match self.follows {
            true => job.parts.store.write(&self.gathered)?,
            false => job.parts.store.write_in_haste(&self.gathered)?,
        }
        self.gathered.clear();
        for restore in &mut self.restores {
            restore.stored = restore.read;
            restore.unpacker.mark_stored();
        }
        if self.restores.iter().all(|restore| restore.stored >= restore.target) {
            self.gathered = WriteBatch::default();
            self.reader.take_if(|_| !self.follows);
        }
        Ok(())
    }
}

/// Where to go on from, or nothing if the store partition is empty or had to be wiped.
fn resume_from(job: &Job, changelog: &Changelog) -> Result<Option<Checkpoint>> {
    let Changelog { store_partition, partition, topic, start, end, has_diverged, .. } = changelog;
    let Some(checkpoint) = changelog.checkpoint else { return Ok(None) };
    if !has_diverged && checkpoint.can_resume(*start, end.offset, job.tombstones_since(*topic)) {
        return Ok(Some(checkpoint));
    }
    tracing::warn!(
        "the local copy of {partition} is too far from it to catch up: restoring it in full"
    );
    store_partition.wipe()?;
    Ok(None)
}

fn check_entry(record: &Record, partition: &Partition) -> Result<()> {
    let has_key = record.key.and_then(<[u8]>::first).is_some_and(u8::is_ascii_lowercase);
    if has_key && record.value.is_none_or(|value| stored::payload(value).is_ok()) {
        return Ok(());
    }
    Err(Error::damaged(format!(
        "the record at offset {} of {partition} is not in a format that this Wasmill writes: \
         a newer one, or another program, has written to that topic",
        record.offset
    )))
}
