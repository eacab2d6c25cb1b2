//! Keeps a job's plan true to the partitions that its keys are in. See [`Homes`].
//!
//! A task takes only records that fit every partitioner that it expects of their source. Those are
//! at home however the sets narrow later, so hosts need not be in step. At any other record, the
//! host's workers wait while it posts what was found. Then either they go on, expecting less, or
//! the plan has changed, and every host stops its job and opens it again.

mod floors;
mod order;
mod passage;
mod read_ahead;
mod sampling;

pub(crate) use floors::Floors;
pub(crate) use order::KeyOrder;
pub(crate) use read_ahead::ReadAhead;
pub(crate) use sampling::{counts_between, find};

use crate::control::{Control, Message};
use crate::{Error, Job, Result};
use wasmill_pipeline::{Homes, PhysicalPlan, Pipeline, TopicRole};

/// A post is void only if another host's came first, and the sets cannot narrow for long.
const POSTS_MAX: usize = 16;

/// Adds what was `found` to the control topic, and returns the plan that all hosts now come to,
/// with the revision of its homes.
pub(crate) fn settle(
    control: &Control,
    pipeline: &Pipeline,
    plan: &PhysicalPlan,
    found: &Homes,
    new_id: impl Fn() -> String,
) -> Result<(PhysicalPlan, u32)> {
    for _ in 0..POSTS_MAX {
        let metadata = control.metadata();
        let planned = plan.replan(pipeline, metadata.homes.narrowed_by(found));
        if planned.homes == metadata.homes {
            return Ok((planned, metadata.homes_revision));
        }
        let revision = metadata.homes_revision + 1;
        control.post(&[Message::Homes { revision, homes: planned.homes }.posting(&new_id())])?;
    }
    Err(Error::retry("other hosts keep changing how the job's inputs are partitioned"))
}

/// Posts what the workers have found, and acts on what any host has posted, a new edition too.
pub(crate) fn follow_homes(job: &Job) -> Result<()> {
    if !job.is_stopping() && !job.is_of_edition(&job.control.metadata()) {
        tracing::info!(
            "the job's state has been replaced, by a rewind or a move to other partitions, so its tasks start again"
        );
        job.outdate();
    }
    if !job.is_stopping() && !keeps_plan(job)? {
        job.outdate();
    }
    Ok(())
}

/// Whether its plan is still right, with what its workers have found and what any host has posted.
pub(crate) fn keeps_plan(job: &Job) -> Result<bool> {
    let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
    if !job.key_checks.is_behind_homes(&job.control.metadata()) && !job.awaits_homes() {
        return Ok(true);
    }
    let found = job.key_checks.fits.lock().found.clone();
    let named = (found.into_iter().enumerate())
        .filter_map(|(source, fits)| Some((plan.source_in_homes(source)?.to_owned(), fits)));
    let found = Homes { sources: named.collect(), ..Homes::default() };
    let (planned, revision) = settle(&job.control, pipeline, plan, &found, || job.new_id())?;
    let mut fits = job.key_checks.fits.lock();
    if planned.runs_like(plan) {
        (fits.expected, fits.revision) = (planned.source_fits, revision);
        return Ok(true);
    }
    let added = planned.topics.iter().filter(|topic| {
        topic.role == TopicRole::Repartition && plan.topics.iter().all(|it| it.name != topic.name)
    });
    tracing::info!(
        "keys have come in other partitions than their state is in, so they go through `{}` from now on",
        added.map(|topic| topic.name.as_str()).collect::<Vec<_>>().join("` and `")
    );
    Ok(false)
}
