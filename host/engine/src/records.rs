//! Records as they are in topics, on their way into or out of a task.

use std::ops::Range;
use wasmill_formats::debezium::ChangeEvent;
use wasmill_pipeline::TopicId;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub topic: TopicId,
    /// Going out, `None` leaves the choice to the log: murmur2 of the key.
    pub partition: Option<u32>,
    /// Coming in, its offset. Going out, only its place in the order.
    pub offset: i64,
    /// For one of several rows that came in a pack, under one offset: how many follow it there.
    pub rows_left: u32,
    pub time: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [u8],
}

impl Record<'_> {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.len()
    }
}

/// A list of records in two allocations.
#[derive(Debug, Clone, Default)]
pub struct Records {
    data: Vec<u8>,
    entries: Vec<Entry>,
    /// For the first so many entries.
    decoded: Vec<Decoded>,
}

/// What was found out of a source's record to merge it with others, so that the source need not do that again.
#[derive(Debug, Clone, Default)]
pub struct Decoded {
    /// Nothing if it cannot be read. A table's snapshot is at 0.
    pub time: Option<i64>,
    /// Its value, if a transcoder has made JSON of that.
    pub(crate) json: Option<String>,
    /// In place of `json`, if that is a change event.
    pub(crate) event: Option<Box<ChangeEvent<'static>>>,
}

impl Decoded {
    pub(crate) const NOTHING: &Decoded = &Decoded { time: None, json: None, event: None };
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    topic: TopicId,
    partition: Option<u32>,
    offset: i64,
    time: i64,
    start: usize,
    key_bytes: Option<u32>,
    value_bytes: Option<u32>,
    header_bytes: u32,
    rows_left: u32,
}

/// A length to which a list can be cut back.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RecordsMark {
    entries: usize,
    data: usize,
}

impl Records {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.data.len() + self.entries.len() * size_of::<Entry>()
    }

    #[inline]
    pub fn push(&mut self, record: Record) {
        self.entries.push(Entry {
            topic: record.topic,
            partition: record.partition,
            offset: record.offset,
            rows_left: record.rows_left,
            time: record.time,
            start: self.data.len(),
            key_bytes: record.key.map(|key| key.len() as u32),
            value_bytes: record.value.map(|value| value.len() as u32),
            header_bytes: record.headers.len() as u32,
        });
        self.data.extend_from_slice(record.key.unwrap_or_default());
        self.data.extend_from_slice(record.value.unwrap_or_default());
        self.data.extend_from_slice(record.headers);
    }

    #[inline]
    pub fn push_decoded(&mut self, record: Record, decoded: Decoded) {
        self.decoded.resize(self.entries.len(), Decoded::default());
        self.decoded.push(decoded);
        self.push(record);
    }

    #[inline]
    pub(crate) fn decoded(&self, index: usize) -> &Decoded {
        self.decoded.get(index).unwrap_or(Decoded::NOTHING)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Record<'_> {
        let entry = &self.entries[index];
        let mut rest = &self.data[entry.start..];
        let mut take = |bytes: u32| {
            let taken;
            (taken, rest) = rest.split_at(bytes as usize);
            taken
        };
        Record {
            topic: entry.topic,
            partition: entry.partition,
            offset: entry.offset,
            rows_left: entry.rows_left,
            time: entry.time,
            key: entry.key_bytes.map(&mut take),
            value: entry.value_bytes.map(&mut take),
            headers: take(entry.header_bytes),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The end of those of these that begin within so many bytes of the first. For a list
    /// that is in the order in which it was pushed.
    pub fn end_within(&self, range: Range<usize>, bytes: usize) -> usize {
        let entries = &self.entries[range.clone()];
        range.start + entries.partition_point(|entry| entry.start - entries[0].start <= bytes)
    }

    /// Keeps the memory for reuse, unless a burst made it large.
    pub fn clear(&mut self) {
        const KEPT_BYTES_MAX: usize = 1 << 20;
        self.data.clear();
        self.data.shrink_to(KEPT_BYTES_MAX);
        self.decoded.clear();
        self.decoded.shrink_to(KEPT_BYTES_MAX / size_of::<Decoded>());
        self.entries.clear();
        self.entries.shrink_to(KEPT_BYTES_MAX / size_of::<Entry>());
    }

    /// For a list that is in the order in which it was pushed.
    pub fn drop_first(&mut self, count: usize) {
        let bytes = self.entries.get(count).map_or(self.data.len(), |first| first.start);
        self.data.drain(..bytes);
        self.entries.drain(..count);
        self.decoded.drain(..count.min(self.decoded.len()));
        self.entries.iter_mut().for_each(|entry| entry.start -= bytes);
    }

    pub(crate) fn mark(&self) -> RecordsMark {
        RecordsMark { entries: self.entries.len(), data: self.data.len() }
    }

    pub(crate) fn cut_back(&mut self, mark: RecordsMark) {
        self.entries.truncate(mark.entries);
        self.data.truncate(mark.data);
    }

    pub(crate) fn sort_since(&mut self, mark: RecordsMark) {
        self.entries[mark.entries..].sort_by_key(|entry| entry.offset);
    }
}
