//! Shares a host's tasks among its workers.

use crate::report::TaskId;
use std::collections::{BTreeMap, BTreeSet};

/// By worker. A task stays where it was `before`, unless that worker would have more than its part of
/// all tasks, or of that task's stage.
pub(super) fn deal(tasks: &[TaskId], before: &[BTreeSet<TaskId>]) -> Vec<BTreeSet<TaskId>> {
    let of_stage =
        |hand: &BTreeSet<TaskId>, stage| hand.range((stage, 0)..=(stage, u32::MAX)).count();
    let mut stage_sizes = BTreeMap::<_, usize>::new();
    tasks.iter().for_each(|task| *stage_sizes.entry(task.0).or_default() += 1);
    let (mut hands, mut unplaced) = (vec![BTreeSet::new(); before.len()], Vec::new());
    let hand_max = tasks.len().div_ceil(before.len());
    for &task in tasks {
        let stage_max = stage_sizes[&task.0].div_ceil(before.len());
        let own = before.iter().position(|hand| hand.contains(&task)).map(|it| &mut hands[it]);
        match own.filter(|hand| hand.len() < hand_max && of_stage(hand, task.0) < stage_max) {
            Some(hand) => drop(hand.insert(task)),
            None => unplaced.push(task),
        }
    }
    for task in unplaced {
        let load =
            |hand: &BTreeSet<_>| (hand.len() >= hand_max, of_stage(hand, task.0), hand.len());
        hands.iter_mut().min_by_key(|hand| load(hand)).map(|hand| hand.insert(task));
    }
    hands
}
