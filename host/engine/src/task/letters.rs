//! Dead letters, and how one goes back into the node that failed on it.
//!
//! The header `wasmill.replay` is the task's partition and the node's sort. For a step there follow
//! the number of its input, and in base64 the row's envelope without its value and headers.

use super::Task;
use super::feed::Feed;
use crate::envelope::Envelope;
use crate::output::emitter::{Emitter, check_accepted};
use crate::stored::{self, REPLAYED};
use crate::{Batch, Fault, Origin, Record, Records, Row, Running, StoreError};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use wasmill_formats::{Datum, headers};
use wasmill_pipeline::{Work, unaliased};

const NAMES: [&str; 10] = [
    "topic",
    "partition",
    "offset",
    "timestamp",
    "step",
    "version",
    "cause",
    "replay",
    "stored",
    "edition",
];
const PREFIX: &str = "wasmill.";

/// What it takes to try a record again. A table's update gets none, since it could undo a later
/// one, and nor does what time has set off.
pub(super) enum Ticket<'a> {
    Source,
    Regroup(Row<'a>),
    Step(Row<'a>),
}

impl Ticket<'_> {
    fn text(&self, partition: u32) -> String {
        let (sort, row) = match *self {
            Ticket::Source => return format!("{partition} source"),
            Ticket::Regroup(row) => ("regroup", row),
            Ticket::Step(row) => ("step", row),
        };
        let (value, mut envelope) =
            (row.value.map(|value| Datum { bytes: &[], ..value }), Vec::new());
        Envelope::of(Row { value, headers: &[], ..row }).encode(&mut envelope);
        format!("{partition} {sort} {} {}", row.input, BASE64_STANDARD.encode(envelope))
    }
}

pub(super) fn post(
    fault: &Fault,
    record: Record,
    ticket: Option<Ticket>,
    out: &mut Emitter,
) -> Result<(), String> {
    let origin = fault.origin.as_ref();
    let values = [
        origin.map(|origin| unaliased(&origin.topic).to_owned()),
        origin.map(|origin| origin.partition.to_string()),
        origin.map(|origin| origin.offset.to_string()),
        Some(record.time.to_string()),
        Some(fault.step.clone()),
        fault.version.map(|version| version.to_string()),
        Some(fault.cause.clone()),
        ticket.map(|ticket| ticket.text(out.partition)),
        out.topology
            .pipeline
            .stored_name(&fault.step)
            .filter(|&it| it != fault.step)
            .map(Into::into),
        Some(out.topology.pipeline.edition).filter(|&it| it > 0).map(|it| it.to_string()),
    ];
    let mut packed = record.headers.to_vec();
    for (name, value) in NAMES.iter().zip(values).filter_map(|(name, value)| Some((name, value?))) {
        headers::push(&mut packed, &format!("{PREFIX}{name}"), Some(value.as_bytes()));
    }
    let letter = Record {
        topic: out.topology.plan.dead_letters.ok_or("there is no topic for it")?,
        partition: None,
        // The record's own time may be the very thing that is wrong with it.
        time: out.now,
        headers: &packed,
        ..record
    };
    check_accepted(out.topology, &letter, out.now)?;
    out.outbox.push(letter);
    Ok(())
}

/// A record of the dead-letter topic.
pub struct Letter<'a> {
    pub record: Record<'a>,
    /// The source or step that failed.
    pub step: &'a str,
    /// Its stored name, which a rename leaves as it is.
    pub stored: &'a str,
    /// Of the state that it failed on.
    pub edition: u32,
    pub version: Option<u32>,
    pub cause: &'a str,
    pub origin: Option<Origin>,
    /// The failed record's own.
    pub time: i64,
    pub headers: Vec<u8>,
    ticket: Option<&'a str>,
}

impl<'a> Letter<'a> {
    /// Nothing for a record that Wasmill did not write.
    pub fn read(record: Record<'a>) -> Option<Letter<'a>> {
        let (mut values, mut own) = ([None; NAMES.len()], Vec::new());
        for (name, value) in headers::iter(record.headers) {
            match NAMES.iter().position(|known| name.strip_prefix(PREFIX) == Some(known)) {
                Some(index) => values[index] = value.and_then(|value| str::from_utf8(value).ok()),
                None => headers::push(&mut own, name, value),
            }
        }
        let [topic, partition, offset, time, step, version, cause, ticket, stored, edition] =
            values;
        let origin = || {
            Some(Origin {
                topic: topic?.into(),
                partition: partition?.parse().ok()?,
                offset: offset?.parse().ok()?,
            })
        };
        let version = version.and_then(|version| version.parse().ok());
        Some(Letter {
            record,
            step: step?,
            stored: stored.or(step)?,
            edition: edition.map_or(Ok(0), str::parse).ok()?,
            version,
            cause: cause?,
            origin: origin(),
            time: time?.parse().ok()?,
            headers: own,
            ticket,
        })
    }

    /// The partition of the task that wrote it, if it can be replayed.
    pub fn task_partition(&self) -> Option<u32> {
        self.ticket?.split(' ').next()?.parse().ok()
    }

    pub fn can_replay_in(&self, pipeline: &wasmill_pipeline::Pipeline) -> bool {
        self.task_partition().is_some() && pipeline.name_of_stored(self.stored).is_some()
    }

    fn rows(&self, input: &str, envelope: &str, inputs: usize) -> Option<Batch> {
        let envelope = BASE64_STANDARD.decode(envelope).ok()?;
        let row = Envelope::decode(self.record.key.unwrap_or_default(), &envelope)?.row?;
        let value = row.value.zip(self.record.value).map(|(value, bytes)| Datum { bytes, ..value });
        let input = input.parse().ok().filter(|&input| usize::from(input) < inputs).unwrap_or(0);
        Some([Row { value, input, headers: &self.headers, ..row }].into_iter().collect())
    }
}

fn mark_key(name: &str) -> Vec<u8> {
    [&[REPLAYED.space], name.as_bytes()].concat()
}

impl Task {
    /// Whether it runs any part of the source or step with this stored name.
    pub fn has_part_in(&self, name: &str) -> bool {
        self.specs().iter().any(|node| self.topology.pipeline.stored_name_of(node.work) == name)
    }

    /// The offset before which it has dealt with all dead letters that go by this name.
    pub fn replayed_until(&mut self, name: &str) -> Result<i64, StoreError> {
        let mut until = 0;
        for (_, state) in &mut self.states {
            until = state.get(&mark_key(name))?.map_or(Ok(0), stored::number)?.max(until);
        }
        Ok(until)
    }

    /// In each of its stores, since any of them may outlast the others when the pipeline is edited.
    pub fn note_replayed(&mut self, name: &str, until: i64) -> Result<(), StoreError> {
        for (_, state) in &mut self.states {
            let until = until.max(state.get(&mark_key(name))?.map_or(Ok(0), stored::number)?);
            state.put_own(&mark_key(name), &until.to_le_bytes()).map_err(StoreError::from)?;
            state.forget_undo();
        }
        Ok(())
    }

    fn node_of(&self, letter: &Letter) -> Option<usize> {
        let sort = letter.ticket?.split(' ').nth(1)?;
        self.specs().iter().position(|node| {
            let is_of_sort = matches!(
                (node.work, sort),
                (Work::Source(_), "source")
                    | (Work::Regroup(_), "regroup")
                    | (Work::Step(_), "step")
            );
            is_of_sort && self.topology.pipeline.stored_name_of(node.work) == letter.stored
        })
    }

    /// A letter of an earlier edition follows its key, whose state may have moved since.
    pub fn is_in_partition_of(&self, letter: &Letter) -> bool {
        let Some(was) = letter.task_partition() else { return false };
        let has_state_moved = |&node: &usize| {
            letter.edition != self.topology.pipeline.edition && self.specs()[node].topic.is_none()
        };
        let now = |node| self.topology.plan.partition_now(self.stage, node, letter.record.key, was);
        self.partition == self.node_of(letter).filter(has_state_moved).map_or(was, now)
    }

    /// Returns whether it was this task's, or nothing if it has to be offered again. Should it fail
    /// once more, `on_error` applies once more.
    pub fn replay(
        &mut self,
        letter: &Letter,
        running: &mut [Running],
        now: i64,
    ) -> Result<Option<bool>, StoreError> {
        if self.paused.is_some() || self.is_behind() {
            return Ok(None);
        }
        let (topology, words) = (
            self.topology.clone(),
            letter.ticket.unwrap_or_default().split(' ').skip(1).collect::<Vec<_>>(),
        );
        let Some(node) = self.node_of(letter) else { return Ok(Some(false)) };
        let spec = &topology.plan.stages[self.stage].nodes[node];
        let (mut records, mut rows) = (Records::default(), None);
        let feed = match (spec.topic, &words[..]) {
            (Some(topic), _) => {
                let (partition, offset) = (
                    Some(self.partition),
                    letter.origin.as_ref().map_or(0, |origin| origin.offset),
                );
                records.push(Record {
                    topic,
                    partition,
                    offset,
                    time: letter.time,
                    headers: &letter.headers,
                    ..letter.record
                });
                Feed::Input(&records)
            }
            (None, [_, input, envelope]) => match letter.rows(
                input,
                envelope,
                spec.work.step().map_or(1, |step| topology.pipeline.steps[step].inputs.len()),
            ) {
                Some(found) => Feed::Letter { node, rows: rows.insert(found) },
                None => return Ok(Some(false)),
            },
            _ => return Ok(Some(false)),
        };
        let (taken, fault) = self.advance(feed, 0..1, running, now)?;
        self.pause_on(fault);

        Ok((taken == 1).then_some(true))
    }
}
