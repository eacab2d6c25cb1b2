//! Turns the file as written into a [`Pipeline`], or says what is wrong with it.

mod aggregates;
mod graph;
mod joins;
mod kinds;
mod names;
mod services;
mod sinks;
mod steps;
mod surroundings;
mod waiting;
mod windows;

use crate::file::{File, Setting, SourceTable};
use crate::{Definition, alias};
use crate::{Diagnostic, Edge, EdgeKind, OnError, Patience, Pipeline, Source};
use graph::Graph;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;
use surroundings::End;
use toml::Spanned;
use wasmill_formats::{Encoding, Format, KeyPath, Kind, Spelling, TimeField, Transcoders};

type Checked<T> = Result<T, Diagnostic>;

pub(crate) fn pipeline(
    file: File,
    folder: &Path,
    [settings_digest, flow_digest]: [String; 2],
    definition: Definition,
) -> Checked<Pipeline> {
    names::check_pipeline_name(&file.name)?;
    let commit_interval = within(
        &file.commit_interval,
        |span| span.0,
        Duration::from_millis(1)..=Duration::from_secs(300),
        "1ms to 5m",
    )?;
    let memory = within(&file.memory, |size| size.0, 16 << 20..=1 << 50, "16MiB up")?;
    let mut pipeline = Pipeline {
        name: file.name.get_ref().clone(),
        edition: 0,
        earlier_editions: Default::default(),
        guarantee: file.guarantee,
        commit_interval: commit_interval.unwrap_or(Duration::from_millis(100)),
        threads: within(&file.threads, |threads| threads, 1..=1024, "1 to 1024")?,
        memory: memory.unwrap_or(512 << 20),
        kafka: surroundings::kafka(&file.kafka, folder)?,
        topics: surroundings::topics(&file.topics)?,
        registry: file
            .registry
            .as_ref()
            .map(|it| surroundings::registry(it, folder))
            .transpose()?,
        savepoints: (file.savepoints.as_ref().map(|it| surroundings::savepoints(it, folder)))
            .transpose()?,
        services: (file.service.0.iter().map(|(name, it)| services::service(name, it, folder)))
            .collect::<Checked<_>>()?,
        settings_digest,
        flow_digest,
        definition,
        standbys: within(&file.standbys, |count| count, 0..=8, "0 to 8")?.unwrap_or(0),
        input_order: Default::default(),
        sources: Vec::new(),
        steps: Vec::new(),
        sinks: Vec::new(),
    };

    if file.source.0.iter().all(|(_, table)| value_of(&table.kind) == Some(EdgeKind::Global)) {
        return Err(Diagnostic::at(
            file.name.span(),
            "the pipeline has no source of a stream or a table",
        )
        .help("add one for each topic that it reads, such as [source.payments]"));
    }
    let graph = Graph::new(&file)?;
    for (name, table) in &file.source.0 {
        pipeline.sources.push(source(name, table, folder, &pipeline)?);
    }
    steps::add_all(&graph, folder, &mut pipeline)?;
    waiting::check(&graph, &mut pipeline)?;
    for (name, table) in &file.sink.0 {
        pipeline.sinks.push(sinks::check(name, table, &graph, folder, &pipeline)?);
    }
    Ok(pipeline)
}

fn within<S: Copy, T: PartialOrd>(
    setting: &Setting<S>,
    value_of: impl Fn(S) -> T,
    range: RangeInclusive<T>,
    range_text: &str,
) -> Checked<Option<T>> {
    let Some(setting) = setting else {
        return Ok(None);
    };
    let value = value_of(*setting.get_ref());
    if !range.contains(&value) {
        return Err(Diagnostic::at(setting.span(), "this value is out of range")
            .help(format!("use one from {range_text}")));
    }
    Ok(Some(value))
}

fn value_of<T: Clone>(setting: &Setting<T>) -> Option<T> {
    setting.as_ref().map(|value| value.get_ref().clone())
}

fn transcoders(encoding: Encoding) -> Transcoders {
    Transcoders { key: encoding.key.transcoder(), value: encoding.value.transcoder() }
}

fn time_field(table: &SourceTable) -> Checked<Option<TimeField>> {
    let Some(pointer) = value_of(&table.timestamp) else {
        let strings =
            [&table.timestamp_format, &table.timezone].into_iter().flatten().map(Spanned::span);
        return table.timestamp_unit.iter().map(Spanned::span).chain(strings).next().map_or(
            Ok(None),
            |span| {
                Err(Diagnostic::at(span, "there is no `timestamp` for this setting")
                    .help("add one, such as timestamp = \"/at\""))
            },
        );
    };
    let mut spelling = Spelling::default();
    spelling.pattern = value_of(&table.timestamp_format);
    if let Some(zone) = &table.timezone {
        spelling.set_zone(zone.get_ref()).map_err(|reason| Diagnostic::at(zone.span(), reason))?;
    }
    Ok(Some(TimeField { pointer, unit: value_of(&table.timestamp_unit), spelling }))
}

fn encoding(key: Option<Format>, value: Option<Format>) -> Encoding {
    Encoding { key: key.unwrap_or(Format::Text), value: value.unwrap_or(Format::Json) }
}

fn source(
    name: &Spanned<String>,
    table: &SourceTable,
    folder: &Path,
    so_far: &Pipeline,
) -> Checked<Source> {
    let topic = names::topic(name, &table.topic, so_far)?;
    let read_as = match so_far.sources.iter().any(|other| other.topic == *topic.get_ref()) {
        true => alias(topic.get_ref(), name.get_ref()),
        false => topic.get_ref().clone(),
    };
    let encoding = encoding(table.key_format, table.format);
    let pointer = table.key.as_ref().or(table.timestamp.as_ref());
    if let Some(pointer) = pointer.filter(|_| encoding.value.kind() != Kind::Json) {
        return Err(Diagnostic::at(pointer.span(), "a pointer needs JSON values")
            .help("remove it, or the source's `format`"));
    }
    if let Some(envelope) = table.envelope.as_ref().filter(|_| encoding.value.kind() != Kind::Json)
    {
        return Err(Diagnostic::at(envelope.span(), "change events are JSON or Avro")
            .help("remove it, or the source's `format`"));
    }
    let kind = value_of(&table.kind).unwrap_or(EdgeKind::Stream);
    if let Some(history) = table.history.as_ref().filter(|_| kind != EdgeKind::Table) {
        return Err(Diagnostic::at(history.span(), "only a table has a history")
            .help("add kind = \"table\""));
    }
    if kind == EdgeKind::Global && table.on_error == OnError::DeadLetter {
        return Err(Diagnostic::at(
            name.span(),
            "every host reads a global table, so it cannot dead-letter",
        )
        .help("use on_error = \"skip\""));
    }
    if let Some(preload) = table.preload.as_ref().filter(|_| kind != EdgeKind::Table) {
        return Err(Diagnostic::at(preload.span(), "only a table is preloaded")
            .help("write kind = \"table\", or remove `preload`"));
    }
    let idle =
        within(&table.idle, |span| span.0, Duration::from_millis(1)..=Duration::MAX, "1ms up")?;
    let end = End {
        name,
        topic: topic.get_ref(),
        is_sink: false,
        has_registry: so_far.registry.is_some(),
        folder,
    };
    Ok(Source {
        name: name.get_ref().clone(),
        identity: names::identity(name, &table.renamed_from, table.fresh)?,
        topic: read_as,
        encoding,
        envelope: value_of(&table.envelope),
        key: value_of(&table.key).map(KeyPath::One),
        keying: Default::default(),
        timestamp: time_field(table)?,
        schemas: [
            end.schema("key", encoding.key, &table.key_schema)?,
            end.schema("value", encoding.value, &table.schema)?,
        ],
        transcoders: transcoders(encoding),

        max_future: (table.max_future).map_or(Duration::from_secs(600), |span| span.0),
        gives: Edge {
            kind,
            window: None,
            history: value_of(&table.history).map(|span| span.millis()),
            key_format: Some(if table.key.is_some() { Format::Text } else { encoding.key }),
            key_is_field: table.key.is_some(),
            has_untimed_deletes: table.timestamp.is_some(),
            is_derived: false,
            is_preloaded: value_of(&table.preload).unwrap_or(false),
        },
        idle,
        quiet: (table.quiet.map(|span| Patience {
            millis: span.millis(),
            is_written: true,
            ..Patience::default()
        }))
        .unwrap_or_default(),
        repartition: table.repartition,
        fits: wasmill_formats::Partitioners::ALL,
        start: table.start.clone(),
        on_error: table.on_error,
    })
}
