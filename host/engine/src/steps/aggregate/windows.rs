//! Which windows a record goes into, and in what order their results come: as in Kafka Streams.

use super::folding::Folding;
use crate::steps::Context;
use crate::{Failure, Row, Window};
use wasmill_pipeline::WindowSpec;

const LATE_BRANCH: u8 = 1;

fn is_open(cx: &Context, spec: WindowSpec, window: Window) -> bool {
    spec.closes_at(window.start, window.end) > cx.pace.now()
}

/// `last` is the one of the record's windows that closed last.
pub(super) fn late(
    cx: &mut Context,
    row: Row,
    spec: WindowSpec,
    last: Window,
) -> Result<(), Failure> {
    cx.out.tally.late += 1;
    let grace_needed = spec.grace + cx.pace.now() + 1 - spec.closes_at(last.start, last.end);
    cx.notices.late(&cx.step.name, grace_needed);
    cx.out.push(LATE_BRANCH, Row { input: 0, member: None, ..row })
}

/// Tumbling too.
pub(super) fn hop(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    size: i64,
    advance: i64,
) -> Result<(), Failure> {
    let time = folding.row().time;
    let window = |start| Window { start, end: start + size };
    let last = window(time / advance * advance);
    if !is_open(cx, spec, last) {
        return late(cx, folding.row(), spec, last);
    }
    let first =
        ((time - size + advance).max(0) / advance * advance).max(spec.oldest_open(cx.pace.now()));
    for start in (first..=last.start).step_by(advance as usize) {
        let slot = folding.slot(cx, Some(window(start)))?;
        folding.fold_and_emit(cx, slot)?;
    }
    Ok(())
}

/// There is a window for each distinct set of records: one that ends at each record, and one that
/// starts just after each, once a later record lies in it. New ones are derived from old ones.
pub(super) fn slide(
    cx: &mut Context,
    folding: &mut Folding,
    spec: WindowSpec,
    size: i64,
) -> Result<(), Failure> {
    let time = folding.row().time;
    let window = |start| Window { start, end: start + size };
    if !is_open(cx, spec, window(time)) {
        return late(cx, folding.row(), spec, window(time));
    }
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
        if !is_open(cx, spec, window) {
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
    if newest_in(left.start).is_none() && is_open(cx, spec, left) {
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
    let time = folding.row().time;
    // Open sessions are more than the gap apart, so a record touches two at most.
    let first_end = (time - gap).max(spec.oldest_open(cx.pace.now()));
    let mut touched = folding.windows(cx, first_end, crate::TIME_MAX, 2)?;
    touched.retain(|(session, _)| session.start <= time + gap);
    let alone = Window { start: time, end: time };
    let merged = touched.iter().fold(alone, |merged, (session, _)| Window {
        start: merged.start.min(session.start),
        end: merged.end.max(session.end),
    });
    if !is_open(cx, spec, merged) {
        return late(cx, folding.row(), spec, merged);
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
