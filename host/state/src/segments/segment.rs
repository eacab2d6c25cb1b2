//! The rows of one side and one stretch of time, in the order of their arrival, with an index by key.
//!
//! A row is the length of its key, that key, its time less the segment's start, its serial number
//! less the segment's first, the length of its value, and that value. Numbers are LEB128, and the
//! serial number's is zigzag.

use crate::encoding::{payload, push_number, take_bytes, take_number};
use crate::hash::spread;
use crate::{Queue, StoreError};
use hashbrown::HashTable;

/// No row.
const NONE: u32 = u32::MAX;

/// One of an operator's rows that are only ever added: see [`crate::State::append`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimedRow<'a> {
    pub time: i64,
    /// Orders the rows of one key and time.
    pub serial: i64,
    pub value: &'a [u8],
}

/// What all packs of a segment have in common.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// The space that its rows are spilled into.
    pub space: u8,
    pub queue: Queue,
    /// How long a stretch of time is ever looked up at once.
    pub span: i64,
    pub start: i64,
    pub first_serial: i64,
}

/// Rows that have been committed as one entry.
#[derive(Clone, Copy)]
pub(crate) struct Pack {
    /// The number of the row after its last.
    pub end: usize,
    pub due: i64,
    pub number: i64,
}

pub(crate) struct Segment {
    pub header: Header,
    /// When all of its rows have expired.
    pub due: i64,
    data: Vec<u8>,
    links: Vec<Link>,
    /// Each hash, and the last row that has it.
    index: HashTable<(u32, u32)>,
    pub packs: Vec<Pack>,
    /// How many of its packs have been spilled, once that has begun.
    pub spilled: Option<usize>,
}

#[derive(Clone, Copy)]
struct Link {
    start: u32,
    /// The row before it with the same hash.
    previous: u32,
}

impl Header {
    /// What a pack takes beside its rows, at the most.
    pub const BYTES_MAX: usize = 32;

    pub fn encode(self) -> Vec<u8> {
        let mut out = vec![self.space, self.queue as u8];
        for number in [self.span, self.start, self.first_serial] {
            push_number(&mut out, number as u64);
        }
        out
    }

    pub fn take(rest: &mut &[u8]) -> Option<Header> {
        let &[space, queue] = rest.split_off(..2)? else { return None };
        let mut time = || take_number(rest).filter(|&it| it <= crate::DUE_MAX as u64);
        let (span, start) = (time().filter(|&it| it > 0)? as i64, time()? as i64);
        let (queue, first_serial) =
            (*Queue::ALL.get(usize::from(queue))?, take_number(rest)? as i64);
        Some(Header { space, queue, span, start, first_serial })
    }

    /// The next row of a pack, and its key.
    #[inline]
    pub fn take_row<'a>(&self, rest: &mut &'a [u8]) -> Option<(&'a [u8], TimedRow<'a>)> {
        let (key, time) = (take_bytes(rest)?, take_number(rest)?);
        let (time, serial) = (self.start.checked_add_unsigned(time)?, take_number(rest)?);
        let serial = self.first_serial.wrapping_add((serial >> 1) as i64 ^ -(serial as i64 & 1));
        Some((key, TimedRow { time, serial, value: take_bytes(rest)? }))
    }
}

/// All that a pack's value has before its rows.
pub struct PackStart<'a> {
    pub(crate) header: Header,
    pub(crate) bytes: &'a [u8],
}

pub struct PackedRow<'a> {
    /// In keyed form, without its space and side.
    pub key: &'a [u8],
    pub row: TimedRow<'a>,
    /// As it is in the pack. The start and any of its rows make a pack too.
    pub(crate) bytes: &'a [u8],
}

pub fn open_pack(value: &[u8]) -> Result<(PackStart<'_>, Vec<PackedRow<'_>>), StoreError> {
    let (mut rest, mut rows) = (payload(value)?, Vec::new());
    let header = Header::take(&mut rest).ok_or(StoreError::Unreadable)?;
    let start = PackStart { header, bytes: &value[..value.len() - rest.len()] };
    while !rest.is_empty() {
        let before = rest;
        let (key, row) = header.take_row(&mut rest).ok_or(StoreError::Unreadable)?;
        rows.push(PackedRow { key, row, bytes: &before[..before.len() - rest.len()] });
    }
    Ok((start, rows))
}

impl Segment {
    pub fn new(header: Header) -> Segment {
        let (data, links, index, packs) = Default::default();
        Segment { header, due: 0, data, links, index, packs, spilled: None }
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }

    /// Room that has never been written to takes no memory, but for the allocator's small blocks.
    #[inline]
    pub fn bytes(&self) -> usize {
        let written = self.data.len() + self.links.len() * size_of::<Link>();
        size_of::<Segment>() * 2
            + written / 4 * 5
            + self.index.capacity() * 11
            + self.packs.len() * size_of::<Pack>()
    }

    #[inline]
    pub fn push(&mut self, hash: u32, key: &[u8], row: TimedRow) {
        let entry = self.index.entry(spread(hash), |it| it.0 == hash, |it| spread(it.0));
        let last = &mut entry.or_insert((hash, NONE)).into_mut().1;
        let previous = std::mem::replace(last, self.links.len() as u32);
        self.links.push(Link { start: self.data.len() as u32, previous });
        let serial = row.serial.wrapping_sub(self.header.first_serial);
        push_number(&mut self.data, key.len() as u64);
        self.data.extend_from_slice(key);
        push_number(&mut self.data, (row.time - self.header.start) as u64);
        push_number(&mut self.data, (serial << 1 ^ serial >> 63) as u64);
        push_number(&mut self.data, row.value.len() as u64);
        self.data.extend_from_slice(row.value);
    }

    /// Undoes the last [`push`](Self::push).
    pub fn pop(&mut self, hash: u32) {
        let Some(Link { start, previous }) = self.links.pop() else { return };
        self.data.truncate(start as usize);
        self.index
            .find_mut(spread(hash), |it| it.0 == hash)
            .into_iter()
            .for_each(|it| it.1 = previous);
    }

    /// The number of the row after this many packs.
    pub fn end_of(&self, packs: usize) -> usize {
        packs.checked_sub(1).map_or(0, |last| self.packs[last].end)
    }

    /// The bytes of the rows from `start` and before `end`.
    #[inline]
    pub fn data(&self, start: usize, end: usize) -> &[u8] {
        let offset =
            |row| self.links.get(row).map_or(self.data.len(), |it: &Link| it.start as usize);
        &self.data[offset(start)..offset(end)]
    }

    /// Those with this hash that have not been spilled, the last first.
    #[inline]
    pub fn rows_with(&self, hash: u32) -> impl Iterator<Item = (&[u8], TimedRow<'_>)> {
        let first = self.end_of(self.spilled.unwrap_or(0));
        let mut next = self.index.find(spread(hash), |it| it.0 == hash).map_or(NONE, |it| it.1);
        std::iter::from_fn(move || {
            let link = self.links.get(next as usize).filter(|_| next as usize >= first)?;
            next = link.previous;
            self.header.take_row(&mut &self.data[link.start as usize..])
        })
    }
}
