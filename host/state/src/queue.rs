//! The queues that every store has. Each orders its entries by when they fall due.

use crate::descriptor::QUEUES;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// By event time. A join has one for each side; all else uses the left one.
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

    pub(crate) fn end(self) -> [u8; 2] {
        [QUEUES.space, self as u8 + 1]
    }
}

pub struct Item {
    pub due: i64,
    pub order: Vec<u8>,
    pub value: Vec<u8>,
}
