//! A log inside the process, for runs on files and for simulations. It has Kafka's partitions,
//! transactions, compaction and group generations, for one group.
//!
//! Input and output pass through memory and are dropped once consumed. All that a later run needs
//! goes to an [`Archive`] with each commit.

mod archive;
mod group;
mod reader;
mod spool;
mod topics;
mod writer;

use archive::Archive;
use group::Group;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use topics::{Entry, PartitionLog, Topics};
use wasmill_engine::{Record, TopicLimits, Topology};
use wasmill_pipeline::{Topic, TopicRole};
use wasmill_runtime::log::*;
use wasmill_runtime::{Error, Result, Store};

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// False if the local store will never have to be restored.
    pub keeps_changelogs: bool,
    /// Whether what has been read stays, as it must for a savepoint or a rewind.
    pub keeps_input: bool,
    /// Whether a later log will be opened on the same store.
    pub is_lasting: bool,
    /// Whether it is fed in order for one worker. All stages are then in one transaction, so each may read what
    /// another has sent to a repartition topic without waiting for the commit. Otherwise the log is as Kafka is:
    /// commits leave gaps, and tombstones stay until [`EmbeddedLog::drop_tombstones`].
    pub is_fed: bool,
}

#[derive(Clone)]
pub struct EmbeddedLog(Arc<Mutex<Inner>>);

struct Inner {
    options: Options,
    topics: Topics,
    archive: Archive,
    group: Group,
    spool: Option<spool::Spool>,
    /// By writer id: its epoch, and its open transaction.
    writers: BTreeMap<String, (u64, writer::Transaction)>,
}

impl EmbeddedLog {
    /// Takes up whatever an earlier log left in `store`.
    pub fn open(store: Arc<dyn Store>, options: Options) -> Result<EmbeddedLog> {
        let (archive, topics) = Archive::open(store, options.is_lasting)?;
        let group = Group::starting_after(topics.generation);
        let inner =
            Inner { options, topics, archive, group, spool: None, writers: BTreeMap::new() };
        Ok(EmbeddedLog(Arc::new(Mutex::new(inner))))
    }

    /// Adds an input record to `topic`, and returns its offset.
    pub fn feed(&self, topic: &str, record: &Record) -> Result<i64> {
        let topics = &mut self.0.lock().topics;
        let place = topics.place(topic, record.partition.unwrap_or(0))?;
        Ok(topics.push(place, Entry::new(record, false)))
    }

    /// Takes back all input that no commit covers.
    pub fn discard_input(&self) {
        let topics = &mut self.0.lock().topics;
        let sources = topics.list.iter_mut().filter(|topic| topic.role == TopicRole::Source);
        sources.flat_map(|topic| &mut topic.partitions).for_each(|partition| {
            partition.end -= partition.entries.len() as i64;
            partition.entries.clear();
        });
    }

    /// Ends a host's session, as its timeout would.
    pub fn expel(&self, host: &str) {
        self.0.lock().group.remove(|member| member.host == host);
    }

    /// Drops the changelogs' tombstones without a trace, as compaction does once they are old.
    pub fn drop_tombstones(&self) -> Result<()> {
        let Inner { topics, archive, .. } = &mut *self.0.lock();
        archive.drop_all_tombstones(topics)
    }

    /// Aborts every open transaction, as their timeouts would.
    pub fn time_out_transactions(&self) {
        let inner = &mut *self.0.lock();
        for (epoch, transaction) in inner.writers.values_mut() {
            *epoch += u64::from(transaction.abort(&mut inner.topics));
        }
    }
}

fn group_offset(partition: Partition, log: &PartitionLog) -> Option<GroupOffset> {
    let note = log.note.clone();
    Some(GroupOffset { partition, offset: log.committed?, epoch: None, ours: true, note })
}

impl Log for EmbeddedLog {
    fn capabilities(&self) -> Capabilities {
        let is_fed = self.0.lock().options.is_fed;
        Capabilities { is_fed_in_order: is_fed, shows_open_transactions: is_fed, is_local: is_fed }
    }

    fn describe(&self, names: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
        let inner = self.0.lock();
        let named = inner.topics.list.iter().filter(|topic| names.contains(&topic.name.as_str()));
        let describe = |topic: &topics::TopicLog| TopicInfo {
            id: None,
            partitions: topic.partitions.len() as u32,
            limits: TopicLimits {
                record_bytes_max: INTERNAL_RECORD_BYTES_MAX,
                millis_ahead_max: i64::MAX,
                millis_behind_max: i64::MAX,
                retention_millis: None,
                compacted: topic.role.is_compacted(),
            },
            expires: false,
            tombstone_millis: TOMBSTONE_RETENTION.as_millis() as i64,
            denied: Default::default(),
            unsafe_setting: None,
        };
        Ok(named.map(|topic| (topic.name.clone(), describe(topic))).collect())
    }

    /// A source or sink takes the new partition count, as each run brings its own input.
    fn create(&self, topic: &Topic) -> Result<()> {
        self.0.lock().topics.create(topic);
        Ok(())
    }

    fn delete(&self, _: &[&str]) -> Result<()> {
        Err(Error::refused("an embedded log is removed whole, with its state directory"))
    }

    fn offsets(&self, partitions: &[Partition], at: At) -> Result<Offsets> {
        let topics = &self.0.lock().topics;
        let offset = |partition: &Partition| {
            let log = &topics[topics.place(&partition.topic, partition.index)?];
            Ok((partition.clone(), log.offset_at(at)))
        };
        partitions.iter().map(offset).collect()
    }

    fn purge(&self, before: &Offsets) -> Result<()> {
        let topics = &mut self.0.lock().topics;
        before.iter().try_for_each(|(partition, &offset)| {
            let place = topics.place(&partition.topic, partition.index)?;
            topics[place].purge(offset);
            Ok(())
        })
    }

    fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        let Inner { topics, archive, .. } = &mut *self.0.lock();
        let place = topics.place(topic, 0)?;
        for (key, value) in records {
            let mut batch = Default::default();
            archive.append(&mut batch, topics, place, key.as_bytes(), value.as_deref())?;
            archive.save(batch, topics)?;
        }
        Ok(())
    }

    fn group_offsets(&self, _: &str, of: Option<&[Partition]>) -> Result<Vec<GroupOffset>> {
        let inner = self.0.lock();
        if let Some(partitions) = of {
            let is_pending = |partition| {
                inner.writers.values().any(|(_, open)| open.offsets.contains_key(partition))
            };
            if partitions.iter().any(is_pending) {
                return Err(Error::retry("waiting for the last owner's transaction to end"));
            }
            let committed = |partition: &Partition| {
                let log =
                    &inner.topics[inner.topics.place(&partition.topic, partition.index).ok()?];
                group_offset(partition.clone(), log)
            };
            return Ok(partitions.iter().filter_map(committed).collect());
        }
        let all = inner.topics.list.iter().flat_map(|topic| {
            (topic.partitions.iter().zip(0..))
                .filter_map(|(log, index)| group_offset(Partition::new(&topic.name, index), log))
        });
        Ok(all.collect())
    }

    fn members(&self, _: &str) -> Result<Vec<Member>> {
        Ok(self.0.lock().group.members())
    }

    fn delete_group(&self, _: &str) -> Result<()> {
        let topics = &mut self.0.lock().topics;
        let partitions = topics.list.iter_mut().flat_map(|topic| &mut topic.partitions);
        partitions.for_each(|partition| partition.committed = None);
        Ok(())
    }

    fn join(&self, _: &Topology, host: &str) -> Result<Box<dyn Membership>> {
        Ok(Box::new(group::EmbeddedMembership::join(self.clone(), host)))
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(reader::EmbeddedReader::new(self.clone())))
    }

    fn fence(&self, ids: &[String]) -> Result<()> {
        let Inner { topics, writers, .. } = &mut *self.0.lock();
        for (_, (epoch, transaction)) in writers.iter_mut().filter(|(id, _)| ids.contains(id)) {
            transaction.abort(topics);
            *epoch += 1;
        }
        Ok(())
    }

    fn writer(&self, id: &str, topology: &Arc<Topology>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(writer::EmbeddedWriter::open(self.clone(), id, topology)?))
    }
}
