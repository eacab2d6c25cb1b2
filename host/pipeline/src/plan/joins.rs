use super::planner::{Planner, Spread};
use super::{Port, Work};
use crate::{Join, JoinKind};

impl Planner<'_> {
    pub fn add_join(&mut self, index: usize, join: &Join) {
        let step = &self.pipeline.steps[index];
        let mut left = self.input(index, &step.inputs[0]);
        if join.kind() == JoinKind::StreamGlobal {
            let spread = self.spread_of(&[left]);
            let store = self.step_store(index, "", spread.partitions, &[]);
            self.node(Work::Step(index), vec![left], Some(store), spread);
            return;
        }
        let mut right = self.input(index, &step.inputs[1]);
        if step.group_by().is_some()
            || !self.spread_of(&[left]).is_placed_like(self.spread_of(&[right]))
        {
            [left, right] = [left, right].map(|side| self.unplaced(index, side));
        }
        if join.kind() == JoinKind::ForeignKey {
            return self.add_foreign_key_join(index, left, right);
        }
        if step.group_by().is_some() {
            left = self.regroup(index, vec![left]);
        }
        // A table stays where it is, so that a stream never has to wait for its rows to arrive.
        let partitions = match [left, right].map(|side| self.spread_of(&[side])) {
            [left, right]
                if right.by_key && (!left.by_key || join.kind() == JoinKind::StreamTable) =>
            {
                right.partitions
            }
            [left, right] if left.by_key && !right.by_key => left.partitions,
            [left, right] => left.partitions.max(right.partitions),
        };
        let partitions = self.own_partitions(index, partitions);
        let store = self.step_store(index, "", partitions, &[&[left], &[right]]);
        let left = self.by_key(index, ".left", vec![left], store)[0];
        let right = self.by_key(index, ".right", vec![right], store)[0];
        let mut spread = self.spread_of(&[left, right]);
        let is_table_join = join.kind() == JoinKind::StreamTable;
        if is_table_join {
            spread.in_source_order = self.spread_of(&[left]).in_source_order;
        }
        let is_self_timed = spread.in_source_order;
        spread.by_key = step.group_by().is_none();
        spread.in_source_order &= step.window().is_none() && join.grace().is_none();
        let port = self.node(Work::Step(index), vec![left, right], Some(store), spread);
        self.nodes[port.node].is_self_timed = is_self_timed;
    }

    /// What Wasmill moves cannot meet a side that was placed by other bytes, so that moves too.
    fn unplaced(&mut self, index: usize, side: Port) -> Port {
        let spread = self.spread_of(&[side]);
        if !spread.by_key || spread.hashed_as.is_none() {
            return side;
        }
        self.node(Work::Forward(index), vec![side], None, Spread { by_key: false, ..spread })
    }

    /// Each left row's lookup travels to the right row's partition, and the answer travels back.
    fn add_foreign_key_join(&mut self, index: usize, left: Port, right: Port) {
        let partitions = self.own_partitions(index, self.spread_of(&[left]).partitions);
        let store = self.step_store(index, "", partitions, &[&[left]]);
        let left = self.by_key(index, ".left", vec![left], store)[0];
        let lookups = self.regroup(index, vec![left]);
        let right_store =
            self.step_store(index, ".right", self.spread_of(&[right]).partitions, &[&[right]]);
        let lookups = self.by_key(index, ".lookup", vec![lookups], right_store)[0];
        let right = self.by_key(index, ".right", vec![right], right_store)[0];
        let spread = Spread { by_key: false, ..self.spread_of(&[lookups, right]) };
        let answers =
            self.node(Work::Answer(index), vec![lookups, right], Some(right_store), spread);
        let answers = self.by_key(index, ".answer", vec![answers], store)[0];
        let spread = Spread { by_key: true, ..self.spread_of(&[left, answers]) };
        self.node(Work::Step(index), vec![left, answers], Some(store), spread);
    }
}
