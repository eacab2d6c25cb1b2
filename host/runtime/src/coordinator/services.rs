//! The services that a host runs.

use super::assigning::Assigning;
use super::maintenance::{Fencing, Maintenance};
use super::reporter::Reporter;
use crate::edit::{CatchingUp, Preparation};
use crate::homes::{Floors, KeyOrder, ReadAhead};
use crate::job::successor::Successor;
use crate::restore::{Globals, Standbys, StateUpdater};
use crate::savepoint::{Rescaling, Schedule};
use crate::{Job, Result, Service};
use std::sync::Arc;

const GLOBALS: &str = "global tables";

pub(super) fn all(job: &Arc<Job>) -> Result<Vec<Service>> {
    let globals = Globals::start(job, None)?.map(|it| Service::lasting(job, GLOBALS, Box::new(it)));
    let mut all = Vec::from_iter(globals);
    all.extend([
        Service::new(job, "planning", |_| Assigning),
        Service::new(job, "standbys", |_| Standbys::default()),
        Service::new(job, "reports", |_| Reporter::default()),
        Service::new(job, "key checks", |_| ReadAhead::default()),
        Service::new(job, "floors", |_| Floors::default()),
        Service::new(job, "fencing", |_| Fencing),
        Service::new(job, "maintenance", Maintenance::new),
    ]);
    all.extend((0..job.workers()).map(|worker| updater(job, worker)));
    all.extend(Schedule::new(job).map(|_| Service::new(job, "savepoints", Schedule::new)));
    if job.parts.cluster.is_some() {
        all.push(Service::new(job, "rescaling", Rescaling::new));
        all.push(Service::new(job, "edits", |_| (CatchingUp::default(), Preparation::default())));
    }
    let has_grown = !job.growth.transitions.lock().is_empty();
    all.extend(has_grown.then(|| Service::new(job, "key order", |_| KeyOrder::default())));
    Ok(all)
}

/// What a successor needs on top of those that follow it.
pub(super) fn added(earlier: &Job, successor: &Successor) -> Vec<Service> {
    let job = &successor.job;
    let updaters = (earlier.workers()..job.workers()).map(|worker| updater(job, worker));
    let globals = successor.new_globals.lock().take().map(|it| Service::lasting(job, GLOBALS, it));
    updaters.chain(globals).collect()
}

fn updater(job: &Arc<Job>, worker: usize) -> Service {
    Service::new(job, "restores", move |_| StateUpdater::new(worker))
}
