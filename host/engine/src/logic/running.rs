//! One version of a step's logic on one worker. Every call to logic goes through here, which is
//! where state is migrated, and where calls are copied for a shadow or for an incident.

use super::{Access, Incident, Invocation};
use crate::*;
use std::sync::Arc;
use std::time::Duration;
use wasmill_sql::Rank;

pub struct Running {
    pub version: u32,
    /// The version with which the current layout came, while values of the other one remain.
    pub sweeps_since: Option<u32>,
    pub probation: Option<Probation>,
    pub tap: Option<Arc<dyn Tap>>,
    /// What its step has cost: the logic, and the host's work on the step's state.
    pub cpu: Stopwatch,
    /// Of its calls, since this was last reset.
    pub weight: Weight,
    pub(crate) declared: Declared,
    pub(crate) needs: Needs,
    pub(crate) access: Access,
    /// If groups of a table may still have accumulators of an earlier generation.
    pub(crate) regrown: Option<Layout>,
    /// Since its last failure.
    pub(crate) good_rows: usize,
    /// How many rows are yet to be repartitioned as they are, since combining has failed.
    pub(crate) uncombined_rows: usize,
    logic: Logic,
    tables: Tables,
    /// With the tables as it saw them.
    recorded: Option<(Invocation, Tables)>,
}

/// How many bytes of accumulators some calls have been given.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weight {
    pub bytes: usize,
    /// Those of the largest one.
    pub largest: usize,
}

impl Weight {
    pub fn with(self, other: Weight) -> Weight {
        let bytes = self.bytes.saturating_add(other.bytes);
        Weight { bytes, largest: self.largest.max(other.largest) }
    }

    fn of(column: &Column) -> Weight {
        let (data, ends, _) = column.parts();
        let lengths = ends.iter().zip([&0].into_iter().chain(ends)).map(|(end, start)| end - start);
        Weight { bytes: data.len(), largest: lengths.max().unwrap_or(0) as usize }
    }
}

/// It stands still until it is given a clock.
#[derive(Default)]
pub struct Stopwatch {
    pub clock: Option<fn() -> Duration>,
    pub spent: Duration,
}

impl Stopwatch {
    pub(crate) fn start(&self) -> Duration {
        self.clock.map_or(Duration::ZERO, |read| read())
    }

    pub(crate) fn stop(&mut self, began: Duration) {
        self.spent += self.start().saturating_sub(began);
    }
}

pub struct Probation {
    /// By the wall clock.
    pub until: i64,
    pub parent: Box<Running>,
}

/// Takes copies of calls that succeeded, to run them again elsewhere.
pub trait Tap: Send + Sync {
    fn has_room(&self) -> bool;
    /// `None` is a call that was passed over.
    fn take(&self, sample: Option<Sample>);
}

pub struct Sample {
    pub invocation: Invocation,
    /// The step's cells as they were before the call.
    pub state: State,
    pub tables: Tables,
}

fn other_op() -> Failure {
    StoreError::Bug("the logic is for another op than its step").into()
}

impl Running {
    pub fn new(version: u32, program: &dyn Program, logs: bool) -> Running {
        Running {
            version,
            sweeps_since: None,
            probation: None,
            tap: None,
            cpu: Stopwatch::default(),
            weight: Weight::default(),
            good_rows: usize::MAX,
            uncombined_rows: 0,
            declared: program.declared(),
            needs: program.needs(),
            access: Access::new(program.manifest().state_version),
            logic: program.instantiate(logs),
            regrown: None,
            tables: Tables::default(),
            recorded: None,
        }
    }

    /// Whether rows may be folded apart and merged. A shadow gets the same plans, and may need them in order.
    pub(crate) fn may_combine(&self) -> bool {
        self.declared.is_unordered && self.tap.is_none()
    }

    /// Gives it its layout as that was deployed.
    pub fn enter(&mut self, layout: &Layout) {
        if let Logic::Aggregate(logic) = &mut self.logic {
            logic.enter(&layout.generations);
        }
        let is_regrown = layout.growth == Growth::FromRows && layout.generations.latest > 0;
        self.regrown = is_regrown.then(|| layout.clone());
    }

    pub fn lend_tables(&mut self, tables: &Tables) {
        self.tables = tables.clone();
        self.probation.iter_mut().for_each(|it| it.parent.lend_tables(tables));
    }

    /// Lets it read values of another state version too.
    pub fn migrate_from(&mut self, other: u32, by: &dyn Program) {
        self.access.other = by.migrator().map(|migrator| (other, migrator));
    }

    pub(crate) fn transform(
        &mut self,
        rows: &Batch,
        state: &mut State,
    ) -> Result<Emitted, Failure> {
        let copy = || Invocation::Transform { rows: rows.clone() };
        self.call(state, copy, |logic, cells| match logic {
            Logic::Transform(logic) => logic.run(rows, &cells.access.tables),
            _ => Err(other_op()),
        })
    }

    pub(crate) fn aggregate(
        &mut self,
        rows: &Batch,
        plan: &Plan,
        state: &mut State,
    ) -> Result<Reply, Failure> {
        if plan.steps.is_empty() {
            return Ok(Reply::default());
        }
        self.weight = self.weight.with(Weight::of(&plan.accumulators));
        let copy = || Invocation::Aggregate { rows: rows.clone(), plan: plan.clone() };
        self.call(state, copy, |logic, cells| {
            let Logic::Aggregate(logic) = logic else { return Err(other_op()) };
            let reply = logic.run(rows, &*cells.access.bring_up_to_date(plan)?, cells)?;
            if [reply.results.len(), reply.kept.len()]
                != [Plan::RESULT, Plan::KEEP].map(|kind| plan.asks_for(kind))
            {
                return Err(Failure::malformed("it has more or fewer rows than the plan asks for"));
            }
            Ok(reply)
        })
    }

    /// Only a combined row's own rows could be asked about, and logic that refuses any has none.
    #[inline]
    pub(crate) fn admits(&self, row: &Row) -> Result<bool, String> {
        match &self.logic {
            Logic::Aggregate(logic) if self.needs.admission && row.dating != Dating::Combined => {
                logic.admits(row)
            }
            _ => Ok(true),
        }
    }

    pub(crate) fn ranks(&self, row: Option<Row>) -> Result<Vec<Rank>, String> {
        match (&self.logic, row.filter(|row| row.value.is_some())) {
            (Logic::Aggregate(logic), Some(row)) => logic.ranks(&row),
            _ => Ok(Vec::new()),
        }
    }

    pub(crate) fn join(&mut self, pairing: &Pairing, state: &mut State) -> Result<Column, Failure> {
        if pairing.pairs.is_empty() {
            return Ok(Column::default());
        }
        let copy = || Invocation::Join { pairing: pairing.clone() };
        self.call(state, copy, |logic, cells| {
            let Logic::Join(logic) = logic else { return Err(other_op()) };
            Some(logic.run(pairing, cells)?)
                .filter(|values| values.len() == pairing.pairs.len())
                .ok_or_else(|| Failure::malformed("it has more or fewer rows than there are pairs"))
        })
    }

    pub(crate) fn process(
        &mut self,
        rows: &Batch,
        times: Times,
        state: &mut State,
    ) -> Result<(Emitted, usize), Failure> {
        let copy = || Invocation::Process {
            rows: rows.clone(),
            clocks: times.clocks.to_vec(),
            wall: times.wall,
        };
        self.call(state, copy, |logic, cells| {
            let Logic::Process(logic) = logic else { return Err(other_op()) };
            Some(logic.run(rows, times, cells)?)
                .filter(|(_, taken)| (1..=rows.len()).contains(taken))
                .ok_or_else(|| Failure::malformed("it took no rows, or more than it was given"))
        })
    }

    pub(crate) fn fire(
        &mut self,
        timer: &Batch,
        domain: Domain,
        at: i64,
        times: Times,
        state: &mut State,
    ) -> Result<Emitted, Failure> {
        let copy = || Invocation::Timer {
            rows: timer.clone(),
            domain,
            at,
            clocks: times.clocks.to_vec(),
            wall: times.wall,
        };
        self.call(state, copy, |logic, cells| match logic {
            Logic::Process(logic) => logic.fire(timer, domain, at, times, cells),
            _ => Err(other_op()),
        })
    }

    fn call<T>(
        &mut self,
        state: &mut State,
        copy: impl Fn() -> Invocation,
        call: impl FnOnce(&mut Logic, Cells) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let tables = self.tables.view(self.access.reads.is_some());
        if self.access.reads.is_some() {
            self.recorded = Some((copy(), tables.clone()));
        }
        self.access.tables = tables;
        let prior = self.tap.as_ref().filter(|tap| tap.has_room()).and_then(|_| state.fork_cells());
        let answer = call(&mut self.logic, Cells { state, access: &mut self.access });
        let (tables, answer) = (std::mem::take(&mut self.access.tables), answer?);
        if let Some(tap) = &self.tap {
            let sample =
                |state| Some(Sample { invocation: copy(), state, tables: tables.frozen().ok()? });
            tap.take(prior.and_then(sample));
        }
        Ok(answer)
    }

    /// Whether to keep the calls from now on, and what they read.
    pub(crate) fn record(&mut self, is_on: bool) {
        (self.recorded, self.access.reads) = (None, is_on.then(Vec::new));
    }

    /// The last call recorded. `state` must have been rolled back to before it.
    pub(crate) fn incident(
        &mut self,
        fault: &Fault,
        state: &mut State,
    ) -> Result<Option<Incident>, StoreError> {
        let recorded = self.recorded.take().zip(self.access.reads.take());
        let incident =
            |((call, tables), reads)| Incident::new(fault.clone(), call, &tables, reads, state);
        recorded.map(incident).transpose()
    }
}
