//! The `select` and `where` of an aggregate.
//!
//! An accumulator is stored in postcard's format: [`FORMAT`], its generation, how many rows it holds, and a list of [`State`]s,
//! each after its [`StateId`]. State is dropped if no function of the step has it, or if that began in a later generation.

mod distinct;
mod generations;
mod sketches;
mod state;

pub use generations::Generations;

use crate::columns::Columns;
use crate::compile::{Compiler, Fields, Mode};
use crate::expr::Expr;
use crate::folds::{Call, Calls, Fold, StateId};
use crate::parse::Clause;
use crate::projection::compile_condition;
use crate::{Input, Mistake, Outcome, Query, Record, Scope, Value, sort_key};
use smallvec::SmallVec;
use state::State;
use std::collections::{BTreeMap, BTreeSet};
use wasmill_formats::{Datum, Pointer};

/// No JSON begins with it.
const FORMAT: u8 = 0x81;

pub struct Aggregation {
    calls: Calls,
    columns: Columns,
    condition: Option<Expr>,
    fields: Vec<Pointer>,
    stored: BTreeMap<String, BTreeSet<StateId>>,
    takes_table: bool,
}

#[derive(Clone)]
pub struct Accumulator {
    rows: u64,
    /// One for each call.
    states: SmallVec<[State; 4]>,
}

/// Where a table's row stands for a function that holds only the best rows.
pub struct Rank {
    pub function: StateId,
    /// The best is first.
    pub order: Vec<u8>,
    /// Merging it offers the row to that function alone. It may be merged again and again.
    pub accumulator: Vec<u8>,
}

impl Aggregation {
    /// `has_windows` is for the step's own.
    pub fn compile(query: &Query, input: Input, has_windows: bool) -> Result<Aggregation, Mistake> {
        let not_here = "`where` chooses the records that go in; to choose among results, add a transform after this step";
        let condition = compile_condition(query, input, not_here, &mut Fields::default())?;
        let mut calls = Calls {
            condition: condition.as_ref().map(Expr::meaning).unwrap_or_default(),
            ..Calls::default()
        };
        let clause = Clause { key: "select", text: query.select.as_deref().unwrap_or_default() };
        let (mut columns, mut fields, mut stored) =
            (Columns::default(), Fields::default(), BTreeMap::new());
        for item in clause.items()? {
            let uses_before = calls.uses.len();
            let mode = Mode::Result { calls: &mut calls, has_windows };
            let name = columns.add(&mut Compiler::new(clause, input, mode, &mut fields), &item)?;
            let ids: BTreeSet<_> =
                calls.uses[uses_before..].iter().map(|it| calls.all[it.0].0).collect();
            stored.extend(name.filter(|_| !ids.is_empty()).map(|name| (name.to_owned(), ids)));
        }
        if calls.all.is_empty() {
            return Err(clause
                .mistake_in_all("an aggregate needs a function such as count(*) or sum(amount)"));
        }
        let [fields, _] = fields;
        Ok(Aggregation { calls, columns, condition, fields, stored, takes_table: input.is_stored })
    }

    /// Those that its functions read, in the order of [`Record::places`].
    pub fn fields(&self) -> &[Pointer] {
        &self.fields
    }

    /// The state that each column is worked out from.
    pub fn stored(&self) -> &BTreeMap<String, BTreeSet<StateId>> {
        &self.stored
    }

    /// Stands for its `where`.
    pub fn admission(&self) -> StateId {
        crate::state_id(&self.calls.condition)
    }

    fn has(&self, folds: [Fold; 2]) -> bool {
        self.calls.all.iter().any(|(_, call)| folds.contains(&call.fold))
    }

    /// Whether rows may be folded apart, before anybody has asked if it [`admits`](Self::admits) them.
    pub fn is_unordered(&self) -> bool {
        self.condition.is_none() && !self.has([Fold::First, Fold::Last])
    }

    pub fn has_ranks(&self) -> bool {
        self.has([Fold::Min, Fold::Max])
    }

    /// Whether a record goes in. It takes no [`Record::places`].
    #[inline]
    pub fn admits(&self, record: Record) -> Outcome<bool> {
        let holds = |condition: &Expr| condition.holds(&Scope::new(&[record], None));
        Ok(record.value.is_some() && self.condition.as_ref().map_or(Ok(true), holds)?)
    }

    #[inline]
    pub fn empty(&self) -> Accumulator {
        Accumulator { rows: 0, states: self.calls.all.iter().map(|_| State::Empty).collect() }
    }

    pub fn read(&self, stored: &[u8], generations: &Generations) -> Outcome<Accumulator> {
        let mut accumulator = self.empty();
        let unreadable = |_| "the stored accumulator is not one of the built-in `sql`".to_owned();
        let stored = stored.strip_prefix(&[FORMAT]).unwrap_or_default();
        let ((generation, rows, count), mut rest) =
            postcard::take_from_bytes::<(u32, u64, usize)>(stored).map_err(unreadable)?;
        for _ in 0..count {
            let (id, state): (StateId, State);
            ((id, state), rest) = postcard::take_from_bytes(rest).map_err(unreadable)?;
            if let Some(number) = self.calls.all.iter().position(|(own, _)| *own == id) {
                accumulator.states[number] = state;
            }
        }
        let states = accumulator.states.iter_mut().zip(&self.calls.all);
        for (state, (id, _)) in states.take_while(|_| generation < generations.latest) {
            if generations.birth_of(id) > generation {
                *state = if self.takes_table && rows > 0 { State::Unknown } else { State::Empty };
            }
        }
        accumulator.rows = rows;
        Ok(accumulator)
    }

    pub fn write(
        &self,
        accumulator: &Accumulator,
        generation: u32,
        out: &mut Vec<u8>,
    ) -> Outcome<()> {
        let states = self.calls.all.iter().map(|(id, _)| id).zip(&accumulator.states);
        write_states(generation, accumulator.rows, &states.collect::<SmallVec<[_; 8]>>(), out)
    }

    #[inline]
    pub fn fold(&self, accumulator: &mut Accumulator, record: &Record) -> Outcome<()> {
        accumulator.rows = accumulator.rows.saturating_add(1);
        self.each_argument(record, |number, call, value| {
            accumulator.states[number].add(call.fold, value, record.time.unwrap_or(0))
        })
    }

    /// A `min` or a `max` that loses its value is empty until the next best [`Rank`] is merged.
    pub fn subtract(&self, accumulator: &mut Accumulator, record: &Record) -> Outcome<()> {
        accumulator.rows = accumulator.rows.saturating_sub(1);
        self.each_argument(record, |number, _, value| accumulator.states[number].remove(&value))
    }

    pub fn ranks(&self, record: &Record) -> Outcome<Vec<Rank>> {
        let mut ranks = Vec::new();
        self.each_argument(record, |number, call, value| {
            if [Fold::Min, Fold::Max].contains(&call.fold) && !value.is_blank() {
                let (state, order) =
                    (self.calls.all[number].0, sort_key(&value, call.fold == Fold::Max));
                let mut accumulator = Vec::new();
                // An offer holds in every generation.
                write_states(
                    u32::MAX,
                    0,
                    &[(&state, &State::Extreme(value.into_owned()))],
                    &mut accumulator,
                )?;
                ranks.push(Rank { function: state, order, accumulator });
            }
            Ok(())
        })?;
        Ok(ranks)
    }

    /// For each call that takes this record, with a value that is not null.
    #[inline]
    fn each_argument(
        &self,
        record: &Record,
        mut take: impl FnMut(usize, &Call, Value) -> Outcome<()>,
    ) -> Outcome<()> {
        let scope = Scope::new(std::slice::from_ref(record), None);
        for (number, (_, call)) in self.calls.all.iter().enumerate() {
            if !call.filter.as_ref().map_or(Ok(true), |filter| filter.holds(&scope))? {
                continue;
            }
            let Some(argument) = &call.argument else {
                take(number, call, Value::Bool(true))?;
                continue;
            };
            let value = argument.evaluate(&scope)?;
            if !value.is_null() {
                take(number, call, value).map_err(|reason| argument.placed(reason))?;
            }
        }
        Ok(())
    }

    pub fn merge(&self, accumulator: &mut Accumulator, later: &Accumulator) -> Outcome<()> {
        accumulator.rows = accumulator.rows.saturating_add(later.rows);
        let states = accumulator.states.iter_mut().zip(&later.states);
        states
            .zip(&self.calls.all)
            .try_for_each(|((own, later), (_, call))| own.merge(call.fold, later))
    }

    /// In a reused buffer. As in SQL, a group with no rows has none.
    pub fn result<'b>(
        &self,
        accumulator: &Accumulator,
        (key, window): (Option<Datum>, Option<[i64; 2]>),
        buffer: &'b mut Vec<u8>,
    ) -> Outcome<Option<&'b [u8]>> {
        if accumulator.rows == 0 {
            return Ok(None);
        }
        let mut results = SmallVec::<[Value; 4]>::new();
        for &(number, share) in &self.calls.uses {
            results.push(accumulator.states[number].result(self.calls.all[number].1.fold, share));
        }
        let records = [Record { window, ..Record::default() }];
        buffer.clear();
        self.columns.write(&Scope { records: &records, group: key, results: &results }, buffer)?;
        Ok(Some(buffer))
    }
}

/// Nothing if it is not an accumulator of these.
pub fn generation_of(stored: &[u8]) -> Option<u32> {
    Some(postcard::take_from_bytes(stored.strip_prefix(&[FORMAT])?).ok()?.0)
}

#[inline]
fn write_states(
    generation: u32,
    rows: u64,
    states: &[(&StateId, &State)],
    out: &mut Vec<u8>,
) -> Outcome<()> {
    postcard::to_io(&(FORMAT, generation, rows, states), out)
        .map(drop)
        .map_err(|error| error.to_string())
}
