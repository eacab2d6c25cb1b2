//! Runs an aggregate's [`Plan`], as the SDKs do in a plugin.

use crate::batch::OUTPUT_BYTES_MAX;
use crate::{Column, Failure, Plan, Reply};

/// One call to a built-in. Rows go by their numbers in it.
pub(super) trait Accumulate {
    type Acc: Clone;

    fn empty(&self) -> Self::Acc;
    fn read(&self, stored: &[u8]) -> Result<Self::Acc, String>;
    fn fold(&self, acc: &mut Self::Acc, row: usize) -> Result<(), String>;
    fn subtract(&self, acc: &mut Self::Acc, row: usize) -> Result<(), String>;
    fn merge(&self, acc: &mut Self::Acc, later: &Self::Acc) -> Result<(), String>;
    /// It and `keep` add one row.
    fn result(&mut self, acc: &Self::Acc, results: Results) -> Result<(), String>;
    fn keep(&self, acc: &Self::Acc, kept: &mut Column) -> Result<(), String>;
}

pub(super) struct Results<'a> {
    pub column: &'a mut Column,
    pub plan: &'a Plan,
    pub slot: usize,
}

#[inline]
pub(super) fn run<A: Accumulate>(logic: &mut A, plan: &Plan) -> Result<Reply, Failure> {
    let mut accs = Vec::with_capacity(plan.accumulators.len());
    for slot in 0..plan.accumulators.len() {
        accs.push(
            plan.accumulators
                .get(slot)
                .map_or_else(|| Ok(logic.empty()), |it| logic.read(it.bytes))?,
        );
    }
    let mut reply = Reply::default();
    for &[operation, slot, argument] in &plan.steps {
        let (slot, argument) = (slot as usize, argument as usize);
        let at_row = |message| Failure::at(argument, message);
        match operation {
            Plan::FOLD => logic.fold(&mut accs[slot], argument).map_err(at_row)?,
            Plan::SUBTRACT => logic.subtract(&mut accs[slot], argument).map_err(at_row)?,
            Plan::MERGE => {
                let [acc, later] = (accs.get_disjoint_mut([slot, argument]))
                    .map_err(|_| "the plan merges a slot with itself".to_owned())?;
                logic.merge(acc, later)?;
            }
            Plan::COPY => accs[slot] = accs[argument].clone(),
            Plan::MOVE => accs[slot] = std::mem::replace(&mut accs[argument], logic.empty()),
            Plan::RESULT => {
                logic.result(&accs[slot], Results { column: &mut reply.results, plan, slot })?;
                check_size(&reply.results)?;
            }
            Plan::KEEP => {
                logic.keep(&accs[slot], &mut reply.kept)?;
                check_size(&reply.kept)?;
            }
            _ => accs[slot] = logic.empty(),
        }
    }
    Ok(reply)
}

#[inline]
pub(super) fn check_size(column: &Column) -> Result<(), Failure> {
    if column.data.len() > OUTPUT_BYTES_MAX { Err(Failure::TooLarge) } else { Ok(()) }
}
