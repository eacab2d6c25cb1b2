//! Keeps a job's plan true to the partitions that its keys are in. See [`Homes`].
//!
//! A task takes only records that fit every partitioner that it expects of their source. Those are
//! at home however the sets narrow later, so hosts need not be in step. At any other record, the
//! host's workers wait while it posts what was found. Then either they go on, expecting less, or
//! the plan has changed, and every host stops its job and opens it again.

mod floors;
mod read_ahead;
mod sampling;

pub(crate) use floors::Floors;
pub(crate) use read_ahead::ReadAhead;
pub(crate) use sampling::find;

use crate::control::{ClusterMetadata, Control, Message};
use crate::{Error, Job, Result, TopicValidation};
use std::sync::Arc;
use wasmill_engine::Task;
use wasmill_formats::Partitioners;
use wasmill_pipeline::{Homes, PhysicalPlan, Pipeline, TopicRole};

/// A post is void only if another host's came first, and the sets cannot narrow for long.
const POSTS_MAX: usize = 16;

/// What a host's workers and its own thread tell each other. Both lists are by source.
pub(crate) struct Fits {
    expected: Vec<Partitioners>,
    found: Vec<Partitioners>,
    /// Of the homes that the host last acted on.
    revision: u32,
    is_outdated: bool,
}

impl Fits {
    pub fn new(plan: &PhysicalPlan) -> Fits {
        let expected = plan.source_fits.clone();
        Fits {
            found: vec![Partitioners::ALL; expected.len()],
            expected,
            revision: 0,
            is_outdated: false,
        }
    }

    fn narrow(&mut self, found: &[Partitioners]) {
        self.found.iter_mut().zip(found).for_each(|(known, &found)| *known = known.and(found));
    }

    fn has_news(&self) -> bool {
        self.found.iter().zip(&self.expected).any(|(found, &expected)| !found.includes(expected))
    }
}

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
        drop(metadata);
        control.post(&[Message::Homes { revision, homes: planned.homes }.posting(&new_id())])?;
    }
    Err(Error::retry("other hosts keep changing how the job's inputs are partitioned"))
}

impl Job {
    /// Has it stop, to be opened again.
    pub(crate) fn outdate(&self) {
        self.fits.lock().is_outdated = true;
        self.stop();
    }

    /// Whether it has stopped because an input now has to be repartitioned, or a global table be
    /// loaded afresh. See [`Job::reopen`].
    pub fn is_outdated(&self) -> bool {
        self.fits.lock().is_outdated
    }

    /// The same job on its new plan, with the versions that it had. Call once its host and its
    /// workers have been dropped.
    pub fn reopen(&self) -> Result<Arc<Job>> {
        let (pipeline, parts) = (self.topology.pipeline.clone(), self.parts.clone());
        Job::open(TopicValidation::run(pipeline, &parts.log, &parts.clock, false)?, parts)
    }

    /// Whether the workers must take no input for now. A stray's own task would wait anyway, but the
    /// others would let their clocks run past it.
    pub(crate) fn awaits_homes(&self) -> bool {
        let fits = self.fits.lock();
        fits.is_outdated || fits.has_news()
    }

    pub(crate) fn exchange_fits<'a>(&self, tasks: impl Iterator<Item = &'a mut Task>) {
        let mut fits = self.fits.lock();
        for task in tasks {
            task.exchange_fits(|source, found| {
                // Files are fed to the partitions that the plan expects.
                if self.capabilities.is_fed_in_order {
                    return Partitioners::NONE;
                }
                fits.found[source] = fits.found[source].and(found);
                fits.expected[source]
            });
        }
    }

    /// Whether the job has yet to act on all that the control topic says of homes.
    pub(crate) fn is_behind_homes(&self, metadata: &ClusterMetadata) -> bool {
        self.fits.lock().revision != metadata.homes_revision
    }

    /// Posts what the workers have found, and acts on what any host has posted.
    pub(crate) fn follow_homes(&self) -> Result<()> {
        let (pipeline, plan) = (&self.topology.pipeline, &self.topology.plan);
        let is_behind = self.is_behind_homes(&self.control.metadata());
        if self.is_stopping() || !(is_behind || self.awaits_homes()) {
            return Ok(());
        }
        let found = self.fits.lock().found.clone();
        let named = (found.into_iter().enumerate())
            .filter_map(|(source, fits)| Some((plan.source_in_homes(source)?.to_owned(), fits)));
        let found = Homes { sources: named.collect(), ..Homes::default() };
        let (planned, revision) = settle(&self.control, pipeline, plan, &found, || self.new_id())?;
        let mut fits = self.fits.lock();
        if planned.runs_like(plan) {
            (fits.expected, fits.revision) = (planned.source_fits, revision);
            return Ok(());
        }
        let added = planned.topics.iter().filter(|topic| {
            topic.role == TopicRole::Repartition
                && plan.topics.iter().all(|it| it.name != topic.name)
        });
        tracing::info!(
            "keys have come in other partitions than their state is in, so they go through `{}` from now on",
            added.map(|topic| topic.name.as_str()).collect::<Vec<_>>().join("` and `")
        );
        drop(fits);
        self.outdate();
        Ok(())
    }
}
