//! Deleting what is no longer needed. It happens at commits, a bounded amount at a time, so steps
//! never depend on it: each decides by its own rule whether an entry still counts.

use super::stored::{self, LEASE};
use super::{Queue, State, StoreError};
use crate::Failure;

fn lease_key(target: &[u8]) -> Vec<u8> {
    [&[LEASE], target].concat()
}

impl State {
    pub(crate) fn expire_at(
        &mut self,
        queue: Queue,
        due: i64,
        target: &[u8],
    ) -> Result<(), Failure> {
        self.enqueue(queue, due, target, &[])
    }

    /// When the entry was last touched.
    pub(crate) fn lease(&mut self, target: &[u8]) -> Result<Option<i64>, StoreError> {
        self.get(&lease_key(target))?.map(stored::number).transpose()
    }

    /// Has the entry expire `term` after it was last touched. It is queued once, not on each touch.
    pub(crate) fn renew(
        &mut self,
        queue: Queue,
        target: &[u8],
        time: i64,
        term: i64,
    ) -> Result<(), Failure> {
        let (key, touched) = (lease_key(target), self.lease(target)?);
        if touched.is_none() {
            self.enqueue(queue, time + term, &key, &[])?;
        }
        self.put_own(&key, &time.max(touched.unwrap_or(0)).to_le_bytes())
    }

    /// `term` is that of the queue's leases. Without one they are no longer wanted.
    pub(crate) fn expire(
        &mut self,
        queue: Queue,
        now: i64,
        term: Option<i64>,
        limit: usize,
    ) -> Result<(), Failure> {
        for item in self.take_due(queue, now, limit)? {
            if let ([LEASE, target @ ..], Some(term)) = (&item.order[..], term) {
                let due = self.lease(target)?.unwrap_or(0) + term;
                if due > now {
                    self.enqueue(queue, due, &item.order, &[])?;
                    continue;
                }
                if self.get(target)?.is_some() {
                    self.delete(target);
                }
            }
            self.delete(&item.order);
        }
        Ok(())
    }

    pub(crate) fn changes_made(&self) -> usize {
        self.dirty.len()
    }
}
