//! A lookup's calls. They are made for the first of the rows that its node holds, and rows go on in their
//! order once they have their answers. No call is stored, so a task that is opened again makes them again.

use super::Task;
use crate::time::sorter::Held;
use crate::{Failure, Position, Running, StoreError, Topology};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_pipeline::{Answer, Call, InputOrder, Terms};
use wasmill_state::Queue;

/// A task asks ahead for so many rows, and takes no input while it holds as many.
const ROWS_MAX: usize = 4096;
const ROWS_MIN: usize = 16;
/// Of rows and answers that have been asked ahead for, as far as the last ones tell.
const BYTES_TARGET: usize = 16 << 20;
const PAGE_ROWS: usize = 64;

pub(super) struct Calls {
    open: BTreeMap<Position, Call>,
    /// The number of the last row that was held when all had been asked for.
    asked_until: Option<i64>,
    /// Of a row with its answer, among the latest.
    largest_bytes: usize,
}

impl Default for Calls {
    fn default() -> Calls {
        Calls { open: BTreeMap::new(), asked_until: None, largest_bytes: 64 << 10 }
    }
}

impl Calls {
    fn rows_max(&self) -> usize {
        (BYTES_TARGET / self.largest_bytes.max(1)).clamp(ROWS_MIN, ROWS_MAX)
    }

    /// Its rows are asked for again.
    pub fn forget(&mut self) {
        (self.open, self.asked_until) = Default::default();
    }

    /// Gives up the furthest calls, if the answers have turned out much larger than the ones before.
    fn shed(&mut self) {
        let (mut bytes, mut largest) = (0, self.largest_bytes);
        let beyond = self.open.iter().find_map(|(&position, call)| {
            let own = call.get().map_or(0, Answer::bytes);
            (bytes, largest) = (bytes + own, largest.max(own));
            (bytes > 2 * BYTES_TARGET).then_some(position)
        });
        self.largest_bytes = largest;
        if let Some(position) = beyond {
            self.open.split_off(&position);
            self.asked_until = None;
        }
    }

    /// The last row before the first that has no answer.
    fn last_answered(&self) -> Option<Position> {
        let answered = self.open.iter().take_while(|(_, call)| call.get().is_some());
        answered.take(crate::BATCH_ROWS_MAX).last().map(|(&position, _)| position)
    }

    fn has_answers(&self) -> bool {
        self.open.first_key_value().is_some_and(|(_, call)| call.get().is_some())
    }
}

impl Task {
    fn all_calls(&self) -> impl Iterator<Item = &Calls> {
        self.nodes.iter().filter_map(|node| node.calls.as_ref()).filter(|_| self.paused.is_none())
    }

    /// Whether [`keep_time`](Self::keep_time) should be called again within milliseconds.
    pub fn awaits_answers(&self) -> bool {
        self.all_calls().any(|calls| !calls.open.is_empty())
    }

    /// Whether it could pass rows on now.
    pub fn has_answers(&self) -> bool {
        !self.is_on_files() && self.all_calls().any(Calls::has_answers)
    }

    /// Whether it takes no input until a service has answered.
    pub fn is_full(&self) -> bool {
        !self.is_on_files()
            && self.nodes.iter().zip(self.specs()).any(|(node, spec)| {
                let (sorter, step) = (node.clocks.time.sorter, spec.work.step());
                // One that is bypassed empties first, so that later records need not be held.
                let is_asking = |step: usize| self.topology.pipeline.steps[step].awaits_service();
                let rows_max = || if step.is_some_and(is_asking) { ROWS_MAX as i64 } else { 1 };
                node.calls.is_some() && sorter.held - sorter.released >= rows_max()
            })
    }

    /// On files, all input so far is committed before any of it goes on, in a round.
    pub(super) fn is_on_files(&self) -> bool {
        self.topology.pipeline.input_order != InputOrder::Unknown
    }

    /// Passes on a batch of each lookup's rows, and asks for more. Returns whether any went on.
    pub(super) fn follow_calls(
        &mut self,
        running: &mut [Running],
        now: i64,
    ) -> Result<bool, Failure> {
        let mut has_released = false;
        for node in 0..self.nodes.len() {
            let Some(state) = self.nodes[node].calls.as_ref().and(self.nodes[node].state) else {
                continue;
            };
            let may_release = !self.is_on_files() || self.nodes[node].releases_until.is_some();
            if may_release && self.paused.is_none() && !self.has_overdue() {
                has_released |= self.release_answered((node, state), running, now)?;
            }
            if self.paused.is_none() {
                self.ask_ahead((node, state))?;
            }
        }
        Ok(has_released)
    }

    fn release_answered(
        &mut self,
        (node, state): (usize, usize),
        running: &mut [Running],
        now: i64,
    ) -> Result<bool, Failure> {
        let Some(calls) = &self.nodes[node].calls else { return Ok(false) };
        let (sorter, last) = (self.nodes[node].clocks.time.sorter, calls.last_answered());
        // Rows may have been erased, and then the queue knows only from a look that it is empty.
        let is_over = calls.open.is_empty()
            && calls.asked_until == Some(sorter.held)
            && (sorter.round(&self.states[state].1).is_some()
                || self.nodes[node].releases_until.is_some());
        let Some(last) = last.or(is_over.then_some(Position::END)) else { return Ok(false) };
        let held = self.take_held(state, last)?;
        let answer_to = |it: &Held| {
            let call = self.nodes[node].calls.as_ref().zip(it.position().ok());
            let answer =
                call.and_then(|(calls, position)| calls.open.get(&position)?.get().cloned());
            answer.ok_or(StoreError::Bug("a held row has no call"))
        };
        let answers = held.iter().map(answer_to).collect::<Result<Vec<_>, _>>()?;
        let done = match held.is_empty() {
            true => 0,
            false => self.pass_on((node, state), &held, &answers, running, now)?,
        };
        let passed = held
            .last()
            .map_or(Ok(Some(last)), |_| held[..done].last().map(Held::position).transpose())?;
        let own = &mut self.nodes[node];
        if let Some((calls, passed)) = own.calls.as_mut().zip(passed) {
            calls.open = calls
                .open
                .split_off(&Position { number: passed.number.saturating_add(1), ..passed });
            let sizes = held.iter().zip(&answers).map(|(row, answer)| row.bytes() + answer.bytes());
            calls.largest_bytes =
                sizes.fold(calls.largest_bytes - calls.largest_bytes / 8, usize::max);
        }
        let sorter = &mut own.clocks.time.sorter;
        sorter.released = sorter.held.min(sorter.released + done as i64);
        if self.states[state].1.next_due(Queue::Held) == i64::MAX {
            self.end_round((node, state), Position::END);
        }
        self.states[state].1.forget_undo();
        Ok(passed.is_some())
    }

    fn ask_ahead(&mut self, (node, state): (usize, usize)) -> Result<(), StoreError> {
        let step = self.specs()[node].work.step().unwrap_or_default();
        let (held, calls) = (self.nodes[node].clocks.time.sorter.held, &mut self.nodes[node].calls);
        calls.iter_mut().for_each(Calls::shed);
        let Some(calls) = calls.as_mut().filter(|it| it.asked_until != Some(held)) else {
            return Ok(());
        };
        while calls.open.len() < calls.rows_max() {
            let after = calls.open.last_key_value().map(|(&position, _)| position);
            let limit = PAGE_ROWS.min(calls.rows_max() - calls.open.len());
            let page = Held::peek(&mut self.states[state].1, after, limit)?;
            for row in &page {
                calls.largest_bytes = calls.largest_bytes.max(row.bytes());
                calls.open.insert(row.position()?, call(&self.topology, step, row)?);
            }
            if page.len() < limit {
                calls.asked_until = Some(held);
                break;
            }
        }
        Ok(())
    }
}

fn call(
    Topology { pipeline, .. }: &Topology,
    step: usize,
    held: &Held,
) -> Result<Call, StoreError> {
    let (step, row) = (&pipeline.steps[step], held.row()?);
    let lookup = step.operation.service_lookup();
    let client = lookup.and_then(|it| pipeline.services[it.service].client.as_ref());
    let (lookup, client) = lookup.zip(client).ok_or(StoreError::Bug("a lookup has no client"))?;
    let at_once = |answer: Answer| Arc::new(answer.into());
    let key = row.key.filter(|_| lookup.is_ordered);
    let turn = key.map(|key| [step.identity.stored.as_bytes(), b"/", key.bytes].concat());
    let value = row.value.filter(|_| !lookup.is_bypassed);
    Ok(match value.map_or(Ok(None), |value| lookup.form.request(row.key, value)) {
        Ok(Some(request)) => client.call(request, Terms { cache: lookup.cache, turn }),
        Ok(None) => at_once(Answer::NotFound),
        Err(reason) => at_once(Answer::Rejected(reason)),
    })
}
