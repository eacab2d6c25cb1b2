//! Chooses each store's [home](super::home), and which of its inputs have to move.

use super::planner::Planner;
use super::{Exit, Partitioning, PhysicalPlan, Port, Work};
use crate::{Home, Homes, Op, Pipeline, Step};
use wasmill_formats::Partitioners;

impl PhysicalPlan {
    /// The plan of the same pipeline and topics, given what is known now.
    pub fn replan(&self, pipeline: &Pipeline, homes: Homes) -> PhysicalPlan {
        let count = |name: &str| {
            self.topics.iter().find(|topic| topic.name == name).map_or(1, |topic| topic.partitions)
        };
        let partitioning =
            if self.is_single { Partitioning::Single } else { Partitioning::Counts(&count) };
        super::planner::plan(pipeline, partitioning, homes)
    }

    /// Whether the tasks of both send each record to the same place.
    pub fn runs_like(&self, other: &PhysicalPlan) -> bool {
        self.routes().eq(other.routes())
    }

    /// Whether each key of a store that had so many partitions and this home is still where it belongs.
    pub fn leaves_keys_in_place(&self, store: usize, partitions: u32, home: Option<Home>) -> bool {
        let is_within = |(old, new): (Home, Home)| {
            old.hashed_as == new.hashed_as && old.fits.includes(new.fits)
        };
        let own = self.stores[store].home;
        self.store_partitions(store) == partitions
            && (own.is_none() || home.zip(own).is_some_and(is_within))
    }

    fn routes(&self) -> impl Iterator<Item = (&str, Home)> {
        let exits = self.stages.iter().flat_map(|stage| &stage.nodes).flat_map(|node| &node.exits);
        exits.map(|&Exit { topic, home, .. }| (self.topic(topic).name.as_str(), home))
    }

    /// Whether the source's records move the clock of a step that closes windows or fires timers, and
    /// that would have to take a stray from another partition with no floor to fall back to.
    pub fn is_timed_in_place(&self, pipeline: &Pipeline, source: usize) -> bool {
        let relies_on_it = |store: usize| self.stores[store].sources_in_place.contains(&source);
        let is_timed = |step: &Step| step.window().is_some() || step.op() == Op::Process;
        let mut nodes = self.stages.iter().flat_map(|stage| &stage.nodes);
        !self.source_fits[source].is_empty()
            && nodes.any(|node| {
                node.store.is_some_and(relies_on_it)
                    && matches!(node.work, Work::Step(_))
                    && (node.floor_sources.is_empty() || node.patience.delays_results)
                    && node.work.step().is_some_and(|step| is_timed(&pipeline.steps[step]))
            })
    }

    /// Whether any step needs to know the lowest clock among the source's partitions.
    pub fn has_floor(&self, source: usize) -> bool {
        let mut nodes = self.stages.iter().flat_map(|stage| &stage.nodes);
        nodes.any(|node| node.floor_sources.contains(&source))
    }

    /// What [`Homes`] calls a store.
    pub fn name_in_homes(&self, store: usize) -> &str {
        &self.topic(self.stores[store].changelog).name
    }

    /// What [`Homes`] calls a source. A global table has no partitions to be in.
    pub fn source_in_homes(&self, source: usize) -> Option<&str> {
        let mut nodes = self.stages.iter().flat_map(|stage| &stage.nodes);
        Some(self.name_in_homes(nodes.find(|node| node.work == Work::Source(source))?.store?))
    }
}

impl Planner<'_> {
    pub(super) fn source_fits(&self, source: usize, store: usize) -> Partitioners {
        let known = self.plan.homes.sources.get(self.plan.name_in_homes(store));
        self.pipeline.sources[source].fits.and(known.copied().unwrap_or(Partitioners::ALL))
    }

    /// Narrows a store's home to suit its `sides`. The last comes first, since that is a join's table.
    pub(super) fn choose_home(&mut self, store: usize, sides: &[&[Port]]) {
        let partitions = self.plan.store_partitions(store);
        if sides.is_empty() || partitions == 1 {
            return;
        }
        let known = self.plan.homes.stores.get(self.plan.name_in_homes(store));
        let mut home = Home { fits: known.copied().unwrap_or(Partitioners::ALL), hashed_as: None };
        for side in sides.iter().rev().filter(|side| !self.must_move(side, partitions)) {
            let spread = self.spread_of(side);
            home = Home { fits: home.fits.towards(spread.fits), hashed_as: spread.hashed_as };
        }
        self.set_home(store, home);
    }

    /// Nothing if these inputs, a side of the store, stay in place. Else where they are to be sent.
    pub(super) fn destination(
        &mut self,
        inputs: &[Port],
        store: usize,
        side: &str,
    ) -> Option<Home> {
        let must_move = self.must_move(inputs, self.plan.store_partitions(store));
        let name = format!("{}{side}", self.plan.name_in_homes(store));
        let Some(home) = self.plan.stores[store].home else {
            return (must_move || self.plan.homes.moved.contains(&name)).then_some(Home::ANY);
        };
        if !must_move {
            if self.spread_of(inputs).fits.includes(home.fits)
                && !self.plan.homes.moved.contains(&name)
            {
                self.rely_on(inputs, store);
                return None;
            }
            self.plan.homes.moved.insert(name);
        }
        let home = Home { fits: Partitioners::only(home.fits.preferred()), ..home };
        self.set_home(store, home);
        Some(home)
    }

    fn set_home(&mut self, store: usize, home: Home) {
        let name = self.plan.name_in_homes(store).to_owned();
        self.plan.homes.stores.insert(name, home.fits);
        self.plan.stores[store].home = Some(home);
    }

    /// Has the sources that feed these inputs with no topic in between check their keys.
    fn rely_on(&mut self, inputs: &[Port], store: usize) {
        let is_known = self.plan.stores[store].home.is_some_and(|home| !home.fits.is_empty());
        let mut is_upstream = vec![false; self.nodes.len()];
        inputs.iter().for_each(|port| is_upstream[port.node] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if !is_upstream[index] {
                continue;
            }
            node.inputs.iter().for_each(|port| is_upstream[port.node] = true);
            if let Work::Source(source) = node.work {
                self.plan.stores[store].sources_in_place.push(source);
                if is_known {
                    self.plan.source_fits[source] = self.spreads[index].fits;
                }
            }
        }
    }
}
