//! The queues that every store has. Each orders its entries by when they fall due.

use crate::StoreError;
use crate::descriptor::QUEUES;
use crate::encoding::take_framed;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// By event time. A join has one for each side. A process has its timers in the left one and its waiting
    /// records in the right one, and all else uses the left one.
    DueLeft,
    DueRight,
    /// By the wall clock.
    DueWall,
    /// By the node's event time.
    Expiry,
    /// By the newest timestamp on that side.
    ExpiryLeft,
    ExpiryRight,
    /// A sorter's rows, which go on in rounds.
    Held,
    /// Packs of windows, by the ends of their segments.
    WindowPacks,
}

pub(crate) const QUEUE_COUNT: usize = 8;
/// Beyond any timestamp plus durations. A clock must stay short of `i64::MAX`, when an empty queue is due.
pub const DUE_MAX: i64 = 1 << 62;

impl Queue {
    pub(crate) const ALL: [Queue; QUEUE_COUNT] = [
        Queue::DueLeft,
        Queue::DueRight,
        Queue::DueWall,
        Queue::Expiry,
        Queue::ExpiryLeft,
        Queue::ExpiryRight,
        Queue::Held,
        Queue::WindowPacks,
    ];

    #[inline]
    pub fn due(side: usize) -> Queue {
        [Queue::DueLeft, Queue::DueRight][side]
    }

    pub fn expiry(side: usize) -> Queue {
        [Queue::ExpiryLeft, Queue::ExpiryRight][side]
    }

    pub fn key(self, due: i64, order: &[u8]) -> Vec<u8> {
        [&[QUEUES.space, self as u8], &due.max(0).to_be_bytes()[..], order].concat()
    }

    /// What all of its keys begin with.
    pub fn prefix(self) -> [u8; 2] {
        [QUEUES.space, self as u8]
    }

    pub(crate) fn end(self) -> [u8; 2] {
        [QUEUES.space, self as u8 + 1]
    }
}

pub struct Item {
    pub due: i64,
    pub order: Vec<u8>,
    pub value: Vec<u8>,
}

/// The key of a queue's entry, in its parts.
pub struct Queued<'a> {
    pub queue: Queue,
    pub due: i64,
    pub order: &'a [u8],
}

impl<'a> Queued<'a> {
    /// Nothing for any other key.
    pub fn of(key: &'a [u8]) -> Option<Queued<'a>> {
        let (&queue, rest) = key.strip_prefix(&[QUEUES.space])?.split_first()?;
        let (due, order) = rest.split_first_chunk()?;
        let queue = *Queue::ALL.get(usize::from(queue))?;
        Some(Queued { queue, due: i64::from_be_bytes(*due), order })
    }

    pub(crate) fn is_expiry(&self) -> bool {
        matches!(self.queue, Queue::Expiry | Queue::ExpiryLeft | Queue::ExpiryRight)
    }
}

/// The entries that a page of an expiry queue lists, in the order in which they are due.
pub(crate) fn listed(mut rest: &[u8]) -> impl Iterator<Item = Result<(i64, &[u8]), StoreError>> {
    std::iter::from_fn(move || {
        let due = i64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        Some(take_framed(&mut rest).map(|key| (due, key)).ok_or(StoreError::Unreadable))
    })
}
