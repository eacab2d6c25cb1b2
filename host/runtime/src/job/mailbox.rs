//! How a worker talks with the coordinator and with its state updater. It looks here between batches,
//! never during one.

use crate::job::versions::Version;
use crate::log::{Generation, Positions};
use crate::report::{TaskId, TaskStatus};
use crate::storage::write_behind::WriteBehindBuffer;
use crate::{Meters, Store};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use wasmill_engine::{Fault, Incident, Task};
use wasmill_pipeline::{OnError, StepId};

pub(crate) struct Mailbox {
    pub write_behind: Arc<WriteBehindBuffer>,
    /// The worker has ended, and so leaves no command undone.
    pub is_gone: Arc<AtomicBool>,
    pub command: Mutex<Command>,
    pub report: Mutex<Report>,
    /// Held during a commit, and left true by one whose outcome is unknown. Queries wait on it.
    pub is_behind_log: Mutex<bool>,
    /// While the worker waits for a savepoint's cut: a number that is new for each wait. Else 0.
    pub hold: AtomicU64,
    /// Taken with the next command.
    pub skip_requests: Mutex<Vec<SkipRequest>>,
    /// The tasks that the worker has been given and does not run yet.
    pub restores: Mutex<BTreeMap<TaskId, Restore>>,
    /// Held while the state updater uses a task's stores, and by a worker that has withdrawn a task.
    pub restore_writes: Mutex<()>,
}

/// An operator's decision on the record that a task is paused on.
pub(crate) struct SkipRequest {
    pub partition: u32,
    pub fault: Fault,
    pub policy: OnError,
}

#[derive(Clone, Default)]
pub(crate) struct Command {
    /// Raised with each change.
    pub revision: u64,
    pub action: Action,
    /// The group may go on to its next generation at any moment.
    pub is_rebalancing: bool,
    pub versions: BTreeMap<StepId, Arc<Version>>,
}

#[derive(Clone, Default)]
pub(crate) enum Action {
    Run(Arc<WorkerAssignment>),
    /// Give up all tasks without committing.
    #[default]
    Abort,
    Stop,
}

pub(crate) struct WorkerAssignment {
    pub generation: Generation,
    pub tasks: BTreeSet<TaskId>,
    /// The tasks of the whole job that have had one owner since the host's last assignment.
    pub unmoved: Arc<BTreeSet<TaskId>>,
}

/// A worker's request for a task, and what its state updater has made of that.
pub(crate) struct Restore {
    /// New for each request, so that an answer to a withdrawn one is not taken for this.
    pub ticket: u64,
    pub status: TaskStatus,
    pub restored: Option<Restored>,
}

pub(crate) struct Restored {
    pub task: Task,
    pub changelog_ends: Positions,
    /// The group lacks offsets that the task has.
    pub has_unposted_offsets: bool,
}

#[derive(Default)]
pub(crate) struct Report {
    /// The last revision carried out. By then, a task that was given up has made its last write.
    pub applied: u64,
    /// As of their last commit.
    pub tasks: Vec<TaskStatus>,
    pub meters: Meters,
    /// By step and partition: the latest, and when it was committed.
    pub incidents: BTreeMap<(StepId, u32), (i64, Arc<Incident>)>,
}

impl Mailbox {
    pub fn new(store: Arc<dyn Store>) -> Mailbox {
        Mailbox::empty(Arc::new(WriteBehindBuffer::new(store)), Arc::default())
    }

    /// For the same worker, in the job's successor.
    pub fn successor(&self) -> Mailbox {
        Mailbox::empty(self.write_behind.clone(), self.is_gone.clone())
    }

    fn empty(write_behind: Arc<WriteBehindBuffer>, is_gone: Arc<AtomicBool>) -> Mailbox {
        Mailbox {
            write_behind,
            is_gone,
            command: Mutex::default(),
            report: Mutex::default(),
            is_behind_log: Mutex::default(),
            hold: AtomicU64::default(),
            skip_requests: Mutex::default(),
            restores: Mutex::default(),
            restore_writes: Mutex::default(),
        }
    }

    pub fn send_command(&self, change: impl FnOnce(&mut Command)) {
        let mut command = self.command.lock();
        change(&mut command);
        command.revision += 1;
    }

    pub fn has_applied_command(&self) -> bool {
        let revision = self.command.lock().revision;
        self.report.lock().applied >= revision || self.is_gone.load(Ordering::Acquire)
    }

    /// Ends the requests for all other tasks. Once it returns, the state updater leaves their stores alone.
    pub fn withdraw_restores(&self, is_kept: impl Fn(&TaskId) -> bool) {
        let withdrawn = self.restores.lock().extract_if(.., |task, _| !is_kept(task)).count();
        if withdrawn > 0 {
            drop(self.restore_writes.lock());
        }
    }
}
