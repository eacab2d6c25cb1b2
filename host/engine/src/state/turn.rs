//! With no transaction, a crash may leave any start of a commit's changes in a changelog. In this
//! order, a replay from any such start may repeat a record but loses none.

use super::stored::{MEMBER, OFFSET, QUEUE, REPLAYED, SWEEP, TIMELINE};
use super::{Change, Queue};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// Without its entry in a queue, a value would never close or expire.
    Enqueue,
    Put,
    /// A replay subtracts a member, so the accumulator must have it by then.
    PutMember,
    /// Before the clocks: what has been emitted or merged away must not come due again.
    DequeueDue,
    /// Before the deletions: a replay must find a closed window late, not start it afresh.
    Clocks,
    Delete,
    /// A sorter's rows too, so that a replay takes again those whose deletions are missing.
    DequeueExpiry,
    /// How far input or dead letters have been read, or values swept. It vouches for other stores too.
    Progress,
}

impl Turn {
    pub const BEFORE_PROGRESS: [Turn; 7] = [
        Turn::Enqueue,
        Turn::Put,
        Turn::PutMember,
        Turn::DequeueDue,
        Turn::Clocks,
        Turn::Delete,
        Turn::DequeueExpiry,
    ];

    #[inline]
    pub fn of(Change { key, value, .. }: Change) -> Turn {
        match (key, value) {
            ([OFFSET | SWEEP | REPLAYED, ..], _) => Turn::Progress,
            ([TIMELINE, ..], _) => Turn::Clocks,
            ([QUEUE, ..], Some(_)) => Turn::Enqueue,
            ([QUEUE, queue, ..], None) if *queue < Queue::Expiry as u8 => Turn::DequeueDue,
            ([QUEUE, ..], None) => Turn::DequeueExpiry,
            ([MEMBER, ..], Some(_)) => Turn::PutMember,
            (_, Some(_)) => Turn::Put,
            (_, None) => Turn::Delete,
        }
    }
}
