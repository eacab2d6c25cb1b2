//! When each row of a sorter's input is due.

use super::Context;
use crate::time::sorter;
use crate::{Failure, Row};
use wasmill_pipeline::{EdgeKind, Sorting};

/// Returns when the row is due, if that is later than its own time because it follows an update of the same row.
pub(super) fn hold(cx: &mut Context, row: Row) -> Result<Option<i64>, Failure> {
    let edge = cx.step.takes[cx.side_of(row)];
    let (due, input_time) = (sorter::due(row, cx.out.now), cx.stream_time.input_time());
    let sorter = &mut cx.stream_time.time.sorter;
    if cx.node.sorting == Some(Sorting::Stream) {
        return sorter.hold(cx.state, row, input_time.max(sorter.until)).map(|()| None);
    }
    // A versioned table's own rows go by their times alone.
    if edge.kind != EdgeKind::Table || (edge.history.is_some() && row.member.is_none()) {
        return sorter.hold(cx.state, row, due).map(|()| None);
    }
    let delayed_to = sorter.hold_update(cx.state, row, due)?;
    Ok((delayed_to > due).then_some(delayed_to))
}
