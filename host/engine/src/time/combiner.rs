//! One clock from those of several inputs: the lowest, unless that input has been waited for in vain.
//!
//! Silence alone says nothing, since all partitions may be about to wake. So the clock passes a
//! quiet input only up to where the others were a while ago, and only if they went on while it was
//! quiet. For live records that while is one `quiet`. For old ones it is an hour, since the next
//! part of a load, or the next topic, may come at any time.

use crate::watermark::{Watermark, WatermarkUpdate};
use std::collections::VecDeque;
use wasmill_pipeline::Patience;

/// Waits that end within this part of their length of each other are kept as one.
const WAITS_PER_LENGTH: i64 = 16;

/// An input is being loaded while its clock runs more than this many times as fast as the wall clock.
const LOAD_PACE: i64 = 60;

/// After this long, an input is passed for old records too, or it could hold windows open for ever.
pub const SILENCE_MILLIS_MAX: i64 = 3_600_000;

/// It is not stored. A new one waits afresh for the inputs that the clock has yet to pass, which is safe.
#[derive(Debug, Clone, Default)]
pub(crate) struct WatermarkCombiner {
    /// By input, once it has been updated.
    inputs: Vec<Input>,
    /// Of one `quiet`, after which inputs are passed.
    waits: Waits,
    /// Of an hour, after which inputs may be passed for old records.
    long_waits: Waits,
    update_count: u64,
    /// The last update at which an input was found to be loaded, and its wall time.
    loaded: Option<(u64, i64)>,
    /// How far the clock has got. An input that is behind this has been passed before.
    pub reached: i64,
}

#[derive(Debug, Clone, Copy)]
struct Input {
    /// The last update at which it was not quiet.
    heard: u64,
    /// While it is quiet, it counts as having got this far.
    passed: i64,
    /// Where the others were an hour ago, if it has been quiet since.
    overdue: i64,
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

/// At the wall time `due`, it is over for the inputs that have been quiet since the update `began`.
#[derive(Debug, Clone, Copy)]
struct Wait {
    began: u64,
    due: i64,
    /// Where the others were when it began.
    time: i64,
}

/// Waits of one length, in the order in which they end.
#[derive(Debug, Clone, Default)]
struct Waits(VecDeque<Wait>);

impl Waits {
    fn is_due(&self, wall: i64) -> bool {
        self.0.front().is_some_and(|wait| wait.due <= wall)
    }

    fn take_due(&mut self, wall: i64) -> Option<Wait> {
        self.0.pop_front_if(|wait| wait.due <= wall)
    }

    /// Whether one that began at this update or later will get as far as this time.
    fn covers(&self, time: i64, since: u64) -> bool {
        self.0.back().is_some_and(|last| last.time >= time && last.began >= since)
    }

    fn begin(&mut self, began: u64, time: i64, wall: i64, millis: i64) {
        let grain = millis / WAITS_PER_LENGTH + 1;
        let due = (wall + millis) / grain * grain + grain;
        let due = self.0.pop_back_if(|last| last.due >= due).map_or(due, |last| last.due);
        self.0.push_back(Wait { began, due, time });
    }
}

impl WatermarkCombiner {
    /// Whether an update may change the clock, though no input has changed.
    pub fn is_due(&self, wall: i64) -> bool {
        self.update_count == 0 || self.waits.is_due(wall) || self.long_waits.is_due(wall)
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
            quiet: self.waits.0.is_empty() && inputs.iter().all(|it| it.quiet),
            idle: inputs.iter().any(|it| it.idle),
            absent: inputs.iter().all(|it| it.absent),
            deferred: inputs.iter().any(|it| it.deferred),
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
        let quiet_since = self.listen(inputs, wall, patience);
        self.end_waits(wall);
        let clock = self.current(inputs);
        self.reached = self.reached.max(clock.time);
        if !inputs.iter().any(|it| it.quiet) {
            return clock;
        }
        let is_live = inputs.iter().any(|it| it.is_live(wall))
            && inputs.iter().all(|it| it.quiet || it.is_live(wall));
        let is_steady = self.loaded.is_none_or(|(_, at)| wall - at >= SILENCE_MILLIS_MAX);
        // Results need not wait for more records to come if this input has never had one.
        let is_left_behind = |it: &Watermark| {
            it.quiet && (has_advanced || (it.time < 0 && (is_live || patience.delays_results)))
        };
        let needs_no_long_wait =
            |it: &Watermark| is_live || (it.time.max(0) < self.reached && is_steady);
        let may_be_passed_to = |(it, own): (&Watermark, &Input)| match is_left_behind(it) {
            _ if it.quiet && (patience.is_written || it.idle) => i64::MAX,
            true if needs_no_long_wait(it) => i64::MAX,
            true => it.time.max(own.overdue),
            false => it.time,
        };
        let time =
            inputs.iter().zip(&self.inputs).map(may_be_passed_to).fold(highest(inputs), i64::min);
        let others = inputs.iter().filter(|it| !(is_left_behind(it) || (it.quiet && it.idle)));
        let others = others.map(|it| it.time).fold(highest(inputs), i64::min);
        if others > time.max(clock.time) && !self.long_waits.covers(others, quiet_since) {
            self.long_waits.begin(self.update_count, others, wall, SILENCE_MILLIS_MAX);
        }
        let since = quiet_since.max(self.loaded.map_or(0, |(update, _)| update));
        if time <= clock.time || self.waits.covers(time, since) {
            return clock;
        }
        self.waits.begin(self.update_count, time, wall, patience.millis);
        Watermark { quiet: false, ..clock }
    }

    /// Returns the update since which all the inputs that are quiet have been so.
    fn listen(&mut self, inputs: &[Watermark], wall: i64, patience: Patience) -> u64 {
        self.update_count += 1;
        self.inputs.resize(inputs.len(), Input { heard: 0, passed: -1, overdue: -1, sample: None });
        let mut last_heard = 0;
        for (own, clock) in self.inputs.iter_mut().zip(inputs) {
            match clock.quiet {
                true => last_heard = own.heard.max(last_heard),
                false => (own.heard, own.passed, own.overdue) = (self.update_count, -1, -1),
            }
            if !patience.is_written && own.is_loaded(clock, wall, patience.millis) {
                self.loaded = Some((self.update_count, wall));
            }
        }
        last_heard + 1
    }

    fn end_waits(&mut self, wall: i64) {
        while let Some(wait) = self.long_waits.take_due(wall) {
            let silent = self.inputs.iter_mut().filter(|own| own.heard < wait.began);
            silent.for_each(|own| own.overdue = own.overdue.max(wait.time));
        }
        while let Some(wait) = self.waits.take_due(wall) {
            // A silent input's turn in a load that has gone on meanwhile may be next.
            let is_loading = self.loaded.is_some_and(|(update, _)| update > wait.began);
            for own in self.inputs.iter_mut().filter(|own| own.heard < wait.began) {
                let time = if is_loading { wait.time.min(own.overdue) } else { wait.time };
                own.passed = own.passed.max(time);
            }
        }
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
