use crate::task::Emitter;
use crate::{Failure, Record, Row};
use wasmill_formats::{Datum, Key, timestamp_in};
use wasmill_pipeline::Source;

/// Decodes one record, and finds its key and event time.
pub(crate) fn read(
    source: &Source,
    record: &Record,
    cause: u32,
    out: &mut Emitter,
) -> Result<(), Failure> {
    let format = source.encoding.value;
    // Following a pointer checks the JSON on the way.
    let follows_pointer = source.key.is_some() || source.timestamp.is_some();
    let value = match record.value {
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
        _ => (record.key.map(|key| source.encoding.key.decode(key)).transpose())
            .map_err(|reason| format!("its key does not fit `key_format`: {reason}"))?,
    };
    let time = match (&source.timestamp, json) {
        (Some((pointer, unit)), Some(json)) => timestamp_in(json, pointer, *unit)?,
        _ => record.time,
    };
    check_time(source, time, out.now)?;
    let headers = record.headers;
    out.push(0, Row { key, value, headers, time, cause, ..Row::default() })
}

fn check_time(source: &Source, time: i64, now: i64) -> Result<(), String> {
    if time < 0 {
        return Err(format!("its timestamp, {time}, is negative"));
    }
    if time - now > source.max_future.as_millis() as i64 {
        return Err(format!(
            "its timestamp, {time} ms, is {} s ahead of the clock; \
             check the source's `timestamp_unit`, or raise its `max_future`",
            (time - now) / 1000
        ));
    }
    Ok(())
}
