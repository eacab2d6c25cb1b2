//! Where the time of calls to plugins goes.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Outside,
    Boundary,
    Plugin,
    Imports,
}

/// For calls on one thread.
pub struct Meter(Mutex<(Place, Instant, [Duration; 4])>);

/// Time since the last reading.
pub struct Reading {
    /// Copying a batch in and its reply out, and checking that.
    pub boundary: Duration,
    /// In its own code.
    pub plugin: Duration,
}

impl Meter {
    pub(crate) fn new() -> Meter {
        Meter(Mutex::new((Place::Outside, Instant::now(), Default::default())))
    }

    pub(crate) fn enter(&self, next: Place) {
        let ((place, since, spent), now) = (&mut *self.0.lock(), Instant::now());
        spent[*place as usize] += now - *since;
        (*place, *since) = (next, now);
    }

    pub fn take(&self) -> Reading {
        let spent = std::mem::take(&mut self.0.lock().2);
        Reading { boundary: spent[Place::Boundary as usize], plugin: spent[Place::Plugin as usize] }
    }
}
