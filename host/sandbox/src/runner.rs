//! The engine's traits on a plugin's instance, which is kept for as long as its calls succeed.

use crate::abi::{self, Outcome};
use crate::guest::Guest;
use crate::instance::{Binder, Compiled, Exports, Instance};
use crate::meter::Section;
use crate::packed::{Answer, PackedCall, other_op};
use bytemuck::cast_slice;
use std::sync::Arc;
use wasmill_engine::{
    Aggregate, Batch, Cells, Column, Domain, Emitted, Failure, Join, Migrate, Pairing, Plan,
    Process, Reply, Stale, StoreError, Tables, Times, Transform,
};
use wasmill_pipeline::Op;
use wasmtime::Store;
use wasmtime::component::TypedFunc;

/// How many times its time limit a plugin gets to start again, on a machine that may be busier now.
const RESTART_PATIENCE: u32 = 10;

type Rows = abi::Batch<'static>;
type Bytes = &'static [u8];

pub type TransformExports = TypedFunc<(Rows,), Outcome<abi::Emitted>>;
pub type AggregateExports = TypedFunc<(Rows, abi::Slots<'static>, Bytes), Outcome<abi::Reply>>;
pub type JoinExports = TypedFunc<(Rows, Rows, Bytes), Outcome<abi::Column>>;

impl<P, R> Exports for TypedFunc<P, R>
where
    P: wasmtime::component::ComponentNamedList + wasmtime::component::Lower,
    R: wasmtime::component::ComponentNamedList + wasmtime::component::Lift,
{
    fn bind(binder: &mut Binder) -> wasmtime::Result<Self> {
        binder.function("run")
    }
}

#[derive(Clone, Copy)]
pub struct ProcessExports {
    run: TypedFunc<(Rows, Bytes, i64), Outcome<abi::Progress>>,
    fire: TypedFunc<(Rows, abi::Domain, i64, Bytes, i64), Outcome<abi::Emitted>>,
}

impl Exports for ProcessExports {
    fn bind(binder: &mut Binder) -> wasmtime::Result<Self> {
        Ok(ProcessExports { run: binder.function("run")?, fire: binder.function("fire")? })
    }
}

type MigrateArguments = (abi::Stale<'static>, u32, u32);

#[derive(Clone, Copy)]
pub struct MigrateExports(TypedFunc<MigrateArguments, Outcome<abi::Column>>);

impl Exports for MigrateExports {
    fn interface(_: Op) -> String {
        "migrate".into()
    }

    fn bind(binder: &mut Binder) -> wasmtime::Result<Self> {
        binder.function("run").map(MigrateExports)
    }
}

pub struct Runner<E> {
    compiled: Arc<Compiled>,
    logs: bool,
    instance: Option<Instance<E>>,
}

/// What the imports can reach during one call.
#[derive(Default)]
struct Loan<'a> {
    cells: Option<Cells<'a>>,
    tables: Tables,
    input_keys: Column,
}

impl<'a> From<Cells<'a>> for Loan<'a> {
    fn from(cells: Cells<'a>) -> Loan<'a> {
        Loan { tables: cells.access.tables.clone(), cells: Some(cells), ..Loan::default() }
    }
}

impl<E: Exports> Runner<E> {
    pub fn new(compiled: Arc<Compiled>, logs: bool) -> Box<Self> {
        Box::new(Runner { compiled, logs, instance: None })
    }

    fn call<A, T>(
        &mut self,
        Loan { cells, tables, input_keys }: Loan,
        call: impl FnOnce(E, &mut Store<Guest>, Option<&mut PackedCall>) -> Called<A>,
        check: fn(A) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            // It started once, so the machine is at fault, and `on_error` must not drop records.
            None => (self
                .compiled
                .start(self.logs, RESTART_PATIENCE)
                .or_else(|_| self.compiled.start(self.logs, RESTART_PATIENCE)))
            .map_err(|error| StoreError::Logic {
                step: Some(self.compiled.setup.step.clone()),
                cause: error.into(),
            })?,
        };
        let exports = instance.exports;
        let enter = |section| self.compiled.meter.iter().for_each(|meter| meter.enter(section));
        enter(Section::Boundary);
        // The host may fold an unordered aggregate's rows where their key's state is not.
        let has_state = !instance.is_unordered && self.compiled.setup.op.is_stateful();
        let (cells, packed_call) = (cells.filter(|_| has_state), instance.packed_call.as_mut());
        let guest = instance.store.data_mut();
        (guest.tables, guest.input_keys) = (tables, input_keys);
        let answer =
            Guest::enter(&mut instance.store, cells, |store| call(exports, store, packed_call));
        instance.store.data_mut().tables = Tables::default();
        let checked = answer.and_then(|answer| check(answer?));
        enter(Section::Outside);
        let checked = checked.map_err(|failure| failure.masked(&self.compiled.setup.variables))?;
        self.instance = Some(instance);
        Ok(checked)
    }
}

/// A trap, or else what the plugin has returned.
type Called<A> = wasmtime::Result<Result<A, Failure>>;

fn answered<A>(outcome: wasmtime::Result<Outcome<A>>) -> Called<A> {
    outcome.map(|(answer,)| answer.map_err(Failure::from))
}

/// Makes the call that has been packed. `of_op` gives nothing for another op's answer.
fn call_packed<A>(
    packed_call: &mut PackedCall,
    store: &mut Store<Guest>,
    of_op: fn(Answer) -> Option<A>,
) -> Called<A> {
    let answer = answered(packed_call.run.call(store, (packed_call.lists(),)));
    packed_call.clear();
    Ok(answer?.and_then(|answer| of_op(answer).ok_or_else(other_op)))
}

impl Transform for Runner<TransformExports> {
    fn run(&mut self, rows: &Batch, tables: &Tables) -> Result<Emitted, Failure> {
        let of_op = |answer| if let Answer::Transform(it) = answer { Some(it) } else { None };
        self.call(
            Loan { tables: tables.clone(), ..Loan::default() },
            |run, store, packed_call| match packed_call.filter(|it| it.is_worth(rows.bytes())) {
                Some(packed_call) => call_packed(packed_call.batch(rows), store, of_op),
                None => answered(run.call(store, (rows.into(),))),
            },
            abi::Emitted::checked,
        )
    }
}

impl Aggregate for Runner<AggregateExports> {
    fn run(&mut self, rows: &Batch, plan: &Plan, cells: Cells) -> Result<Reply, Failure> {
        let of_op = |answer| match answer {
            Answer::Aggregate((results, kept)) => Some(abi::Reply { results, kept }),
            _ => None,
        };
        let bytes = rows.bytes() + plan.accumulators.parts().0.len() + size_of_val(&plan.steps[..]);
        let input_keys = match (self.compiled.reads_input_keys, self.compiled.setup.regroups) {
            (false, _) => Column::default(),
            (true, false) => rows.keys.clone(),
            (true, true) => rows.members(),
        };
        self.call(
            Loan { input_keys, ..cells.into() },
            |run, store, packed_call| match packed_call.filter(|it| it.is_worth(bytes)) {
                Some(packed_call) => call_packed(packed_call.batch(rows).plan(plan), store, of_op),
                None => {
                    answered(run.call(store, (rows.into(), plan.into(), cast_slice(&plan.steps))))
                }
            },
            abi::Reply::checked,
        )
    }
}

impl Join for Runner<JoinExports> {
    fn run(&mut self, pairing: &Pairing, cells: Cells) -> Result<Column, Failure> {
        let ([left, right], pairs) = (&pairing.sides, cast_slice(&pairing.pairs));
        let of_op = |answer| if let Answer::Join(it) = answer { Some(it) } else { None };
        self.call(
            cells.into(),
            |run, store, packed_call| match packed_call
                .filter(|it| it.is_worth(left.bytes() + right.bytes()))
            {
                Some(packed_call) => {
                    call_packed(packed_call.batch(left).batch(right).list(pairs), store, of_op)
                }
                None => answered(run.call(store, (left.into(), right.into(), pairs))),
            },
            abi::Column::checked,
        )
    }
}

impl Process for Runner<ProcessExports> {
    fn run(
        &mut self,
        rows: &Batch,
        times: Times,
        cells: Cells,
    ) -> Result<(Emitted, usize), Failure> {
        let (clocks, wall) = (cast_slice(times.clocks), times.wall);
        let of_op = |answer| match answer {
            Answer::Process((emitted, taken)) => Some(abi::Progress { emitted, taken }),
            _ => None,
        };
        self.call(
            cells.into(),
            |exports, store, packed_call| match packed_call.filter(|it| it.is_worth(rows.bytes())) {
                Some(it) => {
                    call_packed(it.batch(rows).list(clocks).list(&wall.to_le_bytes()), store, of_op)
                }
                None => answered(exports.run.call(store, (rows.into(), clocks, wall))),
            },
            abi::Progress::checked,
        )
    }

    fn fire(
        &mut self,
        timer: &Batch,
        domain: Domain,
        at: i64,
        times: Times,
        cells: Cells,
    ) -> Result<Emitted, Failure> {
        let domain = if domain == Domain::Event { abi::Domain::Event } else { abi::Domain::Wall };
        let arguments = (timer.into(), domain, at, cast_slice(times.clocks), times.wall);
        self.call(
            cells.into(),
            |exports, store, _| answered(exports.fire.call(store, arguments)),
            abi::Emitted::checked,
        )
    }
}

impl Migrate for Runner<MigrateExports> {
    fn run(&mut self, stale: &Stale, cause: u32, target: u32) -> Result<Column, Failure> {
        let arguments = (stale.into(), cause, target);
        self.call(
            Loan::default(),
            |MigrateExports(run), store, _| answered(run.call(store, arguments)),
            abi::Column::checked,
        )
    }
}
