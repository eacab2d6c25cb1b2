use super::graph::{Graph, PORTS_MAX, branches_of, input_span, process_order};
use super::kinds::Kinds;
use super::windows::Settings;
use super::{Checked, aggregates, joins, names, services, value_of, windows, within};
use crate::file::StepTable;
use crate::*;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use toml::Spanned;
use wasmill_formats::Format;

pub(super) fn add_all(graph: &Graph, folder: &Path, pipeline: &mut Pipeline) -> Checked<()> {
    let mut kinds = Kinds::default();
    for (name, table) in &graph.steps {
        kinds.refuse_as_right_side(table, &graph.inputs_of(table).unwrap_or_default())?;
        let mut step = step(name, table, graph, folder, pipeline)?;
        kinds.add(&mut step, table, pipeline)?;
        pipeline.steps.push(step);
    }
    Ok(())
}

fn step(
    name: &Spanned<String>,
    table: &StepTable,
    graph: &Graph,
    folder: &Path,
    so_far: &Pipeline,
) -> Checked<Step> {
    let op = *table.op.get_ref();
    refuse_keys_of_other_ops(table, op)?;
    table
        .outputs
        .as_ref()
        .map_or(Ok(()), |it| check_outputs(it, process_order(table).is_some()))?;
    let (logic, logic_span) = logic(name, table, folder)?;
    let memory = within(&table.limits.memory, |size| size.0, 2 << 20..=4 << 30, "2MiB to 4GiB")?;
    let time_range = Duration::from_millis(10)..=Duration::from_secs(60);
    let time = within(&table.limits.time, |span| span.0, time_range, "10ms to 1m")?;
    let inputs = graph.inputs_of(table)?;
    let edges: Vec<_> = inputs.iter().map(|input| so_far.edge(input)).collect();
    let mut takes = match (op, &edges[..]) {
        (Op::Join, &[left, right]) => [left, right],
        _ => [merged(&edges, op, input_span(table))?; 2],
    };
    // A `ttl` is for a table without versions, so it does without those that a transform passes on.
    for (edge, input) in takes.iter_mut().zip(&inputs).filter(|_| table.ttl.is_some()) {
        edge.history.take_if(|_| matches!(input.producer, Producer::Step(_)));
    }
    let is_regrouped = table.group_by.is_some() || table.on.is_some();
    let mixes_keys = op.is_stateful()
        && !is_regrouped
        && edges.iter().any(|edge| edge.key_format == Some(Format::Json))
        && edges.iter().any(|edge| edge.key_is_field)
        && edges.iter().all(|edge| edge.key_is_field || edge.key_format == Some(Format::Json));
    let window =
        table.window.as_ref().map(|window| windows::check(window, op, takes)).transpose()?;
    let identity = names::identity(name, &table.renamed_from, table.fresh)?;
    let settings = Settings {
        window,
        ttl: within(&table.ttl, |span| span.millis(), 1..=i64::MAX, "1ms up")?,
        on_late: value_of(&table.on_late).unwrap_or(match table.on_error {
            OnError::Skip => OnLate::Skip,
            OnError::Pause | OnError::DeadLetter => OnLate::DeadLetter,
        }),
    };
    let rewrites = Rewrites {
        keys: value_of(&table.rekeys)
            .unwrap_or(value_of(&table.builtin).as_deref() == Some("rekey")),
        times: value_of(&table.retimes).unwrap_or(false),
    };
    let mut gives = Edge { kind: EdgeKind::Stream, history: None, ..takes[0] };
    let operation = match op {
        Op::Aggregate => aggregates::check(table, settings, takes[0], &mut gives)?,
        Op::Join => joins::check(table, settings, &mut takes, &mut gives)?,
        Op::Process => {
            // A timer's output has no window to keep.
            gives.window = None;
            Operation::Process(rewrites, time_order(table, settings.on_late)?)
        }
        Op::Lookup => Operation::Lookup(services::lookup(table, &so_far.services)?),
        Op::Transform => Operation::Transform(rewrites),
    };
    let mut step = Step {
        name: name.get_ref().clone(),
        identity,
        // A record goes on once the clock is past its time and its grace.
        clock_lag: operation.time_order().map_or(0, |order| order.grace + 1),
        operation,
        inputs,
        tables: tables(table, takes[0], graph, so_far)?,
        logic,
        logic_span,
        config: Config::written(json(value_of(&table.config).unwrap_or_default().into())),
        variables: Variables::default(),
        config_span: table.config.as_ref().map(Spanned::span),
        outputs: branches_of(table),
        takes,
        gives,
        keying: Default::default(),
        mixes_keys,
        drops_deletes: false,
        has_written_retention: table.ttl.is_some()
            || takes.iter().any(|edge| edge.history.is_some())
            || table.window.as_ref().is_some_and(|window| window.get_ref().retain.is_some()),
        partitions: within(&table.partitions, |count| count, 1..=4096, "1 to 4096")?,
        stored_partitions: None,
        limits: Limits {
            memory: memory.unwrap_or(64 << 20),
            time: time.unwrap_or(Duration::from_secs(1)),
        },
        on_error: table.on_error,
    };
    if let Some(partitions) = table.partitions.as_ref().filter(|_| !step.is_keyed()) {
        return Err(Diagnostic::at(
            partitions.span(),
            "a join with a global table keeps no state by key, so it runs in its input's partitions",
        )
        .help("remove `partitions`"));
    }
    step.gives.is_derived |= op.is_stateful();
    step.gives.is_preloaded |= takes[1].is_preloaded && step.gives.kind == EdgeKind::Table;
    if step.mixes_keys {
        (step.gives.key_format, step.gives.key_is_field) = (None, false);
    }
    if step.rekeys() {
        step.gives.key_format = None;
        step.gives.key_is_field = step.logic == LogicSource::Builtin("rekey".into());
    }
    if let Some(kind) = &table.kind {
        if *kind.get_ref() == EdgeKind::Global {
            return Err(Diagnostic::at(kind.span(), "only a source can be global"));
        }
        step.gives.kind = *kind.get_ref();
    }
    if !op.is_stateful() && step.gives.kind == EdgeKind::Table {
        step.gives.history = takes[0].history;
    }
    Ok(step)
}

fn time_order(table: &StepTable, on_late: OnLate) -> Checked<Option<TimeOrder>> {
    let Some(ordered) = process_order(table) else {
        let unused =
            table.grace.as_ref().map(Spanned::span).or(table.on_late.as_ref().map(Spanned::span));
        return unused.map_or(Ok(None), |span| {
            Err(Diagnostic::at(span, "a process takes its records as they come, so none is late")
                .help("add ordered = true, or remove this"))
        });
    };
    let grace = value_of(&table.grace).ok_or_else(|| {
        Diagnostic::at(
            ordered.span(),
            "this needs a `grace`, since a record waits for earlier ones",
        )
        .help(
            "add how long to wait for records that come out of order, such as grace = \"30s\". \
             Results come that much later, and a record that comes later still is a dead letter",
        )
    })?;
    Ok(Some(TimeOrder { grace: grace.millis(), on_late }))
}

fn tables(table: &StepTable, takes: Edge, graph: &Graph, so_far: &Pipeline) -> Checked<Vec<Input>> {
    let Some(names) = &table.tables else { return Ok(Vec::new()) };
    let refuse = |message: String| Diagnostic::at(names.span(), message);
    let tables = graph.resolve(names)?;
    let is_global = |it: &Input| {
        matches!(it.producer, Producer::Source(_)) && so_far.edge(it).kind == EdgeKind::Global
    };
    if let Some(other) = tables.iter().find(|it| !is_global(it)) {
        return Err(refuse(format!("`{}` is no global table", other.name))
            .help("name a source that has kind = \"global\", which every host then reads whole"));
    }
    if table.builtin.is_some() {
        return Err(refuse("only a plugin reads `tables`".into())
            .help("for a built-in, make the table the `right` of a join"));
    }
    if *table.op.get_ref() == Op::Aggregate && takes.kind == EdgeKind::Table {
        return Err(refuse(
            "a row would be taken off its total by other rules than it was added by".into(),
        )
        .help("read the tables in a transform with kind = \"table\" before this step"));
    }
    Ok(tables)
}

pub(super) fn refuse_global(edges: &[Edge], span: Range<usize>) -> Checked<()> {
    if edges.iter().any(|edge| edge.kind == EdgeKind::Global) {
        return Err(Diagnostic::at(
            span,
            "a global table can only be the `right` of a join, or among a step's `tables`",
        ));
    }
    Ok(())
}

fn merged(edges: &[Edge], op: Op, span: Range<usize>) -> Checked<Edge> {
    refuse_global(edges, span.clone())?;
    let mut merged = edges[0];
    for edge in &edges[1..] {
        if edge.window != merged.window {
            return Err(Diagnostic::at(
                span,
                "these inputs differ in their windows, so they cannot be merged",
            ));
        }
        if edge.kind != merged.kind && op == Op::Aggregate {
            return Err(Diagnostic::at(span, "an aggregate takes streams or tables, not both")
                .help("convert one with `kind`"));
        }
        merged.history = None;
        merged.has_untimed_deletes |= edge.has_untimed_deletes;
        merged.is_derived &= edge.is_derived;
        merged.is_preloaded |= edge.is_preloaded;
        merged.key_is_field &= edge.key_is_field;
        merged.key_format = merged.key_format.filter(|&format| Some(format) == edge.key_format);
    }
    Ok(merged)
}

fn refuse_keys_of_other_ops(table: &StepTable, op: Op) -> Checked<()> {
    use Op::*;
    macro_rules! keys {
        ($($field:ident: $key:literal for $owners:expr),*) => {
            [$((table.$field.as_ref().map(Spanned::span), $key, &$owners[..])),*]
        };
    }
    let keys = keys![
        outputs: "outputs" for [Transform, Process], rekeys: "rekeys" for [Transform, Process],
        retimes: "retimes" for [Transform, Process],
        group_by: "group_by" for [Aggregate], emit: "emit" for [Aggregate],
        window: "window" for [Aggregate, Join], ttl: "ttl" for [Aggregate, Join],
        on_late: "on_late" for [Aggregate, Join, Process], ordered: "ordered" for [Process, Lookup],
        service: "service" for [Lookup], path: "path" for [Lookup], body: "body" for [Lookup],
        headers: "headers" for [Lookup], cache: "cache" for [Lookup],
        bypass: "bypass" for [Lookup],
        partitions: "partitions" for [Aggregate, Join, Process],
        left: "left" for [Join], right: "right" for [Join], join_type: "type" for [Join, Lookup],
        on: "on" for [Join], grace: "grace" for [Join, Process], history: "history" for [Join]
    ];
    for (span, key, owners) in keys {
        if let Some(span) = span.filter(|_| !owners.contains(&op)) {
            let help = match key {
                "grace" => "a window's grace goes inside its `window`".into(),
                _ => format!("remove it, or move it to a step with op = \"{}\"", owners[0]),
            };
            return Err(
                Diagnostic::at(span, format!("`{key}` does not apply to op = \"{op}\"")).help(help)
            );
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

fn check_outputs(list: &Spanned<Vec<String>>, has_late: bool) -> Checked<()> {
    let branches = list.get_ref();
    if has_late && branches.iter().any(|it| it == "late") {
        return Err(Diagnostic::at(
            list.span(),
            "an ordered process has the branch `late` already",
        )
        .help("take it out of `outputs`. It gets the records that come after their turn"));
    }
    if branches.len() + usize::from(has_late) >= PORTS_MAX {
        let message = format!("a step has at most {} branches", PORTS_MAX - 1);
        return Err(Diagnostic::at(list.span(), message));
    }
    for (index, branch) in branches.iter().enumerate() {
        names::check_part_name(&Spanned::new(list.span(), branch.clone()))?;
        if branches[..index].contains(branch) {
            return Err(Diagnostic::at(list.span(), format!("`{branch}` is listed twice")));
        }
    }
    Ok(())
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
