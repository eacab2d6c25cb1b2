//! A table whose rows for one key come from several partitions. Within a partition the last row
//! stands, and among partitions the newest, in whatever order they arrive.

use crate::state::Queue;
use crate::state::stored::{self, ORIGIN};
use crate::{Failure, Row, State};

/// How long in event time a delete keeps an older row from another partition out.
const DELETE_MILLIS: i64 = 7 * 24 * 3_600_000;

/// Whether this row, which the task of partition `sender` has sent, replaces the one before it.
pub(crate) fn admit(state: &mut State, side: u8, sender: u32, row: Row) -> Result<bool, Failure> {
    let Some(key) = row.key else { return Ok(true) };
    let key = stored::keyed(ORIGIN, side.into(), key.bytes, None);
    let origin = i64::from(row.input) << 32 | i64::from(sender);
    let mut time = row.time;
    if let Some(known) = state.get(&key)? {
        let &[known_origin, known_time, is_deleted] = stored::payload(known)?.as_chunks().0 else {
            return Err(stored::unreadable().into());
        };
        let known_time = i64::from_le_bytes(known_time);
        if i64::from_le_bytes(known_origin) != origin && time < known_time {
            return Ok(false);
        }
        if is_deleted != [0; 8] {
            state.dequeue(Queue::Expiry, known_time + DELETE_MILLIS, &key)?;
        }
        if row.value.is_none() {
            time = time.max(known_time);
        }
    }
    let entry = [origin, time, row.value.is_none().into()].map(i64::to_le_bytes);
    state.put_own(&key, entry.as_flattened())?;
    if row.value.is_none() {
        state.expire_at(Queue::Expiry, time + DELETE_MILLIS, &key)?;
    }
    Ok(true)
}
