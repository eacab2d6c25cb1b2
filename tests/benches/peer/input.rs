//! A workload's input topics, which every side reads.

use crate::events::Event;
use crate::support::{TIMEOUT, broker};
use crate::tail::Tail;
use crate::workloads::Workload;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, TopicPartitionList};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const PARTITIONS: i32 = 4;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Input<'a> {
    workload: &'a Workload,
    pub topics: Vec<String>,
    pub sent: u64,
    producer: BaseProducer,
    tail: Tail,
}

impl<'a> Input<'a> {
    pub fn create(workload: &'a Workload) -> Input<'a> {
        let prefix = format!("input{:08x}", fastrand::u32(..));
        let topics: Vec<_> =
            workload.sources.iter().map(|source| format!("{prefix}-{source}")).collect();
        topics
            .iter()
            .for_each(|topic| broker().create(topic, PARTITIONS, crate::support::FOR_EVER));
        let (tail, producer) = (Tail::from_end(&topics), broker().producer());
        for topic in &topics {
            producer.client().fetch_metadata(Some(topic), TIMEOUT).unwrap();
        }
        Input { workload, topics, sent: 0, producer, tail }
    }

    pub fn ends(&self) -> TopicPartitionList {
        self.tail.ends()
    }

    pub fn add(&mut self, count: u64) {
        self.next(count).for_each(|event| self.send(&event, None));
        self.flush();
    }

    /// Each event carries the time at which it was sent.
    pub fn add_paced(&mut self, per_second: u64, seconds: u64) {
        let began = Instant::now();
        for (event, number) in self.next(per_second * seconds).zip(0..) {
            let due = Duration::from_millis(number * 1000 / per_second);
            std::thread::sleep(due.saturating_sub(began.elapsed()));
            let sent = EPOCH.elapsed().as_secs_f64().to_le_bytes();
            let header = Header { key: "sent", value: Some(&sent) };
            self.send(&event, Some(OwnedHeaders::new().insert(header)));
        }
        self.flush();
    }

    fn next(&mut self, count: u64) -> Box<dyn Iterator<Item = Event>> {
        self.sent += count;
        (self.workload.events)(self.sent - count..self.sent)
    }

    fn send(&self, event: &Event, headers: Option<OwnedHeaders>) {
        let record = BaseRecord::to(&self.topics[event.source]).timestamp(event.time);
        let mut record = BaseRecord { headers, ..record.key(&event.key).payload(&event.value) };
        while let Err((_, returned)) = self.producer.send(record) {
            self.flush();
            record = returned;
        }
    }

    fn flush(&self) {
        crate::floor::drain(&self.producer);
    }
}

impl Drop for Input<'_> {
    fn drop(&mut self) {
        self.topics.iter().for_each(|topic| broker().delete(topic));
    }
}

pub fn millis_since_sent(message: &BorrowedMessage) -> Option<f64> {
    let sent = message.headers()?.iter().find(|header| header.key == "sent")?.value?;
    Some((EPOCH.elapsed().as_secs_f64() - f64::from_le_bytes(sent.try_into().ok()?)) * 1000.0)
}
