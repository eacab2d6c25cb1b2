use super::graph::{Graph, PORTS_MAX};
use super::{Checked, names, value_of, within};
use crate::file::StepTable;
use crate::{Diagnostic, EdgeKind, Limits, LogicSource, Op, Pipeline, Producer, Step};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use toml::Spanned;

pub(super) fn add_all(graph: &Graph, folder: &Path, pipeline: &mut Pipeline) -> Checked<()> {
    // For each step, the table whose updates it passes on without having said so.
    let mut updates_of: Vec<Option<String>> = Vec::new();
    for (name, table) in &graph.steps {
        let step = step(name, table, graph, folder)?;
        let upstream_table = step.inputs.iter().find_map(|input| match input.producer {
            Producer::Step(step) => updates_of[step].clone(),
            Producer::Source(_) => None,
        });
        if let (Op::Aggregate, Some(upstream)) = (step.op, &upstream_table) {
            let message = format!("this would aggregate every update of the table `{upstream}`");
            return Err(Diagnostic::at(table.input.span(), message).help(format!(
                "if each update should count as an event, write kind = \"stream\" in `{upstream}`"
            )));
        }
        updates_of.push(match (step.kind, &table.kind) {
            (EdgeKind::Table, _) => Some(step.name.clone()),
            (EdgeKind::Stream, Some(_written_out)) => None,
            (EdgeKind::Stream, None) => upstream_table,
        });
        pipeline.steps.push(step);
    }
    Ok(())
}

fn step(name: &Spanned<String>, table: &StepTable, graph: &Graph, folder: &Path) -> Checked<Step> {
    let op = *table.op.get_ref();
    refuse_keys_of_other_ops(table, op)?;
    let (logic, logic_span) = logic(name, table, folder)?;
    let memory = within(&table.limits.memory, |size| size.0, 2 << 20..=4 << 30, "2MiB to 4GiB")?;
    let time = within(
        &table.limits.time,
        |span| span.0,
        Duration::from_millis(10)..=Duration::from_secs(60),
        "10ms to 1m",
    )?;
    Ok(Step {
        name: name.get_ref().clone(),
        op,
        inputs: graph.resolve(&table.input)?,
        logic,
        logic_span,
        config: json(toml::Value::Table(value_of(&table.config).unwrap_or_default())),
        config_span: table.config.as_ref().map(Spanned::span),
        outputs: table.outputs.as_ref().map_or(Ok(Vec::new()), outputs)?,
        rekeys: value_of(&table.rekeys).unwrap_or(false),
        kind: value_of(&table.kind).unwrap_or(match op {
            Op::Aggregate => EdgeKind::Table,
            Op::Transform => EdgeKind::Stream,
        }),
        group_by: value_of(&table.group_by),
        emit: value_of(&table.emit).unwrap_or_default(),
        limits: Limits {
            memory: memory.unwrap_or(64 << 20),
            time: time.unwrap_or(Duration::from_secs(1)),
        },
        on_error: table.on_error,
    })
}

fn refuse_keys_of_other_ops(table: &StepTable, op: Op) -> Checked<()> {
    let keys = [
        ("outputs", table.outputs.as_ref().map(Spanned::span), Op::Transform),
        ("rekeys", table.rekeys.as_ref().map(Spanned::span), Op::Transform),
        ("group_by", table.group_by.as_ref().map(Spanned::span), Op::Aggregate),
        ("emit", table.emit.as_ref().map(Spanned::span), Op::Aggregate),
    ];
    for (key, span, owner) in keys {
        if let Some(span) = span.filter(|_| owner != op) {
            return Err(Diagnostic::at(span, format!("`{key}` does not apply to op = \"{op}\""))
                .help(format!("remove it, or move it to a step with op = \"{owner}\"")));
        }
    }
    Ok(())
}

fn logic(
    name: &Spanned<String>,
    table: &StepTable,
    folder: &Path,
) -> Checked<(LogicSource, Range<usize>)> {
    match (&table.plugin, &table.builtin) {
        (Some(path), None) => Ok((LogicSource::Plugin(folder.join(path.get_ref())), path.span())),
        (None, Some(name)) => Ok((LogicSource::Builtin(name.get_ref().clone()), name.span())),
        (Some(_), Some(builtin)) => {
            Err(Diagnostic::at(builtin.span(), "a step has a `plugin` or a `builtin`, not both"))
        }
        (None, None) => Err(Diagnostic::at(name.span(), "this step has no logic")
            .help("add plugin = \"path\" or builtin = \"name\"")),
    }
}

fn outputs(list: &Spanned<Vec<String>>) -> Checked<Vec<String>> {
    let branches = list.get_ref();
    if branches.len() >= PORTS_MAX {
        let message = format!("a step has at most {} branches", PORTS_MAX - 1);
        return Err(Diagnostic::at(list.span(), message));
    }
    for (index, branch) in branches.iter().enumerate() {
        names::check_part_name(&Spanned::new(list.span(), branch.clone()))?;
        if branches[..index].contains(branch) {
            return Err(Diagnostic::at(list.span(), format!("`{branch}` is listed twice")));
        }
    }
    Ok(branches.clone())
}

fn json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(json).collect(),
        toml::Value::Table(table) => {
            (table.into_iter()).map(|(key, value)| (key, json(value))).collect()
        }
    }
}
