//! Where a node's rows go, and what it says of them.

pub(crate) mod emitter;
mod notices;
mod sinks;
mod suppression;
mod tally;

pub(crate) use emitter::Emitter;
pub use notices::Notice;
pub(crate) use notices::Notices;
pub use sinks::WINDOW_HEADERS;
pub(crate) use suppression::SuppressionBuffer;
pub use tally::{Tallies, Tally};
