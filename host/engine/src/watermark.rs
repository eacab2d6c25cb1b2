//! Event time on an edge between two nodes.

use serde::{Deserialize, Serialize};

/// Records that are stamped no longer ago than this are live, and no part of a load of old ones.
pub const LIVE_MILLIS: i64 = 60_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(i64, u8)", into = "(i64, u8)")]
pub struct Watermark {
    /// It never retreats, and is -1 before the first record.
    pub time: i64,
    /// Its input has been read to the end and is silent, so other clocks may come to pass it.
    pub quiet: bool,
    /// It was last moved by the wall clock, as the source's `idle` asks.
    pub idle: bool,
    /// Its topic has no such partition, so nothing can come.
    pub absent: bool,
    /// It was last moved for a record from the future, whose time has come since.
    pub deferred: bool,
}

impl Default for Watermark {
    fn default() -> Watermark {
        (-1, 0).into()
    }
}

impl From<(i64, u8)> for Watermark {
    fn from((time, flags): (i64, u8)) -> Watermark {
        let [quiet, idle, absent, deferred] = [1, 2, 4, 8].map(|flag| flags & flag != 0);
        Watermark { time, quiet, idle, absent, deferred }
    }
}

impl From<Watermark> for (i64, u8) {
    fn from(Watermark { time, quiet, idle, absent, deferred }: Watermark) -> (i64, u8) {
        let flags = [quiet, idle, absent, deferred];
        (time, flags.into_iter().rfold(0, |bits, flag| bits << 1 | u8::from(flag)))
    }
}

impl Watermark {
    /// Whether it follows records as they happen, and not a load of old ones.
    pub(crate) fn is_live(&self, wall: i64) -> bool {
        self.time >= wall - LIVE_MILLIS
    }

    /// Takes the other's flags, and its time if that is later. Returns whether that changed it.
    pub(crate) fn follow(&mut self, other: Watermark) -> bool {
        let next = Watermark { time: self.time.max(other.time), ..other };
        std::mem::replace(self, next) != next
    }
}

/// A change of an edge's watermark. It takes effect after all rows with the same cause.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WatermarkUpdate {
    pub cause: u32,
    pub clock: Watermark,
}

/// The newest timestamp from the future that a source has read since its last timely one. It moves
/// the clock only as far as the wall clock has got, and only if no timely record comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ahead {
    time: i64,
    /// The wall time at which it next moves the clock, and to which.
    pub due: i64,
}

impl Ahead {
    pub fn note(known: Option<Ahead>, time: i64, wall: i64, patience: i64) -> Ahead {
        let first = known.unwrap_or(Ahead { time, due: time.min(wall + patience) });
        Ahead { time: time.max(first.time), ..first }
    }

    /// The clock, if it is due to move.
    pub fn take_due(ahead: &mut Option<Ahead>, wall: i64, patience: i64) -> Option<Watermark> {
        let Ahead { time, due } = ahead.take_if(|ahead| ahead.due <= wall)?;
        *ahead = (time > due).then(|| Ahead::note(None, time, wall, patience.max(1)));
        Some(Watermark { time: due, deferred: true, ..Watermark::default() })
    }
}
