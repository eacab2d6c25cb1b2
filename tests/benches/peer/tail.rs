//! Reads what has been committed to some topics, and sums up a side's results.

use crate::input::PARTITIONS;
use crate::support::{TIMEOUT, broker};
use crate::workloads::{Output, Workload};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::Duration;

pub struct Tail {
    /// Apart from the reader, whose requests wait behind its fetches.
    inspector: BaseConsumer,
    /// Only while it reads, so that it takes no processor time from a side.
    reader: Option<BaseConsumer>,
    is_assigned: bool,
    topics: Vec<String>,
    next: TopicPartitionList,
}

impl Tail {
    pub fn from_end(topics: &[String]) -> Tail {
        let (inspector, next) = (broker().client(&[]), TopicPartitionList::new());
        let topics = topics.to_vec();
        let mut tail = Tail { inspector, reader: None, is_assigned: false, topics, next };
        tail.next = tail.ends();
        tail
    }

    pub fn ends(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for topic in &self.topics {
            for partition in 0..PARTITIONS {
                list.add_partition_offset(topic, partition, Offset::End).unwrap();
            }
        }
        if self.topics.is_empty() {
            return list;
        }
        let ask = || self.inspector.offsets_for_times(list.clone(), TIMEOUT).ok();
        let is_whole = |ends: &TopicPartitionList| {
            ends.elements().iter().all(|end| matches!(end.offset(), Offset::Offset(_)))
        };
        crate::support::eventually(|| "the topics' ends".into(), || ask().filter(is_whole))
    }

    /// Gets ready to read, and fetches nothing yet.
    pub fn connect(&mut self) -> &BaseConsumer {
        self.reader.get_or_insert_with(|| {
            let reader: BaseConsumer = broker().client(&[
                ("group.id", "bench"),
                ("enable.auto.commit", "false"),
                ("enable.auto.offset.store", "false"),
                ("fetch.wait.max.ms", "10"),
                ("fetch.queue.backoff.ms", "5"),
            ]);
            for topic in &self.topics {
                reader.fetch_metadata(Some(topic), TIMEOUT).unwrap();
            }
            reader
        })
    }

    pub fn open(&mut self) -> &BaseConsumer {
        if !std::mem::replace(&mut self.is_assigned, true) {
            let next = self.next.clone();
            self.connect().assign(&next).unwrap();
        }
        self.connect()
    }

    /// Returns whether there was a record.
    pub fn poll(&mut self, take: impl FnOnce(&BorrowedMessage)) -> bool {
        let message = self.open().poll(Duration::ZERO);
        if message.is_none() {
            std::thread::sleep(Duration::from_micros(500));
        }
        message.map(|message| take(&message.unwrap())).is_some()
    }

    /// Reads to the end, and returns how many records and bytes that was.
    pub fn read(&mut self, mut take: impl FnMut(&BorrowedMessage)) -> (usize, usize) {
        let (ends, mut records, mut bytes) = (self.ends(), 0, 0);
        while !self.has_reached(&ends) {
            while self.poll(|message| {
                (records, bytes) = (records + 1, bytes + message.key_len() + message.payload_len());
                take(message);
            }) {}
        }
        (self.reader, self.is_assigned, self.next) = (None, false, ends);
        (records, bytes)
    }

    fn has_reached(&self, ends: &TopicPartitionList) -> bool {
        let read = self.reader.as_ref().map(|reader| reader.position().unwrap());
        ends.elements().iter().all(|end| {
            let offset = |list: &TopicPartitionList| {
                list.find_partition(end.topic(), end.partition())?.offset().to_raw()
            };
            read.as_ref().and_then(offset).max(offset(&self.next)) >= end.offset().to_raw()
        })
    }
}

/// Hashes of a table's rows, or of a stream's records in any order.
#[derive(PartialEq)]
pub struct Results {
    is_stream: bool,
    /// How far from a key's end the bound is by which its window closes, if it has one.
    bound_at: Option<usize>,
    /// Each with that bound.
    rows: HashMap<u64, (u64, i64)>,
    records: (usize, u64),
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl Results {
    pub fn new(workload: &Workload) -> Results {
        let bound_at = if workload.pipeline.contains("session") { 16 } else { 8 };
        Results {
            is_stream: workload.output == Output::Stream,
            bound_at: (workload.output == Output::Windows).then_some(bound_at),
            rows: HashMap::new(),
            records: (0, 0),
        }
    }

    /// Whether these are equal to `all`, but for the windows that have yet to close.
    pub fn are_closed_part_of(&self, all: &Results) -> bool {
        let last = self.rows.values().map(|&(_, bound)| bound).max();
        let closed = all.rows.values().filter(|&&(_, bound)| Some(bound) <= last);
        self.records == all.records
            && closed.count() == self.rows.len()
            && self.rows.iter().all(|(key, row)| all.rows.get(key) == Some(row))
    }

    pub fn add(&mut self, message: &BorrowedMessage) {
        let (key, (count, sum)) = (message.key(), self.records);
        match message.payload() {
            value if self.is_stream => {
                self.records = (count + 1, sum.wrapping_add(hash((key, value))));
            }
            Some(value) => {
                let bound = key
                    .zip(self.bound_at)
                    .and_then(|(key, at)| key[key.len() - at..].first_chunk());
                self.rows.insert(
                    hash(key),
                    (hash(value), bound.map_or(0, |it| i64::from_be_bytes(*it))),
                );
            }
            None => drop(self.rows.remove(&hash(key))),
        }
    }

    pub fn count(&self) -> usize {
        self.rows.len() + self.records.0
    }
}
