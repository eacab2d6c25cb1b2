use crate::client::ConsumerHandle;
use crate::errors::{classify, failed_to, or_restart};
use crate::ffi::Fetched;
use crate::{offsets_in, partition_list};
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use wasmill_engine::{Record, Records};
use wasmill_runtime::log::{Offsets, Partition, Reader, Subscription};
use wasmill_runtime::{Error, ErrorKind, Result};

const FILL_RECORDS_MAX: usize = 4096;
const FILL_BYTES_MAX: usize = 256 << 10;
const BATCH_RECORDS_MIN: usize = 8;
/// Small enough to stay in the processor's cache until they are copied.
const BATCH_RECORDS_MAX: usize = 128;
const METADATA_WAIT_MAX: Duration = Duration::from_millis(250);
const FORGETTING_WAIT_MAX: Duration = Duration::from_secs(5);

pub(crate) struct KafkaReader {
    fetched: Fetched,
    subscriptions: Vec<Subscription>,
    /// Partitions that were unassigned. librdkafka forgets a position only some time later, and a
    /// stale one would skip records.
    stale: BTreeSet<Partition>,
    known_topics: BTreeSet<String>,
    headers: Vec<u8>,
}

impl KafkaReader {
    pub fn new(consumer: ConsumerHandle) -> KafkaReader {
        KafkaReader {
            fetched: Fetched::new(consumer),
            subscriptions: Vec::new(),
            stale: BTreeSet::new(),
            known_topics: BTreeSet::new(),
            headers: Vec::new(),
        }
    }

    /// Only a fill sets a position, so until the next one any that these have is stale.
    fn await_forgetting(&mut self, assigned: &[Subscription]) -> Result<()> {
        let partitions = assigned.iter().map(|new| &new.partition);
        let mut stale: Vec<_> = partitions.filter(|new| self.stale.remove(new)).collect();
        let began = Instant::now();
        while let Some(partition) = stale.first() {
            if began.elapsed() > FORGETTING_WAIT_MAX {
                return Err(Error::restart(format!("cannot start reading {partition} again")));
            }
            std::thread::sleep(Duration::from_micros(200));
            let positions = self.positions()?;
            stale.retain(|partition| positions.contains_key(partition));
        }
        Ok(())
    }
}

impl Reader for KafkaReader {
    fn assign(&mut self, subscriptions: &[Subscription]) -> Result<()> {
        // Else librdkafka may leave a new topic's leaders unknown until its next scan, a second away.
        for Subscription { partition, .. } in subscriptions {
            if self.known_topics.insert(partition.topic.clone())
                && self
                    .fetched
                    .consumer
                    .fetch_metadata(Some(&partition.topic), METADATA_WAIT_MAX)
                    .is_err()
            {
                break;
            }
        }
        let starts = (subscriptions.iter())
            .map(|new| (&new.partition, new.offset.map_or(Offset::Beginning, Offset::Offset)));
        (self.fetched.consumer.incremental_assign(&partition_list(starts)?))
            .map_err(failed_to("start reading"))
            .map_err(or_restart)?;
        self.subscriptions.extend_from_slice(subscriptions);
        self.await_forgetting(subscriptions)
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        self.fetched
            .consumer
            .incremental_unassign(&list)
            .map_err(failed_to("stop reading"))
            .map_err(or_restart)?;
        self.subscriptions.retain(|old| !partitions.contains(&old.partition));
        self.stale.extend(partitions.iter().cloned());
        Ok(())
    }

    fn fill(&mut self, inboxes: &mut [Records], wait: Duration) -> Result<usize> {
        std::iter::from_fn(|| self.fetched.next_error()).try_for_each(pass_over)?;
        let (mut count, mut bytes, mut outcome) = (0, 0, Ok(()));
        let (mut origin, mut current) = (None, None);
        while count < FILL_RECORDS_MAX && bytes < FILL_BYTES_MAX && outcome.is_ok() {
            let before = count;
            // Few at first, since records may be large.
            let limit = ((FILL_BYTES_MAX - bytes) * count / bytes.max(1))
                .clamp(BATCH_RECORDS_MIN, BATCH_RECORDS_MAX);
            for message in
                self.fetched.next_batch(limit, if count == 0 { wait } else { Duration::ZERO })
            {
                if let Err(code) = message.check() {
                    outcome = outcome.and(pass_over(code));
                    continue;
                }
                // Records come in runs from one partition.
                if origin.replace(message.origin()) != origin {
                    let partition = Partition { topic: message.topic(), index: message.origin().1 };
                    current = self.subscriptions.iter().find(|known| known.partition == partition);
                }
                let Some(subscription) = current else { continue };
                let record =
                    Record { topic: subscription.topic, ..message.record(&mut self.headers) };
                inboxes[subscription.inbox].push(record);
                (count, bytes) = (count + 1, bytes + record.bytes());
            }
            if count == before {
                break;
            }
        }
        outcome.map(|()| count)
    }

    fn positions(&self) -> Result<Offsets> {
        let list = self
            .fetched
            .consumer
            .position()
            .map_err(failed_to("find the reading position"))
            .map_err(or_restart)?;
        Ok(offsets_in(&list))
    }
}

/// librdkafka reconnects by itself. What it cannot mend ends the reading.
fn pass_over(code: Code) -> Result<()> {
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
