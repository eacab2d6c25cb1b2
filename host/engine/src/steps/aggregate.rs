//! The unwindowed aggregate. The host plans from keys alone, and the logic runs the whole plan in
//! one call, decoding and encoding each accumulator once.

use crate::state::stored::{self, ACCUMULATOR, Accumulator};
use crate::task::Emitter;
use crate::{Aggregate, Batch, Cells, Failure, Plan, Reply, Row, StoreError};
use hashbrown::{HashMap, hash_map::Entry};
use wasmill_formats::{Datum, Key};
use wasmill_pipeline::{Emit, Step};

/// Gives each row the key that the step groups by, and drops those that no group takes.
pub(crate) fn regroup(step: &Step, rows: &Batch, out: &mut Emitter) -> Result<(), Failure> {
    for (index, row) in rows.rows().enumerate() {
        regroup_row(step, row, out).map_err(|failure| failure.or_at(index))?;
    }
    Ok(())
}

fn regroup_row(step: &Step, row: Row, out: &mut Emitter) -> Result<(), Failure> {
    let extracted;
    let key = match (&step.group_by, row.value) {
        (_, None) => None,
        (None, Some(_)) => row.key,
        (Some(path), Some(value)) => {
            extracted = path.extract(value.as_str()?)?;
            extracted.as_ref().map(Key::datum)
        }
    };
    if key.is_none() {
        out.tally.dropped += 1;
        return Ok(());
    }
    out.push(0, Row { key, ..row })
}

/// What the host knows of a slot beside its accumulator.
struct Slot {
    newest_time: i64,
    last_row: usize,
}

/// Folds the rows in. With `emit = "commit"` their keys go to `owed`, to be [`release`]d.
pub(crate) fn fold(
    step: &Step,
    logic: &mut dyn Aggregate,
    rows: &Batch,
    cells: Cells,
    owed: &mut Batch,
    out: &mut Emitter,
) -> Result<(), Failure> {
    let Cells { state, state_version } = cells;
    let mut plan = Plan::default();
    let mut slots: Vec<Slot> = Vec::new();
    let mut slot_of = HashMap::with_capacity(rows.len());
    let mut updates = Vec::new();
    let mut buffer = Vec::new();
    for index in 0..rows.len() {
        let (Some(key), Some(_)) = (rows.keys.get(index), rows.values.get(index)) else {
            out.tally.dropped += 1;
            continue;
        };
        let number = match slot_of.entry(key.bytes) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let value = state.get(stored::key_in(&mut buffer, ACCUMULATOR, key.bytes))?;
                let newest_time = add_slot(&mut plan, key, value)?;
                slots.push(Slot { newest_time, last_row: index });
                *new.insert(slots.len() - 1)
            }
        };
        let slot = &mut slots[number];
        slot.newest_time = slot.newest_time.max(rows.times[index]);
        slot.last_row = index;
        plan.push(Plan::FOLD, number, index);
        if step.emit == Emit::Update {
            plan.push(Plan::RESULT, number, 0);
            updates.push((index, slot.newest_time));
        }
    }
    (0..slots.len()).for_each(|number| plan.push(Plan::KEEP, number, 0));
    let reply = call(logic, rows, &plan, Cells { state, state_version })?;

    for (number, (index, time)) in updates.into_iter().enumerate() {
        let value = reply.results.get(number);
        let row = Row { value, time, window: None, input: 0, ..rows.row(index) };
        out.push(0, row).map_err(|failure| failure.or_at(index))?;
    }
    for (number, slot) in slots.iter().enumerate() {
        let (Some(key), Some(kept)) = (rows.keys.get(slot.last_row), reply.kept.get(number)) else {
            return Err(Failure::malformed("it keeps a null accumulator"));
        };
        let accumulator =
            Accumulator { key_kind: key.kind, time: slot.newest_time, bytes: kept.bytes };
        accumulator.write(
            state,
            stored::key_in(&mut buffer, ACCUMULATOR, key.bytes),
            state_version,
        )?;
    }
    if step.emit == Emit::Commit {
        slots.sort_unstable_by_key(|slot| slot.last_row);
        for Row { key, headers, .. } in slots.iter().map(|slot| rows.row(slot.last_row)) {
            owed.push(Row { key, headers, ..Row::default() });
        }
    }
    Ok(())
}

/// Emits the current result for each row's key.
pub(crate) fn release(
    logic: &mut dyn Aggregate,
    owed: &Batch,
    cells: Cells,
    out: &mut Emitter,
) -> Result<(), Failure> {
    let mut plan = Plan::default();
    let mut times = Vec::new();
    let mut buffer = Vec::new();
    for (number, row) in owed.rows().enumerate() {
        let key = row.key.unwrap_or(Datum::raw(&[]));
        let value = cells.state.get(stored::key_in(&mut buffer, ACCUMULATOR, key.bytes))?;
        times.push(add_slot(&mut plan, key, value)?);
        plan.push(Plan::RESULT, number, 0);
    }
    let reply = call(logic, &Batch::default(), &plan, cells)?;
    for (index, (row, time)) in owed.rows().zip(times).enumerate() {
        let value = reply.results.get(index);
        out.push(0, Row { value, time, ..row }).map_err(|failure| failure.or_at(index))?;
    }
    Ok(())
}

/// Returns the newest event time that the accumulator has seen.
pub(super) fn add_slot(
    plan: &mut Plan,
    key: Datum,
    value: Option<&[u8]>,
) -> Result<i64, StoreError> {
    let stored = value.map(Accumulator::read).transpose()?;
    plan.keys.push(Some(key));
    plan.accumulators.push(stored.as_ref().map(|stored| Datum::raw(stored.bytes)));
    Ok(stored.map_or(0, |stored| stored.time))
}

pub(super) fn call(
    logic: &mut dyn Aggregate,
    rows: &Batch,
    plan: &Plan,
    cells: Cells,
) -> Result<Reply, Failure> {
    if plan.steps.is_empty() {
        return Ok(Reply::default());
    }
    let reply = logic.run(rows, plan, cells)?;
    let asked = |operation| plan.steps.iter().filter(|step| step[0] == operation).count();
    if reply.results.len() != asked(Plan::RESULT) || reply.kept.len() != asked(Plan::KEEP) {
        return Err(Failure::malformed("it has more or fewer rows than the plan asks for"));
    }
    Ok(reply)
}
