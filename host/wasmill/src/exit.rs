//! Exit statuses: 0 done, 1 failed or refused, 2 wrong usage or an invalid pipeline.

use std::fmt;
use std::io::{self, Write};
use wasmill_runtime::{Error, ErrorKind};

/// An error of status 2.
#[derive(Debug)]
pub enum Invalid {
    Usage(String),
    /// Rendered in full, with its lines of the file.
    Pipeline(String),
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Invalid::Usage(message) => f.write_str(message),
            Invalid::Pipeline(report) => f.write_str(report.trim_start_matches("error: ")),
        }
    }
}

impl std::error::Error for Invalid {}

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Invalid::Usage(message.into()).into()
}

/// Skips the C++ destructors, which crash a thread that is still using RocksDB.
pub fn leave(outcome: anyhow::Result<()>) -> ! {
    let status = report(outcome.and_then(|()| Ok(io::stdout().flush()?)));
    signal_hook::low_level::exit(status)
}

fn report(outcome: anyhow::Result<()>) -> i32 {
    let Err(error) = outcome else {
        return 0;
    };
    // Whoever read the output has had enough, as `head` does.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return 1;
    }
    crate::logging::last_words(&error);
    let is_in_file = error.downcast_ref().is_some_and(|it: &Error| it.kind == ErrorKind::Invalid);
    if is_in_file || error.is::<Invalid>() || error.is::<wasmill_server::Misuse>() { 2 } else { 1 }
}
