//! Brings local stores up to the end of their changelogs, and for a standby keeps them there.

use crate::control::TaskId;
use crate::log::{At, Partition, Reader, Subscription};
use crate::shelf::{Checkpoint, Shelf};
use crate::status::RestoreStatus;
use crate::{Error, Job, Result, WriteBatch};
use std::time::Duration;
use wasmill_engine::{Record, Records, stored};
use wasmill_pipeline::TopicId;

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
}

struct Restore {
    task: usize,
    shelf: Shelf,
    topic: TopicId,
    partition: Partition,
    first: i64,
    stored: i64,
    read: i64,
    /// The very end, not the last stable offset: an open transaction may hide committed ones.
    target: i64,
    /// By the wall clock: when the changelog ended at `target`.
    aimed_at: i64,
    /// Every tombstone that the shelf still needs was written after this.
    whole_at: i64,
    records: u64,
}

impl Restorer {
    pub fn start(job: &Job, tasks: &[TaskId], follows: bool) -> Result<Restorer> {
        let (layout, log) = (&job.blueprint.layout, &job.parts.log);
        let mut wanted = Vec::new();
        for (task, &(stage, partition)) in tasks.iter().enumerate() {
            for store in layout.stores_of(stage, partition) {
                let topic = layout.stores[store].changelog;
                wanted.push((
                    task,
                    job.shelf(store, partition),
                    topic,
                    job.partition(topic, partition),
                ));
            }
        }
        let partitions: Vec<_> = wanted.iter().map(|(.., partition)| partition.clone()).collect();
        let aimed_at = job.parts.clock.wall();
        let (starts, ends) =
            (log.offsets(&partitions, At::Start)?, log.offsets(&partitions, At::End)?);
        let (mut restores, mut subscriptions) = (Vec::new(), Vec::new());
        for (task, shelf, topic, partition) in wanted {
            let (start, target) = (starts[&partition], ends[&partition]);
            let checkpoint = resume_from(job, &shelf, &partition, topic, start, target)?;
            let offset = checkpoint.map(|checkpoint| checkpoint.offset);
            let first = offset.unwrap_or(0);
            let whole_at = checkpoint
                .filter(|old| old.is_behind(target))
                .map_or(aimed_at, |old| old.written_at);
            if first < target || follows {
                subscriptions.push(Subscription {
                    partition: partition.clone(),
                    offset,
                    inbox: restores.len(),
                    topic,
                });
                restores.push(Restore {
                    task,
                    shelf,
                    topic,
                    partition,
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
        let mut reader = (!restores.is_empty()).then(|| log.reader()).transpose()?;
        reader.as_mut().map_or(Ok(()), |reader| reader.assign(&subscriptions))?;
        let inboxes = vec![Records::default(); restores.len()];
        Ok(Restorer { reader, inboxes, restores, follows, gathered: WriteBatch::default() })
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

    /// Makes the changelogs' present ends the targets of these tasks.
    pub fn aim_again(&mut self, job: &Job, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let mut wanted: Vec<_> =
            self.restores.iter_mut().filter(|restore| is_wanted(restore.task)).collect();
        let partitions: Vec<_> = wanted.iter().map(|restore| restore.partition.clone()).collect();
        let (now, ends) = (job.parts.clock.wall(), job.parts.log.offsets(&partitions, At::End)?);
        for restore in &mut wanted {
            (restore.target, restore.aimed_at) = (ends[&restore.partition], now);
        }
        Ok(())
    }

    /// Returns whether it got further.
    pub fn advance(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        let Some(reader) = &mut self.reader else {
            return Ok(false);
        };
        reader.fill(&mut self.inboxes, wait)?;
        // The last offset may be a marker or an aborted record, which only a position passes.
        let positions = reader.positions()?;

        let (mut finished, mut advanced) = (Vec::new(), false);
        for (restore, inbox) in self.restores.iter_mut().zip(&mut self.inboxes) {
            let is_reading = restore.read < restore.target || self.follows;
            if is_reading && restore.whole_at < job.tombstones_since(restore.topic) {
                return Err(Error::restart(format!(
                    "restoring {} has taken longer than that topic's delete.retention.ms",
                    restore.partition
                )));
            }
            let position = positions.get(&restore.partition).copied().unwrap_or(0);
            if position > restore.read && is_reading {
                for record in inbox.iter() {
                    check_entry(&record, &restore.partition)?;
                    restore.shelf.stage_entry(
                        &mut self.gathered,
                        record.key.unwrap_or_default(),
                        record.value,
                    );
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

    fn store(&mut self, job: &Job) -> Result<()> {
        for restore in self.restores.iter().filter(|restore| restore.read > restore.stored) {
            let checkpoint = Checkpoint { offset: restore.read, written_at: restore.whole_at };
            restore.shelf.stage(&mut self.gathered, std::iter::empty(), checkpoint);
        }
        // Nothing waits for a standby, and running tasks need the cores.
        match self.follows {
            true => job.parts.store.write(&self.gathered)?,
            false => job.parts.store.write_in_haste(&self.gathered)?,
        }
        self.gathered.clear();
        self.restores.iter_mut().for_each(|restore| restore.stored = restore.read);
        if self.restores.iter().all(|restore| restore.stored >= restore.target) {
            self.gathered = WriteBatch::default();
            self.reader.take_if(|_| !self.follows);
        }
        Ok(())
    }
}

/// Where to go on from, or nothing if the shelf is empty or had to be wiped.
fn resume_from(
    job: &Job,
    shelf: &Shelf,
    partition: &Partition,
    topic: TopicId,
    start: i64,
    end: i64,
) -> Result<Option<Checkpoint>> {
    let Some(checkpoint @ Checkpoint { offset, .. }) = shelf.checkpoint()? else {
        return Ok(None);
    };
    // On files, a power cut may well have cost the log more than the store.
    if offset > end && !job.parts.is_on_files {
        return Err(Error::refused(format!(
            "the local state reaches offset {offset} of {partition}, which ends at {end}: that topic has \
             lost committed state. Start over with `wasmill reset`, or delete the state directory to \
             go on from what is left"
        )));
    }
    if checkpoint.can_resume(start, end, job.tombstones_since(topic)) {
        return Ok(Some(checkpoint));
    }
    tracing::warn!(
        "the local copy of {partition} is too far from it to catch up: restoring it in full"
    );
    shelf.wipe()?;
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
