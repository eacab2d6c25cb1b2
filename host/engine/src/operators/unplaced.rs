//! Records that are sound but have no place in a step's results: late ones, and those with no key.
//! None of them vanishes, and none pauses the task.

use super::Context;
use crate::{Failure, Row};
use wasmill_pipeline::{OnError, OnLate, duration_text};

/// How far a record came too late.
#[derive(Clone, Copy)]
pub(crate) enum Lateness {
    /// By this much, for the step's `grace`.
    Grace(i64),
    /// This far behind the newest, which is more than the table keeps versions for.
    History(i64),
    /// It falls into a [gap](super::gaps) of the table.
    Gap,
}

impl Context<'_> {
    /// For a record that is in none of the results.
    pub(super) fn late(&mut self, row: Row, lateness: Lateness) -> Result<(), Failure> {
        self.out.tally.late += 1;
        let remedy = match lateness {
            Lateness::Grace(by) => {
                let needed = self.step.grace() + by;
                self.notices.late(&self.step.name, needed);
                format!("grace = \"{}\" would have kept it", duration_text(needed))
            }
            Lateness::History(needed) => {
                let place = if self.step.takes[1].is_derived { "this join" } else { "the table's source" };
                format!("history = \"{}\" on {place} would have kept it", duration_text(needed))
            }
            Lateness::Gap => "its row's value at that time is not known, since an update for then came after \
                 later ones had been taken. A `quiet` on the table's sources that outlasts the pauses in \
                 their load would have kept it"
                .into(),
        };
        if let Some(branch) = self.step.late_branch().filter(|&it| self.out.is_read(it)) {
            // A record that a join's `on` has moved gets its own key back.
            let is_moved =
                self.step.is_table_join() && self.step.group_by().is_some() && row.input == 0;
            let key = if is_moved { row.member } else { row.key };
            return self.out.push(branch, Row { key, input: 0, member: None, ..row });
        }
        if self.step.operation.on_late() == Some(OnLate::DeadLetter) {
            self.set_aside(row, format!("it is late; {remedy}"));
        }
        Ok(())
    }

    /// For a record that is in some results, and came this much too late for others.
    pub(super) fn partly_late(&mut self, by: i64) {
        self.out.tally.partly_late += 1;
        self.notices.partly_late(&self.step.name, self.step.grace() + by);
    }

    /// For a record that an aggregate or a table needs a key for. A tombstone has nothing to lose.
    pub(super) fn keyless(&mut self, row: Row) -> Result<(), Failure> {
        if row.value.is_some() && self.step.on_error != OnError::Skip {
            let reason = match self.step.group_by() {
                Some(_) if self.step.join().is_none() => {
                    "it has no key: its `group_by` is null or absent"
                }
                _ => {
                    "it has no key; to take one from the value, set the source's `key` or the step's `group_by`"
                }
            };
            self.set_aside(row, reason.into());
        }
        self.drop_row()
    }

    fn set_aside(&mut self, row: Row, reason: String) {
        self.unplaced.rows.push(row);
        self.unplaced.reasons.push(reason);
    }
}
