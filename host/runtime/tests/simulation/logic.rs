//! A counting "plugin" whose component is one byte: its state version. Each of the two versions
//! fails on the other's layout, and the second migrates both ways. The first also fails on the key
//! `poison`. As a process step, it lets each key through once.

use std::sync::Arc;
use wasmill_engine::*;
use wasmill_pipeline::Op;

pub struct Counters;

#[derive(Clone)]
struct Counter(Manifest);

fn decode(version: u32, stored: &[u8]) -> Result<u64, Failure> {
    let count = match version {
        1 => serde_json::from_slice(stored),
        _ => serde_json::from_slice(stored).map(|[count]: [u64; 1]| count),
    };
    Ok(count.map_err(|error| error.to_string())?)
}

fn encode(version: u32, count: u64, column: &mut Column) -> Result<(), String> {
    if version == 1 { column.push_json(&count) } else { column.push_json(&[count]) }
}

impl Loader for Counters {
    fn load(&self, component: &[u8], setup: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        let others = if component == [2] { vec![1] } else { Vec::new() };
        let manifest = Manifest {
            state_version: component[0].into(),
            merges: false,
            subtracts: false,
            migrates_from: others.clone(),
            migrates_to: others,
            layout: None,
        };
        Ok(match setup.op {
            Op::Process => Arc::new(Once(manifest)),
            _ => Arc::new(Counter(manifest)),
        })
    }
}

impl Program for Counter {
    fn manifest(&self) -> &Manifest {
        &self.0
    }

    fn instantiate(&self, _: bool) -> Logic {
        Logic::Aggregate(Box::new(self.clone()))
    }

    fn migrator(&self) -> Option<Box<dyn Migrate>> {
        Some(Box::new(self.clone()))
    }
}

impl Aggregate for Counter {
    fn run(&mut self, batch: &Batch, plan: &Plan, _: Cells) -> Result<Reply, Failure> {
        let (version, mut reply) = (self.0.state_version, Reply::default());
        let is_poison = |row| batch.keys.get(row).is_some_and(|key| key.bytes == b"poison");
        if version == 1 && (0..batch.len()).any(is_poison) {
            return Err("poisoned".to_owned().into());
        }
        let stored = (0..plan.accumulators.len()).map(|slot| plan.accumulators.get(slot));
        let mut counts = stored
            .map(|stored| stored.map_or(Ok(0), |it| decode(version, it.bytes)))
            .collect::<Result<Vec<_>, _>>()?;
        for &[operation, slot, _] in &plan.steps {
            let count = &mut counts[slot as usize];
            match operation {
                Plan::FOLD => *count += 1,
                Plan::RESULT => reply.results.push_json(count)?,
                _ => encode(version, *count, &mut reply.kept)?,
            }
        }
        Ok(reply)
    }
}

impl Migrate for Counter {
    fn run(&mut self, stale: &Stale, source: u32, target: u32) -> Result<Column, Failure> {
        let mut migrated = Column::default();
        for row in 0..stale.values.len() {
            encode(target, decode(source, stale.values.get(row).unwrap().bytes)?, &mut migrated)?;
        }
        Ok(migrated)
    }
}

#[derive(Clone)]
struct Once(Manifest);

impl Program for Once {
    fn manifest(&self) -> &Manifest {
        &self.0
    }

    fn instantiate(&self, _: bool) -> Logic {
        Logic::Process(Box::new(self.clone()))
    }

    fn migrator(&self) -> Option<Box<dyn Migrate>> {
        None
    }
}

impl Process for Once {
    fn run(
        &mut self,
        rows: &Batch,
        _: Times,
        mut cells: Cells,
    ) -> Result<(Emitted, usize), Failure> {
        let mut out = Emitted::default();
        for row in 0..rows.len() {
            let key = rows.keys.get(row).unwrap().bytes;
            if cells.get("seen", key)?.is_none() {
                cells.put("seen", key, b"1")?;
                [&mut out.keys, &mut out.values, &mut out.headers]
                    .into_iter()
                    .for_each(Column::push_same);
                out.times.push(rows.times[row]);
                out.origins.push(row as u32);
                out.branches.push(0);
            }
        }
        Ok((out, rows.len()))
    }

    fn fire(
        &mut self,
        _: &Batch,
        _: Domain,
        _: i64,
        _: Times,
        _: Cells,
    ) -> Result<Emitted, Failure> {
        unreachable!("it sets no timer")
    }
}
