use super::Context;
use crate::task::Emitter;
use crate::{Batch, Emitted, Failure, Row};
use wasmill_pipeline::{EdgeKind, Op, Step};

pub(super) fn apply(cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
    let emitted = cx.running.transform(rows, cx.state)?;
    deliver(cx, rows, &emitted).map(|()| rows.len())
}

/// Checks what a transform or process emitted, and passes it on.
pub(super) fn deliver(cx: &mut Context, rows: &Batch, emitted: &Emitted) -> Result<(), Failure> {
    let (step, out, pace) = (cx.step, &mut cx.out, &mut cx.pace);
    emitted.check_shape(rows.len(), step.outputs.len())?;
    let mut next = 0;
    for (index, origin) in rows.rows().enumerate() {
        let origin = Row {
            input: 0,
            window: origin.window.filter(|_| step.gives.window.is_some()),
            ..origin
        };
        let count =
            (emitted.origins[next..].iter()).take_while(|&&of| of as usize == index).count();
        let own = next..next + count;
        next += count;
        if cx.node.keeps_time {
            pace.catch_up(origin.cause);
            if step.op == Op::Process
                && (origin.value.is_some() || !step.takes[0].has_untimed_deletes)
            {
                pace.observe(origin.time);
            }
            for &time in &emitted.times[own.clone()] {
                check_retiming(step, origin, time, out)
                    .map_err(|message| Failure::at(index, message))?;
                if step.retimes {
                    pace.stamp(time);
                }
            }
        }
        (own.clone())
            .try_for_each(|i| out.push(emitted.branches[i], emitted.row(i, origin, step.rekeys)?))
            .and_then(|()| retract_elsewhere(step, origin, &emitted.branches[own], out))
            .map_err(|failure| failure.or_at(index))?;
    }
    Ok(())
}

/// A changed timestamp must not make this record late in a later step, nor all the others.
fn check_retiming(step: &Step, origin: Row, time: i64, out: &Emitter) -> Result<(), String> {
    if time < origin.time && !step.retimes {
        return Err(
            "the plugin set an earlier timestamp; if it should, add `retimes = true` to the \
                    step, so that later steps' clocks go by the new ones"
                .into(),
        );
    }
    let allowed = out.blueprint.pipeline.sources.iter().map(|source| source.max_future.as_millis());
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

/// A table's row that a branch no longer gets must be deleted there.
fn retract_elsewhere(
    step: &Step,
    origin: Row,
    sent: &[u8],
    out: &mut Emitter,
) -> Result<(), Failure> {
    if step.op != Op::Transform || step.gives.kind != EdgeKind::Table || origin.key.is_none() {
        return Ok(());
    }
    (0..=step.outputs.len() as u8)
        .filter(|branch| !sent.contains(branch))
        .try_for_each(|branch| out.push(branch, Row { value: None, ..origin }))
}
