//! Passes a step's input to a repartition topic as it is.

use super::{Context, Operator};
use crate::{Batch, Failure, Row};

pub(super) struct Forward;

impl Operator for Forward {
    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        cx.each_row(rows, |cx, _, row| cx.out.push(0, row))
    }

    fn on_gap(&self, cx: &mut Context, gap: Row) -> Result<(), Failure> {
        cx.out.push(0, gap)
    }
}
