//! A steady load, and the gaps that a `read_committed` consumer sees in each partition of its output.

use super::{TIMEOUT, broker};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

const RECORDS_PER_SECOND: u32 = 2000;
/// How long the output is watched after each event.
const SPAN: Duration = Duration::from_secs(2);
pub const PAYMENT: &str = r#"{"amount":1}"#;

pub struct Traffic {
    /// By partition: when it last gave a record, and its longest gap.
    gaps: Mutex<Vec<(Instant, Duration)>>,
    /// In milliseconds, from each record's timestamp.
    latencies: Mutex<Vec<i64>>,
    is_over: AtomicBool,
}

/// Ends the traffic, even if a measurement panics.
struct Stop<'a>(&'a Traffic);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

impl Traffic {
    /// Sends payments with so many keys to `input`, and watches `output`, for as long as `measure` runs.
    pub fn run<T>(
        (input, output): (&str, &str),
        partitions: i32,
        keys: usize,
        measure: impl FnOnce(&Traffic) -> T,
    ) -> T {
        let gaps = Mutex::new(vec![(Instant::now(), Duration::ZERO); partitions as usize]);
        let traffic =
            Traffic { gaps, latencies: Mutex::default(), is_over: AtomicBool::new(false) };
        std::thread::scope(|scope| {
            let _stop = Stop(&traffic);
            scope.spawn(|| traffic.produce(input, keys));
            scope.spawn(|| traffic.consume(output, partitions));
            sleep(5 * SPAN);
            measure(&traffic)
        })
    }

    fn produce(&self, topic: &str, keys: usize) {
        let producer = broker().producer();
        let due = std::iter::successors(Some(Instant::now()), |at| {
            Some(*at + Duration::from_secs(1) / RECORDS_PER_SECOND)
        });
        for at in due.take_while(|_| !self.is_over.load(Ordering::Relaxed)) {
            sleep(at.saturating_duration_since(Instant::now()));
            let key = fastrand::usize(..keys).to_string();
            producer.send(BaseRecord::to(topic).key(&key).payload(PAYMENT)).unwrap();
            producer.poll(Duration::ZERO);
        }
        producer.flush(TIMEOUT).unwrap();
    }

    fn consume(&self, topic: &str, partitions: i32) {
        let consumer: BaseConsumer = broker().client(&[
            ("group.id", "bench"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ]);
        let mut list = TopicPartitionList::new();
        (0..partitions).for_each(|it| list.add_partition_offset(topic, it, Offset::End).unwrap());
        consumer.assign(&list).unwrap();
        while !self.is_over.load(Ordering::Relaxed) {
            if let Some(message) = consumer.poll(Duration::from_millis(50)) {
                let (message, now) =
                    (message.unwrap(), UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
                self.latencies.lock().unwrap().push(now - message.timestamp().to_millis().unwrap());
                let mut gaps = self.gaps.lock().unwrap();
                let (last, longest) = &mut gaps[message.partition() as usize];
                *longest = std::mem::replace(last, Instant::now()).elapsed().max(*longest);
            }
        }
    }

    /// Of the results that come during the event, in milliseconds and in rising order.
    pub fn latencies_during(&self, event: impl FnOnce()) -> Vec<i64> {
        self.latencies.lock().unwrap().clear();
        event();
        super::sorted(std::mem::take(&mut *self.latencies.lock().unwrap()))
    }

    /// By partition, in milliseconds: the longest gap from the start of the event until a while after it.
    pub fn gaps_across(&self, event: impl FnOnce()) -> Vec<f64> {
        self.gaps.lock().unwrap().iter_mut().for_each(|(_, longest)| *longest = Duration::ZERO);
        event();
        sleep(SPAN);
        let millis = |&(last, longest): &(Instant, Duration)| {
            assert!(last.elapsed() < SPAN, "the output has stopped");
            longest.as_secs_f64() * 1000.0
        };
        self.gaps.lock().unwrap().iter().map(millis).collect()
    }

    /// The longest of those.
    pub fn gap_across(&self, event: impl FnOnce()) -> f64 {
        self.gaps_across(event).into_iter().fold(0.0, f64::max)
    }
}
