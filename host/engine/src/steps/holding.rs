//! When each row of a sorter's input is due.

use super::{Context, regroup};
use crate::state::Queue;
use crate::{Batch, Failure, Row, SorterProgress, sorter};
use wasmill_formats::Key;
use wasmill_pipeline::{EdgeKind, JoinKind, Sorting, Work};

pub(crate) fn hold(cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let inputs = sorter::Inputs::of(cx.step, cx.state)?;
    for (index, row) in rows.rows().enumerate() {
        let row = inputs.to_held(cx.step, row);
        hold_row(cx, row).map_err(|failure| failure.or_at(index))?;
    }
    cx.stream_time.first_held = cx.state.next_due(Queue::Held);
    Ok(rows.len())
}

fn hold_row(cx: &mut Context, row: Row) -> Result<(), Failure> {
    let edge = cx.step.takes[cx.side_of(row)];
    let (due, input_time) = (sorter::due(row, cx.out.now), cx.stream_time.input_time());
    let sorter = &mut cx.stream_time.time.sorter;
    if cx.node.sorting == Some(Sorting::Stream) {
        return sorter.hold(cx.state, row, input_time.max(sorter.until));
    }
    // A versioned table's own rows go by their times alone.
    if edge.kind != EdgeKind::Table || (edge.history.is_some() && row.member.is_none()) {
        return sorter.hold(cx.state, row, due);
    }
    let delayed_to = sorter.hold_update(cx.state, row, due)?;
    let is_left_row = matches!(cx.node.work, Work::Step(_))
        && cx.step.join.is_some_and(|join| join.kind == JoinKind::ForeignKey)
        && row.input == 0;
    if is_left_row && delayed_to > due {
        // Its answer has the row's own time, and would be discarded if it came first.
        let refers_to = regroup::group_of(cx.step, row).unwrap_or_default();
        if let Some(member) = refers_to.as_ref().map(Key::datum) {
            let answer = Row { input: 1, member: Some(member), writer: None, ..row };
            SorterProgress::delay(cx.state, answer, delayed_to)?;
        }
    }
    Ok(())
}
