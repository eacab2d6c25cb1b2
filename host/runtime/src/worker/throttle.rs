//! Keeps a transaction small enough to commit. Behind a slow sink, all that one commit interval
//! makes would outlast the transaction's timeout, on every try.

use crate::log::Capabilities;
use std::time::Duration;

const DELAY_TARGET: Duration = Duration::from_secs(1);

pub(super) struct Throttle {
    is_on: bool,
    /// Input records, for one transaction.
    quota: usize,
    taken: usize,
    /// The delay that even one record has, which no quota can shorten.
    fixed: Duration,
}

impl Throttle {
    /// A local log's owner does not commit when a quota is used up, so the rest of its input would go
    /// one record at a time.
    pub fn new(log: Capabilities) -> Throttle {
        Throttle { is_on: !log.is_local, quota: usize::MAX, taken: 0, fixed: Duration::ZERO }
    }

    pub fn room(&self) -> usize {
        self.quota.saturating_sub(self.taken)
    }

    pub fn take(&mut self, records: usize) {
        if self.is_on {
            self.taken += records;
        }
    }

    /// `delay` is how long after it was due the commit ended.
    pub fn committed(&mut self, delay: Duration) {
        let taken = std::mem::take(&mut self.taken);
        if taken == 0 {
            return;
        }
        self.fixed = if taken == 1 { delay } else { self.fixed.min(delay) };
        let delay = delay - self.fixed;
        if delay > DELAY_TARGET * 2 {
            self.quota = ((taken as f64 * DELAY_TARGET.div_duration_f64(delay)) as usize).max(1);
        } else if taken >= self.quota {
            self.quota = self.quota.saturating_mul(2);
        }
    }

    pub fn failed(&mut self) {
        if self.taken > 0 {
            self.quota = std::mem::take(&mut self.taken).div_ceil(8);
        }
    }
}
