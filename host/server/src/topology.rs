//! The pipeline as a graph.

use crate::Subject;
use crate::answers::Live;
use crate::api::Api;
use crate::tokens::Right;
use axum::extract::State;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;
use std::sync::Arc;
use wasmill_pipeline::{Input, Op, PartKind, Producer, Work};

#[derive(Serialize, JsonSchema)]
pub struct Topology {
    name: String,
    /// Whether this is the recovery lab.
    lab: bool,
    /// Whether the caller has the right to deploy.
    may_change: bool,
    commit_interval_ms: u64,
    /// How many each task should have.
    standbys: usize,
    /// Each after its inputs, and in the order of the status's `parts`.
    parts: Vec<Part>,
}

#[derive(Serialize, JsonSchema)]
struct Part {
    kind: PartKind,
    name: String,
    /// For a step.
    op: Option<Op>,
    /// In words: what it is, or does.
    about: String,
    window: Option<String>,
    /// The sorts of state that can be queried.
    state: Vec<wasmill_engine::View>,
    /// Indexes into `parts`.
    inputs: Vec<usize>,
    /// A source's or a sink's own, or a step's repartition topics.
    topics: Vec<String>,
}

pub async fn topology(
    State(api): State<Arc<Api>>,
    Extension(right): Extension<Right>,
    Live(job): Live,
) -> Json<Topology> {
    let (name, lab) = (job.topology.pipeline.name.clone(), matches!(api.subject, Subject::Lab(_)));
    let commit_interval_ms = job.topology.pipeline.commit_interval.as_millis() as u64;
    Json(Topology {
        name,
        lab,
        may_change: right == Right::Deploy,
        commit_interval_ms,
        standbys: job.statuses().standbys_wanted(),
        parts: parts(&job.topology),
    })
}

fn parts(wasmill_engine::Topology { pipeline, plan, .. }: &wasmill_engine::Topology) -> Vec<Part> {
    let index = |input: &Input| match input.producer {
        Producer::Source(source) => source,
        Producer::Step(step) => pipeline.sources.len() + step,
    };
    let part = |kind, name: &str, about, inputs: &[Input], topics| Part {
        kind,
        name: name.into(),
        op: None,
        about,
        window: None,
        state: Vec::new(),
        inputs: inputs.iter().map(index).collect(),
        topics,
    };
    let sources = (pipeline.sources.iter()).map(|it| {
        part(
            PartKind::Source,
            &it.name,
            format!("{} source", it.gives.kind),
            &[],
            vec![it.topic.clone()],
        )
    });
    let steps = pipeline.steps.iter().enumerate().map(|(number, step)| {
        let nodes = plan.stages.iter().flat_map(|stage| &stage.nodes);
        let readers = nodes.filter(|node| node.work == Work::Repartitioned(number));
        let topics = readers.filter_map(|node| Some(plan.topic(node.topic?).name.clone()));
        let inputs = [&step.inputs[..], &step.tables].concat();
        Part {
            op: Some(step.op()),
            state: wasmill_engine::views_of(step),
            window: step.window().map(|window| format!("{window:#}")),
            ..part(PartKind::Step, &step.name, pipeline.describe(step), &inputs, topics.collect())
        }
    });
    let sinks = (pipeline.sinks.iter()).map(|it| {
        part(
            PartKind::Sink,
            &it.name,
            "sink".into(),
            &it.inputs,
            it.topic_names().cloned().collect(),
        )
    });
    sources.chain(steps).chain(sinks).collect()
}
