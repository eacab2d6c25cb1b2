//! The savepoints that callers are fetching from this host.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use wasmill_runtime::{Error, Job, Result, Taking};

const TAKINGS_MAX: usize = 4;
/// By then, the hosts have let go of its snapshots.
const UNUSED_MAX: Duration = Duration::from_secs(120);

/// By id. One is nothing while a request has it.
#[derive(Default)]
pub struct Takings(Mutex<BTreeMap<String, (Instant, Option<Lent>)>>);

pub struct Lent {
    /// A host opens its job again when the plan changes.
    pub job: Weak<Job>,
    pub taking: Taking,
}

impl Takings {
    pub fn add(&self, id: String, job: &Arc<Job>) -> Result<()> {
        let mut all = self.0.lock();
        all.retain(|_, (used_at, _)| used_at.elapsed() < UNUSED_MAX);
        if all.len() >= TAKINGS_MAX {
            return Err(Error::refused(format!(
                "this host is taking {TAKINGS_MAX} savepoints already; one that has broken off counts for two minutes"
            )));
        }
        let lent = Lent { job: Arc::downgrade(job), taking: Taking::new(job)? };
        all.insert(id, (Instant::now(), Some(lent)));
        Ok(())
    }

    pub fn borrow(&self, id: &str) -> Option<Lent> {
        self.0.lock().get_mut(id)?.1.take()
    }

    /// With nothing, it is over.
    pub fn give_back(&self, id: String, lent: Option<Lent>) {
        match lent {
            Some(lent) => self.0.lock().insert(id, (Instant::now(), Some(lent))),
            None => self.0.lock().remove(&id),
        };
    }
}
