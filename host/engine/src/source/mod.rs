//! From a topic's record to a row: its value, its key and its event time.

mod keys;
mod scanner;

pub use keys::placing_key;
pub(crate) use keys::{own_key, writer_key};
pub(crate) use scanner::Scanner;

use crate::operators::tables::writers::{Rekeying, Written};
use crate::output::Emitter;
use crate::records::Decoded;
use crate::{Dating, Failure, Record, Row, State, TIME_MAX};
use std::borrow::Cow;
use wasmill_formats::debezium::ChangeEvent;
use wasmill_formats::{Datum, Format, Key, Place, Undecoded, VALUE_SCHEMA_HEADER};
use wasmill_pipeline::{EdgeKind, Source};

/// Decodes as much as gives the record's place in the order of event time. Nothing means that its schema
/// has yet to arrive.
#[inline]
pub fn predecode(source: &Source, record: &Record) -> Option<Decoded> {
    if source.timestamp.is_none() && source.envelope.is_none() {
        return Some(Decoded { time: Some(record.time), ..Decoded::default() });
    }
    let json = match json_of(source, record) {
        Ok(json) => json,
        Err(Undecoded::Waiting) => return None,
        Err(Undecoded::Bad(_)) => return Some(Decoded::default()),
    };
    if source.envelope.is_some() {
        let event = json.as_deref().and_then(|json| ChangeEvent::read(json).ok()?);
        let time = event.as_ref().and_then(|event| match is_timeless(source, event) {
            true => Some(0),
            false => time_of_change(source, event, record).ok(),
        });
        return Some(Decoded { time, json: None, event: event.map(|it| it.into_owned().into()) });
    }
    let time = match json.as_deref().zip(source.timestamp.as_ref()) {
        Some((json, field)) => field.find(json).ok(),
        None => Some(record.time),
    };
    let json = json.filter(|_| source.transcoders.value.is_some()).map(Cow::into_owned);
    Some(Decoded { time, json, event: None })
}

/// Decodes one record, and finds its key and event time. `written` is the row that its Kafka key
/// last wrote, and when. The tombstone that follows a change event's delete gives nothing.
#[inline]
pub(crate) fn decode<T>(
    source: &Source,
    (record, decoded): (&Record, &Decoded),
    now: i64,
    written: Option<(Datum, i64)>,
    take: impl FnOnce(Row) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    let scanner = &mut Scanner::default();
    decode_with(scanner, source, (record, decoded), now, written, |row, _| take(row))
}

/// As [`decode`]. `take` also gets what the scanner has found in the row's value.
#[inline]
fn decode_with<T>(
    scanner: &mut Scanner,
    source: &Source,
    (record, decoded): (&Record, &Decoded),
    now: i64,
    written: Option<(Datum, i64)>,
    take: impl FnOnce(Row, &[Place]) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    let format = source.encoding.value;
    refuse_frame(format, record.value, "format")?;
    // Following a pointer checks the JSON on the way.
    let is_read = source.key.is_some()
        || source.timestamp.is_some()
        || source.envelope.is_some()
        || !scanner.is_empty();
    let text = match &decoded.json {
        Some(json) => Some(Cow::from(json)),
        None if decoded.event.is_some() => None,
        None if is_read || source.transcoders.value.is_some() => json_of(source, record)?,
        None => None,
    };
    let event = text.as_deref().filter(|_| source.envelope.is_some()).map(ChangeEvent::read);
    let read = event.transpose()?.flatten();
    let event = decoded.event.as_deref().or(read.as_ref());
    // A tombstone has nothing to point into.
    let (json, value) = match (&event, text.as_deref()) {
        (Some(event), _) => {
            let row = event.row.as_deref();
            (row, row.filter(|_| !event.is_delete).map(Datum::json))
        }
        (None, _) if source.envelope.is_some() && written.is_none() => return Ok(None),
        (None, _) if source.envelope.is_some() => (None, None),
        (None, Some(json)) => (Some(json), Some(Datum::json(json))),
        (None, None) => (None, record.value.map(|bytes| format.decode(bytes)).transpose()?),
    };
    let json = json.map(|json| scanner.scan(json)).transpose()?;
    let deleted = written.filter(|_| value.is_none());
    let pointed_at = match (&source.key, json, value) {
        (Some(path), Some(json), Some(_)) => Some(path.extract(json, source.keying)?),
        // A delete may have no more of its row than the primary key.
        (Some(path), Some(json), None) => path.find(json.json, source.keying)?.map(Some),
        _ => None,
    };
    let (key, spelling) = match (deleted, pointed_at) {
        (Some((key, _)), _) => (Some(key.into()), Cow::default()),
        (None, Some(key)) => (key, Cow::default()),
        (None, None) => own_key(source, record, source.keying)?,
    };
    let time = match (&event, &source.timestamp, json) {
        (Some(event), ..) => {
            time_of_change(source, event, record)?.max(deleted.map_or(i64::MIN, |(_, time)| time))
        }
        (None, Some(field), Some(json)) => decoded.time.map_or_else(|| field.find_in(json), Ok)?,
        // With no value to take it from, a tombstone makes do with its Kafka time, or the present.
        (None, Some(_), None) if !(0..=now).contains(&record.time) => now,
        _ => record.time,
    };
    check_time(source, time, now)?;
    let dating = match &event {
        Some(event) if is_timeless(source, event) => Dating::Snapshot,
        _ if value.is_none() && source.gives.has_untimed_deletes => Dating::Unknown,
        _ => Dating::Event,
    };
    let (key, spelling, headers) = (key.as_ref().map(Key::datum), &*spelling, record.headers);
    let places = json.filter(|_| value.is_some()).map_or(&[][..], |json| json.places);
    take(Row { key, spelling, value, headers, time, dating, ..Row::default() }, places).map(Some)
}

/// Whether it stores which row each Kafka key last wrote. For change events, that tells the
/// tombstone after a delete from one whose delete has been compacted away.
pub(crate) fn remembers_keys(source: &Source) -> bool {
    source.gives.kind != EdgeKind::Stream && (source.key.is_some() || source.envelope.is_some())
}

/// Decodes a record and sends its row, unless that is a table's and has no key. `then` is shown the
/// row. The record's partition may be any number that stands for one.
#[inline]
pub(crate) fn send<T>(
    (source, scanner): (&Source, &mut Scanner),
    (record, decoded): (&Record, &Decoded),
    cause: u32,
    state: &mut State,
    out: &mut Emitter,
    then: impl FnOnce(Row, &mut Emitter) -> T,
) -> Result<Option<T>, Failure> {
    if !remembers_keys(source) {
        return decode_with(scanner, source, (record, decoded), out.now, None, |row, places| {
            if row.key.is_some() || source.gives.kind != EdgeKind::Table {
                out.push(0, Row { cause, ..row })?;
                out.main_branch().into_iter().for_each(|rows| rows.note_fields(places));
            }
            Ok(then(row, out))
        });
    }
    let own = writer_key(source, record)?;
    let own = own.as_ref().map(|key| key.datum().bytes);
    let written = own.map(|own| Written::load(state, own)).transpose()?;
    let known = written.as_ref().map_or(Ok(None), Written::only_row)?;
    let marks = (state.mark(), out.mark());
    let outcome = decode_with(scanner, source, (record, decoded), out.now, known, |row, _| {
        let row = Row { cause, ..row };
        let is_spread =
            source.key.is_some() && out.topology.plan.topic(record.topic).partitions > 1;
        let rows = row.key.map(|_| (0, row));
        let rekeying = Rekeying {
            input: source.gives,
            replaces: source.envelope.is_some(),
            is_spread,
            partition: record.partition.unwrap_or(out.partition),
        };
        rekeying.send(state, out, own.zip(written.as_ref()), row, rows.as_slice())?;
        Ok(then(row, out))
    });
    if outcome.is_err() {
        state.roll_back(marks.0);
        out.roll_back(marks.1);
    }
    outcome
}

/// Sends a record undecoded to the partition of its Kafka key, with its event time, unless it is bad
/// or its row has no key. `then` is shown the row.
pub(crate) fn gather<T>(
    source: &Source,
    (record, decoded): (&Record, &Decoded),
    cause: u32,
    out: &mut Emitter,
    then: impl FnOnce(Row, &mut Emitter) -> T,
) -> Result<Option<T>, Failure> {
    let key = record.key.and_then(|key| placing_key(source, key));
    let [key, value] = [key.as_deref(), record.value].map(|bytes| bytes.map(Datum::raw));
    let whole =
        Row { key, value, headers: record.headers, time: record.time, cause, ..Row::default() };
    if source.envelope.is_some() && value.is_none() {
        // It follows a change event's delete, and must do so at once.
        return out.push(0, Row { dating: Dating::Snapshot, ..whole }).map(|()| None);
    }
    // Which row a tombstone deletes is found out later.
    decode(source, (record, decoded), out.now, key.map(|key| (key, 0)), |row| {
        if row.key.is_some() {
            out.push(0, Row { time: row.time, dating: row.dating, ..whole })?;
        }
        Ok(then(row, out))
    })
}

#[inline]
fn refuse_frame(format: Format, bytes: Option<&[u8]>, setting: &str) -> Result<(), String> {
    let fitting = match bytes {
        Some([0, 0..0x80, _, _, _, body @ ..]) if format == Format::Json => {
            match format.decode(body) {
                Ok(_) => r#""json-schema""#,
                Err(_) => r#""avro" or "protobuf""#,
            }
        }
        _ => return Ok(()),
    };
    Err(format!(
        "it is not JSON, but begins with a schema registry's header; give the source {setting} = {fitting}"
    ))
}

fn json_of<'a>(source: &Source, record: &Record<'a>) -> Result<Option<Cow<'a, str>>, Undecoded> {
    Ok(match (record.value, &source.transcoders.value) {
        (None, _) => None,
        (Some(bytes), None) => Some(Datum::raw(bytes).as_str()?.into()),
        (Some(bytes), Some(transcoder)) => {
            Some(transcoder.decode_part(bytes, record.headers, VALUE_SCHEMA_HEADER)?.into())
        }
    })
}

fn is_timeless(source: &Source, event: &ChangeEvent) -> bool {
    event.is_snapshot && source.gives.kind != EdgeKind::Stream
}

fn time_of_change(source: &Source, event: &ChangeEvent, record: &Record) -> Result<i64, String> {
    let changed_at = event.time.unwrap_or(record.time);
    match source.timestamp.as_ref().zip(event.row.as_deref()).map(|(field, row)| field.find(row)) {
        // The field says when the row was last written, and it has held since then.
        Some(written_at) if event.is_delete => Ok(written_at.unwrap_or(0).max(changed_at)),
        Some(time) => time,
        None => Ok(changed_at),
    }
}

/// What the `key` pointer finds in a record that is bad for some other reason.
pub(crate) fn pointed_key(source: &Source, record: &Record) -> Option<Key<'static>> {
    let (path, json) = (source.key.as_ref()?, json_of(source, record).ok()??);
    let row = match source.envelope {
        Some(_) => ChangeEvent::read(&json).ok()??.row?,
        None => Cow::Borrowed(&*json),
    };
    path.find(&row, source.keying).ok()?.map(Key::into_owned)
}

fn check_time(source: &Source, time: i64, now: i64) -> Result<(), String> {
    if time < 0 {
        return Err(format!("its timestamp, {time}, is negative"));
    }
    if time - now > source.max_future.as_millis() as i64 || time > TIME_MAX {
        return Err(format!(
            "its timestamp, {time} ms, is {} s ahead of the clock; \
             check the source's `timestamp_unit`, or raise its `max_future`",
            (time - now) / 1000
        ));
    }
    Ok(())
}
