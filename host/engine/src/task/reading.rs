//! The nodes that read a topic, and the clocks that they set.

use super::Clocks;
use super::blame::{Blame, Halt};
use super::feed::Feed;
use super::isolation::record_of;
use super::letters::Ticket;
use crate::envelope::Envelope;
use crate::operators::tables::{newest, writers};
use crate::output::emitter::Emitter;
use crate::source::Scanner;
use crate::time::sorter::{self, held_back};
use crate::watermark::{Ahead, Watermark, WatermarkUpdate};
use crate::{Batch, Decoded, Failure, Record, Row, State, StoreError, Topology, source};
use wasmill_pipeline::{Destination, EdgeKind, Node, Source, Work};
use wasmill_state::Queue;

pub(super) fn read(
    index: usize,
    node: &Node,
    clocks: &mut Clocks,
    state: &mut State,
    mut blame: Blame,
    mut out: Emitter,
) -> Result<Vec<WatermarkUpdate>, Halt> {
    let mut updates = Vec::new();
    let records = match blame.feed {
        Feed::Input(records) => records,
        Feed::Held { node: own, rows, dues, .. } if own == index => {
            return read_held(node, clocks, state, (rows, dues), blame, out);
        }
        _ => {
            let resting = clocks.resting.take().map(|it| held_back(it, first_held(node, state)));
            if resting.is_some_and(|clock| clocks.time.out.follow(clock)) {
                updates.push(WatermarkUpdate {
                    cause: blame.causes.start as u32,
                    clock: clocks.time.out,
                });
            }
            return Ok(updates);
        }
    };
    let declared =
        out.main_branch().and_then(|rows| Some(rows.fields.as_ref()?.pointers().clone()));
    let mut scanner = node.work.source().map_or_else(Scanner::default, |source| {
        Scanner::new(
            &out.topology.pipeline.sources[source],
            declared.as_deref().unwrap_or_default(),
        )
    });
    for cause in blame.causes.clone() {
        let (record, cause) = (records.get(cause), cause as u32);
        if Some(record.topic) != node.topic {
            continue;
        }
        // A record that fails has reached no branch, since exits come first.
        let (outbox, tally) = (out.outbox.mark(), *out.tally);
        let outcome = match node.work {
            Work::Source(source) => read_source(
                (source, &mut scanner),
                node,
                clocks,
                state,
                (&record, records.decoded(cause as usize)),
                cause,
                &mut out,
            ),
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
                if clocks.time.out.follow(held_back(clock, first_held(node, state))) {
                    updates.push(WatermarkUpdate { cause, clock: clocks.time.out });
                }
            }
            Ok(_) => {}
            Err(Failure::Waiting) => return Err(Halt::Cut { end: cause as usize }),
            Err(failure) => {
                out.outbox.cut_back(outbox);
                *out.tally = tally;
                let record = Record { offset: cause.into(), ..record };
                let fault = blame.fault(&record, *blame.of_a_record(failure)?.1, out.topology);
                let is_stream = |source: usize| {
                    out.topology.pipeline.sources[source].gives.kind == EdgeKind::Stream
                };
                let ticket = matches!(node.work, Work::Source(source) if is_stream(source))
                    .then_some(Ticket::Source);
                blame.settle(record, fault, ticket, false, &mut out)?;
            }
        }
        out.tally.read += u64::from(matches!(node.work, Work::Source(_)));
    }
    Ok(updates)
}

/// A store's held rows are those of its last node.
#[inline]
fn first_held(node: &Node, state: &State) -> i64 {
    if matches!(node.work, Work::Gathered(_)) { state.next_due(Queue::Held) } else { i64::MAX }
}

/// Decodes the gathered records whose turn has come.
fn read_held(
    node: &Node,
    clocks: &mut Clocks,
    state: &mut State,
    (rows, dues): (&Batch, &[i64]),
    mut blame: Blame,
    mut out: Emitter,
) -> Result<Vec<WatermarkUpdate>, Halt> {
    for cause in blame.causes.clone() {
        let (row, outbox) = (rows.row(cause), out.outbox.mark());
        match send_gathered(node, state, row, &mut out) {
            Ok(()) => {}
            Err(Failure::Waiting) => return Err(Halt::Cut { end: cause }),
            Err(failure) => {
                out.outbox.cut_back(outbox);
                let record = record_of(row);
                let fault = blame.fault(&record, *blame.of_a_record(failure)?.1, out.topology);
                blame.settle(record, fault, None, false, &mut out)?;
            }
        }
    }
    let end = blame.causes.end;
    let first_due = dues.get(end).copied().unwrap_or(first_held(node, state));
    let clock = held_back(clocks.combiner.current(&clocks.upstream), first_due);
    let has_moved = node.keeps_time && clocks.time.out.follow(clock);
    Ok(has_moved
        .then_some(WatermarkUpdate { cause: end as u32 - 1, clock: clocks.time.out })
        .into_iter()
        .collect())
}

/// The row is a source's record as it was, and its writer is where it has come from.
fn send_gathered(
    node: &Node,
    state: &mut State,
    row: Row,
    out: &mut Emitter,
) -> Result<(), Failure> {
    let Some((source, topic)) = node.work.source().zip(node.topic) else { return Ok(()) };
    let (origin, count) =
        (row.writer.map_or(0, |it| it.get() as u32), out.topology.plan.topic(topic).partitions);
    // Records keep their order only if they share both partitions. One that has stayed keeps its number.
    let partition = origin % count + count * ((out.partition + count - origin % count) % count);
    let record = Record { topic, partition: Some(partition), ..record_of(row) };
    let source = (&out.topology.pipeline.sources[source], &mut Scanner::default());
    source::send(source, (&record, Decoded::NOTHING), row.cause, state, out, |_, _| ()).map(drop)
}

/// What a record does to the reader's clock.
enum Read {
    Moves(Watermark),
    Stays,
    /// It is for a table, and has no key.
    Keyless,
}

const KEYLESS_ROW: &str = "it has no key, and a table's row needs one; \
    to take the key from the value, set the source's `key`";

fn read_source(
    (source, scanner): (usize, &mut Scanner),
    node: &Node,
    clocks: &mut Clocks,
    state: &mut State,
    record: (&Record, &Decoded),
    cause: u32,
    out: &mut Emitter,
) -> Result<Read, Failure> {
    let source = &out.topology.pipeline.sources[source];
    let then = |row: Row, out: &mut Emitter| {
        if source.gives.kind == EdgeKind::Table && row.key.is_none() {
            out.tally.dropped += u64::from(row.value.is_none());
            return if row.value.is_some() { Read::Keyless } else { Read::Stays };
        }
        Read::Moves(clock_after(source, clocks, row, out.now))
    };
    let read = match node.exits.first().map(|exit| exit.to) {
        Some(Destination::Gathering(_)) => source::gather(source, record, cause, out, then),
        _ => source::send((source, scanner), record, cause, state, out, then),
    };
    Ok(read?.unwrap_or(Read::Stays))
}

/// Even a record that does not move it shows that the partition is not quiet.
fn clock_after(source: &Source, clocks: &mut Clocks, row: Row, wall: i64) -> Watermark {
    if row.is_untimed() {
        return Watermark::default();
    }
    if row.time <= wall {
        clocks.ahead = None;
        return Watermark { time: row.time, ..Watermark::default() };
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
    let topology = out.topology;
    let envelope =
        record.value.and_then(|value| Envelope::decode(record.key.unwrap_or_default(), value));
    let Envelope { row, input, clock } = envelope.ok_or_else(|| not_ours(topology, record))?;
    if let Some(row) = row {
        let inputs = node.work.step().map_or(&[][..], |step| &topology.pipeline.steps[step].inputs);
        let input =
            input.and_then(|name| inputs.iter().position(|input| input.stored.as_bytes() == name));
        let row = Row { cause, input: input.unwrap_or(0) as u8, ..row };
        take_row(node, clocks, state, row, clock.map(|(from, _)| from), out)?;
    }
    let Some((from, clock)) = clock.filter(|it| (it.0 as usize) < clocks.upstream.len()) else {
        return Ok(Read::Stays);
    };
    let (known, sender) = (&mut clocks.upstream[from as usize], &mut clocks.senders[from as usize]);
    if let Some(generation) = record.key.filter(|_| row.is_none()).and_then(<[u8]>::first_chunk) {
        sender.heard_in = i32::from_le_bytes(*generation);
    }
    let clock = Watermark { quiet: clock.quiet && sender.may_be_quiet(), ..clock };
    let has_advanced = clock.time > known.time;
    if !known.follow(clock) {
        return Ok(Read::Stays);
    }
    // By when it was sent, since a sender that has woken may have said so further on.
    let sent_at = record.time.min(out.now);
    Ok(Read::Moves(clocks.combiner.update(&clocks.upstream, has_advanced, sent_at, node.patience)))
}

/// `sender` is the partition of the task that has sent it.
#[inline]
fn take_row(
    node: &Node,
    clocks: &mut Clocks,
    state: &mut State,
    row: Row,
    sender: Option<u32>,
    out: &mut Emitter,
) -> Result<(), Failure> {
    if row.is_gap() {
        return out.push(0, row);
    }
    let origin = sender.map(|sender| newest::origin(row, sender));
    let Some(step) = node.work.step() else {
        let row = Row { writer: origin, ..row };
        return match node.sorting {
            Some(_) => {
                clocks.time.sorter.hold_update(state, row, sorter::due(row, out.now)).map(drop)
            }
            None => send_gathered(node, state, row, out),
        };
    };
    let Some(row) = writers::admit(state, out.topology, node, row)? else { return Ok(()) };
    let step = &out.topology.pipeline.steps[step];
    let place =
        newest::Place { plan: &out.topology.plan, store: node.store, partition: out.partition };
    match node.keeps_newest_for.zip(origin) {
        // A sorter needs the older rows too, and weighs each when its turn comes.
        Some(_) if node.feeds_sorter => out.push(0, Row { writer: origin, ..row }),
        Some((side, origin))
            if newest::outdone_at(state, step, side.into(), (origin, place), row)?.is_some() =>
        {
            Ok(())
        }
        _ => out.push(0, row),
    }
}

fn not_ours(topology: &Topology, record: &Record) -> StoreError {
    StoreError::Foreign(format!(
        "the record at offset {} of `{}` is not in a format that this Wasmill writes: \
         a newer one, or another program, has written to that topic",
        record.offset,
        topology.plan.topic(record.topic).name,
    ))
}
