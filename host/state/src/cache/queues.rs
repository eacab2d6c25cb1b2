//! Entries ordered by when they fall due: windows to close, timers to fire, state to expire.
//! Nothing is read until the first of them is due, and then only from there on.

use super::State;
use crate::{DUE_MAX, Item, Queue, StoreError, WriteError};

/// No entry comes before this, so a scan from here passes no old tombstones.
#[derive(Clone)]
pub(super) struct Head {
    pub due: i64,
    pub order: Vec<u8>,
}

impl Default for Head {
    fn default() -> Head {
        Head { due: i64::MAX, order: Vec::new() }
    }
}

fn split(key: &[u8]) -> Result<Head, StoreError> {
    let (due, order) =
        key.get(2..).and_then(<[u8]>::split_first_chunk).ok_or(StoreError::Unreadable)?;
    match i64::from_be_bytes(*due) {
        due @ 0..=DUE_MAX => Ok(Head { due, order: order.to_vec() }),
        _ => Err(StoreError::Unreadable),
    }
}

impl State {
    /// Reads where each queue begins, and the first of the segments. Call it once.
    pub fn open(&mut self) -> Result<(), StoreError> {
        self.begin_loading()?;
        for queue in Queue::ALL {
            let first = self.scan(&queue.key(0, &[]), &queue.end(), 1)?.pop();
            self.heads[queue as usize] =
                first.map_or(Ok(Head::default()), |(key, _)| split(&key))?;
        }
        Ok(())
    }

    /// Nothing is due before this, though what was due then may have been removed.
    #[inline]
    pub fn next_due(&self, queue: Queue) -> i64 {
        self.heads[queue as usize].due
    }

    pub fn enqueue(
        &mut self,
        queue: Queue,
        due: i64,
        order: &[u8],
        payload: &[u8],
    ) -> Result<(), WriteError> {
        let head = &mut self.heads[queue as usize];
        if (due, order) < (head.due, &head.order[..]) {
            head.due = due.max(0);
            head.order.clear();
        }
        self.put_own(&queue.key(due, order), payload)
    }

    pub fn dequeue(&mut self, queue: Queue, due: i64, order: &[u8]) -> Result<(), StoreError> {
        let key = queue.key(due, order);
        if self.get(&key)?.is_some() {
            self.delete(&key);
        }
        Ok(())
    }

    /// Whether, with this entry just taken, it or an earlier one has been put back.
    pub fn has_queued(&mut self, queue: Queue, due: i64, order: &[u8]) -> Result<bool, StoreError> {
        Ok(self.next_due(queue) < due || self.get(&queue.key(due, order))?.is_some())
    }

    /// Removes and returns, in order, up to `limit` entries that are due by `now`.
    pub fn take_due(
        &mut self,
        queue: Queue,
        now: i64,
        limit: usize,
    ) -> Result<Vec<Item>, StoreError> {
        const BYTES_MAX: usize = 4 << 20;
        let (mut items, mut bytes, mut page_rows) = (Vec::new(), 0, 2);
        while self.next_due(queue) <= now && items.len() < limit && bytes < BYTES_MAX {
            let head = std::mem::take(&mut self.heads[queue as usize]);
            let page = self.scan(&queue.key(head.due, &head.order), &queue.end(), page_rows)?;
            // The last of a full page is left as the new head.
            let takeable = if page.len() == page_rows { page_rows - 1 } else { page.len() };
            for (index, (key, value)) in page.into_iter().enumerate() {
                let Head { due, order } = split(&key)?;
                if due > now || index == takeable || items.len() == limit {
                    self.heads[queue as usize] = Head { due, order };
                    break;
                }
                self.delete(&key);
                bytes += value.len();
                items.push(Item { due, order, value });
            }
            page_rows = (page_rows * 4).min(256);
        }
        Ok(items)
    }

    /// When the last entry is due. It reads the whole queue.
    pub fn last_due(&mut self, queue: Queue) -> Result<Option<i64>, StoreError> {
        let last = self.last_key(&queue.key(self.next_due(queue), &[]), &queue.end())?;
        last.map(|key| Ok(split(&key)?.due)).transpose()
    }
}
