//! A record that failed, and what `on_error` does about it.

use super::emitter::{Emitter, check_accepted};
use crate::{Record, StoreError};
use serde::{Deserialize, Serialize};
use std::fmt;
use wasmill_formats::headers;
use wasmill_pipeline::OnError;

const CAUSE_BYTES_MAX: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// The source or step that failed.
    pub step: String,
    /// A source has none.
    pub version: Option<u32>,
    /// The task's input record. A result emitted at a commit has none.
    pub origin: Option<Origin>,
    pub cause: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
}

impl Fault {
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
        write!(f, ": {}", self.cause)
    }
}

/// Why a pass over a batch ended early. The task rolls all of it back.
pub(super) enum Halt {
    Pause { cause: u32, fault: Box<Fault> },
    TooLarge,
    TooSlow,
    Store(StoreError),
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

/// Applies the policy to `record`, whose offset is the number of its cause.
pub(super) fn settle(
    policy: OnError,
    mut fault: Fault,
    record: Record,
    out: &mut Emitter,
) -> Result<Fault, Halt> {
    let cause = record.offset as u32;
    match policy {
        OnError::Skip => out.tally.skipped += 1,
        OnError::DeadLetter => {
            if let Err(reason) = dead_letter(&fault, record, out) {
                fault.cause += &format!("; and it cannot be dead-lettered: {reason}");
                return Err(Halt::Pause { cause, fault: fault.into() });
            }
            out.tally.dead_lettered += 1;
        }
        OnError::Pause => return Err(Halt::Pause { cause, fault: fault.into() }),
    }
    Ok(fault)
}

fn dead_letter(fault: &Fault, record: Record, out: &mut Emitter) -> Result<(), String> {
    let mut packed = record.headers.to_vec();
    let mut add = |name: &str, value: &dyn fmt::Display| {
        headers::push(&mut packed, &format!("wasmill.{name}"), Some(value.to_string().as_bytes()));
    };
    if let Some(origin) = &fault.origin {
        add("topic", &origin.topic);
        add("partition", &origin.partition);
        add("offset", &origin.offset);
    }
    add("timestamp", &record.time);
    add("step", &fault.step);
    if let Some(version) = &fault.version {
        add("version", version);
    }
    add("cause", &fault.cause);
    let letter = Record {
        topic: out.blueprint.layout.dead_letters.ok_or("there is no topic for it")?,
        partition: None,
        // The record's own time may be the very thing that is wrong with it.
        time: out.now,
        headers: &packed,
        ..record
    };
    check_accepted(out.blueprint, &letter, out.now)?;
    out.outbox.push(letter);
    Ok(())
}
