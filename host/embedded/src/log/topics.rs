use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use wasmill_engine::Record;
use wasmill_pipeline::{Topic, TopicRole};
use wasmill_runtime::log::At;
use wasmill_runtime::{Error, Result};

/// A topic's index in the list, and a partition.
pub(super) type PartitionIndex = (usize, usize);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Topics {
    pub list: Vec<TopicLog>,
    /// The group's latest, kept here to be archived.
    pub generation: i32,
    /// The number of the next piece of output.
    #[serde(default)]
    pub pieces_spooled: u64,
    #[serde(skip)]
    entries_pushed: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TopicLog {
    pub name: String,
    pub role: TopicRole,
    pub partitions: Vec<PartitionLog>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct PartitionLog {
    /// The offset before which records, or a compacted topic's tombstones, are gone.
    pub start: i64,
    pub end: i64,
    /// The group's offset.
    pub committed: Option<i64>,
    /// What came with it. Only hosts on Kafka read that.
    #[serde(skip)]
    pub note: String,
    /// From `start` to `end`. A compacted topic's are in the archive instead.
    #[serde(skip)]
    pub entries: VecDeque<Entry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Open,
    Committed,
    Aborted,
}

pub(super) struct Entry {
    /// Its place among the entries of all partitions.
    pub sequence: u64,
    pub fate: Fate,
    time: i64,
    key_bytes: Option<usize>,
    value_bytes: Option<usize>,
    data: Box<[u8]>,
}

impl Entry {
    pub fn new(record: &Record, is_transactional: bool) -> Entry {
        let parts =
            [record.key.unwrap_or_default(), record.value.unwrap_or_default(), record.headers];
        Entry {
            sequence: 0,
            fate: if is_transactional { Fate::Open } else { Fate::Committed },
            time: record.time,
            key_bytes: record.key.map(<[u8]>::len),
            value_bytes: record.value.map(<[u8]>::len),
            data: parts.concat().into(),
        }
    }

    /// Takes an offset, and is given to no reader.
    pub fn marker() -> Entry {
        Entry { fate: Fate::Aborted, ..Entry::new(&Record::default(), false) }
    }

    pub fn record(&self) -> Record<'_> {
        let (key, rest) = self.data.split_at(self.key_bytes.unwrap_or(0));
        let (value, headers) = rest.split_at(self.value_bytes.unwrap_or(0));
        Record {
            time: self.time,
            key: self.key_bytes.map(|_| key),
            value: self.value_bytes.map(|_| value),
            headers,
            ..Record::default()
        }
    }
}

impl Topics {
    pub fn create(&mut self, topic: &Topic) {
        let index = self.find(&topic.name).unwrap_or_else(|_| {
            self.list.push(TopicLog {
                name: topic.name.clone(),
                role: topic.role,
                partitions: Vec::new(),
            });
            self.list.len() - 1
        });
        let log = &mut self.list[index];
        if log.partitions.is_empty() || !log.role.is_internal() {
            log.role = topic.role;
            log.partitions.resize_with(topic.partitions as usize, Default::default);
        }
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        (self.list.iter().position(|topic| topic.name == name))
            .ok_or_else(|| Error::refused(format!("topic `{name}` does not exist")))
    }

    pub fn place(&self, name: &str, partition: u32) -> Result<PartitionIndex> {
        let topic = self.find(name)?;
        if partition as usize >= self.list[topic].partitions.len() {
            return Err(Error::refused(format!("topic `{name}` has no partition {partition}")));
        }
        Ok((topic, partition as usize))
    }

    /// Returns its offset.
    pub fn push(&mut self, place: PartitionIndex, entry: Entry) -> i64 {
        self.entries_pushed += 1;
        let sequence = self.entries_pushed;
        let log = &mut self[place];
        log.entries.push_back(Entry { sequence, ..entry });
        log.end += 1;
        log.end - 1
    }
}

impl Index<PartitionIndex> for Topics {
    type Output = PartitionLog;

    fn index(&self, (topic, partition): PartitionIndex) -> &PartitionLog {
        &self.list[topic].partitions[partition]
    }
}

impl IndexMut<PartitionIndex> for Topics {
    fn index_mut(&mut self, (topic, partition): PartitionIndex) -> &mut PartitionLog {
        &mut self.list[topic].partitions[partition]
    }
}

impl PartitionLog {
    pub fn offset_at(&self, at: At) -> i64 {
        match at {
            At::Start => self.start,
            At::End => self.end,
            At::Time(time) => (self.entries.iter().position(|entry| entry.time >= time))
                .map_or(self.end, |index| self.start + index as i64),
        }
    }

    pub fn purge(&mut self, before: i64) {
        let count = ((before - self.start).max(0) as usize).min(self.entries.len());
        self.entries.drain(..count);
        self.start += count as i64;
    }
}
