//! Gives out the tasks that are left when each host has its whole share of each stage.
//!
//! A host gets at most one of a stage, and all of them together keep the hosts' totals even. Among
//! such choices it finds the cheapest, as a minimum-cost flow from stages to hosts.

use std::collections::VecDeque;

/// For each task too many that a host has in all. It is more than any chain of exchanges can save.
const EXCESS_COST: i64 = 1 << 32;

pub(super) struct Spares {
    /// By stage and host. Nothing where the host takes no work.
    costs: Vec<Vec<Option<i64>>>,
    /// By host: how many it lacks of its whole share of all tasks.
    due: Vec<i64>,
    /// By stage and host.
    pub given: Vec<Vec<bool>>,
}

impl Spares {
    pub fn new(costs: Vec<Vec<Option<i64>>>, due: Vec<i64>) -> Spares {
        Spares { given: vec![vec![false; due.len()]; costs.len()], costs, due }
    }

    /// One more of this stage. Its taker may pass on one of another stage, and so on.
    pub fn give(&mut self, first: usize) {
        // The cheapest chain to each: its cost, and where its last link comes from.
        let mut to_host: Vec<Option<(i64, usize)>> = vec![None; self.due.len()];
        let mut to_stage: Vec<(i64, Option<usize>)> = vec![(i64::MAX, None); self.costs.len()];
        to_stage[first].0 = 0;
        let mut queue = VecDeque::from([first]);
        while let Some(stage) = queue.pop_front() {
            for host in (0..self.due.len()).filter(|&host| !self.given[stage][host]) {
                let cost = self.costs[stage][host].map(|cost| cost + to_stage[stage].0);
                let Some(cost) = cost.filter(|&new| to_host[host].is_none_or(|old| new < old.0))
                else {
                    continue;
                };
                to_host[host] = Some((cost, stage));
                for other in (0..self.costs.len()).filter(|&other| self.given[other][host]) {
                    let cost = cost - self.costs[other][host].unwrap_or(0);
                    if cost < to_stage[other].0 {
                        to_stage[other] = (cost, Some(host));
                        queue.push_back(other);
                    }
                }
            }
        }
        let excess = |host: usize| (1 - self.due[host]).max(0) * EXCESS_COST;
        let total = |host: usize| Some((to_host[host]?.0 + excess(host), host));
        let mut taker = (0..self.due.len()).filter_map(total).min().map(|(_, host)| host);
        taker.iter().for_each(|&host| self.due[host] -= 1);
        while let Some((host, (_, stage))) = taker.and_then(|host| Some((host, to_host[host]?))) {
            self.given[stage][host] = true;
            taker = to_stage[stage].1;
            taker.iter().for_each(|&giver| self.given[stage][giver] = false);
        }
    }
}
