//! Resolves `input` names, and orders steps after their inputs.

use super::{Checked, names};
use crate::file::{File, StepTable};
use crate::values::Names;
use crate::{Diagnostic, Input, Op, Producer};
use std::ops::Range;
use toml::Spanned;

/// An input's and a branch's number each cross to a plugin in one byte.
pub(super) const PORTS_MAX: usize = 255;
const PARTS_MAX: usize = 1000;

type NamedStep = (Spanned<String>, StepTable);

pub(super) struct Graph<'a> {
    sources: Vec<&'a str>,
    pub steps: Vec<&'a NamedStep>,
}

impl<'a> Graph<'a> {
    pub fn new(file: &'a File) -> Checked<Graph<'a>> {
        let sources = file.source.0.iter().map(|(name, _)| name);
        let mut seen = Vec::new();
        for name in sources.clone().chain(file.step.0.iter().map(|(name, _)| name)) {
            names::check_part_name(name)?;
            if seen.contains(&name) {
                let message = format!("`{}` names both a source and a step", name.get_ref());
                return Err(Diagnostic::at(name.span(), message).help("rename one of them"));
            }
            if seen.len() == PARTS_MAX {
                let message = format!("a pipeline has at most {PARTS_MAX} sources and steps");
                return Err(Diagnostic::at(name.span(), message).help("split it in two"));
            }
            seen.push(name);
        }
        let mut graph = Graph {
            sources: sources.map(|name| name.get_ref().as_str()).collect(),
            steps: file.step.0.iter().collect(),
        };
        graph.steps = graph.in_order()?;
        Ok(graph)
    }

    fn in_order(&self) -> Checked<Vec<&'a NamedStep>> {
        let inputs = (self.steps.iter())
            .map(|(_, table)| self.inputs_of(table))
            .collect::<Checked<Vec<_>>>()?;
        let mut placed = vec![false; self.steps.len()];
        let mut order = Vec::new();
        while let Some(stuck) = placed.iter().position(|placed| !placed) {
            let is_placed = |input: &Input| match input.producer {
                Producer::Source(_) => true,
                Producer::Step(step) => placed[step],
            };
            let ready = (0..placed.len()).find(|&i| !placed[i] && inputs[i].iter().all(is_placed));
            let Some(ready) = ready else {
                let span = input_span(&self.steps[stuck].1);
                return Err(Diagnostic::at(span, "following these inputs leads round in a cycle")
                    .help("every step must lead back to a source"));
            };
            placed[ready] = true;
            order.push(self.steps[ready]);
        }
        Ok(order)
    }

    /// A join's are its left and its right.
    pub fn inputs_of(&self, table: &StepTable) -> Checked<Vec<Input>> {
        let one = |name: &Spanned<String>| {
            self.resolve(&Spanned::new(name.span(), Names(vec![name.get_ref().clone()])))
        };
        match (table.op.get_ref(), &table.input, &table.left, &table.right) {
            (Op::Join, None, Some(left), Some(right)) => Ok([one(left)?, one(right)?].concat()),
            (Op::Join, ..) => Err(Diagnostic::at(
                input_span(table),
                "a join takes `left` and `right`, and no `input`",
            )),
            (_, Some(input), ..) => self.resolve(input),
            (_, None, ..) => Err(Diagnostic::at(table.op.span(), "this step has no `input`")),
        }
    }

    pub fn resolve(&self, names: &Spanned<Names>) -> Checked<Vec<Input>> {
        let refuse = |message: String| Diagnostic::at(names.span(), message);
        let Names(list) = names.get_ref();
        if !(1..=PORTS_MAX).contains(&list.len()) {
            return Err(refuse(format!("give 1 to {PORTS_MAX} inputs")));
        }
        let known = self.ports();
        let mut inputs = Vec::new();
        for name in list {
            let Some(input) = known.iter().find(|port| port.name == *name) else {
                let valid: Vec<_> = known.iter().map(|port| port.name.as_str()).collect();
                let message = format!("there is no source, step or branch `{name}`");
                return Err(refuse(message).suggest(name, &valid));
            };
            if inputs.contains(input) {
                return Err(refuse(format!("`{name}` is listed twice")));
            }
            inputs.push(input.clone());
        }
        Ok(inputs)
    }

    fn ports(&self) -> Vec<Input> {
        let port =
            |name: String, producer, branch| Input { stored: name.clone(), name, producer, branch };
        let mut ports: Vec<_> = (self.sources.iter().enumerate())
            .map(|(index, &name)| port(name.into(), Producer::Source(index), 0))
            .collect();
        for (index, (name, table)) in self.steps.iter().enumerate() {
            let (name, producer) = (name.get_ref(), Producer::Step(index));
            ports.push(port(name.clone(), producer, 0));
            let branches = branches_of(table).into_iter();
            for (branch, number) in branches.zip(1..=u8::MAX) {
                ports.push(port(format!("{name}.{branch}"), producer, number));
            }
        }
        ports
    }
}

pub(super) fn input_span(table: &StepTable) -> Range<usize> {
    let input = table.input.as_ref().map(Spanned::span);
    input.or(table.left.as_ref().map(Spanned::span)).unwrap_or(table.op.span())
}

/// Its `ordered`, if it is a process and that is true.
pub(super) fn process_order(table: &StepTable) -> Option<&Spanned<bool>> {
    table.ordered.as_ref().filter(|it| *it.get_ref() && *table.op.get_ref() == crate::Op::Process)
}

pub(super) fn branches_of(table: &StepTable) -> Vec<String> {
    match (&table.window, &table.outputs) {
        (Some(_), _) if *table.op.get_ref() == crate::Op::Aggregate => vec!["late".into()],
        _ if *table.op.get_ref() == crate::Op::Join => vec!["late".into()],
        (_, outputs) => {
            let own = outputs.iter().flat_map(Spanned::get_ref).cloned();
            own.chain(process_order(table).map(|_| "late".into())).collect()
        }
    }
}
