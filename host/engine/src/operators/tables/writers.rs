//! Tables whose keys come from their values. A tombstone has no value, so its row is found by the
//! key that it came with: the **writer** of that row.
//!
//! The node that gives the new keys stores what each writer last wrote, and who last wrote each row.
//! Writers in different partitions know nothing of each other, so a row carries its writer to the
//! node that reads it from a repartition topic, which decides once more.

use crate::output::Emitter;
use crate::stored::{push_framed, take_framed};
use crate::{Failure, Row, State, StoreError, Topology, stored};
use std::num::NonZeroU64;
use wasmill_formats::{Datum, Kind};
use wasmill_pipeline::{Edge, Node, TopicName};
use wasmill_state::{Descriptor, Owner};

/// Keyed by the key that a record came with: the rows that it last wrote. Value: its time (i64),
/// then each row's branch, key kind, and key after a u32 length.
pub(crate) const WRITTEN: Descriptor = Descriptor::values(b'b').of(Owner::Keyed);
/// Keyed: a row's last write. Value: a hash of its key, its writer, its time, and that of its
/// delete or -1 (64 bits each).
pub(crate) const WRITERS: Descriptor = Descriptor::values(b'u');
/// Then a side, and 16 bits of a key's hash: the last such row to be deleted. Value: as for [`WRITERS`].
pub(crate) const DELETED: Descriptor = Descriptor::values(b'x');

const HASH_BITS: u32 = 48;
/// It leaves the top bit to [`origin`](super::newest::origin).
const PARTITION_MASK: u32 = (1 << 15) - 1;

/// FNV-1a, which is short enough to pin here: these hashes are stored.
fn hash(bytes: &[u8]) -> u64 {
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    hash ^ (hash >> 32)
}

/// The partition, then a hash of the key.
pub(crate) fn writer(key: Option<&[u8]>, partition: u32) -> NonZeroU64 {
    let hash = key.map_or(0, hash) & ((1 << HASH_BITS) - 1);
    NonZeroU64::MIN | (u64::from(partition & PARTITION_MASK) << HASH_BITS) | hash
}

pub(crate) fn partition_of(writer: NonZeroU64) -> u32 {
    (writer.get() >> HASH_BITS) as u32
}

/// The rows that a key last wrote, each with its branch.
pub(crate) struct Written {
    stored_key: Vec<u8>,
    value: Option<Vec<u8>>,
}

impl Written {
    pub fn load(state: &mut State, key: &[u8]) -> Result<Written, StoreError> {
        let stored_key = WRITTEN.key(0, key, None);
        Ok(Written { value: state.get_owned(&stored_key)?, stored_key })
    }

    pub fn time(&self) -> Option<i64> {
        let time = stored::payload(self.value.as_deref()?).ok()?.first_chunk()?;
        Some(i64::from_le_bytes(*time))
    }

    /// A source's key writes one row.
    pub fn only_row(&self) -> Result<Option<(Datum<'_>, i64)>, StoreError> {
        Ok(self.rows()?.first().map(|&(_, key)| key).zip(self.time()))
    }

    pub fn rows(&self) -> Result<Vec<(u8, Datum<'_>)>, StoreError> {
        let Some(value) = &self.value else { return Ok(Vec::new()) };
        let mut rest = stored::payload(value)?.get(8..).ok_or(StoreError::Unreadable)?;
        let mut rows = Vec::new();
        while let Some(&[branch, kind]) = rest.split_off(..2) {
            let key = Kind::from_code(kind).zip(take_framed(&mut rest));
            let (kind, bytes) = key.ok_or(StoreError::Unreadable)?;
            rows.push((branch, Datum { kind, bytes }));
        }
        Ok(rows)
    }

    pub fn replace(
        &self,
        state: &mut State,
        time: i64,
        rows: &[(u8, Datum)],
    ) -> Result<(), Failure> {
        if rows.is_empty() {
            self.value.iter().for_each(|_| state.delete(&self.stored_key));
            return Ok(());
        }
        let mut payload = time.to_le_bytes().to_vec();
        for (branch, key) in rows {
            payload.extend([*branch, key.kind as u8]);
            push_framed(&mut payload, key.bytes);
        }
        Ok(state.put_own(&self.stored_key, &payload)?)
    }
}

/// What the node that gives new keys knows of its input.
#[derive(Clone, Copy)]
pub(crate) struct Rekeying {
    pub input: Edge,
    /// Whether a key has one value at a time, so that the rows that it wrote before must go. A plain
    /// Kafka key may stand for many rows.
    pub replaces: bool,
    /// Whether there are writers in other partitions.
    pub is_spread: bool,
    /// The number that stands for the partition which the record has come from.
    pub partition: u32,
}

impl Rekeying {
    /// Sends the rows that one record of `key` has become, after a tombstone for each that they
    /// replace. `origin` has the record's time, and no value if it is a tombstone.
    pub fn send(
        self,
        state: &mut State,
        out: &mut Emitter,
        key: Option<(&[u8], &Written)>,
        origin: Row,
        rows: &[(u8, Row)],
    ) -> Result<(), Failure> {
        let writer = writer(key.map(|(key, _)| key), self.partition);
        let before = key.map_or(Ok(Vec::new()), |(_, written)| written.rows())?;
        let latest = key.and_then(|(_, written)| written.time());
        // An old version is passed on for lookups into the past, and leaves the present as it is.
        let is_timed = !origin.is_untimed();
        let replaced_at =
            latest.filter(|&time| is_timed && self.input.history.is_some() && origin.time < time);
        let is_same = |a: (u8, Datum), b: (u8, Datum)| (a.0, a.1.bytes) == (b.0, b.1.bytes);
        let keyed =
            || rows.iter().filter_map(|(branch, row)| Some(((*branch, row.key?), row.value)));
        let mut send = |state: &mut State, branch: u8, row: Row| {
            if replaced_at.is_some() {
                return out.push(branch, row);
            }
            match judge(state, branch, row, writer, Deletes::Forget)? {
                Standing::Foreign => Ok(()),
                _ => out.push(branch, Row { writer: self.is_spread.then_some(writer), ..row }),
            }
        };
        let tombstone = Row { value: None, spelling: &[], ..origin };
        if origin.value.is_none() || (self.replaces && replaced_at.is_none()) {
            for &old in before.iter().filter(|&&old| !keyed().any(|(new, _)| is_same(old, new))) {
                send(state, old.0, Row { key: Some(old.1), ..tombstone })?;
            }
        }
        rows.iter().try_for_each(|&(branch, row)| send(state, branch, row))?;
        let now: Vec<_> = keyed().filter_map(|(key, value)| value.map(|_| key)).collect();
        match (replaced_at, key) {
            (Some(_), _) if !self.replaces => Ok(()),
            (Some(time), _) => (now.iter())
                .filter(|&&new| !before.iter().any(|&old| is_same(old, new)))
                .try_for_each(|&(branch, key)| {
                    send(state, branch, Row { key: Some(key), time, ..tombstone })
                }),
            // A delete from before the row's time leaves that row to lookups, and to the next delete.
            (None, _) if origin.value.is_none() && is_timed && Some(origin.time) < latest => Ok(()),
            // An event that was dropped has written nothing.
            (None, Some(_)) if now.is_empty() && origin.value.is_some() && !self.replaces => Ok(()),
            (None, Some((_, written))) => written.replace(state, origin.time, &now),
            (None, None) => Ok(()),
        }
    }
}

/// For how long a delete is known, for the sake of rows from other partitions that it has overtaken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deletes {
    Forget,
    /// Until another takes its place, among 65,536.
    KeepRecent,
    Keep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It replaces or deletes the row, as of this time.
    Newest(i64),
    /// Another partition has had a newer one.
    Older,
    /// A tombstone for a row that another key has written since.
    Foreign,
}

/// The last write of a row.
#[derive(Clone, Copy)]
struct Write {
    row_hash: u64,
    writer: u64,
    time: i64,
    /// When the row was last deleted, or -1. For one that lives, only by another partition.
    deleted_at: i64,
}

impl Write {
    fn read(value: &[u8]) -> Result<Write, StoreError> {
        let (&[row_hash, writer, time, deleted_at], []) = stored::payload(value)?.as_chunks()
        else {
            return Err(StoreError::Unreadable);
        };
        Ok(Write {
            row_hash: u64::from_le_bytes(row_hash),
            writer: u64::from_le_bytes(writer),
            time: i64::from_le_bytes(time),
            deleted_at: i64::from_le_bytes(deleted_at),
        })
    }

    fn store(self, state: &mut State, key: &[u8]) -> Result<(), Failure> {
        let numbers = [self.row_hash, self.writer, self.time as u64, self.deleted_at as u64];
        Ok(state.put_own(key, numbers.map(u64::to_le_bytes).as_flattened())?)
    }
}

/// Of one entry's values in several partitions: the partition and the value of the newest, and its [`writer`] in partition 0.
pub(crate) fn newest_write(values: &[(u32, Vec<u8>)]) -> Result<(u32, &[u8], u64), StoreError> {
    let writes =
        values.iter().map(|(partition, value)| Ok((Write::read(value)?, *partition, value)));
    let writes = writes.collect::<Result<Vec<_>, StoreError>>()?;
    let newest = writes.into_iter().max_by_key(|(write, ..)| write.time.max(write.deleted_at));
    let (write, partition, value) = newest.ok_or(StoreError::Unreadable)?;
    Ok((partition, value, write.writer & ((1 << HASH_BITS) - 1)))
}

/// The row's key, if this entry was made by [`admit`] and so lies where that key belongs.
pub(crate) fn row_at_its_reader(entry: &[u8]) -> Option<Vec<u8>> {
    let is_readers =
        matches!(*entry, [space, table, ..] if space == WRITERS.space && table >= u8::MAX - 1);
    WRITERS.of(Owner::Keyed).record_key(entry).filter(|_| is_readers)
}

/// Weighs a write or a delete against the row's last one, and notes it if it wins. Within a
/// partition the later record wins, and across partitions the newer. `table` tells apart those that
/// share the state.
pub(crate) fn judge(
    state: &mut State,
    table: u8,
    row: Row,
    writer: NonZeroU64,
    deletes: Deletes,
) -> Result<Standing, Failure> {
    let Some(key) = row.key else { return Ok(Standing::Newest(row.time)) };
    let mut own =
        Write { row_hash: hash(key.bytes), writer: writer.get(), time: row.time, deleted_at: -1 };
    let stored_key = WRITERS.key(table.into(), key.bytes, None);
    let slot = [DELETED.space, table, own.row_hash as u8, (own.row_hash >> 8) as u8];
    let held = state.get(&stored_key)?.map(Write::read).transpose()?;
    let last = match held {
        None if deletes != Deletes::Forget => state.get(&slot)?.map(Write::read).transpose()?,
        held => held,
    };
    let last = last.filter(|last| last.row_hash == own.row_hash);
    if let Some(last) = last {
        let is_same_key = (last.writer ^ own.writer) << (64 - HASH_BITS) == 0;
        let is_same_partition = (last.writer ^ own.writer) >> HASH_BITS == 0;
        if row.value.is_none() && !is_same_key {
            // A lookup from before that write still needs it.
            let is_older = !is_same_partition && !row.is_untimed() && row.time < last.time;
            return Ok(if is_older { Standing::Older } else { Standing::Foreign });
        }
        if !is_same_partition {
            if row.time < last.time || (is_same_key && row.time < last.deleted_at) {
                return Ok(Standing::Older);
            }
            own.deleted_at = last.deleted_at;
        } else if held.is_some() {
            own.deleted_at = last.deleted_at;
        }
    }
    // That delete was of another key's row, and must not outlast this one.
    let time = row.time.max(own.deleted_at);
    if row.value.is_some() {
        return own.store(state, &stored_key).map(|()| Standing::Newest(time));
    }
    let deleted = Write { time: last.map_or(0, |last| last.time), deleted_at: time, ..own };
    if held.is_some() {
        state.delete(&stored_key);
    }
    match deletes {
        Deletes::Forget => {}
        Deletes::KeepRecent => deleted.store(state, &slot)?,
        Deletes::Keep => deleted.store(state, &stored_key)?,
    }
    Ok(Standing::Newest(time))
}

/// A row from the node's repartition topic, unless it would delete what another key has written.
#[inline]
pub(crate) fn admit<'a>(
    state: &mut State,
    topology: &Topology,
    node: &Node,
    row: Row<'a>,
) -> Result<Option<Row<'a>>, Failure> {
    let (Some(writer), Some(step), Some(topic)) = (row.writer, node.work.step(), node.topic) else {
        return Ok(Some(row));
    };
    let (step, row) = (&topology.pipeline.steps[step], Row { writer: None, ..row });
    let name = TopicName::parse(&topology.plan.topic(topic).name);
    let side = u8::from(name.is_some_and(|name| name.stem.ends_with(".right")));
    // A lookup knows by itself that such a delete's time says nothing of the rows that follow it.
    let forgets = step.is_table_join() && step.takes[1].has_untimed_deletes;
    let deletes = if forgets { Deletes::Forget } else { Deletes::KeepRecent };
    // A transform keeps its own outputs' writers in the same store, by branch.
    Ok(match judge(state, u8::MAX - side, row, writer, deletes)? {
        Standing::Newest(time) => Some(Row { time, ..row }),
        Standing::Older => Some(row),
        Standing::Foreign => None,
    })
}
