//! A table as of each stream record's time.
//!
//! The task reads the table ahead of the stream, so rows come in any order and long before they
//! apply. Each key's newest row is under [`ROWS`], where most lookups end, and those before it are
//! under [`HISTORY`] until the stream's clock has left them behind. A table with a `history` keeps
//! them all there.

use super::versions::{self, HISTORY, QUEUE, key_at};
use crate::operators::Context;
use crate::operators::context::HISTORY_MILLIS;
use crate::stored::ROWS;
use crate::{Dating, Failure, Row, Window, stored};
use wasmill_pipeline::InputOrder;

/// With no stream record for this long, versions that are older than this go all the same.
const UNUSED_MILLIS_MAX: i64 = 24 * 3_600_000;

/// Windows are joined by their bounds, and a file of whole records line by line.
#[inline]
pub(super) fn applies(cx: &Context) -> bool {
    cx.global.is_none()
        && cx.step.window().is_none()
        && cx.out.topology.pipeline.input_order != InputOrder::ByLine
}

fn history(cx: &Context) -> i64 {
    cx.step.takes[1].history.unwrap_or(HISTORY_MILLIS)
}

/// The stream's clock is also the one by which the table's versions expire.
#[inline]
pub(super) fn note_stream(cx: &mut Context, row: Row) {
    cx.stream_time.observe(row.time);
    if applies(cx) {
        let (lag, time) = (cx.step.clock_lag, &mut cx.stream_time.time);
        if time.now >= 0 {
            time.newest[1] = time.newest[1].max(time.now + lag);
        }
        (time.has_looked_up, time.unused_since) = (true, None);
    }
}

/// Rows that were stored before the table was given `preload` are a dump too.
fn note_stored_dump(cx: &mut Context) -> Result<(), Failure> {
    if !cx.step.takes[1].is_preloaded || cx.stream_time.time.dumped_until.is_some() {
        return Ok(());
    }
    let space = if cx.step.takes[1].history.is_some() { HISTORY } else { ROWS }.space;
    let first = cx.state.snapshot()?.map(|it| it.scan(&[space], &[space + 1], 1)).transpose()?;
    let has_rows = first.is_some_and(|rows| !rows.is_empty());
    cx.stream_time.time.dumped_until = Some(if has_rows { cx.out.now } else { -1 });
    Ok(())
}

pub(super) fn put(cx: &mut Context, key: &[u8], row: Row) -> Result<(), Failure> {
    note_stored_dump(cx)?;
    let (table, wall, time) = (cx.step.takes[1], cx.out.now, &mut cx.stream_time.time);
    if wall - *time.unused_since.get_or_insert(wall) > UNUSED_MILLIS_MAX {
        time.newest[1] = time.newest[1].max(row.time.min(wall) - UNUSED_MILLIS_MAX);
        time.raise_floor(row.time.min(wall) - UNUSED_MILLIS_MAX);
    }
    if row.value.is_none() {
        time.deleted_at = time.deleted_at.max(row.since());
    }
    let is_dumped = table.is_preloaded && !time.has_looked_up && row.dating != Dating::Past;
    let row = if is_dumped { Row { dating: Dating::Snapshot, ..row } } else { row };
    let (prefix, mut newest) = (HISTORY.key(1, key, None), Vec::new());
    read_newest(cx, key, &mut Vec::new(), &mut newest)?;
    let newest = (!newest.is_empty()).then(|| stored::unpack_row(key, &newest)).transpose()?;
    let row = newest.map_or(row, |newest| dated_after(cx, row, newest));
    // A snapshot has no past.
    if row.dating == Dating::Past && newest.is_some_and(|it| it.dating == Dating::Snapshot) {
        return Ok(());
    }
    // Of a dump's rows for one key, the newest stands.
    if table.is_preloaded
        && row.dating == Dating::Snapshot
        && newest.is_some_and(|newest| row.time < newest.time)
    {
        return Ok(());
    }
    let undated =
        newest.filter(|it| it.is_untimed() && row.value.is_some() && row.since() < it.since());
    if table.history.is_some() {
        if let Some(tombstone) = undated {
            let own = key_at(&prefix, tombstone.time);
            cx.state.dequeue(QUEUE, tombstone.time + history(cx) + 1, &own)?;
            cx.state.delete(&own);
        }
        return versions::insert(cx, key, Row { time: row.since(), ..row }, history(cx));
    }
    match newest.filter(|_| undated.is_none()) {
        Some(newest) if row.since() < newest.since() => return keep_old(cx, &prefix, row, newest),
        Some(newest) if row.since() > newest.since() => keep_old(cx, &prefix, newest, row)?,
        _ => {}
    }
    replace(cx, key, row)?;
    if row.value.is_none() {
        // It stays, for stream records from before it and for older rows that come after it.
        let own = ROWS.key(1, key, None);
        cx.state.put_own(&own, &stored::pack_row(row))?;
        cx.state.expire_at(QUEUE, row.time + HISTORY_MILLIS, &own)?;
    }
    Ok(())
}

pub(crate) fn store_gap(cx: &mut Context, gap: Row) -> Result<(), Failure> {
    let Some(Window { start, end }) = gap.window else { return Ok(()) };
    let (history, time) = (history(cx), &mut cx.stream_time.time);
    time.gaps_until = time.gaps_until.max(Some(end));
    let Some(key) = gap.key else {
        // The two oldest become one, which is safe and leaves the recent ones exact.
        let clock = time.floored(time.newest[1]);
        let spans = time.gaps_of_all.get_or_insert_default();
        let ([oldest, next, ..], is_used) =
            (*spans, |[_, end]: [i64; 2]| end > 0 && end + history >= clock);
        spans.rotate_left(1);
        if is_used(oldest) {
            spans[0] = [oldest[0].min(next[0]), oldest[1].max(next[1])];
        }
        spans[spans.len() - 1] = [start, end];
        return Ok(());
    };
    let own = stored::with_number(&stored::with_number(&gap_prefix(key.bytes), end), start);
    cx.state.put_own(&own, &[])?;
    Ok(cx.state.expire_at(QUEUE, end + history + 1, &own)?)
}

fn gap_prefix(key: &[u8]) -> Vec<u8> {
    HISTORY.key(0, key, None)
}

#[inline]
pub(super) fn is_in_gap(cx: &mut Context, key: &[u8], time: i64) -> Result<bool, Failure> {
    if cx.stream_time.time.gaps_until <= Some(time) {
        return Ok(false);
    }
    let (prefix, of_all) = (gap_prefix(key), cx.stream_time.time.gaps_of_all);
    let later = cx.state.scan(
        &stored::with_number(&prefix, time + 1),
        &stored::end_of(&prefix),
        usize::MAX,
    )?;
    let spans =
        later.iter().map(|(own, _)| stored::last_numbers(own).map(|[end, start]| [start, end]));
    let spans = spans.collect::<Result<Vec<_>, _>>()?;
    Ok(spans
        .into_iter()
        .chain(of_all.into_iter().flatten())
        .any(|[start, end]| (start..end).contains(&time)))
}

/// Makes this an unversioned table's row, whatever its time.
pub(super) fn replace(cx: &mut Context, key: &[u8], row: Row) -> Result<(), Failure> {
    let own = ROWS.key(1, key, None);
    let before = cx.state.get(&own)?.map(|it| stored::unpack_row(key, it)).transpose()?;
    if let Some(deleted_at) = before.filter(|it| it.value.is_none()).map(|it| it.time) {
        cx.state.dequeue(QUEUE, deleted_at + HISTORY_MILLIS, &own)?;
    }
    cx.set_row(1, key, row)
}

/// The row as it takes its place beside the key's newest one.
fn dated_after<'a>(cx: &Context, row: Row<'a>, newest: Row) -> Row<'a> {
    let follows = match row.dating {
        Dating::Past => false,
        _ => cx.step.takes[1].is_derived || row.is_untimed(),
    };
    let (dating, earliest) = match (row.dating, newest.dating) {
        (Dating::Snapshot, Dating::Snapshot) => (Dating::Snapshot, newest.time),
        // A snapshot that is taken again says nothing of the time before it.
        (Dating::Snapshot, _) => (Dating::Event, newest.since()),
        (own, _) => (own, newest.since()),
    };
    Row { dating, time: if follows { row.time.max(earliest) } else { row.time }, ..row }
}

fn keep_old(cx: &mut Context, prefix: &[u8], old: Row, newer: Row) -> Result<(), Failure> {
    let (due, time) = (newer.since() + HISTORY_MILLIS, &cx.stream_time.time);
    if due <= time.floored(time.newest[1]) {
        return Ok(());
    }
    let id = cx.state.load(&key_at(prefix, old.since()))?;
    cx.state.set(id, &[&stored::header(0), &stored::pack_row(old)])?;
    Ok(cx.state.schedule_expiry(id, QUEUE, due)?)
}

/// The key's newest row or tombstone. Leaves `found` empty if there is none.
#[inline]
fn read_newest(
    cx: &mut Context,
    key: &[u8],
    buffer: &mut Vec<u8>,
    found: &mut Vec<u8>,
) -> Result<(), Failure> {
    if cx.step.takes[1].history.is_some() {
        return read_version(cx, key, i64::MAX, found);
    }
    found.extend_from_slice(cx.borrow_row(1, key, Row::default(), buffer)?.unwrap_or_default());
    Ok(())
}

fn read_version(
    cx: &mut Context,
    key: &[u8],
    time: i64,
    found: &mut Vec<u8>,
) -> Result<(), Failure> {
    let prefix = HISTORY.key(1, key, None);
    let version = cx.state.scan(&key_at(&prefix, time), &stored::end_of(&prefix), 1)?.pop();
    *found = version.map(|(_, value)| value).unwrap_or_default();
    Ok(())
}

/// Puts the stored row that applies at `time` into `found`. If that can no longer be told, returns
/// how far `time` is behind the stream.
#[inline]
pub(super) fn get(
    cx: &mut Context,
    key: &[u8],
    time: i64,
    buffer: &mut Vec<u8>,
    found: &mut Vec<u8>,
) -> Result<Option<i64>, Failure> {
    note_stored_dump(cx)?;
    read_newest(cx, key, buffer, found)?;
    let newest = (!found.is_empty()).then(|| stored::unpack_row(key, found)).transpose()?;
    let clock = cx.stream_time.time.newest[1].max(cx.former.time_of(key));
    let is_too_old = time + history(cx) < clock;
    // A tombstone from before the history counts for nothing, whether or not it has expired yet.
    let Some(newest) = newest.filter(|it| it.value.is_some() || it.time + history(cx) > clock)
    else {
        let may_have_had_row = is_too_old && time < cx.stream_time.time.deleted_at;
        return Ok(may_have_had_row.then_some(clock - time));
    };
    if newest.since() <= time {
        return Ok(None);
    }
    // A dump that was stored without `preload` has later times.
    let dumped_until = cx.stream_time.time.dumped_until.filter(|_| cx.step.takes[1].is_preloaded);
    if is_too_old && dumped_until < Some(newest.time) {
        return Ok(Some(clock - time));
    }
    let newest = std::mem::take(found);
    read_version(cx, key, time, found)?;
    if found.is_empty() && dumped_until.is_some_and(|until| until >= 0) {
        let mut first = newest;
        if let Some(oldest) = versions::next_time(cx, &HISTORY.key(1, key, None), -1)? {
            read_version(cx, key, oldest, &mut first)?;
        }
        if Some(stored::unpack_row(key, &first)?.time) <= dumped_until {
            *found = first;
        }
    }
    if let Some(ttl) = cx.step.ttl().filter(|_| !found.is_empty())
        && stored::unpack_row(key, found)?.time + ttl <= cx.stream_time.now()
    {
        found.clear();
    }
    Ok(None)
}
