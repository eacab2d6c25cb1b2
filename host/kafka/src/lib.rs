//! The runtime's [`Log`] on Apache Kafka, through librdkafka.

mod client;
mod contact;
mod context;
mod creation;
mod ffi;
mod groups;
mod handle;
mod login;
mod membership;
mod offsets;
mod policy;
mod producer;
mod reader;
mod renewable;
mod settings;
mod topics;
mod writer;

pub use creation::{settings_for, with_replicas};
pub use settings::{Settings, check_property};

use crate::renewable::Renewable;
use context::Context;
use offsets::Inspector;
use parking_lot::Mutex;
use policy::{CHANGE_DEADLINE, code_of, failed_to};
use producer::Producer;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::BaseConsumer;
use rdkafka::{Offset, TopicPartitionList};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;
use wasmill_engine::Topology;
use wasmill_pipeline::Topic;
use wasmill_runtime::Result;
use wasmill_runtime::log::*;

/// The metadata of every offset that Wasmill commits, by which it knows its own.
const OFFSET_MARK: &str = "wasmill/1";

pub struct KafkaLog {
    settings: Settings,
    inspector: Arc<Inspector>,
    admin: Renewable<AdminClient<Context>>,
    group_client: Renewable<BaseConsumer<Context>>,
    /// With when it was last known to work.
    appender: Mutex<Option<(Producer, Instant)>>,
    /// The topics that it has just created, of which a broker may have yet to hear.
    created: Mutex<BTreeSet<String>>,
}

impl KafkaLog {
    /// Returns once a broker has answered. It answers `Retry` if none can be reached.
    pub fn connect(mut settings: Settings) -> Result<KafkaLog> {
        settings.log_in()?;
        let inspector = Arc::new(Inspector::new(&settings));
        contact::await_broker(&*inspector.client.client()?, &settings.brokers)?;
        let (for_admin, for_groups) = (settings.clone(), settings.clone());
        Ok(KafkaLog {
            inspector,
            admin: Renewable::new(move || for_admin.admin()),
            group_client: Renewable::new(move || for_groups.group_client()),
            // Now, since it takes half a second to get its producer id.
            appender: Mutex::new(Some((Producer::new(settings.appender()?), Instant::now()))),
            created: Mutex::default(),
            settings,
        })
    }
}

fn admin_options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(CHANGE_DEADLINE))
        .operation_timeout(Some(CHANGE_DEADLINE))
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

fn without_epochs(positions: Positions) -> Offsets {
    positions.into_iter().map(|(partition, position)| (partition, position.offset)).collect()
}

impl Log for KafkaLog {
    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
        topics::describe(self, topics)
    }

    fn confirms_absence(&self, topic: &str) -> Result<bool> {
        Ok(!topics::appears(self, topic)?)
    }

    fn brokers(&self) -> usize {
        self.settings.known_brokers.lock().len()
    }

    fn create(&self, topic: &Topic) -> Result<()> {
        creation::create(self, topic)
    }

    fn delete(&self, topics: &[&str]) -> Result<()> {
        creation::delete(self, topics)
    }

    fn offsets(&self, partitions: &[Partition], at: At) -> Result<Offsets> {
        self.inspector.positions(partitions, at).map(without_epochs)
    }

    fn ends(&self, partitions: &[Partition]) -> Result<Positions> {
        self.inspector.positions(partitions, At::End)
    }

    fn ask_for_ends(&self, partitions: Vec<Partition>) -> Pending<Positions> {
        self.inspector.in_background(move |inspector| inspector.positions(&partitions, At::End))
    }

    fn ask_for_counts(&self, topics: Vec<String>) -> Pending<BTreeMap<String, u32>> {
        self.inspector.in_background(move |inspector| topics::counts(inspector, topics))
    }

    fn divergences(&self, known: &Positions) -> Result<Offsets> {
        self.inspector.divergences(known)
    }

    fn purge(&self, before: &Offsets) -> Result<()> {
        if before.is_empty() {
            return Ok(());
        }
        let list = partition_list(
            before.iter().map(|(partition, &offset)| (partition, Offset::Offset(offset))),
        )?;
        self.admin.ask("delete records", |admin| {
            let answer = futures_executor::block_on(admin.delete_records(&list, &admin_options()));
            (answer.and_then(|list| list.elements().iter().try_for_each(|entry| entry.error())))
                .map_err(code_of)
        })
    }

    fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        // Kept only if all goes well, so that no failed delivery is left for the next caller.
        let idle = self.appender.lock().take();
        // An assignment is what it writes first after an outage, and no task runs until then.
        let idle = idle.filter(|&(_, at)| !self.inspector.client.has_lost_touch_since(at));
        let idle = idle.map(|(producer, _)| producer);
        let mut producer = idle.map_or_else(|| self.settings.appender().map(Producer::new), Ok)?;
        producer.append(topic, records)?;
        *self.appender.lock() = Some((producer, Instant::now()));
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

    fn join(&self, topology: &Topology, host: &str) -> Result<Box<dyn Membership>> {
        Ok(Box::new(membership::KafkaMembership::join(&self.settings, topology, host)?))
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(reader::KafkaReader::new(&self.settings, self.inspector.clone())?))
    }

    fn fence(&self, ids: &[String]) -> Result<()> {
        writer::fence(&self.settings, ids)
    }

    fn writer(&self, id: &str, topology: &Arc<Topology>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(writer::KafkaWriter::open(&self.settings, id, topology.clone())?))
    }
}
