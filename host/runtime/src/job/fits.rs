//! What a host's threads have found of the partitions that keys are in. `crate::homes` acts on it.

use crate::control::ClusterMetadata;
use crate::log::{Offsets, Partition};
use parking_lot::Mutex;
use wasmill_engine::Task;
use wasmill_formats::Partitioners;
use wasmill_pipeline::PhysicalPlan;

/// What a host's workers and its own thread tell each other. Both lists are by source.
pub(crate) struct Fits {
    pub(crate) expected: Vec<Partitioners>,
    pub(crate) found: Vec<Partitioners>,
    /// Of the homes that the host last acted on.
    pub(crate) revision: u32,
}

impl Fits {
    pub fn new(plan: &PhysicalPlan) -> Fits {
        let expected = plan.source_fits.clone();
        Fits { found: vec![Partitioners::ALL; expected.len()], expected, revision: 0 }
    }

    pub(crate) fn narrow(&mut self, found: &[Partitioners]) {
        self.found.iter_mut().zip(found).for_each(|(known, &found)| *known = known.and(found));
    }

    pub(crate) fn has_news(&self) -> bool {
        self.found.iter().zip(&self.expected).any(|(found, &expected)| !found.includes(expected))
    }
}

pub(crate) struct KeyChecks {
    pub fits: Mutex<Fits>,
    /// How far this host has read the partitions that barriers wait for, and found no stray, committed or not.
    pub read_until: Mutex<Offsets>,
    is_fed_in_order: bool,
}

impl KeyChecks {
    pub fn new(plan: &PhysicalPlan, is_fed_in_order: bool) -> KeyChecks {
        KeyChecks {
            fits: Mutex::new(Fits::new(plan)),
            read_until: Mutex::default(),
            is_fed_in_order,
        }
    }

    pub(crate) fn exchange_fits<'a>(&self, tasks: impl Iterator<Item = &'a mut Task>) {
        let mut fits = self.fits.lock();
        for task in tasks {
            task.exchange_fits(|source, found| {
                // Files are fed to the partitions that the plan expects.
                if self.is_fed_in_order {
                    return Partitioners::NONE;
                }
                fits.found[source] = fits.found[source].and(found);
                fits.expected[source]
            });
        }
    }

    /// Whether the job has yet to act on all that the control topic says of homes.
    pub(crate) fn is_behind_homes(&self, metadata: &ClusterMetadata) -> bool {
        self.fits.lock().revision != metadata.homes_revision
    }

    /// The partition has no stray before this offset. Returns how far that is known in all.
    pub(crate) fn note_checked(&self, partition: &Partition, offset: i64) -> i64 {
        let mut all = self.read_until.lock();
        let known = match all.get_mut(partition) {
            Some(known) => known,
            None => all.entry(partition.clone()).or_default(),
        };
        *known = offset.max(*known);
        *known
    }

    /// After a reader has failed, these partitions may have been truncated and written anew.
    pub(crate) fn forget_checks<'a>(&self, partitions: impl IntoIterator<Item = &'a Partition>) {
        let mut all = self.read_until.lock();
        for partition in partitions {
            all.remove(partition);
        }
    }
}
