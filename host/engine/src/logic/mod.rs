//! What a step calls, once per batch. Plugins and built-ins implement the same traits.

mod cells;
mod emitted;
mod incident;
mod invocation;
mod layout;
mod migration;
mod plugin_value;
mod replay;
mod running;
mod tables;

pub use emitted::Emitted;
pub use incident::Incident;
pub use invocation::{Answer, Invocation, Outcome};
pub use layout::{Growth, Layout};
pub use migration::{Access, Migrate, Stale};
pub use plugin_value::cell_in;
pub(crate) use plugin_value::{PluginValue, add_slot};
pub use running::{Probation, Running, Sample, Stopwatch, Tap, Weight};
pub use tables::Tables;

use crate::{Batch, Column, Failure, Row, State};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_formats::{Pointer, excerpt};
use wasmill_pipeline::{EdgeKind, Input, Limits, Op, Step, Variables, Windowing};
use wasmill_sql::{Generations, Mistake, Rank};

/// A plugin or built-in with its config, checked and ready to run on any thread.
pub trait Program: Send + Sync {
    fn manifest(&self) -> &Manifest;
    /// The default declares nothing.
    fn declared(&self) -> Declared {
        Declared::default()
    }

    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// `logs` is false for a run whose results are thrown away.
    fn instantiate(&self, logs: bool) -> Logic;

    /// An instance of its own, since a guest cannot be entered while it reads state.
    fn migrator(&self) -> Option<Box<dyn Migrate>> {
        None
    }
}

/// Compiles components.
pub trait Loader: Send + Sync {
    fn load(&self, component: &[u8], setup: &Setup) -> Result<Arc<dyn Program>, LoadError>;
}

/// All that logic is told of its step, and held to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub step: String,
    pub op: Op,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub rekeys: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
    /// Whether a row's own key is its member.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub regroups: bool,
    pub config: serde_json::Value,
    pub limits: Limits,
    /// To be masked in all that the logic says.
    #[serde(skip)]
    pub variables: Variables,
}

impl Setup {
    pub fn new(step: &Step, config: &serde_json::Value) -> Setup {
        let names = |inputs: &[Input]| inputs.iter().map(|it| it.name.clone()).collect::<Vec<_>>();
        // A lookup's logic is that of a join, whose right side is the answer.
        let answer = (step.op() == Op::Lookup).then(|| "answer".into());
        Setup {
            step: step.name.clone(),
            op: step.op(),
            inputs: names(&step.inputs).into_iter().chain(answer).collect(),
            tables: names(&step.tables),
            regroups: step.regroups(),
            outputs: step.outputs.clone(),
            rekeys: step.rekeys(),
            config: config.clone(),
            limits: step.limits,
            variables: step.variables.clone(),
        }
    }
}

/// Classed by what the user has to mend.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Logic(String),
    #[error("the config was refused: {0}")]
    Config(String),
    #[error("the config was refused: {}", placed(.0))]
    Expression(Box<Mistake>),
}

fn placed(Mistake { key, text, place, reason }: &Mistake) -> String {
    match text[place.clone()].trim() {
        "" => format!("at the end of `{key}`, {reason}"),
        part => {
            let number = text[..place.start].chars().count() + 1;
            format!("in `{key}`, at `{}` (character {number}), {reason}", excerpt(part))
        }
    }
}

impl From<Mistake> for LoadError {
    fn from(mistake: Mistake) -> LoadError {
        LoadError::Expression(mistake.into())
    }
}

impl LoadError {
    pub fn masked(self, variables: &Variables) -> LoadError {
        match self {
            LoadError::Logic(reason) => LoadError::Logic(variables.mask(&reason).into()),
            LoadError::Config(reason) => LoadError::Config(variables.mask(&reason).into()),
            LoadError::Expression(it) if variables.mask(&it.text) == it.text => {
                LoadError::Expression(it)
            }
            // Its place and its reason could each give a part of a value away.
            LoadError::Expression(it) => LoadError::Config(format!(
                "`{}` has a mistake; to be shown where, write a value in place of each variable",
                it.key
            )),
        }
    }
}

/// The control topic holds it under these names, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub state_version: u32,
    pub merges: bool,
    pub subtracts: bool,
    /// The state versions that it can migrate to its own, and back to.
    pub migrates_from: Vec<u32>,
    pub migrates_to: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

impl Manifest {
    pub(crate) const PLAIN: Manifest = Manifest {
        state_version: 1,
        merges: false,
        subtracts: false,
        migrates_from: Vec::new(),
        migrates_to: Vec::new(),
        layout: None,
    };

    pub fn migrates(&self, source: u32, target: u32) -> bool {
        (target == self.state_version && self.migrates_from.contains(&source))
            || (source == self.state_version && self.migrates_to.contains(&target))
    }

    /// Refuses logic that lacks what the step will ask of it.
    pub fn check_fit(&self, step: &Step) -> Result<(), LoadError> {
        let has_sessions =
            step.window().is_some_and(|window| matches!(window.shape, Windowing::Session { .. }));
        let takes_table = step.op() == Op::Aggregate && step.takes[0].kind == EdgeKind::Table;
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

/// What logic says of itself so that the host can save work. No result depends on it, and it is not stored.
#[derive(Debug, Clone, Default)]
pub struct Declared {
    /// The parts of JSON values that it reads.
    pub fields: Arc<[Pointer]>,
    /// It is an aggregate that gives the same result in whatever order its rows are folded and merged.
    pub is_unordered: bool,
}

pub enum Logic {
    Transform(Box<dyn Transform>),
    Aggregate(Box<dyn Aggregate>),
    Join(Box<dyn Join>),
    Process(Box<dyn Process>),
}

pub trait Transform: Send {
    fn run(&mut self, rows: &Batch, tables: &Tables) -> Result<Emitted, Failure>;
}

/// What a built-in aggregate asks of its step, beyond a plan.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    /// To be asked whether it [`admits`](Aggregate::admits) each row.
    pub admission: bool,
    /// It holds only this many of a table's best rows, so the step keeps them all in order of their [`ranks`](Aggregate::ranks).
    pub best_rows: usize,
}

pub trait Aggregate: Send {
    fn run(&mut self, rows: &Batch, plan: &Plan, cells: Cells) -> Result<Reply, Failure>;

    /// Comes before any call, if it has a [`Layout`] that has been deployed.
    fn enter(&mut self, _: &Generations) {}

    /// A row that it does not admit makes no result, and in a table counts as a tombstone.
    fn admits(&self, _: &Row) -> Result<bool, String> {
        Ok(true)
    }

    fn ranks(&self, _: &Row) -> Result<Vec<Rank>, String> {
        Ok(Vec::new())
    }
}

/// The accumulators of a call, and what to do with them. See `aggregate` in the WIT.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub keys: Column,
    pub windows: Vec<[i64; 2]>,
    pub accumulators: Column,
    /// The layout that each accumulator was stored in.
    pub state_versions: Vec<u32>,
    pub steps: Vec<[u32; 3]>,
    /// The bytes of its largest accumulator.
    #[serde(skip)]
    pub largest: usize,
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

    /// With room for a slot for each of this many rows.
    pub(crate) fn with_capacity(rows: usize) -> Plan {
        Plan {
            keys: Column::with_capacity(rows),
            windows: Vec::new(),
            accumulators: Column::with_capacity(rows),
            state_versions: Vec::with_capacity(rows),
            steps: Vec::with_capacity(2 * rows),
            largest: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, operation: u32, slot: usize, argument: usize) {
        self.steps.push([operation, slot as u32, argument as u32]);
    }

    /// Whether further rows had better go in another call.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        const STEPS_MAX: usize = 1 << 17;
        const ACCUMULATOR_BYTES_MAX: usize = 4 << 20;
        // A large one must leave room for its own rows, or each of those would pay for all of it.
        let bytes_max = ACCUMULATOR_BYTES_MAX + 2 * self.largest;
        self.steps.len() > STEPS_MAX || self.accumulators.parts().0.len() > bytes_max
    }

    fn asks_for(&self, operation: u32) -> usize {
        self.steps.iter().filter(|step| step[0] == operation).count()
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

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Domain {
    Event,
    Wall,
}

/// A plugin's `state`: the named cells in its step's store.
pub struct Cells<'a> {
    pub state: &'a mut State,
    pub access: &'a mut Access,
}
