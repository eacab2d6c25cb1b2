//! What runs on files use in place of Kafka: a log inside the process, and a [`Feeder`] that puts files into it.
//! The simulation and the lab run on that log too.

mod feeder;
mod input;
mod log;
mod output;

pub use feeder::{Feeder, Observer};
pub use input::{Arrival, Chunk, Line};
pub use log::{EmbeddedLog, Options};
