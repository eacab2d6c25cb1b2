//! What a plugin promises about its state, tried on a sample. The output need not show a breach: only
//! a restart, a late record or a rollback might.

use super::watched::{Address, Sample};
use serde_json::Value;
use wasmill_engine::*;
use wasmill_formats::{Datum, excerpt};

/// Sums of floats depend on their order.
const FLOAT_TOLERANCE: f64 = 1e-9;

/// How much of two results is shown before they differ.
const CONTEXT_BYTES: usize = 24;

type Audit = Result<(), String>;

/// Only for the checks that apply to some step.
pub fn verdicts(samples: &[Sample]) -> Vec<(&'static str, Option<String>)> {
    type Check = (&'static str, fn(&Sample) -> bool, fn(&Sample) -> Audit);
    let checks: [Check; 4] = [
        ("state codec", |it| !it.rows.is_empty(), codec),
        (
            "merge",
            |it| it.rows.values().any(|rows| rows.len() > 1) && it.program.manifest().merges,
            merge,
        ),
        (
            "order",
            |it| it.rows.values().any(|rows| rows.len() > 1) && it.program.declared().is_unordered,
            order,
        ),
        (
            "migration",
            |it| !it.values.is_empty() && !it.program.manifest().migrates_to.is_empty(),
            migration,
        ),
    ];
    let verdict = |(name, applies, check): Check| {
        let mut samples = samples.iter().filter(|it| applies(it)).peekable();
        samples.peek()?;
        Some((
            name,
            samples.find_map(|it| Some(format!("step `{}`: {}", it.step, check(it).err()?))),
        ))
    };
    checks.into_iter().filter_map(verdict).collect()
}

fn shown(bytes: &[u8]) -> String {
    printable(&excerpt(&String::from_utf8_lossy(bytes)))
}

/// Runs plans on two accumulators of one key, with `state` of their own.
struct Folder<'a> {
    logic: Logic,
    state: State,
    access: Access,
    key: &'a [u8],
}

impl<'a> Folder<'a> {
    fn new(program: &dyn Program, key: &'a [u8]) -> Folder<'a> {
        let access = Access::new(program.manifest().state_version);
        Folder { logic: program.instantiate(false), state: State::detached(), access, key }
    }

    /// Gives the first accumulator's result, and its stored form.
    fn run(
        &mut self,
        rows: &Batch,
        stored: Option<&[u8]>,
        steps: impl IntoIterator<Item = [u32; 3]>,
    ) -> Result<[Vec<u8>; 2], String> {
        let Logic::Aggregate(logic) = &mut self.logic else { return Ok(Default::default()) };
        let plan = Plan {
            keys: [Some(Datum::raw(self.key)); 2].into_iter().collect(),
            accumulators: [stored.map(Datum::raw), None].into_iter().collect(),
            steps: steps.into_iter().chain([[Plan::RESULT, 0, 0], [Plan::KEEP, 0, 0]]).collect(),
            ..Plan::default()
        };
        let reply =
            logic.run(rows, &plan, Cells { state: &mut self.state, access: &mut self.access });
        let Reply { results, kept } =
            reply.map_err(|failure| format!("for key `{}`: {failure}", shown(self.key)))?;
        let only = |column: Column| {
            (column.len() == 1).then(|| Some(column.get(0)?.bytes.to_vec())).flatten()
        };
        Ok([results, kept].map(|column| only(column).unwrap_or_default()))
    }
}

fn folds(slot: u32, rows: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = [u32; 3]> {
    rows.map(move |row| [Plan::FOLD, slot, row as u32])
}

fn codec(sample: &Sample) -> Audit {
    for (key, rows) in &sample.rows {
        let folder = || Folder::new(&*sample.program, key);
        let [whole, _] = folder().run(rows, None, folds(0, 0..rows.len()))?;
        let (mut folder, mut stored) = (folder(), None);
        for row in 0..rows.len() {
            let [_, kept] = folder.run(rows, stored.as_deref(), folds(0, row..row + 1))?;
            stored = Some(kept);
        }
        let [reloaded, _] = folder.run(rows, stored.as_deref(), [])?;
        if reloaded != whole {
            return Err(format!(
                "key `{}` gives {} in memory, but {} if its accumulator is stored after each record. It is stored as {}",
                shown(key),
                shown(&whole),
                shown(&reloaded),
                shown(&stored.unwrap_or_default())
            ));
        }
    }
    Ok(())
}

fn merge(sample: &Sample) -> Audit {
    for (key, rows) in sample.rows.iter().filter(|(_, rows)| rows.len() > 1) {
        let (folder, count) = (|| Folder::new(&*sample.program, key), rows.len());
        let [whole, _] = folder().run(rows, None, folds(0, 0..count))?;
        for cut in [1, count / 2, count - 1] {
            let steps = folds(0, 0..cut).chain(folds(1, cut..count)).chain([[Plan::MERGE, 0, 1]]);
            let [merged, _] = folder().run(rows, None, steps)?;
            if !is_same_result(sample, &whole, &merged) {
                return Err(format!(
                    "folding {count} records of key `{}` gives {}, but merging the first {cut} with the rest gives {}",
                    shown(key),
                    shown(&whole),
                    shown(&merged)
                ));
            }
        }
    }
    Ok(())
}

fn order(sample: &Sample) -> Audit {
    for (key, rows) in &sample.rows {
        let (folder, count) = (|| Folder::new(&*sample.program, key), rows.len());
        let [forwards, _] = folder().run(rows, None, folds(0, 0..count))?;
        let [backwards, _] = folder().run(rows, None, folds(0, 0..count).rev())?;
        if !is_same_result(sample, &forwards, &backwards) {
            let alike = forwards.iter().zip(&backwards).take_while(|(a, b)| a == b).count();
            let from_difference = |result: &[u8]| match alike.checked_sub(CONTEXT_BYTES) {
                Some(start @ 1..) => format!("…{}", shown(&result[start..])),
                _ => shown(result),
            };
            return Err(format!(
                "it is declared unordered, but {count} records of key `{}` give {}, and backwards {}; take the declaration away",
                shown(key),
                from_difference(&forwards),
                from_difference(&backwards)
            ));
        }
    }
    Ok(())
}

/// Unordered logic is merged wherever batches are cut, so any difference would make a replay differ.
fn is_same_result(sample: &Sample, a: &[u8], b: &[u8]) -> bool {
    let parsed = serde_json::from_slice(a).ok().zip(serde_json::from_slice(b).ok());
    let is_exact = sample.program.declared().is_unordered;
    a == b || parsed.is_some_and(|(a, b)| if is_exact { a == b } else { are_close(&a, &b) })
}

fn are_close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_close(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| are_close(a, b)))
        }
        _ => match a.as_f64().zip(b.as_f64()).filter(|_| a.is_f64() || b.is_f64()) {
            Some((a, b)) => (a - b).abs() <= FLOAT_TOLERANCE * a.abs().max(b.abs()).max(1.0),
            None => a == b,
        },
    }
}

fn migrate(
    migrator: &mut dyn Migrate,
    (cell, key, window): &Address,
    value: &[u8],
    [source, target]: [u32; 2],
) -> Result<Vec<u8>, String> {
    let [keys, values] = [key, value].map(|bytes| [Some(Datum::raw(bytes))].into_iter().collect());
    let stale =
        Stale { cell: cell.clone(), keys, windows: window.iter().copied().collect(), values };
    let migrated = migrator.run(&stale, source, target).and_then(|column| {
        let only = (column.len() == 1).then(|| column.get(0)).flatten();
        only.map(|it| it.bytes.to_vec())
            .ok_or_else(|| Failure::malformed("it does not have one value"))
    });
    migrated.map_err(|failure| {
        format!("{} does not go from state version {source} to {target}: {failure}", shown(value))
    })
}

/// The way down may lose something. But what is left must come back from going up and down again.
fn migration(sample: &Sample) -> Audit {
    let (manifest, Some(mut migrator)) = (sample.program.manifest(), sample.program.migrator())
    else {
        return Ok(());
    };
    for &old in &manifest.migrates_to {
        for (address, value) in &sample.values {
            let down = migrate(&mut *migrator, address, value, [manifest.state_version, old])?;
            if manifest.migrates_from.contains(&old) {
                there_and_back(&*sample.program, &mut *migrator, address, &down, old)?;
            }
        }
    }
    Ok(())
}

fn there_and_back(
    program: &dyn Program,
    migrator: &mut dyn Migrate,
    address: &Address,
    value: &[u8],
    old: u32,
) -> Audit {
    let own = program.manifest().state_version;
    let up = migrate(migrator, address, value, [old, own])?;
    reads(program, address, &up)?;
    if !program.manifest().migrates_to.contains(&old) {
        return Ok(());
    }
    // A compact value comes back as JSON, which cannot be compared with it.
    let down = migrate(migrator, address, &up, [own, old])?;
    match serde_json::from_slice(value).ok().zip(serde_json::from_slice(&down).ok()) {
        Some((before, after)) if !are_close(&before, &after) => Err(format!(
            "{} in state version {old} goes up to {}, and comes back as {}",
            shown(value),
            shown(&up),
            shown(&down)
        )),
        _ => Ok(()),
    }
}

/// Only an accumulator can be read without a record that asks for it.
fn reads(program: &dyn Program, (cell, key, _): &Address, value: &[u8]) -> Audit {
    match cell {
        None => Folder::new(program, key).run(&Batch::default(), Some(value), []).map(drop),
        Some(_) => Ok(()),
    }
}

pub fn takeover(old: &Sample, new: &dyn Program) -> Audit {
    let [before, own] = [&*old.program, new].map(|it| it.manifest().state_version);
    if before == own {
        return old.values.iter().try_for_each(|(address, value)| reads(new, address, value));
    }
    let migrator = new.migrator().filter(|_| new.manifest().migrates(before, own));
    let mut migrator =
        migrator.ok_or(format!("it has no migration from state version {before} to {own}"))?;
    old.values.iter().try_for_each(|(address, value)| {
        there_and_back(new, &mut *migrator, address, value, before)
    })
}
