use wasmill_engine::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

/// Classed by the caller's next step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing has changed: try the same again later.
    Retry,
    /// Drop all that is uncommitted, and go on from the last commit.
    Restart,
    /// Someone has to change a setting, a topic or a plugin.
    Refused,
    /// As `Refused`, for a mistake in the host's own pipeline file.
    Invalid,
    /// A sweep has to finish first.
    Postponed,
    /// Stored data cannot be read or written.
    Damaged,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error { kind, message }
    }

    pub fn retry(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Retry, message)
    }

    pub fn restart(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Restart, message)
    }

    pub fn refused(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Refused, message)
    }

    pub fn postponed(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Postponed, message)
    }

    pub fn damaged(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Damaged, message)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Error {
        match error {
            StoreError::NoRoom => Error::refused(error.to_string()),
            _ => Error::damaged(error.to_string()),
        }
    }
}
