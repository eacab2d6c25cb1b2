//! Folds a batch's rows of one key before they are repartitioned, where logic has declared that order does
//! not matter. The key's task then merges one accumulator in place of folding each row.

use super::windows::hop_starts;
use crate::combined::{self, Combined};
use crate::operators::Context;
use crate::{Batch, Dating, Failure, Plan, Reply, Row, Running, State, StoreError, add_slot};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use wasmill_formats::Datum;
use wasmill_pipeline::{EdgeKind, Emit, Node, Op, Placement, Step, Windowing};

/// A larger batch would take the logic much longer than any that its own task makes.
const BATCH_BYTES_MAX: usize = 4 << 20;
/// After a failure, this many rows go as they are.
const UNCOMBINED_ROWS: usize = 4096;
/// How many rows a pass may stand for, since all may have to be opened.
const OPENED_ROWS_MAX: usize = 8192;

/// Whether the step, on its own node, gives the same results from combined rows.
fn takes_combined(step: &Step, own: &Node, running: &Running) -> bool {
    let shape = step.window().map(|window| window.shape);
    running.may_combine()
        && step.op() == Op::Aggregate
        && step.emit() != Emit::Update
        && (step.inputs.len(), step.takes[0].kind) == (1, EdgeKind::Stream)
        && !matches!(shape, Some(Windowing::Sliding { .. } | Windowing::Session { .. }))
        && step.ttl().is_none()
        && step.tables.is_empty()
        && own.sorting.is_none()
}

/// Whether this node, which is before the step's own, should [`send`] its rows.
pub(crate) fn is_wanted(cx: &Context, rows: &Batch) -> bool {
    let own = || cx.out.topology.plan.locate(cx.node.work.step()?);
    rows.len() > 1
        && rows.bytes() <= BATCH_BYTES_MAX
        && !cx.node.exits.is_empty()
        && own().is_some_and(|(_, own)| takes_combined(cx.step, own, cx.running))
}

/// Rows of one key that follow each other, and are in the same windows.
struct Group {
    first: usize,
    last: usize,
    count: usize,
    bytes: usize,
    newest: i64,
    /// The times that are in those windows. Nothing if its row has to go alone.
    times: Option<RangeInclusive<i64>>,
}

/// Also returns the next row of each row's group.
fn group(cx: &Context, rows: &Batch) -> (Vec<Group>, Vec<usize>) {
    let shape = cx.step.window().map(|window| window.shape);
    let limits = cx.out.topology.limits_of(cx.node.exits[0].topic);
    let bytes_max = combined::BYTES_MAX.min(limits.record_bytes_max / 4);
    let (mut groups, mut next) = (Vec::<Group>::with_capacity(rows.len()), vec![0; rows.len()]);
    // The last group of each key, or of each key and window.
    let (mut latest, hasher) = (HashTable::with_capacity(rows.len()), RandomState::default());
    let windows = if matches!(shape, Some(Windowing::Input(_))) { &rows.windows[..] } else { &[] };
    let name = |row: usize| (rows.keys.get(row).map_or(&[][..], |key| key.bytes), windows.get(row));
    let hash =
        |row: usize| hasher.hash_one(name(row).0) ^ name(row).1.map_or(0, |it| hasher.hash_one(it));
    let mut placement = Placement::default();
    for (index, row) in rows.rows().enumerate() {
        let is_plain = row.dating == Dating::Event && row.key.is_some();
        let bytes = (is_plain && row.value.is_some()).then(|| combined::bytes_of(row));
        let is_its = |&(first, _): &(u32, u32)| name(first as usize) == name(index);
        let found = latest.entry(hash(index), is_its, |it| hash(it.0 as usize));
        let (_, number) = found.or_insert((index as u32, u32::MAX)).into_mut();
        let joins = |group: &&mut Group| {
            group.times.as_ref().is_some_and(|times| times.contains(&row.time))
                && bytes.is_some_and(|bytes| group.bytes + bytes <= bytes_max)
                && rows.windows.get(group.first) == rows.windows.get(index)
                && rows.keys.parts().2[group.first] == rows.keys.parts().2[index]
        };
        if let Some(group) = groups.get_mut(*number as usize).filter(joins) {
            next[group.last] = index;
            (group.last, group.count) = (index, group.count + 1);
            group.bytes += bytes.unwrap_or(0);
            group.newest = group.newest.max(row.time);
            continue;
        }
        *number = groups.len() as u32;
        let times = bytes.map(|_| alike_times(&shape, row.time, &mut placement));
        let bytes = bytes.unwrap_or(0);
        groups.push(Group { first: index, last: index, count: 1, bytes, newest: row.time, times });
    }
    (groups, next)
}

/// The times around this one at which no window starts or ends.
#[inline]
fn alike_times(shape: &Option<Windowing>, time: i64, last: &mut Placement) -> RangeInclusive<i64> {
    if let Some(Windowing::Calendar(calendar)) = shape {
        calendar.move_to(last, time);
        return last.times.start..=last.times.end - 1;
    }
    let Some(Windowing::Hopping { size, advance }) = *shape else { return 0..=i64::MAX };
    let (first, last) = hop_starts(time, size, advance).into_inner();
    last.max(if first > 0 { first - advance + size } else { 0 })
        ..=(last + advance).min(first + size) - 1
}

impl Group {
    fn members(&self, next: &[usize]) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.first), |&row| Some(next[row])).take(self.count)
    }
}

/// One accumulator for each group of several rows. Nothing if they are too few to pay, or if a row fails: its own
/// task will find out which.
fn fold(
    cx: &mut Context,
    rows: &Batch,
    (groups, next): (&[Group], &[usize]),
) -> Result<Option<Reply>, StoreError> {
    let left = cx.running.uncombined_rows;
    cx.running.uncombined_rows = left.saturating_sub(rows.len());
    if left > 0 || groups.len() * 4 > rows.len() * 3 {
        return Ok(None);
    }
    let mut plan = Plan::with_capacity(groups.len());
    for (slot, group) in groups.iter().filter(|group| group.count > 1).enumerate() {
        add_slot(&mut plan, rows.keys.get(group.first).unwrap_or(Datum::raw(&[])), None, None)?;
        group.members(next).for_each(|row| plan.push(Plan::FOLD, slot, row));
        plan.push(Plan::KEEP, slot, 0);
    }
    match cx.running.aggregate(rows, &plan, &mut State::default()) {
        Ok(reply) => Ok(Some(reply)),
        Err(Failure::Store(error)) => Err(error),
        Err(_) => {
            cx.running.uncombined_rows = UNCOMBINED_ROWS;
            Ok(None)
        }
    }
}

/// Each key's rows stay in their order.
pub(crate) fn send(cx: &mut Context, rows: &Batch) -> Result<(), Failure> {
    let (groups, next) = group(cx, rows);
    let Some(Reply { kept, .. }) = fold(cx, rows, (&groups, &next))? else {
        return rows.rows().try_for_each(|row| cx.out.push(0, row));
    };
    let (mut accumulators, mut value) = ((0..kept.len()).map(|slot| kept.get(slot)), Vec::new());
    for group in &groups {
        let accumulator = if group.count > 1 { accumulators.next().flatten() } else { None };
        let Some(accumulator) = accumulator.filter(|it| it.bytes.len() <= 2 * group.bytes) else {
            group.members(&next).try_for_each(|row| cx.out.push(0, rows.row(row)))?;
            continue;
        };
        let head = Combined {
            version: cx.running.version,
            count: group.count,
            accumulator: accumulator.bytes,
        };
        head.encode(&mut value, group.newest, group.members(&next).map(|row| rows.row(row)));
        let combined = Row {
            value: Some(Datum::raw(&value)),
            headers: rows.row(group.last).headers,
            time: group.newest,
            dating: Dating::Combined,
            member: None,
            ..rows.row(group.first)
        };
        cx.out.push(0, combined)?;
    }
    Ok(())
}

/// The cause before which a pass with these rows has to end.
pub(crate) fn first_cause_beyond(rows: &Batch) -> Option<u32> {
    let mut total = 0;
    let is_beyond = |row: &Row| {
        total += combined::count(*row);
        total > OPENED_ROWS_MAX
    };
    rows.has_any(Dating::Combined).then(|| Some(rows.rows().find(is_beyond)?.cause))?
}

/// Opens the combined rows, unless this node and this version of the logic can merge them.
pub(crate) fn admit<'a>(
    step: &Step,
    node: &Node,
    running: &Running,
    rows: Cow<'a, Batch>,
) -> Result<Cow<'a, Batch>, StoreError> {
    let is_ours =
        |row| Combined::of(row).is_ok_and(|it| it.is_none_or(|it| it.version == running.version));
    if !rows.has_any(Dating::Combined)
        || (takes_combined(step, node, running) && rows.rows().all(is_ours))
    {
        return Ok(rows);
    }
    let mut opened = Batch::default();
    for row in rows.rows() {
        combined::open(row)?.rows().for_each(|row| opened.push(row));
    }
    Ok(Cow::Owned(opened))
}
