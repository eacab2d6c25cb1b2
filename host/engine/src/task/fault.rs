//! A record that failed, and what `on_error` does about it.

use super::emitter::{Emitter, OUTPUT_BYTES_MAX};
use super::letters::{self, Ticket};
use super::pass::Feed;
use super::skips::{Skips, Subject};
use crate::{Cause, Failure, Incident, Record, StoreError, Topology};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use wasmill_pipeline::{OnError, Work};

const CAUSE_BYTES_MAX: usize = 4096;
/// Enough to show what goes wrong, without one line for every record.
const NOTED_FAULTS_MAX: usize = 8;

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
    pub(super) subject: Subject,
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
            write!(f, ", {} row(s) before the end of that pack", self.rows_left)?;
        }
        write!(f, ": {}", self.cause)
    }
}

/// To follow a message, each function on a line of its own.
pub fn backtrace_text(backtrace: &[String]) -> String {
    backtrace.iter().flat_map(|function| ["\n    at ", function]).collect()
}

/// Why a pass over a batch ended early. The task rolls all of it back.
pub(super) enum Halt {
    Pause {
        cause: u32,
        fault: Box<Fault>,
    },
    TooLarge,
    TooSlow,
    /// The cause at `end` must wait: for its schema, or for all that the one before has to fire.
    Cut {
        end: usize,
    },
    Store(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Halt {
        Halt::Store(error)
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

/// What a task keeps about the records that have failed.
#[derive(Default)]
pub(super) struct Failures {
    /// The first few that were skipped or dead-lettered since the last commit.
    pub noted: Vec<Fault>,
    /// The latest of each step, until it is handed over.
    pub incidents: BTreeMap<usize, Incident>,
    pub skips: Skips,
    /// How often the task has paused.
    pub pauses: u64,
}

/// What it takes to say where in a pass a node failed.
pub(super) struct Blame<'a> {
    pub feed: Feed<'a>,
    pub work: Work,
    pub version: Option<u32>,
    pub causes: Range<usize>,
    pub failures: &'a mut Failures,
}

impl Blame<'_> {
    /// The likely row and the message, unless the pass as a whole has to give way.
    pub fn of_a_record(&self, failure: Failure) -> Result<(Option<usize>, Box<Cause>), Halt> {
        match failure {
            Failure::Record { row, cause } => Ok((row.map(|row| row as usize), cause)),
            Failure::TimedOut(_) if self.causes.len() > 1 => Err(Halt::TooSlow),
            Failure::TooLarge if self.causes.len() > 1 => Err(Halt::TooLarge),
            Failure::TimedOut(cause) => Ok((None, cause)),
            Failure::TooLarge => Ok((
                None,
                format!("it led to more than {} MiB of output", OUTPUT_BYTES_MAX >> 20).into(),
            )),
            Failure::Waiting => Err(Halt::Cut { end: self.causes.start }),
            Failure::Store(error) => Err(Halt::Store(error)),
        }
    }

    /// `record`'s offset is the number of the input record that led to it.
    pub fn fault(&self, record: &Record, cause: Cause, topology: &Topology) -> Fault {
        let Topology { pipeline, plan, .. } = topology;
        let origin = match self.feed {
            Feed::Input(records) => Some(records.get(record.offset as usize)),
            _ => None,
        };
        Fault {
            step: pipeline.name_of(self.work).to_owned(),
            version: self.version,
            origin: origin.map(|record| Origin {
                topic: plan.topic(record.topic).name.clone(),
                partition: record.partition.unwrap_or(0),
                offset: record.offset,
            }),
            cause: printable(&pipeline.mask(&cause.message)),
            backtrace: cause.backtrace,
            fails_probation: false,
            rows_left: origin.map_or(0, |origin| origin.rows_left),
            id: None,
            subject: Subject::new(self.feed, record),
        }
    }

    /// For a record that is sound but has no place in the results. It pauses nothing, unless it
    /// cannot be dead-lettered.
    pub fn set_aside(
        &mut self,
        record: Record,
        reason: String,
        ticket: Option<Ticket>,
        out: &mut Emitter,
    ) -> Result<(), Halt> {
        let pipeline = &out.topology.pipeline;
        if self.work.source().is_some_and(|it| pipeline.sources[it].on_error == OnError::Skip) {
            return Ok(());
        }
        let mut fault =
            self.fault(&record, Cause { message: reason, ..Cause::default() }, out.topology);
        let Err(why_not) = letters::post(&fault, record, ticket, out) else {
            out.tally.dead_lettered += 1;
            return Ok(());
        };
        fault.cause += &format!("; and it cannot be dead-lettered: {why_not}");
        self.settle(record, fault, None, true, out)
    }

    /// Applies `on_error`, unless it `must_pause` or an operator has decided.
    pub fn settle(
        &mut self,
        record: Record,
        mut fault: Fault,
        ticket: Option<Ticket>,
        must_pause: bool,
        out: &mut Emitter,
    ) -> Result<(), Halt> {
        let (pipeline, cause) = (&out.topology.pipeline, record.offset as u32);
        let policy = match self.work {
            _ if must_pause => OnError::Pause,
            Work::Source(source) | Work::Gathered(source) => pipeline.sources[source].on_error,
            work => work.step().map_or(OnError::Pause, |step| pipeline.steps[step].on_error),
        };
        let skips = &mut self.failures.skips;
        let skip = (policy != OnError::Skip).then(|| skips.take(&fault)).flatten();
        match skip.map_or(policy, |(_, decided)| decided) {
            OnError::Skip => out.tally.skipped += 1,
            OnError::DeadLetter => {
                if let Err(reason) = letters::post(&fault, record, ticket, out) {
                    skip.into_iter().for_each(|(index, _)| skips.refuse(index));
                    fault.cause += &format!("; and it cannot be dead-lettered: {reason}");
                    return Err(Halt::Pause { cause, fault: fault.into() });
                }
                out.tally.dead_lettered += 1;
            }
            OnError::Pause => return Err(Halt::Pause { cause, fault: fault.into() }),
        }
        if self.failures.noted.len() < NOTED_FAULTS_MAX {
            self.failures.noted.push(fault);
        }
        Ok(())
    }
}
