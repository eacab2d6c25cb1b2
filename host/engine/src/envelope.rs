//! A row without its key, as the value of a repartition record or of a stored row.
//!
//! Format 1: format, flags, key kind, value kind, event time (i64), then what the flags announce,
//! in their order, then the value. Numbers are little-endian. Event time is in here so that no
//! broker setting can change or reject it.

use crate::{Dating, Record, Row, Watermark, Window};
use std::num::NonZeroU64;
use wasmill_formats::{Datum, Kind, headers};
use wasmill_state::encoding::{push_framed, take_framed};

const FORMAT: u8 = 1;
/// Start and end (i64 each).
const HAS_WINDOW: u8 = 1;
/// The stored name of the step's input, after a u8 length. The list may be reordered while a record waits.
const HAS_INPUT: u8 = 2;
/// Packed, after a u32 length.
const HAS_HEADERS: u8 = 4;
/// Its kind, and its bytes after a u32 length.
const HAS_MEMBER: u8 = 8;
/// The sending task's partition (u32), and its edge's time (i64) and flags (u8).
const HAS_CLOCK: u8 = 16;
/// There is no row, only a clock.
const IS_MARKER: u8 = 32;
/// Its [`Dating`] (u8).
const HAS_DATING: u8 = 64;
/// The row's writer (u64).
const HAS_WRITER: u8 = 128;

#[derive(Default)]
pub(crate) struct Envelope<'a> {
    pub row: Option<Row<'a>>,
    pub input: Option<&'a [u8]>,
    pub clock: Option<(u32, Watermark)>,
}

impl<'a> Envelope<'a> {
    pub fn of(row: Row<'a>) -> Envelope<'a> {
        Envelope { row: Some(row), ..Envelope::default() }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let row = self.row.unwrap_or_default();
        let flags = [
            (row.window.is_some(), HAS_WINDOW),
            (self.input.is_some(), HAS_INPUT),
            (!row.headers.is_empty(), HAS_HEADERS),
            (row.member.is_some(), HAS_MEMBER),
            (self.clock.is_some(), HAS_CLOCK),
            (self.row.is_none(), IS_MARKER),
            (row.dating != Dating::Event, HAS_DATING),
            (row.writer.is_some(), HAS_WRITER),
        ];
        let flags =
            flags.iter().fold(0, |all, &(is_set, flag)| if is_set { all | flag } else { all });
        out.extend([FORMAT, flags, Kind::code_of(row.key), Kind::code_of(row.value)]);
        out.extend(row.time.to_le_bytes());
        if let Some(window) = row.window {
            out.extend([window.start, window.end].map(i64::to_le_bytes).as_flattened());
        }
        if let Some(name) = self.input {
            out.push(name.len() as u8);
            out.extend_from_slice(name);
        }
        if !row.headers.is_empty() {
            push_framed(out, row.headers);
        }
        if let Some(member) = row.member {
            out.push(member.kind as u8);
            push_framed(out, member.bytes);
        }
        if let Some((partition, clock)) = self.clock {
            let (time, flags) = clock.into();
            out.extend(partition.to_le_bytes());
            out.extend(time.to_le_bytes());
            out.push(flags);
        }
        if row.dating != Dating::Event {
            out.push(row.dating as u8);
        }
        if let Some(writer) = row.writer {
            out.extend(writer.get().to_le_bytes());
        }
        out.extend_from_slice(row.value.map_or(&[], |value| value.bytes));
    }

    #[inline(always)]
    pub fn decode(key: &'a [u8], mut value: &'a [u8]) -> Option<Envelope<'a>> {
        let rest = &mut value;
        let [FORMAT, flags, key_kind, value_kind] = take(rest)? else {
            return None;
        };
        let datum = |code, bytes| Some(Datum { kind: Kind::from_code(code)?, bytes });
        let mut envelope = Envelope::default();
        let mut row = Row { time: take_time(rest)?, ..Row::default() };
        if flags & HAS_WINDOW != 0 {
            row.window = Some(Window { start: take_time(rest)?, end: take_time(rest)? });
        }
        if flags & HAS_INPUT != 0 {
            let [length] = take(rest)?;
            envelope.input = Some(rest.split_off(..usize::from(length))?);
        }
        if flags & HAS_HEADERS != 0 {
            row.headers = take_framed(rest).filter(|packed| headers::is_well_formed(packed))?;
        }
        if flags & HAS_MEMBER != 0 {
            let [kind] = take(rest)?;
            row.member = datum(kind, take_framed(rest)?);
        }
        if flags & HAS_CLOCK != 0 {
            let (partition, time, [flags]) = (take(rest)?, take(rest)?, take(rest)?);
            let time = i64::from_le_bytes(time).clamp(-1, crate::TIME_MAX);
            envelope.clock = Some((u32::from_le_bytes(partition), (time, flags).into()));
        }
        if flags & HAS_DATING != 0 {
            let all =
                [Dating::Event, Dating::Snapshot, Dating::Unknown, Dating::Past, Dating::Combined];
            row.dating = *all.get(usize::from(u8::from_le_bytes(take(rest)?)))?;
        }
        if flags & HAS_WRITER != 0 {
            row.writer = NonZeroU64::new(u64::from_le_bytes(take(rest)?));
        }
        (row.key, row.value) = (datum(key_kind, key), datum(value_kind, rest));
        envelope.row = (flags & IS_MARKER == 0).then_some(row);
        Some(envelope)
    }
}

/// The event time of a repartition record, unless it is only a marker.
pub fn repartitioned_time(record: &Record) -> Option<i64> {
    Some(Envelope::decode(&[], record.value?)?.row?.time)
}

#[inline]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// A window's end may lie past the last timestamp.
fn take_time(rest: &mut &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(take(rest)?)).filter(|time| (0..=2 * crate::TIME_MAX).contains(time))
}
