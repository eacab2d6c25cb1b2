//! Takes a node's output: to the next nodes as rows, and out of the stage as records.

use super::Tally;
use crate::records::RecordsMark;
use crate::{Batch, Blueprint, Failure, Record, Records, Row, repartition};
use wasmill_formats::partition_of;
use wasmill_pipeline::{Destination, Exit};

/// The most that one node may produce from one batch.
pub(super) const OUTPUT_BYTES_MAX: usize = 128 << 20;

pub(crate) struct Emitter<'a> {
    pub blueprint: &'a Blueprint,
    pub exits: &'a [Exit],
    /// By branch; `None` where no node takes it.
    pub branches: &'a mut [Option<Batch>],
    pub outbox: &'a mut Records,
    pub tally: &'a mut Tally,
    pub now: i64,
    pub(super) outbox_bytes_max: usize,
    pub(super) buffer: Vec<u8>,
}

pub(super) struct EmitterMark {
    branches: Vec<usize>,
    outbox: RecordsMark,
    tally: Tally,
}

impl Emitter<'_> {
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

    fn send(&mut self, exit: &Exit, row: &Row) -> Result<(), String> {
        let (key, value);
        let (topic, offset) = (exit.topic, i64::from(row.cause));
        let record = match exit.to {
            Destination::Sink(sink) => {
                let sink = &self.blueprint.pipeline.sinks[sink];
                let unfit = |part, reason| {
                    format!("its {part} does not fit sink `{}`: {reason}", sink.name)
                };
                key = (row.key.map(|key| sink.encoding.key.encode(key)).transpose())
                    .map_err(|reason| unfit("key", reason))?;
                value = (row.value.map(|value| sink.encoding.value.encode(value)).transpose())
                    .map_err(|reason| unfit("value", reason))?;
                self.tally.written += 1;
                let (key, value) = (key.as_deref(), value.as_deref());
                Record {
                    topic,
                    partition: None,
                    offset,
                    time: row.time,
                    key,
                    value,
                    headers: row.headers,
                }
            }
            Destination::Repartition(step) => {
                self.buffer.clear();
                repartition::encode(row, &self.blueprint.pipeline.steps[step], &mut self.buffer);
                let key = row.key.map(|key| key.bytes);
                let partitions = self.blueprint.layout.topic(topic).partitions;
                let partition = Some(partition_of(key.unwrap_or_default(), partitions));
                Record {
                    topic,
                    partition,
                    offset,
                    time: self.now,
                    key,
                    value: Some(&self.buffer),
                    headers: &[],
                }
            }
        };
        check_accepted(self.blueprint, &record, self.now)?;
        self.outbox.push(record);
        Ok(())
    }

    pub(super) fn mark(&self) -> EmitterMark {
        EmitterMark {
            branches: self.branches.iter().flatten().map(Batch::len).collect(),
            outbox: self.outbox.mark(),
            tally: *self.tally,
        }
    }

    pub(super) fn roll_back(&mut self, mark: EmitterMark) {
        for (batch, rows) in self.branches.iter_mut().flatten().zip(mark.branches) {
            batch.truncate(rows);
        }
        self.outbox.cut_back(mark.outbox);
        *self.tally = mark.tally;
    }
}

pub(super) fn check_accepted(
    blueprint: &Blueprint,
    record: &Record,
    now: i64,
) -> Result<(), String> {
    let limits = blueprint.limits_of(record.topic);
    let topic = &blueprint.layout.topic(record.topic).name;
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
             Correct it, or raise that topic's message.timestamp.{side}.max.ms"
        ));
    }
    if limits.compacted && record.key.is_none() {
        return Err(format!("topic `{topic}` is compacted, so it rejects a record with no key"));
    }
    Ok(())
}
