//! How a pipeline's `memory` is shared out. An eighth is left for the log's queues, and an eighth for commits. The tasks'
//! state has the rest, less what the local store holds at the time.

/// The most that the local store's own cache and buffers may hold.
pub fn store_memory(memory: usize) -> usize {
    memory / 4
}

/// One worker's part, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// For its tasks' state, committed or not, and its part of what the local store holds.
    state: usize,
    workers: usize,
    /// Past this much of that, it commits early: a commit copies it, and may expire as much again.
    pub uncommitted: usize,
    /// For committed changes that wait to be stored.
    pub write_behind: usize,
    /// For what a restore has read, while the tasks need no cache yet.
    pub restore: usize,
}

impl Budget {
    pub fn new(memory: usize, workers: usize) -> Budget {
        let share = memory / 2 / workers;
        Budget {
            state: share / 2 * 3,
            workers,
            uncommitted: (share / 8).min(256 << 20),
            write_behind: (share / 16).min(16 << 20),
            restore: (share / 4).min(128 << 20),
        }
    }

    /// For its tasks' state, while the local store holds this much.
    pub fn state(&self, store_bytes: usize) -> usize {
        self.state.saturating_sub(store_bytes / self.workers).max(self.state / 2)
    }
}
