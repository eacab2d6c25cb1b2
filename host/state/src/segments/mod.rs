//! Rows that are only ever added, and that expire by their time, such as those in a join's window.
//!
//! They are held in **segments** by time, so that none is ever deleted alone: a commit logs a
//! segment's new rows as one **pack**, and a segment is dropped whole. All segments are in memory.

mod segment;

pub(crate) use segment::{Header, Pack, Segment};
pub use segment::{PackStart, PackedRow, TimedRow, open_pack};

use crate::Queue;
use foldhash::fast::RandomState;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};
use std::ops::RangeInclusive;

/// About what a row's lengths, time and serial number take.
const NUMBER_BYTES: usize = 8;
/// Shorter ones would have too few rows for a pack.
const SEGMENT_MILLIS_MIN: i64 = 1000;
/// Past a quarter of all, within these bounds, another is begun for the same time. Memory comes back only a segment at a time.
const SEGMENT_BYTES: RangeInclusive<usize> = 1 << 20..=32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId {
    pub side: u8,
    start: i64,
    number: u32,
}

#[derive(Default)]
pub(crate) struct Segments {
    hasher: RandomState,
    all: BTreeMap<SegmentId, Segment>,
    bytes: usize,
    /// The segment and the hash of each row that has been added since marks were last given up.
    undo: Vec<(SegmentId, u32)>,
    /// Those that have rows in no pack yet.
    pub open: Vec<SegmentId>,
    pub open_bytes: usize,
    /// Those that are being spilled, in turn.
    pub spilling: Vec<SegmentId>,
    pub next_pack: i64,
    /// The highest among the rows that have been loaded.
    pub loaded_serial: i64,
    /// The key from which the store below has packs that are yet to be loaded.
    pub unloaded: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct SegmentsMark {
    undo: usize,
    open: usize,
    open_bytes: usize,
}

/// A whole number of spans, so that a lookup reaches into two stretches at the most.
#[inline]
fn start_of(time: i64, span: i64) -> i64 {
    let length =
        if span < SEGMENT_MILLIS_MIN { (SEGMENT_MILLIS_MIN / span + 1) * span } else { span };
    time - time % length
}

impl Segments {
    /// With the time, so that a lookup passes few rows of a busy key that are out of its reach.
    #[inline]
    fn hash(&self, key: &[u8], spans: i64) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.write_i64(spans);
        hasher.finish() as u32
    }

    #[inline]
    fn ids(side: u8, start: i64) -> RangeInclusive<SegmentId> {
        SegmentId { side, start, number: 0 }..=SegmentId { side, start, number: u32::MAX }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn spilling_bytes(&self) -> usize {
        self.spilling.iter().map(|id| self.all[id].bytes()).sum()
    }

    /// The segment that takes a side's rows with this time. `like` has all but its start.
    #[inline]
    pub fn segment_for(&mut self, side: u8, time: i64, like: Header) -> SegmentId {
        let start = start_of(time, like.span);
        let bytes_max = (self.bytes / 4).clamp(*SEGMENT_BYTES.start(), *SEGMENT_BYTES.end());
        let number = match self.all.range(Segments::ids(side, start)).next_back() {
            Some((&id, it)) if it.spilled.is_none() && it.bytes() < bytes_max => return id,
            Some((id, _)) => id.number + 1,
            None => 0,
        };
        let (id, segment) =
            (SegmentId { side, start, number }, Segment::new(Header { start, ..like }));
        self.bytes += segment.bytes();
        self.all.insert(id, segment);
        id
    }

    /// The row's time must be in the segment's stretch.
    #[inline]
    pub fn push(&mut self, id: SegmentId, key: &[u8], row: TimedRow, span: i64, due: i64) {
        let hash = self.hash(key, row.time / span);
        let is_first = self.change(id, |segment| {
            segment.push(hash, key, row);
            segment.due = segment.due.max(due);
            segment.len() == segment.end_of(segment.packs.len()) + 1
        });
        self.open.extend(is_first.filter(|&is_first| is_first).map(|_| id));
        self.open_bytes += key.len() + row.value.len() + NUMBER_BYTES;
        self.undo.push((id, hash));
    }

    #[inline]
    pub fn change<T>(&mut self, id: SegmentId, act: impl FnOnce(&mut Segment) -> T) -> Option<T> {
        let segment = self.all.get_mut(&id)?;
        self.bytes -= segment.bytes();
        let outcome = act(segment);
        self.bytes += segment.bytes();
        Some(outcome)
    }

    pub fn get(&self, id: SegmentId) -> &Segment {
        &self.all[&id]
    }

    /// Shows the key's rows within these times, in no order.
    #[inline]
    pub fn find(
        &self,
        (side, key): (u8, &[u8]),
        times: RangeInclusive<i64>,
        span: i64,
        mut found: impl FnMut(TimedRow),
    ) {
        for spans in times.start() / span..=times.end() / span {
            let (hash, start) = (self.hash(key, spans), start_of(spans * span, span));
            for (_, segment) in self.all.range(Segments::ids(side, start)) {
                let rows = segment.rows_with(hash).filter(|(its, row)| {
                    *its == key && times.contains(&row.time) && row.time / span == spans
                });
                rows.for_each(|(_, row)| found(row));
            }
        }
    }

    #[inline]
    pub fn mark(&self) -> SegmentsMark {
        SegmentsMark { undo: self.undo.len(), open: self.open.len(), open_bytes: self.open_bytes }
    }

    pub fn roll_back(&mut self, mark: SegmentsMark) {
        for (id, hash) in self.undo.split_off(mark.undo).into_iter().rev() {
            self.change(id, |segment| segment.pop(hash));
            if self.all[&id].len() == 0 {
                self.remove(id);
            }
        }
        self.open.truncate(mark.open);
        self.open_bytes = mark.open_bytes;
    }

    pub fn forget_undo(&mut self) {
        self.undo.clear();
    }

    pub fn remove(&mut self, id: SegmentId) {
        self.bytes -= self.all.remove(&id).map_or(0, |segment| segment.bytes());
        self.spilling.retain(|&other| other != id);
    }

    /// Each side's, from the earliest on.
    fn sides(&self) -> [impl Iterator<Item = (&SegmentId, &Segment)>; 2] {
        [0, 1].map(|side| {
            self.all.range(*Segments::ids(side, 0).start()..*Segments::ids(side + 1, 0).start())
        })
    }

    /// Their packs expire as any entry does.
    pub fn expire(&mut self, queue: Queue, now: i64) {
        let is_due = |(_, it): &(&SegmentId, &Segment)| {
            it.header.queue == queue && it.due <= now && it.end_of(it.packs.len()) == it.len()
        };
        let due = self.sides().into_iter().flat_map(|side| side.take_while(is_due));
        due.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.remove(id));
    }

    /// Marks about a sixteenth for spilling: the earliest, which are the least likely to be looked up.
    pub fn begin_spill(&mut self) {
        let kept = self.all.iter().filter(|(_, it)| it.spilled.is_none());
        let mut kept: Vec<_> = kept.map(|(&id, it)| (id, it.bytes())).collect();
        kept.sort_unstable_by_key(|(id, _)| (id.start, id.number, id.side));
        let mut left = self.bytes / 16 + 1;
        for (id, bytes) in kept {
            self.change(id, |segment| segment.spilled = Some(0));
            self.spilling.push(id);
            left = left.saturating_sub(bytes);
            if left == 0 {
                break;
            }
        }
    }
}
