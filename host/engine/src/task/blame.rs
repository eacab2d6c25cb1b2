//! A record that failed, and what `on_error` does about it.

use super::feed::Feed;
use super::letters::{self, Ticket};
use super::skips::Skips;
use crate::batch::OUTPUT_BYTES_MAX;
use crate::fault::Subject;
use crate::output::emitter::Emitter;
use crate::{
    Cause, Failure, Fault, Incident, Origin, Record, RecordExcerpt, StoreError, Topology, printable,
};
use std::collections::BTreeMap;
use std::ops::Range;
use wasmill_pipeline::{OnError, Work};

/// Enough to show what goes wrong, without one line for every record.
const NOTED_FAULTS_MAX: usize = 8;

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
            record: None,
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
        let pause = |fault| {
            let record = Some(RecordExcerpt::of(&record).into());
            Halt::Pause { cause, fault: Fault { record, ..fault }.into() }
        };
        let skips = &mut self.failures.skips;
        let skip = (policy != OnError::Skip).then(|| skips.take(&fault)).flatten();
        match skip.map_or(policy, |(_, decided)| decided) {
            OnError::Skip => out.tally.skipped += 1,
            OnError::DeadLetter => {
                if let Err(reason) = letters::post(&fault, record, ticket, out) {
                    skip.into_iter().for_each(|(index, _)| skips.refuse(index));
                    fault.cause += &format!("; and it cannot be dead-lettered: {reason}");
                    return Err(pause(fault));
                }
                out.tally.dead_lettered += 1;
            }
            OnError::Pause => return Err(pause(fault)),
        }
        if self.failures.noted.len() < NOTED_FAULTS_MAX {
            self.failures.noted.push(fault);
        }
        Ok(())
    }
}
