use crate::handle::ConsumerHandle;
use crate::membership::Token;
use crate::policy::{
    COURTESY_DEADLINE, DEADLINE, STALL_MAX, classify, failed_to, or_restart, within,
};
use crate::producer::Producer;
use crate::settings::byte_limits;
use crate::{OFFSET_MARK, Settings, ffi, partition_list};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};
use rdkafka::{Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::{Record, Records, Topology};
use wasmill_pipeline::{Guarantee, Topic, TopicRole};
use wasmill_runtime::log::{Fence, Generation, Notes, Positions, Receipt, Writer};
use wasmill_runtime::{Error, Result};

const ATTEMPTS_MAX: usize = 2;
/// A partition forgets a silent producer, by default after a day.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);

pub(crate) struct KafkaWriter {
    settings: Settings,
    id: String,
    producer: Producer,
    /// By topic. Sources have none.
    outlets: Vec<usize>,
    topology: Arc<Topology>,
    transactional: bool,
    in_transaction: bool,
    /// Without transactions, when each outlet's partitions were last written to.
    written_at: BTreeMap<(usize, u32), Instant>,
    /// Without transactions, the offsets to commit and the member that does it.
    offsets: Option<(TopicPartitionList, Arc<ConsumerHandle>)>,
}

impl KafkaWriter {
    pub fn open(settings: &Settings, id: &str, topology: Arc<Topology>) -> Result<KafkaWriter> {
        let producer = Producer::new(settings.writer(id, &topology)?);
        let transactional = topology.pipeline.guarantee == Guarantee::ExactlyOnce;
        if transactional {
            producer
                .client
                .init_transactions(STALL_MAX)
                .map_err(failed_to(&format!("start transactions with the id `{id}`")))?;
        }
        let mut writer = KafkaWriter {
            settings: settings.clone(),
            id: id.to_owned(),
            producer,
            outlets: Vec::new(),
            topology,
            transactional,
            in_transaction: false,
            written_at: BTreeMap::new(),
            offsets: None,
        };
        writer.open_outlets(&[]).map(|()| writer)
    }

    fn open_outlets(&mut self, known: &[Topic]) -> Result<()> {
        let KafkaWriter { producer, outlets, topology, .. } = self;
        let mut is_answered = true;
        *outlets = vec![usize::MAX; topology.plan.topics.len()];
        for (outlet, topic) in outlets
            .iter_mut()
            .zip(&topology.plan.topics)
            .filter(|(_, topic)| topic.role != TopicRole::Source)
        {
            *outlet = producer.outlet(&topic.name)?;
            if known.iter().any(|it| it.name == topic.name) {
                continue;
            }
            // Else librdkafka may leave a topic's first records waiting for its next scan, a second away.
            is_answered = is_answered
                && producer
                    .client
                    .client()
                    .fetch_metadata(Some(&topic.name), COURTESY_DEADLINE)
                    .is_ok();
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        if self.transactional && !self.in_transaction {
            self.producer.client.begin_transaction().map_err(failed_to("begin a transaction"))?;
            self.in_transaction = true;
        }
        Ok(())
    }

    fn try_send(&mut self, records: &Records) -> Result<()> {
        self.begin()?;
        if self.transactional { self.queue(records) } else { self.queue_without_gaps(records) }
    }

    /// A partition keeps batches in order only for a producer that it knows, and only a transaction can
    /// take back what came after a gap. So a partition that may not know this one gets one record first.
    fn queue_without_gaps(&mut self, records: &Records) -> Result<()> {
        let now = Instant::now();
        let is_first = |record: Record| {
            let role = self.topology.plan.topic(record.topic).role;
            let key = (self.outlets[record.topic.0 as usize], record.partition.unwrap_or(0));
            matches!(role, TopicRole::Changelog | TopicRole::Repartition)
                && self.written_at.insert(key, now).is_none_or(|at| now - at > REMEMBERED_FOR)
        };
        let are_first: Vec<_> = records.iter().map(is_first).collect();
        if !are_first.contains(&true) {
            return self.queue(records);
        }
        let (mut firsts, mut rest) = (Records::default(), Records::default());
        for (record, is_first) in records.iter().zip(are_first) {
            if is_first { firsts.push(record) } else { rest.push(record) }
        }
        self.queue(&firsts)?;
        self.producer.drain()?;
        self.queue(&rest)
    }

    fn queue(&self, records: &Records) -> Result<()> {
        let mut next = 0;
        while next < records.len() {
            let (start, record) = (next, records.get(next));
            let outlet = self.outlets[record.topic.0 as usize];
            next += 1;
            let role = self.topology.plan.topic(record.topic).role;
            if role != TopicRole::Changelog {
                // librdkafka takes 0 for "now". The nearest time that it can write is 1 ms.
                let time = if role == TopicRole::Sink { record.time.max(1) } else { record.time };
                self.producer.send(outlet, &Record { time, ..record })?;
                continue;
            }
            let is_alike =
                |other: Record| (other.topic, other.partition) == (record.topic, record.partition);
            next += (next..records.len()).take_while(|&index| is_alike(records.get(index))).count();
            self.producer.send_changes(outlet, records, start..next)?;
        }
        self.producer.serve();
        Ok(())
    }

    fn try_send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence> {
        let token = generation.token.clone().downcast::<Token>().ok();
        // With no offsets librdkafka sends nothing, and the commit would not be fenced.
        let token = token
            .filter(|_| !offsets.is_empty())
            .ok_or_else(|| Error::refused("a commit lacks its fence"))?;
        let mut list = partition_list(
            offsets.iter().map(|(partition, it)| (partition, Offset::Offset(it.offset))),
        )?;
        ffi::set_epochs(&mut list, offsets.values().map(|position| position.epoch));
        for (entry, partition) in list.elements().iter_mut().zip(offsets.keys()) {
            match notes.get(partition) {
                Some(note) => entry.set_metadata(format!("{OFFSET_MARK} {note}")),
                None => entry.set_metadata(OFFSET_MARK),
            }
        }
        if !self.transactional {
            self.offsets = Some((list, token.member.clone()));
            return Ok(Fence::Held);
        }
        self.begin()?;
        // So that the last records travel while the offsets do.
        self.producer.end_lingering();
        // It does not keep to its timeout while a coordinator is away.
        let client = self.producer.client.clone();
        let outcome = within(STALL_MAX, "commit a transaction", move || {
            Ok(insist(|| client.send_offsets_to_transaction(&list, &token.metadata, DEADLINE)))
        })?;
        match outcome {
            Err(error) if error.rdkafka_error_code() == Some(Code::IllegalGeneration) => {
                self.abort(DEADLINE).map_err(failed_to("abort a transaction"))?;
                Ok(Fence::Superseded)
            }
            outcome => outcome.map(|()| Fence::Held).map_err(failed_to("commit a transaction")),
        }
    }

    fn abort(&mut self, deadline: Duration) -> KafkaResult<()> {
        let producer = &self.producer.client;
        if !std::mem::take(&mut self.in_transaction) {
            return Ok(());
        }
        producer.purge(PurgeConfig::default().queue().non_blocking());
        // An abort waits for delivery reports, but does not serve them.
        let began = Instant::now();
        while producer.in_flight_count() > 0 && began.elapsed() < deadline {
            self.producer.serve_or_pause();
        }
        producer.abort_transaction(deadline)
    }

    fn try_commit(&mut self) -> Result<Receipt> {
        let producer = &self.producer.client;
        self.producer.drain()?;
        match self.offsets.take() {
            Some((list, member)) => ffi::commit(member.client(), &list, STALL_MAX)
                .map_err(|code| classify("commit offsets", code))?,
            None if !self.transactional => {}
            None => insist(|| producer.commit_transaction(DEADLINE))
                .map_err(failed_to("commit a transaction"))?,
        }
        self.in_transaction = false;
        Ok(Receipt::of_commit(std::mem::take(&mut producer.context().changelog_ends.lock())))
    }
}

pub(crate) fn fence(settings: &Settings, ids: &[String]) -> Result<()> {
    const AT_ONCE: usize = 16;
    let fence = |id: &String| {
        let outcome =
            settings.fencer(id)?.map_or(Ok(()), |fencer| fencer.init_transactions(DEADLINE));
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
fn insist(call: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    let mut outcome = call();
    for _ in 1..ATTEMPTS_MAX {
        if matches!(&outcome, Err(KafkaError::Transaction(error)) if error.is_retriable()) {
            outcome = call();
        }
    }
    outcome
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

    fn send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence> {
        self.try_send_offsets(offsets, notes, generation).map_err(or_restart)
    }

    fn commit(&mut self) -> Result<Receipt> {
        self.try_commit().map_err(or_restart)
    }

    fn follow(&mut self, topology: &Arc<Topology>) -> Result<()> {
        let [(old_batch, old_record), (batch, record)] =
            [&self.topology, topology].map(|it| byte_limits(it));
        // A producer's limits are fixed when it is made.
        if batch < old_batch || record > old_record {
            *self = KafkaWriter::open(&self.settings, &self.id, topology.clone())
                .map_err(or_restart)?;
            return Ok(());
        }
        let old = std::mem::replace(&mut self.topology, topology.clone());
        self.open_outlets(&old.plan.topics).map_err(or_restart)
    }
}

impl Drop for KafkaWriter {
    /// A courtesy to readers, who would wait for the timeout. Correctness does not rest on it.
    fn drop(&mut self) {
        if let Err(error) = self.abort(COURTESY_DEADLINE) {
            tracing::debug!("cannot abort the transaction: {error}");
        }
    }
}
