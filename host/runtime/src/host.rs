//! One host's member of the group. It follows plans and deploys, and tells the workers.
//!
//! The group gives membership and fencing only; tasks come from one plan per generation. A commit
//! carries its generation, so an old owner's is either rejected or already pending, and a pending
//! one holds up the new owner's start.

use crate::control::{Message, Verdict};
use crate::globals::Globals;
use crate::log::{Generation, GroupEvent, Membership, Offsets, Partition};
use crate::orders::{Assignment, Duty};
use crate::versions::{Duties, Version, Versions};
use crate::{Activity, Error, ErrorKind, Job, Result, plan};
use std::sync::Arc;
use std::time::Duration;
use wasmill_pipeline::TopicRole;

const PLAN_WAIT_MAX: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const PURGE_INTERVAL: Duration = Duration::from_secs(30);

pub struct Host {
    job: Arc<Job>,
    membership: Option<Box<dyn Membership>>,
    globals: Option<Globals>,
    phase: Phase,
    /// What the workers have been given.
    versions: Vec<Arc<Version>>,
    duties: Duties,
    watch_at: Duration,
    purge_at: Duration,
    purged: Offsets,
}

enum Phase {
    Joining,
    Planning {
        generation: Generation,
        since: Duration,
        posted: bool,
    },
    Working,
    /// No task is given out again before every worker has let go of its old ones.
    Releasing,
    Stopping,
}

/// Workers must not outlive their host, even one that panicked.
impl Drop for Host {
    fn drop(&mut self) {
        self.take_tasks_back(Duty::Stop, Phase::Stopping);
    }
}

impl Host {
    pub fn join(job: Arc<Job>) -> Result<Host> {
        let (pipeline, layout) = (&job.blueprint.pipeline, &job.blueprint.layout);
        let inputs: Vec<_> = (layout.topics.iter())
            .filter(|topic| matches!(topic.role, TopicRole::Source | TopicRole::Repartition))
            .map(|topic| topic.name.as_str())
            .collect();
        let mut host = Host {
            membership: None,
            globals: Globals::start(&job)?,
            phase: Phase::Joining,
            versions: Vec::new(),
            duties: Duties::default(),
            purge_at: job.parts.clock.elapsed() + PURGE_INTERVAL,
            watch_at: job.parts.clock.elapsed() + WATCH_INTERVAL,
            purged: Offsets::new(),
            job: job.clone(),
        };
        (0..job.versions.len()).try_for_each(|step| job.follow_lineage(step).map(drop))?;
        host.pass_on_versions();
        host.membership = Some(job.parts.log.join(&pipeline.name, &job.parts.host, &inputs)?);
        Ok(host)
    }

    pub fn stop(&self) {
        self.job.stop();
    }

    /// Waits up to `wait` for news. After an error, stop and step on until `Stopped`.
    pub fn step(&mut self, wait: Duration) -> Result<Activity> {
        match self.try_step(wait) {
            Err(error) if matches!(error.kind, ErrorKind::Retry | ErrorKind::Restart) => {
                tracing::warn!("{error}; trying again");
                Ok(Activity::Idle)
            }
            outcome => outcome,
        }
    }

    fn try_step(&mut self, wait: Duration) -> Result<Activity> {
        if self.job.is_stopping() && !matches!(self.phase, Phase::Stopping) {
            self.take_tasks_back(Duty::Stop, Phase::Stopping);
        }
        let is_loading = !self.job.is_stopping() && self.follow_globals()?;
        let wait = if is_loading { Duration::ZERO } else { wait };
        let all_obeyed = self.job.desks.iter().all(|desk| desk.has_obeyed());
        let Some(membership) = &mut self.membership else {
            return Ok(Activity::Stopped);
        };
        match self.phase {
            Phase::Stopping | Phase::Releasing if !all_obeyed => return Ok(Activity::Idle),
            Phase::Stopping => {
                self.membership = None;
                return Ok(Activity::Stopped);
            }
            Phase::Releasing => {
                membership.acknowledge()?;
                self.phase = Phase::Joining;
            }
            _ => {}
        }
        match membership.poll(wait)? {
            Some(GroupEvent::Assigned(generation)) => {
                let since = self.job.parts.clock.elapsed();
                self.phase = Phase::Planning { generation, since, posted: false };
            }
            Some(GroupEvent::Revoked) => self.take_tasks_back(Duty::Release, Phase::Releasing),
            Some(GroupEvent::Lost) => self.take_tasks_back(Duty::Abort, Phase::Releasing),
            None => {}
        }
        self.job.control.lock().poll(Duration::ZERO)?;
        self.duties.carry_out(&self.job, &self.versions)?;
        self.pass_on_versions();
        self.follow_plan()?;
        self.purge_repartitions()?;
        if self.job.parts.clock.elapsed() >= self.watch_at {
            self.watch_at = self.job.parts.clock.elapsed() + WATCH_INTERVAL;
            self.job.watch.lock().check(&*self.job.parts.log)?;
        }
        Ok(Activity::Busy)
    }

    /// Applies what has come for the global tables, and returns whether anything had.
    pub fn follow_globals(&mut self) -> Result<bool> {
        // A reader that has failed cannot be trusted to have handed over all.
        let outcome = self.globals.as_mut().map_or(Ok(false), |globals| globals.follow(&self.job));
        outcome.map_err(|error| Error::refused(error.message))
    }

    fn take_tasks_back(&mut self, duty: Duty, phase: Phase) {
        *self.job.generation.lock() = None;
        for desk in &self.job.desks {
            desk.order(|orders| orders.duty = duty.clone());
        }
        self.phase = phase;
    }

    fn pass_on_versions(&mut self) {
        let versions: Vec<_> = self.job.versions.iter().filter_map(Versions::current).collect();
        if !versions.iter().map(Arc::as_ptr).eq(self.versions.iter().map(Arc::as_ptr)) {
            for desk in &self.job.desks {
                desk.order(|orders| orders.versions = versions.clone());
            }
            for (old, new) in
                self.versions.iter().zip(&versions).filter(|(old, new)| old.number != new.number)
            {
                tracing::info!(
                    "step `{}` goes from version {} to {} ({})",
                    new.deploy.step,
                    old.number,
                    new.number,
                    new.deploy.build.name()
                );
            }
            self.versions = versions;
        }
    }

    fn follow_plan(&mut self) -> Result<()> {
        let Phase::Planning { generation, since, posted } = &mut self.phase else {
            return Ok(());
        };
        let job = &self.job;
        let mut control = job.control.lock();
        if generation.plans && !*posted {
            let members = job.parts.log.members(&job.blueprint.pipeline.name)?;
            control.catch_up()?;
            let plan =
                plan::make(&job.blueprint, generation.number, members, control.ledger.last_plan());
            *posted = true;
            control.post(&[Message::Plan(plan).posting(&job.new_id())])?;
            control.tidy()?;
        }
        match control.ledger.verdict(generation) {
            Verdict::Run(plan, _) if plan.topology != plan::topology(&job.blueprint) => {
                return Err(Error::refused(
                    "another host runs this pipeline with other sources, steps or sinks; \
                     stop all hosts, then start them on the same file",
                ));
            }
            Verdict::Run(_, share) => {
                for (index, desk) in job.desks.iter().enumerate() {
                    let tasks = share.tasks.iter().copied().skip(index).step_by(job.desks.len());
                    let assignment =
                        Assignment { generation: generation.clone(), tasks: tasks.collect() };
                    desk.order(|orders| orders.duty = Duty::Run(assignment.into()));
                }
                *job.generation.lock() = Some(generation.number);
                self.phase = Phase::Working;
            }
            Verdict::Unplanned if job.parts.clock.elapsed() - *since < PLAN_WAIT_MAX => {}
            Verdict::Unplanned | Verdict::Omitted => {
                self.membership.as_mut().map_or(Ok(()), |membership| membership.rebalance())?;
                self.phase = Phase::Joining;
            }
        }
        Ok(())
    }

    /// Repartition topics keep records for ever, so drop those whose effects are committed.
    fn purge_repartitions(&mut self) -> Result<()> {
        let now = self.job.parts.clock.elapsed();
        if now < self.purge_at {
            return Ok(());
        }
        self.purge_at = now + PURGE_INTERVAL;
        let topics = &self.job.blueprint.layout.topics;
        let mut consumed = Offsets::new();
        for task in self.job.tasks() {
            let is_repartition = |name: &str| {
                topics
                    .iter()
                    .any(|topic| topic.role == TopicRole::Repartition && topic.name == name)
            };
            let inputs = task.inputs.iter().filter(|input| is_repartition(&input.topic));
            consumed.extend(inputs.filter_map(|input| {
                Some((Partition::new(&input.topic, task.partition), input.offset?))
            }));
        }
        if consumed != self.purged {
            let not_fatal =
                |error| Error::retry(format!("cannot trim a repartition topic: {error}"));
            self.job.parts.log.purge(&consumed).map_err(not_fatal)?;
            self.purged = consumed;
        }
        Ok(())
    }
}
