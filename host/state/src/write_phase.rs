//! With no transaction, a crash may leave any start of a commit's changes in a changelog. In this
//! order, a replay from any such start may repeat a record but loses none.

use crate::window_pack::Label;
use crate::{Change, Queue, Role, Schema, Shape};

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
    pub fn of(schema: &Schema, Change { key, value, .. }: Change) -> WritePhase {
        let (shape, role) =
            schema.descriptor_of(key).map(|it| (it.shape, it.role)).unwrap_or_default();
        match (shape, role, value) {
            (_, Role::Progress, _) => WritePhase::Progress,
            (_, Role::Clocks, _) => WritePhase::Clocks,
            (Shape::Queues, _, Some(_)) => match Label::of(key).map(|label| label.has_deletions) {
                None => WritePhase::Enqueue,
                Some(false) => WritePhase::Put,
                Some(true) => WritePhase::Delete,
            },
            (Shape::Queues, _, None) if key.get(1) < Some(&(Queue::Expiry as u8)) => {
                WritePhase::DequeueDue
            }
            (Shape::Queues, _, None) => WritePhase::DequeueExpiry,
            (_, Role::Members, Some(_)) => WritePhase::PutMember,
            (_, Role::Index, None) | (.., Some(_)) => WritePhase::Put,
            (.., None) => WritePhase::Delete,
        }
    }
}
