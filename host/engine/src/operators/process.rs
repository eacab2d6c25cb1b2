//! A step with free use of state and timers.

use super::{Context, Operator, transform};
use crate::{Batch, Domain, Failure, Row, StoreError, Times};
use wasmill_formats::{Datum, Format};
use wasmill_state::Queue;

pub(super) struct Process;

impl Operator for Process {
    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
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

    fn take_due(&self, cx: &mut Context, _: usize) -> Result<Batch, StoreError> {
        take_timer(cx, Queue::DueLeft, cx.stream_time.now())
    }

    fn on_watermark(&self, cx: &mut Context, timer: &Batch) -> Result<usize, Failure> {
        fire(cx, timer, Domain::Event, Queue::DueLeft)
    }

    fn take_timer(&self, cx: &mut Context) -> Result<Batch, StoreError> {
        take_timer(cx, Queue::DueWall, cx.out.now)
    }

    fn on_timer(&self, cx: &mut Context, timer: &Batch) -> Result<usize, Failure> {
        fire(cx, timer, Domain::Wall, Queue::DueWall)
    }

    fn output_time(&self, now: i64) -> Option<i64> {
        Some(now)
    }

    fn emits_at_its_clock(&self) -> bool {
        true
    }
}

/// One at a time, since each may set or cancel the next. Its value is the time it was set for.
fn take_timer(cx: &mut Context, queue: Queue, now: i64) -> Result<Batch, StoreError> {
    let mut timer = Batch::default();
    for item in cx.state.take_due(queue, now, 1)? {
        let formats = cx.step.takes[0].key_format.into_iter().chain([Format::Text]);
        let key = formats.into_iter().find_map(|format| format.decode(&item.order).ok());
        let (key, at) = (Some(key.unwrap_or(Datum::raw(&item.order))), item.due.to_string());
        timer.push(Row {
            key,
            value: Some(Datum::json(&at)),
            time: now,
            cause: cx.stream_time.cause(),
            ..Row::default()
        });
    }
    Ok(timer)
}

fn fire(cx: &mut Context, timer: &Batch, domain: Domain, queue: Queue) -> Result<usize, Failure> {
    let at = timer.values.get(0).and_then(|at| at.as_str().ok()?.parse().ok()).unwrap_or(0);
    let (clocks, wall) = ([cx.stream_time.now()], cx.out.now);
    let emitted = cx.running.fire(timer, domain, at, Times { clocks: &clocks, wall }, cx.state)?;
    if cx.state.has_queued(queue, at, timer.keys.get(0).map_or(&[], |key| key.bytes))? {
        return Err(format!("the timer for {at} set itself again, or one for an earlier time, so it could fire for ever").into());
    }
    cx.stream_time.time.fired_at = cx.stream_time.now();
    transform::deliver(cx, timer, &emitted).map(|()| 1)
}
