//! Shares a host's tasks among its workers.

use crate::report::TaskId;
use std::collections::{BTreeMap, BTreeSet};

/// By worker. A task stays where it was `before`, unless that worker would have more than its part of
/// all tasks, or of that task's stage.
pub(super) fn place_on_workers(
    tasks: &[TaskId],
    before: &[BTreeSet<TaskId>],
) -> Vec<BTreeSet<TaskId>> {
    let of_stage =
        |held: &BTreeSet<TaskId>, stage| held.range((stage, 0)..=(stage, u32::MAX)).count();
    let mut stage_sizes = BTreeMap::<_, usize>::new();
    tasks.iter().for_each(|task| *stage_sizes.entry(task.0).or_default() += 1);
    let (mut worker_tasks, mut unplaced) = (vec![BTreeSet::new(); before.len()], Vec::new());
    let worker_max = tasks.len().div_ceil(before.len());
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
