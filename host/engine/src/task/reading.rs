//! The nodes that read a topic, and the clocks that they set.

use super::Clocks;
use super::emitter::Emitter;
use super::fault::{Blame, Halt};
use super::letters::Ticket;
use super::pass::Feed;
use crate::clock::{Ahead, EdgeClock, Tick};
use crate::envelope::Envelope;
use crate::steps::{newest, source, writers};
use crate::{Blueprint, Failure, Record, Row, State, StoreError};
use wasmill_pipeline::{EdgeKind, Node, Source, Work};

pub(super) fn read(
    node: &Node,
    clocks: &mut Clocks,
    state: &mut State,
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
            Work::Source(source) => read_source(source, clocks, state, &record, cause, &mut out),
            _ => read_repartitioned(node, clocks, state, &record, cause, &mut out),
        };
        match outcome {
            Ok(Read::Keyless) => {
                out.tally.dropped += 1;
                let record = Record { offset: cause.into(), ..record };
                blame.set_aside(record, KEYLESS_ROW.into(), None, &mut out)?;
            }
            Ok(Read::Moves(clock)) if node.keeps_time => {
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

/// What a record does to the reader's clock.
enum Read {
    Moves(EdgeClock),
    Stays,
    /// It is for a table, and has no key.
    Keyless,
}

const KEYLESS_ROW: &str = "it has no key, and a table's row needs one; \
    to take the key from the value, set the source's `key`";

fn read_source(
    source: usize,
    clocks: &mut Clocks,
    state: &mut State,
    record: &Record,
    cause: u32,
    out: &mut Emitter,
) -> Result<Read, Failure> {
    let source = &out.blueprint.pipeline.sources[source];
    let read = source::send(source, record, cause, state, out, |row, out| {
        if source.gives.kind == EdgeKind::Table && row.key.is_none() {
            out.tally.dropped += u64::from(row.value.is_none());
            return if row.value.is_some() { Read::Keyless } else { Read::Stays };
        }
        Read::Moves(clock_after(source, clocks, row, out.now))
    });
    Ok(read?.unwrap_or(Read::Stays))
}

/// Even a record that does not move it shows that the partition is not quiet.
fn clock_after(source: &Source, clocks: &mut Clocks, row: Row, wall: i64) -> EdgeClock {
    if row.value.is_none() && source.gives.has_untimed_deletes {
        return EdgeClock::default();
    }
    if row.time <= wall {
        clocks.ahead = None;
        return EdgeClock { time: row.time, ..EdgeClock::default() };
    }
    clocks.ahead = Some(Ahead::note(clocks.ahead, row.time, wall, source.quiet.millis));
    Ahead::take_due(&mut clocks.ahead, wall, source.quiet.millis).unwrap_or_default()
}

fn read_repartitioned(
    node: &Node,
    clocks: &mut Clocks,
    state: &mut State,
    record: &Record,
    cause: u32,
    out: &mut Emitter,
) -> Result<Read, Failure> {
    let blueprint = out.blueprint;
    let envelope =
        record.value.and_then(|value| Envelope::decode(record.key.unwrap_or_default(), value));
    let Envelope { row, input, clock } = envelope.ok_or_else(|| not_ours(blueprint, record))?;
    let admit = |row| writers::admit(state, blueprint, node, row);
    if let Some(row) = row.map_or(Ok(None), admit)? {
        let inputs =
            node.work.step().map_or(&[][..], |step| &blueprint.pipeline.steps[step].inputs);
        let input =
            input.and_then(|name| inputs.iter().position(|input| input.stored.as_bytes() == name));
        let row = Row { cause, input: input.unwrap_or(0) as u8, ..row };
        let is_newest = match (node.keeps_newest_for, node.work.step(), clock) {
            (Some(side), Some(step), Some((from, _))) => newest::admit(
                state,
                &blueprint.pipeline.steps[step],
                side,
                [from, out.partition],
                row,
            )?,
            _ => true,
        };
        if is_newest {
            out.push(0, row)?;
        }
    }
    let sender =
        clock.and_then(|(from, clock)| Some((clocks.upstream.get_mut(from as usize)?, clock)));
    let Some((known, clock)) = sender else { return Ok(Read::Stays) };
    let has_advanced = clock.time > known.time;
    if !known.follow(clock) {
        return Ok(Read::Stays);
    }
    // By when it was sent, since a sender that has woken may have said so further on.
    let sent_at = record.time.min(out.now);
    Ok(Read::Moves(clocks.watermark.update(&clocks.upstream, has_advanced, sent_at, node.patience)))
}

fn not_ours(blueprint: &Blueprint, record: &Record) -> StoreError {
    StoreError(format!(
        "the record at offset {} of `{}` is not in a format that this Wasmill writes: \
         a newer one, or another program, has written to that topic",
        record.offset,
        blueprint.layout.topic(record.topic).name,
    ))
}
