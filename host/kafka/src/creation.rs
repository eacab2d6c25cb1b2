//! Creates and deletes topics.

use crate::policy::{CHANGE_DEADLINE, classify, code_of, explain, soon};
use crate::topics::{CLEAN_ELECTION, IN_SYNC, NEWS_DELAY_MAX, REPLICAS, appears, exists, spread};
use crate::{KafkaLog, admin_options, ffi};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer;
use std::collections::BTreeMap;
use wasmill_pipeline::{Topic, TopicRole, TopicSettings};
use wasmill_runtime::log::{INTERNAL_RECORD_BYTES_MAX, TOMBSTONE_RETENTION};
use wasmill_runtime::{Error, Result};

/// Compaction and purging work on whole segments.
const SEGMENT_BYTES: usize = 50 << 20;
/// A managed cluster may keep these to itself. What it chooses instead is read back.
const DISPENSABLE: [&str; 5] =
    ["segment.bytes", "delete.retention.ms", CLEAN_ELECTION.0, IN_SYNC.0, "max.message.bytes"];

/// The wishes, with as many replicas as a topic would get by default on so many brokers.
pub fn with_replicas(wishes: &TopicSettings, brokers: usize) -> TopicSettings {
    let default = (brokers > 1).then_some(brokers.min(REPLICAS.into()) as u16);
    TopicSettings { replication_factor: wishes.replication_factor.or(default), ..wishes.clone() }
}

/// What an internal topic is created with.
pub fn settings_for(role: TopicRole, wishes: &TopicSettings) -> BTreeMap<String, String> {
    let mut settings = vec![
        ("max.message.bytes", INTERNAL_RECORD_BYTES_MAX.to_string()),
        ("message.timestamp.type", "CreateTime".into()),
        ("segment.bytes", SEGMENT_BYTES.to_string()),
        (CLEAN_ELECTION.0, CLEAN_ELECTION.1.into()),
    ];
    if wishes.replication_factor >= Some(REPLICAS) {
        settings.push((IN_SYNC.0, IN_SYNC.1.into()));
    }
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

/// It gives way to the cluster in what the pipeline file has left open, one thing at a time.
fn create_internal(log: &KafkaLog, Topic { name, role, partitions }: &Topic) -> Result<()> {
    let (action, given) = (format!("create topic `{name}`"), &log.settings.topics);
    let mut wishes = with_replicas(given, REPLICAS.into());
    let mut forbidden = Vec::new();
    loop {
        let mut settings = settings_for(*role, &wishes);
        settings.retain(|name, _| !forbidden.contains(&name.as_str()));
        let topic = (name.as_str(), *partitions, wishes.replication_factor.map_or(-1, i32::from));
        let answer = log.inspector.client.ask(&action, |client| {
            // Under ZooKeeper only the controller takes it, and librdkafka knows which that is.
            let create = |broker| {
                ffi::create_topic(client.client(), broker, topic, &settings, CHANGE_DEADLINE)
            };
            match create(spread(log, client.client(), name)?.witness) {
                Err(Code::NotController) | Ok(Err((Code::NotController, _))) => create(-1),
                answer => answer,
            }
        })?;
        let (code, reason) = match answer {
            Ok(()) | Err((Code::TopicAlreadyExists, _)) => return Ok(()),
            Err(refusal) => refusal,
        };
        let is_policy =
            matches!(code, Code::InvalidConfig | Code::PolicyViolation | Code::InvalidRequest);
        let open = DISPENSABLE.into_iter().filter(|&it| {
            is_policy && settings.contains_key(it) && !given.settings.contains_key(it)
        });
        let named: Vec<_> = open.clone().filter(|&it| reason.contains(it)).collect();
        let is_about_replicas = code == Code::InvalidReplicationFactor
            || (is_policy && reason.to_lowercase().contains("replica"));
        if !named.is_empty() {
            forbidden.extend(named);
        } else if is_about_replicas && wishes.replication_factor != given.replication_factor {
            let brokers = log.settings.known_brokers.lock().len();
            wishes.replication_factor =
                wishes.replication_factor.filter(|&it| it > 2 && brokers > 1).map(|_| 2);
            if brokers > 1 {
                tracing::warn!(
                    "cannot {action}: {reason}; it gets fewer replicas, unless replication_factor is set under [topics]"
                );
            }
        } else if let Some(next) = open.clone().next() {
            forbidden.push(next);
        } else if matches!(code, Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed)
        {
            return Err(Error::refused(format!(
                "cannot {action}: {code}; grant this client the ACL for Create, or set create = false under [topics] \
                 and have the topics created that `wasmill check --brokers` lists"
            )));
        } else {
            let code = if is_policy { Code::PolicyViolation } else { code };
            return Err(explain(&action, code, Some(&reason)));
        }
        tracing::debug!("cannot {action}: {reason}; asking for less");
    }
}

/// A sink is the user's topic, so the broker's policy decides, as it does for any producer.
fn create_by_first_use(log: &KafkaLog, name: &str) -> Result<()> {
    let (producer, action) = (log.settings.appender()?, format!("look up topic `{name}`"));
    let exists = || spread(log, producer.client(), name).map_err(|code| classify(&action, code));
    if !soon(NEWS_DELAY_MAX, || Ok(exists()?.partitions > 0))? {
        return Err(Error::refused(format!(
            "topic `{name}` does not exist; create it, or correct the sink's `topic`"
        )));
    }
    tracing::warn!("topic `{name}` did not exist; the broker has created it with its defaults");
    Ok(())
}

pub(crate) fn create(log: &KafkaLog, topic: &Topic) -> Result<()> {
    let name = &topic.name;
    match topic.role.is_internal() {
        true => create_internal(log, topic)?,
        false => create_by_first_use(log, name)?,
    }
    log.created.lock().insert(name.clone());
    let is_missing = || Error::retry(format!("topic `{name}` was created, but has not appeared"));
    appears(log, name)?.then_some(()).ok_or_else(is_missing)
}

pub(crate) fn delete(log: &KafkaLog, topics: &[&str]) -> Result<()> {
    let results = log.admin.ask("delete topics", |admin| {
        futures_executor::block_on(admin.delete_topics(topics, &admin_options())).map_err(code_of)
    })?;
    for result in results {
        match result {
            Ok(name) => {
                log.created.lock().remove(&name);
                soon(CHANGE_DEADLINE, || Ok(!exists(log, &name)?))?;
            }
            Err((_, Code::UnknownTopicOrPartition)) => {}
            Err((name, code)) => return Err(classify(&format!("delete topic `{name}`"), code)),
        }
    }
    Ok(())
}
