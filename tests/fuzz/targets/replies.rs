#![no_main]

use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};
use std::sync::{Arc, Mutex};
use wasmill_engine::*;
use wasmill_pipeline::Op;

/// A guest that answers with whatever the input has next.
#[derive(Clone)]
struct Guest(Op, Manifest, Arc<Mutex<Vec<u8>>>);

impl Guest {
    fn next<T: for<'a> Arbitrary<'a> + Default>(&self) -> T {
        let mut bytes = self.2.lock().unwrap();
        let mut rest = Unstructured::new(&bytes);
        let value = rest.arbitrary().unwrap_or_default();
        *bytes = rest.take_rest().to_vec();
        value
    }

    fn column(&self) -> Result<Column, Failure> {
        let (data, rows): (Vec<u8>, Vec<(u8, u8)>) = self.next();
        let (ends, kinds) = rows.into_iter().map(|(end, kind)| (u32::from(end), kind % 6)).unzip();
        Column::from_parts(data, ends, kinds).map_err(Failure::malformed)
    }

    fn emitted(&self) -> Result<Emitted, Failure> {
        let (times, origins, branches): (_, Vec<u8>, _) = self.next();
        let origins = origins.into_iter().map(u32::from).collect();
        let emitted = Emitted {
            keys: self.column()?,
            values: self.column()?,
            headers: self.column()?,
            times,
            origins,
            branches,
        };
        self.next::<Option<u32>>()
            .map_or(Ok(emitted), |row| Err(Failure::at(row as usize, "told to")))
    }

    fn use_state(&self, mut cells: Cells) -> Result<(), Failure> {
        for (name, key, at) in self.next::<Vec<(String, Vec<u8>, i64)>>() {
            cells.put(&name, &key, &key)?;
            cells.scan(&name, &key[key.len() / 2..], Some(&key), at as u32)?;
            cells.set_timer(Domain::Event, at, &key)?;
        }
        Ok(())
    }
}

impl Program for Guest {
    fn manifest(&self) -> &Manifest {
        &self.1
    }

    fn instantiate(&self, _: bool) -> Logic {
        let guest = Box::new(self.clone());
        match self.0 {
            Op::Transform => Logic::Transform(guest),
            Op::Aggregate => Logic::Aggregate(guest),
            Op::Join | Op::Lookup => Logic::Join(guest),
            Op::Process => Logic::Process(guest),
        }
    }
}

impl Transform for Guest {
    fn run(&mut self, _: &Batch, _: &Tables) -> Result<Emitted, Failure> {
        self.emitted()
    }
}

impl Aggregate for Guest {
    fn run(&mut self, _: &Batch, _: &Plan, _: Cells) -> Result<Reply, Failure> {
        Ok(Reply { results: self.column()?, kept: self.column()? })
    }
}

impl Join for Guest {
    fn run(&mut self, _: &Pairing, _: Cells) -> Result<Column, Failure> {
        self.column()
    }
}

impl Process for Guest {
    fn run(&mut self, _: &Batch, _: Times, cells: Cells) -> Result<(Emitted, usize), Failure> {
        self.use_state(cells)?;
        Ok((self.emitted()?, self.next::<u8>().into()))
    }

    fn fire(
        &mut self,
        _: &Batch,
        _: Domain,
        _: i64,
        _: Times,
        cells: Cells,
    ) -> Result<Emitted, Failure> {
        self.use_state(cells)?;
        self.emitted()
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let pipeline = wasmill_fuzz::pipeline(input.0);
    let manifest = Manifest {
        state_version: 1,
        merges: true,
        subtracts: true,
        migrates_from: Vec::new(),
        migrates_to: Vec::new(),
        layout: None,
    };
    let guest = Guest(pipeline.steps[0].op(), manifest, Arc::new(input.1.to_vec().into()));
    wasmill_fuzz::run(pipeline, &guest, Arc::default(), &[]);
});
