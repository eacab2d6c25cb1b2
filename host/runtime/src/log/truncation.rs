//! Finds records that a partition has lost from its end, as it does in an unclean leader election.

use crate::log::{Partition, Position, Positions};
use crate::{Error, Log, Result};

/// Offsets that the job had reached, and that are gone or hold other records now.
#[derive(Debug, Clone)]
pub(crate) struct Truncation {
    pub partition: Partition,
    /// The log is as it was before this offset.
    pub from: i64,
    until: i64,
}

/// Checks positions against their partitions' `ends`, which must have been asked for later. It asks
/// the log only where a leader has changed.
pub(crate) fn find(log: &dyn Log, known: &Positions, ends: &Positions) -> Result<Vec<Truncation>> {
    let is_stale = |(partition, it): &(&Partition, &Position)| {
        ends[*partition].epoch.is_some_and(|now| Some(now) < it.epoch)
    };
    if let Some((partition, _)) = known.iter().find(is_stale) {
        return Err(Error::retry(format!(
            "the broker that answers for {partition} has an earlier leader epoch than the job has seen. \
             If that lasts, the topic has been created anew: start over with `wasmill reset`"
        )));
    }
    let mut outlived = known.clone();
    outlived.retain(|partition, it| it.epoch.is_some() && it.epoch < ends[partition].epoch);
    let diverged =
        if outlived.is_empty() { Default::default() } else { log.divergences(&outlived)? };
    let check = |(partition, &Position { offset: until, .. }): (&Partition, &Position)| {
        let from = diverged.get(partition).copied().unwrap_or(ends[partition].offset);
        (from < until).then(|| Truncation { partition: partition.clone(), from, until })
    };
    Ok(known.iter().filter_map(check).collect())
}

/// The same, for a caller that has no ends at hand.
pub(crate) fn find_now(log: &dyn Log, known: &Positions) -> Result<Vec<Truncation>> {
    find(log, known, &log.ends(&known.keys().cloned().collect::<Vec<_>>())?)
}

impl Truncation {
    pub fn cause(&self) -> String {
        let Truncation { partition, from, until } = self;
        format!(
            "{partition} has been truncated: offsets {from} to {} are gone, or hold other records now. \
             An unclean leader election does that, and so does a power cut on its only replica",
            until - 1
        )
    }

    pub fn of_input(&self) -> String {
        format!(
            "{}. The job has counted the lost records. To keep them in its results and read on from \
             offset {}, run the task's host once with --accept-loss; to start over from what is left, use `wasmill reset`",
            self.cause(),
            self.from
        )
    }

    pub fn of_changelog(&self) -> String {
        format!(
            "{}. That topic has lost committed state. To compute it anew, use `wasmill reset`; to go on \
             with what is left of it and of the task's inputs, run the task's host once with --accept-loss",
            self.cause()
        )
    }
}
