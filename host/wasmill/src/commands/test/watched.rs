//! Stands between a step and its plugin: it takes a sample of what passes, or drops each instance
//! after one call.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::*;
use wasmill_formats::Datum;
use wasmill_sandbox::Sandbox;

const SAMPLED_KEYS_MAX: usize = 256;
const ROWS_PER_KEY_MAX: usize = 64;

/// The cell, if it is not an accumulator; the key; the window.
pub type Address = (Option<String>, Vec<u8>, Option<[i64; 2]>);

#[derive(Clone)]
pub struct Sample {
    pub step: String,
    pub program: Arc<dyn Program>,
    /// The first rows that were folded for each key, in whichever windows.
    pub rows: BTreeMap<Vec<u8>, Batch>,
    /// The last value stored.
    pub values: BTreeMap<Address, Vec<u8>>,
}

impl Sample {
    fn store(&mut self, address: Address, value: &[u8]) {
        let of_its_cell = self.values.keys().filter(|(cell, ..)| *cell == address.0);
        if self.values.contains_key(&address) || of_its_cell.count() < SAMPLED_KEYS_MAX {
            self.values.insert(address, value.to_vec());
        }
    }

    fn note_plan(&mut self, rows: &Batch, plan: &Plan, reply: &Reply) {
        let mut kept = (0..reply.kept.len()).filter_map(|index| reply.kept.get(index));
        for &[operation, slot, row] in &plan.steps {
            let key = plan.keys.get(slot as usize).map_or(&[][..], |key: Datum| key.bytes);
            let address = (None, key.to_vec(), plan.windows.get(slot as usize).copied());
            if operation == Plan::KEEP {
                kept.next().inspect(|value| self.store(address, value.bytes));
            } else if operation == Plan::FOLD
                && (self.rows.len() < SAMPLED_KEYS_MAX || self.rows.contains_key(key))
            {
                let (known, row) =
                    (self.rows.entry(address.1).or_default(), rows.row(row as usize));
                if known.len() < ROWS_PER_KEY_MAX && known.rows().last() != Some(row) {
                    known.push(row);
                }
            }
        }
    }
}

pub struct Watcher {
    sandbox: Arc<Sandbox>,
    forgets: bool,
    samples: Mutex<Vec<Arc<Mutex<Sample>>>>,
}

impl Watcher {
    pub fn new(sandbox: &Arc<Sandbox>, forgets: bool) -> Arc<Watcher> {
        Arc::new(Watcher { sandbox: sandbox.clone(), forgets, samples: Mutex::default() })
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().iter().map(|sample| sample.lock().clone()).collect()
    }
}

impl Loader for Watcher {
    fn load(&self, component: &[u8], setup: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        let program = self.sandbox.load(component, setup)?;
        let (step, rows, values) = (setup.step.clone(), BTreeMap::new(), BTreeMap::new());
        let sample = Arc::new(Mutex::new(Sample { step, program: program.clone(), rows, values }));
        self.samples.lock().push(sample.clone());
        Ok(Arc::new(Watched { program, sample, forgets: self.forgets }))
    }
}

#[derive(Clone)]
struct Watched {
    program: Arc<dyn Program>,
    sample: Arc<Mutex<Sample>>,
    forgets: bool,
}

impl Program for Watched {
    fn manifest(&self) -> &Manifest {
        self.program.manifest()
    }

    /// Never unordered, so that its sample has each record in the plan of its own key.
    fn declared(&self) -> wasmill_engine::Declared {
        wasmill_engine::Declared { is_unordered: false, ..self.program.declared() }
    }

    fn instantiate(&self, _: bool) -> Logic {
        let instance =
            Box::new(Instance { logic: self.program.instantiate(!self.forgets), of: self.clone() });
        match instance.logic {
            Logic::Transform(_) => Logic::Transform(instance),
            Logic::Aggregate(_) => Logic::Aggregate(instance),
            Logic::Join(_) => Logic::Join(instance),
            Logic::Process(_) => Logic::Process(instance),
        }
    }
}

struct Instance {
    of: Watched,
    logic: Logic,
}

impl Instance {
    fn logic(&mut self) -> &mut Logic {
        if self.of.forgets {
            self.logic = self.of.program.instantiate(false);
        }
        &mut self.logic
    }

    fn with_cells<T>(
        &mut self,
        Cells { state, access }: Cells,
        call: impl FnOnce(&mut Logic, Cells) -> Option<Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let reply = call(self.logic(), Cells { state, access }).ok_or_else(other_op)??;
        let mut sample = self.of.sample.lock();
        let changes = state.changes().take(if self.of.forgets { 0 } else { 16 * SAMPLED_KEYS_MAX });
        for (cell, key, value) in changes.filter_map(wasmill_engine::cell_in) {
            sample.store((Some(cell.to_owned()), key.to_vec(), None), value);
        }
        Ok(reply)
    }
}

fn other_op() -> Failure {
    StoreError::Bug("the logic is for another op than its step").into()
}

macro_rules! as_op {
    ($logic:expr, $op:ident) => {
        if let Logic::$op(logic) = $logic { Some(logic) } else { None }
    };
}

impl Transform for Instance {
    fn run(&mut self, rows: &Batch, tables: &Tables) -> Result<Emitted, Failure> {
        as_op!(self.logic(), Transform).ok_or_else(other_op)?.run(rows, tables)
    }
}

impl Aggregate for Instance {
    fn run(&mut self, rows: &Batch, plan: &Plan, cells: Cells) -> Result<Reply, Failure> {
        let reply = self.with_cells(cells, |logic, cells| {
            Some(as_op!(logic, Aggregate)?.run(rows, plan, cells))
        })?;
        self.of.sample.lock().note_plan(rows, plan, &reply);
        Ok(reply)
    }
}

impl Join for Instance {
    fn run(&mut self, pairing: &Pairing, cells: Cells) -> Result<Column, Failure> {
        self.with_cells(cells, |logic, cells| Some(as_op!(logic, Join)?.run(pairing, cells)))
    }
}

impl Process for Instance {
    fn run(
        &mut self,
        rows: &Batch,
        times: Times,
        cells: Cells,
    ) -> Result<(Emitted, usize), Failure> {
        self.with_cells(cells, |logic, cells| Some(as_op!(logic, Process)?.run(rows, times, cells)))
    }

    fn fire(
        &mut self,
        timer: &Batch,
        domain: Domain,
        at: i64,
        times: Times,
        cells: Cells,
    ) -> Result<Emitted, Failure> {
        self.with_cells(cells, |logic, cells| {
            Some(as_op!(logic, Process)?.fire(timer, domain, at, times, cells))
        })
    }
}
