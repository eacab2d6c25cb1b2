//! Aggregates. The host plans from keys and timestamps alone, and the logic runs the whole plan in
//! one call, decoding and encoding each accumulator once.

pub(crate) mod combining;
mod folding;
mod ranks;
mod regrowth;
mod revisions;
mod slices;
mod windows;

use super::tables::entries::MEMBERS;
use super::{Context, Operator, tables};
use crate::combined::Combined;
use crate::stored::{ACCUMULATORS, WINDOWS};
use crate::{Batch, Column, Dating, Failure, Plan, Row, StoreError, Window, add_slot, stored};
use foldhash::fast::FixedState;
use folding::Folding;
pub(crate) use folding::{closing_order, expires_at};
use std::hash::BuildHasher;
use wasmill_formats::Datum;
use wasmill_pipeline::{Aggregation, EdgeKind, Placement, WindowSpec, Windowing};
use wasmill_state::{Descriptor, Queue, Segmenting};

pub(super) struct Aggregate {
    window: Option<WindowSpec>,
}

impl Aggregate {
    pub fn new(settings: &Aggregation) -> Aggregate {
        Aggregate { window: settings.window }
    }
}

impl Operator for Aggregate {
    fn state(&self) -> Vec<Descriptor> {
        let own: &[_] =
            if self.window.is_some() { &[WINDOWS] } else { &[ACCUMULATORS, revisions::PAST] };
        [own, &[ranks::RANKS], &tables::STATE].concat()
    }

    fn segmenting(&self) -> Option<Segmenting> {
        const SEGMENTS_PER_SIZE: i64 = 8;
        let spec = self.window?;
        let span = match spec.shape {
            Windowing::Hopping { .. } | Windowing::Calendar(_) => 1,
            Windowing::Sliding { size } | Windowing::Session { gap: size } => {
                (size / SEGMENTS_PER_SIZE).max(1)
            }
            Windowing::Between { .. } | Windowing::Input(_) => return None,
        };
        Some(Segmenting { span, lasts: expires_at(spec, Window { start: 0, end: 0 }) })
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        fold(cx, rows, self.window)
    }

    fn on_watermark(&self, cx: &mut Context, closed: &Batch) -> Result<usize, Failure> {
        release(cx, closed)
    }

    fn on_commit(&self, cx: &mut Context, suppressed: &Batch) -> Result<usize, Failure> {
        release(cx, suppressed)
    }

    fn output_time(&self, now: i64) -> Option<i64> {
        self.window.map(|window| window.oldest_open(now))
    }

    fn end_time(&self, cx: &mut Context) -> Result<i64, StoreError> {
        Ok(cx.stream_time.time.all_closed_at)
    }
}

fn fold<'r>(
    cx: &mut Context,
    rows: &'r Batch,
    window: Option<WindowSpec>,
) -> Result<usize, Failure> {
    let takes_table = cx.step.takes[0].kind == EdgeKind::Table;
    let shape = window.map(|window| window.shape);
    let slots_per_row = match shape {
        Some(Windowing::Hopping { size, advance }) => (size / advance).min(8) as usize,
        Some(Windowing::Sliding { .. } | Windowing::Session { .. }) => 3,
        _ => 1,
    };
    prefetch(cx, rows, shape)?;
    let mut folding = Folding::new(rows, rows.len() * slots_per_row);
    // Kafka Streams gives these a null value, and drops it elsewhere.
    let takes_null = matches!(
        shape,
        Some(Windowing::Hopping { .. } | Windowing::Calendar(_) | Windowing::Session { .. })
    );
    let mut placement = Placement::default();
    let mut take = |cx: &mut Context, folding: &mut Folding<'r>, index, row: Row<'r>| {
        let is_admitted = cx.running.admits(&row)?;
        if !is_admitted && !takes_table && row.value.is_some() {
            cx.observe(row);
            return Ok(());
        }
        let row = if is_admitted { row } else { Row { value: None, ..row } };
        // With no event time, a tombstone belongs in no window.
        if row.value.is_none() && !takes_table && (!takes_null || !is_admitted || row.is_untimed())
        {
            return cx.drop_row();
        }
        let Some(key) = row.key else { return cx.keyless(row) };
        cx.observe(row);
        folding.begin(index, key, Combined::of(row)?.map(|it| it.accumulator));
        if !is_admitted {
            folding.take_as_tombstone();
        }
        match window.zip(shape) {
            Some((spec, Windowing::Hopping { size, advance })) => {
                windows::hop(cx, folding, spec, size, advance)
            }
            Some((spec, Windowing::Calendar(calendar))) => {
                calendar.move_to(&mut placement, row.time);
                let overlaps = calendar.size > calendar.advance;
                windows::hop_by_calendar(cx, folding, spec, &placement, overlaps)
            }
            Some((spec, Windowing::Sliding { size })) => windows::slide(cx, folding, spec, size),
            Some((spec, Windowing::Session { gap })) => {
                windows::join_session(cx, folding, spec, gap)
            }
            _ => fold_plainly(cx, folding, takes_table),
        }
    };
    let mut taken = 0;
    for row in rows.rows() {
        if folding.is_full() || !cx.stream_time.admit(Some(row.cause), cx.state) {
            break;
        }
        take(cx, &mut folding, taken, row).map_err(|failure| failure.or_at(taken))?;
        taken += 1;
    }
    folding.run(cx).map(|()| taken)
}

/// For the accumulators that follow from a row alone.
fn prefetch(cx: &mut Context, rows: &Batch, shape: Option<Windowing>) -> Result<(), Failure> {
    const WINDOWS_PER_ROW_MAX: i64 = 16;
    let mut buffer = Vec::new();
    let mut add = |key: &[u8], window, keys: &mut Column| {
        keys.push(Some(Datum::raw(stored::accumulator_key(&mut buffer, key, window))));
    };
    match shape {
        None => cx.prefetch(rows, |_, key, keys| add(key, None, keys)),
        Some(Windowing::Hopping { size, advance }) if size / advance <= WINDOWS_PER_ROW_MAX => {
            // A hot key's windows need it only once.
            let mut recent = [0; 128];
            cx.prefetch(rows, |index, key, keys| {
                let starts = windows::hop_starts(rows.times[index], size, advance);
                let hash = FixedState::default().hash_one((key, starts.end()));
                if std::mem::replace(&mut recent[hash as usize % recent.len()], hash) != hash {
                    for start in starts.step_by(advance as usize) {
                        add(key, Some(Window { start, end: start + size }), keys);
                    }
                }
            })
        }
        Some(Windowing::Calendar(calendar)) if calendar.size == calendar.advance => {
            let mut placement = Placement::default();
            cx.prefetch(rows, |index, key, keys| {
                calendar.move_to(&mut placement, rows.times[index]);
                for &[start, end] in &placement.windows {
                    add(key, Some(Window { start, end }), keys);
                }
            })
        }
        _ => Ok(()),
    }
}

/// Into the key's one accumulator, or that of the window which the row brings.
fn fold_plainly(cx: &mut Context, folding: &mut Folding, takes_table: bool) -> Result<(), Failure> {
    let (key, row) = (folding.key(), folding.row());
    let window = row.window.filter(|_| cx.step.window().is_some());
    if let Some((spec, window)) = cx.step.window().zip(window)
        && spec.closes_at(window.start, window.end) <= cx.time_for(key.bytes)
    {
        return windows::late(cx, row, spec, window);
    }
    regrowth::catch_up(cx, key, row)?;
    let slot = folding.slot(cx, window)?;
    if let Some(ttl) = cx.step.ttl() {
        let stored_key = stored::accumulator_key(&mut Vec::new(), key.bytes, None).to_vec();
        if cx.has_lapsed(&stored_key)? {
            folding.reset(slot);
        }
        cx.state.renew(Queue::Expiry, &stored_key, row.time.max(cx.stream_time.now()), ttl)?;
    }
    let (mut added, mut member_key) = (None, Vec::new());
    if takes_table {
        if row.member.is_none() && !cx.is_current(0, key.bytes, row)? {
            return Ok(());
        }
        // What was added is stored here, so that exactly that is subtracted, whatever changed upstream.
        member_key = MEMBERS.key(0, key.bytes, row.window);
        member_key.extend_from_slice(row.member.unwrap_or(key).bytes);
        added = cx.state.get_owned(&member_key)?;
        cx.set_entry(&member_key, row.value.map(|_| stored::pack_row(row)).as_deref(), row)?;
        if row.value.is_none() && added.is_none() {
            return Ok(());
        }
    }
    let replaced =
        added.as_deref().map(|added| stored::unpack_row(key.bytes, added)).transpose()?;
    let replaced = replaced.map(|old| Row { member: row.member, ..old });
    if cx.running.needs.best_rows > 0 {
        folding.next_best = ranks::update(cx, key.bytes, replaced, row)?;
    }
    if cx.node.gives_past_rows && row.dating != Dating::Snapshot {
        if !revisions::apply(cx, folding, slot, replaced)? && takes_table && row.value.is_some() {
            // So that its next update does not subtract it from versions that never had it.
            let marked = stored::pack_row(Row { dating: Dating::Past, ..row });
            cx.set_entry(&member_key, Some(&marked), row)?;
        }
        return Ok(());
    }
    if cx.node.sorting.is_some() {
        cx.note_if_overtaken(
            super::gaps::in_phase(row, replaced),
            folding.newest_time(slot).map(|time| Row { time, ..row }),
        );
    }
    folding.change(cx, slot, replaced);
    folding.changed(cx, slot)
}

/// Emits the current result for each row's key and window, or a tombstone if there is none.
fn release(cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let (mut plan, mut times, mut buffer) = (Plan::default(), Vec::new(), Vec::new());
    for row in rows.rows() {
        if plan.is_full() {
            break;
        }
        let key = row.key.unwrap_or(Datum::raw(&[]));
        let value = cx.state.get(stored::accumulator_key(&mut buffer, key.bytes, row.window))?;
        times.push(
            value.map(|value| add_slot(&mut plan, key, row.window, Some(value))).transpose()?,
        );
        if value.is_some() {
            plan.push(Plan::RESULT, plan.keys.len() - 1, 0);
        }
    }
    let reply = cx.running.aggregate(&Batch::default(), &plan, cx.state)?;
    let mut results = (0..reply.results.len()).map(|index| reply.results.get(index));
    for (index, (row, time)) in rows.rows().zip(times.iter().copied()).enumerate() {
        let value = time.and_then(|_| results.next()?);
        let time = time.or(row.window.map(|window| window.end)).unwrap_or(0);
        cx.out.push(0, Row { value, time, ..row }).map_err(|failure| failure.or_at(index))?;
    }
    Ok(times.len())
}
