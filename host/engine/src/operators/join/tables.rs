//! The table-table join.

use super::pairs::Pairs;
use crate::operators::{Context, Operator, gaps, tables};
use crate::{Batch, Failure, Row, stored};
use wasmill_pipeline::JoinType;
use wasmill_state::Descriptor;

pub(super) struct TableJoin {
    pub keeps: JoinType,
}

impl Operator for TableJoin {
    fn state(&self) -> Vec<Descriptor> {
        tables::STATE.to_vec()
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        Pairs::find(cx, rows, |cx, pairs, row| join_tables(cx, pairs, self.keeps, row))
    }
}

/// An update on either side meets the other side's current row.
fn join_tables(
    cx: &mut Context,
    pairs: &mut Pairs,
    keeps: JoinType,
    row: Row,
) -> Result<(), Failure> {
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
    cx.note_if_overtaken(gaps::in_phase(row, replaced), other);
    let result = row.dated_with(other);
    let own = row.value.map(|_| row);
    match (own, other) {
        (Some(_), Some(_)) => pairs.add(cx, side, own, other, result),
        (None, Some(_)) if keeps.keeps(1 - side) => pairs.add(cx, side, None, other, result),
        (None, Some(_)) => pairs.retract(cx, result),
        (Some(_), None) if keeps.keeps(side) => pairs.add(cx, side, own, None, result),
        (None, None) if keeps.keeps(side) && deletes_a_row => pairs.retract(cx, result),
        (_, None) => Ok(()),
    }
}
