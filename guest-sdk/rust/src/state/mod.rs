//! State for a [`Process`](crate::Process) or a [`Join`](crate::Join), and for an aggregate's
//! [`fold`](crate::Aggregate::fold) and [`subtract`](crate::Aggregate::subtract).
//!
//! It is private to the step and the partition. Prefer [`KeyedCell`] and [`KeyedMap`], since a step with any
//! other state cannot change its number of partitions.
//! Writes commit with the step's output, and are undone if the record fails.

mod keyed;
mod map;

pub use keyed::{KeyedCell, KeyedMap};
pub use map::{Cell, Map};
