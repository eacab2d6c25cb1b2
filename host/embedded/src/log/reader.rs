use super::topics::{Fate, PartitionIndex};
use super::{EmbeddedLog, Inner};
use std::time::Duration;
use wasmill_engine::{Record, Records};
use wasmill_pipeline::TopicRole;
use wasmill_runtime::log::{Fetch, Offsets, Partition, Reader};
use wasmill_runtime::{Error, Result};

const FILL_RECORDS_MAX: usize = 4096;
const FILL_ARCHIVED_MAX: usize = 256;

/// Hands records over in the order in which they were written, across partitions. It never waits.
pub(super) struct EmbeddedReader {
    log: EmbeddedLog,
    cursors: Vec<Cursor>,
}

struct Cursor {
    fetch: Fetch,
    place: PartitionIndex,
    position: i64,
}

impl Cursor {
    fn deliver(&mut self, record: Record, inboxes: &mut [Records]) {
        let Fetch { inbox, topic, partition, .. } = &self.fetch;
        inboxes[*inbox].push(Record { topic: *topic, partition: Some(partition.index), ..record });
        self.position = record.offset + 1;
    }
}

impl EmbeddedReader {
    pub fn new(log: EmbeddedLog) -> EmbeddedReader {
        EmbeddedReader { log, cursors: Vec::new() }
    }
}

impl Reader for EmbeddedReader {
    fn assign(&mut self, fetches: &[Fetch]) -> Result<()> {
        let topics = &self.log.0.lock().topics;
        for fetch in fetches.iter().cloned() {
            let place = topics.place(&fetch.partition.topic, fetch.partition.index)?;
            let beginning =
                if topics.list[place.0].role.is_compacted() { 0 } else { topics[place].start };
            let position = fetch.offset.unwrap_or(beginning);
            self.cursors.push(Cursor { fetch, place, position });
        }
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        self.cursors.retain(|cursor| !partitions.contains(&cursor.fetch.partition));
        Ok(())
    }

    fn fill(&mut self, inboxes: &mut [Records], _: Duration) -> Result<usize> {
        let Inner { topics, archive, options, .. } = &*self.log.0.lock();
        let mut count = 0;
        let mut ready = Vec::new();
        for (index, cursor) in self.cursors.iter_mut().enumerate() {
            let (log, role) = (&topics[cursor.place], topics.list[cursor.place.0].role);
            if cursor.position >= log.end {
                continue;
            }
            if role.is_compacted() {
                let (place, from) = (cursor.place, cursor.position);
                let read = archive.read_compacted(place, from, FILL_ARCHIVED_MAX, |record| {
                    cursor.deliver(record, inboxes)
                })?;
                if read < FILL_ARCHIVED_MAX {
                    cursor.position = log.end;
                }
                count += read;
                continue;
            }
            if cursor.position < log.start {
                return Err(Error::restart(format!("{} has moved on", cursor.fetch.partition)));
            }
            let sees_open = options.is_fed && role == TopicRole::Repartition;
            let unread = (cursor.position..)
                .zip(log.entries.range((cursor.position - log.start) as usize..));
            let stable = unread.take_while(|(_, entry)| entry.fate != Fate::Open || sees_open);
            ready.extend(
                stable.take(FILL_RECORDS_MAX).map(|(offset, entry)| (index, offset, entry)),
            );
        }
        ready.sort_by_key(|(.., entry)| entry.sequence);
        for (index, offset, entry) in ready.into_iter().take(FILL_RECORDS_MAX) {
            let cursor = &mut self.cursors[index];
            cursor.position = offset + 1;
            if entry.fate != Fate::Aborted {
                cursor.deliver(Record { offset, ..entry.record() }, inboxes);
            }
            count += 1;
        }
        Ok(count)
    }

    fn positions(&self) -> Result<Offsets> {
        Ok(self
            .cursors
            .iter()
            .map(|cursor| (cursor.fetch.partition.clone(), cursor.position))
            .collect())
    }
}
