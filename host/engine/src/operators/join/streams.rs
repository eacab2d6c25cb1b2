//! The stream-stream join. A record can be matched until its window and grace have passed, and only
//! then comes out alone. On a file of whole records it keeps rows for as long as Kafka Streams does, which
//! goes by the newest of each side.

use super::pairs::Pairs;
use crate::operators::unplaced::Lateness;
use crate::operators::{Context, Operator};
use crate::{Batch, Failure, Row, stored};
use wasmill_pipeline::{InputOrder, JoinType, WindowSpec, Windowing};
use wasmill_state::{Descriptor, Owner, PACKS, Queue, Role, RowScan, RowsKey, Shape, TimedRow};

/// Keyed, then a time and a serial number: a record in a join's window that is in no pack. Value: see [`stored::pack_timed_row`].
pub(crate) const JOINED: Descriptor =
    Descriptor::new(b'j', Shape::Timed, Role::Own).of(Owner::Keyed);

/// Kept from row to row, for their allocations.
#[derive(Default)]
struct Buffers {
    scan: RowScan,
    keyed: Vec<u8>,
    value: Vec<u8>,
}

pub(super) struct StreamJoin {
    pub keeps: JoinType,
    pub window: WindowSpec,
}

impl Operator for StreamJoin {
    fn state(&self) -> Vec<Descriptor> {
        vec![JOINED, PACKS]
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        let (mut pairs, mut buffers, mut taken) = (Pairs::for_rows(rows), Buffers::default(), 0);
        for row in rows.rows() {
            if !cx.stream_time.admit(Some(row.cause), cx.state) || !admit(cx, row) {
                break;
            }
            pairs.begin(taken);
            apply(cx, &mut pairs, &mut buffers, self, row)
                .map_err(|failure| failure.or_at(taken))?;
            taken += 1;
        }
        pairs.flush(cx).map(|()| taken)
    }

    /// Emits the records that have found no partner.
    fn on_watermark(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        let mut pairs = Pairs::default();
        for (index, row) in rows.rows().enumerate() {
            pairs.begin(index);
            pairs.add(cx, usize::from(row.input), Some(row), None, row)?;
        }
        pairs.flush(cx).map(|()| rows.len())
    }

    fn output_time(&self, now: i64) -> Option<i64> {
        let kept = (0..2).filter(|&side| self.keeps.keeps(side));
        Some(now - self.window.grace - kept.map(|side| reach(self.window, side)).max().unwrap_or(0))
    }
}

/// How much later than a record of this side its partner may be.
fn reach(window: WindowSpec, side: usize) -> i64 {
    match window.shape {
        Windowing::Between { before, after } => [after, before][side],
        _ => 0,
    }
}

/// Waiting records go out before the record that ends their wait. Returns false while they must.
fn admit(cx: &mut Context, row: Row) -> bool {
    let own = if row.is_untimed() { -1 } else { cx.stream_time.time_by(row.time) };
    let time = &mut cx.stream_time.time;
    time.seen = time.seen.max(time.now).max(own);
    if own == time.seen && row.key.is_some() && row.value.is_some() {
        cx.stream_time.observe(row.time);
    }
    cx.stream_time.admit(Some(row.cause), cx.state)
}

fn apply(
    cx: &mut Context,
    pairs: &mut Pairs,
    Buffers { scan, keyed, value }: &mut Buffers,
    &StreamJoin { keeps, window: spec }: &StreamJoin,
    row: Row,
) -> Result<(), Failure> {
    let (side, other) = (usize::from(row.input), 1 - usize::from(row.input));
    let key = match (row.key, row.value) {
        (Some(key), Some(_)) => key.bytes,
        (None, Some(_)) if keeps.keeps(side) => {
            return pairs.add(cx, side, Some(row), None, row);
        }
        _ => return cx.drop_row(),
    };
    // Window by window, records match where their windows are the same.
    let (window, time) = match (spec.shape, row.window) {
        (Windowing::Input(anchor), Some(window)) => {
            (Some(window), anchor.of(window.start, window.end))
        }
        _ => (None, row.time),
    };
    let is_line_by_line =
        cx.node.is_self_timed && cx.out.topology.pipeline.input_order == InputOrder::ByLine;
    let now = if is_line_by_line { cx.stream_time.time.seen } else { cx.time_for(key) };
    // As Kafka Streams', but for the pair at a window's far edge, which that loses if its near edge is 0.
    let retention = |side: usize| reach(spec, side) + reach(spec, 1 - side).max(1) + spec.grace;
    let due = |side, time| time + reach(spec, side) + spec.grace + 1;
    let waiting_order = |serial: i64| {
        let mut order = Vec::new();
        stored::push_keyed(&mut order, key, window);
        stored::with_number(&order, serial)
    };

    let oldest = if is_line_by_line {
        cx.stream_time.time.newest[other] - retention(other) + 1
    } else {
        now - due(other, -1)
    };
    let (span, mut has_matched) = (reach(spec, 0) + reach(spec, 1) + 1, false);
    JOINED.set_key(keyed, other, key, window);
    let times = (time - reach(spec, other)).max(oldest).max(0)..=time + reach(spec, side);
    scan.begin(cx.state, RowsKey { keyed, span }, times);
    while let Some(found) = scan.next(cx.state)? {
        let (partner, due) = (stored::unpack_timed_row(key, found)?, due(other, found.time));
        if keeps.keeps(other) && due > cx.stream_time.now() {
            cx.state.dequeue(Queue::due(other), due, &waiting_order(found.serial))?;
        }
        let result = Row { time: row.time.max(partner.time), ..row };
        pairs.add(cx, side, Some(row), Some(partner), result)?;
        has_matched = true;
    }

    // Partners that it would have met have been let go.
    let too_late_by = oldest - (time - reach(spec, other)).max(0);
    if too_late_by > 0 {
        let is_stored = time + retention(side) > cx.stream_time.time.newest[side];
        let has_a_use = is_line_by_line && (is_stored || keeps.keeps(side));
        if !has_matched && due(side, time) <= now && !has_a_use {
            return cx.late(row, Lateness::Grace(too_late_by));
        }
        cx.partly_late(too_late_by);
    }

    let serial = cx.stream_time.time.serial.max(cx.state.loaded_serial()) + 1;
    cx.stream_time.time.serial = serial;
    if !has_matched && keeps.keeps(side) {
        if due(side, time) <= now {
            pairs.add(cx, side, Some(row), None, row)?;
        } else {
            let waiting = stored::pack_whole_row(Row { headers: &[], ..row });
            cx.state.enqueue(
                Queue::due(side),
                due(side, time),
                &waiting_order(serial),
                &waiting,
            )?;
        }
    }
    let own = cx.stream_time.time_by(time);
    let newest = &mut cx.stream_time.time.newest[side];
    *newest = own.max(*newest);
    let (queue, expires_at, clock) = match is_line_by_line {
        true => (Queue::expiry(side), time + retention(side), *newest),
        false => (Queue::Expiry, due(side, time), now),
    };
    if expires_at > clock {
        JOINED.set_key(keyed, side, key, window);
        stored::pack_timed_row(value, row, time);
        cx.state.append(
            RowsKey { keyed, span },
            TimedRow { time, serial, value },
            queue,
            expires_at,
        )?;
    }
    Ok(())
}
