//! Takes a node's output: to the next nodes as rows, and out of the stage as records.

use super::Tally;
use crate::batch::OUTPUT_BYTES_MAX;
use crate::envelope::Envelope;
use crate::records::RecordsMark;
use crate::{Batch, Dating, Failure, Record, Records, Row, Topology, Watermark, Window};
use wasmill_formats::{
    Datum, Format, KEY_SCHEMA_HEADER, Kind, VALUE_SCHEMA_HEADER, headers, partition_of,
};
use wasmill_pipeline::{Anchor, Destination, Exit, Sink, SinkTime, WindowForm};

/// Where a sink with `window = "headers"` puts the bounds, as decimal milliseconds.
pub const WINDOW_HEADERS: [&str; 2] = ["wasmill.window.start", "wasmill.window.end"];

pub(crate) struct Emitter<'a> {
    pub topology: &'a Topology,
    pub exits: &'a [Exit],
    /// By branch; `None` where no node takes it.
    pub branches: &'a mut [Option<Batch>],
    pub outbox: &'a mut Records,
    pub tally: &'a mut Tally,
    pub now: i64,
    pub partition: u32,
    /// The clock that repartition records carry: the one from before this pass, which is safe.
    pub(crate) clock: Option<Watermark>,
    pub(crate) outbox_bytes_max: usize,
    pub(crate) buffer: Vec<u8>,
}

pub(crate) struct EmitterMark {
    branches: Vec<usize>,
    outbox: RecordsMark,
    tally: Tally,
}

impl Emitter<'_> {
    #[inline(always)]
    pub fn push(&mut self, branch: u8, row: Row) -> Result<(), Failure> {
        for exit in self.exits.iter().filter(|exit| exit.branch == branch) {
            self.send(exit, &row)?;
        }
        if let Some(Some(batch)) = self.branches.get_mut(usize::from(branch)) {
            batch.push(row);
            if batch.bytes() > OUTPUT_BYTES_MAX {
                return Err(Failure::TooLarge);
            }
        }
        if self.outbox.bytes() > self.outbox_bytes_max {
            return Err(Failure::TooLarge);
        }
        Ok(())
    }

    /// If a node takes it.
    #[inline]
    pub fn main_branch(&mut self) -> Option<&mut Batch> {
        self.branches.first_mut()?.as_mut()
    }

    /// Whether a step or a sink takes this branch.
    pub fn is_read(&self, branch: u8) -> bool {
        self.exits.iter().any(|exit| exit.branch == branch)
            || matches!(self.branches.get(usize::from(branch)), Some(Some(_)))
    }

    fn send(&mut self, exit: &Exit, row: &Row) -> Result<(), String> {
        let (key, value, transcoded, own_headers);
        let (topic, offset) = (exit.topic, i64::from(row.cause));
        let record = match exit.to {
            Destination::Sink(_) if row.dating == Dating::Past => return Ok(()),
            Destination::Sink(sink) => {
                let sink = &self.topology.pipeline.sinks[sink];
                let unfit = |part, reason| {
                    format!("its {part} does not fit sink `{}`: {reason}", sink.name)
                };
                let encode_key = |key| match &sink.transcoders.key {
                    Some(transcoder) => transcoder.encode_key(key).map(Into::into),
                    None => sink.encoding.key.encode(key),
                };
                let is_respelled = !row.spelling.is_empty();
                let spelled = row.key.map(|key| match is_respelled {
                    true => Datum { bytes: row.spelling, ..key },
                    false => key,
                });
                key =
                    (spelled.map(encode_key).transpose()).map_err(|reason| unfit("key", reason))?;
                value = (row.value.map(|value| sink.encoding.value.encode(value)).transpose())
                    .map_err(|reason| unfit("value", reason))?;
                self.tally.written += 1;
                own_headers = without_schema_ids(sink, row);
                let (key, value) = (key.as_deref(), value.as_deref());
                let record = Record {
                    topic,
                    partition: None,
                    offset,
                    time: if sink.timestamp == SinkTime::Now { self.now } else { row.time },
                    key,
                    value,
                    headers: own_headers.as_deref().unwrap_or(row.headers),
                    rows_left: 0,
                };
                let record = match row.window {
                    Some(window) => {
                        with_window(self.topology, sink, record, window, &mut self.buffer)
                    }
                    None => record,
                };
                match sink.transcoders.value.as_ref().zip(record.value) {
                    Some((transcoder, json)) => {
                        transcoded = Datum::raw(json)
                            .as_str()
                            .and_then(|json| transcoder.encode(json))
                            .map_err(|reason| unfit("value", reason))?;
                        Record { value: Some(&transcoded), ..record }
                    }
                    None => record,
                }
            }
            Destination::Repartition(_) | Destination::Gathering(_) => {
                self.buffer.clear();
                let input = match exit.to {
                    Destination::Repartition(step) => Some(&self.topology.pipeline.steps[step]),
                    _ => None,
                };
                let merger = input.filter(|step| step.inputs.len() > 1 && step.join().is_none());
                let input =
                    merger.map(|step| step.inputs[usize::from(row.input)].stored.as_bytes());
                let clock =
                    self.clock.map(|clock| (self.partition, Watermark { quiet: false, ..clock }));
                Envelope { row: Some(*row), input, clock }.encode(&mut self.buffer);
                let key = row.key.map(|key| key.bytes);
                let partitions = self.topology.plan.topic(topic).partitions;
                let partition = Some(match (key, exit.to) {
                    (None, Destination::Gathering(_)) => self.partition,
                    _ => exit.home.partition_of(key.unwrap_or_default(), partitions),
                });
                let record = Record {
                    topic,
                    partition,
                    offset,
                    time: self.now,
                    key,
                    value: Some(&self.buffer),
                    ..Record::default()
                };
                if key.is_none() && row.is_gap() {
                    let others = (0..partitions).map(Some).filter(|&other| other != partition);
                    others.for_each(|partition| self.outbox.push(Record { partition, ..record }));
                }
                record
            }
        };
        check_accepted(self.topology, &record, self.now)?;
        self.outbox.push(record);
        Ok(())
    }

    pub(crate) fn mark(&self) -> EmitterMark {
        EmitterMark {
            branches: self.branches.iter().flatten().map(Batch::len).collect(),
            outbox: self.outbox.mark(),
            tally: *self.tally,
        }
    }

    pub(crate) fn roll_back(&mut self, mark: EmitterMark) {
        for (batch, rows) in self.branches.iter_mut().flatten().zip(mark.branches) {
            batch.truncate(rows);
        }
        self.outbox.cut_back(mark.outbox);
        *self.tally = mark.tally;
    }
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

pub(crate) fn check_accepted(topology: &Topology, record: &Record, now: i64) -> Result<(), String> {
    let limits = topology.limits_of(record.topic);
    let topic = &topology.plan.topic(record.topic).name;
    let (bytes, time) = (record.bytes(), record.time);
    if bytes > limits.record_bytes_max {
        return Err(format!(
            "a result of {bytes} bytes is too large for topic `{topic}`, which takes {}. \
             Emit less, or raise that topic's max.message.bytes and restart",
            limits.record_bytes_max
        ));
    }
    if time - now > limits.millis_ahead_max || now - time > limits.millis_behind_max {
        let side = if time > now { "after" } else { "before" };
        return Err(format!(
            "topic `{topic}` would reject the timestamp {time}, which is too far from now. \
             Correct it, set timestamp = \"now\" in the sink, or raise that topic's \
             message.timestamp.{side}.max.ms"
        ));
    }
    if let Some(retention) = limits.retention_millis.filter(|&millis| now - time > millis) {
        return Err(format!(
            "a result with the timestamp {time} is older than the retention of topic `{topic}` \
             ({}), which would delete it at once. Set timestamp = \"now\" in the sink, or raise \
             that topic's retention.ms, and restart. Without the right to DescribeConfigs there, \
             7d is assumed",
            wasmill_pipeline::duration_text(retention)
        ));
    }
    if limits.compacted && record.key.is_none() {
        return Err(format!("topic `{topic}` is compacted, so it rejects a record with no key"));
    }
    Ok(())
}
