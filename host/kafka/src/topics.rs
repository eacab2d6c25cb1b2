//! What a topic is like.

use crate::context::Context;
use crate::offsets::Inspector;
use crate::policy::{DEADLINE, code_of, soon};
use crate::settings::MESSAGE_BYTES_MAX;
use crate::{KafkaLog, ffi};
use rdkafka::client::Client;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::TopicLimits;
use wasmill_runtime::Result;
use wasmill_runtime::log::{Denied, TOMBSTONE_RETENTION, TopicInfo};

/// A batch's header and one record's framing.
const FRAMING_BYTES: usize = 128;
/// Allows for the time until a record reaches the broker, and for the broker's clock.
const CLOCK_MARGIN_MILLIS: i64 = 60_000;
const DEFAULT_RETENTION_MILLIS: i64 = 7 * 86_400_000;
/// How long a broker is given to hear of a new topic.
pub(crate) const NEWS_DELAY_MAX: Duration = Duration::from_secs(3);

/// What one broker says of a topic.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    /// That broker, which is so known to be up.
    pub witness: i32,
    /// 0 if it knows of no such topic.
    pub partitions: u32,
    replicas: usize,
}

pub(crate) fn spread(
    log: &KafkaLog,
    client: &Client<Context>,
    topic: &str,
) -> Result<Spread, Code> {
    let metadata = client.fetch_metadata(Some(topic), DEADLINE).map_err(code_of)?;
    let address = |broker: &rdkafka::metadata::MetadataBroker| match broker.host() {
        host if host.contains(':') => format!("[{host}]:{}", broker.port()),
        host => format!("{host}:{}", broker.port()),
    };
    if !metadata.brokers().is_empty() {
        *log.settings.known_brokers.lock() = metadata.brokers().iter().map(address).collect();
    }
    let partitions = match metadata.topics().first().map(|it| (it, it.error().map(Code::from))) {
        Some((found, None)) => found.partitions(),
        None
        | Some((
            _,
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::LeaderNotAvailable),
        )) => &[],
        Some((_, Some(code))) => return Err(code),
    };
    Ok(Spread {
        witness: metadata.orig_broker_id(),
        partitions: partitions.len() as u32,
        replicas: partitions.first().map_or(0, |first| first.replicas().len()),
    })
}

pub(crate) fn exists(log: &KafkaLog, topic: &str) -> Result<bool> {
    let action = format!("look up topic `{topic}`");
    Ok(log.inspector.client.ask(&action, |it| spread(log, it.client(), topic))?.partitions > 0)
}

pub(crate) fn counts(inspector: &Inspector, topics: Vec<String>) -> Result<BTreeMap<String, u32>> {
    let count = |topic: String| {
        let metadata = inspector.client.ask("count a topic's partitions", |it| {
            it.client().fetch_metadata(Some(&topic), DEADLINE).map_err(code_of)
        })?;
        Ok((topic, metadata.topics().first().map_or(0, |it| it.partitions().len() as u32)))
    };
    topics.into_iter().map(count).collect()
}

pub(crate) fn appears(log: &KafkaLog, topic: &str) -> Result<bool> {
    soon(NEWS_DELAY_MAX, || exists(log, topic))
}

pub(crate) fn describe(log: &KafkaLog, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
    let mut found = BTreeMap::new();
    for &topic in topics {
        let is_new = log.created.lock().remove(topic);
        let info = log.inspector.client.ask(&format!("look up topic `{topic}`"), |client| {
            let (client, spread) = (client.client(), spread(log, client.client(), topic)?);
            if spread.partitions == 0 {
                return if is_new { Err(Code::UnknownTopicOrPartition) } else { Ok(None) };
            }
            let (id, denied) = ffi::topic_id_and_rights(client, spread.witness, topic, DEADLINE)?;
            let config = (!denied.describe_configs)
                .then(|| ffi::topic_config(client, spread.witness, topic, DEADLINE));
            Ok(Some(match config.transpose() {
                // Not every broker says beforehand what it denies.
                Err(Code::TopicAuthorizationFailed) => {
                    info(id, Denied { describe_configs: true, ..denied }, spread, None)
                }
                config => info(id, denied, spread, config?.as_ref()),
            }))
        })?;
        found.extend(info.map(|info| (topic.to_owned(), info)));
    }
    Ok(found)
}

/// A setting that this client may not see is taken to have Kafka's default.
fn info(
    id: Option<u128>,
    denied: Denied,
    Spread { partitions, replicas, .. }: Spread,
    config: Option<&BTreeMap<String, String>>,
) -> TopicInfo {
    let text = |name: &str| config?.get(name).map(String::as_str);
    let number = |name: &str| text(name).and_then(|value| value.parse::<i64>().ok());
    let keeps_our_time = text("message.timestamp.type") != Some("LogAppendTime");
    // Brokers before 3.6 have one bound for both directions.
    let bound =
        |name| number(name).into_iter().chain(number("message.timestamp.difference.max.ms")).min();
    let time_bound = |name| match bound(name).filter(|_| keeps_our_time) {
        Some(millis) => millis - CLOCK_MARGIN_MILLIS.min(millis / 10),
        None => i64::MAX,
    };
    let policy = text("cleanup.policy").unwrap_or("delete");
    let message_bytes = number("max.message.bytes").unwrap_or(1_048_588) as usize;
    let has_retention =
        ["retention.ms", "retention.bytes"].map(number).iter().any(|limit| *limit >= Some(0));
    TopicInfo {
        id,
        denied,
        partitions,
        limits: TopicLimits {
            record_bytes_max: message_bytes.min(MESSAGE_BYTES_MAX).saturating_sub(FRAMING_BYTES),
            millis_ahead_max: time_bound("message.timestamp.after.max.ms"),
            millis_behind_max: time_bound("message.timestamp.before.max.ms"),
            retention_millis: (config
                .map_or(Some(DEFAULT_RETENTION_MILLIS), |_| number("retention.ms")))
            .filter(|&millis| millis >= 0 && keeps_our_time && policy.contains("delete")),
            compacted: policy.contains("compact"),
        },
        tombstone_millis: number("delete.retention.ms")
            .filter(|_| policy.contains("compact"))
            .unwrap_or(TOMBSTONE_RETENTION.as_millis() as i64),
        unsafe_setting: match (text(CLEAN_ELECTION.0), number(IN_SYNC.0)) {
            (Some("true"), _) if replicas > 1 => Some(CLEAN_ELECTION),
            (_, Some(1)) if replicas >= REPLICAS.into() => Some(IN_SYNC),
            _ => None,
        },
        expires: policy.contains("delete") && has_retention,
    }
}

/// Kafka's own default is 1, however many brokers there are.
pub(crate) const REPLICAS: u16 = 3;

pub(crate) const IN_SYNC: (&str, &str) = ("min.insync.replicas", "2");

pub(crate) const CLEAN_ELECTION: (&str, &str) = ("unclean.leader.election.enable", "false");
