//! Isolates the record that has made a call fail. Limits are per call, so only a call with one row can
//! blame that row; a larger one that fails is rolled back and tried in parts.

use super::blame::Halt;
use super::letters::Ticket;
use super::node_run::{Call, NodeRun};
use crate::combined;
use crate::operators::{Context, Operator, Unplaced};
use crate::{Batch, Cause, Dating, Failure, Record, Row};
use wasmill_pipeline::{EdgeKind, Work};

/// The size of calls for a while after a failure. All that a failed call did is done again.
const WARY_ROWS: usize = 24;

/// Each call of a pass leaves the values that it has replaced in the undo log. Past this, the pass is cut short.
const UNDO_BYTES_MAX: usize = 32 << 20;

/// Makes the call, and undoes it if it fails or is not to be kept.
fn attempt(
    operator: &dyn Operator,
    cx: &mut Context,
    rows: &Batch,
    call: Call,
    keeps: bool,
) -> Result<usize, Failure> {
    let marks = (cx.out.mark(), cx.state.mark(), cx.suppressed.len(), cx.stream_time.mark());
    let outcome = call(operator, cx, rows);
    if outcome.is_err() || !keeps {
        cx.out.roll_back(marks.0);
        cx.state.roll_back(marks.1);
        cx.suppressed.truncate(marks.2);
        cx.stream_time.roll_back(marks.3);
        cx.unplaced = Default::default();
    }
    outcome
}

/// Its offset is the row's cause.
pub(super) fn record_of(row: Row) -> Record {
    Record {
        offset: row.cause.into(),
        time: row.time,
        key: row.key.map(|key| key.bytes),
        value: row.value.map(|value| value.bytes),
        headers: row.headers,
        ..Record::default()
    }
}

impl NodeRun<'_> {
    /// Runs `call` over all the rows.
    pub(super) fn isolate_failures(
        &mut self,
        rows: &Batch,
        call: Call,
        is_input: bool,
    ) -> Result<(), Halt> {
        // Calls grow with the run of good rows, which keeps a run of bad ones linear.
        let (mut start, mut size) = (0, rows.len());
        // Rows before this one go one at a time.
        let mut singly_until = 0;
        // The row that the last failure named.
        let mut suspect: Option<usize> = None;
        // A failure drops the instance. One that has been in use may have leaked its memory.
        let mut is_fresh = false;
        while start < rows.len() {
            if is_input {
                let cause = rows.row(start).cause;
                if self.cx.state.undo_bytes() > UNDO_BYTES_MAX
                    && cause as usize > self.blame.causes.start
                {
                    return Err(Halt::Cut { end: cause as usize });
                }
                self.fire_before(Some(cause))?;
            }
            let end = match suspect {
                Some(row) if row >= start => row.max(start + 1),
                _ if start < singly_until => start + 1,
                _ => rows.len().min(start + size.min(WARY_ROWS.max(self.cx.running.good_rows / 8))),
            };
            let (part, may_blame) =
                (rows.part(start..end), end == start + 1 && (is_fresh || suspect == Some(start)));
            self.cx.running.record(may_blame);
            let failure = match attempt(self.operator, &mut self.cx, &part, call, true) {
                Ok(taken) => {
                    self.post_unplaced(is_input)?;
                    (start, size) = (start + taken, taken.saturating_mul(2).max(1));
                    is_fresh &= taken == 0;
                    self.cx.running.good_rows = self.cx.running.good_rows.saturating_add(taken);
                    continue;
                }
                Err(failure) => failure,
            };
            self.cx.running.good_rows = 0;
            let was_fresh = std::mem::replace(&mut is_fresh, true);
            let is_slow = matches!(failure, Failure::TimedOut(_));
            match self.blame.of_a_record(failure)? {
                _ if end == start + 1 && part.row(0).dating == Dating::Combined => {
                    self.isolate_failures(&combined::open(part.row(0))?, call, is_input)?;
                    start = end;
                }
                (row, cause) if may_blame && (was_fresh || row.is_some()) => {
                    self.timeouts += u32::from(is_slow);
                    self.fail_record(&part, call, *cause, is_input)?;
                    start = end;
                }
                (Some(row), _) if row < part.len() => (suspect, size) = (Some(start + row), 1),
                _ => (suspect, singly_until, size) = (None, end, 1),
            }
        }
        self.cx.running.record(false);
        Ok(())
    }

    fn fail_record(
        &mut self,
        only: &Batch,
        call: Call,
        cause: Cause,
        is_input: bool,
    ) -> Result<(), Halt> {
        let row = only.row(0);
        let record = record_of(row);
        let is_sound = cause.must_pause;
        let mut fault = self.blame.fault(&record, cause, self.cx.out.topology);
        let incident = self.cx.running.incident(&fault, self.cx.state)?;
        if let Work::Step(step) = self.blame.work {
            self.blame.failures.incidents.extend(incident.map(|incident| (step, incident)));
            fault.fails_probation = self.parent_handles(only, call)?;
        }
        // The worker can commit only between input records, and must not be held for ever.
        let is_stalling = self.timeouts > 1;
        if is_stalling {
            fault.cause += "; it has done so twice for one input record, so the task pauses";
        }
        let must_pause = is_sound || is_stalling || fault.fails_probation;
        let ticket = self.ticket(row).filter(|_| is_input);
        self.blame.settle(record, fault, ticket, must_pause, &mut self.cx.out)
    }

    fn ticket<'r>(&self, row: Row<'r>) -> Option<Ticket<'r>> {
        match self.blame.work {
            _ if self.cx.step.takes[usize::from(row.input).min(1)].kind != EdgeKind::Stream => None,
            Work::Step(_) => Some(Ticket::Step(row)),
            Work::Regroup(_) => Some(Ticket::Regroup(row)),
            _ => None,
        }
    }

    /// Makes dead letters of the rows that the last call could not place.
    fn post_unplaced(&mut self, is_input: bool) -> Result<(), Halt> {
        let Unplaced { rows, reasons } = std::mem::take(&mut self.cx.unplaced);
        for (row, reason) in rows.rows().zip(reasons) {
            let ticket = self.ticket(row).filter(|_| is_input);
            self.blame.set_aside(record_of(row), reason, ticket, &mut self.cx.out)?;
        }
        Ok(())
    }

    fn parent_handles(&mut self, only: &Batch, call: Call) -> Result<bool, Halt> {
        let cx = &mut self.cx;
        let Some(mut probation) =
            cx.running.probation.take_if(|probation| cx.out.now < probation.until)
        else {
            return Ok(false);
        };
        std::mem::swap(cx.running, &mut probation.parent);
        let outcome = attempt(self.operator, cx, only, call, false);
        std::mem::swap(cx.running, &mut probation.parent);
        cx.running.probation = Some(probation);
        match outcome {
            Err(Failure::Store(error)) => Err(error.into()),
            outcome => Ok(outcome.is_ok()),
        }
    }
}
