//! One node's part of a pass: its rows, and what falls due between them.

use super::blame::{Blame, Halt};
use super::feed::Feed;
use crate::operators::{Context, Operator};
use crate::time::sorter;
use crate::time::stream_time::{Advance, Timeline, next_due};
use crate::watermark::{Watermark, WatermarkUpdate};
use crate::{BATCH_ROWS_MAX, Batch, Failure};
use wasmill_pipeline::{Emit, Sorting, Work};
use wasmill_state::Queue;

/// One of an operator's handlers. It returns how many rows it took.
pub(super) type Call = fn(&dyn Operator, &mut Context, &Batch) -> Result<usize, Failure>;

pub(super) struct NodeRun<'a> {
    pub operator: &'a dyn Operator,
    pub cx: Context<'a>,
    pub blame: Blame<'a>,
    pub may_idle: bool,
    /// How many rows have failed by running past the time limit.
    pub timeouts: u32,
}

impl NodeRun<'_> {
    /// Returns the node's time afterwards, and how the clock on its output moved.
    pub fn run(
        mut self,
        index: usize,
        rows: &Batch,
        gaps: &Batch,
        is_releasing: bool,
        is_for_sorter: bool,
    ) -> Result<(Timeline, Vec<WatermarkUpdate>), Halt> {
        if !gaps.is_empty() {
            self.isolate_failures(gaps, take_gaps, false)?;
        }
        if let Feed::Suppressed { node, rows } = self.blame.feed
            && node == index
        {
            self.isolate_failures(
                &rows.part(self.blame.causes.clone()),
                |it, cx, rows| it.on_commit(cx, rows),
                false,
            )?;
        }
        match self.cx.node.sorting.filter(|_| is_for_sorter) {
            None => self.isolate_failures(rows, take_rows, true)?,
            Some(Sorting::ByAnswer)
                if !self.cx.step.awaits_service()
                    && self.cx.state.next_due(Queue::Held) == i64::MAX =>
            {
                self.isolate_failures(rows, take_rows, true)?
            }
            Some(Sorting::ByTime | Sorting::ByAnswer) => {
                self.isolate_failures(rows, hold_rows, true)?
            }
            Some(Sorting::Stream) => {
                let [stream, table] =
                    [0, 1].map(|side| rows.rows().filter(|it| it.input == side).collect());
                self.isolate_failures(&stream, hold_rows, true)?;
                self.isolate_failures(&table, take_rows, true)?;
            }
        }
        self.fire_before(None)?;
        if let Feed::Time { finishes, .. } = self.blame.feed {
            let finishes = finishes.is_some_and(|step| self.cx.node.work == Work::Step(step));
            let end = if finishes { self.operator.end_time(&mut self.cx)? } else { -1 };
            // Also where the clock does not move, since the output's may have been held back.
            self.cx.stream_time.advance_to(end);
            self.fire_before(None)?;
            self.fire_wall_timers()?;
        }
        let updates = self.output_updates(is_releasing);
        Ok((self.cx.stream_time.time, updates))
    }

    /// Follows the input's clock up to the row with this cause, firing what falls due on the way.
    pub(super) fn fire_before(&mut self, cause: Option<u32>) -> Result<(), Halt> {
        while !self.cx.stream_time.admit(cause, self.cx.state) {
            let limit = BATCH_ROWS_MAX.min(self.cx.stream_time.firings_left());
            let due = self.operator.take_due(&mut self.cx, limit)?;
            self.isolate_failures(&due, |it, cx, due| it.on_watermark(cx, due), false)?;
            self.cx.stream_time.spend_firings(due.len());
            let end = self.cx.stream_time.cause() as usize + 1;
            if self.cx.stream_time.firings_left() == 0
                && self.cx.stream_time.has_due(self.cx.state)
                && end < self.blame.causes.end
            {
                return Err(Halt::Cut { end });
            }
        }
        Ok(())
    }

    fn fire_wall_timers(&mut self) -> Result<(), Halt> {
        let wall = self.cx.out.now;
        for _ in 0..BATCH_ROWS_MAX {
            if self.cx.state.next_due(Queue::DueWall) > wall {
                break;
            }
            let timer = self.operator.take_timer(&mut self.cx)?;
            self.isolate_failures(&timer, |it, cx, timer| it.on_timer(cx, timer), false)?;
        }
        Ok(())
    }

    /// A step's output clock never passes the lowest timestamp that it may still emit.
    fn output_updates(&mut self, is_releasing: bool) -> Vec<WatermarkUpdate> {
        let Context { stream_time, state, suppressed, step, node, .. } = &mut self.cx;
        let is_step = matches!(node.work, Work::Step(_));
        let mut advances = stream_time.advances.take().unwrap_or_default();
        if is_step && step.emit() == Emit::Commit && (is_releasing || !suppressed.is_empty()) {
            advances.clear();
        }
        if stream_time.has_due(state) {
            advances.retain(|advance| advance.cause != stream_time.cause());
        }
        // What it holds would be late if later clocks passed it. Only a written `quiet` allows that,
        // and only for what waits for this partition's next record. A timer emits at that record's time.
        let may_be_passed = node.patience.is_written || self.operator.emits_at_its_clock();
        let holds =
            (!node.is_self_timed || self.may_idle || !may_be_passed) && next_due(state) < i64::MAX;
        let mut updates = Vec::new();
        for of_one_cause in advances.chunk_by(|a, b| a.cause == b.cause) {
            let Advance { cause, mut now, stamped, mut input } =
                of_one_cause[of_one_cause.len() - 1];
            // A stray's results would be behind a clock that had passed the floor.
            if !node.patience.delays_results {
                [now, input.time] = [now, input.time].map(|time| stream_time.time.floored(time));
            }
            let time = match self.operator.output_time(now).unwrap_or(input.time) {
                time if !is_step || !step.retimes() => time,
                time if input.idle => time.max(stamped),
                // Its siblings' records may come first, as they do in its input.
                time if !node.is_self_timed => time.min(stamped),
                _ => stamped,
            };
            if stream_time.time.out.follow(Watermark {
                time,
                quiet: input.quiet && !holds,
                ..input
            }) {
                updates.push(WatermarkUpdate { cause, clock: stream_time.time.out });
            }
        }
        updates
    }
}

/// The gaps that the call finds follow its results.
fn take_rows(operator: &dyn Operator, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let outcome = operator.on_batch(cx, rows);
    match outcome {
        Ok(taken @ 1..) if !cx.gaps.is_empty() => cx.send_gaps(rows.row(taken - 1).cause)?,
        Err(_) => cx.gaps = Batch::default(),
        Ok(_) => {}
    }
    outcome
}

fn take_gaps(operator: &dyn Operator, cx: &mut Context, gaps: &Batch) -> Result<usize, Failure> {
    gaps.rows().try_for_each(|gap| operator.on_gap(cx, gap)).map(|()| gaps.len())
}

fn hold_rows(operator: &dyn Operator, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let inputs = sorter::Inputs::of(cx.step, cx.state)?;
    for (index, row) in rows.rows().enumerate() {
        operator.hold(cx, inputs.to_held(cx.step, row)).map_err(|failure| failure.or_at(index))?;
    }
    cx.stream_time.first_held = cx.state.next_due(Queue::Held);
    Ok(rows.len())
}
