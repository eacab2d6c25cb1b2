//! Windows, and the arithmetic of when they close. All times are milliseconds.

use crate::calendar::{Calendar, Unit};
use std::fmt;

/// Beyond any record's time and any window, and yet far from overflow.
const FAR: i64 = i64::MAX / 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WindowSpec {
    pub shape: Windowing,
    pub grace: i64,
    /// How long a closed window stays in the store.
    pub retain: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Windowing {
    /// Tumbling, if it advances by its size.
    Hopping {
        size: i64,
        advance: i64,
    },
    Calendar(Calendar),
    Sliding {
        size: i64,
    },
    Session {
        gap: i64,
    },
    /// A stream-stream join's.
    Between {
        before: i64,
        after: i64,
    },
    /// The windows that the records bring.
    Input(Anchor),
}

/// The earliest timestamp that a window's results can have. Once the clock on its edge has passed
/// that, the window has had its last update.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Start,
    End,
}

impl Anchor {
    pub fn of(self, start: i64, end: i64) -> i64 {
        match self {
            Anchor::Start => start,
            Anchor::End => end,
        }
    }
}

impl WindowSpec {
    pub fn anchor(self) -> Anchor {
        match self.shape {
            Windowing::Session { .. } => Anchor::End,
            Windowing::Input(anchor) => anchor,
            _ => Anchor::Start,
        }
    }

    /// The first event time at which this window is closed.
    pub fn closes_at(self, start: i64, end: i64) -> i64 {
        let without_grace = match self.shape {
            Windowing::Hopping { .. } | Windowing::Calendar(_) => end,
            Windowing::Sliding { .. } | Windowing::Between { .. } => end + 1,
            Windowing::Session { gap } => end + gap + 1,
            Windowing::Input(anchor) => anchor.of(start, end) + 1,
        };
        without_grace + self.grace
    }

    /// The lowest anchor of a window that is open at `now`.
    pub fn oldest_open(self, now: i64) -> i64 {
        let now = now - self.grace;
        match self.shape {
            Windowing::Hopping { size, advance } => {
                (now - size).div_euclid(advance) * advance + advance
            }
            Windowing::Calendar(calendar) => calendar.first_start_at(now.clamp(-FAR, FAR)),
            _ => now - self.span() + self.grace,
        }
    }

    /// How long a record may keep something open.
    pub fn span(self) -> i64 {
        self.grace
            + match self.shape {
                Windowing::Hopping { size, .. } | Windowing::Sliding { size } => size,
                Windowing::Calendar(calendar) => calendar.millis_max(),
                Windowing::Session { gap } => gap,
                Windowing::Between { before, after } => before.max(after),
                Windowing::Input(_) => 0,
            }
    }
}

/// All that stored windows depend on, which `retain` is not. `{:#}` writes it for people.
impl fmt::Display for WindowSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let for_people = f.alternate();
        let span =
            |millis| if for_people { crate::duration_text(millis) } else { format!("{millis}ms") };
        match self.shape {
            Windowing::Hopping { size, advance } if size == advance => {
                write!(f, "tumbling {}", span(size))
            }
            Windowing::Hopping { size, advance } => {
                write!(f, "hopping {} by {}", span(size), span(advance))
            }
            Windowing::Calendar(Calendar { unit, size, advance, offset, zone, .. }) => {
                let length = |n| if unit == Unit::Months { format!("{n}mo") } else { span(n) };
                match size == advance {
                    true => write!(f, "tumbling {} in {zone}", length(size)),
                    false => write!(f, "hopping {} by {} in {zone}", length(size), length(advance)),
                }?;
                if offset == 0 { Ok(()) } else { write!(f, " offset by {}", span(offset)) }
            }
            Windowing::Sliding { size } => write!(f, "sliding {}", span(size)),
            Windowing::Session { gap } => write!(f, "session with a gap of {}", span(gap)),
            Windowing::Between { before, after } => {
                write!(f, "{} before to {} after", span(before), span(after))
            }
            Windowing::Input(_) => write!(f, "input"),
        }?;
        write!(f, ", grace {}", span(self.grace))
    }
}

/// As a pipeline file would write it.
pub fn duration_text(millis: i64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| millis != 0 && millis % size == 0).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}
