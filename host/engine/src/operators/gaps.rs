//! A **gap** is a span of time for which a step's table is not known, because an update came after
//! the step had taken later ones. It travels to the lookups as a past row with a window, and
//! a stream record that falls into it is late. With no key, it holds for every row.

use super::Context;
use crate::{Dating, Failure, Row, Window};

/// From the row's time to `end`.
pub(crate) fn of(row: Row, end: i64) -> Row {
    let window = Some(Window { start: row.since(), end });
    Row { key: row.key, window, time: row.time, dating: Dating::Past, ..Row::default() }
}

/// An update that follows a later-stamped one of its own row holds only from that one's time.
pub(super) fn in_phase<'a>(row: Row<'a>, replaced: Option<Row>) -> Row<'a> {
    Row { time: replaced.map_or(row.time, |old| old.time.max(row.time)), ..row }
}

impl Context<'_> {
    /// For an update that a sorter takes after one from a later time. `row` has its result's key.
    pub(super) fn note_if_overtaken(&mut self, row: Row, by: Option<Row>) {
        let by = by.filter(|by| by.since() > row.since() && !row.is_untimed());
        let Some(by) = by.filter(|_| self.node.sorting.is_some()) else { return };
        self.count_overtaken(1);
        self.gaps.push(of(row, by.since()));
    }

    pub(crate) fn count_overtaken(&mut self, count: usize) {
        self.out.tally.partly_late += count as u64;
        self.notices.overtaken(&self.step.name);
    }

    /// Sends those that a call has found, after its results.
    pub(crate) fn send_gaps(&mut self, cause: u32) -> Result<(), Failure> {
        std::mem::take(&mut self.gaps)
            .rows()
            .try_for_each(|gap| self.out.push(0, Row { cause, ..gap }))
    }
}
