//! Builds one call's plan, row by row, and then carries out the reply.

use super::slices::{Rest, Slices};
use crate::operators::Context;
use crate::operators::context::HISTORY_MILLIS;
use crate::stored::Accumulator;
use crate::{Batch, Dating, Failure, Plan, Row, Window, add_slot, stored};
use std::borrow::Cow;
use wasmill_formats::Datum;
use wasmill_pipeline::{Emit, WindowSpec, Windowing};
use wasmill_state::{Id, Queue};

pub(super) struct Folding<'r> {
    rows: &'r Batch,
    /// The row at hand, and its key.
    current: (usize, Datum<'r>),
    /// If that is a combined row: its accumulator, and the slot that has been given it.
    combined: Option<(&'r [u8], Option<usize>)>,
    /// The logic has not admitted it.
    is_tombstone: bool,
    /// What the next [`change`](Self::change) has to merge, if the row that it takes off is [ranked](super::ranks).
    pub next_best: Option<Vec<Vec<u8>>>,
    plan: Plan,
    slices: Slices,
    slots: Vec<Slot<'r>>,
    updates: Vec<Update>,
    /// Rows to subtract. The logic gets them after `rows`.
    subtracted: Batch,
    buffer: Vec<u8>,
    found: Vec<Id>,
    folds: usize,
}

/// What the host knows of an accumulator.
struct Slot<'r> {
    /// Its entry, whose note is the slot's number.
    id: Id,
    key: Datum<'r>,
    window: Option<Window>,
    newest_time: i64,
    exists: bool,
    last_changed_by: Option<usize>,
}

struct Update {
    row: usize,
    window: Option<Window>,
    time: i64,
    sort: Sort,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Result,
    Retraction,
    Revision,
}

impl<'r> Folding<'r> {
    pub fn new(rows: &'r Batch, slots: usize) -> Folding<'r> {
        Folding {
            rows,
            current: (0, Datum::raw(&[])),
            combined: None,
            is_tombstone: false,
            next_best: None,
            plan: Plan::with_capacity(slots),
            slices: Slices::default(),
            slots: Vec::with_capacity(slots),
            found: Vec::new(),
            folds: 0,
            updates: Vec::new(),
            subtracted: Batch::default(),
            buffer: Vec::new(),
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.plan.is_full()
    }

    pub fn begin(&mut self, index: usize, key: Datum<'r>, combined: Option<&'r [u8]>) {
        (self.current, self.combined) = ((index, key), combined.map(|it| (it, None)));
        self.is_tombstone = false;
    }

    pub fn take_as_tombstone(&mut self) {
        self.is_tombstone = true;
    }

    pub fn key(&self) -> Datum<'r> {
        self.current.1
    }

    #[inline(always)]
    pub fn row(&self) -> Row<'r> {
        let row = self.rows.row(self.current.0);
        Row { value: row.value.filter(|_| !self.is_tombstone), ..row }
    }

    /// The slot of the current key in this window, loaded on first use.
    pub fn slot(&mut self, cx: &mut Context, window: Option<Window>) -> Result<usize, Failure> {
        let key = self.key();
        let id = cx.state.load(stored::accumulator_key(&mut self.buffer, key.bytes, window))?;
        if let Some(known) = self.planned(cx, id) {
            return Ok(known);
        }
        *cx.state.note(id) = self.slots.len() as u32;
        let value = cx.state.value(id);
        let newest_time = add_slot(&mut self.plan, key, cx.step.window().and(window), value)?;
        self.slots.push(Slot {
            id,
            key,
            window,
            newest_time,
            exists: value.is_some(),
            last_changed_by: None,
        });
        Ok(self.slots.len() - 1)
    }

    /// A slot that is never stored, for the same key as one that is. It has that one's entry, whose note keeps
    /// leading to the first.
    fn spare_slot(&mut self, cx: &Context, like: usize, accumulator: Option<&[u8]>) -> usize {
        let Slot { id, key, window, .. } = self.slots[like];
        self.plan.keys.push(Some(key));
        self.plan.windows.extend(cx.step.window().and(window).map(|it| [it.start, it.end]));
        self.plan.accumulators.push(accumulator.map(Datum::raw));
        self.plan.state_versions.push(cx.running.access.state_version);
        self.slots.push(Slot {
            id,
            key,
            window,
            newest_time: 0,
            exists: false,
            last_changed_by: None,
        });
        self.slots.len() - 1
    }

    #[inline]
    fn add_current(&mut self, cx: &Context, slot: usize) {
        let Some((accumulator, known)) = self.combined else {
            return self.plan.push(Plan::FOLD, slot, self.current.0);
        };
        let own = known.unwrap_or_else(|| self.spare_slot(cx, slot, Some(accumulator)));
        self.combined = Some((accumulator, Some(own)));
        self.plan.push(Plan::MERGE, slot, own);
    }

    /// Folds the current row into these hopping windows, by way of their [slice](super::slices).
    pub fn fold_into_slice(
        &mut self,
        cx: &mut Context,
        mut windows: impl ExactSizeIterator<Item = Window>,
    ) -> Result<(), Failure> {
        let count = windows.len();
        let first = self.slot(cx, windows.next())?;
        let Some(&mut rest) = self.slices.find(first, count) else {
            self.slices.begin();
            for index in 0..count {
                let slot = if index == 0 { first } else { self.slot(cx, windows.next())? };
                let before = self.slices.add_window(slot);
                self.end_slice(before);
                self.fold_and_emit(cx, slot)?;
            }
            return Ok(());
        };
        let slot = rest.map_or_else(|| self.spare_slot(cx, first, None), |rest| rest.slot);
        let last_row = self.current.0;
        self.slices
            .find(first, count)
            .into_iter()
            .for_each(|it| *it = Some(Rest { slot, last_row }));
        self.add_current(cx, slot);
        let time = &mut self.slots[slot].newest_time;
        *time = self.rows.times[last_row].max(*time);
        Ok(())
    }

    #[inline]
    fn end_slice(&mut self, number: usize) {
        let Some((rest, windows)) = self.slices.end(number) else { return };
        let time = self.slots[rest.slot].newest_time;
        for &window in windows {
            self.plan.push(Plan::MERGE, window, rest.slot);
            let slot = &mut self.slots[window];
            (slot.newest_time, slot.last_changed_by) =
                (slot.newest_time.max(time), Some(rest.last_row));
        }
    }

    #[inline]
    fn planned(&self, cx: &mut Context, id: Id) -> Option<usize> {
        let number = *cx.state.note(id) as usize;
        self.slots.get(number).is_some_and(|slot| slot.id == id).then_some(number)
    }

    /// The current key's windows that end from `first_end` to `last_end`, with their newest times.
    pub fn windows(
        &mut self,
        cx: &mut Context,
        first_end: i64,
        last_end: i64,
        limit: usize,
    ) -> Result<Vec<(Window, i64)>, Failure> {
        let key = self.key().bytes;
        self.buffer.clear();
        for end in [first_end.max(0), last_end + 1] {
            self.buffer.extend([stored::WINDOWS.space, 0]);
            stored::push_keyed(&mut self.buffer, key, None);
            self.buffer.extend(end.to_be_bytes());
        }
        let (from, upto) = self.buffer.split_at(self.buffer.len() / 2);
        cx.state.scan_ids(from, upto, limit, &mut self.found)?;
        let with_time = |&id: &Id| {
            let time = match self.planned(cx, id) {
                Some(slot) => self.slots[slot].newest_time,
                None => Accumulator::read(cx.state.value(id).unwrap_or_default())?.time,
            };
            Ok((stored::window_of(cx.state.key(id))?, time))
        };
        self.found.iter().map(with_time).collect()
    }

    /// Nothing if the slot has had no row.
    pub fn newest_time(&self, slot: usize) -> Option<i64> {
        Some(self.slots[slot].newest_time).filter(|_| self.slots[slot].exists)
    }

    /// Stores the slot as an earlier version of the key's accumulator; see [`super::revisions`].
    pub fn keep_version(&mut self, cx: &mut Context, number: usize) -> Result<(), Failure> {
        let slot = &mut self.slots[number];
        slot.last_changed_by = Some(self.current.0);
        let Some(span) = slot.window.filter(|_| !slot.exists) else { return Ok(()) };
        slot.exists = true;
        // So that later rows of this batch find it. The reply fills it in.
        Accumulator { key_kind: slot.key.kind, time: 0, bytes: &[] }.write(cx.state, slot.id, 0)?;
        Ok(cx.state.schedule_expiry(slot.id, Queue::ExpiryLeft, span.end + HISTORY_MILLIS)?)
    }

    /// Emits an earlier version that has been changed, as a past row.
    pub fn emit_version(&mut self, cx: &mut Context, number: usize) -> Result<(), Failure> {
        let (row, time) = (self.current.0, self.slots[number].window.map_or(0, |span| span.start));
        self.plan.push(Plan::RESULT, number, 0);
        self.updates.push(Update { row, window: None, time, sort: Sort::Revision });
        self.keep_version(cx, number)
    }

    /// Takes a window or a version out of the store. Its slot keeps the accumulator.
    pub fn forget(&mut self, cx: &mut Context, slot: usize) {
        self.slots[slot].exists = false;
        *cx.state.note(self.slots[slot].id) = u32::MAX;
        cx.state.unset(self.slots[slot].id);
    }

    pub fn reset(&mut self, slot: usize) {
        self.plan.push(Plan::EMPTY, slot, 0);
        self.slots[slot].newest_time = 0;
    }

    pub fn copy(&mut self, slot: usize, from: usize) {
        self.plan.push(Plan::COPY, slot, from);
        self.slots[slot].newest_time = self.slots[from].newest_time;
    }

    pub fn merge(&mut self, slot: usize, later: usize) {
        self.plan.push(Plan::MERGE, slot, later);
        self.slots[slot].newest_time =
            self.slots[slot].newest_time.max(self.slots[later].newest_time);
    }

    /// Takes off the table's row that the current one `replaces`, and adds that unless it is a tombstone.
    #[inline]
    pub fn change(&mut self, cx: &Context, slot: usize, replaces: Option<Row>) {
        if let Some(row) = replaces {
            self.plan.push(Plan::SUBTRACT, slot, self.rows.len() + self.subtracted.len());
            self.subtracted.push(row);
        }
        if self.rows.values.get(self.current.0).is_some() && !self.is_tombstone {
            self.add_current(cx, slot);
        }
        for accumulator in self.next_best.take().into_iter().flatten() {
            let offer = self.spare_slot(cx, slot, Some(&accumulator));
            self.plan.push(Plan::MERGE, slot, offer);
        }
    }

    /// How many have been planned so far.
    pub fn folds(&self) -> usize {
        self.folds
    }

    pub fn fold_and_emit(&mut self, cx: &mut Context, slot: usize) -> Result<(), Failure> {
        self.folds += 1;
        self.add_current(cx, slot);
        self.changed(cx, slot)
    }

    /// The current row has changed the slot, and its time counts.
    pub fn changed(&mut self, cx: &mut Context, slot: usize) -> Result<(), Failure> {
        let time = &mut self.slots[slot].newest_time;
        *time = self.rows.times[self.current.0].max(*time);
        self.emit(cx, slot)
    }

    pub fn emit(&mut self, cx: &mut Context, number: usize) -> Result<(), Failure> {
        let slot = &mut self.slots[number];
        slot.last_changed_by = Some(self.current.0);
        let Slot { id, window, newest_time: time, .. } = *slot;
        if !std::mem::replace(&mut slot.exists, true)
            && let Some((spec, window)) = cx.step.window().zip(window)
        {
            self.open(cx, id, spec, window)?;
        }
        if cx.step.emit() == Emit::Update {
            self.plan.push(Plan::RESULT, number, 0);
            self.updates.push(Update { row: self.current.0, window, time, sort: Sort::Result });
        }
        Ok(())
    }

    fn open(
        &mut self,
        cx: &mut Context,
        id: Id,
        spec: WindowSpec,
        window: Window,
    ) -> Result<(), Failure> {
        let key = self.key();
        if matches!(spec.shape, Windowing::Sliding { .. } | Windowing::Session { .. }) {
            // So that later rows of this batch find it. The reply fills it in.
            Accumulator { key_kind: key.kind, time: 0, bytes: &[] }.write(cx.state, id, 0)?;
        }
        let closes_at = spec.closes_at(window.start, window.end);
        cx.stream_time.time.all_closed_at = closes_at.max(cx.stream_time.time.all_closed_at);
        cx.state.schedule_expiry(id, Queue::Expiry, expires_at(spec, window))?;
        if cx.step.emit() == Emit::Close {
            let row = stored::pack_whole_row(Row {
                key: Some(key),
                window: Some(window),
                ..Row::default()
            });
            cx.state.enqueue(Queue::DueLeft, closes_at, &closing_order(key, window), &row)?;
        }
        Ok(())
    }

    /// Takes a session out of the store. Its slot keeps the accumulator, for [`Self::take`].
    pub fn remove(
        &mut self,
        cx: &mut Context,
        spec: WindowSpec,
        window: Window,
        retracts: bool,
    ) -> Result<usize, Failure> {
        let (key, slot) = (self.key(), self.slot(cx, Some(window))?);
        self.forget(cx, slot);
        let (row, time) = (self.current.0, window.end);
        match cx.step.emit() {
            Emit::Close => {
                let closes_at = spec.closes_at(window.start, window.end);
                cx.state.dequeue(Queue::DueLeft, closes_at, &closing_order(key, window))?;
            }
            _ if !retracts => {}
            Emit::Update => self.updates.push(Update {
                row,
                window: Some(window),
                time,
                sort: Sort::Retraction,
            }),
            Emit::Commit => self.suppress(cx, row, slot),
        }
        Ok(slot)
    }

    /// As [`copy`](Self::copy), from a slot that is not needed again.
    pub fn take(&mut self, slot: usize, from: usize) {
        self.plan.push(Plan::MOVE, slot, from);
        self.slots[slot].newest_time = self.slots[from].newest_time;
    }

    fn suppress(&self, cx: &mut Context, row: usize, slot: usize) {
        let kind = self.rows.keys.get(row).map_or(self.slots[slot].key.kind, |key| key.kind);
        cx.suppressed.push(self.slots[slot].id, kind, self.rows.headers.get(row));
    }

    pub fn run(mut self, cx: &mut Context) -> Result<(), Failure> {
        (0..self.slices.len()).for_each(|number| self.end_slice(number));
        let mut kept: Vec<_> = (self.slots.iter().enumerate())
            .filter_map(|(number, slot)| {
                Some((slot.last_changed_by.filter(|_| slot.exists)?, number))
            })
            .collect();
        kept.iter().for_each(|&(_, number)| self.plan.push(Plan::KEEP, number, 0));
        let rows = match self.subtracted.is_empty() {
            true => Cow::Borrowed(self.rows),
            false => Cow::Owned(self.rows.rows().chain(self.subtracted.rows()).collect()),
        };
        let state_version = cx.running.access.state_version;
        let reply = cx.running.aggregate(&rows, &self.plan, cx.state)?;

        let mut results = (0..reply.results.len()).map(|index| reply.results.get(index));
        for &Update { row, window, time, sort } in &self.updates {
            let value = if sort == Sort::Retraction { None } else { results.next().flatten() };
            let mut update =
                Row { value, time, window, input: 0, member: None, ..self.rows.row(row) };
            if sort == Sort::Revision {
                update.dating = Dating::Past;
            }
            cx.out.push(0, update).map_err(|failure| failure.or_at(row))?;
        }
        for (index, &(_, number)) in kept.iter().enumerate() {
            let Slot { id, key, newest_time: time, .. } = self.slots[number];
            let bytes = reply
                .kept
                .get(index)
                .ok_or_else(|| Failure::malformed("it keeps a null accumulator"))?
                .bytes;
            Accumulator { key_kind: key.kind, time, bytes }.write(cx.state, id, state_version)?;
        }
        if cx.step.emit() == Emit::Commit {
            kept.sort_unstable();
            kept.iter().for_each(|&(row, number)| self.suppress(cx, row, number));
        }
        Ok(())
    }
}

/// Windows that close together go by their start, then their key.
pub(crate) fn closing_order(key: Datum, window: Window) -> Vec<u8> {
    [&window.start.to_be_bytes()[..], &window.end.to_be_bytes(), key.bytes].concat()
}

pub(crate) fn expires_at(spec: WindowSpec, window: Window) -> i64 {
    // A new sliding window may begin as a copy of a closed one.
    let needed = if let Windowing::Sliding { size } = spec.shape { size + 1 } else { 0 };
    spec.closes_at(window.start, window.end) + spec.retain.max(needed)
}
