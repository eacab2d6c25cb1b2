//! Passes a step's input to a repartition topic as it is.

use super::aggregate::combining;
use super::{Context, Operator};
use crate::{Batch, Failure, Row};

pub(super) struct Forward;

impl Operator for Forward {
    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        if !combining::is_wanted(cx, rows) {
            return cx.each_row(rows, |cx, _, row| cx.out.push(0, row));
        }
        let taken = cx.each_row(rows, |_, _, _| Ok(()))?;
        combining::send(cx, &rows.part(0..taken)).map(|()| taken)
    }

    fn on_gap(&self, cx: &mut Context, gap: Row) -> Result<(), Failure> {
        cx.out.push(0, gap)
    }
}
