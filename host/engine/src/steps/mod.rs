//! What each kind of node does with a batch. Any of them may fail part-way: the task rolls back.
//!
//! A node takes rows until something falls due, and says how many it took. The task then has it
//! fire what is due, as rows of their own, before it goes on.

pub(crate) mod aggregate;
pub(crate) mod gaps;
mod holding;
mod join;
pub(crate) mod keys;
pub(crate) mod newest;
mod process;
mod recency;
mod regroup;
pub(crate) mod source;
mod tables;
mod transform;
pub(crate) mod trial;
mod unplaced;
pub(crate) mod writers;

pub(crate) use holding::hold;
pub(crate) use unplaced::Unplaced;

use crate::state::{Queue, stored};
use crate::task::{Emitter, Notices, StreamTime, SuppressionBuffer};
use crate::{Batch, Committed, Failure, Row, Running, State, StoreError};
use wasmill_pipeline::{JoinKind, Node, Op, Step, Work};

/// How far out of order a lookup, or an update that lookups must see, may be by default.
const HISTORY_MILLIS: i64 = 3_600_000;

/// What a step's node works with.
pub(crate) struct Context<'a> {
    pub step: &'a Step,
    pub node: &'a Node,
    pub running: &'a mut Running,
    pub state: &'a mut State,
    pub global: Option<&'a dyn Committed>,
    pub stream_time: StreamTime<'a>,
    /// The keys and windows whose results `emit = "commit"` holds back.
    pub suppressed: &'a mut SuppressionBuffer,
    pub notices: &'a mut Notices,
    pub unplaced: Unplaced,
    /// Those that the current call has found.
    pub gaps: Batch,
    pub out: Emitter<'a>,
}

/// Returns how many rows it took.
pub(crate) type Call = fn(&mut Context, &Batch) -> Result<usize, Failure>;

pub(crate) fn apply(cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let outcome = apply_work(cx, rows);
    match outcome {
        Ok(taken @ 1..) if !cx.gaps.is_empty() => cx.send_gaps(rows.row(taken - 1).cause)?,
        Err(_) => cx.gaps = Batch::default(),
        Ok(_) => {}
    }
    outcome
}

fn apply_work(cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    match (cx.node.work, cx.step.op) {
        (Work::Regroup(_), _) => cx.each_row(rows, |cx, _, row| regroup::apply(cx, row)),
        (Work::Forward(_), _) => cx.each_row(rows, |cx, _, row| cx.out.push(0, row)),
        (Work::Answer(_), _) => cx.each_row(rows, |cx, _, row| join::answer(cx, row)),
        (_, Op::Transform) => transform::apply(cx, rows),
        (_, Op::Aggregate) => aggregate::apply(cx, rows),
        (_, Op::Join) => join::apply(cx, rows),
        (_, Op::Process) => process::apply(cx, rows),
    }
}

/// Removes up to `limit` of the things that are due, and says what fires them.
pub(crate) fn take_due(cx: &mut Context, limit: usize) -> Result<(Batch, Call), StoreError> {
    if cx.step.op == Op::Process {
        return Ok((
            process::take_timer(cx, Queue::DueLeft, cx.stream_time.now())?,
            process::fire_event_timer,
        ));
    }
    let sides = [0, 1].map(|side| cx.state.take_due(Queue::due(side), cx.stream_time.now(), limit));
    let [left, right] = sides;
    let (left, right) = (left?, right?);
    let mut rows = Vec::new();
    for (input, items) in [(1, &right), (0, &left)] {
        for item in items {
            rows.push(Row {
                input,
                cause: cx.stream_time.cause(),
                ..stored::unpack_whole_row(&item.value)?
            });
        }
    }
    if !right.is_empty() {
        rows.sort_by_key(|row| row.time);
    }
    let fire: Call = match cx.step.join {
        Some(join) if join.kind == JoinKind::Streams => join::release_unmatched,
        Some(join) if join.kind == JoinKind::ForeignKey => join::answer_more,
        Some(_) => join::look_up_waiting,
        None => aggregate::release,
    };
    Ok((rows.into_iter().collect(), fire))
}

pub(crate) use process::{fire_wall_timer, take_timer};

/// The lowest timestamp that the step may still emit, for a step that emits what it held back.
pub(crate) fn output_time(step: &Step, now: i64) -> Option<i64> {
    match (step.join, step.window) {
        (Some(join), _) => join::output_time(step, join, now),
        (None, Some(window)) => Some(window.oldest_open(now)),
        (None, None) => (step.op == Op::Process).then_some(now),
    }
}

impl Context<'_> {
    /// Handles rows in order until something falls due, and returns how many.
    fn each_row<'r>(
        &mut self,
        rows: &'r Batch,
        mut handle: impl FnMut(&mut Self, usize, Row<'r>) -> Result<(), Failure>,
    ) -> Result<usize, Failure> {
        for (index, row) in rows.rows().enumerate() {
            if !self.stream_time.admit(Some(row.cause), self.state) {
                return Ok(index);
            }
            handle(self, index, row).map_err(|failure| failure.or_at(index))?;
        }
        Ok(rows.len())
    }

    /// Which of the step's `takes` the row is of.
    #[inline]
    pub(crate) fn side_of(&self, row: Row) -> usize {
        if self.step.join.is_some() { row.input.into() } else { 0 }
    }

    #[inline]
    fn observe(&mut self, row: Row) {
        if !row.is_untimed() {
            self.stream_time.observe(row.time);
        }
    }

    /// Counts a record that has no key or no value where one is needed.
    fn drop_row(&mut self) -> Result<(), Failure> {
        self.out.tally.dropped += 1;
        Ok(())
    }
}

fn other_op() -> Failure {
    StoreError("a step lacks a setting that its op needs; this is a bug in Wasmill".into()).into()
}
