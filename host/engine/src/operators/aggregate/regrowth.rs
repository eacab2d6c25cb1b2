//! After a deploy has added or dropped a function over a table, each group is brought up to date when it next changes.
//! Its stored rows are folded again, and its [ranks](super::ranks) are those of the functions that it has now.

use super::ranks::{self, RANKS};
use crate::operators::Context;
use crate::operators::tables::entries::MEMBERS;
use crate::stored::{self, Accumulator};
use crate::{
    BATCH_ROWS_MAX, Batch, Cause, Failure, Layout, Plan, Row, StoreError, Window, add_slot,
};
use wasmill_formats::{Datum, excerpt};
use wasmill_sql::{StateId, generation_of};

/// All of a group is folded for one record, in one transaction.
const ROWS_MAX: usize = 1_000_000;

/// Call before the group of this row is given a slot.
pub(super) fn catch_up(cx: &mut Context, key: Datum, row: Row) -> Result<(), Failure> {
    let Some(latest) = cx.running.regrown.as_ref().map(|it| it.generations.latest) else {
        return Ok(());
    };
    // A stored row does not have the kind of its own key, which is that of the others.
    let (window, member_kind) = (row.window, row.member.unwrap_or(key).kind);
    let id = cx.state.load(stored::accumulator_key(&mut Vec::new(), key.bytes, window))?;
    let Some(stored) = cx.state.value(id).map(Accumulator::read).transpose()? else {
        return Ok(());
    };
    let generation = generation_of(stored.bytes).filter(|&it| it < latest);
    let (Some(generation), time) = (generation, stored.time) else { return Ok(()) };
    let Some(layout) = cx.running.regrown.clone() else { return Ok(()) };
    let mut bytes = Some(stored.bytes.to_vec());
    drop_ranks(cx, &layout, generation, (key, window))?;
    let mut from = MEMBERS.key(0, key.bytes, window);
    let (prefix_bytes, end, mut count) = (from.len(), stored::end_of(&from), 0);
    bytes.take_if(|_| layout.generations.has_grown_since(generation));
    let mut is_whole = bytes.is_some();
    loop {
        let page =
            if is_whole { Vec::new() } else { cx.state.scan(&from, &end, BATCH_ROWS_MAX)? };
        count += page.len();
        if count > ROWS_MAX {
            return Err(of_group(format!(
                "its group has over {ROWS_MAX} rows, too many to work out a new column for; roll the deploy back, \
                 and add a step with a source of its own"
            )));
        }
        let mut rows = Batch::default();
        for (own, value) in &page {
            let row = stored::unpack_row(key.bytes, value)?;
            let member = Datum { kind: member_kind, bytes: &own[prefix_bytes..] };
            let row = Row { member: Some(member), ..row };
            for rank in cx.running.ranks(Some(row)).map_err(|it| earlier_row(Some(row), &it))? {
                if layout.generations.birth_of(&rank.function) > generation {
                    cx.set_entry(
                        &ranks::key_of(&rank, key.bytes, row),
                        Some(&rank.accumulator),
                        row,
                    )?;
                }
            }
            rows.push(row);
        }
        bytes = Some(fold(cx, (key, window), bytes.as_deref(), &rows)?);
        is_whole = page.len() < BATCH_ROWS_MAX;
        match page.last().filter(|_| !is_whole) {
            Some((last, _)) => from = stored::after(last),
            None => break,
        }
    }
    let (bytes, state_version) = (&bytes.unwrap_or_default(), cx.running.access.state_version);
    let id = cx.state.load(stored::accumulator_key(&mut Vec::new(), key.bytes, window))?;
    Ok(Accumulator { key_kind: key.kind, time, bytes }.write(cx.state, id, state_version)?)
}

/// Every record of the group would fail so, even one that mends the stored row.
fn of_group(message: String) -> Failure {
    Failure::Record {
        row: None,
        cause: Cause { message, must_pause: true, ..Cause::default() }.into(),
    }
}

fn earlier_row(row: Option<Row>, reason: &str) -> Failure {
    let key = row.and_then(|it| it.member).map(|it| String::from_utf8_lossy(it.bytes));
    let name =
        key.map_or("a stored row".into(), |key| format!("the stored row `{}`", excerpt(&key)));
    of_group(format!(
        "{name} of its group does not fit the new columns: {reason}. Roll the deploy back, or deploy \
         a column that takes every row, as with TRY_CAST"
    ))
}

fn fold(
    cx: &mut Context,
    (key, window): (Datum, Option<Window>),
    so_far: Option<&[u8]>,
    rows: &Batch,
) -> Result<Vec<u8>, Failure> {
    let (mut plan, state_version) = (Plan::default(), cx.running.access.state_version);
    let so_far = so_far.map(|bytes| {
        [&Accumulator { key_kind: key.kind, time: 0, bytes }.preamble(state_version), bytes]
            .concat()
    });
    add_slot(&mut plan, key, window, so_far.as_deref())?;
    (0..rows.len()).for_each(|row| plan.push(Plan::FOLD, 0, row));
    plan.push(Plan::KEEP, 0, 0);
    let reply = cx.running.aggregate(rows, &plan, cx.state).map_err(|failure| match failure {
        Failure::Record { cause, row } => {
            earlier_row(row.and_then(|it| rows.rows().nth(it as usize)), &cause.message)
        }
        other => other,
    })?;
    Ok(reply.kept.get(0).ok_or(StoreError::Bug("no accumulator was kept"))?.bytes.to_vec())
}

/// Those of the functions that have gone since `generation`, even if they have come back.
fn drop_ranks(
    cx: &mut Context,
    layout: &Layout,
    generation: u32,
    (key, window): (Datum, Option<Window>),
) -> Result<(), Failure> {
    let prefix = RANKS.key(0, key.bytes, window);
    let (mut from, end) = (prefix.clone(), stored::end_of(&prefix));
    while let Some((first, _)) = cx.state.scan(&from, &end, 1)?.pop() {
        let function: &StateId =
            first[prefix.len()..].first_chunk().ok_or(StoreError::Unreadable)?;
        let own = [&prefix[..], function].concat();
        from = stored::end_of(&own);
        let lasts = layout.states().contains(function)
            && layout.generations.birth_of(function) <= generation;
        let mut next = own;
        while !lasts
            && let page @ [.., (last, _)] = &cx.state.scan(&next, &from, BATCH_ROWS_MAX)?[..]
        {
            for (entry, _) in page {
                cx.forget_entry(entry, Row { window, ..Row::default() })?;
            }
            next = stored::after(last);
        }
    }
    Ok(())
}
