//! Gives rows the key that a step groups or looks up by. A row's own key goes along as its member.

use super::aggregate::combining;
use super::tables::entries::{GROUPS, TIMED_GROUP, read_group};
use super::{Context, Operator, tables};
use crate::{Batch, Failure, Row};
use wasmill_formats::{Datum, Format, Key};
use wasmill_pipeline::{EdgeKind, Op, Step};
use wasmill_state::Descriptor;

pub(super) struct Regroup;

impl Operator for Regroup {
    fn state(&self) -> Vec<Descriptor> {
        tables::STATE.to_vec()
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        if !combining::is_wanted(cx, rows) {
            return cx.each_row(rows, |cx, _, row| apply(cx, row));
        }
        let mut regrouped = Batch::with_room(rows.size());
        let taken = cx.each_row(rows, |cx, _, row| match group_of(cx.step, row)? {
            Some(key) => {
                regrouped.push(in_group(row, Some(key.datum())));
                Ok(())
            }
            None => cx.keyless(row),
        })?;
        combining::send(cx, &regrouped).map(|()| taken)
    }

    /// Nothing says which group the row had at the time. A foreign-key join's left side gets the gap itself.
    fn on_gap(&self, cx: &mut Context, gap: Row) -> Result<(), Failure> {
        match (cx.step.takes[cx.side_of(gap)].kind, cx.step.op()) {
            (EdgeKind::Table, Op::Aggregate) => cx.out.push(0, Row { key: None, input: 0, ..gap }),
            _ => Ok(()),
        }
    }
}

pub(super) fn group_of<'a>(step: &Step, row: Row<'a>) -> Result<Option<Key<'a>>, String> {
    let Some((path, value)) = step.group_by().zip(row.value) else { return Ok(None) };
    let group = path.find(value.as_str()?, step.keying)?;
    let meets_json = step.op() == Op::Join && step.takes[1].key_format == Some(Format::Json);
    Ok(if meets_json { group.map(Key::quoted) } else { group })
}

fn apply(cx: &mut Context, row: Row) -> Result<(), Failure> {
    let group = group_of(cx.step, row)?;
    let key = group.as_ref().map(Key::datum);
    match (cx.step.takes[0].kind, cx.step.op()) {
        (EdgeKind::Table, _) => move_row(cx, row, key),
        (_, Op::Join) => cx.out.push(0, Row { key, member: row.key, ..row }),
        _ if key.is_none() => ungrouped(cx, row),
        _ => cx.out.push(0, in_group(row, key)),
    }
}

/// Whatever the logic reads now, since the row may meet a later version.
#[inline]
fn in_group<'a>(row: Row<'a>, key: Option<Datum<'a>>) -> Row<'a> {
    Row { key, member: row.key, ..row }
}

/// A record that the aggregate would leave out anyway needs no group.
fn ungrouped(cx: &mut Context, row: Row) -> Result<(), Failure> {
    let is_wanted = row.value.is_none() || cx.running.admits(&Row { member: row.key, ..row })?;
    if is_wanted { cx.keyless(row) } else { Ok(()) }
}

/// A table's row that changes groups is first deleted from its old one.
fn move_row(cx: &mut Context, row: Row, group: Option<Datum>) -> Result<(), Failure> {
    let Some(member) = row.key else {
        return cx.keyless(row);
    };
    if !cx.is_current(0, member.bytes, row)? {
        return Ok(());
    }
    if group.is_none() && row.value.is_some() && cx.step.op() == Op::Aggregate {
        ungrouped(cx, row)?;
    }
    let stored_key = GROUPS.key(0, member.bytes, row.window);
    let before = cx.state.get_owned(&stored_key)?;
    let before = before.as_deref().map(read_group).transpose()?.map(|(group, _)| group);
    let row = Row { member: Some(member), ..row };
    let has_moved = before.map(|key| key.bytes) != group.map(|key| key.bytes);
    if has_moved && before.is_some() {
        cx.out.push(0, Row { key: before, value: None, ..row })?;
    }
    // Nothing else here would know the row's time, if an older one came from another partition.
    let is_timed = cx.node.takes_in_place[0];
    if is_timed && group.is_none() && row.value.is_some() {
        cx.note_delete(0, Row { value: None, ..row })?;
    }
    if has_moved || is_timed {
        let time = is_timed.then(|| [&[TIMED_GROUP], &row.time.to_le_bytes()[..]].concat());
        let payload =
            group.map(|key| [&time.unwrap_or_default()[..], &[key.kind as u8], key.bytes].concat());
        cx.set_entry(&stored_key, payload.as_deref(), row)?;
    }
    // A foreign-key join's left value stays where it is.
    let value = if cx.step.op() == Op::Join { Some(Datum::raw(&[])) } else { row.value };
    group.map_or(Ok(()), |_| cx.out.push(0, Row { key: group, value, ..row }))
}
