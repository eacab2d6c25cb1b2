//! One pass of a batch through a stage's nodes, with each node's failures narrowed to a record.

use super::emitter::{Emitter, OUTPUT_BYTES_MAX};
use super::fault::{self, Fault, Halt, Origin};
use super::{NodeState, Task};
use crate::steps::{aggregate, source, transform};
use crate::{Batch, Blueprint, Cells, Failure, Logic, Record, Records, Row, Running, State};
use crate::{StoreError, repartition};
use std::borrow::Cow;
use std::ops::Range;
use wasmill_pipeline::{Node, OnError, Step, Work};

/// Enough to show what goes wrong, without one line for every record.
const NOTED_FAULTS_MAX: usize = 8;

/// What starts a pass. A row's cause is its index here.
#[derive(Clone, Copy)]
pub(super) enum Feed<'a> {
    Input(&'a Records),
    /// Keys for which a node owes a result.
    Owed {
        node: usize,
        rows: &'a Batch,
    },
}

impl Feed<'_> {
    pub fn fault(
        self,
        blueprint: &Blueprint,
        work: Work,
        running: &[Running],
        cause: u32,
        message: &str,
    ) -> Fault {
        let origin = match self {
            Feed::Input(records) => Some(records.get(cause as usize)),
            Feed::Owed { .. } => None,
        };
        Fault {
            step: blueprint.pipeline.name_of(work).to_owned(),
            version: work.step().map(|step| running[step].version),
            origin: origin.map(|record| Origin {
                topic: blueprint.layout.topic(record.topic).name.clone(),
                partition: record.partition.unwrap_or(0),
                offset: record.offset,
            }),
            cause: fault::printable(message),
        }
    }
}

impl Task {
    pub(super) fn pass(
        &mut self,
        feed: Feed,
        causes: Range<usize>,
        running: &mut [Running],
        now: i64,
    ) -> Result<(), Halt> {
        let blueprint = &*self.blueprint;
        let mut outputs: Vec<Vec<Option<Batch>>> = Vec::new();
        let mut no_state = State::default();
        for (index, node) in blueprint.layout.stages[self.stage].nodes.iter().enumerate() {
            let NodeState { taken_branches, state, owed } = &mut self.nodes[index];
            let mut branches: Vec<_> =
                taken_branches.iter().map(|taken| taken.then(Batch::default)).collect();
            let mut run = NodeRun {
                has_one_cause: causes.len() == 1,
                node,
                feed,
                running,
                state: state.map_or(&mut no_state, |state| &mut self.states[state].1),
                owed,
                noted: &mut self.noted,
                out: Emitter {
                    blueprint,
                    exits: &node.exits,
                    branches: &mut branches,
                    outbox_bytes_max: self.outbox.bytes() + OUTPUT_BYTES_MAX,
                    outbox: &mut self.outbox,
                    tally: &mut self.tally,
                    now,
                    buffer: Vec::new(),
                },
            };
            match feed {
                Feed::Input(records) if node.topic.is_some() => {
                    run.read(records, causes.clone())?
                }
                Feed::Owed { node, rows } if node == index => {
                    run.narrowing(&rows.slice(causes.clone()), NodeRun::release)?;
                }
                _ if node.topic.is_some() => {}
                _ => run.narrowing(&gather(node, &outputs), NodeRun::apply)?,
            }
            outputs.push(branches);
        }
        Ok(())
    }
}

fn gather<'a>(node: &Node, outputs: &'a [Vec<Option<Batch>>]) -> Cow<'a, Batch> {
    let inputs: Vec<_> = (node.inputs.iter())
        .filter_map(|port| outputs[port.node][usize::from(port.branch)].as_ref())
        .collect();
    match inputs[..] {
        [only] => Cow::Borrowed(only),
        _ => Cow::Owned(Batch::merge(&inputs)),
    }
}

struct NodeRun<'a> {
    has_one_cause: bool,
    node: &'a Node,
    feed: Feed<'a>,
    running: &'a mut [Running],
    state: &'a mut State,
    owed: &'a mut Batch,
    noted: &'a mut Vec<Fault>,
    out: Emitter<'a>,
}

impl<'a> NodeRun<'a> {
    fn read(&mut self, records: &Records, causes: Range<usize>) -> Result<(), Halt> {
        let blueprint = self.out.blueprint;
        for cause in causes {
            let record = records.get(cause);
            if Some(record.topic) != self.node.topic {
                continue;
            }
            let cause = cause as u32;
            // A record that fails has reached no branch, since exits come first.
            let (outbox, tally) = (self.out.outbox.mark(), *self.out.tally);
            let outcome = match self.node.work {
                Work::Source(source) => {
                    source::read(&blueprint.pipeline.sources[source], &record, cause, &mut self.out)
                }
                _ => match repartition::decode(&record, self.step().1) {
                    Some(row) => self.out.push(0, Row { cause, ..row }),
                    None => Err(not_ours(blueprint, &record).into()),
                },
            };
            if let Err(failure) = outcome {
                self.out.outbox.cut_back(outbox);
                *self.out.tally = tally;
                let (_, message) = self.of_a_record(failure)?;
                self.blame(Record { offset: cause.into(), ..record }, &message)?;
            }
            self.out.tally.read += u64::from(matches!(self.node.work, Work::Source(_)));
        }
        Ok(())
    }

    /// Runs `call` over all the rows. Limits are per call, so only a call with one row can blame
    /// that row; a larger one that fails is rolled back and tried in parts.
    fn narrowing(
        &mut self,
        rows: &Batch,
        call: fn(&mut Self, &Batch) -> Result<(), Failure>,
    ) -> Result<(), Halt> {
        let (mut start, mut size) = (0, rows.len());
        // Rows before this one go one at a time.
        let mut singly_until = 0;
        // A failure drops the instance. One that has been in use may have leaked its memory.
        let mut is_fresh = false;
        while start < rows.len() {
            let end = rows.len().min(start + if start < singly_until { 1 } else { size });
            let part = match end - start == rows.len() {
                true => Cow::Borrowed(rows),
                false => Cow::Owned(rows.slice(start..end)),
            };
            let marks = (self.out.mark(), self.state.mark(), self.owed.len());
            let Err(failure) = call(self, &part) else {
                (start, size, is_fresh) = (end, (end - start).saturating_mul(2), false);
                continue;
            };
            self.out.roll_back(marks.0);
            self.state.roll_back(marks.1);
            self.owed.truncate(marks.2);
            let was_fresh = std::mem::replace(&mut is_fresh, true);
            match self.of_a_record(failure)? {
                (_, message) if part.len() == 1 && was_fresh => {
                    let row = part.row(0);
                    let (key, value) =
                        (row.key.map(|key| key.bytes), row.value.map(|value| value.bytes));
                    let (offset, time, headers) = (row.cause.into(), row.time, row.headers);
                    self.blame(
                        Record { offset, time, key, value, headers, ..Record::default() },
                        &message,
                    )?;
                    // Starting small again keeps a run of bad records linear.
                    (start, size) = (end, 1);
                }
                (Some(row), _) if row < part.len() => size = row.max(1),
                // Row by row rather than by halves: each half would wait out a time limit again.
                _ => singly_until = end,
            }
        }
        Ok(())
    }

    fn of_a_record(&self, failure: Failure) -> Result<(Option<usize>, String), Halt> {
        match failure {
            Failure::Record { row, message } => Ok((row.map(|row| row as usize), message)),
            Failure::TimedOut(_) if !self.has_one_cause => Err(Halt::TooSlow),
            Failure::TooLarge if !self.has_one_cause => Err(Halt::TooLarge),
            Failure::TimedOut(message) => Ok((None, message)),
            Failure::TooLarge => {
                Ok((None, format!("it led to more than {} MiB of output", OUTPUT_BYTES_MAX >> 20)))
            }
            Failure::Store(error) => Err(Halt::Store(error)),
        }
    }

    fn blame(&mut self, record: Record, message: &str) -> Result<(), Halt> {
        let blueprint = self.out.blueprint;
        let policy: OnError = match self.node.work {
            Work::Source(source) => blueprint.pipeline.sources[source].on_error,
            _ => self.step().1.on_error,
        };
        let fault =
            self.feed.fault(blueprint, self.node.work, self.running, record.offset as u32, message);
        let fault = fault::settle(policy, fault, record, &mut self.out)?;
        if self.noted.len() < NOTED_FAULTS_MAX {
            self.noted.push(fault);
        }
        Ok(())
    }

    fn step(&self) -> (usize, &'a Step) {
        let index = self.node.work.step().expect("sources are read, not applied");
        (index, &self.out.blueprint.pipeline.steps[index])
    }

    fn apply(&mut self, rows: &Batch) -> Result<(), Failure> {
        let (index, step) = self.step();
        let Running { logic, state_version, .. } = &mut self.running[index];
        let cells = Cells { state: self.state, state_version: *state_version };
        match (self.node.work, logic) {
            (Work::Regroup(_), _) => aggregate::regroup(step, rows, &mut self.out),
            (_, Logic::Transform(logic)) => {
                transform::run(step, logic.as_mut(), rows, &mut self.out)
            }
            (_, Logic::Aggregate(logic)) => {
                aggregate::fold(step, logic.as_mut(), rows, cells, self.owed, &mut self.out)
            }
        }
    }

    fn release(&mut self, owed: &Batch) -> Result<(), Failure> {
        let (index, _) = self.step();
        let Running { logic, state_version, .. } = &mut self.running[index];
        let cells = Cells { state: self.state, state_version: *state_version };
        match logic {
            Logic::Aggregate(logic) => {
                aggregate::release(logic.as_mut(), owed, cells, &mut self.out)
            }
            Logic::Transform(_) => Ok(()),
        }
    }
}

fn not_ours(blueprint: &Blueprint, record: &Record) -> StoreError {
    StoreError(format!(
        "the record at offset {} of `{}` is not in a format that this Wasmill writes: \
         a newer one, or another program, has written to that topic",
        record.offset,
        blueprint.layout.topic(record.topic).name,
    ))
}
