//! A versioned table: each key's versions, newest first, tombstones among them.

use crate::operators::Context;
use crate::operators::tables::recency::Recency;
use crate::{Failure, Row, stored};
use wasmill_state::{Descriptor, Owner, Queue, Role, Shape};

/// Keyed, then the complement of a time: a version of a table's row. Value: an envelope.
/// On side 0 the end and the start of a gap follow, and there is no value.
pub(crate) const HISTORY: Descriptor =
    Descriptor::new(b'h', Shape::Lists, Role::Own).of(Owner::Keyed);

pub(super) const QUEUE: Queue = Queue::ExpiryRight;

pub(super) fn key_at(prefix: &[u8], time: i64) -> Vec<u8> {
    stored::with_number(prefix, i64::MAX - time)
}

/// As Kafka Streams does: the table's own newest timestamp decides what is too old.
pub(super) fn put(cx: &mut Context, key: &[u8], row: Row, history: i64) -> Result<(), Failure> {
    match cx.note_version(1, key, row, history)? {
        Recency::BeyondHistory => Ok(()),
        Recency::Erasing => cx.set_entry(&key_at(&HISTORY.key(1, key, None), row.time), None, row),
        Recency::Older | Recency::Latest => insert(cx, key, row, history),
    }
}

/// A version expires `history` after the next one replaced it.
pub(super) fn insert(cx: &mut Context, key: &[u8], row: Row, history: i64) -> Result<(), Failure> {
    let prefix = HISTORY.key(1, key, None);
    let own = key_at(&prefix, row.time);
    if let Some((older, _)) =
        cx.state.scan(&stored::after(&own), &stored::end_of(&prefix), 1)?.pop()
    {
        cx.state.expire_at(QUEUE, row.time + history, &older)?;
    }
    // A tombstone outlasts the version that it replaced, which would otherwise come back.
    let tombstone_expiry = row.time + history + 1;
    match next_time(cx, &prefix, row.time)? {
        Some(replaced_at) => {
            cx.state.dequeue(QUEUE, tombstone_expiry, &own)?;
            cx.state.expire_at(QUEUE, replaced_at + history, &own)?;
        }
        None if row.value.is_none() => cx.state.expire_at(QUEUE, tombstone_expiry, &own)?,
        None => cx.state.dequeue(QUEUE, tombstone_expiry, &own)?,
    }
    Ok(cx.state.put_own(&own, &stored::pack_row(row))?)
}

/// That of the first version after this time. Scans run from the newest, so it bisects the times
/// until few versions are left to read.
pub(super) fn next_time(
    cx: &mut Context,
    prefix: &[u8],
    time: i64,
) -> Result<Option<i64>, Failure> {
    const PAGE_ROWS: usize = 8;
    let end = if time < 0 { stored::end_of(prefix) } else { key_at(prefix, time) };
    let mut found = Vec::new();
    // None lies after `time` and up to `free`.
    let (mut free, mut probe, mut next) = (time, i64::MAX, None);
    loop {
        cx.state.scan_ids(&key_at(prefix, probe), &end, PAGE_ROWS, &mut found)?;
        match found.last().and_then(|&id| cx.state.key(id).last_chunk()) {
            Some(complement) => next = Some(i64::MAX - i64::from_be_bytes(*complement)),
            None => free = probe,
        }
        match next.filter(|&next| next - 1 > free && (found.is_empty() || found.len() == PAGE_ROWS))
        {
            Some(next) => probe = free + (next - free) / 2,
            None => return Ok(next),
        }
    }
}

/// Further back than the history, only the latest version can be found.
pub(super) fn get(
    cx: &mut Context,
    key: &[u8],
    time: i64,
    history: i64,
) -> Result<Option<Vec<u8>>, Failure> {
    let prefix = HISTORY.key(1, key, None);
    let at = key_at(&prefix, time);
    let from = if time < cx.stream_time.time.newest[1] - history { &prefix } else { &at };
    let found = cx.state.scan(from, &stored::end_of(&prefix), 1)?.pop();
    Ok(found.filter(|(version, _)| *version >= at).map(|(_, value)| value))
}
