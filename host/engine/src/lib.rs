//! Runs one task: records in, records and state changes out. It does no I/O, and has no clock and
//! no threads.

mod batch;
pub mod builtin;
mod column;
mod combined;
mod envelope;
mod failure;
mod fault;
mod fields;
mod global;
mod global_rows;
mod logic;
mod operators;
mod output;
pub mod pack;
mod query;
mod records;
mod rescaling;
mod saved;
mod schema;
mod source;
pub mod stored;
mod task;
mod time;
mod topology;
mod trial;
mod watermark;

pub use batch::{BATCH_ROWS_MAX, Batch, Dating, Row, TIME_MAX};
pub use column::Column;
pub use envelope::repartitioned_time;
pub use failure::{Cause, Failure, printable};
pub use fault::{Fault, Origin, RecordExcerpt, backtrace_text};
pub use fields::{FIELDS_MAX, Fields};
pub use global::GlobalUpdate;
pub use logic::*;
pub use output::{Notice, Tallies, Tally, WINDOW_HEADERS};
pub use query::{
    Browser, Details, Keys, Page, Search, Selection, StoredRow, View, look_up, views_of,
};
pub use records::{Decoded, Record, Records};
pub use rescaling::{RowTransfer, SavedLayout, StoreTransfer, Unmovable};
pub use schema::schema_of;
pub use source::{placing_key, predecode};
pub use task::{
    Decision, Holding, InputPosition, Letter, Prepared, Seeding, SkipOutcome, SourceFloor,
    StoreRef, Stored, Sweep, Task,
};
pub use time::combiner::SILENCE_MILLIS_MAX;
pub use time::sorter::{Position, SorterProgress};
pub use topology::{TopicLimits, Topology};
pub use trial::try_on_state;
pub use wasmill_state::{
    Change, Committed, Entries, Erased, Schema, State, StoreError, Unpacker, Window, WritePhase,
};
pub use watermark::{LIVE_MILLIS, Watermark};
