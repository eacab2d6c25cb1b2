//! `min`, `max` and `top` over a table. Their accumulators hold only the best rows, so the step keeps an index of all
//! of a group's rows by rank. When a row is taken off, the one that may move up is read from there and merged.

use crate::operators::Context;
use crate::{Failure, Row, StoreError, stored};
use wasmill_sql::Rank;
use wasmill_state::{Descriptor, Owner, Role, Shape};

/// Keyed by group. Then a rank's function, its order, and the row's own key. Value: its accumulator.
pub(super) const RANKS: Descriptor =
    Descriptor::new(b'e', Shape::Lists, Role::Index).of(Owner::Keyed);

pub(super) fn key_of(rank: &Rank, group: &[u8], row: Row) -> Vec<u8> {
    let member = row.member.map_or(group, |member| member.bytes);
    [&RANKS.key(0, group, row.window)[..], &rank.function, &rank.order, member].concat()
}

/// Returns the accumulators to merge after the change, or nothing if the `replaced` row had no rank.
pub(super) fn update(
    cx: &mut Context,
    group: &[u8],
    replaced: Option<Row>,
    row: Row,
) -> Result<Option<Vec<Vec<u8>>>, Failure> {
    let (old, new) = (cx.running.ranks(replaced)?, cx.running.ranks(Some(row))?);
    let prefix = |rank: &Rank| [&RANKS.key(0, group, row.window)[..], &rank.function].concat();
    for rank in &old {
        cx.forget_entry(&key_of(rank, group, row), row)?;
    }
    for rank in &new {
        cx.set_entry(&key_of(rank, group, row), Some(&rank.accumulator), row)?;
    }
    let (count, mut found, mut offers) = (cx.running.needs.best_rows, Vec::new(), Vec::new());
    for prefix in old.iter().map(prefix) {
        cx.state.scan_ids(&prefix, &stored::end_of(&prefix), count, &mut found)?;
        if let Some(&last) = found.get(count - 1) {
            offers.push(
                stored::payload(cx.state.value(last).ok_or(StoreError::Unreadable)?)?.to_vec(),
            );
        }
    }
    Ok((!old.is_empty()).then_some(offers))
}
