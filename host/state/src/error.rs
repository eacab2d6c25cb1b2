use std::error::Error;

/// Messages include it, so it is not reported as their source as well.
type Cause = Box<dyn Error + Send + Sync>;

/// A failure that no record is to blame for. The task cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The disk or the database has failed.
    #[error("{what}: {cause}{}", .remedy.map(|it| format!("; {it}")).unwrap_or_default())]
    Disk { what: String, cause: Cause, remedy: Option<&'static str> },
    #[error("a state entry is not in format 1: it is damaged, or a newer Wasmill wrote it")]
    Unreadable,
    /// Stored data is sound as far as can be told, and not for this host to read.
    #[error("{0}")]
    Foreign(String),
    /// An entry of the host's own does not fit.
    #[error("a changelog topic's max.message.bytes is too small")]
    NoRoom,
    /// A step's logic cannot be started again, or has failed where no record can be blamed.
    #[error("{}{cause}", .step.as_ref().map(|it| format!("step `{it}`: ")).unwrap_or_default())]
    Logic { step: Option<String>, cause: Cause },
    #[error("{0}; this is a bug in Wasmill")]
    Bug(&'static str),
}

impl StoreError {
    pub fn disk(what: impl Into<String>, cause: impl Into<Cause>) -> StoreError {
        StoreError::Disk { what: what.into(), cause: cause.into(), remedy: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The record that has caused the write is to blame.
    #[error(
        "a state entry of {bytes} bytes is too large: the changelog topic takes {limit}. \
         Keep less for each key, or raise that topic's max.message.bytes and restart"
    )]
    TooLarge { bytes: usize, limit: usize },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// For a write that no record has caused.
impl From<WriteError> for StoreError {
    fn from(error: WriteError) -> StoreError {
        match error {
            WriteError::TooLarge { .. } => StoreError::NoRoom,
            WriteError::Store(error) => error,
        }
    }
}
