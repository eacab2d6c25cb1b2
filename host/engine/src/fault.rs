//! A record that has failed, as users are told of it.

use crate::printable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The control topic holds it under these names, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// The source or step that failed.
    pub step: String,
    /// A source has none.
    pub version: Option<u32>,
    /// The task's input record. What a commit or the wall clock sets off has none.
    pub origin: Option<Origin>,
    pub cause: String,
    /// The plugin's functions, innermost first.
    pub backtrace: Vec<String>,
    /// The version is on probation, and the one before it handles the record.
    pub fails_probation: bool,
    /// If the origin is a pack of repartitioned rows: how many follow this one in it.
    #[serde(default)]
    pub rows_left: u32,
    /// Names one pause of one task, as an offset cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip)]
    pub(crate) subject: Subject,
    /// Only a pause has it. It is left out of the control topic, where nothing could erase it.
    #[serde(skip)]
    pub record: Option<Box<RecordExcerpt>>,
}

/// The start of a record's key and value, as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecordExcerpt {
    pub key: Option<String>,
    pub value: Option<String>,
}

impl RecordExcerpt {
    const BYTES_MAX: usize = 2000;

    pub(crate) fn of(record: &crate::Record) -> RecordExcerpt {
        let text = |bytes: &[u8]| match bytes.get(..Self::BYTES_MAX) {
            Some(start) if start.len() < bytes.len() => {
                format!("{}…", String::from_utf8_lossy(start))
            }
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        RecordExcerpt { key: record.key.map(text), value: record.value.map(text) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
}

impl Fault {
    /// For a record that no task reads.
    pub(crate) fn of_source(name: &str, origin: Origin, cause: &str) -> Fault {
        Fault {
            step: name.into(),
            version: None,
            origin: Some(origin),
            cause: printable(cause),
            backtrace: Vec::new(),
            fails_probation: false,
            rows_left: 0,
            id: None,
            subject: Subject::default(),
            record: None,
        }
    }

    pub fn culprit(&self) -> String {
        match self.version {
            Some(version) => format!("step `{}` (version {version})", self.step),
            None => format!("source `{}`", self.step),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed", self.culprit())?;
        if let Some(Origin { topic, partition, offset }) = &self.origin {
            write!(f, " on {topic} partition {partition} offset {offset}")?;
        }
        if self.rows_left > 0 {
            write!(f, ", which holds several records ({} more after this one)", self.rows_left)?;
        }
        write!(f, ": {}", self.cause)
    }
}

/// To follow a message, each function on a line of its own.
pub fn backtrace_text(backtrace: &[String]) -> String {
    backtrace.iter().flat_map(|function| ["\n    at ", function]).collect()
}

/// Tells apart the rows that share an origin, or have none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Subject {
    pub pass: Pass,
    pub digest: u64,
}

/// What began the pass, with the first node that took part in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Pass {
    #[default]
    Input,
    Suppressed(usize),
    Letter(usize),
    Held(usize),
    Time(usize),
}
