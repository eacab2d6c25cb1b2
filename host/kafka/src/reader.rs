use crate::context::Context;
use crate::errors::{classify, failed_to, or_restart};
use crate::{ffi, offsets_in, partition_list};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset};
use std::collections::BTreeSet;
use std::time::Duration;
use wasmill_engine::{Record, Records};
use wasmill_runtime::log::{Offsets, Partition, Reader, Subscription};
use wasmill_runtime::{Error, ErrorKind, Result};

const FILL_RECORDS_MAX: usize = 4096;
const FILL_BYTES_MAX: usize = 4 << 20;
const METADATA_WAIT_MAX: Duration = Duration::from_millis(250);

pub(crate) struct KafkaReader {
    consumer: BaseConsumer<Context>,
    subscriptions: Vec<Subscription>,
    /// Partitions that were unassigned, and have had no record since. librdkafka forgets a
    /// position only some time later, and a stale one would skip records.
    stale: BTreeSet<Partition>,
    known_topics: BTreeSet<String>,
    headers: Vec<u8>,
}

impl KafkaReader {
    pub fn new(consumer: BaseConsumer<Context>) -> KafkaReader {
        KafkaReader {
            consumer,
            subscriptions: Vec::new(),
            stale: BTreeSet::new(),
            known_topics: BTreeSet::new(),
            headers: Vec::new(),
        }
    }
}

impl Reader for KafkaReader {
    fn assign(&mut self, subscriptions: &[Subscription]) -> Result<()> {
        // Else librdkafka may leave a new topic's leaders unknown until its next scan, a second away.
        for Subscription { partition, .. } in subscriptions {
            if self.known_topics.insert(partition.topic.clone())
                && self.consumer.fetch_metadata(Some(&partition.topic), METADATA_WAIT_MAX).is_err()
            {
                break;
            }
        }
        let starts = (subscriptions.iter())
            .map(|new| (&new.partition, new.offset.map_or(Offset::Beginning, Offset::Offset)));
        (self.consumer.incremental_assign(&partition_list(starts)?))
            .map_err(failed_to("start reading"))
            .map_err(or_restart)?;
        self.subscriptions.extend_from_slice(subscriptions);
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        self.consumer
            .incremental_unassign(&list)
            .map_err(failed_to("stop reading"))
            .map_err(or_restart)?;
        self.subscriptions.retain(|old| !partitions.contains(&old.partition));
        self.stale.extend(partitions.iter().cloned());
        Ok(())
    }

    fn fill(&mut self, inboxes: &mut [Records], wait: Duration) -> Result<usize> {
        let (mut count, mut bytes) = (0, 0);
        let mut current: Option<&Subscription> = None;
        while count < FILL_RECORDS_MAX && bytes < FILL_BYTES_MAX {
            let message = match self.consumer.poll(if count == 0 { wait } else { Duration::ZERO }) {
                None => break,
                Some(Ok(message)) => message,
                Some(Err(error)) => {
                    return pass_over(error).map(|()| count);
                }
            };
            let (topic, index) = (message.topic(), message.partition() as u32);
            let is_its = |known: &&Subscription| {
                known.partition.index == index && known.partition.topic == topic
            };
            // Records come in runs from one partition.
            if !current.as_ref().is_some_and(is_its) {
                current = self.subscriptions.iter().find(is_its);
                if let Some(subscription) = current {
                    self.stale.remove(&subscription.partition);
                }
            }
            let Some(subscription) = current else { continue };
            self.headers.clear();
            ffi::pack_headers(&message, &mut self.headers);
            let record = Record {
                topic: subscription.topic,
                partition: Some(index),
                offset: message.offset(),
                time: message.timestamp().to_millis().unwrap_or(-1),
                key: message.key(),
                value: message.payload(),
                headers: &self.headers,
            };
            inboxes[subscription.inbox].push(record);
            (count, bytes) = (count + 1, bytes + record.bytes());
        }
        Ok(count)
    }

    fn positions(&self) -> Result<Offsets> {
        let list = self
            .consumer
            .position()
            .map_err(failed_to("find the reading position"))
            .map_err(or_restart)?;
        let mut positions = offsets_in(&list);
        positions.retain(|partition, _| !self.stale.contains(partition));
        Ok(positions)
    }
}

/// librdkafka reconnects by itself. What it cannot mend ends the reading.
fn pass_over(error: KafkaError) -> Result<()> {
    let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
    let classified = classify("read a topic", code);
    match code {
        Code::AutoOffsetReset | Code::Fatal => Err(or_restart(classified)),
        // librdkafka would go on after the batch, and its records would be lost without a word.
        Code::BadMessage | Code::BadCompression | Code::NotImplemented => {
            Err(Error::damaged(classified.message))
        }
        _ if classified.kind == ErrorKind::Refused => Err(classified),
        _ => {
            tracing::debug!("{classified}");
            Ok(())
        }
    }
}
