//! Spreads tasks in proportion to the hosts' workers, to within one task in each stage and in all.

use super::Past;
use crate::control::TaskId;
use std::collections::BTreeMap;

/// What is left to give out of some tasks: each host's whole share, and the spare ones.
struct Quota {
    /// By host. It is -1 once the host has a spare one.
    due: Vec<i64>,
    spare: i64,
}

impl Quota {
    fn new(tasks: u32, weights: &[usize]) -> Quota {
        let total: usize = weights.iter().sum();
        let due: Vec<_> =
            weights.iter().map(|weight| (tasks as usize * weight / total) as i64).collect();
        Quota { spare: i64::from(tasks) - due.iter().sum::<i64>(), due }
    }

    fn admits(&self, host: usize) -> bool {
        self.due[host] > 0 || (self.due[host] == 0 && self.spare > 0)
    }

    fn take(&mut self, host: usize) {
        self.spare -= i64::from(self.due[host] <= 0);
        self.due[host] -= 1;
    }
}

struct Quotas<'a> {
    weights: &'a [usize],
    stages: Vec<Quota>,
    /// For the spare tasks of all stages together.
    spares: Quota,
}

impl Quotas<'_> {
    fn admits(&self, stage: usize, host: usize) -> bool {
        let stage = &self.stages[stage];
        self.weights[host] > 0
            && stage.admits(host)
            && (stage.due[host] > 0 || self.spares.admits(host))
    }

    fn take(&mut self, stage: usize, host: usize) {
        if self.stages[stage].due[host] <= 0 {
            self.spares.take(host);
        }
        self.stages[stage].take(host);
    }

    fn neediest(&self, stage: usize) -> Option<usize> {
        let working = (0..self.weights.len()).filter(|&host| self.weights[host] > 0);
        let own = &self.stages[stage];
        working.max_by_key(|&host| (own.admits(host), own.due[host], self.spares.due[host]))
    }
}

/// A host for each task. While the hosts are `settled`, every task keeps the one that it had.
pub(super) fn choose(
    stages: &[u32],
    weights: &[usize],
    pasts: &BTreeMap<TaskId, Past>,
    is_settled: bool,
) -> Vec<usize> {
    if let Some(kept) = pasts.values().map(|past| past.target.filter(|_| is_settled)).collect() {
        return kept;
    }
    let mut quotas = Quotas {
        weights,
        stages: stages.iter().map(|&tasks| Quota::new(tasks, weights)).collect(),
        spares: Quota::new(stages.iter().sum(), weights),
    };
    for stage in &quotas.stages {
        quotas.spares.due.iter_mut().zip(&stage.due).for_each(|(all, own)| *all -= own);
    }
    let preferences: [fn(&Past) -> Vec<usize>; 5] = [
        |past| past.if_it_has_state(past.target),
        |past| past.if_it_has_state(past.owner),
        |past| past.warm.clone(),
        |past| past.cold.clone(),
        |past| past.target.into_iter().collect(),
    ];
    let mut targets = vec![None; pasts.len()];
    for preferred in preferences {
        for ((&(stage, _), past), target) in
            pasts.iter().zip(&mut targets).filter(|(_, target)| target.is_none())
        {
            *target = preferred(past).into_iter().find(|&host| quotas.admits(stage, host));
            target.iter().for_each(|&host| quotas.take(stage, host));
        }
    }
    let complete = |(&(stage, _), target): (&TaskId, Option<usize>)| {
        target
            .or_else(|| quotas.neediest(stage).inspect(|&host| quotas.take(stage, host)))
            .unwrap_or(0)
    };
    pasts.keys().zip(targets).map(complete).collect()
}
