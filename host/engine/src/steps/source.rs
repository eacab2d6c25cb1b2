use crate::state::stored;
use crate::{Failure, Record, Row, TIME_MAX};
use wasmill_formats::{Datum, Key, Undecoded};
use wasmill_pipeline::Source;

/// A record's event time. One that cannot be read is -1, and nothing means that its schema has yet to arrive.
pub fn event_time(source: &Source, record: &Record) -> Option<i64> {
    let Some((field, value)) = source.timestamp.as_ref().zip(record.value) else {
        return Some(record.time);
    };
    let time = match source.transcoders.value.as_ref().map(|it| it.decode(value)) {
        None => str::from_utf8(value).ok().and_then(|json| field.find(json).ok()),
        Some(Ok(json)) => field.find(&json).ok(),
        Some(Err(Undecoded::Bad(_))) => None,
        Some(Err(Undecoded::Waiting)) => return None,
    };
    Some(time.unwrap_or(-1))
}

/// Hands over the entry that a global table's record sets or deletes, if it has a key.
pub fn global_entry(
    source: &Source,
    record: &Record,
    now: i64,
    take: impl FnOnce(&[u8], Option<&[u8]>),
) -> Result<(), Failure> {
    decode(source, record, now, |row| {
        if let Some(key) = row.key {
            let value =
                row.value.map(|_| [&stored::header(0)[..], &stored::pack_row(row)].concat());
            take(&stored::keyed(stored::ROW, 1, key.bytes, None), value.as_deref());
        }
        Ok(())
    })
}

/// Decodes one record, and finds its key and event time.
pub(crate) fn decode<T>(
    source: &Source,
    record: &Record,
    now: i64,
    take: impl FnOnce(Row) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let format = source.encoding.value;
    // Following a pointer checks the JSON on the way.
    let follows_pointer = source.key.is_some() || source.timestamp.is_some();
    let transcoded = source
        .transcoders
        .value
        .as_ref()
        .zip(record.value)
        .map(|(it, bytes)| it.decode(bytes))
        .transpose()?;
    let value = match record.value {
        _ if transcoded.is_some() => transcoded.as_deref().map(Datum::json),
        Some(bytes) if follows_pointer => Some(Datum { kind: format.kind(), bytes }),
        bytes => bytes.map(|bytes| format.decode(bytes)).transpose()?,
    };
    // A tombstone has nothing to point into, and keeps its own key and time.
    let json = value.filter(|_| follows_pointer).map(Datum::as_str).transpose()?;
    let extracted;
    let key = match (&source.key, json) {
        (Some(path), Some(json)) => {
            extracted = path.extract(json)?;
            extracted.as_ref().map(Key::datum)
        }
        _ => match (record.key, &source.transcoders.key) {
            (None, _) => None,
            (Some(key), None) => Some(source.encoding.key.decode(key).map_err(unfit_key)?),
            (Some(key), Some(transcoder)) => {
                extracted = transcoder.decode_key(key).map_err(|undecoded| match undecoded {
                    Undecoded::Bad(reason) => unfit_key(reason).into(),
                    waiting => waiting,
                })?;
                extracted.as_ref().map(Key::datum)
            }
        },
    };
    let time = match (&source.timestamp, json) {
        (Some(field), Some(json)) => field.find(json)?,
        // With no value to take it from, a tombstone makes do with its Kafka time, or the present.
        (Some(_), None) if !(0..=now).contains(&record.time) => now,
        _ => record.time,
    };
    check_time(source, time, now)?;
    let headers = record.headers;
    take(Row { key, value, headers, time, ..Row::default() })
}

fn unfit_key(reason: String) -> String {
    format!("its key does not fit `key_format`: {reason}")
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
