//! Where a node's rows go, and what it says of them.

pub(crate) mod emitter;
mod notices;
mod suppression;
mod tally;

pub(crate) use emitter::Emitter;
pub use emitter::WINDOW_HEADERS;
pub use notices::Notice;
pub(crate) use notices::Notices;
pub(crate) use suppression::SuppressionBuffer;
pub use tally::{Tallies, Tally};
