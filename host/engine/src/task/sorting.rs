//! A sorter's rounds. Whoever drives the task notes where a round is to end, waits for all that
//! was in Kafka then, and has the task release it. Input waits until that is done.

use super::feed::Feed;
use super::{NodeState, Task};
use crate::operators::gaps;
use crate::operators::tables::newest;
use crate::time::sorter::{Held, Inputs, held_back};
use crate::watermark::WatermarkUpdate;
use crate::{
    BATCH_ROWS_MAX, Batch, Failure, Position, Row, Running, SorterProgress, State, StoreError,
    Watermark,
};
use std::borrow::Cow;
use wasmill_pipeline::{Answer, Step};
use wasmill_state::Queue;

/// What a sorter holds.
#[derive(Debug, Clone, Copy)]
pub struct Holding {
    /// When its first row is due.
    pub since: i64,
    /// Where a round ends that has all of its rows.
    pub last: Position,
}

impl Task {
    /// The node that can hold rows in this store, and its state.
    fn sorter_in(&self, store: usize) -> Option<(usize, usize)> {
        let node = self.specs().iter().rposition(|spec| spec.store == Some(store))?;
        Some((node, self.nodes[node].state?))
    }

    pub fn sorter_progress(&self, store: usize) -> Option<SorterProgress> {
        self.sorter_in(store).map(|(node, _)| self.nodes[node].clocks.time.sorter)
    }

    /// How many rows its sorters hold, give or take those of a round that is under way.
    pub fn held_rows(&self) -> u64 {
        let sorters = self.nodes.iter().map(|node| node.clocks.time.sorter);
        sorters.map(|sorter| (sorter.held - sorter.released) as u64).sum()
    }

    /// Nothing if the sorter needs no round, or is in the midst of one.
    pub fn holding(&self, store: usize) -> Option<Holding> {
        let (node, state) = self.sorter_in(store)?;
        let (NodeState { clocks, releases_until, .. }, state) =
            (&self.nodes[node], &self.states[state].1);
        let last = clocks.time.sorter.round(state).filter(|_| releases_until.is_none())?;
        Some(Holding { since: state.next_due(Queue::Held), last })
    }

    /// From now on, [`keep_time`](Self::keep_time) passes on the sorter's rows as far as `last`.
    pub fn release(&mut self, store: usize, last: Position) {
        if let Some((node, _)) = self.sorter_in(store) {
            self.nodes[node].releases_until = Some(last);
        }
    }

    /// After an edit, a step may have rows left that it would no longer hold.
    pub(super) fn release_leftovers(&mut self) {
        let sorters = &self.topology.plan.sorters;
        let stores = self.states.iter().map(|&(store, _)| store);
        for store in
            stores.filter(|&it| sorters.iter().all(|sorter| sorter.store != it)).collect::<Vec<_>>()
        {
            if self.holding(store).is_some() {
                self.release(store, Position::END);
            }
        }
    }

    pub(super) fn is_releasing(&self) -> bool {
        self.nodes.iter().any(|node| node.releases_until.is_some())
    }

    /// Passes on one batch of a round. Returns false if that has to wait for a schema.
    pub(super) fn release_batch(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<bool, Failure> {
        let round = |(node, it): (usize, &NodeState)| {
            Some((node, it.state?, it.releases_until.filter(|_| it.calls.is_none())?))
        };
        let Some((node, state, last)) = self.nodes.iter().enumerate().find_map(round) else {
            return Ok(false);
        };
        let held = self.take_held(state, last)?;
        if held.is_empty() {
            self.end_round((node, state), last);
            return Ok(true);
        }
        Ok(self.pass_on((node, state), &held, &[], running, now)? > 0)
    }

    pub(super) fn take_held(&mut self, state: usize, last: Position) -> Result<Vec<Held>, Failure> {
        let limit = if self.to_take_singly > 0 { 1 } else { BATCH_ROWS_MAX };
        Held::take(&mut self.states[state].1, last, limit)
    }

    pub(super) fn end_round(&mut self, (node, state): (usize, usize), last: Position) {
        self.nodes[node].clocks.time.sorter.end_round(&self.states[state].1, last);
        self.nodes[node].releases_until = None;
        self.states[state].1.forget_undo();
    }

    /// Returns how many of the rows have gone on. The others are held again.
    pub(super) fn pass_on(
        &mut self,
        (node, state): (usize, usize),
        held: &[Held],
        answers: &[Answer],
        running: &mut [Running],
        now: i64,
    ) -> Result<usize, Failure> {
        let numbered = held.iter().zip(0..).map(|(it, cause)| Ok(Row { cause, ..it.row()? }));
        let mut rows = numbered.collect::<Result<Vec<_>, StoreError>>()?;
        if let Some(step) = self.specs()[node].work.step() {
            let step = &self.topology.pipeline.steps[step];
            let inputs = Inputs::of(step, &mut self.states[state].1)?;
            rows.iter_mut().for_each(|row| *row = inputs.to_step(step, *row));
        }
        let rows: Batch = rows.into_iter().collect();
        let dues: Vec<_> = held.iter().map(Held::due).collect();
        let feed = Feed::Held { node, rows: &rows, dues: &dues, answers };
        let (done, fault) = self.advance(feed, 0..rows.len(), running, now)?;
        let state = &mut self.states[state].1;
        held[..done].iter().try_for_each(|it| it.finish(state))?;
        held[done..].iter().try_for_each(|it| it.put_back(state))?;
        state.forget_undo();
        self.pause_on(fault);
        Ok(done)
    }
}

/// A sorter's input clock before the first `count` of its rows that are due then, and after each.
pub(super) fn clocks_of_round(
    clock: Watermark,
    dues: &[i64],
    count: usize,
) -> (Watermark, Cow<'static, [WatermarkUpdate]>) {
    let before = |row: usize| held_back(clock, dues.get(row).copied().unwrap_or(i64::MAX));
    let updates =
        (0..count).map(|row| WatermarkUpdate { cause: row as u32, clock: before(row + 1) });
    (before(0), updates.collect())
}

/// Leaves out the rows that newer ones from other partitions have replaced in an earlier round.
/// Each leaves a gap.
pub(super) fn admit(
    state: &mut State,
    step: &Step,
    place: newest::Place,
    rows: &Batch,
    gaps: &mut Batch,
) -> Result<Batch, StoreError> {
    let mut admitted = Batch::with_room(rows.size());
    for row in rows.rows() {
        let side = if step.join().is_some() { row.input.into() } else { 0 };
        let newer = match row.writer.filter(|&writer| newest::is_origin(writer)) {
            Some(origin) => newest::outdone_at(state, step, side, (origin, place), row),
            None => Ok(None),
        };
        // Its entry is smaller than the one in which the row was held.
        match newer.map_err(StoreError::from)? {
            None => admitted.push(Row { writer: None, ..row }),
            Some(_) if row.is_untimed() => {}
            Some(end) => {
                gaps.push(Row { input: row.input, cause: rows.row(0).cause, ..gaps::of(row, end) })
            }
        }
    }
    Ok(admitted)
}
