//! JSON pointers and exact numbers. The host and plugins share them, so that they agree.

mod digits;
mod number;
mod numeral;
mod pointer;
mod scan;

pub use number::Number;
pub use pointer::Pointer;
#[doc(hidden)]
pub use scan::{PATHS_MAX, Place, find_all, is_json};

use std::fmt;

/// Why a pointer or a number could not be used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<Error> for String {
    fn from(error: Error) -> String {
        error.0
    }
}

/// The start of a text, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    const CHARS_MAX: usize = 60;
    match text.char_indices().nth(CHARS_MAX) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
