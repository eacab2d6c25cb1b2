//! The entries that a task keeps of itself, and the forms in which rows and accumulators are stored.
//! Each operator describes its own entries beside its code, and `wasmill_state::encoding` has what all share.

use crate::envelope::Envelope;
use crate::{Dating, Row, StoreError};
use wasmill_formats::{Datum, Kind};
use wasmill_pipeline::Step;
pub use wasmill_state::encoding::*;
use wasmill_state::{Committed, Descriptor, Id, Owner, Role, Shape, State, TimedRow, WriteError};

/// Then the record key. Value: key kind, newest event time (i64), the logic's accumulator.
pub(crate) const ACCUMULATORS: Descriptor =
    Descriptor::new(b'a', Shape::Values, Role::Results).of(Owner::BareKey);
/// Keyed, with a window. Value: as for [`ACCUMULATORS`].
pub(crate) const WINDOWS: Descriptor =
    Descriptor::new(b'w', Shape::Timed, Role::Results).of(Owner::Keyed);
/// Keyed: a table's current row, or in a lookup its recent tombstone. Value: an envelope.
pub(crate) const ROWS: Descriptor = Descriptor::values(b'r').of(Owner::Keyed);
/// Then a source's or step's stored name, `/`, and the dead-letter topic's id. Value: the offset before which its dead letters have been replayed (i64).
pub(crate) const REPLAYED: Descriptor = Descriptor::new(b'd', Shape::Values, Role::Progress);
/// Then the topic that the node reads, if any. Value: its clocks, as JSON.
pub(crate) const CLOCKS: Descriptor = Descriptor::new(b'k', Shape::Values, Role::Clocks);
/// Then a topic. Value: the next offset to read, how many rows are left if that is a pack that has
/// been begun, and the leader's epoch (i64 each). The last one or two may be missing.
pub(crate) const OFFSETS: Descriptor = Descriptor::new(b'o', Shape::Values, Role::Progress);
/// Then a serial number: a suppressed result that has yet to be emitted. Value: a whole row.
pub(crate) const SUPPRESSED: Descriptor = Descriptor::values(b'p');
/// Then `step/op/`, and a version (u32). Value: the offset at which that
/// version took over (i64).
pub(crate) const VERSIONS: Descriptor = Descriptor::values(b'v');
/// Alone. Value: how far values have been swept into the current layout, as JSON.
pub(crate) const SWEEP: Descriptor = Descriptor::new(b'y', Shape::Values, Role::Progress);

/// The record key and the state version, if this entry is an unwindowed accumulator.
pub fn accumulator_of<'a>(key: &'a [u8], value: &[u8]) -> Option<(&'a [u8], u32)> {
    Some((key.strip_prefix(&[ACCUMULATORS.space])?, state_version(value)))
}

/// Builds the key of an accumulator in a reused buffer.
pub(crate) fn accumulator_key<'a>(
    buffer: &'a mut Vec<u8>,
    key: &[u8],
    window: Option<Window>,
) -> &'a [u8] {
    if window.is_some() {
        WINDOWS.set_key(buffer, 0, key, window);
    } else {
        buffer.clear();
        buffer.push(ACCUMULATORS.space);
        buffer.extend_from_slice(key);
    }
    buffer
}

/// Whether this entry only says how far a task has got, and holds nothing of any record.
pub fn is_progress(key: &[u8]) -> bool {
    [OFFSETS, VERSIONS, CLOCKS, REPLAYED, SWEEP].iter().any(|it| key.first() == Some(&it.space))
}

pub(crate) fn offset_key(topic: &str) -> Vec<u8> {
    [&[OFFSETS.space], topic.as_bytes()].concat()
}

pub(crate) fn version_prefix(step: &Step) -> Vec<u8> {
    [&[VERSIONS.space], format!("{}/{}/", step.identity.stored, step.op()).as_bytes()].concat()
}

/// A row without its key and headers.
pub(crate) fn pack_row(row: Row) -> Vec<u8> {
    let mut packed = Vec::with_capacity(row.value.map_or(0, |value| value.bytes.len()) + 32);
    pack_row_into(&mut packed, row);
    packed
}

pub(crate) fn pack_row_into(packed: &mut Vec<u8>, row: Row) {
    Envelope::of(Row { headers: &[], member: None, writer: None, ..row }).encode(packed);
}

/// In the first byte of a [`TimedRow`]: it is not an envelope. The lowest four bits are then the kinds of its key
/// and of its value, which follows.
const IS_PLAIN: u8 = 0x80;

/// As [`pack_row_into`], for a [`TimedRow`] with this time.
#[inline]
pub(crate) fn pack_timed_row(packed: &mut Vec<u8>, row: Row, time: i64) {
    packed.clear();
    if row.window.is_some() || row.time != time || row.dating != Dating::Event {
        return pack_row_into(packed, row);
    }
    packed.push(IS_PLAIN | Kind::code_of(row.key) << 2 | Kind::code_of(row.value));
    packed.extend_from_slice(row.value.map_or(&[], |value| value.bytes));
}

#[inline]
pub(crate) fn unpack_timed_row<'a>(
    key: &'a [u8],
    timed: TimedRow<'a>,
) -> Result<Row<'a>, StoreError> {
    let [kinds @ IS_PLAIN..=u8::MAX, value @ ..] = timed.value else {
        return Envelope::decode(key, timed.value)
            .and_then(|it| it.row)
            .ok_or(StoreError::Unreadable);
    };
    let datum = |code: u8, bytes| Some(Datum { kind: Kind::from_code(code & 3)?, bytes });
    let (key, value) = (datum(kinds >> 2, key), datum(*kinds, value));
    Ok(Row { key, value, time: timed.time, ..Row::default() })
}

pub(crate) fn unpack_row<'a>(key: &'a [u8], value: &'a [u8]) -> Result<Row<'a>, StoreError> {
    Envelope::decode(key, payload(value)?)
        .and_then(|envelope| envelope.row)
        .ok_or(StoreError::Unreadable)
}

/// Its key after a u32 length, then its envelope.
pub(crate) fn pack_whole_row(row: Row) -> Vec<u8> {
    let mut packed = Vec::new();
    push_framed(&mut packed, row.key.map_or(&[], |key| key.bytes));
    Envelope::of(row).encode(&mut packed);
    packed
}

pub(crate) fn unpack_whole_row(value: &[u8]) -> Result<Row<'_>, StoreError> {
    let mut rest = payload(value)?;
    let key = take_framed(&mut rest).ok_or(StoreError::Unreadable)?;
    Envelope::decode(key, rest).and_then(|envelope| envelope.row).ok_or(StoreError::Unreadable)
}

pub(crate) struct Accumulator<'a> {
    pub key_kind: Kind,
    pub time: i64,
    pub bytes: &'a [u8],
}

impl<'a> Accumulator<'a> {
    #[inline]
    pub fn read(value: &'a [u8]) -> Result<Accumulator<'a>, StoreError> {
        let ([kind, time @ ..], bytes) =
            payload(value)?.split_first_chunk::<9>().ok_or(StoreError::Unreadable)?;
        Ok(Accumulator {
            key_kind: Kind::from_code(*kind).ok_or(StoreError::Unreadable)?,
            time: i64::from_le_bytes(*time),
            bytes,
        })
    }

    #[inline]
    pub fn write(&self, state: &mut State, id: Id, state_version: u32) -> Result<(), WriteError> {
        state.set(id, &[&self.preamble(state_version), self.bytes])
    }

    #[inline]
    pub fn preamble(&self, state_version: u32) -> [u8; HEADER_BYTES + 9] {
        let mut preamble = [self.key_kind as u8; HEADER_BYTES + 9];
        preamble[..HEADER_BYTES].copy_from_slice(&header(state_version));
        preamble[HEADER_BYTES + 1..].copy_from_slice(&self.time.to_le_bytes());
        preamble
    }
}

/// Each version of the step that has taken over in this store's input, and the offset at which it did.
pub fn takeovers(committed: &dyn Committed, step: &Step) -> Result<Vec<(u32, i64)>, StoreError> {
    let prefix = version_prefix(step);
    let read = |(key, value): (Vec<u8>, Vec<u8>)| {
        Ok((u32::from_be_bytes(*key.last_chunk().ok_or(StoreError::Unreadable)?), number(&value)?))
    };
    committed.scan(&prefix, &end_of(&prefix), usize::MAX)?.into_iter().map(read).collect()
}
