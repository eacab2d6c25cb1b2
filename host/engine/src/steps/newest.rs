//! A table whose rows for one key come from several partitions. Within a partition the last row
//! stands, and among partitions the newest, in whatever order they arrive.

use crate::state::Queue;
use crate::state::stored::{self, MEMBER, ORIGIN, ROW};
use crate::{Failure, Row, State};
use wasmill_pipeline::Step;

/// How long in event time a delete keeps an older row from another partition out.
const DELETE_MILLIS: i64 = 7 * 24 * 3_600_000;

/// Whether this row, which the task of partition `sender` has sent to that of `own`, replaces the
/// one before it.
pub(crate) fn admit(
    state: &mut State,
    step: &Step,
    side: u8,
    [sender, own]: [u32; 2],
    row: Row,
) -> Result<bool, Failure> {
    // Such a delete follows the row that it finds, and says nothing of those that come after it.
    let is_untimed = row.value.is_none() && step.takes[usize::from(side)].has_untimed_deletes;
    let Some(key) = row.key else { return Ok(true) };
    let (row_key, key) = (key.bytes, stored::keyed(ORIGIN, side.into(), key.bytes, None));
    let origin = i64::from(row.input) << 32 | i64::from(sender);
    let mut time = if is_untimed { 0 } else { row.time };
    if let Some(known) = state.get(&key)? {
        let &[known_origin, known_time, is_deleted] = stored::payload(known)?.as_chunks().0 else {
            return Err(stored::unreadable().into());
        };
        let known_time = i64::from_le_bytes(known_time);
        if i64::from_le_bytes(known_origin) != origin && row.time < known_time {
            return Ok(false);
        }
        if is_deleted != [0; 8] {
            state.dequeue(Queue::Expiry, known_time + DELETE_MILLIS, &key)?;
        }
        if row.value.is_none() {
            time = time.max(known_time);
        }
    } else if sender != own && time_in_place(state, step, side, row_key)? > Some(row.time) {
        return Ok(false);
    }
    let entry = [origin, time, row.value.is_none().into()].map(i64::to_le_bytes);
    state.put_own(&key, entry.as_flattened())?;
    if row.value.is_none() {
        state.expire_at(Queue::Expiry, time + DELETE_MILLIS, &key)?;
    }
    Ok(true)
}

/// The time of a row that the step took from its own partition, before the table was repartitioned.
fn time_in_place(
    state: &mut State,
    step: &Step,
    side: u8,
    key: &[u8],
) -> Result<Option<i64>, Failure> {
    let stored_key = match step.join {
        Some(_) => stored::keyed(ROW, side.into(), key, None),
        None => [&stored::keyed(MEMBER, 0, key, None), key].concat(),
    };
    let row = state.get(&stored_key)?.map(|value| stored::unpack_row(key, value)).transpose()?;
    Ok(row.map(|row| row.time))
}
