//! What a step calls, once per batch. Plugins and built-ins implement the same traits.

use crate::{Batch, Column, State, StoreError};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_pipeline::{EdgeKind, Op, Step, Windowing};

/// A plugin or built-in with its config, checked and ready to run on any thread.
pub trait Program: Send + Sync {
    fn manifest(&self) -> &Manifest;
    fn instantiate(&self) -> Logic;
}

/// Compiles components.
pub trait Loader: Send + Sync {
    fn load(
        &self,
        component: &[u8],
        step: &Step,
        config: &serde_json::Value,
    ) -> Result<Arc<dyn Program>, LoadError>;
}

/// Classed by what the user has to mend.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Logic(String),
    #[error("the config was refused: {0}")]
    Config(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub state_version: u32,
    pub merges: bool,
    pub subtracts: bool,
}

impl Manifest {
    pub(crate) const PLAIN: Manifest =
        Manifest { state_version: 1, merges: false, subtracts: false };

    /// Refuses logic that lacks what the step will ask of it.
    pub fn check_fit(&self, step: &Step) -> Result<(), LoadError> {
        let has_sessions =
            step.window.is_some_and(|window| matches!(window.shape, Windowing::Session { .. }));
        let takes_table = step.op == Op::Aggregate && step.takes[0].kind == EdgeKind::Table;
        Err(LoadError::Logic(
            match (has_sessions && !self.merges, takes_table && !self.subtracts) {
                (true, _) => "sessions grow together, and this aggregate has no `merge`".into(),
                (_, true) => "a table's rows are replaced, and this aggregate has no `subtract`; \
                          to count each update as an event, give its input kind = \"stream\""
                    .into(),
                _ => return Ok(()),
            },
        ))
    }
}

pub enum Logic {
    Transform(Box<dyn Transform>),
    Aggregate(Box<dyn Aggregate>),
    Join(Box<dyn Join>),
    Process(Box<dyn Process>),
}

/// One version of a step's logic, instantiated for one worker and shared by its tasks.
pub struct Running {
    pub version: u32,
    pub state_version: u32,
    pub logic: Logic,
}

impl Running {
    pub fn new(version: u32, program: &dyn Program) -> Running {
        Running {
            version,
            state_version: program.manifest().state_version,
            logic: program.instantiate(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The rows are at fault, most likely `row`.
    #[error("{}", crate::printable(message))]
    Record { row: Option<u32>, message: String },
    /// Tried one record at a time from here, so that the worker can commit in between.
    #[error("{0}")]
    TimedOut(String),
    /// The batch has grown past its bound: fewer input records may fit.
    #[error("the output is too large")]
    TooLarge,
    /// No record is at fault.
    #[error(transparent)]
    Store(StoreError),
}

impl Failure {
    pub fn at(row: usize, message: impl Into<String>) -> Failure {
        Failure::Record { row: Some(row as u32), message: message.into() }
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
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Record { row: None, message }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        Failure::Store(error)
    }
}

pub trait Transform: Send {
    fn run(&mut self, rows: &Batch) -> Result<Emitted, Failure>;
}

/// As `emitted` in the WIT.
#[derive(Debug, Default)]
pub struct Emitted {
    pub keys: Column,
    pub values: Column,
    pub headers: Column,
    pub times: Vec<i64>,
    pub origins: Vec<u32>,
    pub branches: Vec<u8>,
}

pub trait Aggregate: Send {
    fn run(&mut self, rows: &Batch, plan: &Plan, cells: Cells) -> Result<Reply, Failure>;
}

/// The accumulators of a call, and what to do with them. See `aggregate` in the WIT.
#[derive(Debug, Default)]
pub struct Plan {
    pub keys: Column,
    pub windows: Vec<[i64; 2]>,
    pub accumulators: Column,
    pub steps: Vec<[u32; 3]>,
}

impl Plan {
    pub const EMPTY: u32 = 0;
    pub const COPY: u32 = 1;
    pub const MERGE: u32 = 2;
    pub const FOLD: u32 = 3;
    pub const SUBTRACT: u32 = 4;
    pub const RESULT: u32 = 5;
    pub const KEEP: u32 = 6;
    pub const MOVE: u32 = 7;

    #[inline]
    pub fn push(&mut self, operation: u32, slot: usize, argument: usize) {
        self.steps.push([operation, slot as u32, argument as u32]);
    }
}

#[derive(Debug, Default)]
pub struct Reply {
    pub results: Column,
    pub kept: Column,
}

pub trait Join: Send {
    /// One value for each pair. A null one drops it.
    fn run(&mut self, pairing: &Pairing, cells: Cells) -> Result<Column, Failure>;
}

#[derive(Debug, Default)]
pub struct Pairing {
    /// Left and right.
    pub sides: [Batch; 2],
    /// A row of each.
    pub pairs: Vec<[u32; 2]>,
}

impl Pairing {
    pub const ABSENT: u32 = u32::MAX;
}

pub trait Process: Send {
    /// Also returns how many rows it took: it stops before one that is past a timer it has set.
    fn run(
        &mut self,
        rows: &Batch,
        times: Times,
        cells: Cells,
    ) -> Result<(Emitted, usize), Failure>;

    /// `timer` is one row, with the timer's key and the current time.
    fn fire(
        &mut self,
        timer: &Batch,
        domain: Domain,
        at: i64,
        times: Times,
        cells: Cells,
    ) -> Result<Emitted, Failure>;
}

#[derive(Debug, Clone, Copy)]
pub struct Times<'a> {
    /// The step's event time at each row.
    pub clocks: &'a [i64],
    pub wall: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    Event,
    Wall,
}

/// A plugin's `state`: the named cells in its step's store.
pub struct Cells<'a> {
    pub state: &'a mut State,
    pub state_version: u32,
}
