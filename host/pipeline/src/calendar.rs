//! Tumbling and hopping windows that go by a zone's clocks, or by months.
//!
//! A window starts and ends when the clocks first reach its bounds. So a local day may have 23 or 25 hours, and
//! tumbling windows leave no gap where the clocks skip a bound or show it twice.

use std::ops::Range;
use wasmill_formats::{DAY_MILLIS, Zone, month_of, start_of_month};

const HOUR_MILLIS: i64 = 3_600_000;
/// 1 January 1970 was a Thursday.
const MONDAY: i64 = -3 * DAY_MILLIS;
/// 1 January and 1 July 2025, which between them have a zone's usual offsets.
const SEASONS: [i64; 2] = [1_735_689_600_000, 1_751_328_000_000];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Millis,
    Months,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Calendar {
    pub unit: Unit,
    pub size: i64,
    pub advance: i64,
    /// In milliseconds. It is added to each bound, on the zone's clocks.
    pub offset: i64,
    pub zone: Zone,
    /// The offset from UTC to go by all year, if the windows are too short to be moved by a change of the clocks.
    /// An hour that is repeated then gets windows of its own.
    steady: Option<i64>,
}

/// The windows that some times are all in.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    pub times: Range<i64>,
    /// Start and end, earliest first.
    pub windows: Vec<[i64; 2]>,
}

impl Calendar {
    pub(crate) fn new(unit: Unit, [size, advance]: [i64; 2], offset: i64, zone: Zone) -> Calendar {
        let [winter, summer] = SEASONS.map(|time| zone.offset_at(time));
        let is_steady =
            unit == Unit::Millis && advance <= HOUR_MILLIS && (summer - winter) % advance == 0;
        Calendar { unit, size, advance, offset, zone, steady: is_steady.then_some(winter) }
    }

    fn origin(self) -> i64 {
        let is_weekly = self.unit == Unit::Millis && self.advance % (7 * DAY_MILLIS) == 0;
        self.offset + if is_weekly { MONDAY } else { 0 }
    }

    /// The time of a bound, given in units from the origin.
    fn time_of(self, units: i64) -> i64 {
        let reading =
            self.origin() + if self.unit == Unit::Months { start_of_month(units) } else { units };
        self.steady.map_or_else(|| self.zone.first_showing(reading), |offset| reading - offset)
    }

    /// The number of the last window whose bound, this many units after its start, is no later than `time`.
    fn last_reached(self, time: i64, units: i64) -> i64 {
        let offset = self.steady.unwrap_or_else(|| self.zone.offset_at(time));
        let reading = time + offset - self.origin();
        let shown = if self.unit == Unit::Months { month_of(reading) } else { reading };
        let mut number = (shown - units).div_euclid(self.advance);
        // The clocks may have been further, and been put back.
        while self.time_of((number + 1) * self.advance + units) <= time {
            number += 1;
        }
        number
    }

    /// No window starts before the time 0.
    pub fn place(self, time: i64) -> Placement {
        let bounds =
            |number: i64| [0, self.size].map(|it| self.time_of(number * self.advance + it));
        let (ended, started) = (self.last_reached(time, self.size), self.last_reached(time, 0));
        let from = bounds(started)[0].max(bounds(ended)[1]);
        let upto = bounds(started + 1)[0].min(bounds(ended + 1)[1]);
        let held = (ended + 1..=started).map(bounds);
        let mut windows: Vec<_> = held.map(|[start, end]| [start.max(0), end]).collect();
        windows.dedup();
        Placement { times: from..upto, windows }
    }

    /// As [`place`](Self::place), at no cost if the last time was much the same.
    #[inline]
    pub fn move_to(&self, placement: &mut Placement, time: i64) {
        if !placement.times.contains(&time) {
            *placement = self.place(time);
        }
    }

    /// The start of the first window that ends after this time.
    pub(crate) fn first_start_at(self, time: i64) -> i64 {
        self.time_of((self.last_reached(time, self.size) + 1) * self.advance)
    }

    /// No window is longer.
    pub(crate) fn millis_max(self) -> i64 {
        let usual = if self.unit == Unit::Months { self.size * 31 * DAY_MILLIS } else { self.size };
        usual + if self.steady.is_some() || self.zone == Zone::UTC { 0 } else { DAY_MILLIS }
    }
}
