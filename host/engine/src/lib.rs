//! Runs one task: records in, records and state changes out. It does no I/O, and has no clock and
//! no threads.

mod batch;
pub mod builtin;
mod combiner;
mod envelope;
mod global;
mod logic;
pub mod pack;
mod placing;
mod records;
mod saved;
mod sorter;
mod state;
mod steps;
mod task;
mod watermark;

pub use batch::{Batch, Column, Dating, Row, Window};
pub use combiner::SILENCE_MILLIS_MAX;
pub use envelope::repartitioned_time;
pub use global::GlobalUpdate;
pub use logic::*;
pub use placing::{Owner, owner_of, placing_key};
pub use records::{Record, Records};
pub use sorter::{Position, SorterProgress};
pub use state::{Change, Committed, Entries, State, StoreError, WritePhase, stored};
pub use steps::aggregate::query::{Keys, Selection, StoredRow, look_up};
pub use steps::source::event_time;
pub use steps::trial::try_on_state;
pub use task::{
    BATCH_ROWS_MAX, Fault, Letter, Notice, Origin, Seeding, StoreRef, Sweep, Tallies, Tally, Task,
    WINDOW_HEADERS, backtrace_text, printable,
};
pub use task::{Decision, Holding, Silence, SkipOutcome};
pub use watermark::{LIVE_MILLIS, Watermark};

use wasmill_pipeline::{PhysicalPlan, Pipeline, TopicId};

/// The last millisecond of the year 9999. Sums of a few times and durations cannot overflow.
pub const TIME_MAX: i64 = 253_402_300_799_999;

/// All that is fixed while a job runs.
#[derive(Debug)]
pub struct Topology {
    pub pipeline: Pipeline,
    pub plan: PhysicalPlan,
    /// One for each of the plan's topics.
    pub limits: Vec<TopicLimits>,
}

impl Topology {
    /// For tasks that no log stands behind: only the size of a record is limited.
    pub fn without_broker(
        pipeline: Pipeline,
        plan: PhysicalPlan,
        record_bytes_max: usize,
    ) -> Topology {
        let limits = TopicLimits {
            record_bytes_max,
            millis_ahead_max: i64::MAX,
            millis_behind_max: i64::MAX,
            retention_millis: None,
            compacted: false,
        };
        Topology { limits: vec![limits; plan.topics.len()], pipeline, plan }
    }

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
    /// It would take an older record, and then delete it.
    pub retention_millis: Option<i64>,
    pub compacted: bool,
}
