//! A node's event time, and how it moves through a batch.

use crate::time::sorter::{SorterProgress, held_back};
use crate::watermark::{Watermark, WatermarkUpdate};
use serde::{Deserialize, Serialize};
use wasmill_pipeline::{Node, PhysicalPlan};
use wasmill_state::{DUE_MAX, Queue, State};

/// How many windows, timers or waiting records one cause may fire. The rest follow in passes of
/// their own, with commits in between, while input waits.
pub(crate) const FIRINGS_PER_CAUSE_MAX: usize = 2048;

/// What a node remembers of time. It is stored as JSON under these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timeline {
    /// The clock on its output.
    pub out: Watermark,
    /// Its own. For a source, the newest timestamp that it has read.
    pub now: i64,
    /// For a step that keeps what a stray would need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<Floor>,
    /// When the last of the windows that it has opened closes.
    pub all_closed_at: i64,
    /// The latest time of any timed entry that it has committed.
    pub stored_until: i64,
    /// Its time when it last fired a timer.
    pub fired_at: i64,
    /// With `retimes`: the newest timestamp that it has emitted.
    pub stamped: i64,
    /// A join's: the newest timestamp of any record, and of those stored on each side.
    pub seen: i64,
    pub newest: [i64; 2],
    /// Numbers stored records in the order of their arrival.
    pub serial: i64,
    #[serde(skip_serializing_if = "is_unused")]
    pub sorter: SorterProgress,
    /// A lookup's: whether its stream has begun.
    pub has_looked_up: bool,
    /// A lookup's: the newest time at which its table has lost a row.
    pub deleted_at: i64,
    /// A lookup's: the last end of its table's gaps, and the start and end of those that hold for every row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps_until: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps_of_all: Option<[[i64; 2]; 8]>,
    /// A lookup's, once its table has `preload`: the wall time up to which it had stored rows without that, or -1.
    pub dumped_until: Option<i64>,
    /// A lookup's: the wall time since which it has had rows and no stream record, in this task's life.
    #[serde(skip)]
    pub unused_since: Option<i64>,
}

fn is_unused(sorter: &SorterProgress) -> bool {
    sorter.held == 0
}

impl Default for Timeline {
    fn default() -> Timeline {
        Timeline {
            out: Watermark::default(),
            now: -1,
            floor: None,
            all_closed_at: -1,
            stored_until: -1,
            fired_at: -1,
            stamped: -1,
            seen: -1,
            newest: [-1; 2],
            serial: 0,
            sorter: SorterProgress::default(),
            has_looked_up: false,
            deleted_at: -1,
            gaps_until: None,
            gaps_of_all: None,
            dumped_until: None,
            unused_since: None,
        }
    }
}

impl Timeline {
    pub fn is_sound(&self) -> bool {
        [self.now, self.all_closed_at, self.seen, self.sorter.held, self.sorter.until]
            .iter()
            .chain(&self.newest)
            .all(|&it| it <= DUE_MAX)
    }
}

/// The node's time and its input's clock, after one cause.
#[derive(Clone, Copy)]
pub(crate) struct Advance {
    pub cause: u32,
    pub now: i64,
    pub stamped: i64,
    pub input: Watermark,
}

pub(crate) struct StreamTime<'a> {
    pub time: Timeline,
    /// When the first row is due that the node holds as a sorter.
    pub first_held: i64,
    cursor: Cursor<'a>,
    is_self_timed: bool,
    wall: i64,
    /// How far the node's time runs behind its input's.
    lag: i64,
    /// Left empty for a node that keeps no time.
    pub(crate) advances: Option<Vec<Advance>>,
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    updates: &'a [WatermarkUpdate],
    input: Watermark,
    cause: u32,
    firings_left: usize,
}

pub(crate) struct StreamTimeMark<'a>(Timeline, Cursor<'a>, usize);

impl<'a> StreamTime<'a> {
    pub(crate) fn new(
        time: Timeline,
        node: &wasmill_pipeline::Node,
        input: Watermark,
        updates: &'a [WatermarkUpdate],
        cause: u32,
        wall: i64,
        lag: i64,
    ) -> StreamTime<'a> {
        let cursor = Cursor { updates, input, cause, firings_left: FIRINGS_PER_CAUSE_MAX };
        StreamTime {
            time,
            first_held: i64::MAX,
            cursor,
            is_self_timed: node.is_self_timed,
            wall,
            lag,
            advances: node.keeps_time.then(Vec::new),
        }
    }

    #[inline]
    pub fn now(&self) -> i64 {
        self.time.now
    }

    /// That of its input's clock, whatever the node holds.
    pub fn input_time(&self) -> i64 {
        self.cursor.input.time
    }

    #[inline]
    fn input(&self) -> Watermark {
        held_back(self.cursor.input, self.first_held)
    }

    pub fn cause(&self) -> u32 {
        self.cursor.cause
    }

    /// Follows the input's clock up to the row with this cause, or with `None` to the batch's end.
    /// Returns false if something has fallen due and must fire first.
    #[inline]
    pub fn admit(&mut self, cause: Option<u32>, state: &State) -> bool {
        self.admit_until(cause, next_due(state))
    }

    /// Follows the clock up to a row that has been handled already.
    pub fn catch_up(&mut self, cause: u32) {
        self.admit_until(Some(cause), i64::MAX);
    }

    #[inline]
    fn admit_until(&mut self, cause: Option<u32>, due: i64) -> bool {
        loop {
            if self.cursor.firings_left > 0 && due <= self.time.now {
                return false;
            }
            let next = self.cursor.updates.split_first();
            let Some((update, rest)) =
                next.filter(|(update, _)| cause.is_none_or(|cause| update.cause < cause))
            else {
                self.enter(cause.unwrap_or(self.cursor.cause));
                return true;
            };
            self.cursor.updates = rest;
            self.enter(update.cause);
            self.cursor.input = update.clock;
            let follows = !self.is_self_timed || update.clock.idle || update.clock.deferred;
            self.advance_to(if follows { self.lagged(self.input().time) } else { -1 });
        }
    }

    #[inline]
    fn lagged(&self, time: i64) -> i64 {
        if time < 0 { time } else { time - self.lag }
    }

    /// How far a record with this timestamp may move the node's time. One from the future says nothing.
    #[inline]
    pub fn time_by(&self, timestamp: i64) -> i64 {
        self.lagged(if timestamp > self.wall { self.input().time } else { timestamp })
    }

    /// A record has come that counts for time.
    #[inline]
    pub fn observe(&mut self, timestamp: i64) {
        if self.is_self_timed && self.time_by(timestamp) > self.time.now {
            self.advance_to(self.time_by(timestamp));
        }
    }

    /// A step that `retimes` has emitted a record.
    pub fn stamp(&mut self, time: i64) {
        if self.advances.is_some() && time > self.time.stamped && time <= self.wall {
            self.time.stamped = time;
            self.advance_to(-1);
        }
    }

    pub(crate) fn advance_to(&mut self, time: i64) {
        let input = self.input();
        if let Some(advances) = &mut self.advances {
            self.time.now = time.min(DUE_MAX).max(self.time.now);
            advances.push(Advance {
                cause: self.cursor.cause,
                now: self.time.now,
                stamped: self.time.stamped,
                input,
            });
        }
    }

    #[inline]
    fn enter(&mut self, cause: u32) {
        if cause != self.cursor.cause {
            (self.cursor.cause, self.cursor.firings_left) = (cause, FIRINGS_PER_CAUSE_MAX);
        }
    }

    #[inline]
    pub(crate) fn has_due(&self, state: &State) -> bool {
        next_due(state) <= self.time.now
    }

    pub(crate) fn firings_left(&self) -> usize {
        self.cursor.firings_left
    }

    pub fn spend_firings(&mut self, count: usize) {
        self.cursor.firings_left = self.cursor.firings_left.saturating_sub(count);
    }

    pub fn mark(&self) -> StreamTimeMark<'a> {
        StreamTimeMark(self.time, self.cursor, self.advances.as_ref().map_or(0, Vec::len))
    }

    pub fn roll_back(&mut self, StreamTimeMark(time, cursor, advances): StreamTimeMark<'a>) {
        (self.time, self.cursor) = (time, cursor);
        self.advances.iter_mut().for_each(|all| all.truncate(advances));
    }
}

#[inline]
pub(crate) fn next_due(state: &State) -> i64 {
    state.next_due(Queue::DueLeft).min(state.next_due(Queue::DueRight))
}

/// A step that reads a source in place goes by its own partition's clock. A later stray may be in
/// order in a partition that is hours behind. So the step expires nothing past the **floor**, which
/// is the lowest clock among the source's partitions. Once a stray has made the source go through a
/// repartition topic, the step's clock falls back to the floor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Floor {
    pub time: i64,
    /// How many sources the step's store took in place.
    sources: usize,
}

impl Timeline {
    /// This time, or the floor if that is lower.
    #[inline]
    pub fn floored(&self, time: i64) -> i64 {
        self.floor.map_or(time, |floor| floor.time.min(time))
    }

    pub fn raise_floor(&mut self, time: i64) {
        self.floor.iter_mut().for_each(|floor| floor.time = floor.time.max(time));
    }

    /// Brings a stored floor into line with the plan that runs now.
    pub(crate) fn load_floor(&mut self, plan: &PhysicalPlan, node: &Node) {
        let sources = node.store.map_or(0, |store| plan.stores[store].sources_in_place.len());
        let time = self.floored(self.now);
        if self.floor.is_some_and(|floor| floor.sources > sources) {
            (self.now, self.newest) = (time, self.newest.map(|it| self.floored(it)));
        }
        let time = self.floor.map_or(time, |floor| floor.time);
        self.floor = (!node.floor_sources.is_empty()).then_some(Floor { time, sources });
    }
}
