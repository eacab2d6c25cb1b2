//! Folds a batch's rows of one key before they are repartitioned, where logic has declared that order does
//! not matter. The key's task then merges one accumulator in place of folding each row.
//!
//! A combined row still carries the rows that it stands for. Its reader opens it if it runs another version,
//! if a window has closed, or if the merge fails. So a swap, a dead letter and a skip all deal in records, as ever.
//!
//! Its value is the logic's version, the number of rows, the accumulator, and then the rows. Each is how far it
//! is behind the newest, its value's kind, and its value and its headers. The kind 0 stands for the same value and headers as
//! the row before. Numbers are LEB128, and bytes follow their length.

use super::windows::hop_starts;
use crate::operators::Context;
use crate::stored::{push_number, take_bytes, take_number};
use crate::{Batch, Dating, Failure, Plan, Reply, Row, Running, State, StoreError, add_slot};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use wasmill_formats::{Datum, Kind, headers};
use wasmill_pipeline::{EdgeKind, Emit, Node, Op, Step, Windowing};

/// Of the rows in one combined row, once it is opened.
const GROUP_BYTES_MAX: usize = 64 << 10;
/// What a row counts for beside its value and headers.
const ROW_BYTES: usize = 16;
/// A larger batch would take the logic much longer than any that its own task makes.
const BATCH_BYTES_MAX: usize = 4 << 20;
/// After a failure, rows go as they are for this long.
const GOOD_ROWS_MIN: usize = 4096;
const SAME: u8 = 0;

/// Whether the step, on its own node, gives the same results from combined rows.
fn takes_combined(step: &Step, own: &Node, running: &Running) -> bool {
    let shape = step.window().map(|window| window.shape);
    running.may_combine()
        && step.op() == Op::Aggregate
        && step.emit() != Emit::Update
        && (step.inputs.len(), step.takes[0].kind) == (1, EdgeKind::Stream)
        && matches!(shape, None | Some(Windowing::Hopping { .. } | Windowing::Input(_)))
        && step.ttl().is_none()
        && own.sorting.is_none()
}

/// Whether this node, which is before the step's own, should [`send`] its rows.
pub(crate) fn is_wanted(cx: &Context, rows: &Batch) -> bool {
    let own = || cx.out.topology.plan.locate(cx.node.work.step()?);
    rows.len() > 1
        && rows.bytes() <= BATCH_BYTES_MAX
        && cx.running.good_rows >= GOOD_ROWS_MIN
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
    slice: Option<RangeInclusive<i64>>,
}

/// Also returns the next row of each row's group.
fn group(cx: &Context, rows: &Batch) -> (Vec<Group>, Vec<usize>) {
    let shape = cx.step.window().map(|window| window.shape);
    let limits = cx.out.topology.limits_of(cx.node.exits[0].topic);
    let bytes_max = GROUP_BYTES_MAX.min(limits.record_bytes_max / 4);
    let (mut groups, mut next) = (Vec::<Group>::with_capacity(rows.len()), vec![0; rows.len()]);
    // The last group of each key, or of each key and window.
    let (mut latest, hasher) = (HashTable::with_capacity(rows.len()), RandomState::default());
    let windows = if matches!(shape, Some(Windowing::Input(_))) { &rows.windows[..] } else { &[] };
    let name = |row: usize| (rows.keys.get(row).map_or(&[][..], |key| key.bytes), windows.get(row));
    let hash =
        |row: usize| hasher.hash_one(name(row).0) ^ name(row).1.map_or(0, |it| hasher.hash_one(it));
    for (index, row) in rows.rows().enumerate() {
        let is_plain = row.dating == Dating::Event && row.member.is_none() && row.key.is_some();
        let bytes = (row.value.filter(|_| is_plain))
            .map(|value| value.bytes.len() + row.headers.len() + ROW_BYTES);
        let is_its = |&(first, _): &(u32, u32)| name(first as usize) == name(index);
        let found = latest.entry(hash(index), is_its, |it| hash(it.0 as usize));
        let (_, number) = found.or_insert((index as u32, u32::MAX)).into_mut();
        let joins = |group: &&mut Group| {
            group.slice.as_ref().is_some_and(|slice| slice.contains(&row.time))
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
        let (slice, bytes) = (bytes.map(|_| slice_of(shape, row.time)), bytes.unwrap_or(0));
        groups.push(Group { first: index, last: index, count: 1, bytes, newest: row.time, slice });
    }
    (groups, next)
}

/// The times around this one at which no window starts or ends.
#[inline]
fn slice_of(shape: Option<Windowing>, time: i64) -> RangeInclusive<i64> {
    let Some(Windowing::Hopping { size, advance }) = shape else { return 0..=i64::MAX };
    let (first, last) = hop_starts(time, size, advance).into_inner();
    last.max(if first > 0 { first - advance + size } else { 0 })
        ..=(last + advance).min(first + size) - 1
}

impl Group {
    fn members(&self, next: &[usize]) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.first), |&row| Some(next[row])).take(self.count)
    }

    fn encode(
        &self,
        out: &mut Vec<u8>,
        rows: &Batch,
        next: &[usize],
        (version, accumulator): (u32, &[u8]),
    ) {
        out.clear();
        for number in [version.into(), self.count as u64, accumulator.len() as u64] {
            push_number(out, number);
        }
        out.extend_from_slice(accumulator);
        let mut before = None;
        for index in self.members(next) {
            push_number(out, (self.newest - rows.times[index]) as u64);
            let parts = [rows.values.get(index), rows.headers.get(index)];
            if before.replace(parts) == Some(parts) {
                out.push(SAME);
                continue;
            }
            out.push(Kind::code_of(parts[0]));
            for part in parts.map(|part| part.map_or(&[][..], |it| it.bytes)) {
                push_number(out, part.len() as u64);
                out.extend_from_slice(part);
            }
        }
    }
}

/// One accumulator for each group of several rows. Nothing if they are too few to pay, or if a row fails: its own
/// task will find out which.
fn fold(
    cx: &mut Context,
    rows: &Batch,
    (groups, next): (&[Group], &[usize]),
) -> Result<Option<Reply>, StoreError> {
    if groups.len() * 4 > rows.len() * 3 {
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
            cx.running.good_rows = 0;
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
        group.encode(&mut value, rows, &next, (cx.running.version, accumulator.bytes));
        let combined = Row {
            value: Some(Datum::raw(&value)),
            headers: rows.row(group.last).headers,
            time: group.newest,
            dating: Dating::Combined,
            ..rows.row(group.first)
        };
        cx.out.push(0, combined)?;
    }
    Ok(())
}

pub(super) struct Combined<'a> {
    version: u64,
    count: usize,
    pub accumulator: &'a [u8],
    rows: &'a [u8],
}

impl<'a> Combined<'a> {
    /// Nothing for any other row.
    #[inline]
    pub fn of(row: Row<'a>) -> Result<Option<Combined<'a>>, StoreError> {
        let read = || {
            let mut rest = row.value?.bytes;
            let (version, count) = (take_number(&mut rest)?, take_number(&mut rest)? as u16);
            let accumulator = take_bytes(&mut rest)?;
            Some(Combined { version, count: count.into(), accumulator, rows: rest })
        };
        (row.dating == Dating::Combined).then(|| read().ok_or(StoreError::Unreadable)).transpose()
    }
}

/// The rows that a row stands for.
pub(crate) fn open(row: Row) -> Result<Batch, StoreError> {
    let Some(Combined { count, mut rows, .. }) = Combined::of(row)? else {
        return Ok([row].into_iter().collect());
    };
    let (mut own, mut bytes) = (Row { value: None, dating: Dating::Event, ..row }, 0);
    let take_row = |_| {
        own.time = row.time.checked_sub_unsigned(take_number(&mut rows)?).filter(|&it| it >= 0)?;
        if let Some(kind) = Kind::from_code(*rows.split_off_first()?) {
            own.value = Some(Datum { kind, bytes: take_bytes(&mut rows)? });
            own.headers = take_bytes(&mut rows).filter(|it| headers::is_well_formed(it))?;
        }
        bytes += own.value?.bytes.len() + own.headers.len() + ROW_BYTES;
        (bytes <= GROUP_BYTES_MAX).then_some(own)
    };
    (0..count).map(take_row).collect::<Option<_>>().ok_or(StoreError::Unreadable)
}

/// Opens the combined rows that this node and this version of the logic cannot merge.
pub(crate) fn admit<'a>(
    step: &Step,
    node: &Node,
    running: &Running,
    rows: Cow<'a, Batch>,
) -> Result<Cow<'a, Batch>, StoreError> {
    let is_ours = |row| {
        Combined::of(row)
            .is_ok_and(|it| it.is_none_or(|it| it.version == u64::from(running.version)))
    };
    if !rows.has_any(Dating::Combined)
        || (takes_combined(step, node, running) && rows.rows().all(is_ours))
    {
        return Ok(rows);
    }
    let mut opened = Batch::default();
    for row in rows.rows() {
        open(row)?.rows().for_each(|row| opened.push(row));
    }
    Ok(Cow::Owned(opened))
}

/// How many rows these stand for.
pub(crate) fn count(rows: &Batch) -> usize {
    let count = |row| Combined::of(row).ok().flatten().map_or(1, |it| it.count);
    if rows.has_any(Dating::Combined) { rows.rows().map(count).sum() } else { rows.len() }
}
