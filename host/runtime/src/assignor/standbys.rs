//! Places standbys. Those of one host's tasks go to many hosts, which share its work if it fails.

use super::Past;
use crate::control::TaskSlot;
use std::collections::BTreeMap;

/// Up to `wanted` hosts for each task, other than its owner and its target, which `places` gives.
pub(super) fn choose(
    wanted: usize,
    weights: &[usize],
    pasts: &BTreeMap<TaskSlot, Past>,
    places: &[[usize; 2]],
) -> Vec<Vec<usize>> {
    let total: usize = weights.iter().sum();
    let mut room: Vec<_> = weights
        .iter()
        .map(|weight| (places.len() * wanted * weight).div_ceil(total) as i64)
        .collect();
    let mut backing = BTreeMap::<[usize; 2], usize>::new();
    let mut chosen = vec![Vec::new(); places.len()];
    for is_sticky in [true, false] {
        for ((past, place), chosen) in pasts.values().zip(places).zip(&mut chosen) {
            while chosen.len() < wanted {
                let is_free = |host: &usize| {
                    weights[*host] > 0 && !place.contains(host) && !chosen.contains(host)
                };
                let fitness = |&host: &usize| {
                    let shared = backing.get(&[place[1], host]).unwrap_or(&0);
                    (room[host] <= 0, !past.cold.contains(&host), *shared, -room[host])
                };
                let next = match is_sticky {
                    true => past
                        .standbys
                        .iter()
                        .chain(&past.warm)
                        .copied()
                        .filter(is_free)
                        .find(|&host| room[host] > 0),
                    false => (0..weights.len()).filter(is_free).min_by_key(fitness),
                };
                let Some(host) = next else { break };
                chosen.push(host);
                room[host] -= 1;
                *backing.entry([place[1], host]).or_default() += 1;
            }
        }
    }
    chosen
}
