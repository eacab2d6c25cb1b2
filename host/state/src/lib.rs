//! State, for any operator. An operator says what it keeps with [`Descriptor`]s, and reads and writes
//! it through a [`State`], which is one store partition's cache above the committed [`Store`].
//!
//! This crate knows the shapes that state can have, and no operator.

mod by_key;
mod cache;
mod cells;
mod descriptor;
pub mod encoding;
mod error;
mod hash;
mod queue;
mod segments;
mod store;
mod window_pack;
mod write_batch;
mod write_phase;

pub use by_key::{Placed, Splitter};
pub use cache::{Erased, Id, RowScan, RowsKey, Segmenting, State, StateMark};
pub use cells::{CellKey, SCOPED};
pub use descriptor::{CELLS, Descriptor, Owner, PACKS, Role, Schema, Shape};
pub use encoding::Window;
pub use error::{StoreError, WriteError};
pub use queue::{DUE_MAX, Item, Queue, Queued};
pub use segments::{PackStart, PackedRow, TimedRow, open_pack};
pub use store::{Committed, Entries, MemoryStore, Store};
pub use window_pack::Unpacker;
pub use write_batch::{Change, WriteBatch};
pub use write_phase::WritePhase;
