//! Collects what librdkafka reports through callbacks, for the client's owner to act on.

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Message};
use rdkafka::producer::ProducerContext;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use wasmill_pipeline::TopicId;

#[derive(Default)]
pub(crate) struct Context {
    pub last_error: Mutex<Option<(Option<RDKafkaErrorCode>, String)>>,
    pub changelog_ends: Mutex<BTreeMap<(TopicId, u32), i64>>,
    /// The topic and cause of the first delivery that failed.
    pub undelivered: Mutex<Option<(String, Undelivered)>>,
    /// How many records have had their reports.
    pub reports: AtomicU64,
    pub rebalance: Mutex<Option<Rebalance>>,
    /// Once set, nobody is left to answer a rebalance, so the callback does.
    pub closing: AtomicBool,
}

impl Context {
    fn fail(&self, topic: &str, cause: Undelivered) {
        self.undelivered.lock().get_or_insert_with(|| (topic.to_owned(), cause));
    }
}

#[derive(Clone)]
pub(crate) enum Undelivered {
    Failed(KafkaError),
    /// Its batch failed, and a later one for the same partition was accepted.
    Overtaken,
}

pub(crate) enum Rebalance {
    /// The topics of which this member was offered partition 0.
    Assigned(Vec<String>),
    Revoked,
}

/// Goes with a record whose offset is wanted; other records carry 0.
pub(crate) fn tracking(changelog: TopicId) -> usize {
    changelog.0 as usize + 1
}

/// librdkafka has the same codes for a handshake that is refused and one that breaks off. Only its words differ.
pub(crate) fn is_refusal(code: Option<RDKafkaErrorCode>, reason: &str) -> bool {
    const BREAKS: [&str; 5] = ["Local: ", "Disconnected", "reset by peer", "Broken pipe", "EOF"];
    matches!(code, Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL))
        && !BREAKS.iter().any(|words| reason.contains(words))
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {error}: {reason}");
        let code = error.rdkafka_error_code();
        let mut last = self.last_error.lock();
        // A refusal says more than the closed connection that follows it.
        let says_less = !is_refusal(code, reason)
            && last.as_ref().is_some_and(|(code, it)| is_refusal(*code, it));
        if code != Some(RDKafkaErrorCode::AllBrokersDown) && !says_less {
            *last = Some((code, reason.to_owned()));
        }
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tracking: usize) {
        self.reports.fetch_add(1, Ordering::Relaxed);
        match (result, tracking.checked_sub(1)) {
            // librdkafka counts a failed batch as delivered once a later one is. But a partition that
            // does not know the producer may have accepted the later one alone (KAFKA-14312).
            (Ok(message), _) if Offset::from_raw(message.offset()) == Offset::Invalid => {
                self.fail(message.topic(), Undelivered::Overtaken);
            }
            (Ok(_), None) => {}
            (Ok(message), Some(topic)) => {
                let mut ends = self.changelog_ends.lock();
                let end =
                    ends.entry((TopicId(topic as u32), message.partition() as u32)).or_default();
                // A retried batch that the broker already had may be answered with offset -1. The
                // checkpoint is then too low, which costs only a longer replay.
                *end = (message.offset() + 1).max(*end);
            }
            (Err((error, message)), _) => {
                self.fail(message.topic(), Undelivered::Failed(error.clone()));
            }
        }
    }
}

impl ConsumerContext for Context {
    /// The group waits until the member answers, which it does once its workers have committed.
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        offered: &mut TopicPartitionList,
    ) {
        if self.closing.load(Ordering::Relaxed) {
            let _ = consumer.unassign();
            return;
        }
        *self.rebalance.lock() = Some(match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                let firsts = offered.elements().into_iter().filter(|entry| entry.partition() == 0);
                Rebalance::Assigned(firsts.map(|entry| entry.topic().to_owned()).collect())
            }
            _ => Rebalance::Revoked,
        });
    }
}
