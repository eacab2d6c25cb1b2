use super::topics::{Fate, Place};
use super::{EmbeddedLog, Inner};
use crate::log::{Offsets, Partition, Reader, Subscription};
use crate::{Error, Result};
use std::time::Duration;
use wasmill_engine::{Record, Records};
use wasmill_pipeline::TopicRole;

const FILL_RECORDS_MAX: usize = 4096;
const FILL_ARCHIVED_MAX: usize = 256;

/// Hands records over in the order in which they were written, across partitions. It never waits.
pub(super) struct EmbeddedReader {
    log: EmbeddedLog,
    lanes: Vec<Lane>,
}

struct Lane {
    subscription: Subscription,
    place: Place,
    position: i64,
}

impl Lane {
    fn deliver(&mut self, record: Record, inboxes: &mut [Records]) {
        let Subscription { inbox, topic, partition, .. } = &self.subscription;
        inboxes[*inbox].push(Record { topic: *topic, partition: Some(partition.index), ..record });
        self.position = record.offset + 1;
    }
}

impl EmbeddedReader {
    pub fn new(log: EmbeddedLog) -> EmbeddedReader {
        EmbeddedReader { log, lanes: Vec::new() }
    }
}

impl Reader for EmbeddedReader {
    fn assign(&mut self, subscriptions: &[Subscription]) -> Result<()> {
        let topics = &self.log.0.lock().topics;
        for subscription in subscriptions.iter().cloned() {
            let place =
                topics.place(&subscription.partition.topic, subscription.partition.index)?;
            let beginning =
                if topics.list[place.0].role.is_compacted() { 0 } else { topics[place].start };
            let position = subscription.offset.unwrap_or(beginning);
            self.lanes.push(Lane { subscription, place, position });
        }
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        self.lanes.retain(|lane| !partitions.contains(&lane.subscription.partition));
        Ok(())
    }

    fn fill(&mut self, inboxes: &mut [Records], _: Duration) -> Result<usize> {
        let Inner { topics, archive, options, .. } = &*self.log.0.lock();
        let mut count = 0;
        let mut ready = Vec::new();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let (log, role) = (&topics[lane.place], topics.list[lane.place.0].role);
            if lane.position >= log.end {
                continue;
            }
            if role.is_compacted() {
                let (place, from) = (lane.place, lane.position);
                let read = archive.read_compacted(place, from, FILL_ARCHIVED_MAX, |record| {
                    lane.deliver(record, inboxes)
                })?;
                if read < FILL_ARCHIVED_MAX {
                    lane.position = log.end;
                }
                count += read;
                continue;
            }
            if lane.position < log.start {
                return Err(Error::restart(format!(
                    "{} has moved on",
                    lane.subscription.partition
                )));
            }
            let sees_open = options.has_one_worker && role == TopicRole::Repartition;
            let unread =
                (lane.position..).zip(log.entries.range((lane.position - log.start) as usize..));
            let stable = unread.take_while(|(_, entry)| entry.fate != Fate::Open || sees_open);
            ready.extend(
                stable.take(FILL_RECORDS_MAX).map(|(offset, entry)| (index, offset, entry)),
            );
        }
        ready.sort_by_key(|(.., entry)| entry.order);
        for (index, offset, entry) in ready.into_iter().take(FILL_RECORDS_MAX) {
            let lane = &mut self.lanes[index];
            lane.position = offset + 1;
            if entry.fate != Fate::Aborted {
                lane.deliver(Record { offset, ..entry.record() }, inboxes);
            }
            count += 1;
        }
        Ok(count)
    }

    fn positions(&self) -> Result<Offsets> {
        Ok(self
            .lanes
            .iter()
            .map(|lane| (lane.subscription.partition.clone(), lane.position))
            .collect())
    }
}
