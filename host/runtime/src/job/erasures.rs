//! The keys that this host's workers have been asked to erase.

use crate::report::TaskId;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::Erased;

/// By the id of each request.
#[derive(Default)]
pub(crate) struct Erasures(pub Mutex<BTreeMap<String, Erasure>>);

pub(crate) struct Erasure {
    pub step: usize,
    pub key: Vec<u8>,
    /// It lapses unless it is asked for again, so that it cannot hit the key's later records.
    pub until: Duration,
    /// The tasks that may have the key, with what each has erased and committed.
    pub tasks: BTreeMap<TaskId, Option<Erased>>,
}
