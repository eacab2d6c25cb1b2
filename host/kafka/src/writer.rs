use crate::context::{self, Context};
use crate::errors::{classify, failed_to, or_restart};
use crate::membership::Token;
use crate::{OFFSET_MARK, REQUEST_TIMEOUT, SHORT_TIMEOUT, Settings, partition_list};
use rdkafka::Offset;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::BaseConsumer;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::{Blueprint, Record, Records};
use wasmill_formats::headers;
use wasmill_pipeline::{Guarantee, TopicRole};
use wasmill_runtime::log::{Generation, Offsets, Receipt, Writer};
use wasmill_runtime::{Error, Result};

/// rdkafka's own flush polls in steps of 100 ms, which would stall every commit by that much.
const POLL_STEP: Duration = Duration::from_millis(1);
const DELIVERY_WAIT_MAX: Duration = Duration::from_secs(30);
const ATTEMPTS_MAX: usize = 3;

pub(crate) struct Producer(pub BaseProducer<Context>);

impl Producer {
    pub fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        for (key, value) in records {
            let (key, value) = (Some(key.as_bytes()), value.as_deref());
            self.send(topic, &Record { partition: Some(0), key, value, ..Record::default() }, 0)?;
        }
        self.drain()
    }

    fn send(&self, topic: &str, record: &Record, tracking: usize) -> Result<()> {
        let add = |all: OwnedHeaders, (key, value)| all.insert(Header { key, value });
        let mut outgoing: BaseRecord<[u8], [u8], usize> = BaseRecord {
            topic,
            partition: record.partition.map(|partition| partition as i32),
            key: record.key,
            payload: record.value,
            timestamp: Some(record.time),
            headers: (!record.headers.is_empty())
                .then(|| headers::iter(record.headers).fold(OwnedHeaders::new(), add)),
            delivery_opaque: tracking,
        };
        let mut full_since = None;
        while let Err((error, returned)) = self.0.send(outgoing) {
            self.check_deliveries()?;
            let is_full = error == KafkaError::MessageProduction(Code::QueueFull);
            if !is_full || full_since.get_or_insert_with(Instant::now).elapsed() > DELIVERY_WAIT_MAX
            {
                return Err(failed_to(&format!("write to `{topic}`"))(error));
            }
            self.0.poll(POLL_STEP);
            outgoing = returned;
        }
        Ok(())
    }

    fn drain(&self) -> Result<()> {
        let began = Instant::now();
        while self.0.in_flight_count() > 0 {
            self.0.poll(POLL_STEP);
            self.check_deliveries()?;
            if began.elapsed() > DELIVERY_WAIT_MAX {
                return Err(classify("deliver records to the broker", Code::RequestTimedOut));
            }
        }
        self.check_deliveries()
    }

    fn check_deliveries(&self) -> Result<()> {
        match self.0.context().undelivered.lock().clone() {
            Some((topic, error)) => Err(failed_to(&format!("write to `{topic}`"))(error)),
            None => Ok(()),
        }
    }
}

pub(crate) struct KafkaWriter {
    producer: Producer,
    blueprint: Arc<Blueprint>,
    transactional: bool,
    in_transaction: bool,
    /// Without transactions, the offsets to commit and the member that does it.
    offsets: Option<(TopicPartitionList, Arc<BaseConsumer<Context>>)>,
}

impl KafkaWriter {
    pub fn open(settings: &Settings, id: &str, blueprint: Arc<Blueprint>) -> Result<KafkaWriter> {
        let producer = Producer(settings.writer(id, &blueprint)?);
        let transactional = blueprint.pipeline.guarantee == Guarantee::ExactlyOnce;
        if transactional {
            producer
                .0
                .init_transactions(REQUEST_TIMEOUT)
                .map_err(failed_to("start transactions"))?;
        }
        // Else librdkafka may leave a topic's first records waiting for its next scan, a second away.
        for topic in blueprint.layout.topics.iter().filter(|topic| topic.role != TopicRole::Source)
        {
            let _ = producer.0.client().fetch_metadata(Some(&topic.name), SHORT_TIMEOUT);
        }
        Ok(KafkaWriter { producer, blueprint, transactional, in_transaction: false, offsets: None })
    }

    fn begin(&mut self) -> Result<()> {
        if self.transactional && !self.in_transaction {
            self.producer.0.begin_transaction().map_err(failed_to("begin a transaction"))?;
            self.in_transaction = true;
        }
        Ok(())
    }

    fn try_send(&mut self, records: &Records) -> Result<()> {
        self.begin()?;
        for record in records.iter() {
            let topic = self.blueprint.layout.topic(record.topic);
            let tracking = if topic.role == TopicRole::Changelog {
                context::tracking(record.topic)
            } else {
                0
            };
            self.producer.send(&topic.name, &record, tracking)?;
        }
        self.producer.0.poll(Duration::ZERO);
        Ok(())
    }

    fn try_send_offsets(&mut self, offsets: &Offsets, generation: &Generation) -> Result<()> {
        let token = generation.token.downcast_ref::<Token>();
        // With no offsets librdkafka sends nothing, and the commit would not be fenced.
        let token = token
            .filter(|_| !offsets.is_empty())
            .ok_or_else(|| Error::refused("a commit lacks its fence"))?;
        let list = partition_list(
            offsets.iter().map(|(partition, &offset)| (partition, Offset::Offset(offset))),
        )?;
        list.elements().iter_mut().for_each(|entry| entry.set_metadata(OFFSET_MARK));
        if !self.transactional {
            self.offsets = Some((list, token.member.clone()));
            return Ok(());
        }
        self.begin()?;
        insist(|| {
            self.producer.0.send_offsets_to_transaction(&list, &token.metadata, REQUEST_TIMEOUT)
        })
    }

    fn try_commit(&mut self) -> Result<Receipt> {
        let producer = &self.producer.0;
        self.producer.drain()?;
        match self.offsets.take() {
            Some((list, member)) => {
                member.commit(&list, CommitMode::Sync).map_err(failed_to("commit offsets"))?
            }
            None => insist(|| producer.commit_transaction(REQUEST_TIMEOUT))?,
        }
        self.in_transaction = false;
        Ok(Receipt {
            changelog_ends: std::mem::take(&mut producer.context().changelog_ends.lock()),
        })
    }
}

pub(crate) fn fence(settings: &Settings, ids: &[String]) -> Result<()> {
    const AT_ONCE: usize = 16;
    let fence = |id: &String| {
        let outcome =
            settings.fencer(id)?.map_or(Ok(()), |fencer| fencer.init_transactions(SHORT_TIMEOUT));
        outcome.map_err(failed_to("abort a transaction"))
    };
    ids.chunks(AT_ONCE).try_for_each(|ids| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = ids.iter().map(|id| scope.spawn(|| fence(id))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or(Ok(())))
        })
    })
}

/// A call that timed out may have succeeded; repeating it finds out.
fn insist(call: impl Fn() -> KafkaResult<()>) -> Result<()> {
    let mut outcome = call();
    for _ in 1..ATTEMPTS_MAX {
        if matches!(&outcome, Err(KafkaError::Transaction(error)) if error.is_retriable()) {
            outcome = call();
        }
    }
    outcome.map_err(failed_to("commit a transaction"))
}

impl Writer for KafkaWriter {
    fn send(&mut self, records: &Records) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.try_send(records).map_err(or_restart)
    }

    fn flush(&mut self) -> Result<()> {
        self.producer.drain().map_err(or_restart)
    }

    fn send_offsets(&mut self, offsets: &Offsets, generation: &Generation) -> Result<()> {
        self.try_send_offsets(offsets, generation).map_err(or_restart)
    }

    fn commit(&mut self) -> Result<Receipt> {
        self.try_commit().map_err(or_restart)
    }
}

impl Drop for KafkaWriter {
    /// A courtesy to readers, who would wait for the timeout. Correctness does not rest on it.
    fn drop(&mut self) {
        let producer = &self.producer.0;
        if !self.in_transaction {
            return;
        }
        producer.purge(PurgeConfig::default().queue().non_blocking());
        // An abort waits for delivery reports, but does not serve them.
        let began = Instant::now();
        while producer.in_flight_count() > 0 && began.elapsed() < SHORT_TIMEOUT {
            producer.poll(POLL_STEP);
        }
        if let Err(error) = producer.abort_transaction(SHORT_TIMEOUT) {
            tracing::debug!("cannot abort the transaction: {error}");
        }
    }
}
