//! With no transaction, a crash may leave any start of a commit's changes in a changelog. In this
//! order, a replay from any such start may repeat a record but loses none.

use super::stored::{MEMBER, OFFSET, QUEUE, REPLAYED, SWEEP, TIMELINE};
use super::{Change, Queue};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WritePhase {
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

impl WritePhase {
    pub const BEFORE_PROGRESS: [WritePhase; 7] = [
        WritePhase::Enqueue,
        WritePhase::Put,
        WritePhase::PutMember,
        WritePhase::DequeueDue,
        WritePhase::Clocks,
        WritePhase::Delete,
        WritePhase::DequeueExpiry,
    ];

    #[inline]
    pub fn of(Change { key, value, .. }: Change) -> WritePhase {
        match (key, value) {
            ([OFFSET | SWEEP | REPLAYED, ..], _) => WritePhase::Progress,
            ([TIMELINE, ..], _) => WritePhase::Clocks,
            ([QUEUE, ..], Some(_)) => WritePhase::Enqueue,
            ([QUEUE, queue, ..], None) if *queue < Queue::Expiry as u8 => WritePhase::DequeueDue,
            ([QUEUE, ..], None) => WritePhase::DequeueExpiry,
            ([MEMBER, ..], Some(_)) => WritePhase::PutMember,
            (_, Some(_)) => WritePhase::Put,
            (_, None) => WritePhase::Delete,
        }
    }
}
