//! Shares a host's tasks among its workers.

use crate::Job;
use crate::report::TaskId;
use std::collections::{BTreeMap, BTreeSet};

/// By worker, of which `before` has all.
pub(super) fn place(
    job: &Job,
    tasks: &[TaskId],
    before: &[BTreeSet<TaskId>],
) -> Vec<BTreeSet<TaskId>> {
    let catch_up = &job.catch_up;
    let spare = if catch_up.is_under_way() { catch_up.workers } else { 0 };
    let (late, others): (Vec<TaskId>, Vec<_>) =
        tasks.iter().partition(|task| spare > 0 && catch_up.stages.contains(&task.0));
    let (regular, rest) = before.split_at(job.threads());
    let mut placed = place_on_workers(&others, regular);
    placed.extend(place_on_workers(&late, &rest[..spare]));
    placed.resize(before.len(), BTreeSet::new());
    placed
}

/// A task stays where it was `before`, unless that worker would have more than its part of
/// all tasks, or of that task's stage.
fn place_on_workers(tasks: &[TaskId], before: &[BTreeSet<TaskId>]) -> Vec<BTreeSet<TaskId>> {
    let of_stage =
        |held: &BTreeSet<TaskId>, stage| held.range((stage, 0)..=(stage, u32::MAX)).count();
    let mut stage_sizes = BTreeMap::<_, usize>::new();
    tasks.iter().for_each(|task| *stage_sizes.entry(task.0).or_default() += 1);
    let (mut worker_tasks, mut unplaced) = (vec![BTreeSet::new(); before.len()], Vec::new());
    let worker_max = tasks.len().div_ceil(before.len().max(1));
    for &task in tasks {
        let stage_max = stage_sizes[&task.0].div_ceil(before.len());
        let own =
            before.iter().position(|held| held.contains(&task)).map(|it| &mut worker_tasks[it]);
        match own.filter(|held| held.len() < worker_max && of_stage(held, task.0) < stage_max) {
            Some(held) => drop(held.insert(task)),
            None => unplaced.push(task),
        }
    }
    for task in unplaced {
        let load =
            |held: &BTreeSet<_>| (held.len() >= worker_max, of_stage(held, task.0), held.len());
        worker_tasks.iter_mut().min_by_key(|held| load(held)).map(|held| held.insert(task));
    }
    worker_tasks
}
