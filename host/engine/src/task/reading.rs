//! The nodes that read a topic, and the clocks that they set.

use super::Clocks;
use super::emitter::Emitter;
use super::fault::{Blame, Halt};
use super::letters::Ticket;
use super::pass::Feed;
use crate::clock::{EdgeClock, Tick};
use crate::envelope::Envelope;
use crate::steps::source;
use crate::{Blueprint, Failure, Record, Row, StoreError};
use wasmill_pipeline::{EdgeKind, Node, Work};

pub(super) fn read(
    node: &Node,
    clocks: &mut Clocks,
    mut blame: Blame,
    mut out: Emitter,
) -> Result<Vec<Tick>, Halt> {
    let mut ticks = Vec::new();
    let Feed::Input(records) = blame.feed else {
        if let Some(clock) = clocks.resting.take().filter(|&clock| clocks.time.out.follow(clock)) {
            ticks.push(Tick {
                cause: blame.causes.start as u32,
                clock: EdgeClock { time: clocks.time.out.time, ..clock },
            });
        }
        return Ok(ticks);
    };
    for cause in blame.causes.clone() {
        let (record, cause) = (records.get(cause), cause as u32);
        if Some(record.topic) != node.topic {
            continue;
        }
        // A record that fails has reached no branch, since exits come first.
        let (outbox, tally) = (out.outbox.mark(), *out.tally);
        let outcome = match node.work {
            Work::Source(source) => read_source(source, &record, cause, &mut out),
            _ => read_repartitioned(node, clocks, &record, cause, &mut out),
        };
        match outcome {
            Ok(Some(clock)) if node.keeps_time => {
                (clocks.time.now, clocks.resting) = (clocks.time.now.max(clock.time), None);
                if clocks.time.out.follow(clock) {
                    ticks.push(Tick { cause, clock: clocks.time.out });
                }
            }
            Ok(_) => {}
            Err(Failure::Waiting) => return Err(Halt::Cut { end: cause as usize }),
            Err(failure) => {
                out.outbox.cut_back(outbox);
                *out.tally = tally;
                let record = Record { offset: cause.into(), ..record };
                let fault = blame.fault(&record, *blame.of_a_record(failure)?.1, out.blueprint);
                let is_stream = |source: usize| {
                    out.blueprint.pipeline.sources[source].gives.kind == EdgeKind::Stream
                };
                let ticket = matches!(node.work, Work::Source(source) if is_stream(source))
                    .then_some(Ticket::Source);
                blame.settle(record, fault, ticket, false, &mut out)?;
            }
        }
        out.tally.read += u64::from(matches!(node.work, Work::Source(_)));
    }
    Ok(ticks)
}

fn read_source(
    source: usize,
    record: &Record,
    cause: u32,
    out: &mut Emitter,
) -> Result<Option<EdgeClock>, Failure> {
    let source = &out.blueprint.pipeline.sources[source];
    source::decode(source, record, out.now, |row| {
        if source.gives.kind == EdgeKind::Table && row.key.is_none() {
            out.tally.dropped += 1;
            return Ok(None);
        }
        out.push(0, Row { cause, ..row })?;
        Ok(Some(EdgeClock { time: row.time, ..EdgeClock::default() }))
    })
}

fn read_repartitioned(
    node: &Node,
    clocks: &mut Clocks,
    record: &Record,
    cause: u32,
    out: &mut Emitter,
) -> Result<Option<EdgeClock>, Failure> {
    let blueprint = out.blueprint;
    let envelope =
        record.value.and_then(|value| Envelope::decode(record.key.unwrap_or_default(), value));
    let Envelope { row, input, clock } = envelope.ok_or_else(|| not_ours(blueprint, record))?;
    if let Some(row) = row {
        let inputs =
            node.work.step().map_or(&[][..], |step| &blueprint.pipeline.steps[step].inputs);
        let input =
            input.and_then(|name| inputs.iter().position(|input| input.name.as_bytes() == name));
        out.push(0, Row { cause, input: input.unwrap_or(0) as u8, ..row })?;
    }
    let has_moved = clock.is_some_and(|(from, clock)| {
        clocks.upstream.get_mut(from as usize).is_some_and(|known| known.follow(clock))
    });
    Ok(has_moved.then(|| EdgeClock::combined(&clocks.upstream)))
}

fn not_ours(blueprint: &Blueprint, record: &Record) -> StoreError {
    StoreError(format!(
        "the record at offset {} of `{}` is not in a format that this Wasmill writes: \
         a newer one, or another program, has written to that topic",
        record.offset,
        blueprint.layout.topic(record.topic).name,
    ))
}
