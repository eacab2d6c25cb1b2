//! What the runtime needs of Kafka: topics, transactions and a consumer group.

mod aliases;
mod pending;
pub(crate) mod reading;
pub(crate) mod truncation;

pub use aliases::Aliased;
pub use pending::Pending;

use crate::{Error, Result};
use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Records, TopicLimits, Topology};
use wasmill_pipeline::{Topic, TopicId};

/// What internal topics are created to take, before framing.
pub const INTERNAL_RECORD_BYTES_MAX: usize = 8 << 20;

/// How long compacted internal topics are created to keep a tombstone.
pub const TOMBSTONE_RETENTION: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: String,
    pub index: u32,
}

impl Partition {
    pub fn new(topic: &str, index: u32) -> Partition {
        let topic = topic.to_owned();
        Partition { topic, index }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` partition {}", self.topic, self.index)
    }
}

pub type Offsets = BTreeMap<Partition, i64>;

/// An offset that a partition is known to have reached by the end of a leader's epoch. A log that
/// has lost records and grown again has the offset too, but not that early.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub offset: i64,
    /// Not every log has epochs.
    pub epoch: Option<i32>,
}

pub type Positions = BTreeMap<Partition, Position>;

#[derive(Debug, Clone, Copy)]
pub struct TopicInfo {
    /// Differs once a topic has been deleted and created again. Not every log has one.
    pub id: Option<u128>,
    pub partitions: u32,
    pub limits: TopicLimits,
    /// Whether the log drops records for their age or the topic's size.
    pub expires: bool,
    /// How long compaction keeps a tombstone.
    pub tombstone_millis: i64,
    pub denied: Denied,
    /// The setting by which it can lose committed records when a broker fails, and a safe value.
    pub unsafe_setting: Option<(&'static str, &'static str)>,
}

/// What a topic's ACLs keep this client from doing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Denied {
    pub read: bool,
    pub write: bool,
    pub describe_configs: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum At {
    /// The lowest offset from which a reader misses nothing.
    Start,
    /// After the last record, whether or not its transaction has ended.
    End,
    /// The first record stamped at or after this time, else the end.
    Time(i64),
}

#[derive(Debug, Clone)]
pub struct GroupOffset {
    pub partition: Partition,
    pub offset: i64,
    pub epoch: Option<i32>,
    /// Whether Wasmill committed it.
    pub ours: bool,
    /// What was committed with it, if it is ours.
    pub note: String,
}

/// Some text to go with each of these offsets.
pub type Notes = BTreeMap<Partition, String>;

#[derive(Debug, Clone)]
pub struct Member {
    /// New each time that it joins.
    pub id: String,
    /// The same across restarts. `None` if it is not a Wasmill host.
    pub host: Option<String>,
}

/// What differs between logs, beyond their speed. The default is what holds on Kafka.
#[derive(Debug, Clone, Copy, Default)]
pub struct Capabilities {
    /// Its owner feeds it input in the order in which that is to be taken, each record to the partition
    /// that the plan expects. The owner also knows where the input ends, which a silence cannot tell.
    pub is_fed_in_order: bool,
    /// A repartition record can be read before its transaction has committed.
    pub shows_open_transactions: bool,
    /// It keeps no input that has been read, it shares a disk with the local store, and no transaction times out.
    pub is_local: bool,
}

/// Every call has a deadline, past which it answers `Retry`.
pub trait Log: Send + Sync {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Of these topics, those that exist.
    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>>;

    /// Whether a topic that [`describe`](Self::describe) has left out is not just too new for it.
    fn confirms_absence(&self, topic: &str) -> Result<bool> {
        Ok(self.describe(&[topic])?.is_empty())
    }

    /// How many brokers the last [`describe`](Self::describe) has heard of.
    fn brokers(&self) -> usize {
        1
    }

    /// Returns once the topic exists. A sink is created only if the log does so on first use.
    fn create(&self, topic: &Topic) -> Result<()>;

    fn delete(&self, topics: &[&str]) -> Result<()>;

    fn offsets(&self, partitions: &[Partition], at: At) -> Result<Offsets>;

    fn offset(&self, partition: &Partition, at: At) -> Result<i64> {
        let found = self.offsets(std::slice::from_ref(partition), at)?.remove(partition);
        found.ok_or_else(|| Error::retry(format!("{partition} has no leader yet")))
    }

    /// The offsets [`At::End`], each with its leader's epoch.
    fn ends(&self, partitions: &[Partition]) -> Result<Positions> {
        let ends = self.offsets(partitions, At::End)?.into_iter();
        Ok(ends.map(|(partition, offset)| (partition, Position { offset, epoch: None })).collect())
    }

    /// As [`ends`](Self::ends), for a caller that must not wait.
    fn ask_for_ends(&self, partitions: Vec<Partition>) -> Pending<Positions> {
        Pending::ready(self.ends(&partitions))
    }

    /// How many partitions these topics have, for a caller that must not wait.
    fn ask_for_counts(&self, topics: Vec<String>) -> Pending<BTreeMap<String, u32>> {
        let found = self.describe(&topics.iter().map(String::as_str).collect::<Vec<_>>());
        Pending::ready(found.map(|all| all.into_iter().map(|it| (it.0, it.1.partitions)).collect()))
    }

    /// Of these positions from earlier epochs, those that are not in the log any more, each with
    /// the offset at which its epoch now ends.
    fn divergences(&self, _: &Positions) -> Result<Offsets> {
        Ok(Offsets::new())
    }

    /// Drops the records before these offsets.
    fn purge(&self, before: &Offsets) -> Result<()>;

    /// Writes to partition 0 outside any transaction, in order and durably.
    fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()>;

    /// A group's committed offsets. For given partitions, it answers `Retry` while a transaction
    /// that would move one of them is undecided.
    fn group_offsets(&self, group: &str, of: Option<&[Partition]>) -> Result<Vec<GroupOffset>>;

    fn members(&self, group: &str) -> Result<Vec<Member>>;

    fn delete_group(&self, group: &str) -> Result<()>;

    fn join(&self, topology: &Topology, host: &str) -> Result<Box<dyn Membership>>;

    fn reader(&self) -> Result<Box<dyn Reader>>;

    /// Ends any transaction that an earlier writer with this id left open, and fences that writer.
    fn writer(&self, id: &str, topology: &Arc<Topology>) -> Result<Box<dyn Writer>>;

    /// Does that for writers that will not come back, so that readers need not wait for a timeout.
    fn fence(&self, ids: &[String]) -> Result<()>;
}

/// A partition to read, and where its records go.
#[derive(Debug, Clone)]
pub struct Fetch {
    pub partition: Partition,
    /// `None` is the beginning.
    pub offset: Option<i64>,
    /// With it, the offset is checked as a [`Position`] before any record is handed over.
    pub epoch: Option<i32>,
    pub inbox: usize,
    pub topic: TopicId,
}

/// Reads committed records. It answers `Restart` if a partition has been truncated, or if it has
/// stalled where a new reader would not. After an error, drop it with what it has just handed over.
pub trait Reader: Send {
    fn assign(&mut self, fetches: &[Fetch]) -> Result<()>;

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()>;

    /// From now on it reads only these topics, and may free what it has for others.
    fn keep_to(&mut self, _: &[Topic]) {}

    /// Adds a bounded number of records to the inboxes, waiting up to `wait` for the first.
    fn fill(&mut self, inboxes: &mut [Records], wait: Duration) -> Result<usize>;

    /// Where known, the offset before which all has been handed over. It passes aborted records
    /// and transaction markers too.
    fn positions(&self) -> Result<Offsets>;

    /// The leader epochs that go with its [`positions`](Self::positions).
    fn epochs(&self) -> Result<BTreeMap<Partition, i32>> {
        Ok(BTreeMap::new())
    }

    /// The partitions in which it stands before damaged records, each with the cause and a remedy.
    /// It tries those again now and then.
    fn damage(&self) -> BTreeMap<Partition, String> {
        BTreeMap::new()
    }
}

/// After an error, drop it: that aborts its transaction.
pub trait Writer: Send {
    /// Begins a transaction if none is open.
    fn send(&mut self, records: &Records) -> Result<()>;

    /// Waits until the log has all that was sent.
    fn flush(&mut self) -> Result<()>;

    /// Adds offsets to the transaction, unless `generation` has been superseded.
    fn send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence>;

    /// A task calls it after `send_offsets`. After an error, it may or may not have committed.
    fn commit(&mut self) -> Result<Receipt>;

    /// Between two transactions: records name this topology's topics from now on.
    fn follow(&mut self, topology: &Arc<Topology>) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Fence {
    /// The offsets are pending, and hold up whoever would start from them.
    Held,
    /// The generation is over. The transaction has been aborted, and the writer can begin another.
    Superseded,
}

/// Proof of a commit. Committed state can be written only with one.
#[derive(Debug)]
pub struct Receipt {
    changelog_ends: BTreeMap<(TopicId, u32), i64>,
}

impl Receipt {
    /// For a [`Writer`] that has committed, with the offset after its last record in each changelog partition.
    pub fn of_commit(changelog_ends: BTreeMap<(TopicId, u32), i64>) -> Receipt {
        Receipt { changelog_ends }
    }

    pub fn end_of(&self, changelog: TopicId, partition: u32) -> Result<i64> {
        let end = self.changelog_ends.get(&(changelog, partition)).copied();
        end.ok_or_else(|| Error::restart("the log did not say where a changelog ends"))
    }
}

/// One member's place in one generation of the group.
#[derive(Clone)]
pub struct Generation {
    pub number: i32,
    pub member: String,
    /// Whether this member is to post the generation's assignment.
    pub is_assignor: bool,
    /// Whatever the log needs to check a commit against this generation.
    pub token: Arc<dyn Any + Send + Sync>,
}

pub enum GroupEvent {
    Assigned(Generation),
    /// Commit, then acknowledge.
    Revoked,
    /// The group has moved on: abort, then acknowledge.
    Lost,
}

/// Dropping it leaves the group.
pub trait Membership: Send {
    fn poll(&mut self, wait: Duration) -> Result<Option<GroupEvent>>;

    /// Lets the rebalance go on.
    fn acknowledge(&mut self) -> Result<()>;

    /// Asks for a new generation, in which it is to run this topology.
    fn rebalance(&mut self, topology: &Topology) -> Result<()>;
}
