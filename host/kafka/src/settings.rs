//! Client properties: our defaults, then the pipeline's `[kafka]` table, then what correctness needs.

use crate::client::Client;
use crate::context::Context;
use crate::handle::{ConsumerHandle, Handle, ProducerHandle};
use crate::login::{self, Login};
use crate::policy::{CONNECTIONS, SILENCE, refuse_too_many_stuck};
use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::config::{ClientConfig, FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::Topology;
use wasmill_pipeline::{Guarantee, KafkaProperty, Pipeline, TopicRole, TopicSettings};
use wasmill_runtime::{Error, Result};

const BROKERS: &str = "bootstrap.servers";
const SESSION: (&str, &str) = ("session.timeout.ms", "10000");
const MEMBER_PREFIX: &str = "wasmill-host-";
/// Each topic's own limit is checked in the step, so the client's only has to stay out of the way.
pub(crate) const MESSAGE_BYTES_MAX: usize = 96 << 20;

/// The guarantees rest on these.
const MANAGED: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
];

/// Never quotes the value of a property that may be a secret.
pub fn check_property(name: &str, value: &str) -> Result<(), String> {
    if MANAGED.contains(&name) {
        return Err(format!("Wasmill sets `{name}` itself; remove it"));
    }
    if login::is_own(name) {
        return Ok(());
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(_, reason, ..)) => {
            Err(format!("librdkafka refuses this: {reason}"))
        }
        Err(_) => Err("a property cannot hold a NUL character".into()),
    }
}

pub(crate) fn host_of(client_id: &str) -> Option<String> {
    client_id.strip_prefix(MEMBER_PREFIX).map(str::to_owned)
}

#[derive(Clone)]
pub struct Settings {
    pub brokers: String,
    /// Whether readers pass over damaged records.
    pub accepts_loss: bool,
    /// The addresses of those that were last seen. The ones that the user named may all be down.
    pub(crate) known_brokers: Arc<Mutex<Vec<String>>>,
    pub(crate) group: String,
    pub(crate) topics: TopicSettings,
    login: Login,
    is_transactional: bool,
    properties: Vec<KafkaProperty>,
    /// For each reader's and each writer's queue.
    queue_kib: usize,
    transaction_timeout: Duration,
}

type Properties<'a> = &'a [(&'a str, &'a str)];

impl Settings {
    /// `brokers` overrides the file's. Returns nothing if neither names any.
    pub fn new(pipeline: &Pipeline, brokers: Option<&str>, threads: usize) -> Option<Settings> {
        let in_file = pipeline.kafka.iter().find(|property| property.name == BROKERS);
        // A record that hits a time limit does so twice before it is blamed.
        let stall: Duration =
            pipeline.steps.iter().map(|step| step.limits.time).max().unwrap_or_default() * 3;
        Some(Settings {
            brokers: brokers.or(in_file.map(|property| property.value.0.as_str()))?.to_owned(),
            group: pipeline.name.clone(),
            is_transactional: pipeline.guarantee == Guarantee::ExactlyOnce,
            properties: pipeline.kafka.clone(),
            topics: pipeline.topics.clone(),
            login: Login::default(),
            accepts_loss: false,
            known_brokers: Arc::default(),
            // An eighth of `memory`, shared by a reader and a writer for each thread.
            queue_kib: (pipeline.memory / 16 / threads.max(1) / 1024).clamp(1024, 65536),
            transaction_timeout: Duration::from_secs(10).max(pipeline.commit_interval * 2 + stall),
        })
    }

    pub(crate) fn log_in(&mut self) -> Result<()> {
        self.login = Login::start(&self.properties, &self.brokers)?;
        Ok(())
    }

    pub(crate) fn session_timeout(&self) -> Duration {
        let written = self.properties.iter().rfind(|it| it.name == SESSION.0);
        Duration::from_millis(written.map_or(SESSION.1, |it| &it.value.0).parse().unwrap_or(0))
    }

    /// librdkafka counts only a record's own bytes, and takes about this many more for each.
    fn queue_records(&self) -> String {
        const BYTES_PER_RECORD: usize = 400;
        // More would only leave the processor's cache.
        const RECORDS_MAX: usize = 16_384;
        (self.queue_kib * 1024 / BYTES_PER_RECORD).min(RECORDS_MAX).to_string()
    }

    fn create<T: Client + FromClientConfigAndContext<Context>>(
        &self,
        defaults: Properties,
        fixed: Properties,
    ) -> Result<Handle<T>> {
        refuse_too_many_stuck()?;
        let mut config = ClientConfig::new();
        let own = self.properties.iter().map(|it| (it.name.as_str(), it.value.0.as_str()));
        let own = own.filter(|(name, _)| !login::is_own(name));
        // OpenSSL's own idea of where the system's authorities are is that of the building machine.
        if own.clone().all(|(name, _)| !name.starts_with("ssl.ca."))
            && std::env::var_os("SSL_CERT_FILE").is_none()
        {
            config.set("ssl.ca.location", "probe");
        }
        for (name, value) in CONNECTIONS
            .into_iter()
            .chain(defaults.iter().copied())
            .chain(own)
            .chain(self.login.overrides.iter().copied())
            .chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        let known = self.known_brokers.lock().clone();
        let others = known.iter().filter(|it| !self.brokers.split(',').any(|named| named == *it));
        let brokers = others.fold(self.brokers.clone(), |all, next| all + "," + next);
        config.set(BROKERS, brokers).set_log_level(RDKafkaLogLevel::Info);
        Handle::create(&config, self.login.tokens.clone()).map_err(|error| {
            let reason = match error {
                KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => {
                    reason
                }
                other => other.to_string(),
            };
            Error::refused(format!("librdkafka refuses the [kafka] settings: {reason}"))
        })
    }

    pub(crate) fn admin(&self) -> Result<Handle<AdminClient<Context>>> {
        self.create(&[SILENCE], &[("allow.auto.create.topics", "false")])
    }

    /// With `read_uncommitted`, it sees the very end of a partition.
    pub(crate) fn inspector(&self, isolation: &str) -> Result<ConsumerHandle> {
        self.create(&[SILENCE], &[("isolation.level", isolation)])
    }

    /// With no group named, librdkafka 2.16 crashes when told that a broker is not the coordinator.
    pub(crate) fn group_client(&self) -> Result<ConsumerHandle> {
        self.create(&[SILENCE], &[("group.id", &self.group), ("enable.auto.commit", "false")])
    }

    /// It joins no group and commits nothing, but librdkafka wants a group named.
    pub(crate) fn reader(&self) -> Result<ConsumerHandle> {
        // Small records take some twenty times their compressed size once they are queued.
        let fetch_bytes = (self.queue_kib * 1024 / 16).clamp(256 << 10, 512 << 10);
        let (queue_kib, fetch_bytes) = (self.queue_kib.to_string(), fetch_bytes.to_string());
        self.create(
            &[
                SILENCE,
                ("check.crcs", "true"),
                ("fetch.wait.max.ms", "100"),
                ("fetch.queue.backoff.ms", "5"),
                ("fetch.error.backoff.ms", "100"),
                ("queued.max.messages.kbytes", &queue_kib),
                ("queued.min.messages", &self.queue_records()),
                ("fetch.max.bytes", &fetch_bytes),
                ("receive.message.max.bytes", &(MESSAGE_BYTES_MAX + (4 << 20)).to_string()),
            ],
            &[
                ("group.id", &self.group),
                ("isolation.level", "read_committed"),
                ("auto.offset.reset", "error"),
                // It means nothing to a reader, but may not exceed fetch.max.bytes.
                ("message.max.bytes", "1000"),
                ("enable.auto.commit", "false"),
                ("enable.auto.offset.store", "false"),
            ],
        )
    }

    /// A static member, so that a host that was killed need not wait out its own session.
    pub(crate) fn member(&self, host: &str) -> Result<ConsumerHandle> {
        let name = format!("{MEMBER_PREFIX}{host}");
        self.create(
            &[SILENCE, SESSION, ("heartbeat.interval.ms", "500")],
            &[
                ("group.id", &self.group),
                ("client.id", &name),
                ("group.instance.id", &name),
                ("group.protocol", "classic"),
                ("partition.assignment.strategy", "range"),
                ("enable.auto.commit", "false"),
            ],
        )
    }

    pub(crate) fn appender(&self) -> Result<ProducerHandle> {
        let defaults = [
            SILENCE,
            ("compression.type", "lz4"),
            ("linger.ms", "0"),
            ("message.timeout.ms", "30000"),
        ];
        self.create(&defaults, &[("enable.idempotence", "true")])
    }

    /// Nothing if there are no transactions.
    pub(crate) fn fencer(&self, id: &str) -> Result<Option<ProducerHandle>> {
        self.is_transactional
            .then(|| self.create(&[("retry.backoff.ms", "10")], &[("transactional.id", id)]))
            .transpose()
    }

    pub(crate) fn writer(&self, id: &str, topology: &Topology) -> Result<ProducerHandle> {
        let (batch_bytes, record_bytes) = byte_limits(topology);
        let largest_kib = record_bytes / 1024 + 1;
        let timeout = self.transaction_timeout.as_millis().to_string();
        // Nobody reads a transaction before its commit, and each request wakes threads on both sides.
        let (guarantee, linger) = match topology.pipeline.guarantee {
            Guarantee::ExactlyOnce => (("transactional.id", id), "25"),
            Guarantee::AtLeastOnce => (("enable.idempotence", "true"), "5"),
        };
        self.create(
            &[
                ("compression.type", "lz4"),
                ("linger.ms", linger),
                ("partitioner", "murmur2_random"),
                ("batch.size", &batch_bytes.to_string()),
                ("message.max.bytes", &(MESSAGE_BYTES_MAX + (1 << 20)).to_string()),
                ("queue.buffering.max.kbytes", &self.queue_kib.max(largest_kib).to_string()),
                ("queue.buffering.max.messages", &self.queue_records()),
                ("retry.backoff.ms", "10"),
                ("transaction.timeout.ms", &timeout),
            ],
            &[guarantee, ("allow.auto.create.topics", "false")],
        )
    }
}

/// For a writer: the largest batch that all of its topics take, and the largest record that any does.
pub(crate) fn byte_limits(topology: &Topology) -> (usize, usize) {
    let plan = &topology.plan;
    let written = plan.topic_ids().filter(|&id| plan.topic(id).role != TopicRole::Source);
    let limits: Vec<_> = written.map(|id| topology.limits_of(id).record_bytes_max).collect();
    // A topic's limit applies to whole batches, and librdkafka does not split a rejected one.
    let batch_bytes = limits.iter().copied().fold(1_000_000, usize::min).max(1);
    (batch_bytes, limits.into_iter().max().unwrap_or(0))
}
