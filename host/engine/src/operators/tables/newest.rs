//! A table whose rows for one key come from several partitions. Within a partition the last row
//! stands, and among partitions that of the one with the newest row, in whatever order they arrive.

use super::entries::{GROUPS, MEMBERS, read_group};
use super::writers;
use super::writers::Written;
use crate::stored::ROWS;
use crate::{Failure, Row, State, StoreError, stored};
use std::num::NonZeroU64;
use wasmill_pipeline::{Node, Op, PhysicalPlan, Step};
use wasmill_state::{Descriptor, Owner, Queue};

/// Keyed: a row that has been deleted while its table stayed in place. Value: when (i64).
pub(super) const GONE: Descriptor = Descriptor::values(b'i').of(Owner::Keyed);
/// Keyed: where a row came from, in a table with several partitions or inputs. Value: the input and
/// the partition as one number, the row's time, and when this entry expires or 0 (i64 each).
pub(super) const ORIGINS: Descriptor = Descriptor::values(b'n').of(Owner::Keyed);

/// How long in event time a delete keeps an older row from another partition out.
const DELETE_MILLIS: i64 = 7 * 24 * 3_600_000;
const IS_ORIGIN: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();

/// The input and the partition that a row has come from, which the task of `sender` has sent on.
pub(crate) fn origin(row: Row, sender: u32) -> NonZeroU64 {
    IS_ORIGIN
        | u64::from(row.input) << 32
        | u64::from(row.writer.map_or(sender, writers::partition_of))
}

/// Whether a row's writer is its [`origin`], with which it waits in a sorter to be admitted.
pub(crate) fn is_origin(writer: NonZeroU64) -> bool {
    writer.get() & IS_ORIGIN.get() != 0
}

/// A store partition.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub plan: &'a PhysicalPlan,
    pub store: Option<usize>,
    pub partition: u32,
}

impl Place<'_> {
    fn of_input(self, side: usize, key: &[u8]) -> u32 {
        let Place { plan, store, partition } = self;
        store.map_or(partition, |store| plan.partition_in_place(store, side, key, partition))
    }
}

/// Nothing if this row replaces the one before it. Else that one's time.
pub(crate) fn outdone_at(
    state: &mut State,
    step: &Step,
    side: usize,
    (origin, place): (NonZeroU64, Place),
    row: Row,
) -> Result<Option<i64>, Failure> {
    let Some(key) = row.key else { return Ok(None) };
    let (row_key, key) = (key.bytes, ORIGINS.key(side, key.bytes, None));
    let origin = (origin.get() ^ IS_ORIGIN.get()) as i64;
    // Such a delete follows the row that it finds, and says nothing of those that come after it.
    let mut time = if row.is_untimed() { 0 } else { row.time };
    if let Some(known) = state.get(&key)? {
        let &[known_origin, known_time, expires] = stored::payload(known)?.as_chunks().0 else {
            return Err(StoreError::Unreadable.into());
        };
        let [known_origin, known_time, expires] =
            [known_origin, known_time, expires].map(i64::from_le_bytes);
        if known_origin != origin && row.time < known_time {
            return Ok(Some(known_time));
        }
        if expires != 0 {
            state.dequeue(Queue::Expiry, expires, &key)?;
        }
        time = time.max(known_time);
    } else if let Some(newer) =
        time_in_place(state, step, side, row_key)?.filter(|&it| it > row.time)
        && origin as u32 != place.of_input(side, row_key)
    {
        return Ok(Some(newer));
    }
    let life =
        row.value.map_or(Some(DELETE_MILLIS), |_| step.ttl().map(|it| it.max(DELETE_MILLIS)));
    let expires = life.map(|life| time + life);
    state
        .put_own(&key, [origin, time, expires.unwrap_or(0)].map(i64::to_le_bytes).as_flattened())?;
    expires.map_or(Ok(()), |due| state.expire_at(Queue::Expiry, due, &key))?;
    Ok(None)
}

/// A table that stays in place may yet have to be repartitioned, for an older row in another
/// partition. So its deletes are kept too, until the side's `newest` one is far enough past them.
#[inline]
pub(crate) fn note_delete(
    state: &mut State,
    newest: &mut i64,
    (step, node): (&Step, &Node),
    side: usize,
    row: Row,
) -> Result<(), Failure> {
    let (true, None, Some(key)) = (node.takes_in_place[side], row.value, row.key) else {
        return Ok(());
    };
    let time = match row.is_untimed() {
        true => time_in_place(state, step, side, key.bytes)?,
        false => Some(row.time),
    };
    let Some(time) = time else { return Ok(()) };
    *newest = time.max(*newest);
    let id = state.load(&GONE.key(side, key.bytes, None))?;
    state.set(id, &[&stored::header(0), &time.to_le_bytes()])?;
    Ok(state.schedule_expiry(id, Queue::expiry(side), time + DELETE_MILLIS)?)
}

/// The time of a row or a delete that the step took from its own partition, before the table was
/// repartitioned.
fn time_in_place(
    state: &mut State,
    step: &Step,
    side: usize,
    key: &[u8],
) -> Result<Option<i64>, Failure> {
    let keyed = |descriptor: Descriptor| descriptor.key(side, key, None);
    let time_of_row = |value: &[u8]| stored::unpack_row(key, value).map(|row| row.time);
    let grouped = state.get(&keyed(GROUPS))?.map(read_group).transpose()?;
    let written = match (grouped.and_then(|(_, time)| time), step.op()) {
        (Some(time), _) => Some(time),
        (_, Op::Join) => state.get(&keyed(ROWS))?.map(time_of_row).transpose()?,
        (_, Op::Transform) => Written::load(state, key)?.time(),
        _ => state.get(&[&keyed(MEMBERS), key].concat())?.map(time_of_row).transpose()?,
    };
    let deleted = state.get(&keyed(GONE))?.map(stored::payload).transpose()?;
    Ok(written.or(deleted.and_then(<[u8]>::first_chunk).copied().map(i64::from_le_bytes)))
}
