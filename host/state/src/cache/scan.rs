//! Reads in key order. What a scan takes from the store below stays in memory for the next one.

use super::State;
use super::table::{Id, Presence};
use crate::{Entries, StoreError, encoding};

const PAGE_ROWS_MAX: usize = 256;
/// Each record of a key asks again, from a little later.
const TIMED_PAGE_ROWS_MIN: usize = 8;

impl State {
    /// The first `limit` entries from `start` up to but excluding `end`, with uncommitted writes.
    /// They are all in the range, by its shape, of `start`.
    pub fn scan(&mut self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        let mut found = Vec::new();
        self.scan_ids(start, end, limit, &mut found)?;
        let copy = |id: Id| (self.table[id].key().to_vec(), self.table[id].bytes().to_vec());
        Ok(found.into_iter().map(copy).collect())
    }

    /// As [`scan`](Self::scan), without a copy.
    pub fn scan_ids(
        &mut self,
        start: &[u8],
        end: &[u8],
        limit: usize,
        found: &mut Vec<Id>,
    ) -> Result<(), StoreError> {
        found.clear();
        self.runs.keep_for(start, &self.table);
        let mut resumed: Option<Vec<u8>> = None;
        loop {
            let from = resumed.as_deref().unwrap_or(start);
            if from >= end || found.len() == limit {
                break;
            }
            let run = self.runs.of(from);
            let known = if self.residency.knows_range(from, self.schema()) {
                Some(end)
            } else {
                run.and_then(|run| run.covered_from(from))
            };
            let Some(upto) = known.map(|upto| upto.min(end)) else {
                self.read_page(from, end, limit - found.len())?;
                continue;
            };
            run.inspect(|run| run.gather(from, upto, limit, &self.table, found));
            if upto == end {
                break;
            }
            resumed = Some(upto.to_vec());
        }
        found.iter().for_each(|&id| self.table.touch(id));
        Ok(())
    }

    fn read_page(&mut self, start: &[u8], end: &[u8], wanted: usize) -> Result<(), StoreError> {
        let (end, rows) = match self.schema().time_in(start) {
            Some(_) => {
                (encoding::end_of(self.schema().group_of(start)), wanted.max(TIMED_PAGE_ROWS_MIN))
            }
            None => (end.to_vec(), wanted),
        };
        let rows = rows.min(PAGE_ROWS_MAX);
        let page = self
            .committed
            .as_ref()
            .map_or(Ok(Entries::new()), |below| below.scan(start, &end, rows))?;
        self.note_miss(start);
        for (key, value) in &page {
            let id = self.find(key).unwrap_or_else(|| self.table.add(key, Presence::Unread));
            if self.table[id].presence == Presence::Unread {
                self.take_stored(id, value);
            }
        }
        // A full page says nothing of what lies after it.
        let last = page.last().filter(|_| page.len() == rows);
        self.runs.cover(start.to_vec()..last.map_or(end, |(key, _)| encoding::after(key)));
        Ok(())
    }

    /// The last key from `start` and before `end`. It reads them all, and keeps none.
    pub(super) fn last_key(&self, start: &[u8], end: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let mut held = Vec::new();
        self.runs
            .of(start)
            .inspect(|run| run.gather(start, end, usize::MAX, &self.table, &mut held));
        let mut last = held.last().map(|&id| self.table[id].key().to_vec());
        let Some(below) = &self.committed else { return Ok(last) };
        let is_deleted = |key: &[u8]| {
            self.table.find(key).is_some_and(|id| self.table[id].presence == Presence::Absent)
        };
        let mut from = last.as_deref().map_or(start.to_vec(), encoding::after);
        while let page @ [.., (page_end, _)] = &below.scan(&from, end, PAGE_ROWS_MAX)?[..] {
            last =
                page.iter().rfind(|(key, _)| !is_deleted(key)).map(|(key, _)| key.clone()).or(last);
            from = encoding::after(page_end);
        }
        Ok(last)
    }
}
