//! What a reader of files hands to the feeder.

use std::io;
use wasmill_engine::Records;

/// Where a record came from: an index into [`Input::names`], and a line number.
#[derive(Debug, Clone, Copy)]
pub struct Line {
    pub file: usize,
    pub number: u64,
}

#[derive(Default)]
pub struct Chunk {
    pub records: Records,
    pub lines: Vec<Line>,
}

pub enum Arrival {
    Chunk(Chunk),
    /// A line that is not a record at all. Reading goes on.
    Malformed(Line, String),
    /// Reading has ended here.
    Unreadable(Line, io::Error),
    End,
}
