//! The value of a record on a repartition topic. Its key is the plain key.
//!
//! Format 1: format, flags, key kind, value kind, event time (i64), then what the flags announce
//! (window as two i64, input name after a u8 length, packed headers after a u32 length), then the
//! value. Numbers are little-endian. Event time is in here so that no broker setting can change
//! or reject it.

use crate::{Record, Row, Window};
use wasmill_formats::{Datum, Kind, headers};
use wasmill_pipeline::Step;

const FORMAT: u8 = 1;
const HAS_WINDOW: u8 = 1;
const HAS_INPUT: u8 = 2;
const HAS_HEADERS: u8 = 4;
const KNOWN_FLAGS: u8 = HAS_WINDOW | HAS_INPUT | HAS_HEADERS;

pub(crate) fn encode(row: &Row, step: &Step, out: &mut Vec<u8>) {
    let flags_at = out.len() + 1;
    out.extend([FORMAT, 0, Kind::code_of(row.key), Kind::code_of(row.value)]);
    out.extend(row.time.to_le_bytes());
    if let Some(window) = row.window {
        out[flags_at] |= HAS_WINDOW;
        out.extend(window.start.to_le_bytes());
        out.extend(window.end.to_le_bytes());
    }
    if step.inputs.len() > 1 {
        // By name, since the list may be reordered while the record waits.
        let name = &step.inputs[usize::from(row.input)].name;
        out[flags_at] |= HAS_INPUT;
        out.push(name.len() as u8);
        out.extend_from_slice(name.as_bytes());
    }
    if !row.headers.is_empty() {
        out[flags_at] |= HAS_HEADERS;
        out.extend((row.headers.len() as u32).to_le_bytes());
        out.extend_from_slice(row.headers);
    }
    out.extend_from_slice(row.value.map_or(&[], |value| value.bytes));
}

pub(crate) fn decode<'a>(record: &Record<'a>, step: &Step) -> Option<Row<'a>> {
    fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
        rest.split_off(..N)?.try_into().ok()
    }
    let rest = &mut record.value?;
    let [FORMAT, flags @ 0..=KNOWN_FLAGS, key_kind, value_kind] = take(rest)? else {
        return None;
    };
    let mut row = Row { time: i64::from_le_bytes(take(rest)?), ..Row::default() };
    if flags & HAS_WINDOW != 0 {
        let (start, end) = (i64::from_le_bytes(take(rest)?), i64::from_le_bytes(take(rest)?));
        row.window = Some(Window { start, end });
    }
    if flags & HAS_INPUT != 0 {
        let [length] = take(rest)?;
        let name = rest.split_off(..usize::from(length))?;
        let input = step.inputs.iter().position(|input| input.name.as_bytes() == name);
        row.input = input.unwrap_or(0) as u8;
    }
    if flags & HAS_HEADERS != 0 {
        let length = u32::from_le_bytes(take(rest)?);
        row.headers = rest.split_off(..length as usize)?;
    }
    let datum = |code, bytes| Some(Datum { kind: Kind::from_code(code)?, bytes });
    row.key = datum(key_kind, record.key.unwrap_or_default());
    row.value = datum(value_kind, rest);
    (row.time >= 0 && headers::is_well_formed(row.headers)).then_some(row)
}
