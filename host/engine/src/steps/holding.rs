//! Rows that wait for their turn in time, in an aggregate or a join of tables that sorts its input.

use crate::state::Queue;
use crate::state::stored::{self, HELD};
use crate::steps::Context;
use crate::{Failure, Row};
use wasmill_formats::Datum;
use wasmill_pipeline::EdgeKind;

/// Has the row wait until the clock reaches it, unless its turn has come. The updates of a table's
/// row keep their order, whatever their times. The last byte of a queue entry's order is its input.
pub(super) fn hold(cx: &mut Context, key: Datum, row: Row) -> Result<bool, Failure> {
    let earlier = Earlier::load(cx, key, row)?;
    let own_due = if row.time <= cx.out.now { row.time } else { 0 };
    let due = earlier.as_ref().map_or(own_due, |earlier| earlier.due.max(own_due));
    if due <= cx.pace.now() && earlier.as_ref().is_none_or(|earlier| earlier.count == 0) {
        return Ok(false);
    }
    earlier.map_or(Ok(()), |it| Earlier { due, count: it.count + 1, ..it }.store(cx))?;
    let time = &mut cx.pace.time;
    (time.serial, time.all_closed_at) = (time.serial + 1, time.all_closed_at.max(due));
    let order = [&time.serial.to_be_bytes()[..], &[row.input]].concat();
    cx.state.enqueue(Queue::DueLeft, due, &order, &stored::pack_whole_row(row)).map(|()| true)
}

/// Notes that a row no longer waits.
pub(super) fn release(cx: &mut Context, key: Datum, row: Row) -> Result<(), Failure> {
    Earlier::load(cx, key, row)?
        .map_or(Ok(()), |it| Earlier { count: it.count - 1, ..it }.store(cx))
}

/// The updates of one row of a table that are waiting.
struct Earlier {
    stored_key: Vec<u8>,
    /// When the last is due.
    due: i64,
    count: i64,
}

impl Earlier {
    /// Nothing for a stream.
    fn load(cx: &mut Context, key: Datum, row: Row) -> Result<Option<Earlier>, Failure> {
        if cx.step.takes[0].kind != EdgeKind::Table {
            return Ok(None);
        }
        let side = if cx.step.join.is_some() { row.input.into() } else { 0 };
        let mut stored_key = stored::keyed(HELD, side, key.bytes, row.window);
        stored_key.extend_from_slice(row.member.unwrap_or(key).bytes);
        let [due, count] = match cx.state.get(&stored_key)?.map(stored::payload).transpose()? {
            Some(payload) => match payload.as_chunks() {
                (&[due, count], []) => [due, count].map(i64::from_le_bytes),
                _ => return Err(stored::unreadable().into()),
            },
            None => [0, 0],
        };
        Ok(Some(Earlier { stored_key, due, count }))
    }

    fn store(self, cx: &mut Context) -> Result<(), Failure> {
        if self.count <= 0 {
            cx.state.delete(&self.stored_key);
            return Ok(());
        }
        cx.state
            .put_own(&self.stored_key, [self.due, self.count].map(i64::to_le_bytes).as_flattened())
    }
}
