//! A step with no `kind` makes a stream of a table's updates. Where a later step would take that
//! for the table, the author must say which is meant.

use super::Checked;
use super::graph::input_span;
use crate::file::StepTable;
use crate::{Diagnostic, EdgeKind, Input, LogicSource, Op, Pipeline, Producer, Step};

/// These built-ins keep tombstones from some output, unless their step gives a table. So does `sql` with a `where`.
const DROPPING_DELETES: [&str; 4] = ["filter", "rekey", "flatten", "route"];

/// By step, the table's updates that it passes on without having said so.
#[derive(Default)]
pub(super) struct Kinds(Vec<Option<Updates>>);

#[derive(Clone)]
struct Updates {
    table: String,
    /// The step that has made a stream of them.
    first_step: String,
    lack_deletes: bool,
}

impl Kinds {
    fn updates_in<'a>(&'a self, inputs: &'a [Input]) -> impl Iterator<Item = &'a Updates> {
        inputs.iter().filter_map(|input| match input.producer {
            Producer::Step(step) => self.0[step].as_ref(),
            Producer::Source(_) => None,
        })
    }

    /// Before a join is checked, which would ask for the window of a join of streams.
    pub fn refuse_as_right_side(&self, table: &StepTable, inputs: &[Input]) -> Checked<()> {
        let is_table_join = *table.op.get_ref() == Op::Join && table.window.is_none();
        match self.updates_in(inputs.get(1..).unwrap_or_default()).next() {
            Some(updates) if is_table_join => Err(updates.refusal(
                table,
                format!("this would join the table `{}` as a stream", updates.table),
                ["join its current rows", "join each update, within a `window`"],
            )),
            _ => Ok(()),
        }
    }

    pub fn add(&mut self, step: &mut Step, table: &StepTable, so_far: &Pipeline) -> Checked<()> {
        let taken = self.updates_in(&step.inputs).max_by_key(|it| it.lack_deletes).cloned();
        taken.iter().try_for_each(|updates| updates.refuse_in(step, table))?;
        let own = step.inputs.iter().find(|input| so_far.edge(input).kind == EdgeKind::Table);
        let own = own.map(|input| Updates {
            table: input.name.clone(),
            first_step: step.name.clone(),
            lack_deletes: false,
        });
        let passes_on =
            matches!(step.op(), Op::Transform | Op::Process | Op::Lookup) && table.kind.is_none();
        let mut given = taken.or(own).filter(|_| passes_on);
        if let Some(updates) = &mut given {
            updates.lack_deletes |= matches!(&step.logic,
                LogicSource::Builtin(name) if DROPPING_DELETES.contains(&name.as_str())
                    || (name == "sql" && step.config.json().get("where").is_some() && step.op() == Op::Transform));
            step.drops_deletes = updates.lack_deletes;
        }
        self.0.push(given);
        Ok(())
    }
}

impl Updates {
    fn refuse_in(&self, step: &Step, table: &StepTable) -> Checked<()> {
        let name = &self.table;
        let (message, choices) = match () {
            () if step.op() == Op::Aggregate => (
                format!("this would aggregate every update of the table `{name}`"),
                ["aggregate the current rows", "count each update as an event"],
            ),
            () if step.is_table_join() => (
                format!(
                    "this would look up each update of the table `{name}` as an event, and miss \
                     its deletes and later changes on the right"
                ),
                ["join the two tables", "look up each update"],
            ),
            () if self.lack_deletes && step.gives.kind == EdgeKind::Table => (
                format!("this table would keep rows that are deleted from the table `{name}`"),
                ["delete them here too", "keep them"],
            ),
            () => return Ok(()),
        };
        Err(self.refusal(table, message, choices))
    }

    fn refusal(&self, table: &StepTable, message: String, choices: [&str; 2]) -> Diagnostic {
        let [as_table, as_stream] = choices;
        Diagnostic::at(input_span(table), message).help(format!(
            "in step `{}` and any between, write kind = \"table\" to {as_table}, \
             or kind = \"stream\" to {as_stream}",
            self.first_step
        ))
    }
}
