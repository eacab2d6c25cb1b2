//! One clock from those of several inputs: the lowest, unless that input has been waited for in vain.
//!
//! Silence alone says nothing, since all partitions may be about to wake. So the clock passes a
//! quiet input only up to where the others were one `quiet` ago, and only if live traffic went
//! on while it was quiet, or if results wait, it has never had a record though its topic has, and no
//! other input is being loaded. Of a load of old records, the next part or the next topic may come at any time.

use crate::watermark::{Watermark, WatermarkUpdate};
use std::collections::VecDeque;
use wasmill_pipeline::Patience;

/// Waits that end within this part of the patience of each other are kept as one.
const WAITS_PER_PATIENCE: i64 = 16;

/// An input is being loaded while its clock runs more than this many times as fast as the wall clock.
const LOAD_PACE: i64 = 60;

/// After this long, an input is passed for old records too, or it could hold windows open for ever.
pub const SILENCE_MILLIS_MAX: i64 = 3_600_000;

/// It is not stored. A new one waits afresh, which is safe.
#[derive(Debug, Clone, Default)]
pub(crate) struct WatermarkCombiner {
    /// By input, once it has been updated.
    inputs: Vec<Input>,
    waits: VecDeque<Wait>,
    update_count: u64,
    /// The last update at which an input was found to be loaded.
    loaded: u64,
}

#[derive(Debug, Clone, Copy)]
struct Input {
    /// The last update at which it was not quiet.
    heard: u64,
    heard_at: i64,
    /// While it is quiet, it counts as having got this far.
    passed: i64,
    /// A wall time within the last patience, and its time then.
    sample: Option<(i64, i64)>,
}

impl Input {
    /// Whether it has got further since its sample than live records would have taken it.
    fn is_loaded(&mut self, clock: &Watermark, wall: i64, patience: i64) -> bool {
        let (sampled_at, time) = *self.sample.get_or_insert((wall, clock.time));
        let has_raced = clock.time - time > patience.saturating_mul(LOAD_PACE);
        if has_raced || wall - sampled_at >= patience {
            self.sample = Some((wall, clock.time));
        }
        has_raced && !clock.is_live(wall) && !clock.idle
    }
}

/// At the wall time `due`, inputs that have been quiet since the update `began` are passed up to `time`.
#[derive(Debug, Clone, Copy)]
struct Wait {
    began: u64,
    due: i64,
    time: i64,
}

impl WatermarkCombiner {
    /// Whether an update may change the clock, though no input has changed.
    pub fn is_due(&self, wall: i64) -> bool {
        self.update_count == 0 || self.waits.front().is_some_and(|wait| wait.due <= wall)
    }

    /// The time and the number of the input that is furthest behind, of those that count.
    fn slowest(&self, inputs: &[Watermark]) -> Option<(i64, usize)> {
        let passed = |index: usize| self.inputs.get(index).map_or(-1, |own| own.passed);
        let held_at = inputs.iter().enumerate().filter_map(|(index, it)| match it.quiet {
            true if it.idle || it.absent => None,
            true => Some((it.time.max(passed(index)), index)),
            false => Some((it.time, index)),
        });
        held_at.min()
    }

    /// The input that holds the clock back, unless all are quiet and level.
    pub fn holder(&self, inputs: &[Watermark]) -> Option<usize> {
        let behind = self.slowest(inputs).filter(|&(time, _)| time < highest(inputs));
        behind.map(|(_, index)| index).or(inputs.iter().position(|it| !it.quiet))
    }

    /// The clock as it stands.
    pub fn current(&self, inputs: &[Watermark]) -> Watermark {
        Watermark {
            time: self.slowest(inputs).map_or(highest(inputs), |(time, _)| time),
            quiet: self.waits.is_empty() && inputs.iter().all(|it| it.quiet),
            idle: inputs.iter().any(|it| it.idle),
            absent: inputs.iter().all(|it| it.absent),
            deferred: inputs.iter().any(|it| it.deferred),
            unwritten: inputs.iter().any(|it| it.unwritten),
        }
    }

    /// The clock at this wall time. `has_advanced` is whether an input has just moved on in time.
    pub fn update(
        &mut self,
        inputs: &[Watermark],
        has_advanced: bool,
        wall: i64,
        patience: Patience,
    ) -> Watermark {
        self.update_count += 1;
        self.inputs
            .resize(inputs.len(), Input { heard: 0, heard_at: wall, passed: -1, sample: None });
        // The last update at which any input that is quiet now was not.
        let mut last_heard = 0;
        for (own, clock) in self.inputs.iter_mut().zip(inputs) {
            match clock.quiet {
                true => last_heard = own.heard.max(last_heard),
                false => (own.heard, own.heard_at, own.passed) = (self.update_count, wall, -1),
            }
            if !patience.is_written && own.is_loaded(clock, wall, patience.millis) {
                self.loaded = self.update_count;
            }
        }
        while let Some(wait) = self.waits.pop_front_if(|wait| wait.due <= wall) {
            // Its turn in the load may be next.
            let is_awaited =
                |own: &Input| self.loaded > wait.began && wall - own.heard_at < SILENCE_MILLIS_MAX;
            let silent =
                self.inputs.iter_mut().filter(|own| own.heard < wait.began && !is_awaited(own));
            silent.for_each(|own| own.passed = own.passed.max(wait.time));
        }
        let is_live = inputs.iter().any(|it| it.is_live(wall))
            && inputs.iter().all(|it| it.quiet || it.is_live(wall));
        let may_be_passed = |(it, own): &(&Watermark, &Input)| {
            let is_left_behind = is_live || wall - own.heard_at >= SILENCE_MILLIS_MAX;
            it.quiet
                && (patience.is_written
                    || (it.time < 0 && (is_live || (patience.delays_results && !it.unwritten)))
                    || it.idle
                    || (has_advanced && is_left_behind))
        };
        let others = inputs.iter().zip(&self.inputs).filter(|it| !may_be_passed(it));
        let others = others.map(|(it, _)| it.time);
        let (time, clock) = (others.min().unwrap_or(highest(inputs)), self.current(inputs));
        let is_awaited =
            |last: &Wait| last.time >= time && last.began > last_heard && last.began >= self.loaded;
        if time <= clock.time || self.waits.back().is_some_and(is_awaited) {
            return clock;
        }
        let grain = patience.millis / WAITS_PER_PATIENCE + 1;
        let due = (wall + patience.millis) / grain * grain + grain;
        let due = self.waits.pop_back_if(|last| last.due >= due).map_or(due, |last| last.due);
        self.waits.push_back(Wait { began: self.update_count, due, time });
        Watermark { quiet: false, ..clock }
    }

    /// The updates of several edges as one, given each edge's clock before its first.
    pub fn merge_updates(
        &mut self,
        mut clocks: Vec<Watermark>,
        edges: &[&[WatermarkUpdate]],
        wall: i64,
        patience: Patience,
    ) -> Vec<WatermarkUpdate> {
        let mut all: Vec<_> = (edges.iter().enumerate())
            .flat_map(|(edge, updates)| updates.iter().map(move |update| (edge, update)))
            .collect();
        all.sort_by_key(|(_, update)| update.cause);
        let of_one_cause = |updates: &[(usize, &WatermarkUpdate)]| {
            let mut has_advanced = false;
            for &(edge, update) in updates {
                has_advanced |= update.clock.time > clocks[edge].time;
                clocks[edge] = update.clock;
            }
            let clock = self.update(&clocks, has_advanced, wall, patience);
            WatermarkUpdate { cause: updates[0].1.cause, clock }
        };
        all.chunk_by(|a, b| a.1.cause == b.1.cause).map(of_one_cause).collect()
    }
}

fn highest(clocks: &[Watermark]) -> i64 {
    clocks.iter().map(|clock| clock.time).max().unwrap_or(-1)
}
