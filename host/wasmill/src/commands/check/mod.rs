mod acls;

use super::{print, table};
use crate::cli::Check;
use crate::clock::SystemClock;
use crate::project::Project;
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use wasmill_pipeline::*;
use wasmill_runtime::{TopicValidation, control_topic};

#[derive(Serialize)]
struct Report {
    name: String,
    guarantee: Guarantee,
    stages: Vec<StageReport>,
    topics: Vec<TopicReport>,
    stores: Vec<StoreReport>,
    acls: Vec<acls::Acl>,
}

#[derive(Serialize)]
struct StageReport {
    name: String,
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    op: String,
    logic: Option<String>,
    window: Option<String>,
    inputs: Vec<String>,
    kind: Option<EdgeKind>,
}

/// What only the brokers know is null without them.
#[derive(Serialize)]
struct TopicReport {
    name: String,
    role: TopicRole,
    partitions: Option<u32>,
    exists: Option<bool>,
    /// For an internal topic: what it is to be created with.
    replication_factor: Option<u16>,
    settings: Option<BTreeMap<String, String>>,
}

#[derive(Serialize)]
struct StoreReport {
    name: String,
    changelog: String,
}

pub fn run(arguments: &Check) -> Result<()> {
    let project = Project::open(&arguments.pipeline)?;
    project.load_all(&crate::sandbox::open()?)?;
    project.pipeline_on_files()?;
    let registry = project.registry()?;
    let (mut validation, mut wishes) = (None, project.pipeline.topics.clone());
    if let Some(brokers) = &arguments.brokers {
        let log = project.connect(Some(brokers))?;
        validation = Some(TopicValidation::run(
            project.pipeline.clone(),
            &log,
            &SystemClock::shared(),
            false,
        )?);
        wishes = wasmill_kafka::with_replicas(&wishes, log.brokers());
        registry
            .iter()
            .try_for_each(|registry| registry.probe())
            .map_err(|error| anyhow::anyhow!("{error}"))?;
    }
    let report = report(&project.pipeline, validation.as_ref(), &wishes);
    for topic in report
        .topics
        .iter()
        .filter(|topic| topic.role == TopicRole::Sink && topic.exists == Some(false))
    {
        tracing::warn!(
            "topic `{}` does not exist; create it, unless the broker does so on first use",
            topic.name
        );
    }
    print(if arguments.json { serde_json::to_string(&report)? } else { text(report) })
}

fn report(
    pipeline: &Pipeline,
    validation: Option<&TopicValidation>,
    wishes: &TopicSettings,
) -> Report {
    let unsized_plan = PhysicalPlan::new(pipeline, Partitioning::Counts(&|_| 1));
    let plan = validation.map_or(&unsized_plan, |validation| &validation.plan);
    let control = control_topic(pipeline);
    let topic = |topic: &Topic| {
        let exists = validation.map(|validation| validation.exists(&topic.name));
        let is_known = exists == Some(true) || (exists.is_some() && topic.role.is_internal());
        TopicReport {
            name: unaliased(&topic.name).into(),
            role: topic.role,
            partitions: is_known.then_some(topic.partitions),
            exists,
            replication_factor: wishes.replication_factor.filter(|_| topic.role.is_internal()),
            settings: topic
                .role
                .is_internal()
                .then(|| wasmill_kafka::settings_for(topic.role, wishes)),
        }
    };
    let stage = |stage: &Stage| StageReport {
        name: stage.name.clone(),
        parts: parts(pipeline, plan, stage),
    };
    let store = |store: &Store| StoreReport {
        name: store.name.clone(),
        changelog: plan.topic(store.changelog).name.clone(),
    };
    // A source keeps its alias after the topic's first source has gone.
    let mut sources = BTreeSet::new();
    let real_topics = (plan.topics.iter())
        .filter(|topic| topic.role != TopicRole::Source || sources.insert(unaliased(&topic.name)));
    Report {
        name: pipeline.name.clone(),
        guarantee: pipeline.guarantee,
        stages: plan.stages.iter().map(stage).collect(),
        topics: real_topics.chain([&control]).map(topic).collect(),
        stores: plan.stores.iter().map(store).collect(),
        acls: acls::needed(pipeline),
    }
}

fn parts(pipeline: &Pipeline, plan: &PhysicalPlan, stage: &Stage) -> Vec<Part> {
    let names = |inputs: &[Input]| inputs.iter().map(|input| input.name.clone()).collect();
    let part = |name: &str, op: &str, inputs, kind| Part {
        name: name.into(),
        op: op.into(),
        logic: None,
        window: None,
        inputs,
        kind,
    };
    let (mut parts, mut sinks) = (Vec::new(), Vec::new());
    for node in &stage.nodes {
        let step = node.work.step().map(|step| &pipeline.steps[step]);
        let inputs = step.into_iter().flat_map(|step| step.inputs.iter().chain(&step.tables));
        for input in inputs.filter(|input| pipeline.edge(input).kind == EdgeKind::Global) {
            parts.push(part(&input.name, "source", Vec::new(), Some(EdgeKind::Global)));
        }
        match node.work {
            Work::Source(index) => {
                let (source, kind) = (&pipeline.sources[index], pipeline.sources[index].gives.kind);
                parts.push(part(
                    &source.name,
                    "source",
                    vec![format!("topic {}", unaliased(&source.topic))],
                    Some(kind),
                ));
            }
            Work::Step(index) => {
                let step = &pipeline.steps[index];
                let inputs = names(&[&step.inputs[..], &step.tables].concat());
                let window = (step.window())
                    .map(|it| format!("{:#}", WindowSpec { grace: step.grace(), ..it }));
                let logic = Some(match &step.logic {
                    LogicSource::Builtin(name) => format!("built-in {name}"),
                    LogicSource::Plugin(path) => {
                        format!("plugin {}", path.file_name().unwrap_or_default().display())
                    }
                });
                parts.push(Part {
                    logic,
                    window,
                    ..part(&step.name, &pipeline.describe(step), inputs, Some(step.gives.kind))
                });
            }
            _ => {}
        }
        for exit in &node.exits {
            match exit.to {
                Destination::Sink(sink) => sinks.push(sink),
                Destination::Gathering(source) => {
                    let inputs = vec![pipeline.sources[source].name.clone()];
                    parts.push(part(&plan.topic(exit.topic).name, "repartition", inputs, None));
                }
                Destination::Repartition(step) => {
                    parts.push(part(
                        &plan.topic(exit.topic).name,
                        "repartition",
                        names(&pipeline.steps[step].inputs),
                        None,
                    ));
                }
            }
        }
    }
    sinks.sort_unstable();
    sinks.dedup();
    let sinks = sinks.into_iter().map(|sink| &pipeline.sinks[sink]);
    parts.extend(sinks.map(|sink| part(&sink.name, "sink", names(&sink.inputs), None)));
    parts
}

fn text(report: Report) -> String {
    fn or_blank(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let parts = report.stages.into_iter().flat_map(|stage| {
        let row = move |part: Part| {
            [
                stage.name.clone(),
                part.name,
                part.op,
                or_blank(part.logic),
                part.inputs.join(", "),
                or_blank(part.kind),
                or_blank(part.window),
            ]
        };
        stage.parts.into_iter().map(row)
    });
    let settings: BTreeMap<_, _> = (report.topics.iter())
        .filter_map(|topic| {
            let factor =
                topic.replication_factor.map(|factor| format!("replication factor {factor}"));
            let settings =
                topic.settings.as_ref()?.iter().map(|(name, value)| format!("{name}={value}"));
            Some((
                topic.role.to_string(),
                factor.into_iter().chain(settings).collect::<Vec<_>>().join(", "),
            ))
        })
        .collect();
    let acls = report
        .acls
        .into_iter()
        .map(|acl| [acl.resource.into(), acl.name, acl.pattern.into(), acl.operations.join(", ")]);
    let topics = report.topics.into_iter().map(|topic| {
        let note = (topic.exists == Some(false)).then_some(" (to be created)");
        let partitions = or_blank(topic.partitions.map(|count| format!("{count} partition(s)")));
        [topic.name, topic.role.to_string(), (partitions + &or_blank(note)).trim().to_owned()]
    });
    let stores = report.stores.into_iter().map(|store| [store.name, store.changelog]);
    [
        format!("{} is valid, and runs {}", report.name, report.guarantee),
        table(["STAGE", "NAME", "OP", "LOGIC", "INPUT", "GIVES", "WINDOW"], parts),
        table(["TOPIC", "ROLE", ""], topics),
        table(["ROLE", "SETTINGS"], settings.into_iter().map(Into::into)),
        table(["STORE", "CHANGELOG"], stores),
        table(["ACL ON", "NAME", "PATTERN", "OPERATIONS"], acls),
    ]
    .join("\n\n")
}
