//! Which windows and settings an aggregate can have, given its input.

use super::graph::input_span;
use super::windows::Settings;
use super::{Checked, value_of};
use crate::file::StepTable;
use crate::{Aggregation, Diagnostic, Edge, EdgeKind, Emit, Operation, WindowSpec, Windowing};
use wasmill_formats::Format;

pub(super) fn check(
    table: &StepTable,
    Settings { window, ttl, on_late }: Settings,
    takes: Edge,
    gives: &mut Edge,
) -> Checked<Operation> {
    let (emit, group_by) = (value_of(&table.emit).unwrap_or_default(), value_of(&table.group_by));
    let takes_table = takes.kind == EdgeKind::Table;
    let has_own_windows = window.is_some_and(|window| !matches!(window.shape, Windowing::Input(_)));
    if takes_table && has_own_windows {
        return Err(Diagnostic::at(
            input_span(table),
            "a table's rows cannot be put into time windows",
        )
        .help(
            "give the step before emit = \"close\" if it has windows, or else kind = \"stream\"; \
             to keep its windows, use window = { type = \"input\" }",
        ));
    }
    if let Some(written) = table.emit.as_ref().filter(|_| emit == Emit::Close && window.is_none()) {
        return Err(Diagnostic::at(written.span(), "only windows close").help("add a `window`"));
    }
    if let Some(ttl) = table.ttl.as_ref().filter(|_| takes_table || window.is_some()) {
        return Err(Diagnostic::at(
            ttl.span(),
            "`ttl` is for an aggregate of a stream without windows",
        )
        .help("windows expire by their `retain`, and a table's rows by their tombstones"));
    }
    gives.kind = if emit == Emit::Close { EdgeKind::Stream } else { EdgeKind::Table };
    gives.window = window.map(WindowSpec::anchor);
    if group_by.is_some() {
        (gives.key_format, gives.key_is_field) = (Some(Format::Text), true);
    }
    Ok(Operation::Aggregate(Aggregation { group_by, window, ttl, emit, on_late }))
}
