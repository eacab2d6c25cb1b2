//! This host's part in the savepoints that are being taken. `crate::savepoint` acts on it.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::Committed;

/// By the id of each.
#[derive(Default)]
pub(crate) struct Cuts(pub Mutex<BTreeMap<String, Cut>>);

#[derive(Default)]
pub(crate) struct Cut {
    /// Workers commit and then wait, until it is released or this time has come.
    pub holds_until: Duration,
    pub expires_at: Duration,
    /// Of the whole store, and each worker's hold at the time.
    pub snapshot: Option<(Arc<dyn Committed>, Vec<u64>)>,
}

impl Cuts {
    pub fn is_holding(&self, now: Duration) -> bool {
        self.0.lock().values().any(|cut| now < cut.holds_until)
    }

    /// Lets go of those that nobody reads, and returns whether any are left.
    pub fn expire(&self, now: Duration) -> bool {
        let mut cuts = self.0.lock();
        cuts.retain(|_, cut| now < cut.expires_at);
        !cuts.is_empty()
    }
}
