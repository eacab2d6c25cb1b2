//! Runs one task: records in, records and state changes out. It does no I/O, and has no clock and
//! no threads.

mod batch;
pub mod builtin;
mod logic;
mod records;
mod repartition;
mod state;
mod steps;
mod task;

pub use batch::{Batch, Column, Row, Window};
pub use logic::*;
pub use records::{Record, Records};
pub use state::{Committed, Entries, State, StoreError, stored};
pub use steps::lookup::{Selection, StoredRow, look_up};
pub use task::{BATCH_ROWS_MAX, Fault, Origin, Tally, Task, printable};

use wasmill_pipeline::{Layout, Pipeline, TopicId};

/// All that is fixed while a job runs.
#[derive(Debug)]
pub struct Blueprint {
    pub pipeline: Pipeline,
    pub layout: Layout,
    /// One for each of the layout's topics.
    pub limits: Vec<TopicLimits>,
}

impl Blueprint {
    pub fn limits_of(&self, topic: TopicId) -> TopicLimits {
        self.limits[topic.0 as usize]
    }
}

/// What a topic would reject. One such record would abort its transaction for ever, so it is
/// caught in the step that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TopicLimits {
    /// Key, value and packed headers together.
    pub record_bytes_max: usize,
    pub millis_ahead_max: i64,
    pub millis_behind_max: i64,
    pub compacted: bool,
}
