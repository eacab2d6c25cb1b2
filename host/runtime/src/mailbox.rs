//! How a host and a worker talk. Each looks here between batches, never during one.

use crate::deploy::Version;
use crate::log::Generation;
use crate::status::TaskStatus;
use crate::storage::write_behind::WriteBehindBuffer;
use crate::{Meters, Store};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::{Fault, Incident};
use wasmill_pipeline::OnError;

pub(crate) struct Mailbox {
    pub write_behind: Arc<WriteBehindBuffer>,
    pub command: Mutex<Command>,
    pub report: Mutex<Report>,
    /// Held during a commit, and left true by one whose outcome is unknown. Queries wait on it.
    pub is_behind_log: Mutex<bool>,
    /// Taken with the next command.
    pub skip_requests: Mutex<Vec<SkipRequest>>,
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
    pub versions: Vec<Arc<Version>>,
}

#[derive(Clone, Default)]
pub(crate) enum Action {
    Run(Arc<WorkerAssignment>),
    /// Commit, and give up all tasks.
    #[default]
    Release,
    /// Give up all tasks without committing.
    Abort,
    Stop,
}

pub(crate) struct WorkerAssignment {
    pub generation: Generation,
    /// Stage and partition.
    pub tasks: Vec<(usize, u32)>,
}

#[derive(Default)]
pub(crate) struct Report {
    /// The last revision carried out. By then, a task that was given up has made its last write.
    pub applied: u64,
    /// As of their last commit.
    pub tasks: Vec<TaskStatus>,
    pub meters: Meters,
    /// By step and partition: the latest, and when it was committed.
    pub incidents: BTreeMap<(usize, u32), (i64, Arc<Incident>)>,
}

impl Mailbox {
    pub fn new(store: Arc<dyn Store>) -> Mailbox {
        Mailbox {
            write_behind: Arc::new(WriteBehindBuffer::new(store)),
            command: Mutex::default(),
            report: Mutex::default(),
            is_behind_log: Mutex::default(),
            skip_requests: Mutex::default(),
        }
    }

    pub fn send_command(&self, change: impl FnOnce(&mut Command)) {
        let mut command = self.command.lock();
        change(&mut command);
        command.revision += 1;
    }

    pub fn has_applied_command(&self) -> bool {
        let revision = self.command.lock().revision;
        self.report.lock().applied >= revision
    }
}
