//! Shares a job's tasks among the members of one generation.

use crate::control::{Plan, Share};
use crate::log::Member;
use crate::versions::digest;
use wasmill_engine::Blueprint;

/// Hosts that agree on this mean the same by each task.
pub(crate) fn topology(blueprint: &Blueprint) -> String {
    let Blueprint { pipeline, layout, .. } = blueprint;
    let mut outline = String::new();
    for stage in &layout.stages {
        outline += &format!("stage {}\n", stage.partitions);
        for node in &stage.nodes {
            let topics = node.topic.into_iter().chain(node.exits.iter().map(|exit| exit.topic));
            let topics: Vec<_> = topics.map(|id| layout.topic(id).name.as_str()).collect();
            let inputs: Vec<_> = node.inputs.iter().map(|port| (port.node, port.branch)).collect();
            outline +=
                &format!("{}\n", serde_json::json!([pipeline.name_of(node.work), inputs, topics]));
        }
    }
    digest(outline.as_bytes())
}

/// Even within each stage, and each task stays where it was if that keeps it so.
pub(crate) fn make(
    blueprint: &Blueprint,
    generation: i32,
    members: Vec<Member>,
    previous: Option<&Plan>,
) -> Plan {
    let topology = topology(blueprint);
    let previous = previous.filter(|plan| plan.topology == topology);
    let mut shares: Vec<_> = (members.into_iter())
        .filter_map(|Member { id, host }| {
            Some(Share { member: id, host: host?, tasks: Vec::new() })
        })
        .collect();
    shares.sort_by(|a, b| a.host.cmp(&b.host));
    for (stage, spec) in blueprint.layout.stages.iter().enumerate() {
        let hosts = shares.len().max(1);
        let (each, mut spare) =
            (spec.partitions as usize / hosts, spec.partitions as usize % hosts);
        let load = |share: &Share| share.tasks.iter().filter(|task| task.0 == stage).count();
        let mut unplaced = Vec::new();
        for task in (0..spec.partitions).map(|partition| (stage, partition)) {
            let was = previous
                .and_then(|plan| plan.shares.iter().find(|share| share.tasks.contains(&task)));
            match shares.iter_mut().find(|share| was.is_some_and(|was| was.host == share.host)) {
                Some(share) if load(share) < each => share.tasks.push(task),
                Some(share) if load(share) == each && spare > 0 => {
                    spare -= 1;
                    share.tasks.push(task);
                }
                _ => unplaced.push(task),
            }
        }
        for task in unplaced {
            if let Some(share) =
                shares.iter_mut().min_by_key(|share| (load(share), share.tasks.len()))
            {
                share.tasks.push(task);
            }
        }
    }
    shares.iter_mut().for_each(|share| share.tasks.sort_unstable());
    Plan { generation, topology, shares }
}
