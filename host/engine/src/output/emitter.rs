//! Takes a node's output: to the next nodes as rows, and out of the stage as records.

use super::{Tally, sinks};
use crate::batch::OUTPUT_BYTES_MAX;
use crate::envelope::Envelope;
use crate::records::RecordsMark;
use crate::{Batch, Dating, Failure, Record, Records, Row, Topology, Watermark};
use wasmill_pipeline::{Destination, Exit};

pub(crate) struct Emitter<'a> {
    pub topology: &'a Topology,
    pub exits: &'a [Exit],
    /// By branch; `None` where no node takes it.
    pub branches: &'a mut [Option<Batch>],
    pub outbox: &'a mut Records,
    pub tally: &'a mut Tally,
    pub now: i64,
    pub partition: u32,
    /// How many of its first branches give a table.
    pub(crate) table_branches: usize,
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
            match exit.to {
                Destination::Sink(_) if row.dating == Dating::Past => {}
                Destination::Sink(sink) => self.send_to_sink(sink, branch, &row)?,
                Destination::Repartition(_) | Destination::Gathering(_) => {
                    self.repartition(exit, &row)?
                }
            }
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

    fn send_to_sink(&mut self, number: usize, branch: u8, row: &Row) -> Result<(), String> {
        let sink = &self.topology.pipeline.sinks[number];
        let Some(choice) = &sink.choice else { return self.write(number, 0, row) };
        let chosen = sinks::choose(choice, row)
            .map_err(|reason| format!("it has no topic in sink `{}`: {reason}", sink.name))?;
        chosen.map_or(Ok(()), |topic| self.write(number, topic, row))?;
        // A table's row may have been in any of the others until now.
        let is_row = usize::from(branch) < self.table_branches && row.key.is_some();
        let own_headers = if chosen.is_none() { row.headers } else { &[] };
        let mut others = (0..sink.topics.len()).filter(|&it| Some(it) != chosen);
        others.try_for_each(|topic| match is_row || chosen.is_none() {
            true => self.write(number, topic, &Row { value: None, headers: own_headers, ..*row }),
            false => Ok(()),
        })
    }

    #[inline]
    fn write(&mut self, sink: usize, topic: usize, row: &Row) -> Result<(), String> {
        let (topology, now, outbox) = (self.topology, self.now, &mut *self.outbox);
        sinks::encode(topology, (sink, topic), row, now, &mut self.buffer, |record| {
            check_accepted(topology, &record, now).map(|()| outbox.push(record))
        })?;
        self.tally.written += 1;
        Ok(())
    }

    fn repartition(&mut self, exit: &Exit, row: &Row) -> Result<(), String> {
        self.buffer.clear();
        let input = match exit.to {
            Destination::Repartition(step) => Some(&self.topology.pipeline.steps[step]),
            _ => None,
        };
        let merger = input.filter(|step| step.inputs.len() > 1 && step.join().is_none());
        let input = merger.map(|step| step.inputs[usize::from(row.input)].stored.as_bytes());
        let clock = self.clock.map(|clock| (self.partition, Watermark { quiet: false, ..clock }));
        Envelope { row: Some(*row), input, clock }.encode(&mut self.buffer);
        let key = row.key.map(|key| key.bytes);
        let partitions = self.topology.plan.topic(exit.topic).partitions;
        let partition = Some(match (key, exit.to) {
            (None, Destination::Gathering(_)) => self.partition,
            _ => exit.home.partition_of(key.unwrap_or_default(), partitions),
        });
        let record = Record {
            topic: exit.topic,
            partition,
            offset: row.cause.into(),
            time: self.now,
            key,
            value: Some(&self.buffer),
            ..Record::default()
        };
        if key.is_none() && row.is_gap() {
            let others = (0..partitions).map(Some).filter(|&other| other != partition);
            others.for_each(|partition| self.outbox.push(Record { partition, ..record }));
        }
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
