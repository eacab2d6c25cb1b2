//! The operators, each in a file or a folder of its own, and what they share.

pub(crate) mod aggregate;
mod context;
mod forward;
pub(crate) mod gaps;
mod holding;
pub(crate) mod join;
pub(crate) mod keys;
mod operator;
pub(crate) mod process;
mod regroup;
mod service_lookup;
pub(crate) mod tables;
mod transform;
mod unplaced;

pub(crate) use context::{Context, Unplaced};
pub(crate) use operator::Operator;

use wasmill_pipeline::{Operation, Pipeline, Work};

/// Nothing for a node that reads a topic.
pub(crate) fn of(pipeline: &Pipeline, work: Work) -> Option<Box<dyn Operator>> {
    Some(match work {
        Work::Source(_) | Work::Gathered(_) | Work::Repartitioned(_) => return None,
        Work::Regroup(_) => Box::new(regroup::Regroup),
        Work::Forward(_) => Box::new(forward::Forward),
        Work::Answer(_) => Box::new(join::ForeignKeyAnswers),
        Work::Step(step) => match &pipeline.steps[step].operation {
            Operation::Transform(_) => Box::new(transform::Transform),
            Operation::Process(_, order) => {
                Box::new(process::Process { is_ordered: order.is_some() })
            }
            Operation::Lookup(_) => Box::new(service_lookup::ServiceLookup),
            Operation::Aggregate(settings) => Box::new(aggregate::Aggregate::new(settings)),
            Operation::Join(settings) => join::of(settings),
        },
    })
}
