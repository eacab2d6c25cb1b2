//! State from 0.1.0 has JSON keys as they were spelled, and tables that lost their history in a
//! transform. Whatever shares keys with such state goes on in that way, so that it stays reachable.

use crate::{EdgeKind, Input, MARK, Op, PhysicalPlan, Pipeline, Producer, Shape, Source, Step};
use wasmill_formats::{Format, Keying};

impl Source {
    pub fn may_have_json_keys(&self) -> bool {
        self.key.is_some() || self.encoding.key == Format::Json || self.encoding.key.has_schema()
    }
}

impl Step {
    /// Whether it stores which rows each input key has written, to delete them again.
    pub fn remembers_keys(&self) -> bool {
        let gives_table = self.gives.kind == EdgeKind::Table && self.gives.window.is_none();
        self.op() == Op::Transform && self.rekeys() && gives_table
    }

    pub(crate) fn stores_keys(&self) -> bool {
        self.op().is_stateful() || self.remembers_keys()
    }

    /// Whether keys that a pointer gave meet JSON keys in it, so that their strings need quotes.
    pub fn quotes_keys(&self) -> bool {
        self.keying == Keying::ByValue && self.mixes_keys
    }
}

impl Pipeline {
    /// Fits it to the shapes that its stores' changelogs were declared with. Returns whether that
    /// changed anything, so that the pipeline must be planned again.
    pub fn keep_stored_keying<'a>(
        &mut self,
        plan: &PhysicalPlan,
        stored: impl Fn(&str) -> Option<&'a Shape>,
    ) -> bool {
        let mut spelled = Vec::new();
        for node in plan.stages.iter().flat_map(|stage| &stage.nodes) {
            let Some((index, store)) = node.work.step().zip(node.store) else { continue };
            let shape = stored(&plan.topic(plan.stores[store].changelog).name);
            let Some(shape) = shape.filter(|shape| !shape.contains_key(MARK)) else { continue };
            let step = &mut self.steps[index];
            if !step.stores_keys() {
                continue;
            }
            spelled.push(Producer::Step(index));
            for (side, name) in
                [(0, "input"), (1, if step.join().is_some() { "right" } else { "input" })]
            {
                let input = step.inputs.get(side).unwrap_or(&step.inputs[0]);
                let is_inherited = matches!(input.producer, Producer::Step(_));
                if is_inherited
                    && step.op() != Op::Transform
                    && shape.get(name).is_some_and(|kind| kind == "a table")
                {
                    step.takes[side].history = None;
                }
            }
        }
        let mut groups: Vec<_> =
            (0..self.steps.len()).map(|step| self.sharing_keys(step)).collect();
        let mut next = 0;
        while let Some(&part) = spelled.get(next) {
            spelled.extend(groups.extract_if(.., |group| group.contains(&part)).flatten());
            match part {
                Producer::Source(source) => self.sources[source].keying = Keying::AsSpelled,
                Producer::Step(step) => self.steps[step].keying = Keying::AsSpelled,
            }
            next += 1;
        }
        !spelled.is_empty()
    }

    /// The step, and those that spell the keys in its state.
    fn sharing_keys(&self, index: usize) -> Vec<Producer> {
        let step = &self.steps[index];
        let mut group = vec![Producer::Step(index)];
        for (side, input) in step.inputs.iter().enumerate().filter(|_| step.stores_keys()) {
            let is_regrouped = step.group_by().is_some() && (side == 0 || step.join().is_none());
            if !is_regrouped || step.takes[0].kind == EdgeKind::Table {
                self.add_spellers(input, &mut group);
            }
        }
        group
    }

    /// Those that give the input's keys, if these may be JSON.
    fn add_spellers(&self, input: &Input, found: &mut Vec<Producer>) {
        let mut pending = vec![input.producer];
        let mut seen = Vec::new();
        while let Some(part) = pending.pop() {
            if seen.contains(&part) {
                continue;
            }
            seen.push(part);
            match part {
                Producer::Source(source) => {
                    found.extend(self.sources[source].may_have_json_keys().then_some(part))
                }
                Producer::Step(step) => match &self.steps[step] {
                    step if step.join().is_some() => pending.push(step.inputs[0].producer),
                    step if step.group_by().is_some()
                        || (step.rekeys() && step.gives.key_is_field) =>
                    {
                        found.push(part)
                    }
                    // A plugin that sets keys may keep some.
                    step => {
                        found.extend(step.rekeys().then_some(part));
                        pending.extend(step.inputs.iter().map(|input| input.producer));
                    }
                },
            }
        }
    }
}
