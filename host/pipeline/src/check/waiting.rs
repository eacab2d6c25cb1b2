//! What a step must do for the steps after it: say how long results wait, and keep no update back
//! from a lookup.

use super::Checked;
use super::graph::{Graph, input_span, process_order};
use crate::{
    Aggregation, Diagnostic, Emit, JoinKind, JoinType, Op, Operation, Pipeline, Producer, Step,
};

pub(super) fn check(graph: &Graph, pipeline: &mut Pipeline) -> Checked<()> {
    let count = pipeline.steps.len();
    // By step: one at or after it whose results wait for a close, and whether it feeds a lookup's table.
    let mut waiter: Vec<Option<usize>> = vec![None; count];
    let mut is_looked_up = vec![false; count];
    for (index, step) in pipeline.steps.iter().enumerate().rev() {
        if step.waits_for_close() {
            waiter[index] = Some(index);
        }
        for (side, input) in step.inputs.iter().enumerate() {
            if let Producer::Step(before) = input.producer {
                waiter[before] = waiter[before].or(waiter[index]);
                is_looked_up[before] |= is_looked_up[index] || (side == 1 && step.is_table_join());
            }
        }
    }
    for (index, (step, (_, table))) in pipeline.steps.iter().zip(&graph.steps).enumerate() {
        let Some(window) = table.window.as_ref().filter(|it| it.get_ref().grace.is_none()) else {
            continue;
        };
        let reason = match waiter[index] {
            _ if joins_streams(step) => {
                "a record waits for its partner until the window closes".into()
            }
            _ if step.op() != Op::Aggregate => continue,
            Some(own) if own == index => "its result comes once, when it closes".into(),
            Some(later) => format!("step `{}` waits for it to close", pipeline.steps[later].name),
            None => continue,
        };
        return Err(Diagnostic::at(window.span(), format!("this window needs a `grace`, since {reason}"))
            .help(
                "add how long to wait for records that come out of order, such as grace = \"30s\". \
                 Results come that much later, and a record that comes later still is a dead letter. \
                 \"0s\" is right for input that is in time order within each partition",
            ));
    }
    refuse_partial_preloads(graph, pipeline, &is_looked_up)?;
    refuse_ordered(graph, &is_looked_up)?;
    // A lookup needs each of a table's versions, and needs it before the stream goes on.
    for (step, is_looked_up) in pipeline.steps.iter_mut().zip(is_looked_up) {
        if let Operation::Aggregate(Aggregation { emit: emit @ Emit::Commit, .. }) =
            &mut step.operation
            && is_looked_up
        {
            *emit = Emit::Update;
        }
    }
    Ok(())
}

/// Its last records wait for later ones, for any length of time, and a stream would meet the table without them.
fn refuse_ordered(graph: &Graph, is_looked_up: &[bool]) -> Checked<()> {
    for ((_, table), &is_looked_up) in graph.steps.iter().zip(is_looked_up) {
        if let Some(ordered) = process_order(table).filter(|_| is_looked_up) {
            return Err(Diagnostic::at(
                ordered.span(),
                "a stream is looked up in a table that this step feeds, and would miss the records that wait here",
            )
            .help("remove `ordered` and `grace`. A process that gives the join its table takes its input in time order anyway"));
        }
    }
    Ok(())
}

/// A lookup takes all of a preloaded table as a dump, which would undo the other input's history.
fn refuse_partial_preloads(
    graph: &Graph,
    pipeline: &Pipeline,
    is_looked_up: &[bool],
) -> Checked<()> {
    for (index, (step, (_, table))) in pipeline.steps.iter().zip(&graph.steps).enumerate() {
        let with = |is_preloaded: bool| {
            step.inputs.iter().find(|input| pipeline.edge(input).is_preloaded == is_preloaded)
        };
        if let Some((dump, other)) = with(true).zip(with(false))
            && is_looked_up[index]
            && !step.is_table_join()
        {
            return Err(Diagnostic::at(
                input_span(table),
                format!(
                    "a stream is looked up in this table, and `{}` has `preload` but `{}` has not",
                    dump.name, other.name
                ),
            )
            .help("give both sources `preload`, or look the stream up in each of them in turn"));
        }
    }
    Ok(())
}

fn joins_streams(step: &Step) -> bool {
    step.join().is_some_and(|join| join.kind() == JoinKind::Streams)
}

impl Step {
    pub(crate) fn waits_for_close(&self) -> bool {
        self.emit() == Emit::Close
            || (joins_streams(self)
                && self.join().is_some_and(|join| join.keeps != JoinType::Inner))
    }
}
