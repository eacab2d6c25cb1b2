//! An aggregate that is looked up. A record that comes after later ones of its key belongs
//! in their results too, so the step keeps each **version** of an accumulator for a while: under a
//! window, which is the span for which it held. An empty span marks the key's first record.

use super::folding::Folding;
use crate::operators::context::HISTORY_MILLIS;
use crate::operators::{Context, gaps};
use crate::stored::WINDOWS;
use crate::{Dating, Failure, Row, Window};
use wasmill_state::{Descriptor, Role};

/// Earlier accumulators. They are stored as windows are, and no query reads them.
pub(super) const PAST: Descriptor = Descriptor { role: Role::Accumulators, ..WINDOWS };

/// How many later results of its key one record may revise.
const REVISIONS_MAX: usize = 4096;

/// Applies the current row to `slot`, which is its key's present accumulator, and to the versions since
/// its time. In a table, it may have `replaced` a row. Returns whether the versions have it.
pub(super) fn apply(
    cx: &mut Context,
    folding: &mut Folding,
    slot: usize,
    replaced: Option<Row>,
) -> Result<bool, Failure> {
    let row = folding.row();
    let (time, newest, clock) = (row.time, folding.newest_time(slot), &mut cx.stream_time.time);
    if row.dating == Dating::Event && time <= cx.out.now {
        clock.newest[0] = clock.newest[0].max(time);
    }
    // In a backlog, most versions would expire before the round is over.
    let is_recent = time + HISTORY_MILLIS > clock.sorter.until;
    let mut is_in_versions = true;
    match newest {
        Some(newest) if time < newest => is_in_versions = revise(cx, folding, newest, replaced)?,
        Some(newest) if time > newest && is_recent => {
            keep(cx, folding, Window { start: newest, end: time }, slot)?;
        }
        _ => {}
    }
    folding.change(cx, slot, replaced);
    folding.changed(cx, slot)?;
    if newest.is_none() && is_recent {
        keep(cx, folding, Window { start: time, end: time }, slot)?;
    }
    Ok(is_in_versions)
}

fn keep(
    cx: &mut Context,
    folding: &mut Folding,
    span: Window,
    of: usize,
) -> Result<usize, Failure> {
    let slot = folding.slot(cx, Some(span))?;
    folding.copy(slot, of);
    folding.keep_version(cx, slot).map(|()| slot)
}

fn revise(
    cx: &mut Context,
    folding: &mut Folding,
    newest: i64,
    replaced: Option<Row>,
) -> Result<bool, Failure> {
    let row = folding.row();
    let found = folding.windows(cx, row.time + 1, newest, REVISIONS_MAX + 1)?;
    let spans: Vec<_> = found.iter().map(|&(span, _)| span).collect();
    let is_whole = spans.windows(2).all(|pair| pair[0].end == pair[1].start)
        && spans.last().is_some_and(|last| last.end == newest)
        && replaced.is_none_or(|old| old.time <= row.time && old.dating != Dating::Past)
        // Nothing says which row was next best at the time.
        && folding.next_best.is_none()
        && row.time + HISTORY_MILLIS > cx.stream_time.time.newest[0];
    let first = spans.first().filter(|it| is_whole && (it.start <= row.time || it.start == it.end));
    let Some(&first) = first else {
        cx.note_if_overtaken(gaps::in_phase(row, replaced), Some(Row { time: newest, ..row }));
        return Ok(false);
    };
    let (own, mut slot) =
        (Window { start: row.time, end: first.end }, folding.slot(cx, Some(first))?);
    if first.start > row.time {
        keep(cx, folding, Window { start: row.time, end: row.time }, slot)?;
        folding.forget(cx, slot);
        slot = folding.slot(cx, Some(own))?;
        folding.reset(slot);
    } else if first.start < row.time {
        keep(cx, folding, Window { start: first.start, end: row.time }, slot)?;
        let whole = std::mem::replace(&mut slot, folding.slot(cx, Some(own))?);
        folding.copy(slot, whole);
        folding.forget(cx, whole);
    }
    let later = spans[1..].iter().map(|&span| folding.slot(cx, Some(span)));
    for slot in [Ok(slot)].into_iter().chain(later).collect::<Result<Vec<_>, _>>()? {
        folding.change(cx, slot, replaced);
        folding.emit_version(cx, slot)?;
    }
    Ok(true)
}
