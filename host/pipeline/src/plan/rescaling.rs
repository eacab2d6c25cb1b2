//! State cannot move under a running task, so a job first opens with the partitions that its state has.

use super::{Home, Homes, Node, PhysicalPlan, Shape, Sorting};
use crate::Pipeline;

impl Pipeline {
    /// Returns the plan to open with. `plan` is the file's own, and `stored` gives the shape that a changelog was declared with.
    pub fn keep_stored_partitions<'a>(
        &mut self,
        plan: PhysicalPlan,
        stored: impl Fn(&str) -> Option<&'a Shape>,
    ) -> PhysicalPlan {
        let mut kept = plan.clone();
        // In order, since a step's count may follow that of one before it.
        for step in 0..self.steps.len() {
            let Some(store) =
                kept.locate(step).and_then(|it| it.1.store).filter(|_| self.steps[step].is_keyed())
            else {
                continue;
            };
            let count = stored(kept.name_in_homes(store)).and_then(|it| it.get("partitions"));
            let count = count.and_then(|it| it.parse().ok());
            if count.is_some_and(|it| it != kept.store_partitions(store)) {
                self.steps[step].stored_partitions = count;
                kept = plan.replan(self, Homes::default());
            }
        }
        let is_as_stored = |store: usize| {
            let moves = |shape: &Shape| shape.get("repartitioned").cloned();
            let stored = stored(kept.name_in_homes(store));
            stored.is_none_or(|it| moves(it) == moves(&kept.stores[store].shape))
        };
        if (0..kept.stores.len()).all(is_as_stored) {
            return kept;
        }
        // Something else has changed, and the file's own plan shows what.
        self.forget_stored_partitions();
        plan
    }

    pub fn awaits_rescaling(&self) -> bool {
        self.steps.iter().any(|step| step.stored_partitions.is_some())
    }

    pub fn forget_stored_partitions(&mut self) {
        self.steps.iter_mut().for_each(|step| step.stored_partitions = None);
    }
}

impl PhysicalPlan {
    /// The partition of a table's input that a key's rows were in while that side of the store was in place.
    /// It is the task's `own`, unless the store has gone to other partitions since.
    pub fn partition_in_place(&self, store: usize, side: usize, key: &[u8], own: u32) -> u32 {
        let mut nodes = self.stages.iter().flat_map(|stage| &stage.nodes);
        let reader =
            nodes.find(|it| it.store == Some(store) && it.keeps_newest_for == Some(side as u8));
        let senders =
            reader.and_then(|it| self.writer_of(it.topic?)).map(|it| self.stages[it].partitions);
        let senders = senders.filter(|&it| it != self.store_partitions(store));
        senders.map_or(own, |it| self.stores[store].home.unwrap_or(Home::ANY).partition_of(key, it))
    }

    /// If this is the store of a lookup: the home that the steps around it expect its waiting rows to be in.
    pub fn home_of_waiting_rows(&self, store: usize) -> Option<Home> {
        let nodes = &self.stages[self.stage_of(store)?].nodes;
        let is_its = |it: &Node| it.store == Some(store) && it.sorting == Some(Sorting::ByAnswer);
        let own = nodes.iter().position(is_its)?;
        let home = |node: &Node| self.stores[node.store?].home.filter(|it| !it.fits.is_empty());
        let mut reached = vec![own];
        for (index, node) in nodes.iter().enumerate().skip(own) {
            if node.inputs.iter().any(|port| reached.contains(&port.node)) {
                reached.push(index);
            }
        }
        let before = std::iter::successors(Some(own), |&it| Some(nodes[it].inputs.first()?.node));
        reached.into_iter().chain(before).find_map(|node| home(&nodes[node]))
    }

    /// The partition in which a node now gets a key that it once had in the partition `was`.
    pub fn partition_now(&self, stage: usize, node: usize, key: Option<&[u8]>, was: u32) -> u32 {
        let (nodes, mut node) = (&self.stages[stage].nodes, node);
        loop {
            let home = nodes[node].store.and_then(|it| Some((it, self.stores[it].home?)));
            match (home.filter(|it| !it.1.fits.is_empty()).zip(key), nodes[node].inputs.first()) {
                (Some(((store, home), key)), _) => {
                    return home.partition_of(key, self.store_partitions(store));
                }
                (None, Some(input)) => node = input.node,
                (None, None) => {
                    return was % nodes[node].topic.map_or(1, |it| self.topic(it).partitions);
                }
            }
        }
    }
}
