//! Deleting what is no longer needed. It happens at commits, a bounded amount at a time, so steps
//! never depend on it: each decides by its own rule whether an entry still counts.

use super::{Id, State};
use crate::descriptor::LEASES;
use crate::encoding::{self, push_framed};
use crate::queue::listed;
use crate::{Queue, StoreError, WriteError};

const PAGE_KEYS_MAX: usize = 128;
const PAGE_BYTES_MAX: usize = 16 << 10;
/// What a queue entry takes beside the key that it names.
const QUEUED_BYTES: usize = 15;
/// A time and a length.
const LISTING_BYTES: usize = 12;

/// An entry whose expiry is yet to be queued.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ScheduledExpiry {
    pub queue: Queue,
    pub due: i64,
    pub id: Id,
}

fn lease_key(target: &[u8]) -> Vec<u8> {
    [&[LEASES.space], target].concat()
}

impl State {
    /// Sets when a new entry expires, which cannot be changed later. A commit lists many of these in one queue entry, and leaves
    /// out those that have gone by then. A window in a [segment](super::Segmenting) expires with that instead.
    #[inline]
    pub fn schedule_expiry(&mut self, id: Id, queue: Queue, due: i64) -> Result<(), WriteError> {
        // Here, since a commit cannot blame a record.
        self.check_size(QUEUED_BYTES + self.key(id).len())?;
        if !self.table[id].maybe_committed() && self.segment_of(self.key(id)).is_none() {
            self.scheduled.push(ScheduledExpiry { queue, due, id });
        }
        Ok(())
    }

    /// When [`expire`](Self::expire) next has work in this queue.
    pub fn next_expiry(&self, queue: Queue) -> i64 {
        let segmenting = self.segmenting.filter(|_| queue == Queue::Expiry);
        let of_packs =
            segmenting.map(|it| self.next_due(Queue::WindowPacks).saturating_add(it.lasts));
        self.next_due(queue).min(of_packs.unwrap_or(i64::MAX))
    }

    /// Completes the changes for a commit, and gives up every mark.
    pub fn prepare_commit(&mut self) -> Result<(), WriteError> {
        let added_bytes = self.segments.open_bytes;
        self.seal_segments()?;
        self.spill_segments(added_bytes)?;
        self.queue_scheduled()
    }

    pub(super) fn queue_scheduled(&mut self) -> Result<(), WriteError> {
        let mut scheduled = std::mem::take(&mut self.scheduled);
        scheduled.retain(|it| self.value(it.id).is_some());
        scheduled.sort_unstable();
        scheduled.dedup();
        let mut page = Vec::new();
        let mut rest = &scheduled[..];
        while let [first, later @ ..] = rest {
            let room = (self.entry_bytes_max / 2)
                .min(PAGE_BYTES_MAX)
                .saturating_sub(self.key(first.id).len());
            page.clear();
            rest = later;
            for next in
                later.iter().take(PAGE_KEYS_MAX).take_while(|next| next.queue == first.queue)
            {
                if page.len() + LISTING_BYTES + self.key(next.id).len() > room {
                    break;
                }
                page.extend(next.due.to_le_bytes());
                push_framed(&mut page, self.key(next.id));
                rest = &rest[1..];
            }
            let key = self.key(first.id).to_vec();
            self.queue_page(first.queue, first.due, &key, &page)?;
        }
        Ok(())
    }

    pub(super) fn queue_page(
        &mut self,
        queue: Queue,
        mut due: i64,
        first: &[u8],
        others: &[u8],
    ) -> Result<(), WriteError> {
        while self.get(&queue.key(due, first))?.is_some() {
            due += 1;
        }
        self.enqueue(queue, due, first, others)
    }

    /// Deletes the listed entries that are due, queues the others again, and counts the former.
    fn expire_listed(&mut self, queue: Queue, now: i64, page: &[u8]) -> Result<usize, WriteError> {
        let (mut deleted, mut offset) = (0, 0);
        for listing in listed(page) {
            let (due, key) = listing?;
            offset += LISTING_BYTES + key.len();
            if due > now {
                self.queue_page(queue, due, key, &page[offset..])?;
                break;
            }
            self.delete_expired(key);
            deleted += 1;
        }
        Ok(deleted)
    }

    /// As [`schedule_expiry`](Self::schedule_expiry), for one that [`dequeue`](Self::dequeue) may spare.
    pub fn expire_at(&mut self, queue: Queue, due: i64, target: &[u8]) -> Result<(), WriteError> {
        self.enqueue(queue, due, target, &[])
    }

    /// When the entry was last touched.
    pub fn lease(&mut self, target: &[u8]) -> Result<Option<i64>, StoreError> {
        self.get(&lease_key(target))?.map(encoding::number).transpose()
    }

    /// Has the entry expire `term` after it was last touched. It is queued once, not on each touch.
    pub fn renew(
        &mut self,
        queue: Queue,
        target: &[u8],
        time: i64,
        term: i64,
    ) -> Result<(), WriteError> {
        let (key, touched) = (lease_key(target), self.lease(target)?);
        if touched.is_none() {
            self.enqueue(queue, time + term, &key, &[])?;
        }
        self.put_own(&key, &time.max(touched.unwrap_or(0)).to_le_bytes())
    }

    /// `term` is that of the queue's leases. Without one they are no longer wanted.
    pub fn expire(
        &mut self,
        queue: Queue,
        now: i64,
        term: Option<i64>,
        limit: usize,
    ) -> Result<(), WriteError> {
        self.segments.expire(queue, now);
        let mut left = if queue == Queue::Expiry { self.drop_segments(now, limit)? } else { limit };
        while left > 0 && self.next_due(queue) <= now {
            for item in self.take_due(queue, now, left.div_ceil(PAGE_KEYS_MAX))? {
                left = left.saturating_sub(
                    1 + self.expire_listed(queue, now, encoding::payload(&item.value)?)?,
                );
                if let Some((target, term)) = item.order.strip_prefix(&[LEASES.space]).zip(term) {
                    let due = self.lease(target)?.unwrap_or(0) + term;
                    if due > now {
                        self.enqueue(queue, due, &item.order, &[])?;
                        continue;
                    }
                    if self.get(target)?.is_some() {
                        self.delete(target);
                    }
                }
                self.delete_expired(&item.order);
            }
        }
        Ok(())
    }

    pub fn changes_made(&self) -> usize {
        self.dirty.len() + self.packed.len()
    }
}
