//! The kinds of a join's inputs choose the join, and with it which settings apply.

use super::graph::input_span;
use super::windows::Settings;
use super::{Checked, value_of};
use crate::file::StepTable;
use crate::{Diagnostic, Edge, EdgeKind, Join, JoinKind, JoinType, Matching, Operation, Windowing};
use wasmill_formats::Format;

pub(super) fn check(
    table: &StepTable,
    Settings { window, ttl, on_late }: Settings,
    takes: &mut [Edge; 2],
    gives: &mut Edge,
) -> Checked<Operation> {
    use EdgeKind::*;
    use JoinKind::*;
    if let Some(history) = &table.history {
        let [left, right] = takes;
        if (left.kind, right.kind, right.is_derived, right.window) != (Stream, Table, true, None) {
            return Err(Diagnostic::at(
                history.span(),
                "`history` here is for a lookup in a step's table",
            )
            .help("remove it, or move it to the table's source"));
        }
        right.history = Some(history.get_ref().millis());
    }
    let [left, right] = *takes;
    let at_inputs = |message: &str| Diagnostic::at(input_span(table), message);
    let kind = match (left.kind, right.kind) {
        (Stream, Stream) => Streams,
        (Stream, Table) => StreamTable,
        (Stream, Global) => StreamGlobal,
        (Table, Table) if table.on.is_some() => ForeignKey,
        (Table, Table) => Tables,
        (left, right) => {
            return Err(at_inputs(&format!(
                "there is no join of a {left} on the left with a {right} on the right"
            ))
            .help("put the stream on the left, or convert an input with `kind`"));
        }
    };
    let keeps = value_of(&table.join_type).unwrap_or(JoinType::Inner);
    let by_input_window = window.is_some_and(|window| matches!(window.shape, Windowing::Input(_)));
    let is_versioned = left.history.or(right.history).is_some();
    let rules = [
        (
            table.join_type.as_ref().map(|it| it.span()),
            "type = \"outer\"",
            keeps != JoinType::Outer || matches!(kind, Streams | Tables),
        ),
        (table.on.as_ref().map(|it| it.span()), "`on`", kind != Streams),
        (table.grace.as_ref().map(|it| it.span()), "`grace` outside `window`", kind == StreamTable),
        (
            table.ttl.as_ref().map(|it| it.span()),
            "`ttl`",
            matches!(kind, StreamTable | Tables) && !is_versioned && window.is_none(),
        ),
        (
            table.window.as_ref().map(|it| it.span()),
            "this window",
            kind == Streams || (by_input_window && matches!(kind, StreamTable | Tables)),
        ),
    ];
    for (span, setting, applies) in rules {
        if let Some(span) = span.filter(|_| !applies) {
            return Err(Diagnostic::at(
                span,
                format!("{setting} does not apply to this {kind} join"),
            ));
        }
    }
    let (on, grace) = (value_of(&table.on), value_of(&table.grace).map(|span| span.millis()));
    let matching = match (kind, window, on) {
        (Streams, Some(window), _) => Matching::Streams { window },
        (Streams, None, _) => {
            return Err(at_inputs("a join of two streams needs a window")
                .help("add window = { within = \"5m\" }"));
        }
        (StreamTable, _, on) => Matching::StreamTable { on, window, ttl, grace },
        (StreamGlobal, _, on) => Matching::StreamGlobal { on },
        (Tables | ForeignKey, _, Some(on)) => Matching::ForeignKey { on },
        (Tables | ForeignKey, _, None) => Matching::Tables { window, ttl },
    };
    if !by_input_window && takes.iter().any(|edge| edge.kind == Table && edge.window.is_some()) {
        return Err(at_inputs("a table with windows can be joined only window by window")
            .help("add window = { type = \"input\" }, with windows on both sides"));
    }
    if let Some(written) = table.grace.as_ref().filter(|_| grace > right.history) {
        return Err(Diagnostic::at(
            written.span(),
            "a stream can wait only as long as the table keeps versions",
        )
        .help(match right.is_derived {
            true => "give this join a `history` of at least this",
            false => "give the table's source a `history` of at least this",
        }));
    }
    let left_format = if table.on.is_some() { Some(Format::Text) } else { left.key_format };
    let is_field = [left.key_is_field || table.on.is_some(), right.key_is_field];
    let meet = |(left, right): (Format, Format)| {
        left == right
            || (table.on.is_some() && right == Format::Json)
            || (is_field[0] && right.is_transcoded())
            || (is_field[1] && left.is_transcoded())
    };
    if let Some((left, right)) = left_format.zip(right.key_format).filter(|&formats| !meet(formats))
    {
        return Err(at_inputs(&format!(
            "the left side has {left} keys and the right {right} keys, so they would not match"
        ))
        .help("give both sources one `key_format`, or take the key from the value with `key`"));
    }
    gives.kind = if matches!(kind, Tables | ForeignKey) { Table } else { Stream };
    gives.window = left.window.filter(|_| by_input_window || kind != Streams);
    Ok(Operation::Join(Join { matching, keeps, on_late }))
}
