use crate::errors::{classify, failed_to};
use crate::settings::MESSAGE_BYTES_MAX;
use crate::{KafkaLog, REQUEST_TIMEOUT, admin_options, ffi};
use futures_executor::block_on;
use rdkafka::admin::{ConfigResource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::Client;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use wasmill_engine::TopicLimits;
use wasmill_pipeline::{Topic, TopicRole, TopicSettings};
use wasmill_runtime::log::{Denied, INTERNAL_RECORD_BYTES_MAX, TOMBSTONE_RETENTION, TopicInfo};
use wasmill_runtime::{Error, Result};

/// A batch's header and one record's framing.
const FRAMING_BYTES: usize = 128;
/// Allows for the time until a record reaches the broker, and for the broker's clock.
const CLOCK_MARGIN_MILLIS: i64 = 60_000;
const DEFAULT_RETENTION_MILLIS: i64 = 7 * 86_400_000;
/// Compaction and purging work on whole segments.
const SEGMENT_BYTES: usize = 50 << 20;

fn partitions(client: &Client<crate::context::Context>, topic: &str) -> Result<Option<u32>> {
    let action = format!("look up topic `{topic}`");
    let metadata =
        client.fetch_metadata(Some(topic), REQUEST_TIMEOUT).map_err(failed_to(&action))?;
    let Some(found) = metadata.topics().first() else {
        return Ok(None);
    };
    match found.error().map(Code::from) {
        None => Ok(Some(found.partitions().len() as u32).filter(|&count| count > 0)),
        Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::LeaderNotAvailable) => {
            Ok(None)
        }
        Some(code) => Err(classify(&action, code)),
    }
}

pub(crate) fn describe(log: &KafkaLog, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
    let mut found = BTreeMap::new();
    for &topic in topics {
        let Some(partitions) = partitions(log.inspector.client(), topic)? else {
            continue;
        };
        let action = format!("read the settings of topic `{topic}`");
        let (id, denied) = ffi::topic_id_and_rights(log.admin.inner(), topic, REQUEST_TIMEOUT)
            .map_err(|code| classify(&action, code))?;
        let mut config = None;
        if !denied.describe_configs {
            let answer = block_on(
                log.admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &admin_options()),
            );
            let answer = answer.map_err(failed_to(&action))?.pop().unwrap_or(Err(Code::Unknown));
            config = Some(answer.map_err(|code| classify(&action, code))?);
        }
        found.insert(topic.to_owned(), info(id, denied, partitions, config.as_ref()));
    }
    Ok(found)
}

/// A setting that this client may not see is taken to have Kafka's default.
fn info(
    id: Option<u128>,
    denied: Denied,
    partitions: u32,
    config: Option<&ConfigResource>,
) -> TopicInfo {
    let text = |name| config?.get(name).and_then(|entry| entry.value.as_deref());
    let number = |name| text(name).and_then(|value| value.parse::<i64>().ok());
    let keeps_our_time = text("message.timestamp.type") != Some("LogAppendTime");
    let time_bound = |name| match number(name).filter(|_| keeps_our_time) {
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
        expires: policy.contains("delete") && has_retention,
    }
}

/// What an internal topic is created with.
pub fn settings_for(role: TopicRole, wishes: &TopicSettings) -> BTreeMap<String, String> {
    let mut settings = vec![
        ("max.message.bytes", INTERNAL_RECORD_BYTES_MAX.to_string()),
        ("message.timestamp.type", "CreateTime".into()),
        ("segment.bytes", SEGMENT_BYTES.to_string()),
    ];
    if role.is_compacted() {
        settings.push(("cleanup.policy", "compact".into()));
        settings.push(("delete.retention.ms", TOMBSTONE_RETENTION.as_millis().to_string()));
    } else {
        settings.push(("cleanup.policy", "delete".into()));
        settings.extend(["retention.ms", "retention.bytes"].map(|name| (name, "-1".into())));
    }
    settings
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .chain(wishes.settings.clone())
        .collect()
}

pub(crate) fn create(log: &KafkaLog, topic: &Topic) -> Result<()> {
    let name = topic.name.as_str();
    if !topic.role.is_internal() {
        return create_by_first_use(log, name);
    }
    let settings = settings_for(topic.role, &log.settings.topics);
    // -1 is the broker's default.
    let replication =
        TopicReplication::Fixed(log.settings.topics.replication_factor.map_or(-1, i32::from));
    let request = (settings.iter()).fold(
        NewTopic::new(name, topic.partitions as i32, replication),
        |request, (key, value)| request.set(key, value),
    );
    let action = format!("create topic `{name}`");
    match block_on(log.admin.create_topics([&request], &admin_options()))
        .map_err(failed_to(&action))?
        .pop()
    {
        Some(Err((
            _,
            code @ (Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::PolicyViolation),
        ))) => {
            return Err(Error::refused(format!(
                "cannot {action}: {code}; grant this client the ACL for Create, or set create = false under [topics] \
                 and have the topics created that `wasmill check --brokers` lists"
            )));
        }
        Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
            return Err(classify(&action, code));
        }
        _ => {}
    }
    let appeared =
        soon(REQUEST_TIMEOUT, || Ok(partitions(log.inspector.client(), name)?.is_some()))?;
    appeared
        .then_some(())
        .ok_or_else(|| Error::retry(format!("topic `{name}` was created, but has not appeared")))
}

/// A sink is the user's topic, so the broker's policy decides, as it does for any producer.
fn create_by_first_use(log: &KafkaLog, name: &str) -> Result<()> {
    let producer = log.settings.appender()?;
    if !soon(Duration::from_secs(3), || Ok(partitions(producer.client(), name)?.is_some()))? {
        return Err(Error::refused(format!(
            "topic `{name}` does not exist; create it, or correct the sink's `topic`"
        )));
    }
    tracing::warn!("topic `{name}` did not exist; the broker has created it with its defaults");
    soon(REQUEST_TIMEOUT, || Ok(partitions(log.inspector.client(), name)?.is_some())).map(drop)
}

pub(crate) fn delete(log: &KafkaLog, topics: &[&str]) -> Result<()> {
    for result in block_on(log.admin.delete_topics(topics, &admin_options()))
        .map_err(failed_to("delete topics"))?
    {
        match result {
            Ok(name) => drop(soon(REQUEST_TIMEOUT, || {
                Ok(partitions(log.inspector.client(), &name)?.is_none())
            })?),
            Err((_, Code::UnknownTopicOrPartition)) => {}
            Err((name, code)) => return Err(classify(&format!("delete topic `{name}`"), code)),
        }
    }
    Ok(())
}

/// Brokers learn of a change a moment after the controller has made it.
fn soon(patience: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while !holds()? {
        if began.elapsed() > patience {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(true)
}
