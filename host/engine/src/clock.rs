//! Event time on an edge between two nodes.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(i64, u8)", into = "(i64, u8)")]
pub struct EdgeClock {
    /// It never retreats, and is -1 before the first record.
    pub time: i64,
    /// Its input has been read to the end and is silent, so it holds no other clock back.
    pub quiet: bool,
    /// It was last moved by the wall clock.
    pub idle: bool,
}

impl Default for EdgeClock {
    fn default() -> EdgeClock {
        EdgeClock { time: -1, quiet: false, idle: false }
    }
}

impl From<(i64, u8)> for EdgeClock {
    fn from((time, flags): (i64, u8)) -> EdgeClock {
        EdgeClock { time, quiet: flags & 1 != 0, idle: flags & 2 != 0 }
    }
}

impl From<EdgeClock> for (i64, u8) {
    fn from(clock: EdgeClock) -> (i64, u8) {
        (clock.time, u8::from(clock.quiet) | u8::from(clock.idle) << 1)
    }
}

impl EdgeClock {
    /// The lowest of those that are not quiet, or the highest if all are.
    pub(crate) fn combined(clocks: &[EdgeClock]) -> EdgeClock {
        let lowest = clocks.iter().filter(|clock| !clock.quiet).map(|clock| clock.time).min();
        EdgeClock {
            time: lowest.or(clocks.iter().map(|clock| clock.time).max()).unwrap_or(-1),
            quiet: lowest.is_none(),
            idle: clocks.iter().any(|clock| clock.idle),
        }
    }

    /// Takes the other's flags, and its time if that is later. Returns whether that changed it.
    pub(crate) fn follow(&mut self, other: EdgeClock) -> bool {
        let next = EdgeClock { time: self.time.max(other.time), ..other };
        std::mem::replace(self, next) != next
    }
}

/// A change of an edge's clock. It takes effect after all rows with the same cause.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tick {
    pub cause: u32,
    pub clock: EdgeClock,
}

/// The ticks of several edges as one, given each edge's clock before its first.
pub(crate) fn merge_ticks(mut clocks: Vec<EdgeClock>, edges: &[&[Tick]]) -> Vec<Tick> {
    let mut all: Vec<_> = (edges.iter().enumerate())
        .flat_map(|(edge, ticks)| ticks.iter().map(move |tick| (edge, tick)))
        .collect();
    all.sort_by_key(|(_, tick)| tick.cause);
    let of_one_cause = |ticks: &[(usize, &Tick)]| {
        ticks.iter().for_each(|(edge, tick)| clocks[*edge] = tick.clock);
        Tick { cause: ticks[0].1.cause, clock: EdgeClock::combined(&clocks) }
    };
    all.chunk_by(|a, b| a.1.cause == b.1.cause).map(of_one_cause).collect()
}
