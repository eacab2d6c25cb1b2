//! What an operator works with during one pass.

use crate::output::{Emitter, Notices, SuppressionBuffer};
use crate::time::former::FormerClocks;
use crate::time::stream_time::StreamTime;
use crate::{Batch, Column, Committed, Failure, Row, Running, State};
use wasmill_pipeline::{Answer, Node, Step};

/// How far out of order a lookup, or an update that lookups must see, may be by default.
pub(super) const HISTORY_MILLIS: i64 = 3_600_000;

const PREFETCHED_ROWS_MIN: usize = 8;

pub(crate) struct Context<'a> {
    pub step: &'a Step,
    pub node: &'a Node,
    pub running: &'a mut Running,
    pub state: &'a mut State,
    pub global: Option<&'a dyn Committed>,
    /// By cause, while a lookup's rows go on.
    pub answers: &'a [Answer],
    pub stream_time: StreamTime<'a>,
    pub former: FormerClocks,
    /// The keys and windows whose results `emit = "commit"` holds back.
    pub suppressed: &'a mut SuppressionBuffer,
    pub notices: &'a mut Notices,
    pub unplaced: Unplaced,
    /// Those that the current call has found.
    pub gaps: Batch,
    pub out: Emitter<'a>,
}

/// What one call leaves for the dead-letter topic.
#[derive(Default)]
pub(crate) struct Unplaced {
    pub rows: Batch,
    pub reasons: Vec<String>,
}

impl Context<'_> {
    /// Handles rows in order until something falls due, and returns how many.
    pub(super) fn each_row<'r>(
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

    /// Has the state get ready for the entries that these rows will need. `keys` adds those of one row.
    #[inline]
    pub(super) fn prefetch(
        &mut self,
        rows: &Batch,
        mut keys: impl FnMut(usize, &[u8], &mut Column),
    ) -> Result<(), Failure> {
        if rows.len() < PREFETCHED_ROWS_MIN || !self.state.wants_prefetch() {
            return Ok(());
        }
        let mut all = Column::with_capacity(rows.len() * 2);
        for index in 0..rows.len() {
            rows.keys.get(index).into_iter().for_each(|key| keys(index, key.bytes, &mut all));
        }
        let all: Vec<_> = (0..all.len()).filter_map(|index| Some(all.get(index)?.bytes)).collect();
        Ok(self.state.prefetch(&all)?)
    }

    /// The time by which a record with this key is late. It is the node's own, unless the key's state has lately moved.
    #[inline]
    pub(super) fn time_for(&self, key: &[u8]) -> i64 {
        let now = self.stream_time.now();
        if self.former.is_empty() { now } else { now.max(self.former.time_of(key)) }
    }

    /// Which of the step's `takes` the row is of.
    #[inline]
    pub(crate) fn side_of(&self, row: Row) -> usize {
        if self.step.join().is_some() { row.input.into() } else { 0 }
    }

    #[inline]
    pub(super) fn observe(&mut self, row: Row) {
        if !row.is_untimed() {
            self.stream_time.observe(row.time);
        }
    }

    /// Counts a record that has no key or no value where one is needed.
    pub(super) fn drop_row(&mut self) -> Result<(), Failure> {
        self.out.tally.dropped += 1;
        Ok(())
    }
}
