//! The least that a processor on rdkafka can do: read the input, and commit as much output.

use crate::input::PARTITIONS;
use crate::support::{TIMEOUT, broker};
use crate::tail::Tail;
use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

/// rdkafka's own flush waits in steps of 100 ms.
pub fn drain(producer: &BaseProducer) {
    while let before @ 1.. = producer.in_flight_count() {
        producer.poll(Duration::ZERO);
        if producer.in_flight_count() == before {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

/// Reads `count` records, and writes `records` of `bytes` in all. Returns the CPU seconds.
pub fn measure(mut input: Tail, count: u64, (records, bytes): (usize, usize)) -> f64 {
    let topic = format!("floor{:08x}", fastrand::u32(..));
    broker().create(&topic, PARTITIONS, &[]);
    let producer: BaseProducer =
        broker().client(&[("transactional.id", &topic), ("compression.type", "lz4")]);
    producer.init_transactions(TIMEOUT).unwrap();
    producer.client().fetch_metadata(Some(&topic), TIMEOUT).unwrap();
    let commit = || {
        drain(&producer);
        producer.commit_transaction(TIMEOUT).unwrap();
    };

    input.connect();
    let (before, mut committed_at) = (cpu_seconds(), Instant::now());
    let (mut read, mut written) = (0, 0);
    producer.begin_transaction().unwrap();
    while read < count as usize {
        input.poll(|message| {
            read += 1;
            let (key, value) = (message.key().unwrap(), message.payload().unwrap());
            let length = (bytes / records.max(1)).saturating_sub(key.len()).min(value.len());
            while written < read * records / count as usize {
                match producer.send(BaseRecord::to(&topic).key(key).payload(&value[..length])) {
                    Ok(()) => written += 1,
                    Err(_) => drain(&producer),
                }
            }
        });
        if read % 1024 == 0 && committed_at.elapsed() > COMMIT_INTERVAL {
            commit();
            producer.begin_transaction().unwrap();
            committed_at = Instant::now();
        }
    }
    commit();
    let seconds = cpu_seconds() - before;
    broker().delete(&topic);
    seconds
}

fn cpu_seconds() -> f64 {
    let spent = clock_gettime(ClockId::ProcessCPUTime);
    spent.tv_sec as f64 + spent.tv_nsec as f64 / 1e9
}
