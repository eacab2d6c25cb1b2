//! How current a host's copies are of state that none of its tasks owns.

use crate::report::TaskId;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Copies {
    /// When each followed task's copy was last known to be complete.
    pub standbys: Mutex<BTreeMap<TaskId, Option<Duration>>>,
    /// Held while a standby writes its stores, and while its tasks are taken back.
    pub standby_writes: Mutex<()>,
    /// Whether the global tables have been loaded.
    pub has_globals: AtomicBool,
    /// Goes up when bad rows of a global table have been mended.
    pub global_mendings: AtomicU64,
}
