use super::{eventually, root};
use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Headers;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use tempfile::TempDir;

pub const TIMEOUT: Duration = Duration::from_secs(60);
/// The settings of a topic whose records are stamped long ago.
pub const FOR_EVER: &[(&str, &str)] = &[("retention.ms", "-1")];
pub const RELEASE: &str = "4.2";

/// A real broker, shared by all tests of the process.
pub struct Broker {
    pub address: String,
    keeper: Mutex<Option<Child>>,
    data: Option<TempDir>,
    release: &'static str,
}

/// `WASMILL_TEST_BROKER` names a running `./x kafka`, which saves starting one.
pub fn broker() -> &'static Broker {
    static BROKER: OnceLock<Broker> = OnceLock::new();
    BROKER.get_or_init(|| match std::env::var("WASMILL_TEST_BROKER") {
        Ok(address) => Broker::at(address),
        Err(_) => Broker::start_in(None),
    })
}

/// Runs `./x kafka` until its standard input is closed, as it is when this process ends.
pub(super) fn keep(arguments: &[&str], data: Option<&Path>) -> Child {
    let mut keeper = Command::new("sh");
    keeper.args(["-c", r#"./x kafka "$@" & cat; kill $! 2>/dev/null; wait"#, "sh"]).args(arguments);
    keeper.args(data.into_iter().flat_map(|data| ["--data".as_ref(), data]));
    // Benchmarks are built without debug assertions.
    if cfg!(debug_assertions) && data.is_some() {
        keeper.env("WASMILL_BRIEF_BROKER", "1");
    }
    keeper.current_dir(root()).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
}

/// Below the range from which the system hands them out.
pub fn free_port() -> u16 {
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(10000..20000)).find(is_free).unwrap()
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub timestamp: i64,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Message {
    pub fn key_text(&self) -> &str {
        str::from_utf8(self.key.as_deref().unwrap()).unwrap()
    }

    pub fn value_text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap()).unwrap()
    }
}

impl Broker {
    /// One for a single test, which may restart it.
    pub fn start() -> Broker {
        Broker::start_in(Some(TempDir::new().unwrap()))
    }

    /// Brokers that something else looks after.
    pub fn at(address: String) -> Broker {
        Broker { address, keeper: Mutex::default(), data: None, release: RELEASE }
    }

    /// `settings` makes more of its properties from its port and its folder.
    pub fn start_release(
        release: &'static str,
        settings: impl FnOnce(u16, &Path) -> String,
    ) -> Broker {
        let (data, port) = (TempDir::new().unwrap(), free_port());
        std::fs::write(data.path().join("extra.properties"), settings(port, data.path())).unwrap();
        Broker::start_on(port, Some(data), release)
    }

    fn start_in(data: Option<TempDir>) -> Broker {
        Broker::start_on(free_port(), data, RELEASE)
    }

    fn start_on(port: u16, data: Option<TempDir>, release: &'static str) -> Broker {
        let broker = Broker {
            address: format!("127.0.0.1:{port}"),
            keeper: Mutex::default(),
            data,
            release,
        };
        broker.restart();
        broker
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.data.as_ref().unwrap().path().join(file)
    }

    /// The file with the first records of the topic's partition 0.
    pub fn segment(&self, topic: &str) -> PathBuf {
        self.path(&format!("log/{topic}-0/00000000000000000000.log"))
    }

    pub fn kill(&self) {
        // Waiting closes its standard input first.
        if let Some(mut keeper) = self.keeper.lock().unwrap().take() {
            keeper.wait().unwrap();
        }
    }

    /// With `kill -9`, if it is running.
    pub fn restart(&self) {
        self.kill();
        let port = self.address.rsplit(':').next().unwrap();
        let data = self.data.as_ref().map(TempDir::path);
        *self.keeper.lock().unwrap() =
            Some(keep(&["--port", port, "--release", self.release], data));
        eventually(|| "the broker".into(), || TcpStream::connect(&self.address).ok());
    }

    pub fn client<T: FromClientConfig>(&self, properties: &[(&str, &str)]) -> T {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        for (name, value) in properties {
            config.set(*name, *value);
        }
        config.create().unwrap()
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[("allow.auto.create.topics", "false")])
    }

    /// Partitions as a Java client does.
    pub fn producer(&self) -> BaseProducer {
        self.producer_by("murmur2_random")
    }

    fn producer_by(&self, partitioner: &str) -> BaseProducer {
        self.client(&[
            ("partitioner", partitioner),
            ("enable.idempotence", "true"),
            // Else a new partition that refuses the first batch may take the second, and the first is lost.
            ("max.in.flight", "1"),
            ("compression.type", "lz4"),
        ])
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        self.create_on(TopicReplication::Fixed(1), topic, partitions, settings);
    }

    pub fn create_on(
        &self,
        replicas: TopicReplication,
        topic: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) {
        let request = NewTopic::new(topic, partitions, replicas);
        let request =
            settings.iter().fold(request, |request, (name, value)| request.set(name, value));
        block_on(self.admin().create_topics([&request], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        eventually(|| format!("topic {topic}"), || (self.partitions(topic) > 0).then_some(()));
    }

    pub fn delete(&self, topic: &str) {
        block_on(self.admin().delete_topics(&[topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        eventually(
            || format!("topic {topic} to go"),
            || (self.partitions(topic) == 0).then_some(()),
        );
    }

    pub fn delete_group(&self, group: &str) {
        block_on(self.admin().delete_groups(&[group], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    /// Does what retention would.
    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(before)).unwrap();
        let answer = block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
        answer.elements()[0].error().unwrap();
    }

    pub fn partitions(&self, topic: &str) -> i32 {
        let consumer: BaseConsumer = self.client(&[]);
        consumer.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions().len() as i32
    }

    /// Replaces all of the topic's own settings.
    pub fn configure(&self, topic: &str, settings: &[(&str, &str)]) {
        let request = rdkafka::admin::AlterConfig::new(ResourceSpecifier::Topic(topic));
        let request =
            settings.iter().fold(request, |request, (name, value)| request.set(name, value));
        block_on(self.admin().alter_configs([&request], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub fn settings(&self, topic: &str) -> BTreeMap<String, String> {
        let answer = block_on(
            self.admin().describe_configs(&[ResourceSpecifier::Topic(topic)], &AdminOptions::new()),
        );
        let entries = answer.unwrap().remove(0).unwrap().entries;
        entries.into_iter().map(|entry| (entry.name, entry.value.unwrap_or_default())).collect()
    }

    /// The first and the next offset of each partition, open transactions included.
    pub fn bounds(&self, topic: &str) -> Vec<(i64, i64)> {
        let consumer: BaseConsumer = self.client(&[("isolation.level", "read_uncommitted")]);
        // A partition that has just been added has no leader yet.
        let of = |partition| consumer.fetch_watermarks(topic, partition, TIMEOUT).ok();
        (0..self.partitions(topic))
            .map(|partition| eventually(|| format!("the bounds of {topic}"), || of(partition)))
            .collect()
    }

    pub fn produce<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = (K, V)>,
    ) {
        self.produce_by("murmur2_random", topic, records);
    }

    /// With one of librdkafka's partitioners.
    pub fn produce_by<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        partitioner: &str,
        topic: &str,
        records: impl IntoIterator<Item = (K, V)>,
    ) {
        let producer = self.producer_by(partitioner);
        for (key, value) in records {
            let mut record = BaseRecord::to(topic).key(key.as_ref()).payload(value.as_ref());
            while let Err((_, returned)) = producer.send(record) {
                producer.poll(Duration::from_millis(5));
                record = returned;
            }
        }
        producer.flush(TIMEOUT).unwrap();
    }

    /// Each record is a partition, a key, a value and a timestamp.
    pub fn place(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = (i32, String, String, i64)>,
    ) {
        let producer = self.producer();
        for (partition, key, value, time) in records {
            let mut record = BaseRecord::to(topic)
                .partition(partition)
                .key(&key)
                .payload(&value)
                .timestamp(time);
            while let Err((_, returned)) = producer.send(record) {
                producer.poll(Duration::from_millis(5));
                record = returned;
            }
        }
        // A test may be restarting the broker, which on a busy machine can take over a minute.
        producer.flush(TIMEOUT * 4).unwrap();
    }

    /// All that a `read_committed` consumer sees now.
    pub fn consume(&self, topic: &str) -> Vec<Message> {
        self.consume_from(topic, Offset::Beginning)
    }

    pub fn consume_from(&self, topic: &str, start: Offset) -> Vec<Message> {
        let consumer: BaseConsumer = self.client(&[
            ("group.id", "test-reader"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("fetch.wait.max.ms", "10"),
            ("fetch.queue.backoff.ms", "10"),
        ]);
        let mut list = TopicPartitionList::new();
        let mut open: Vec<_> = (0..self.partitions(topic)).collect();
        for &partition in &open {
            list.add_partition_offset(topic, partition, start).unwrap();
        }
        consumer.assign(&list).unwrap();
        let mut messages = Vec::new();
        while !open.is_empty() {
            match consumer.poll(TIMEOUT).expect("the broker answers") {
                Err(KafkaError::PartitionEOF(partition)) => {
                    open.retain(|&other| other != partition)
                }
                // One of several brokers may be down.
                Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure)) => {}
                Err(error) => panic!("{error}"),
                Ok(message) => messages.push(Message {
                    partition: message.partition(),
                    key: message.key().map(<[u8]>::to_vec),
                    value: message.payload().map(<[u8]>::to_vec),
                    timestamp: message.timestamp().to_millis().unwrap(),
                    headers: (message.headers().iter().flat_map(|headers| headers.iter()))
                        .map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec)))
                        .collect(),
                }),
            }
        }
        messages
    }

    /// Waits for at least this many committed records. A commit's markers land just after it.
    pub fn await_messages(&self, topic: &str, count: usize) -> Vec<Message> {
        eventually(
            || format!("{count} records in {topic}"),
            || Some(self.consume(topic)).filter(|all| all.len() >= count),
        )
    }

    /// As [`await_messages`](Self::await_messages), each as `key=value`, in key order.
    pub fn await_pairs(&self, topic: &str, count: usize) -> Vec<String> {
        let mut messages = self.await_messages(topic, count);
        messages.sort_by(|a, b| a.key.cmp(&b.key));
        messages
            .iter()
            .map(|message| format!("{}={}", message.key_text(), message.value_text()))
            .collect()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
        if let Some(data) = self.data.take_if(|_| std::thread::panicking()) {
            eprintln!("to look into this, run ./x kafka --data {}", data.keep().display());
        }
    }
}
