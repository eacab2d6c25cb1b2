//! A step that makes any number of records of each one.

use super::tables::writers::{Rekeying, Written};
use super::tables::{self, newest};
use super::{Context, Operator};
use crate::output::Emitter;
use crate::{Batch, Emitted, Failure, Row, State};
use std::ops::Range;
use wasmill_formats::Key;
use wasmill_pipeline::{EdgeKind, Op, Step};
use wasmill_state::Descriptor;

pub(super) struct Transform;

impl Operator for Transform {
    fn state(&self) -> Vec<Descriptor> {
        tables::STATE.to_vec()
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        let emitted = cx.running.transform(rows, cx.state)?;
        deliver(cx, rows, &emitted).map(|()| rows.len())
    }
}

/// Checks what a transform, a lookup or a process emitted, and passes it on.
pub(super) fn deliver(cx: &mut Context, rows: &Batch, emitted: &Emitted) -> Result<(), Failure> {
    let (step, out, stream_time) = (cx.step, &mut cx.out, &mut cx.stream_time);
    emitted.check_shape(rows.len(), step.outputs.len())?;
    let rekeying = cx.node.store.filter(|_| step.remembers_keys()).map(|store| Rekeying {
        input: step.takes[0],
        replaces: step.takes[0].kind == EdgeKind::Table,
        is_spread: out.topology.plan.store_partitions(store) > 1,
        partition: out.partition,
    });
    let mut next = 0;
    for (index, origin) in rows.rows().enumerate() {
        let origin = Row {
            input: 0,
            window: origin.window.filter(|_| step.gives.window.is_some()),
            writer: origin.writer.filter(|_| step.gives.kind == EdgeKind::Table && !step.rekeys()),
            ..origin
        };
        let count =
            (emitted.origins[next..].iter()).take_while(|&&of| of as usize == index).count();
        let own = next..next + count;
        next += count;
        if cx.node.keeps_time {
            stream_time.catch_up(origin.cause);
            if step.op() == Op::Process && !origin.is_untimed() {
                stream_time.observe(origin.time);
            }
            for &time in &emitted.times[own.clone()] {
                check_retiming(step, origin, time, out)
                    .map_err(|message| Failure::at(index, message))?;
                if step.retimes() {
                    stream_time.stamp(time);
                }
            }
        }
        if rekeying.is_some_and(|it| it.replaces) {
            let newest = &mut stream_time.time.newest[0];
            newest::note_delete(cx.state, newest, (step, cx.node), 0, origin)
                .map_err(|failure| failure.or_at(index))?;
        }
        let outcome = match rekeying {
            Some(rekeying) => replace_rows(step, rekeying, cx.state, out, origin, emitted, own),
            None => pass_on(step, out, origin, emitted, own),
        };
        outcome.map_err(|failure| failure.or_at(index))?;
    }
    Ok(())
}

#[inline(always)]
fn pass_on(
    step: &Step,
    out: &mut Emitter,
    origin: Row,
    emitted: &Emitted,
    own: Range<usize>,
) -> Result<(), Failure> {
    for index in own.clone() {
        let row = emitted.row(index, origin, step.rekeys())?;
        match row.key.filter(|_| step.rekeys()).map(|key| step.keying.spell(key)) {
            Some(key) => {
                out.push(emitted.branches[index], Row { key: Some(key.datum()), ..row })?
            }
            None => out.push(emitted.branches[index], row)?,
        }
    }
    passed_by(step, origin, &emitted.branches[own])
        .try_for_each(|branch| out.push(branch, Row { value: None, ..origin }))
}

/// In a table with new keys, what a record becomes replaces what its key's last record became.
fn replace_rows(
    step: &Step,
    rekeying: Rekeying,
    state: &mut State,
    out: &mut Emitter,
    origin: Row,
    emitted: &Emitted,
    own: Range<usize>,
) -> Result<(), Failure> {
    let given = own.clone().map(|index| emitted.row(index, origin, true));
    let given = given.collect::<Result<Vec<_>, _>>()?;
    let keys: Vec<_> = given.iter().map(|row| row.key.map(|key| step.keying.spell(key))).collect();
    let branches = &emitted.branches[own];
    let mut rows: Vec<_> = (branches.iter().zip(&given).zip(&keys))
        .map(|((&branch, &row), key)| (branch, Row { key: key.as_ref().map(Key::datum), ..row }))
        .collect();
    let written = origin.key.map(|key| Written::load(state, key.bytes)).transpose()?;
    // With no record of the key, the best guess is that its row has the same one.
    if written.as_ref().and_then(Written::time).is_none() {
        let tombstone = Row { value: None, ..origin };
        rows.extend(passed_by(step, origin, branches).map(|branch| (branch, tombstone)));
    }
    rekeying.send(state, out, origin.key.map(|key| key.bytes).zip(written.as_ref()), origin, &rows)
}

/// A changed timestamp must not make this record late in a later step, nor all the others.
fn check_retiming(step: &Step, origin: Row, time: i64, out: &Emitter) -> Result<(), String> {
    if time < origin.time && !step.retimes() {
        return Err(
            "the plugin set an earlier timestamp; if it should, add `retimes = true` to the \
                    step, so that later steps' clocks go by the new ones"
                .into(),
        );
    }
    let allowed = out.topology.pipeline.sources.iter().map(|source| source.max_future.as_millis());
    let ahead = time.saturating_sub(out.now);
    if time > origin.time && ahead > 0 && allowed.max() < Some(ahead as u128) {
        return Err(format!(
            "the plugin set the timestamp {time}, which is {} s ahead of the clock; \
            if it should, raise a source's `max_future`",
            ahead / 1000
        ));
    }
    Ok(())
}

/// The branches that a table's row no longer goes to, where it must be deleted.
fn passed_by<'a>(step: &Step, origin: Row, sent: &'a [u8]) -> impl Iterator<Item = u8> + use<'a> {
    let is_row =
        !step.op().is_stateful() && step.gives.kind == EdgeKind::Table && origin.key.is_some();
    let branches = if is_row { step.outputs.len() + 1 } else { 0 };
    (0..branches).map(|branch| branch as u8).filter(|branch| !sent.contains(branch))
}
