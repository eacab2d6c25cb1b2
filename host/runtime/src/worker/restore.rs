//! Brings local stores up to the end of their changelogs.

use super::shift::Slot;
use crate::log::{At, Partition, Reader, Subscription};
use crate::shelf::{Checkpoint, Shelf};
use crate::{Error, Job, Result, WriteBatch};
use std::time::Duration;
use wasmill_engine::{Record, Records, stored};

pub(super) struct Restorer {
    /// Its own, so that a long poll for input does not hold it up.
    reader: Option<Box<dyn Reader>>,
    restores: Vec<Restore>,
    /// One for each restore.
    inboxes: Vec<Records>,
}

struct Restore {
    slot: usize,
    shelf: Shelf,
    partition: Partition,
    position: i64,
    /// The very end, not the last stable offset: an open transaction may hide committed ones.
    target: i64,
}

impl Restorer {
    pub fn start(job: &Job, slots: &[Slot]) -> Result<Restorer> {
        let (layout, log) = (&job.blueprint.layout, &job.parts.log);
        let mut wanted = Vec::new();
        for (index, slot) in slots.iter().enumerate() {
            for store in layout.stores_of(slot.stage, slot.partition) {
                let partition = job.partition(layout.stores[store].changelog, slot.partition);
                wanted.push((index, job.shelf(store, slot.partition), partition));
            }
        }
        let partitions: Vec<_> = wanted.iter().map(|(.., partition)| partition.clone()).collect();
        let (starts, ends) =
            (log.offsets(&partitions, At::Start)?, log.offsets(&partitions, At::End)?);
        let (mut restores, mut subscriptions) = (Vec::new(), Vec::new());
        for (slot, shelf, partition) in wanted {
            let (start, target) = (starts[&partition], ends[&partition]);
            let offset = resume_from(job, &shelf, &partition, start, target)?;
            let position = offset.unwrap_or(0);
            if position < target {
                let (inbox, topic) = (restores.len(), Default::default());
                subscriptions.push(Subscription {
                    partition: partition.clone(),
                    offset,
                    inbox,
                    topic,
                });
                restores.push(Restore { slot, shelf, partition, position, target });
            }
        }
        let mut reader = (!restores.is_empty()).then(|| log.reader()).transpose()?;
        reader.as_mut().map_or(Ok(()), |reader| reader.assign(&subscriptions))?;
        Ok(Restorer { reader, inboxes: vec![Records::default(); restores.len()], restores })
    }

    pub fn is_active(&self) -> bool {
        self.reader.is_some()
    }

    /// How many changelog offsets the slot still has to pass.
    pub fn remaining(&self, slot: usize) -> u64 {
        let own = self.restores.iter().filter(|restore| restore.slot == slot);
        own.map(|restore| (restore.target - restore.position).max(0) as u64).sum()
    }

    /// Returns whether it got further.
    pub fn advance(&mut self, job: &Job, slots: &mut [Slot], wait: Duration) -> Result<bool> {
        let Some(reader) = &mut self.reader else {
            return Ok(false);
        };
        reader.fill(&mut self.inboxes, wait)?;
        // The last offset may be a marker or an aborted record, which only a position passes.
        let positions = reader.positions()?;
        let (mut batch, mut finished, mut advanced) = (WriteBatch::default(), Vec::new(), false);
        for (restore, inbox) in self.restores.iter_mut().zip(&mut self.inboxes) {
            let position = positions.get(&restore.partition).copied().unwrap_or(0);
            if restore.position < restore.target && position > restore.position {
                inbox.iter().try_for_each(|record| check_entry(&record, &restore.partition))?;
                let changes =
                    inbox.iter().map(|record| (record.key.unwrap_or_default(), record.value));
                let checkpoint =
                    Checkpoint { offset: position, written_at: job.parts.clock.wall() };
                restore.shelf.stage(&mut batch, changes, checkpoint);
                let progress = &mut slots[restore.slot].status.restore;
                progress.records += inbox.len() as u64;
                progress.offsets_done += (position.min(restore.target) - restore.position) as u64;
                (restore.position, advanced) = (position, true);
                finished.extend((position >= restore.target).then(|| restore.partition.clone()));
            }
            inbox.clear();
        }
        if advanced {
            job.parts.store.write(&batch)?;
        }
        reader.unassign(&finished)?;
        if self.restores.iter().all(|restore| restore.position >= restore.target) {
            self.reader = None;
        }
        Ok(advanced)
    }
}

/// Where to go on from, or nothing if the shelf is empty or had to be wiped.
fn resume_from(
    job: &Job,
    shelf: &Shelf,
    partition: &Partition,
    start: i64,
    end: i64,
) -> Result<Option<i64>> {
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
    if checkpoint.can_resume(start, end, job.parts.clock.wall()) {
        return Ok(Some(offset));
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
