//! What a sink makes of a row: which of its topics gets it, and as what record.

use crate::{Record, Row, Topology, Window};
use wasmill_formats::{
    Datum, Format, KEY_SCHEMA_HEADER, Kind, VALUE_SCHEMA_HEADER, excerpt, headers, partition_of,
    text_at,
};
use wasmill_pipeline::{Anchor, Sink, SinkTime, TopicBy, TopicChoice, WindowForm};

/// Where a sink with `window = "headers"` puts the bounds, as decimal milliseconds.
pub const WINDOW_HEADERS: [&str; 2] = ["wasmill.window.start", "wasmill.window.end"];

/// A place among the sink's topics. Nothing for a tombstone that does not say, which goes to all.
pub(super) fn choose(choice: &TopicChoice, row: &Row) -> Result<Option<usize>, String> {
    let word = match (&choice.by, row.value) {
        (TopicBy::Field(pointer), Some(value)) => match text_at(value, pointer) {
            Err(_) if choice.otherwise.is_some() => None,
            word => word?,
        },
        (TopicBy::Field(_), None) => None,
        (TopicBy::Header { header }, _) => {
            let last = headers::iter(row.headers).filter(|(name, _)| name == header).last();
            last.and_then(|(_, value)| Some(String::from_utf8_lossy(value?).into_owned()))
        }
    };
    if word.is_none() && row.value.is_none() {
        return Ok(None);
    }
    let listed = word.as_ref().and_then(|word| choice.words.get(word).copied());
    listed.or(choice.otherwise).map(Some).ok_or_else(|| {
        let said = word.map_or("names none".into(), |it| format!("says `{}`", excerpt(&it)));
        format!("its `topic_by` {said}; add that to the sink's `topics`, or give it a `topic` for all others")
    })
}

/// Gives `take` the record for one of a sink's topics.
#[inline]
pub(super) fn encode(
    topology: &Topology,
    (sink, topic): (usize, usize),
    row: &Row,
    now: i64,
    buffer: &mut Vec<u8>,
    take: impl FnOnce(Record) -> Result<(), String>,
) -> Result<(), String> {
    let (id, sink) = (topology.plan.sink_topics[sink][topic], &topology.pipeline.sinks[sink]);
    let transcoders = &sink.topics[topic].transcoders;
    let unfit = |part, reason| format!("its {part} does not fit sink `{}`: {reason}", sink.name);
    let encode_key = |key| match &transcoders.key {
        Some(transcoder) => transcoder.encode_key(key).map(Into::into),
        None => sink.encoding.key.encode(key),
    };
    let spelled = row.key.map(|key| match row.spelling {
        [] => key,
        bytes => Datum { bytes, ..key },
    });
    let key = spelled.map(encode_key).transpose().map_err(|reason| unfit("key", reason))?;
    let value = (row.value.map(|value| sink.encoding.value.encode(value)).transpose())
        .map_err(|reason| unfit("value", reason))?;
    let own_headers = without_schema_ids(sink, row);
    let record = Record {
        topic: id,
        partition: None,
        offset: row.cause.into(),
        time: if sink.timestamp == SinkTime::Now { now } else { row.time },
        key: key.as_deref(),
        value: value.as_deref(),
        headers: own_headers.as_deref().unwrap_or(row.headers),
        rows_left: 0,
    };
    let record = match row.window {
        Some(window) => with_window(topology, sink, record, window, buffer),
        None => record,
    };
    let Some((transcoder, json)) = transcoders.value.as_ref().zip(record.value) else {
        return take(record);
    };
    let transcoded = Datum::raw(json).as_str().and_then(|json| transcoder.encode(json));
    take(Record { value: Some(&transcoded.map_err(|reason| unfit("value", reason))?), ..record })
}

/// Nothing if the row has none to lose. An id holds only for bytes that have not been decoded, and
/// Confluent's deserializers would prefer it to the sink's.
fn without_schema_ids(sink: &Sink, row: &Row) -> Option<Vec<u8>> {
    let is_raw = |format, datum: Option<Datum>| {
        format == Format::Bytes && datum.is_none_or(|it| it.kind == Kind::Bytes)
    };
    let is_stale = |name| match name {
        KEY_SCHEMA_HEADER => !is_raw(sink.encoding.key, row.key),
        VALUE_SCHEMA_HEADER => !is_raw(sink.encoding.value, row.value),
        _ => false,
    };
    headers::iter(row.headers).any(|(name, _)| is_stale(name)).then(|| {
        let (mut packed, kept) =
            (Vec::new(), headers::iter(row.headers).filter(|(name, _)| !is_stale(name)));
        kept.for_each(|(name, value)| headers::push(&mut packed, name, value));
        packed
    })
}

fn with_window<'a>(
    topology: &Topology,
    sink: &Sink,
    record: Record<'a>,
    window: Window,
    buffer: &'a mut Vec<u8>,
) -> Record<'a> {
    let Window { start, end } = window;
    buffer.clear();
    match sink.window {
        WindowForm::Value => {
            for (opening, bound) in [(&b"{\"start\":"[..], start), (b",\"end\":", end)] {
                buffer.extend_from_slice(opening);
                buffer.extend_from_slice(itoa::Buffer::new().format(bound).as_bytes());
            }
            buffer.extend_from_slice(b",\"value\":");
            buffer.extend_from_slice(record.value.unwrap_or(b"null"));
            buffer.push(b'}');
            Record { value: Some(buffer), ..record }
        }
        WindowForm::Headers => {
            buffer.extend_from_slice(record.headers);
            for (name, bound) in WINDOW_HEADERS.into_iter().zip([start, end]) {
                headers::push(buffer, name, Some(bound.to_string().as_bytes()));
            }
            Record { headers: buffer, ..record }
        }
        // As Kafka Streams writes and places it: a session's end too, and by the plain key.
        WindowForm::Key => {
            let key = record.key.unwrap_or_default();
            let has_sessions = sink
                .inputs
                .iter()
                .any(|input| topology.pipeline.edge(input).window == Some(Anchor::End));
            buffer.extend_from_slice(key);
            buffer.extend(has_sessions.then(|| end.to_be_bytes()).iter().flatten());
            buffer.extend(start.to_be_bytes());
            let partition = Some(partition_of(key, topology.plan.topic(record.topic).partitions));
            Record { key: Some(buffer), partition, ..record }
        }
    }
}
