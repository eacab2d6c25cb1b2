//! The runtime's [`Log`] on Apache Kafka, through librdkafka.

mod client;
mod context;
mod errors;
mod ffi;
mod groups;
mod membership;
mod producer;
mod reader;
mod settings;
mod tokens;
mod topics;
mod writer;

pub use settings::{Settings, check_property};
pub use topics::settings_for;

use client::{AdminHandle, ConsumerHandle};
use errors::failed_to;
use parking_lot::Mutex;
use producer::Producer;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::Blueprint;
use wasmill_pipeline::Topic;
use wasmill_runtime::log::*;
use wasmill_runtime::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For questions that are asked again soon anyway.
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);

/// The metadata of every offset that Wasmill commits, by which it knows its own.
const OFFSET_MARK: &str = "wasmill/1";

pub struct KafkaLog {
    settings: Settings,
    admin: AdminHandle,
    /// Reads uncommitted, so that it sees the very end of a partition.
    inspector: ConsumerHandle,
    appender: Mutex<Option<Producer>>,
    group_client: Mutex<Option<ConsumerHandle>>,
}

impl KafkaLog {
    /// Returns once a broker has answered.
    pub fn connect(mut settings: Settings) -> Result<KafkaLog> {
        settings.log_in()?;
        let inspector = settings.inspector()?;
        errors::await_broker(&inspector, &settings.brokers)?;
        Ok(KafkaLog {
            admin: settings.admin()?,
            inspector,
            // Now, since it takes half a second to get its producer id.
            appender: Mutex::new(Some(Producer::new(settings.appender()?))),
            group_client: Mutex::new(None),
            settings,
        })
    }
}

fn admin_options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(REQUEST_TIMEOUT))
        .operation_timeout(Some(REQUEST_TIMEOUT))
}

fn partition_list<'a>(
    items: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in items {
        (list.add_partition_offset(&partition.topic, partition.index as i32, offset))
            .map_err(failed_to("list partitions"))?;
    }
    Ok(list)
}

/// The entries that hold a real offset.
fn offsets_in(list: &TopicPartitionList) -> Offsets {
    (list.elements().iter())
        .filter_map(|entry| match entry.offset() {
            Offset::Offset(offset) => {
                Some((Partition::new(entry.topic(), entry.partition() as u32), offset))
            }
            _ => None,
        })
        .collect()
}

impl Log for KafkaLog {
    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
        topics::describe(self, topics)
    }

    fn create(&self, topic: &Topic) -> Result<()> {
        topics::create(self, topic)
    }

    fn delete(&self, topics: &[&str]) -> Result<()> {
        topics::delete(self, topics)
    }

    fn offsets(&self, partitions: &[Partition], at: At) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        // Nobody else serves its queue of connection errors.
        while self.inspector.poll(Duration::ZERO).is_some() {}
        let wanted = match at {
            At::Start => Offset::Beginning,
            At::End => Offset::End,
            At::Time(time) => Offset::Offset(time),
        };
        let question = partition_list(partitions.iter().map(|partition| (partition, wanted)))?;
        let began = Instant::now();
        let answer = loop {
            let answer = self
                .inspector
                .offsets_for_times(question.clone(), SHORT_TIMEOUT)
                .and_then(|answer| {
                    answer.elements().iter().try_for_each(|entry| entry.error())?;
                    Ok(answer)
                });
            match answer.as_ref().err().and_then(KafkaError::rdkafka_error_code) {
                // A new partition shows in the metadata just before its leader serves it.
                Some(Code::NotLeaderForPartition | Code::LeaderNotAvailable)
                    if began.elapsed() < SHORT_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(50));
                }
                _ => break answer.map_err(failed_to("look up offsets"))?,
            }
        };
        let mut offsets = offsets_in(&answer);
        let unanswered: Vec<_> = partitions
            .iter()
            .filter(|&partition| !offsets.contains_key(partition))
            .cloned()
            .collect();
        match (at, unanswered.first()) {
            (_, None) => {}
            (At::Time(_), _) => offsets.extend(self.offsets(&unanswered, At::End)?),
            (_, Some(partition)) => {
                return Err(Error::retry(format!("{partition} has no leader yet")));
            }
        }
        Ok(offsets)
    }

    fn purge(&self, before: &Offsets) -> Result<()> {
        if before.is_empty() {
            return Ok(());
        }
        let list = partition_list(
            before.iter().map(|(partition, &offset)| (partition, Offset::Offset(offset))),
        )?;
        let answer = futures_executor::block_on(self.admin.delete_records(&list, &admin_options()));
        (answer.and_then(|list| list.elements().iter().try_for_each(|entry| entry.error())))
            .map_err(failed_to("delete records"))
    }

    fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        let mut appender = self.appender.lock();
        // Kept only if all goes well, so that no failed delivery is left for the next caller.
        let mut producer =
            appender.take().map_or_else(|| self.settings.appender().map(Producer::new), Ok)?;
        producer.append(topic, records)?;
        *appender = Some(producer);
        Ok(())
    }

    fn group_offsets(&self, group: &str, of: Option<&[Partition]>) -> Result<Vec<GroupOffset>> {
        groups::offsets(self, group, of)
    }

    fn members(&self, group: &str) -> Result<Vec<Member>> {
        groups::members(self, group)
    }

    fn delete_group(&self, group: &str) -> Result<()> {
        groups::delete(self, group)
    }

    fn join(&self, blueprint: &Blueprint, host: &str) -> Result<Box<dyn Membership>> {
        Ok(Box::new(membership::KafkaMembership::join(&self.settings, blueprint, host)?))
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(reader::KafkaReader::new(self.settings.reader()?)))
    }

    fn fence(&self, ids: &[String]) -> Result<()> {
        writer::fence(&self.settings, ids)
    }

    fn writer(&self, id: &str, blueprint: &Arc<Blueprint>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(writer::KafkaWriter::open(&self.settings, id, blueprint.clone())?))
    }
}
