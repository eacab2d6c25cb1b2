//! An operator's timed rows. They go into [segments](crate::segments) while those fit in memory.
//! The earliest are then **spilled**: each row becomes an entry of its own, which the store below can find
//! by its key. Large rows are such entries from the start.

use super::State;
use crate::descriptor::PACKS;
use crate::encoding::{self, header};
use crate::segments::{Header, Pack, TimedRow};
use crate::{Committed, DUE_MAX, Entries, Queue, StoreError, WriteError};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

const PACK_BYTES_MAX: usize = 32 << 10;
/// At the least, for each commit.
const SPILLED_BYTES: usize = 256 << 10;
/// In one step, between which the worker can make room.
const LOADED_BYTES: usize = 2 << 20;
const PAGE_ROWS: usize = 64;

/// One record key's rows.
#[derive(Clone, Copy)]
pub struct RowsKey<'a> {
    /// In the keyed form of a descriptor with the shape `Timed`, on side 0 or 1.
    pub keyed: &'a [u8],
    /// How many milliseconds a scan covers at the most. It must be the same for all of a store's life.
    pub span: i64,
}

/// Reads a record key's rows by their time and serial number. One serves many scans.
#[derive(Default)]
pub struct RowScan {
    /// Those from segments, the next last, and their values.
    rows: Vec<(i64, i64, Range<usize>)>,
    values: Vec<u8>,
    /// Those that are entries, the next last. More may lie from `from` and before `upto`.
    page: Entries,
    from: Vec<u8>,
    upto: Vec<u8>,
    current: Vec<u8>,
}

impl RowScan {
    #[inline]
    pub fn begin(&mut self, state: &State, key: RowsKey, times: RangeInclusive<i64>) {
        let RowScan { rows, values, page, from, upto, .. } = self;
        rows.clear();
        values.clear();
        page.clear();
        for (bound, time) in [(from, *times.start()), (upto, times.end() + 1)] {
            bound.clear();
            bound.extend_from_slice(key.keyed);
            bound.extend(time.to_be_bytes());
        }
        state.segments.find((key.keyed[1], &key.keyed[2..]), times, key.span, |row| {
            rows.push((row.time, row.serial, values.len()..values.len() + row.value.len()));
            values.extend_from_slice(row.value);
        });
        rows.sort_unstable_by_key(|&(time, serial, _)| std::cmp::Reverse((time, serial)));
    }

    #[inline]
    pub fn next(&mut self, state: &mut State) -> Result<Option<TimedRow<'_>>, StoreError> {
        if self.page.is_empty() && !self.from.is_empty() {
            self.page = state.scan(&self.from, &self.upto, PAGE_ROWS)?;
            match self.page.last().filter(|_| self.page.len() == PAGE_ROWS) {
                Some((last, _)) => self.from = encoding::after(last),
                None => self.from.clear(),
            }
            self.page.reverse();
        }
        let entry = self.page.last().map(|(key, _)| encoding::last_numbers(key)).transpose()?;
        let is_earlier = |it: &mut (i64, i64, _)| entry.is_none_or(|entry| [it.0, it.1] < entry);
        if let Some((time, serial, value)) = self.rows.pop_if(is_earlier) {
            return Ok(Some(TimedRow { time, serial, value: &self.values[value] }));
        }
        let Some(([time, serial], (_, value))) = entry.zip(self.page.pop()) else {
            return Ok(None);
        };
        self.current = value;
        let value = encoding::payload(&self.current)?;
        // With no transaction, a crash in a spill may leave a row in its pack too.
        self.rows
            .pop_if(|it| (it.0, it.1) == (time, serial) && self.values[it.2.clone()] == *value);
        Ok(Some(TimedRow { time, serial, value }))
    }
}

fn pack_key(side: u8, pack: Pack) -> Vec<u8> {
    [&[PACKS.space, side][..], &pack.due.to_be_bytes(), &pack.number.to_be_bytes()].concat()
}

impl State {
    fn pack_bytes_max(&self) -> usize {
        PACK_BYTES_MAX.min(self.entry_bytes_max / 2).saturating_sub(Header::BYTES_MAX)
    }

    /// Adds a row, which stays at least until the queue's clock has reached `due`. The store's schema must have [`PACKS`].
    #[inline]
    pub fn append(
        &mut self,
        key: RowsKey,
        row: TimedRow,
        queue: Queue,
        due: i64,
    ) -> Result<(), WriteError> {
        let (RowsKey { keyed, span }, first_serial) = (key, row.serial);
        if keyed.len() + row.value.len() + Header::BYTES_MAX > self.pack_bytes_max() / 4 {
            return self.add_entry(&[keyed], row, queue, due);
        }
        let like = Header { space: keyed[0], queue, span, start: 0, first_serial };
        let id = self.segments.segment_for(keyed[1], row.time, like);
        self.segments.push(id, &keyed[2..], row, span, due);
        Ok(())
    }

    fn add_entry(
        &mut self,
        keyed: &[&[u8]],
        row: TimedRow,
        queue: Queue,
        due: i64,
    ) -> Result<(), WriteError> {
        let mut key = keyed.concat();
        key.extend_from_slice([row.time, row.serial].map(i64::to_be_bytes).as_flattened());
        let id = self.add_new(&key);
        self.set(id, &[&header(0), row.value])?;
        self.schedule_expiry(id, queue, due)
    }

    /// Makes packs of the rows that have been added since the last commit.
    pub(super) fn seal_segments(&mut self) -> Result<(), WriteError> {
        let bytes_max = self.pack_bytes_max();
        self.segments.forget_undo();
        self.segments.open_bytes = 0;
        for id in std::mem::take(&mut self.segments.open) {
            loop {
                let segment = self.segments.get(id);
                let start = segment.end_of(segment.packs.len());
                let fits = |&end: &usize| segment.data(start, end).len() <= bytes_max;
                let Some(end) = (start + 1..=segment.len()).take_while(fits).last() else { break };
                let (queue, due) = (segment.header.queue, segment.due);
                let value =
                    [&header(0)[..], &segment.header.encode(), segment.data(start, end)].concat();
                let pack = Pack { end, due, number: self.segments.next_pack };
                self.segments.next_pack += 1;
                self.segments.change(id, |segment| segment.packs.push(pack));
                let entry = self.add_new(&pack_key(id.side, pack));
                self.set(entry, &[&value])?;
                self.schedule_expiry(entry, queue, due)?;
            }
        }
        Ok(())
    }

    /// Whether an eviction has left work for the next commit.
    pub fn is_spilling(&self) -> bool {
        !self.segments.spilling.is_empty()
    }

    /// Does a bounded part of that work, but more than has been added, so that memory levels off.
    pub(super) fn spill_segments(&mut self, added_bytes: usize) -> Result<(), WriteError> {
        let mut bytes = 0;
        while let Some(&id) =
            self.segments.spilling.first().filter(|_| bytes < SPILLED_BYTES + 2 * added_bytes)
        {
            let segment = self.segments.get(id);
            let (header, spilled) = (segment.header, segment.spilled.unwrap_or(0));
            let Some(&pack) = segment.packs.get(spilled) else {
                self.segments.remove(id);
                continue;
            };
            let data = segment.data(segment.end_of(spilled), pack.end).to_vec();
            let mut rest = &data[..];
            while let Some((key, row)) = header.take_row(&mut rest) {
                self.add_entry(&[&[header.space, id.side], key], row, header.queue, pack.due)?;
            }
            self.delete(&pack_key(id.side, pack));
            self.segments.change(id, |segment| segment.spilled = Some(spilled + 1));
            bytes += data.len();
        }
        Ok(())
    }

    /// Whether it has packs to load. Until it has none, no row may be added or scanned.
    #[inline]
    pub fn is_loading(&self) -> bool {
        self.segments.unloaded.is_some()
    }

    /// With no transaction, a crash may leave rows whose serial numbers their operator has forgotten.
    #[inline]
    pub fn loaded_serial(&self) -> i64 {
        self.segments.loaded_serial
    }

    pub(super) fn begin_loading(&mut self) -> Result<(), StoreError> {
        let has_packs = self.schema().descriptor_of(&[PACKS.space]) == Some(PACKS);
        self.segments.unloaded = has_packs.then(|| vec![PACKS.space]);
        self.load_more()
    }

    /// Loads a bounded part, unless earlier ones have to be spilled first. Their last owner may have had more memory.
    pub fn load_more(&mut self) -> Result<(), StoreError> {
        let mut bytes = if self.is_spilling() { LOADED_BYTES } else { 0 };
        while let Some(from) = self.segments.unloaded.as_ref().filter(|_| bytes < LOADED_BYTES) {
            let scan = |below: &Arc<dyn Committed>| below.scan(from, &[PACKS.space + 1], PAGE_ROWS);
            let page = self.committed.as_ref().map_or(Ok(Entries::new()), scan)?;
            for (key, value) in &page {
                self.load_pack(key, encoding::payload(value)?).ok_or(StoreError::Unreadable)?;
                bytes += key.len() + value.len();
            }
            self.segments.unloaded = page.last().map(|(last, _)| encoding::after(last));
            (self.segments.open, self.segments.open_bytes) = Default::default();
        }
        Ok(())
    }

    fn load_pack(&mut self, key: &[u8], mut rest: &[u8]) -> Option<()> {
        let ([due, number], side) = (encoding::last_numbers(key).ok()?, *key.get(1)?);
        let header = Header::take(&mut rest)?;
        let id = self.segments.segment_for(side, header.start, header);
        let start = self.segments.get(id).header.start;
        while !rest.is_empty() {
            let (key, row) = header.take_row(&mut rest).filter(|(_, row)| row.time >= start)?;
            self.segments.push(id, key, row, header.span, due);
            self.segments.loaded_serial = self.segments.loaded_serial.max(row.serial.min(DUE_MAX));
        }
        self.segments.forget_undo();
        self.segments.next_pack = self.segments.next_pack.max(number.checked_add(1)?);
        self.segments.change(id, |it| it.packs.push(Pack { end: it.len(), due, number }))
    }
}
