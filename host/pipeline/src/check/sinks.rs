use super::graph::Graph;
use super::surroundings::End;
use super::{Checked, encoding, names, steps, transcoders, value_of};
use crate::file::{SinkTable, Topics};
use crate::{Diagnostic, Pipeline, Sink, SinkTopic, TopicChoice, WindowForm};
use std::path::Path;
use toml::Spanned;
use wasmill_formats::Format;

const TOPICS_MAX: usize = 256;

pub(super) fn check(
    name: &Spanned<String>,
    table: &SinkTable,
    graph: &Graph,
    folder: &Path,
    so_far: &Pipeline,
) -> Checked<Sink> {
    let (listed, choice) = listed_topics(name, table)?;
    let topics = listed.iter().map(|topic| check_topic(name, topic, table, folder, so_far));
    let topics = topics.collect::<Checked<_>>()?;
    let encoding = encoding(table.key_format, table.format);
    let inputs = graph.resolve(&table.input)?;
    let edges: Vec<_> = inputs.iter().map(|input| so_far.edge(input)).collect();
    steps::refuse_global(&edges, table.input.span())?;
    let window = value_of(&table.window).unwrap_or(WindowForm::Value);
    let is_windowed = edges.iter().any(|edge| edge.window.is_some());
    if let Some(form) = table.window.as_ref().filter(|_| !is_windowed) {
        return Err(
            Diagnostic::at(form.span(), "this sink's input has no windows").help("remove `window`")
        );
    }
    if is_windowed
        && window == WindowForm::Value
        && encoding.value != Format::Json
        && !encoding.value.has_schema()
    {
        return Err(Diagnostic::at(
            name.span(),
            "a window's bounds can go only into a JSON, Avro or Protobuf value",
        )
        .help("add window = \"headers\" or \"key\""));
    }
    let name = name.get_ref().clone();
    Ok(Sink { name, topics, choice, inputs, encoding, window, timestamp: table.timestamp })
}

fn listed_topics(
    name: &Spanned<String>,
    table: &SinkTable,
) -> Checked<(Vec<Spanned<String>>, Option<TopicChoice>)> {
    let (topics, by) = match (&table.topics, &table.topic_by) {
        (None, None) => return Ok((vec![table.topic.as_ref().unwrap_or(name).clone()], None)),
        (Some(topics), Some(by)) => (topics, by.get_ref().clone()),
        (Some(topics), None) => {
            return Err(Diagnostic::at(topics.span(), "nothing says which topic a record goes to")
                .help("add topic_by = \"/field\", or topic_by = { header = \"NAME\" }"));
        }
        (None, Some(by)) => {
            return Err(Diagnostic::at(by.span(), "a sink writes only to topics that it lists")
                .help("add topics = [\"one\", \"other\"]"));
        }
    };
    let pairs: Vec<_> = match topics.get_ref() {
        Topics::List(list) => list.iter().zip(list).collect(),
        Topics::ByWord(table) => table.iter().collect(),
    };
    if !(1..=TOPICS_MAX).contains(&pairs.len()) {
        return Err(Diagnostic::at(topics.span(), format!("list 1 to {TOPICS_MAX} topics")));
    }
    let mut listed: Vec<Spanned<String>> = Vec::new();
    let mut place_of = |topic: Spanned<String>| {
        listed.iter().position(|known| known.get_ref() == topic.get_ref()).unwrap_or_else(|| {
            listed.push(topic);
            listed.len() - 1
        })
    };
    let words = (pairs.into_iter())
        .map(|(word, topic)| (word.clone(), place_of(Spanned::new(topics.span(), topic.clone()))))
        .collect();
    let otherwise = table.topic.clone().map(place_of);
    Ok((listed, Some(TopicChoice { by, words, otherwise })))
}

fn check_topic(
    name: &Spanned<String>,
    topic: &Spanned<String>,
    table: &SinkTable,
    folder: &Path,
    so_far: &Pipeline,
) -> Checked<SinkTopic> {
    let topic = names::topic(topic, &None, so_far)?;
    if so_far.sources.iter().any(|source| source.topic == *topic.get_ref()) {
        return Err(Diagnostic::at(
            topic.span(),
            "the pipeline would write to a topic that it reads",
        )
        .help("give the sink another `topic`; to chain steps, name one as the other's `input`"));
    }
    let encoding = encoding(table.key_format, table.format);
    let unlike = |other: &&Sink| other.writes(topic.get_ref()) && other.encoding != encoding;
    if let Some(other) = so_far.sinks.iter().find(unlike) {
        let message = format!("sink `{}` writes this topic in other formats", other.name);
        return Err(Diagnostic::at(topic.span(), message).help("give both the same formats"));
    }
    let has_registry = so_far.registry.is_some();
    let end = End { name, topic: topic.get_ref(), is_sink: true, has_registry, folder };
    Ok(SinkTopic {
        name: topic.get_ref().clone(),
        schemas: [
            end.schema("key", encoding.key, &table.key_schema)?,
            end.schema("value", encoding.value, &table.schema)?,
        ],
        transcoders: transcoders(encoding),
    })
}
