//! The lasting part of an embedded log, in a [`Store`] of its own.
//!
//! Format 1. `t` holds the topics and their offsets as JSON. After `r`, `k` or `u` come the topic's
//! index and the partition (u32 each, big-endian). `r` and an offset hold a compacted topic's
//! record; `k` and a record key hold its offset, so that the next one can replace it. `u` and an
//! offset hold a repartition record that was not yet consumed. `o` and a number (u64, big-endian)
//! hold lines of output that were not yet printed.

use super::topics::{Entry, Fate, PartitionIndex, Topics};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use wasmill_engine::Record;
use wasmill_pipeline::TopicRole;
use wasmill_runtime::{Error, Result, Store, WriteBatch};

const FORMAT: u8 = 1;
const TOPICS: &[u8] = b"t";
const RECORD: u8 = b'r';
const LATEST: u8 = b'k';
const UNCONSUMED: u8 = b'u';
/// Offsets of markers and aborted records among the unconsumed. Far more than a run leaves.
const GAPS_MAX: i64 = 1 << 22;

pub(super) struct Archive {
    store: Arc<dyn Store>,
    is_lasting: bool,
    /// The offsets of each changelog partition's tombstones, to be dropped at its next commit.
    tombstones: BTreeMap<PartitionIndex, Vec<i64>>,
    unconsumed: BTreeMap<PartitionIndex, Range<i64>>,
}

fn prefix(space: u8, (topic, partition): PartitionIndex) -> Vec<u8> {
    [&[space][..], &(topic as u32).to_be_bytes(), &(partition as u32).to_be_bytes()].concat()
}

fn key_at(space: u8, place: PartitionIndex, offset: i64) -> Vec<u8> {
    [&prefix(space, place)[..], &offset.to_be_bytes()].concat()
}

/// Whether there is a value, the key's length (u32), the key and the value.
fn encode(key: &[u8], value: Option<&[u8]>) -> Vec<u8> {
    let length = (key.len() as u32).to_le_bytes();
    [&[u8::from(value.is_some())], &length[..], key, value.unwrap_or_default()].concat()
}

fn decode<'a>(stored_key: &[u8], stored: &'a [u8]) -> Result<Record<'a>> {
    let parts = stored.split_first_chunk::<5>().and_then(|([has_value, length @ ..], rest)| {
        let (key, value) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(Record {
            offset: i64::from_be_bytes(*stored_key.last_chunk()?),
            key: Some(key),
            value: (*has_value != 0).then_some(value),
            ..Record::default()
        })
    });
    parts.ok_or_else(unreadable)
}

fn unreadable() -> Error {
    Error::damaged("the embedded log in the state directory is damaged, or from a newer Wasmill")
}

impl Archive {
    pub fn open(store: Arc<dyn Store>, is_lasting: bool) -> Result<(Archive, Topics)> {
        let mut topics: Topics = match store.get(TOPICS)?.as_deref() {
            None => Topics::default(),
            Some([FORMAT, json @ ..]) => serde_json::from_slice(json).map_err(|_| unreadable())?,
            Some(_) => return Err(unreadable()),
        };
        let mut archive =
            Archive { store, is_lasting, tombstones: BTreeMap::new(), unconsumed: BTreeMap::new() };
        let mut gaps: i64 = 0;
        for place in places(&topics, |role| !role.is_compacted()) {
            topics[place].end = topics[place].start;
            archive.read(UNCONSUMED, place, 0, usize::MAX, |record| {
                gaps = gaps.saturating_add(record.offset.saturating_sub(topics[place].end).max(0));
                while topics[place].end <= record.offset && gaps <= GAPS_MAX {
                    let mut entry = Entry::new(&record, false);
                    if topics[place].end < record.offset {
                        entry.fate = Fate::Aborted;
                    }
                    topics.push(place, entry);
                }
            })?;
            archive.unconsumed.insert(place, topics[place].start..topics[place].end);
        }
        if gaps > GAPS_MAX { Err(unreadable()) } else { Ok((archive, topics)) }
    }

    pub fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    /// Hands over up to `limit` records of a compacted partition, and returns how many.
    pub fn read_compacted(
        &self,
        place: PartitionIndex,
        from: i64,
        limit: usize,
        take: impl FnMut(Record),
    ) -> Result<usize> {
        self.read(RECORD, place, from, limit, take)
    }

    fn read(
        &self,
        space: u8,
        place: PartitionIndex,
        from: i64,
        limit: usize,
        mut take: impl FnMut(Record),
    ) -> Result<usize> {
        let entries =
            self.store.scan(&key_at(space, place, from), &key_at(space, place, i64::MAX), limit)?;
        for (key, value) in &entries {
            take(decode(key, value)?);
        }
        Ok(entries.len())
    }

    /// Adds a record to a compacted partition. A batch may hold each key once.
    pub fn append(
        &mut self,
        batch: &mut WriteBatch,
        topics: &mut Topics,
        place: PartitionIndex,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        let offset = topics[place].end;
        topics[place].end += 1;
        let latest = [&prefix(LATEST, place), key].concat();
        if let Some(replaced) = self.store.get(&latest)? {
            batch.set(&[&prefix(RECORD, place), &replaced], None);
        }
        batch.set(&[&key_at(RECORD, place, offset)], Some(&encode(key, value)));
        batch.set(&[&latest], value.map(|_| offset.to_be_bytes()).as_ref().map(|bytes| &bytes[..]));
        if value.is_none() && topics.list[place.0].role == TopicRole::Changelog {
            self.tombstones.entry(place).or_default().push(offset);
        }
        Ok(())
    }

    /// A store that has not seen these is then out of range, and is restored in full.
    pub fn drop_tombstones(
        &mut self,
        batch: &mut WriteBatch,
        topics: &mut Topics,
        place: PartitionIndex,
    ) {
        for offset in self.tombstones.remove(&place).unwrap_or_default() {
            batch.set(&[&key_at(RECORD, place, offset)], None);
            topics[place].start = offset + 1;
        }
    }

    pub fn drop_all_tombstones(&mut self, topics: &Topics) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (place, offsets) in std::mem::take(&mut self.tombstones) {
            offsets
                .into_iter()
                .for_each(|offset| batch.set(&[&key_at(RECORD, place, offset)], None));
        }
        self.save(batch, topics)
    }

    /// Writes the batch, with the topics as they now are.
    pub fn save(&mut self, mut batch: WriteBatch, topics: &Topics) -> Result<()> {
        if !self.is_lasting {
            return Ok(self.store.write(&batch)?);
        }
        for place in places(topics, |role| role == TopicRole::Repartition) {
            let (log, saved) = (&topics[place], self.unconsumed.entry(place).or_default());
            for offset in saved.start..saved.end.min(log.start) {
                batch.set(&[&key_at(UNCONSUMED, place, offset)], None);
            }
            *saved = log.start..saved.end.max(log.start);
            let unsaved = log.entries.range((saved.end - log.start) as usize..);
            for entry in unsaved.take_while(|entry| entry.fate != Fate::Open) {
                let Record { key, value, .. } = entry.record();
                let stored =
                    (entry.fate == Fate::Committed).then(|| encode(key.unwrap_or_default(), value));
                batch.set(&[&key_at(UNCONSUMED, place, saved.end)], stored.as_deref());
                saved.end += 1;
            }
        }
        let json = serde_json::json!(topics).to_string();
        batch.set(&[TOPICS], Some(&[&[FORMAT], json.as_bytes()].concat()));
        Ok(self.store.write(&batch)?)
    }
}

fn places(topics: &Topics, is_wanted: fn(TopicRole) -> bool) -> Vec<PartitionIndex> {
    (topics.list.iter().enumerate())
        .filter(|(_, topic)| is_wanted(topic.role))
        .flat_map(|(index, topic)| {
            (0..topic.partitions.len()).map(move |partition| (index, partition))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_pipeline::Topic;
    use wasmill_runtime::MemoryStore;

    #[test]
    fn a_damaged_offset_is_refused_before_the_gap_to_it_is_filled() {
        let store = Arc::new(MemoryStore::default());
        let (mut archive, mut topics) = Archive::open(store.clone(), true).unwrap();
        topics.create(&Topic { name: "r".into(), role: TopicRole::Repartition, partitions: 1 });
        let mut end_with_record_at = |offset| {
            let mut batch = WriteBatch::default();
            batch.set(&[&key_at(UNCONSUMED, (0, 0), offset)], Some(&encode(b"k", None)));
            archive.save(batch, &topics).unwrap();
            Archive::open(store.clone(), true).ok().map(|(_, topics)| topics[(0, 0)].end)
        };
        assert_eq!([9, 1 << 40].map(&mut end_with_record_at), [Some(10), None]);
    }
}
