//! One node's part of a pass: its rows, and what falls due between them.

use super::fault::{Blame, Halt};
use super::pace::{Advance, Timeline, next_due};
use super::pass::Feed;
use crate::clock::{EdgeClock, Tick};
use crate::state::Queue;
use crate::steps::{self, Context};
use crate::{BATCH_ROWS_MAX, Batch};
use wasmill_pipeline::{Emit, Op, Sorting, Work};

pub(super) struct NodeRun<'a> {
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
    ) -> Result<(Timeline, Vec<Tick>), Halt> {
        if !gaps.is_empty() {
            self.narrowing(gaps, steps::gaps::pass_on, false)?;
        }
        if let Feed::Owed { node, rows } = self.blame.feed
            && node == index
        {
            self.narrowing(
                &rows.part(self.blame.causes.clone()),
                steps::aggregate::release,
                false,
            )?;
        }
        match self.cx.node.sorting.filter(|_| is_for_sorter) {
            None => self.narrowing(rows, steps::apply, true)?,
            Some(Sorting::ByTime) => self.narrowing(rows, steps::hold, true)?,
            Some(Sorting::Stream) => {
                let [stream, table] =
                    [0, 1].map(|side| rows.rows().filter(|it| it.input == side).collect());
                self.narrowing(&stream, steps::hold, true)?;
                self.narrowing(&table, steps::apply, true)?;
            }
        }
        self.fire_before(None)?;
        if let Feed::Time { finishes, .. } = self.blame.feed {
            let finishes = finishes.is_some_and(|step| self.cx.node.work == Work::Step(step));
            let end = if finishes { self.end_of_all_open()? } else { -1 };
            // Also where the clock does not move, since the output's may have been held back.
            self.cx.pace.advance_to(end);
            self.fire_before(None)?;
            self.fire_wall_timers()?;
        }
        let ticks = self.output_ticks(is_releasing);
        Ok((self.cx.pace.time, ticks))
    }

    fn end_of_all_open(&mut self) -> Result<i64, Halt> {
        let mut last_due = |side| self.cx.state.last_due(Queue::due(side));
        match self.cx.step.op {
            Op::Aggregate => Ok(self.cx.pace.time.all_closed_at),
            _ => Ok(last_due(0)?.max(last_due(1)?).unwrap_or(-1)),
        }
    }

    /// Follows the input's clock up to the row with this cause, firing what falls due on the way.
    pub(super) fn fire_before(&mut self, cause: Option<u32>) -> Result<(), Halt> {
        while !self.cx.pace.admit(cause, self.cx.state) {
            let limit = BATCH_ROWS_MAX.min(self.cx.pace.firings_left());
            let (due, fire) = steps::take_due(&mut self.cx, limit)?;
            self.narrowing(&due, fire, false)?;
            self.cx.pace.spend_firings(due.len());
            let end = self.cx.pace.cause() as usize + 1;
            if self.cx.pace.firings_left() == 0
                && self.cx.pace.has_due(self.cx.state)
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
            let timer = steps::take_timer(&mut self.cx, Queue::DueWall, wall)?;
            self.narrowing(&timer, steps::fire_wall_timer, false)?;
        }
        Ok(())
    }

    /// A step's output clock never passes the lowest timestamp that it may still emit.
    fn output_ticks(&mut self, is_releasing: bool) -> Vec<Tick> {
        let Context { pace, state, owed, step, node, .. } = &mut self.cx;
        let is_step = matches!(node.work, Work::Step(_));
        let mut advances = pace.advances.take().unwrap_or_default();
        if is_step && step.emit == Emit::Commit && (is_releasing || !owed.is_empty()) {
            advances.clear();
        }
        if pace.has_due(state) {
            advances.retain(|advance| advance.cause != pace.cause());
        }
        // What it holds would be late if later clocks passed it. Only a written `quiet` allows that,
        // and only for what waits for this partition's next record. A timer emits at that record's time.
        let may_be_passed = node.patience.is_written || step.op == Op::Process;
        let holds =
            (!node.is_self_timed || self.may_idle || !may_be_passed) && next_due(state) < i64::MAX;
        let mut ticks = Vec::new();
        for of_one_cause in advances.chunk_by(|a, b| a.cause == b.cause) {
            let Advance { cause, now, stamped, input } = of_one_cause[of_one_cause.len() - 1];
            let time = match steps::output_time(step, now).filter(|_| is_step).unwrap_or(input.time)
            {
                time if !is_step || !step.retimes => time,
                time if input.idle => time.max(stamped),
                // Its siblings' records may come first, as they do in its input.
                time if !node.is_self_timed => time.min(stamped),
                _ => stamped,
            };
            if pace.time.out.follow(EdgeClock { time, quiet: input.quiet && !holds, ..input }) {
                ticks.push(Tick { cause, clock: pace.time.out });
            }
        }
        ticks
    }
}
