//! How a pipeline's `memory` is shared out. A quarter is left for the log's queues.

/// For the local store's own cache and buffers.
pub fn store_memory(memory: usize) -> usize {
    memory / 4
}

/// One worker's part, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// For its tasks' state, committed or not.
    pub state: usize,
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
            state: share / 8 * 5,
            uncommitted: (share / 8).min(256 << 20),
            write_behind: (share / 16).min(16 << 20),
            restore: (share / 4).min(128 << 20),
        }
    }
}
