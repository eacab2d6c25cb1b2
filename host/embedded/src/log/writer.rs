use super::topics::{Entry, Fate, PartitionIndex, Topics};
use super::{EmbeddedLog, Inner};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::{Records, Topology};
use wasmill_formats::partition_of;
use wasmill_pipeline::{Topic, TopicRole};
use wasmill_runtime::log::{Fence, Generation, Notes, Offsets, Positions, Receipt, Writer};
use wasmill_runtime::{Error, Result, WriteBatch};

/// Always transactional: here that costs nothing, and it meets either guarantee.
pub(super) struct EmbeddedWriter {
    log: EmbeddedLog,
    id: String,
    epoch: u64,
    /// For each topic of the plan, its index in the log.
    topics: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Transaction {
    entries: Vec<(PartitionIndex, i64)>,
    changelog: Records,
    pub offsets: Offsets,
    notes: Notes,
}

impl Transaction {
    /// Returns whether there was anything to abort.
    pub fn abort(&mut self, topics: &mut Topics) -> bool {
        let was_open =
            !self.entries.is_empty() || !self.changelog.is_empty() || !self.offsets.is_empty();
        self.end(Fate::Aborted, topics);
        was_open
    }

    fn end(&mut self, fate: Fate, topics: &mut Topics) {
        for (place, offset) in self.entries.drain(..) {
            let log = &mut topics[place];
            let index = usize::try_from(offset - log.start).ok();
            if let Some(entry) = index.and_then(|index| log.entries.get_mut(index)) {
                entry.fate = fate;
            }
        }
        self.changelog.clear();
        self.offsets.clear();
    }
}

impl EmbeddedWriter {
    pub fn open(log: EmbeddedLog, id: &str, topology: &Arc<Topology>) -> Result<EmbeddedWriter> {
        let mut guard = log.0.lock();
        let inner = &mut *guard;
        let (epoch, transaction) = inner.writers.entry(id.to_owned()).or_default();
        transaction.abort(&mut inner.topics);
        *epoch += 1;
        let epoch = *epoch;
        drop(guard);
        let mut writer = EmbeddedWriter { log, id: id.to_owned(), epoch, topics: Vec::new() };
        writer.follow(topology).map(|()| writer)
    }

    fn own<'a>(
        &self,
        writers: &'a mut BTreeMap<String, (u64, Transaction)>,
    ) -> Result<&'a mut Transaction> {
        match writers.get_mut(&self.id) {
            Some((epoch, transaction)) if *epoch == self.epoch => Ok(transaction),
            _ => Err(Error::restart("the writer has been fenced")),
        }
    }
}

impl Writer for EmbeddedWriter {
    fn send(&mut self, records: &Records) -> Result<()> {
        let Inner { topics, writers, options, .. } = &mut *self.log.0.lock();
        let transaction = self.own(writers)?;
        for record in records.iter() {
            let topic = self.topics[record.topic.0 as usize];
            let log = &topics.list[topic];
            if log.role.is_compacted() {
                // If they are not kept, one record of each partition does for the receipt.
                let last =
                    transaction.changelog.iter().next_back().map(|it| (it.topic, it.partition));
                if options.keeps_changelogs || last != Some((record.topic, record.partition)) {
                    transaction.changelog.push(record);
                }
                continue;
            }
            let by_key =
                || partition_of(record.key.unwrap_or_default(), log.partitions.len() as u32);
            let place = (topic, record.partition.unwrap_or_else(by_key) as usize);
            transaction.entries.push((place, topics.push(place, Entry::new(&record, true))));
        }
        Ok(())
    }

    fn follow(&mut self, topology: &Arc<Topology>) -> Result<()> {
        let inner = self.log.0.lock();
        // No record goes to a source's.
        let find = |topic: &Topic| match topic.role {
            TopicRole::Source => Ok(usize::MAX),
            _ => inner.topics.find(&topic.name),
        };
        let topics = topology.plan.topics.iter().map(find);
        self.topics = topics.collect::<Result<_>>()?;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence> {
        let Inner { writers, group, topics, .. } = &mut *self.log.0.lock();
        let transaction = self.own(writers)?;
        if !group.is_current(generation) {
            transaction.abort(topics);
            return Ok(Fence::Superseded);
        }
        transaction.offsets = offsets.iter().map(|(at, it)| (at.clone(), it.offset)).collect();
        transaction.notes = notes.clone();
        Ok(Fence::Held)
    }

    fn commit(&mut self) -> Result<Receipt> {
        let Inner { topics, writers, archive, options, spool, .. } = &mut *self.log.0.lock();
        let transaction = self.own(writers)?;
        let (mut batch, mut ends) = (WriteBatch::default(), BTreeMap::new());
        for record in transaction.changelog.iter() {
            let partition = record.partition.unwrap_or(0);
            let place = (self.topics[record.topic.0 as usize], partition as usize);
            let end = ends.entry((record.topic, partition)).or_insert_with(|| {
                if options.is_fed {
                    archive.drop_tombstones(&mut batch, topics, place);
                }
                0
            });
            if options.keeps_changelogs {
                archive.append(
                    &mut batch,
                    topics,
                    place,
                    record.key.unwrap_or_default(),
                    record.value,
                )?;
            }
            *end = topics[place].end;
        }
        if !options.is_fed {
            for &(topic, partition) in ends.keys() {
                topics[(self.topics[topic.0 as usize], partition as usize)].end += 1;
            }
            for place in transaction
                .entries
                .iter()
                .map(|&(place, _)| place)
                .collect::<std::collections::BTreeSet<_>>()
            {
                topics.push(place, Entry::marker());
            }
        }
        if let Some(spool) = spool {
            spool.take(&transaction.entries, topics, &mut batch);
        }
        let offsets = std::mem::take(&mut transaction.offsets);
        transaction.end(Fate::Committed, topics);
        for (partition, offset) in offsets {
            let place = topics.place(&partition.topic, partition.index)?;
            topics[place].committed = Some(offset);
            topics[place].note = transaction.notes.remove(&partition).unwrap_or_default();
            if !options.keeps_input {
                topics[place].purge(offset);
            }
        }
        archive.save(batch, topics)?;
        Ok(Receipt::of_commit(ends))
    }
}

impl Drop for EmbeddedWriter {
    fn drop(&mut self) {
        let Inner { topics, writers, .. } = &mut *self.log.0.lock();
        if let Ok(transaction) = self.own(writers) {
            transaction.abort(topics);
        }
    }
}
