//! A step with free use of state and timers.
//!
//! If it is `ordered`, its clock runs behind its input's by the grace. Records then wait in a queue
//! beside the timers, and both are handed over by their times, with the records of one time first.

use super::unplaced::Lateness;
use super::{Context, Operator, transform};
use crate::time::sorter::Inputs;
use crate::{Batch, Domain, Failure, Row, StoreError, Times, stored};
use wasmill_formats::{Datum, Format};
use wasmill_state::Queue;

const TIMERS: Queue = Queue::DueLeft;
/// In the order of a serial number, and then the place of its input among [`Inputs`]. Value: a whole row.
pub(crate) const WAITING: Queue = Queue::DueRight;
/// Marks what has fallen due as a timer. No step has so many inputs.
const TIMER_INPUT: u8 = u8::MAX;

/// Records that have been left waiting go on even after an edit has taken `ordered` away.
pub(super) struct Process {
    pub is_ordered: bool,
}

impl Operator for Process {
    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        if self.is_ordered {
            let inputs = Inputs::of(cx.step, cx.state)?;
            return cx.each_row(rows, |cx, _, row| hold(cx, &inputs, row));
        }
        // A dry run gives each row's clock, up to the first timer that is already set.
        let mark = cx.stream_time.mark();
        let mut clocks = Vec::new();
        cx.each_row(rows, |cx, _, row| {
            cx.observe(row);
            clocks.push(row.key.map_or(cx.stream_time.now(), |key| cx.time_for(key.bytes)));
            Ok(())
        })?;
        cx.stream_time.roll_back(mark);
        let rows = rows.part(0..clocks.len());
        let times = Times { clocks: &clocks, wall: cx.out.now };
        let (emitted, taken) = cx.running.process(&rows, times, cx.state)?;
        transform::deliver(cx, &rows.part(0..taken), &emitted).map(|()| taken)
    }

    /// One at a time, since each may set or cancel a timer that comes before the next.
    fn take_due(&self, cx: &mut Context, _: usize) -> Result<Batch, StoreError> {
        let (now, first_row) = (cx.stream_time.now(), cx.state.next_due(WAITING));
        match cx.state.next_due(TIMERS) {
            first_timer if first_timer < first_row => {
                // What was due first may have been cancelled.
                take_timer(cx, TIMERS, now.min(first_row - 1), self.is_ordered)
            }
            first_timer => take_waiting(cx, now.min(first_timer)),
        }
    }

    fn on_watermark(&self, cx: &mut Context, due: &Batch) -> Result<usize, Failure> {
        if due.inputs == [TIMER_INPUT] {
            return fire(cx, due, Domain::Event, TIMERS);
        }
        let times = Times { clocks: &due.times, wall: cx.out.now };
        let (emitted, taken) = cx.running.process(due, times, cx.state)?;
        transform::deliver(cx, due, &emitted).map(|()| taken)
    }

    fn take_timer(&self, cx: &mut Context) -> Result<Batch, StoreError> {
        take_timer(cx, Queue::DueWall, cx.out.now, false)
    }

    fn on_timer(&self, cx: &mut Context, timer: &Batch) -> Result<usize, Failure> {
        fire(cx, timer, Domain::Wall, Queue::DueWall)
    }

    fn output_time(&self, now: i64) -> Option<i64> {
        Some(now)
    }

    /// The waiting records go first, since they may set further timers.
    fn end_time(&self, cx: &mut Context) -> Result<i64, StoreError> {
        let last_row = cx.state.last_due(WAITING)?;
        Ok(if last_row.is_some() { last_row } else { cx.state.last_due(TIMERS)? }.unwrap_or(-1))
    }

    fn emits_at_its_clock(&self) -> bool {
        !self.is_ordered
    }
}

fn hold(cx: &mut Context, inputs: &Inputs, row: Row) -> Result<(), Failure> {
    let now = row.key.map_or(cx.stream_time.now(), |key| cx.time_for(key.bytes));
    // A delete with no event time follows all that has come before it.
    let due = if row.is_untimed() { cx.stream_time.time.newest[0].max(now + 1) } else { row.time };
    if due <= now {
        return cx.late(row, Lateness::Grace(now + 1 - due));
    }
    cx.observe(row);
    let time = &mut cx.stream_time.time;
    (time.serial, time.newest[0]) = (time.serial + 1, time.newest[0].max(due));
    let order = [&time.serial.to_be_bytes()[..], &[inputs.to_held(cx.step, row).input]].concat();
    Ok(cx.state.enqueue(WAITING, due, &order, &stored::pack_whole_row(Row { time: due, ..row }))?)
}

fn take_waiting(cx: &mut Context, until: i64) -> Result<Batch, StoreError> {
    let Some(item) = cx.state.take_due(WAITING, until, 1)?.pop() else {
        return Ok(Batch::default());
    };
    let input = *item.order.last().ok_or(StoreError::Unreadable)?;
    let row =
        Row { input, cause: cx.stream_time.cause(), ..stored::unpack_whole_row(&item.value)? };
    cx.stream_time.time.seen = item.due;
    Ok([Inputs::of(cx.step, cx.state)?.to_step(cx.step, row)].into_iter().collect())
}

/// Its value is the time that it was set for. `in_order`, that is also the time at which it fires,
/// unless the step has been handed a later one.
fn take_timer(
    cx: &mut Context,
    queue: Queue,
    until: i64,
    in_order: bool,
) -> Result<Batch, StoreError> {
    let Some(item) = cx.state.take_due(queue, until, 1)?.pop() else { return Ok(Batch::default()) };
    let formats = cx.step.takes[0].key_format.into_iter().chain([Format::Text]);
    let key = formats.into_iter().find_map(|format| format.decode(&item.order).ok());
    let (at, time) = (item.due.to_string(), &mut cx.stream_time.time);
    let time = match queue {
        Queue::DueWall => until,
        _ if in_order => {
            time.seen = item.due.max(time.seen).max(time.out.time);
            time.seen
        }
        _ => time.now,
    };
    let timer = Row {
        key: Some(key.unwrap_or(Datum::raw(&item.order))),
        value: Some(Datum::json(&at)),
        time,
        input: TIMER_INPUT,
        cause: cx.stream_time.cause(),
        ..Row::default()
    };
    Ok([timer].into_iter().collect())
}

fn fire(cx: &mut Context, timer: &Batch, domain: Domain, queue: Queue) -> Result<usize, Failure> {
    let timer: &Batch = &timer.rows().map(|row| Row { input: 0, ..row }).collect();
    let at = timer.values.get(0).and_then(|at| at.as_str().ok()?.parse().ok()).unwrap_or(0);
    let clocks = [if domain == Domain::Event { timer.times[0] } else { cx.stream_time.now() }];
    let times = Times { clocks: &clocks, wall: cx.out.now };
    let emitted = cx.running.fire(timer, domain, at, times, cx.state)?;
    if cx.state.has_queued(queue, at, timer.keys.get(0).map_or(&[], |key| key.bytes))? {
        return Err(format!("the timer for {at} set itself again, or one for an earlier time, so it could fire for ever").into());
    }
    cx.stream_time.time.fired_at = cx.stream_time.now();
    transform::deliver(cx, timer, &emitted).map(|()| 1)
}
