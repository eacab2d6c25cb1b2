//! Savepoints: taking one of a running job, keeping it in an [`Archive`](crate::Archive), and starting from it.
//! docs/savepoints.md describes the format.

mod chunk;
mod cut;
mod cutting;
mod in_flight;
mod manifest;
mod repository;
mod rescaling;
mod schedule;
mod start;
mod taking;
mod upload;

pub use chunk::Chunk;
pub use repository::{Repository, Savepoint};
pub(crate) use rescaling::Rescaling;
pub(crate) use schedule::Schedule;
pub use start::{Outline, Restoration, SourceOutline, StartAt, StepOutline, Wishes};
pub use taking::{Piece, Taking};
pub use upload::{Saved, Upload};
