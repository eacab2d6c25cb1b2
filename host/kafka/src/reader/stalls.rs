//! Finds a reader that gets no further in a partition, though another client sees more there.

use crate::offsets::Inspector;
use crate::policy::STALL_MAX;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_runtime::log::{Partition, Pending, Positions};
use wasmill_runtime::{Error, Result};

/// The longest that counts between two fills. Its owner may have been busy, or frozen.
const GAP_MAX: Duration = Duration::from_millis(250);
/// If its successor stalls at the same offset, the client was not the cause, so the next waits this long.
const REPEAT_DELAY: Duration = Duration::from_secs(60);

/// Nothing where a reader is to start at the beginning, and has had no record.
pub(super) type Places = BTreeMap<Partition, Option<i64>>;

pub(super) struct StallWatch {
    /// When a connection last failed.
    pub broken_at: Option<Instant>,
    filled_at: Instant,
    /// For how long it has had less than it could take, since the last check.
    dry: Duration,
    places: Places,
    /// The stable ends of the partitions in which it had not moved at the last check.
    ends: Option<Pending<Positions>>,
}

impl StallWatch {
    pub fn new() -> StallWatch {
        let (filled_at, dry) = (Instant::now(), Duration::ZERO);
        StallWatch { broken_at: None, filled_at, dry, places: Places::new(), ends: None }
    }

    /// It is then looked at more often, and with less doubt.
    fn has_lost_touch(&self) -> bool {
        self.broken_at.is_some_and(|at| at.elapsed() < REPEAT_DELAY)
    }

    pub fn forget(&mut self, partition: &Partition) {
        self.places.remove(partition);
    }

    /// Call it after each fill.
    pub fn is_due(&mut self, is_dry: bool) -> bool {
        let gap = std::mem::replace(&mut self.filled_at, Instant::now()).elapsed();
        self.dry += if is_dry { gap.min(GAP_MAX) } else { Duration::ZERO };
        self.dry >= STALL_MAX / if self.has_lost_touch() { 5 } else { 2 }
    }

    pub fn check(&mut self, inspector: &Arc<Inspector>, places: Places) -> Result<()> {
        let before = std::mem::replace(&mut self.places, places);
        let unmoved =
            || self.places.iter().filter(|&(partition, now)| before.get(partition) == Some(now));
        if let Some(ends) = self.ends.take().and_then(|pending| pending.poll()?.ok()) {
            for (partition, place) in unmoved() {
                // The beginning may well be the end.
                let offset = place.or(self.has_lost_touch().then_some(0));
                let Some(offset) =
                    offset.filter(|&it| ends.get(partition).is_some_and(|end| it < end.offset))
                else {
                    continue;
                };
                let mut stalls = inspector.stalls.lock();
                stalls.retain(|_, (_, at)| at.elapsed() < REPEAT_DELAY);
                let is_new = stalls.get(partition).is_none_or(|&(known, _)| known != offset);
                if is_new || self.has_lost_touch() {
                    stalls.insert(partition.clone(), (offset, Instant::now()));
                    return Err(Error::restart(format!(
                        "a reader has stalled at offset {offset} of {partition}"
                    )));
                }
            }
        }
        let unmoved: Vec<_> = unmoved().map(|(partition, _)| partition.clone()).collect();
        self.ends = (!unmoved.is_empty())
            .then(|| inspector.in_background(move |it| it.stable_ends(&unmoved)));
        self.dry = Duration::ZERO;
        Ok(())
    }
}
