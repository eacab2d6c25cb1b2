//! The ACLs that a pipeline's client needs, in Kafka's own words.

use serde::Serialize;
use wasmill_pipeline::{Pipeline, Start, unaliased};

#[derive(Serialize, PartialEq)]
pub struct Acl {
    pub resource: &'static str,
    pub name: String,
    pub pattern: &'static str,
    pub operations: Vec<&'static str>,
}

pub fn needed(pipeline: &Pipeline) -> Vec<Acl> {
    let mut acls = Vec::new();
    let mut need = |resource, name: &str, pattern, operations: &[&'static str]| {
        let acl = Acl { resource, name: name.into(), pattern, operations: operations.into() };
        if !acls.contains(&acl) {
            acls.push(acl);
        }
    };
    for source in &pipeline.sources {
        need("topic", unaliased(&source.topic), "literal", &["Read"]);
        if let Start::Group(group) = &source.start {
            need("group", group, "literal", &["Describe"]);
        }
    }
    pipeline
        .sink_topics()
        .for_each(|topic| need("topic", topic, "literal", &["Write", "DescribeConfigs"]));
    // Delete is for trimming repartition topics, and for `reset`.
    let internal = ["Read", "Write", "DescribeConfigs", "Delete", "Create"];
    let prefix = format!("{}-", pipeline.name);
    need(
        "topic",
        &prefix,
        "prefixed",
        &internal[..internal.len() - usize::from(pipeline.topics.are_provided)],
    );
    need("group", &pipeline.name, "literal", &["Read", "Delete"]);
    if pipeline.guarantee == wasmill_pipeline::Guarantee::ExactlyOnce {
        need("transactional-id", &prefix, "prefixed", &["Write"]);
    }
    acls
}
