//! Joins each record to a service's answer. Records wait in the node's store, in their order, while
//! `task::calls` asks for them. So a commit never waits for the service, and nothing before the node runs twice.

use super::{Context, Operator, transform};
use crate::{Batch, Emitted, Failure, Pairing, Row, StoreError};
use wasmill_formats::{Datum, excerpt};
use wasmill_pipeline::{Answer, JoinType};
use wasmill_state::Queue;

pub(super) struct ServiceLookup;

fn settings<'a>(cx: &Context<'a>) -> Result<&'a wasmill_pipeline::ServiceLookup, StoreError> {
    cx.step.operation.service_lookup().ok_or(StoreError::Bug("the step is no lookup"))
}

impl Operator for ServiceLookup {
    /// A row is due at the time that its input's clock had, so later steps see the clock move as if it had not waited.
    fn hold(&self, cx: &mut Context, row: Row) -> Result<(), Failure> {
        // Here a record that makes no request can still be named by its offset.
        if let Some(value) = row.value.filter(|_| cx.step.awaits_service()) {
            settings(cx)?.form.request(row.key, value)?;
        }
        cx.stream_time.catch_up(row.cause);
        let input_time = cx.stream_time.input_time();
        let sorter = &mut cx.stream_time.time.sorter;
        sorter.hold(cx.state, row, input_time.max(sorter.until))?;
        cx.stream_time.first_held = cx.state.next_due(Queue::Held);
        Ok(())
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        let (pairing, origins) = pair(cx, rows)?;
        let values = cx.running.join(&pairing, cx.state).map_err(|mut failure| {
            if let Failure::Record { row, .. } = &mut failure {
                *row = row.and_then(|pair| origins.get(pair as usize).copied());
            }
            failure
        })?;
        let (mut emitted, mut pairs) = (Emitted::default(), origins.iter().enumerate().peekable());
        for (row, origin) in rows.rows().zip(0..) {
            let pair = pairs.next_if(|&(_, &of)| of == origin);
            let value = pair.and_then(|(pair, _)| values.get(pair));
            if value.is_some() || row.value.is_none() {
                emitted.values.push(value);
                emitted.keys.push_same();
                emitted.headers.push_same();
                emitted.times.push(row.time);
                emitted.origins.push(origin);
                emitted.branches.push(0);
            }
        }
        transform::deliver(cx, rows, &emitted).map(|()| rows.len())
    }
}

/// A record that has waited has no offset to go by.
fn naming(row: Row, reason: &str) -> String {
    let key = row.key.map(|key| excerpt(&String::from_utf8_lossy(key.bytes)).to_string());
    key.map_or(reason.into(), |key| format!("for the key `{key}`, {reason}"))
}

/// Also returns the row of each pair. A tombstone has none, and passes.
fn pair(cx: &mut Context, rows: &Batch) -> Result<(Pairing, Vec<u32>), Failure> {
    let (mut pairing, mut origins, keeps) = (Pairing::default(), Vec::new(), settings(cx)?.keeps);
    for (index, row) in rows.rows().enumerate().filter(|(_, row)| row.value.is_some()) {
        let answer = match cx.step.awaits_service() {
            true => cx.answers.get(row.cause as usize),
            false => Some(&Answer::NotFound),
        };
        let found = match answer.ok_or(StoreError::Bug("a row has gone on without its answer"))? {
            Answer::Found(json) => Some(Datum::json(json)),
            Answer::NotFound => None,
            Answer::Rejected(reason) => return Err(Failure::at(index, naming(row, reason))),
        };
        cx.out.tally.missed += u64::from(found.is_none());
        if found.is_none() && keeps == JoinType::Inner {
            continue;
        }
        let answer = found.map(|json| Row { value: Some(json), headers: &[], ..row });
        pairing.pairs.push([(0, Some(row)), (1, answer)].map(|(input, row)| {
            let side = &mut pairing.sides[usize::from(input)];
            row.map_or(Pairing::ABSENT, |row| {
                side.push(Row { input, ..row });
                side.len() as u32 - 1
            })
        }));
        origins.push(index as u32);
    }
    Ok((pairing, origins))
}
