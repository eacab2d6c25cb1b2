//! Which windows a record goes into, and in what order their results come: as in Kafka Streams.

use super::folding::Folding;
use crate::operators::Context;
use crate::operators::unplaced::Lateness;
use crate::{Dating, Failure, Row, Window};
use std::ops::RangeInclusive;
use wasmill_pipeline::{Emit, Placement, WindowSpec};

#[inline]
fn is_open(now: i64, spec: WindowSpec, window: Window) -> bool {
    spec.closes_at(window.start, window.end) > now
}

/// How much more grace would have kept this window open.
fn closed_for(now: i64, spec: WindowSpec, window: Window) -> i64 {
    now + 1 - spec.closes_at(window.start, window.end)
}

/// `first` is the one of the record's windows that closed first.
pub(super) fn late(
    cx: &mut Context,
    row: Row,
    spec: WindowSpec,
    first: Window,
) -> Result<(), Failure> {
    refuse_combined(row)?;
    let now = cx.time_for(row.key.map_or(&[], |key| key.bytes));
    cx.late(row, Lateness::Grace(closed_for(now, spec, first)))
}

/// Each of its rows must be counted as late, and may need a dead letter. The task opens a combined row that fails.
fn refuse_combined(row: Row) -> Result<(), String> {
    if row.dating == Dating::Combined { Err("a combined row is late".into()) } else { Ok(()) }
}

/// For a record that is in later windows than this.
fn note_if_missed(cx: &mut Context, now: i64, spec: WindowSpec, first: Window) {
    if !is_open(now, spec, first) {
        cx.partly_late(closed_for(now, spec, first));
    }
}

/// Those of the first and the last window that hold this time.
#[inline]
pub(super) fn hop_starts(time: i64, size: i64, advance: i64) -> RangeInclusive<i64> {
    (time - size + advance).max(0) / advance * advance..=time / advance * advance
}

/// Tumbling too.
pub(super) fn hop(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    size: i64,
    advance: i64,
) -> Result<(), Failure> {
    let (first, last) = hop_starts(folding.row().time, size, advance).into_inner();
    let count = if first == last { 1 } else { ((last - first) / advance + 1) as usize };
    fold_into_open(cx, folding, spec, count, size > advance, |index| {
        let start = first + index as i64 * advance;
        Window { start, end: start + size }
    })
}

pub(super) fn hop_by_calendar(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    Placement { windows, .. }: &Placement,
    overlaps: bool,
) -> Result<(), Failure> {
    fold_into_open(cx, folding, spec, windows.len(), overlaps, |index| {
        let [start, end] = windows[index];
        Window { start, end }
    })
}

/// `window` gives each of the row's `count` windows, earliest first.
#[inline(always)]
fn fold_into_open(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    count: usize,
    overlaps: bool,
    window: impl Fn(usize) -> Window,
) -> Result<(), Failure> {
    let (now, first) = (cx.time_for(folding.key().bytes), window(0));
    if !is_open(now, spec, first) {
        refuse_combined(folding.row())?;
    }
    let Some(first_open) = (0..count).find(|&index| is_open(now, spec, window(index))) else {
        return late(cx, folding.row(), spec, first);
    };
    note_if_missed(cx, now, spec, first);
    let windows = (first_open..count).map(window);
    if overlaps && cx.running.may_combine() && cx.step.emit() != Emit::Update {
        return folding.fold_into_slice(cx, windows);
    }
    for window in windows {
        let slot = folding.slot(cx, Some(window))?;
        folding.fold_and_emit(cx, slot)?;
    }
    Ok(())
}

pub(super) fn slide(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    size: i64,
) -> Result<(), Failure> {
    let now = cx.time_for(folding.key().bytes);
    let (time, folds_before) = (folding.row().time, folding.folds());
    let window = |start| Window { start, end: start + size };
    if is_open(now, spec, window(time)) {
        fold_into_sliding(cx, folding, spec, size)?;
    }
    let left = window((time - size).max(0));
    if folding.folds() == folds_before {
        return late(cx, folding.row(), spec, left);
    }
    note_if_missed(cx, now, spec, left);
    Ok(())
}

/// There is a window for each distinct set of records: one that ends at each record, and one that
/// starts just after each, once a later record lies in it. New ones are derived from old ones.
fn fold_into_sliding(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    size: i64,
) -> Result<(), Failure> {
    let (time, now) = (folding.row().time, cx.time_for(folding.key().bytes));
    let window = |start| Window { start, end: start + size };
    let known = folding.windows(cx, time - size, time + 1 + size, usize::MAX)?;
    let newest_in =
        |start| known.iter().find(|(known, _)| known.start == start).map(|&(_, newest)| newest);
    let containing: Vec<_> =
        known.iter().filter(|(known, _)| known.start <= time && time <= known.end).collect();
    let left = window((time - size).max(0));
    let (is_early, repeats_time) = (time < size, newest_in(left.start) == Some(time));

    // Copied first, since it holds what came after this record and not the record itself.
    let mut right = None;
    if let Some((newest, _)) = containing.last().filter(|(_, newest)| *newest > time)
        && newest_in(time + 1).is_none()
        && (is_early || !repeats_time)
    {
        let (slot, from) =
            (folding.slot(cx, Some(window(time + 1)))?, folding.slot(cx, Some(*newest))?);
        folding.copy(slot, from);
        right = Some(slot);
    }
    let fold_into = |cx: &mut Context, folding: &mut Folding, window: Window| {
        if !is_open(now, spec, window) {
            return Ok(());
        }
        let slot = folding.slot(cx, Some(window))?;
        folding.fold_and_emit(cx, slot)
    };
    let after = |previous: i64| {
        (previous < time && time <= previous + 1 + size && newest_in(previous + 1).is_none())
            .then(|| window(previous + 1))
    };

    if is_early {
        for (window, _) in containing.iter().filter(|(window, _)| window.start > 0) {
            fold_into(cx, folding, *window)?;
        }
        right.map_or(Ok(()), |slot| folding.emit(cx, slot))?;
        newest_in(0).and_then(after).map_or(Ok(()), |window| fold_into(cx, folding, window))?;
        return fold_into(cx, folding, left);
    }
    for (window, _) in containing.iter().rev() {
        fold_into(cx, folding, *window)?;
    }
    if repeats_time {
        return Ok(());
    }
    let before = known.iter().rfind(|(known, _)| known.end < time);
    let previous = before.map(|&(_, newest)| newest).or(newest_in(left.start));
    previous.and_then(after).map_or(Ok(()), |window| fold_into(cx, folding, window))?;
    if newest_in(left.start).is_none() && is_open(now, spec, left) {
        let slot = folding.slot(cx, Some(left))?;
        match before.filter(|(_, newest)| *newest >= left.start) {
            Some((before, _)) => {
                let from = folding.slot(cx, Some(*before))?;
                folding.copy(slot, from);
            }
            None => folding.reset(slot),
        }
        folding.fold_and_emit(cx, slot)?;
    }
    right.map_or(Ok(()), |slot| folding.emit(cx, slot))
}

pub(super) fn join_session(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    gap: i64,
) -> Result<(), Failure> {
    let (time, now) = (folding.row().time, cx.time_for(folding.key().bytes));
    // Open sessions are more than the gap apart, so a record touches two at most.
    let first_end = (time - gap).max(spec.oldest_open(now));
    let mut touched = folding.windows(cx, first_end, crate::TIME_MAX, 2)?;
    touched.retain(|(session, _)| session.start <= time + gap);
    let alone = Window { start: time, end: time };
    let merged = touched.iter().fold(alone, |merged, (session, _)| Window {
        start: merged.start.min(session.start),
        end: merged.end.max(session.end),
    });
    if !is_open(now, spec, merged) {
        return late(cx, folding.row(), spec, merged);
    }
    if first_end > time - gap {
        let closed = folding.windows(cx, time - gap, first_end - 1, 1)?.pop();
        if let Some((session, _)) = closed.filter(|(it, _)| it.start <= time + gap) {
            note_if_missed(cx, now, spec, session);
        }
    }
    let remove = |&(session, _): &(Window, i64)| folding.remove(cx, spec, session, merged != alone);
    let parts = touched.iter().map(remove).collect::<Result<Vec<_>, _>>()?;
    let slot = folding.slot(cx, Some(merged))?;
    if let [earliest, later @ ..] = &parts[..] {
        folding.take(slot, *earliest);
        later.iter().for_each(|&later| folding.merge(slot, later));
    }
    folding.fold_and_emit(cx, slot)
}
