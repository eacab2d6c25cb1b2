//! Puts the dump of the release's topics on the broker, as if the job had run there.

use super::PINNED;
use super::answers::{Record, Window};
use crate::support::{Job, TIMEOUT, broker, eventually};
use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_kafka::{KafkaLog, Settings};
use wasmill_pipeline::Pipeline;
use wasmill_runtime::Log;

#[derive(Deserialize)]
struct Topic {
    name: String,
    id: String,
    settings: BTreeMap<String, String>,
    partitions: Vec<Partition>,
}

#[derive(Deserialize)]
struct Partition {
    end: i64,
    /// The group's offset, and its metadata.
    committed: Option<(i64, String)>,
    records: Vec<Stored>,
}

/// Each character stands for a byte.
#[derive(Default, Deserialize)]
struct Stored {
    offset: i64,
    timestamp: i64,
    key: Option<String>,
    value: Option<String>,
    headers: Vec<(String, Option<String>)>,
}

/// Returns the names of all topics, and those of the sinks.
pub fn recreate(job: &Job) -> (Vec<String>, Vec<String>) {
    let dump = std::fs::read_to_string(job.path("topics.json")).unwrap();
    let mut dump = dump.replace(PINNED, &job.name);
    let topics: Vec<Topic> = serde_json::from_str(&dump).unwrap();
    let file = job.path("pipeline.toml");
    let pipeline = Pipeline::parse(&std::fs::read_to_string(&file).unwrap(), &file, &|_| None);
    let pipeline = pipeline.unwrap();
    // These wait for a broker that is still starting.
    remove_leftovers(job);
    create(&topics);
    let log = KafkaLog::connect(Settings::new(&pipeline, Some(&broker().address), 1).unwrap());
    let (log, names) = (log.unwrap(), topics.iter().map(|it| &*it.name).collect::<Vec<_>>());
    let created = eventually(
        || "the topics".into(),
        || log.describe(&names).ok().filter(|found| found.len() == names.len()),
    );
    // A broker picks each topic's id, and the control topic knows those of the sources.
    for Topic { name, id, .. } in &topics {
        dump = dump.replace(id, &format!("{:032x}", created[name].id.unwrap()));
    }
    fill(job, &serde_json::from_str::<Vec<_>>(&dump).unwrap());
    (created.into_keys().collect(), pipeline.sink_topics().cloned().collect())
}

fn remove_leftovers(job: &Job) {
    let admin = broker().admin();
    let own = || {
        let metadata = admin.inner().fetch_metadata(None, TIMEOUT).unwrap();
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        names.filter(|name| name.starts_with(&job.topic(""))).collect::<Vec<_>>()
    };
    let names = own();
    if !names.is_empty() {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        block_on(admin.delete_topics(&names, &AdminOptions::new())).unwrap();
        eventually(|| "the old topics to go".into(), || own().is_empty().then_some(()));
    }
}

fn create(topics: &[Topic]) {
    let requests = topics.iter().map(|Topic { name, settings, partitions, .. }| {
        let request = NewTopic::new(name, partitions.len() as i32, TopicReplication::Fixed(1));
        // Their records grow older each day.
        let is_kept = settings.contains_key("retention.ms");
        let request = if is_kept { request } else { request.set("retention.ms", "-1") };
        settings.iter().fold(request, |request, (name, value)| request.set(name, value))
    });
    let (admin, requests) = (broker().admin(), requests.collect::<Vec<_>>());
    for outcome in block_on(admin.create_topics(&requests, &AdminOptions::new())).unwrap() {
        outcome.unwrap();
    }
}

/// Commit markers took offsets, which the job's checkpoints count on.
fn fill(job: &Job, topics: &[Topic]) {
    let (producer, padding) = (broker().producer(), Stored::default());
    let (mut offsets, mut consumed) = (TopicPartitionList::new(), TopicPartitionList::new());
    for Topic { name, partitions, .. } in topics {
        for (Partition { end, committed, records }, index) in partitions.iter().zip(0..) {
            let mut records: Vec<_> = records.iter().collect();
            let next = committed.as_ref().map_or(0, |(offset, _)| *offset);
            if name.ends_with("-changelog") && !records.is_empty() {
                // A record's repeat changes nothing.
                let at = |offset| records.iter().rfind(|it| it.offset <= offset).copied();
                records = (0..*end).map(|offset| at(offset).unwrap_or(records[0])).collect();
            } else if name.ends_with("-repartition") && next > 0 {
                // What has been consumed is trimmed, as the job would have done.
                records.retain(|record| record.offset >= next);
                records.splice(..0, (0..next).map(|_| &padding));
                consumed.add_partition_offset(name, index, Offset::Offset(next)).unwrap();
            }
            records.into_iter().for_each(|record| send(&producer, name, index, record));
            if let Some((offset, metadata)) = committed {
                let mut entry = offsets.add_partition(name, index);
                entry.set_offset(Offset::Offset(*offset)).unwrap();
                entry.set_metadata(metadata);
            }
        }
    }
    producer.flush(TIMEOUT).unwrap();
    block_on(broker().admin().delete_records(&consumed, &AdminOptions::new())).unwrap();
    let member: BaseConsumer = broker().client(&[("group.id", &job.name)]);
    // A host of an earlier test run may still count as a member.
    eventually(|| "the offsets".into(), || member.commit(&offsets, CommitMode::Sync).ok());
}

fn send(producer: &BaseProducer, topic: &str, partition: i32, stored: &Stored) {
    let bytes = |text: &Option<String>| -> Option<Vec<u8>> {
        Some(text.as_ref()?.chars().map(|it| it as u8).collect())
    };
    let (key, value) = (bytes(&stored.key), bytes(&stored.value));
    let headers = stored.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
        all.insert(Header { key, value: bytes(value).as_ref() })
    });
    let mut record = BaseRecord::to(topic).partition(partition).headers(headers);
    (record.key, record.payload) = (key.as_ref(), value.as_ref());
    // Only event times are kept: the wall clock of the release's run may be ahead of this one.
    record.timestamp = Some(stored.timestamp).filter(|time| (1..1_700_001_000_000).contains(time));
    producer.send(record).unwrap();
}

/// `--records` lines, with JSON keys spelled as they are there.
pub fn produce(lines: &str) {
    #[derive(Deserialize)]
    struct Line<'a> {
        topic: String,
        #[serde(borrow)]
        key: &'a RawValue,
        value: Option<&'a RawValue>,
        timestamp: i64,
    }
    let producer = broker().producer();
    for line in lines.lines() {
        let Line { topic, key, value, timestamp } = serde_json::from_str(line).unwrap();
        let mut record = BaseRecord::to(&topic).key(key.get().trim_matches('"'));
        (record.payload, record.timestamp) = (value.map(RawValue::get), Some(timestamp));
        producer.send(record).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

/// Follows the sinks, which have one partition each.
pub struct Reader(BaseConsumer, Vec<Record>);

impl Reader {
    pub fn new(topics: &[String]) -> Reader {
        let consumer: BaseConsumer = broker().client(&[
            ("group.id", "test-reader"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ]);
        let mut list = TopicPartitionList::new();
        for topic in topics {
            list.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
        }
        consumer.assign(&list).unwrap();
        Reader(consumer, Vec::new())
    }

    /// All that has come so far.
    pub fn all(&mut self) -> &[Record] {
        while let Some(message) = self.0.poll(Duration::from_millis(200)) {
            self.1.push(record(&message.unwrap()));
        }
        &self.1
    }
}

fn record(message: &BorrowedMessage) -> Record {
    let json = |bytes| {
        serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
    };
    let bound = |name| {
        let header = message.headers()?.iter().find(|header| header.key == name)?;
        str::from_utf8(header.value?).ok()?.parse().ok()
    };
    let bounds = bound("wasmill.window.start").zip(bound("wasmill.window.end"));
    Record {
        topic: message.topic().into(),
        key: message.key().map_or(Value::Null, json),
        value: message.payload().map_or(Value::Null, json),
        timestamp: message.timestamp().to_millis().unwrap(),
        window: bounds.map(|(start, end)| Window { start, end }),
    }
}
