//! Why a call to an operator or to its logic has failed.

use wasmill_formats::Undecoded;
use wasmill_pipeline::Variables;
use wasmill_state::{StoreError, WriteError};

const CAUSE_BYTES_MAX: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The rows are at fault, most likely `row`.
    #[error("{}", printable(&cause.message))]
    Record { row: Option<u32>, cause: Box<Cause> },
    /// Tried one record at a time from here, so that the worker can commit in between.
    #[error("{}", .0.message)]
    TimedOut(Box<Cause>),
    /// The batch has grown past its bound: fewer input records may fit.
    #[error("the output is too large")]
    TooLarge,
    /// A schema has yet to arrive. The record is tried again.
    #[error("its schema has yet to arrive")]
    Waiting,
    /// No record is at fault.
    #[error(transparent)]
    Store(StoreError),
}

#[derive(Debug, Default)]
pub struct Cause {
    pub message: String,
    /// The plugin's functions, innermost first.
    pub backtrace: Vec<String>,
    /// The record is sound and the state is not, so `on_error` must not drop it.
    pub must_pause: bool,
}

impl From<String> for Box<Cause> {
    fn from(message: String) -> Box<Cause> {
        Box::new(Cause { message, ..Cause::default() })
    }
}

impl Failure {
    pub fn at(row: usize, message: impl Into<String>) -> Failure {
        Failure::Record { row: Some(row as u32), cause: message.into().into() }
    }

    /// Names the row of a failure that has none.
    pub fn or_at(mut self, at: usize) -> Failure {
        if let Failure::Record { row, .. } = &mut self {
            row.get_or_insert(at as u32);
        }
        self
    }

    pub fn malformed(what: impl std::fmt::Display) -> Failure {
        format!("the plugin's reply is malformed: {what}").into()
    }

    pub fn masked(mut self, variables: &Variables) -> Failure {
        if let Some(cause) = self.cause_mut() {
            cause.message = variables.mask(&cause.message).into();
        }
        self
    }

    pub fn cause_mut(&mut self) -> Option<&mut Cause> {
        match self {
            Failure::Record { cause, .. } | Failure::TimedOut(cause) => Some(cause),
            Failure::TooLarge | Failure::Waiting | Failure::Store(_) => None,
        }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Record { row: None, cause: message.into() }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        Failure::Store(error)
    }
}

impl From<Undecoded> for Failure {
    fn from(undecoded: Undecoded) -> Failure {
        match undecoded {
            Undecoded::Bad(reason) => reason.into(),
            Undecoded::Waiting => Failure::Waiting,
        }
    }
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Failure {
        match error {
            WriteError::TooLarge { .. } => error.to_string().into(),
            WriteError::Store(error) => Failure::Store(error),
        }
    }
}

/// Where no record can be blamed.
impl From<Failure> for StoreError {
    fn from(failure: Failure) -> StoreError {
        match failure {
            Failure::Store(error) => error,
            failure => StoreError::Logic { step: None, cause: failure.into() },
        }
    }
}

/// Users' text, cut short and made safe to show on one line of a terminal or log.
pub fn printable(message: &str) -> String {
    let mut shown = String::new();
    for c in message[..message.floor_char_boundary(CAUSE_BYTES_MAX)].chars() {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
