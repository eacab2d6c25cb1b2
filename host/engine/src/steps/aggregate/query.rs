//! Reads an aggregate's committed results, outside any task.

use super::add_slot;
use crate::state::stored::{self, ACCUMULATOR, Accumulator, WINDOW};
use crate::{Batch, Committed, Failure, Plan, Running, State, Window};
use std::ops::RangeInclusive;
use wasmill_formats::{Datum, Format, Kind};
use wasmill_pipeline::{Op, Step};

/// Rows come in the order of their keys, then of their windows.
#[derive(Debug, Clone)]
pub struct Selection<'a> {
    pub key: Option<&'a [u8]>,
    pub window_starts: RangeInclusive<i64>,
    /// The `position` of the last row already seen.
    pub after: Option<&'a [u8]>,
    pub limit: usize,
}

impl Selection<'_> {
    pub fn first(limit: usize) -> Self {
        Selection { key: None, window_starts: 0..=i64::MAX, after: None, limit }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredRow {
    pub position: Vec<u8>,
    pub key: Vec<u8>,
    pub key_kind: Kind,
    pub window: Option<Window>,
    /// Checked JSON.
    pub value: Vec<u8>,
}

pub fn look_up(
    step: &Step,
    committed: &dyn Committed,
    selection: &Selection,
    running: &mut Running,
) -> Result<Vec<StoredRow>, Failure> {
    let (mut from, end) = match (selection.key, step.window) {
        _ if step.op != Op::Aggregate => return Ok(Vec::new()),
        (None, None) => (vec![ACCUMULATOR], stored::end_of(&[ACCUMULATOR])),
        (None, Some(_)) => (vec![WINDOW], stored::end_of(&[WINDOW])),
        (Some(key), None) => ([&[ACCUMULATOR], key].concat(), [&[ACCUMULATOR], key, &[0]].concat()),
        (Some(key), Some(_)) => {
            let prefix = stored::keyed(WINDOW, 0, key, None);
            (
                stored::with_number(&prefix, *selection.window_starts.start().max(&0)),
                stored::end_of(&prefix),
            )
        }
    };
    let successor = |position: &[u8]| [position, &[0]].concat();
    from = from.max(selection.after.map(successor).unwrap_or_default());
    let mut rows = Vec::new();
    while rows.len() < selection.limit && from < end {
        let page = committed.scan(&from, &end, selection.limit - rows.len())?;
        from = page.last().map_or(end.clone(), |(position, _)| successor(position));
        for (position, value) in page {
            let (key, window) = stored::split_accumulator_key(&position)?;
            if window.is_none_or(|window| selection.window_starts.contains(&window.start)) {
                let key_kind = Accumulator::read(&value)?.key_kind;
                let value =
                    result_of(Datum { kind: key_kind, bytes: &key }, window, &value, running)?;
                rows.push(StoredRow { position, key, key_kind, window, value });
            }
        }
    }
    Ok(rows)
}

/// One at a time: a page of large accumulators could break a limit that none breaks alone.
pub(crate) fn result_of(
    key: Datum,
    window: Option<Window>,
    value: &[u8],
    running: &mut Running,
) -> Result<Vec<u8>, Failure> {
    let mut plan = Plan::default();
    add_slot(&mut plan, key, window, Some(value))?;
    plan.push(Plan::RESULT, 0, 0);
    let reply = running.aggregate(&Batch::default(), &plan, &mut State::default())?;
    Ok(Format::Json.encode(reply.results.get(0).unwrap_or(Datum::json("null")))?.into_owned())
}
