//! How a host and a worker talk. Each looks here between batches, never during one.

use crate::backlog::Backlog;
use crate::log::Generation;
use crate::status::TaskStatus;
use crate::versions::Version;
use crate::{Meters, Store};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::{Fault, Incident};
use wasmill_pipeline::OnError;

pub(crate) struct Desk {
    pub backlog: Arc<Backlog>,
    pub orders: Mutex<Orders>,
    pub report: Mutex<Report>,
    /// Held during a commit, and left true by one whose outcome is unknown. Queries wait on it.
    pub is_behind_log: Mutex<bool>,
    /// Taken with the next orders.
    pub pardons: Mutex<Vec<Pardon>>,
}

/// An operator's decision on the record that a task is paused on.
pub(crate) struct Pardon {
    pub partition: u32,
    pub fault: Fault,
    pub policy: OnError,
}

#[derive(Clone, Default)]
pub(crate) struct Orders {
    /// Raised with each change.
    pub revision: u64,
    pub duty: Duty,
    pub versions: Vec<Arc<Version>>,
}

#[derive(Clone, Default)]
pub(crate) enum Duty {
    Run(Arc<Assignment>),
    /// Commit, and give up all tasks.
    #[default]
    Release,
    /// Give up all tasks without committing.
    Abort,
    Stop,
}

pub(crate) struct Assignment {
    pub generation: Generation,
    /// Stage and partition.
    pub tasks: Vec<(usize, u32)>,
}

#[derive(Default)]
pub(crate) struct Report {
    /// The last revision carried out. By then, a task that was given up has made its last write.
    pub obeyed: u64,
    /// As of their last commit.
    pub tasks: Vec<TaskStatus>,
    pub meters: Meters,
    /// By step and partition: the latest, and when it was committed.
    pub incidents: BTreeMap<(usize, u32), (i64, Arc<Incident>)>,
}

impl Desk {
    pub fn new(store: Arc<dyn Store>) -> Desk {
        Desk {
            backlog: Arc::new(Backlog::new(store)),
            orders: Mutex::default(),
            report: Mutex::default(),
            is_behind_log: Mutex::default(),
            pardons: Mutex::default(),
        }
    }

    pub fn order(&self, change: impl FnOnce(&mut Orders)) {
        let mut orders = self.orders.lock();
        change(&mut orders);
        orders.revision += 1;
    }

    pub fn has_obeyed(&self) -> bool {
        let revision = self.orders.lock().revision;
        self.report.lock().obeyed >= revision
    }
}
