//! What the steps that take a table have in common.

use super::newest;
use super::recency::Recency;
use crate::operators::Context;
use crate::stored::ROWS;
use crate::{Failure, Row, stored};
use wasmill_state::Queue;

impl Context<'_> {
    /// Whether the update changes the table's current row. In a versioned one, an old update does not.
    pub(crate) fn is_current(
        &mut self,
        side: usize,
        key: &[u8],
        row: Row,
    ) -> Result<bool, Failure> {
        let Some(history) = self.step.takes[side].history else {
            return self.note_delete(side, row).map(|()| true);
        };
        Ok(matches!(
            self.note_version(side, key, row, history)?,
            Recency::Latest | Recency::Erasing
        ))
    }

    #[inline]
    pub(crate) fn note_delete(&mut self, side: usize, row: Row) -> Result<(), Failure> {
        let newest = &mut self.stream_time.time.newest[side];
        newest::note_delete(self.state, newest, (self.step, self.node), side, row)
    }

    /// Sets or deletes an entry that belongs to a table's row. One for a row with a window goes
    /// once that window can get no more updates.
    pub(crate) fn set_entry(
        &mut self,
        key: &[u8],
        payload: Option<&[u8]>,
        row: Row,
    ) -> Result<(), Failure> {
        let Some(payload) = payload else {
            if self.state.get(key)?.is_some() {
                self.state.delete(key);
            }
            return Ok(());
        };
        if let Some(due) = self.expiry_of(row)
            && self.state.get(key)?.is_none()
        {
            self.state.expire_at(Queue::Expiry, due, key)?;
        }
        Ok(self.state.put_own(key, payload)?)
    }

    /// Deletes an entry whose key is not used again, and so its place in the queue too.
    pub(crate) fn forget_entry(&mut self, key: &[u8], row: Row) -> Result<(), Failure> {
        self.state.delete(key);
        Ok(self.expiry_of(row).map_or(Ok(()), |due| self.state.dequeue(Queue::Expiry, due, key))?)
    }

    fn expiry_of(&self, row: Row) -> Option<i64> {
        let (window, anchor) = row.window.zip(self.step.takes[0].window)?;
        Some(
            anchor.of(window.start, window.end) + self.step.window().map_or(0, |own| own.grace) + 1,
        )
    }

    fn row_key(&self, side: usize, key: &[u8], row: Row) -> Vec<u8> {
        ROWS.key(side, key, row.window.filter(|_| self.step.window().is_some()))
    }

    /// Stores a join's side of a table.
    pub(crate) fn set_row(&mut self, side: usize, key: &[u8], row: Row) -> Result<(), Failure> {
        let stored_key = self.row_key(side, key, row);
        if let Some(ttl) = self.step.ttl().filter(|_| row.value.is_some()) {
            self.state.renew(
                Queue::Expiry,
                &stored_key,
                row.time.max(self.stream_time.now()),
                ttl,
            )?;
        }
        self.set_entry(&stored_key, row.value.map(|_| stored::pack_row(row)).as_deref(), row)
    }

    /// That side's row for this key and for the window of `like`, for [`stored::unpack_row`].
    pub(crate) fn row(
        &mut self,
        side: usize,
        key: &[u8],
        like: Row,
    ) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.borrow_row(side, key, like, &mut Vec::new())?.map(<[u8]>::to_vec))
    }

    #[inline]
    pub(crate) fn borrow_row(
        &mut self,
        side: usize,
        key: &[u8],
        like: Row,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<&[u8]>, Failure> {
        ROWS.set_key(buffer, side, key, like.window.filter(|_| self.step.window().is_some()));
        if self.has_lapsed(buffer)? {
            return Ok(None);
        }
        Ok(self.state.get(buffer)?)
    }

    /// Whether the entry has gone untouched for the step's `ttl`.
    pub(crate) fn has_lapsed(&mut self, stored_key: &[u8]) -> Result<bool, Failure> {
        let Some(ttl) = self.step.ttl() else {
            return Ok(false);
        };
        Ok(self
            .state
            .lease(stored_key)?
            .is_some_and(|touched| touched + ttl <= self.stream_time.now()))
    }
}
