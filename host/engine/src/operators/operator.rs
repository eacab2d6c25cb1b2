//! The seam between a task and what its nodes do.

use super::{Context, holding};
use crate::{Batch, Failure, Row, StoreError, stored};
use wasmill_pipeline::EdgeKind;
use wasmill_state::{Descriptor, Queue, Segmenting};

/// What one node does with its rows and with time. It has only its settings: all that changes is in
/// the [`Context`].
///
/// In each pass, the task hands it the gaps and then the rows of its input. Before any row, and after
/// the last, the task has it fire what its watermark has made due. Any call may fail part-way. The task
/// then rolls back all that the call did, and tries its rows in smaller parts.
pub(crate) trait Operator: Send + Sync {
    /// What it keeps in its node's store, besides cells and queues.
    fn state(&self) -> Vec<Descriptor> {
        Vec::new()
    }

    /// If its timed entries are windows, each of which is needed for the same time after its end.
    fn segmenting(&self) -> Option<Segmenting> {
        None
    }

    /// Takes rows until something falls due, and returns how many it took.
    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure>;

    /// Removes up to `limit` of the things that its watermark has made due. By default those are whole
    /// rows, in the queue of their side.
    fn take_due(&self, cx: &mut Context, limit: usize) -> Result<Batch, StoreError> {
        let now = cx.stream_time.now();
        let [left, right] = [0, 1].map(|side| cx.state.take_due(Queue::due(side), now, limit));
        let (left, right, mut rows) = (left?, right?, Vec::new());
        for (input, items) in [(1, &right), (0, &left)] {
            for item in items {
                let cause = cx.stream_time.cause();
                rows.push(Row { input, cause, ..stored::unpack_whole_row(&item.value)? });
            }
        }
        if !right.is_empty() {
            rows.sort_by_key(|row| row.time);
        }
        Ok(rows.into_iter().collect())
    }

    /// Fires all that [`take_due`](Self::take_due) has given. One that queues nothing is never called.
    fn on_watermark(&self, _: &mut Context, due: &Batch) -> Result<usize, Failure> {
        Ok(due.len())
    }

    /// Removes the first timer that the wall clock has made due.
    fn take_timer(&self, _: &mut Context) -> Result<Batch, StoreError> {
        Ok(Batch::default())
    }

    fn on_timer(&self, _: &mut Context, timer: &Batch) -> Result<usize, Failure> {
        Ok(timer.len())
    }

    /// Emits the results that it has put into the suppression buffer.
    fn on_commit(&self, _: &mut Context, suppressed: &Batch) -> Result<usize, Failure> {
        Ok(suppressed.len())
    }

    /// By default, a gap in a table goes on if the step gives a table. Nothing says which new keys a row
    /// had at the time, so the gap loses its own where they change.
    fn on_gap(&self, cx: &mut Context, gap: Row) -> Result<(), Failure> {
        let step = cx.step;
        if (step.takes[cx.side_of(gap)].kind, step.gives.kind) != (EdgeKind::Table, EdgeKind::Table)
        {
            return Ok(());
        }
        let gap = Row { key: gap.key.filter(|_| !step.rekeys()), input: 0, ..gap };
        (0..=step.outputs.len()).try_for_each(|branch| cx.out.push(branch as u8, gap))
    }

    /// Where its node is a sorter: queues a row until its round.
    fn hold(&self, cx: &mut Context, row: Row) -> Result<(), Failure> {
        holding::hold(cx, row).map(drop)
    }

    /// The lowest timestamp that it may still emit at this time. Nothing if it holds nothing back.
    fn output_time(&self, _now: i64) -> Option<i64> {
        None
    }

    /// How far its clock must move at the end of a file, so that all that it has open fires.
    fn end_time(&self, cx: &mut Context) -> Result<i64, StoreError> {
        let mut last_due = |side| cx.state.last_due(Queue::due(side));
        Ok(last_due(0)?.max(last_due(1)?).unwrap_or(-1))
    }

    /// Whether it emits only at its own clock's time. Later clocks may then pass it while it is quiet.
    fn emits_at_its_clock(&self) -> bool {
        false
    }
}
