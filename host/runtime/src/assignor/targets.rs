//! Spreads tasks in proportion to the hosts' workers, to within one task in each stage and in all.

use super::Past;
use super::spares::Spares;
use crate::control::TaskSlot;
use std::collections::BTreeMap;

/// By stage and host: how many more tasks it may take.
type Room = Vec<Vec<i64>>;
type Preference = fn(&Past) -> Vec<usize>;

/// The hosts that a task would best go to, each with a cost. Only the first two spare it a move.
const PREFERENCES: [(Preference, i64); 5] = [
    (|past| past.if_it_has_state(past.target), 0),
    (|past| past.if_it_has_state(past.owner), 1),
    (|past| past.warm.clone(), 20),
    (|past| past.cold.clone(), 21),
    (|past| past.target.into_iter().collect(), 22),
];
const STRANGER_COST: i64 = 23;

/// A host for each task. While the hosts are `settled`, every task keeps the one that it had.
pub(super) fn choose(
    stages: &[u32],
    weights: &[usize],
    pasts: &BTreeMap<TaskSlot, Past>,
    is_settled: bool,
) -> Vec<usize> {
    if let Some(kept) = pasts.values().map(|past| past.target.filter(|_| is_settled)).collect() {
        return kept;
    }
    let mut room = shares(stages, weights, pasts);
    let preferred = claim(&mut room, pasts, |_, _, _| {});
    let complete = |(&(stage, _), target): (&TaskSlot, Option<usize>)| {
        target.unwrap_or_else(|| {
            let host = (0..weights.len()).max_by_key(|&host| room[stage][host]).unwrap_or(0);
            room[stage][host] -= 1;
            host
        })
    };
    pasts.keys().zip(preferred).map(complete).collect()
}

fn whole_shares(tasks: u32, weights: &[usize]) -> Vec<i64> {
    let total: usize = weights.iter().sum();
    weights.iter().map(|weight| (tasks as usize * weight / total) as i64).collect()
}

/// Each host's whole share of each stage, and one more where that saves the most.
fn shares(stages: &[u32], weights: &[usize], pasts: &BTreeMap<TaskSlot, Past>) -> Room {
    let whole: Room = stages.iter().map(|&tasks| whole_shares(tasks, weights)).collect();
    let works: Vec<_> = weights.iter().map(|&weight| weight > 0).collect();
    let mut costs: Vec<Vec<_>> =
        vec![works.iter().map(|works| works.then_some(STRANGER_COST)).collect(); stages.len()];
    // A spare task costs what the host's last one would, if every host had one.
    claim(&mut plus_one(&whole, |_, host| works[host]), pasts, |stage, host, cost| {
        costs[stage][host] = Some(cost);
    });
    let mut due = whole_shares(stages.iter().sum(), weights);
    whole.iter().for_each(|stage| due.iter_mut().zip(stage).for_each(|(all, own)| *all -= own));
    let mut spares = Spares::new(costs, due);
    for (stage, &tasks) in stages.iter().enumerate() {
        (whole[stage].iter().sum()..i64::from(tasks)).for_each(|_| spares.give(stage));
    }
    plus_one(&whole, |stage, host| spares.given[stage][host])
}

fn plus_one(room: &Room, gets_one: impl Fn(usize, usize) -> bool) -> Room {
    let of_stage = |(stage, hosts): (usize, &Vec<i64>)| {
        (0..hosts.len()).map(|host| hosts[host] + i64::from(gets_one(stage, host))).collect()
    };
    room.iter().enumerate().map(of_stage).collect()
}

/// Gives each task the host that it prefers among those with room. `filled` hears the stage, the
/// host and the cost of each claim that leaves no room.
fn claim(
    room: &mut Room,
    pasts: &BTreeMap<TaskSlot, Past>,
    mut filled: impl FnMut(usize, usize, i64),
) -> Vec<Option<usize>> {
    let mut targets = vec![None; pasts.len()];
    for (preferred, cost) in PREFERENCES {
        for ((&(stage, _), past), target) in
            pasts.iter().zip(&mut targets).filter(|(_, target)| target.is_none())
        {
            *target = preferred(past).into_iter().find(|&host| room[stage][host] > 0);
            if let Some(host) = *target {
                room[stage][host] -= 1;
                if room[stage][host] == 0 {
                    filled(stage, host, cost);
                }
            }
        }
    }
    targets
}
