//! Reads a step's committed results, outside any task.

use super::aggregate::{add_slot, call};
use crate::state::stored::{self, ACCUMULATOR, Accumulator};
use crate::{Batch, Cells, Committed, Failure, Logic, Plan, Running, State};
use wasmill_formats::{Datum, Format, Kind};

#[derive(Debug, Clone, Copy)]
pub enum Selection<'a> {
    Key(&'a [u8]),
    /// In key order.
    Page {
        after: Option<&'a [u8]>,
        limit: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredRow {
    pub key: Vec<u8>,
    pub key_kind: Kind,
    /// Checked JSON.
    pub value: Vec<u8>,
}

pub fn look_up(
    committed: &dyn Committed,
    selection: Selection,
    running: &mut Running,
) -> Result<Vec<StoredRow>, Failure> {
    let Logic::Aggregate(logic) = &mut running.logic else {
        return Ok(Vec::new());
    };
    let entries = match selection {
        Selection::Key(key) => {
            let key = [&[ACCUMULATOR], key].concat();
            Vec::from_iter(committed.get(&key)?.map(|value| (key, value)))
        }
        Selection::Page { after, limit } => {
            let start = after.map_or(vec![ACCUMULATOR], |key| [&[ACCUMULATOR], key, &[0]].concat());
            committed.scan(&start, &stored::end_of(&[ACCUMULATOR]), limit)?
        }
    };
    // One at a time: a page of large accumulators could break a limit that none breaks alone.
    let row = |(key, value): &(Vec<u8>, Vec<u8>)| {
        let (key, key_kind) = (&key[1..], Accumulator::read(value)?.key_kind);
        let mut plan = Plan::default();
        add_slot(&mut plan, Datum { kind: key_kind, bytes: key }, Some(value))?;
        plan.push(Plan::RESULT, 0, 0);
        let cells = Cells { state: &mut State::default(), state_version: running.state_version };
        let reply = call(logic.as_mut(), &Batch::default(), &plan, cells)?;
        let result = reply.results.get(0).unwrap_or(Datum::json("null"));
        let value = Format::Json.encode(result)?.into_owned();
        Ok(StoredRow { key: key.to_vec(), key_kind, value })
    };
    entries.iter().map(row).collect()
}
