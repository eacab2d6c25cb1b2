//! Reads the committed results that an operator has declared.

use super::selection::{Page, Selection, StoredRow};
use crate::stored::Accumulator;
use crate::{Batch, Committed, Failure, Plan, Running, State, Window, add_slot, stored};
use std::ops::RangeInclusive;
use wasmill_formats::{Datum, Format};
use wasmill_state::Schema;

/// How a store's windows are searched.
#[derive(Debug, Clone, Copy)]
pub struct Search {
    /// That of all its windows, if they have one.
    pub window_size: Option<i64>,
    /// How many entries may be read and not returned.
    pub passed_max: usize,
}

impl Search {
    pub const THOROUGH: Search = Search { window_size: None, passed_max: usize::MAX };

    /// The first position at which the next wanted window may be, given one that is not.
    fn skip(&self, position: &[u8], window: Window, starts: &RangeInclusive<i64>) -> Vec<u8> {
        let key = &position[..position.len() - size_of::<Window>()];
        let first_end = starts.start().saturating_add(self.window_size.unwrap_or(0));
        match self.window_size {
            _ if window.end < first_end => stored::with_number(key, first_end),
            Some(_) => stored::end_of(key),
            None => stored::after(position),
        }
    }
}

pub fn look_up(
    schema: &Schema,
    committed: &dyn Committed,
    (selection, search): (&Selection, Search),
    running: &mut Running,
) -> Result<Page, Failure> {
    /// A seek costs about as much as reading this many entries.
    const PAGE_ROWS_MIN: usize = 16;
    let Some(results) = schema.results() else { return Ok(Page::default()) };
    let (mut from, end) = selection.result_bounds(results);
    from = from.max(selection.after.as_deref().map(stored::after).unwrap_or_default());
    let (mut rows, mut passed, mut wanted) = (Vec::new(), 0, PAGE_ROWS_MIN);
    while rows.len() < selection.limit && from < end {
        let page = committed.scan(&from, &end, wanted.min(selection.limit))?;
        let (Some((last, _)), before) = (page.last(), rows.len()) else { break };
        for (position, value) in &page {
            let (key, window) = results.split_key(position)?;
            match window.filter(|window| !selection.window_starts.contains(&window.start)) {
                Some(window) => from = search.skip(position, window, &selection.window_starts),
                None if rows.len() == selection.limit => break,
                None => {
                    let key_kind = Accumulator::read(value)?.key_kind;
                    let value =
                        result_of(Datum { kind: key_kind, bytes: &key }, window, value, running)?;
                    let (position, key) = (position.clone(), key.into_owned());
                    from = stored::after(&position);
                    let details = Default::default();
                    rows.push(StoredRow { position, key, key_kind, window, value, details });
                }
            }
        }
        let found = rows.len() - before;
        wanted = found.saturating_mul(2).max(PAGE_ROWS_MIN);
        if found < page.len() {
            passed += page.len().max(PAGE_ROWS_MIN) - found;
        }
        if passed > search.passed_max && rows.len() < selection.limit {
            return Ok(Page { rows, stopped_at: Some(last.clone()) });
        }
    }
    Ok(Page { rows, stopped_at: None })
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
