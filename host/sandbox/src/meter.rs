//! Where the time of calls to plugins goes.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) enum Section {
    Outside,
    Boundary,
    Plugin,
    Imports,
}

/// For calls on one thread.
pub struct Meter(Mutex<(Section, Instant, [Duration; 4])>);

/// Time since the last reading.
pub struct Reading {
    /// Copying a batch in and its reply out, and checking that.
    pub boundary: Duration,
    /// In its own code.
    pub plugin: Duration,
}

impl Meter {
    pub(crate) fn new() -> Meter {
        Meter(Mutex::new((Section::Outside, Instant::now(), Default::default())))
    }

    pub(crate) fn enter(&self, next: Section) {
        let ((section, since, spent), now) = (&mut *self.0.lock(), Instant::now());
        spent[*section as usize] += now - *since;
        (*section, *since) = (next, now);
    }

    pub fn take(&self) -> Reading {
        let spent = std::mem::take(&mut self.0.lock().2);
        Reading {
            boundary: spent[Section::Boundary as usize],
            plugin: spent[Section::Plugin as usize],
        }
    }
}
