//! Shares a job's tasks among the members of one generation.
//!
//! Each task has a target, where balance wants it, and an owner, where it runs. They differ while
//! the target warms up.

mod spares;
mod standbys;
mod targets;

use crate::control::{Assignment, ClusterMetadata, Role, Share, Subscription, TaskSlot};
use crate::digest::digest;
use crate::log::Member;
use crate::{Job, Result};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_engine::Topology;

/// Hosts that agree on this mean the same by each task.
pub(crate) fn topology_digest(topology: &Topology) -> String {
    let Topology { pipeline, plan, .. } = topology;
    let mut outline = pipeline.in_edition(&pipeline.flow_digest);
    for stage in &plan.stages {
        outline += &format!("stage {}\n", stage.partitions);
        for node in &stage.nodes {
            let topics = node.topic.into_iter().chain(node.exits.iter().map(|exit| exit.topic));
            let topics: Vec<_> = topics.map(|id| plan.topic(id).name.as_str()).collect();
            let inputs: Vec<_> = node.inputs.iter().map(|port| (port.node, port.branch)).collect();
            outline += &format!(
                "{}\n",
                serde_json::json!([pipeline.stored_name_of(node.work), inputs, topics])
            );
        }
    }
    digest(outline.as_bytes())
}

/// What a host says of itself before it runs any task.
pub(crate) fn subscription_of(job: &Job) -> Result<Subscription> {
    let stages = &job.topology.plan.stages;
    Ok(Subscription {
        host: job.parts.host.clone(),
        contact: job.parts.cluster.as_ref().map(|cluster| cluster.contact.clone()),
        topology: topology_digest(&job.topology),
        flow: Some(job.topology.pipeline.flow_digest.clone()),
        stages: stages.iter().map(|stage| stage.partitions).collect(),
        stage_ids: stages.iter().map(|stage| stage.id).collect(),
        file: job.file().map(|file| file.digest().to_owned()),
        next: None,
        workers: job.threads(),
        spare_workers: job.workers() - job.threads(),
        standbys: job.topology.pipeline.standbys,
        is_leaving: false,
        warm: BTreeSet::new(),
        cold: tasks_with_state(job)?,
    })
}

/// Those that have some on this host.
pub(crate) fn tasks_with_state(job: &Job) -> Result<BTreeSet<TaskSlot>> {
    let mut found = BTreeSet::new();
    for (stage, spec) in job.topology.plan.stages.iter().enumerate() {
        for task in (0..spec.partitions).map(|partition| (stage, partition)) {
            for store_partition in job.store_partitions(job.id_of(task)) {
                found.extend(store_partition.checkpoint()?.map(|_| task));
            }
        }
    }
    Ok(found)
}

/// What is known of a task. Hosts are indexes into the assignment's shares.
#[derive(Default)]
struct Past {
    owner: Option<usize>,
    target: Option<usize>,
    standbys: Vec<usize>,
    warm: Vec<usize>,
    cold: Vec<usize>,
}

impl Past {
    fn if_it_has_state(&self, host: Option<usize>) -> Vec<usize> {
        host.filter(|host| self.warm.contains(host) || self.cold.contains(host))
            .into_iter()
            .collect()
    }

    /// It keeps running where it is until its target can take over at once. If it runs nowhere,
    /// it goes to whoever has the most of its state.
    fn owner(&self, target: usize) -> usize {
        let (is_warm, is_cold) =
            (|host: &usize| self.warm.contains(host), |host: &usize| self.cold.contains(host));
        (Some(target).filter(|host| is_warm(host) || (self.owner == Some(target) && is_cold(host))))
            .or(self.owner.filter(is_warm))
            .or(self.warm.first().copied())
            .or(Some(target).filter(is_cold))
            .or(self.owner.filter(is_cold))
            .or(self.cold.first().copied())
            .or(self.owner)
            .unwrap_or(target)
    }
}

pub(crate) fn make(
    generation: i32,
    members: Vec<Member>,
    metadata: &ClusterMetadata,
) -> Assignment {
    let mut members: Vec<_> =
        members.into_iter().filter_map(|Member { id, host }| Some((host?, id))).collect();
    members.sort();
    let subscriptions: Vec<_> =
        members.iter().map(|(host, _)| metadata.due_subscription(host)).collect();
    let leading = leading(&subscriptions, metadata.last_assignment());
    let share =
        |((host, member), subscription): ((String, String), &Option<&Subscription>)| Share {
            role: match subscription.zip(leading) {
                None => Role::Unknown,
                Some((subscription, leading)) if subscription.topology != leading.topology => {
                    Role::Waiting
                }
                Some((subscription, leading)) if subscription.is_leaving && !leading.is_leaving => {
                    Role::Leaving
                }
                Some(_) => Role::Working,
            },
            workers: subscription.map_or(0, |subscription| subscription.workers),
            member,
            host,
            tasks: Vec::new(),
            standbys: Vec::new(),
            warming: Vec::new(),
        };
    let mut shares: Vec<_> = members.into_iter().zip(&subscriptions).map(share).collect();
    let Some(leading) = leading else {
        return Assignment { generation, topology: String::new(), stage_ids: Vec::new(), shares };
    };
    let previous = metadata.last_assignment();
    let pasts = recall(leading, &shares, &subscriptions, previous);
    let weights: Vec<_> = shares.iter().map(weight).collect();
    let working = |shares: &[Share]| -> Vec<_> {
        shares
            .iter()
            .filter(|share| weight(share) > 0)
            .map(|share| (share.host.clone(), share.workers))
            .collect()
    };
    let is_settled = previous.is_some_and(|it| {
        it.topology == leading.topology && working(&it.shares) == working(&shares)
    });
    let targets = targets::choose(&leading.stages, &weights, &pasts, is_settled);
    let places: Vec<_> =
        pasts.values().zip(targets).map(|(past, target)| [past.owner(target), target]).collect();
    let wanted = subscriptions
        .iter()
        .zip(&weights)
        .filter(|(_, weight)| **weight > 0)
        .filter_map(|(subscription, _)| Some((*subscription)?.standbys));
    let standbys = standbys::choose(wanted.max().unwrap_or(0), &weights, &pasts, &places);
    for ((&task, [owner, target]), standbys) in pasts.keys().zip(places).zip(standbys) {
        shares[owner].tasks.push(task);
        shares[target].warming.extend((target != owner).then_some(task));
        standbys.into_iter().for_each(|host| shares[host].standbys.push(task));
    }
    let (topology, stage_ids) = (leading.topology.clone(), leading.stage_ids.clone());
    Assignment { generation, topology, stage_ids, shares }
}

fn weight(share: &Share) -> usize {
    if share.role == Role::Working { share.workers.max(1) } else { 0 }
}

/// A host of the topology that is to run: the one that most hosts have, or in a tie the one that ran.
/// If that has just changed, as by an edit, it is the one that its hosts have now.
fn leading<'a>(
    subscriptions: &[Option<&'a Subscription>],
    previous: Option<&Assignment>,
) -> Option<&'a Subscription> {
    let known = || subscriptions.iter().flatten().copied();
    let has_worked = |own: &Subscription| {
        previous.is_some_and(|it| it.working_hosts().any(|host| *host == own.host))
    };
    known().max_by_key(|subscription| {
        let staying =
            || known().filter(|other| other.topology == subscription.topology && !other.is_leaving);
        (
            staying().count(),
            previous.is_some_and(|assignment| assignment.topology == subscription.topology),
            staying().any(has_worked),
            !subscription.is_leaving,
        )
    })
}

fn recall(
    leading: &Subscription,
    shares: &[Share],
    subscriptions: &[Option<&Subscription>],
    previous: Option<&Assignment>,
) -> BTreeMap<TaskSlot, Past> {
    let tasks = (leading.stages)
        .iter()
        .enumerate()
        .flat_map(|(stage, &count)| (0..count).map(move |partition| (stage, partition)));
    let mut pasts: BTreeMap<_, _> = tasks.map(|task| (task, Past::default())).collect();
    let mut note = |tasks: &mut dyn Iterator<Item = TaskSlot>, note: &dyn Fn(&mut Past)| {
        tasks.for_each(|task| pasts.get_mut(&task).into_iter().for_each(note));
    };
    let index_of = |host: &str| {
        shares.iter().position(|share| {
            share.host == host && matches!(share.role, Role::Working | Role::Leaving)
        })
    };
    let before = || previous.iter().flat_map(|assignment| &assignment.shares);
    let now = |&task: &TaskSlot| previous?.slot_in(leading, task);
    for share in before() {
        let host = index_of(&share.host);
        note(&mut share.tasks.iter().filter_map(now), &|past| {
            (past.owner, past.target) = (host, host)
        });
        note(&mut share.standbys.iter().filter_map(now), &|past| past.standbys.extend(host));
    }
    before().for_each(|share| {
        note(&mut share.warming.iter().filter_map(now), &|past| past.target = index_of(&share.host))
    });
    for subscription in subscriptions.iter().flatten() {
        let host = index_of(&subscription.host);
        note(&mut subscription.warm.iter().copied(), &|past| past.warm.extend(host));
        note(&mut subscription.cold.iter().copied(), &|past| past.cold.extend(host));
    }
    pasts
}
