//! Joins. The host finds the pairs, and the logic combines or drops them.

mod as_of;
mod foreign_key;
mod lookup;
mod pairs;
mod streams;
mod versions;

pub(super) use as_of::store_gap;
pub(super) use foreign_key::{answer, answer_more};
pub(super) use lookup::look_up_waiting;
pub(super) use streams::release_unmatched;

use super::Context;
use crate::state::stored;
use crate::{Batch, Failure, Row};
use pairs::Pairs;
use wasmill_pipeline::{Join, JoinKind, Step};

pub(super) fn apply(cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let Some(join) = cx.step.join else {
        return Err(super::other_op());
    };
    let mut pairs = Pairs::for_rows(rows);
    let mut taken = 0;
    for row in rows.rows() {
        if !cx.stream_time.admit(Some(row.cause), cx.state)
            || (join.kind == JoinKind::Streams && !streams::admit(cx, row))
        {
            break;
        }
        pairs.begin(taken);
        let outcome = match join.kind {
            JoinKind::Streams => streams::apply(cx, &mut pairs, join, row),
            JoinKind::StreamTable | JoinKind::StreamGlobal => {
                lookup::apply(cx, &mut pairs, join, row)
            }
            JoinKind::Tables => join_tables(cx, &mut pairs, join, row),
            JoinKind::ForeignKey => foreign_key::apply(cx, &mut pairs, join, row),
        };
        outcome.map_err(|failure| failure.or_at(taken))?;
        taken += 1;
    }
    pairs.flush(cx).map(|()| taken)
}

pub(super) fn output_time(step: &Step, join: Join, now: i64) -> Option<i64> {
    match (join.kind, step.window) {
        (JoinKind::Streams, Some(window)) => {
            let kept = (0..2).filter(|&side| join.keeps.keeps(side));
            Some(
                now - window.grace
                    - kept.map(|side| streams::reach(window, side)).max().unwrap_or(0),
            )
        }
        _ => join.grace.map(|grace| now - grace),
    }
}

/// An update on either side meets the other side's current row.
fn join_tables(cx: &mut Context, pairs: &mut Pairs, join: Join, row: Row) -> Result<(), Failure> {
    let (side, Some(key)) = (usize::from(row.input), row.key) else {
        return cx.keyless(row);
    };
    if !cx.is_current(side, key.bytes, row)? {
        return Ok(());
    }
    cx.observe(row);
    let is_needed = row.value.is_none() || cx.node.sorting.is_some();
    let replaced = if is_needed { cx.row(side, key.bytes, row)? } else { None };
    let replaced = replaced.as_deref().map(|old| stored::unpack_row(key.bytes, old)).transpose()?;
    let deletes_a_row = row.value.is_none() && replaced.is_some();
    cx.set_row(side, key.bytes, row)?;
    let other = cx.row(1 - side, key.bytes, row)?;
    let other = other.as_deref().map(|other| stored::unpack_row(key.bytes, other)).transpose()?;
    cx.note_if_overtaken(super::gaps::in_phase(row, replaced), other);
    let result = row.dated_with(other);
    let own = row.value.map(|_| row);
    match (own, other) {
        (Some(_), Some(_)) => pairs.add(cx, side, own, other, result),
        (None, Some(_)) if join.keeps.keeps(1 - side) => pairs.add(cx, side, None, other, result),
        (None, Some(_)) => pairs.retract(cx, result),
        (Some(_), None) if join.keeps.keeps(side) => pairs.add(cx, side, own, None, result),
        (None, None) if join.keeps.keeps(side) && deletes_a_row => pairs.retract(cx, result),
        (_, None) => Ok(()),
    }
}
