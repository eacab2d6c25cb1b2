//! One host's member of the group. It follows plans and deploys, and tells the workers.
//!
//! The group gives membership and fencing only; tasks come from one plan per generation. A commit
//! carries its generation, so an old owner's is either rejected or already pending, and a pending
//! one holds up the new owner's start.

mod chores;
mod cleanup;
mod presence;
mod standbys;

use crate::control::{Message, Role, Share, Verdict};
use crate::globals::Globals;
use crate::job::Placement;
use crate::log::{Generation, GroupEvent, Membership};
use crate::orders::{Assignment, Duty};
use crate::versions::{Duties, Version, Versions};
use crate::{Activity, Error, ErrorKind, Job, Result, plan};
use chores::Chores;
use cleanup::Cleanup;
use presence::{Presence, Wish};
use standbys::Standbys;
use std::sync::Arc;
use std::time::Duration;

const PLAN_WAIT_MAX: Duration = Duration::from_secs(5);

pub struct Host {
    job: Arc<Job>,
    membership: Option<Box<dyn Membership>>,
    globals: Option<Globals>,
    phase: Phase,
    /// What the workers have been given.
    versions: Vec<Arc<Version>>,
    duties: Duties,
    presence: Presence,
    /// Only between one plan and the next rebalance, so that no worker writes the same stores.
    standbys: Option<Standbys>,
    chores: Chores,
    cleanup: Cleanup,
}

enum Phase {
    Joining,
    Planning {
        generation: Generation,
        since: Duration,
        posted: bool,
    },
    Working {
        /// For a rebalance.
        has_asked: bool,
    },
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
        job.refuse_unfinished_import()?;
        let mut host = Host {
            membership: None,
            globals: Globals::start(&job)?,
            phase: Phase::Joining,
            versions: Vec::new(),
            duties: Duties::default(),
            chores: Chores::new(&job),
            presence: Presence::new(&job)?,
            standbys: None,
            cleanup: Cleanup::default(),
            job: job.clone(),
        };
        (0..job.versions.len()).try_for_each(|step| job.follow_lineage(step).map(drop))?;
        host.pass_on_versions();
        host.presence.update(&job)?;
        host.membership = Some(job.parts.log.join(&job.blueprint, &job.parts.host)?);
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
        let is_following =
            self.standbys.as_mut().map_or(Ok(false), |standbys| standbys.follow(&self.job))?;
        let is_loading = (!self.job.is_stopping() && self.follow_globals()?) || is_following;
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
            Some(GroupEvent::Lost) => {
                self.take_tasks_back(Duty::Abort, Phase::Releasing);
                self.presence.cool();
            }
            None => {}
        }
        self.job.control.lock().poll(Duration::ZERO)?;
        self.job.follow_homes()?;
        self.pass_on_versions();
        let replays = self.job.control.lock().ledger.replays.clone();
        *self.job.replays.lock() = replays;
        self.follow_plan()?;
        self.chores.carry_out(&self.job)?;
        self.duties.carry_out(&self.job, &self.versions)?;
        self.follow_presence()?;
        if self.cleanup.carry_out(&self.job, self.globals.as_ref())? {
            self.presence.survey(&self.job)?;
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
        *self.job.placement.lock() = None;
        self.standbys = None;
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
            let pairs = self.versions.iter().zip(&versions).zip(&self.job.blueprint.pipeline.steps);
            for ((old, new), step) in pairs.filter(|((old, new), _)| old.number != new.number) {
                tracing::info!(
                    step = step.name,
                    version = new.number,
                    "step `{}` goes from version {} to {} ({})",
                    step.name,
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
        let job = self.job.clone();
        let mut control = job.control.lock();
        if generation.plans && !*posted {
            let members = job.parts.log.members(&job.blueprint.pipeline.name)?;
            control.catch_up()?;
            let plan = plan::make(generation.number, members, &control.ledger);
            self.chores.note_departures(&job, control.ledger.last_plan(), &plan);
            *posted = true;
            control.post(&[Message::Plan(plan).posting(&job.new_id())])?;
            control.tidy(|| job.new_id())?;
        }
        // Else a layout might run again after its successor has.
        if job.is_behind_homes(&control) {
            return Ok(());
        }
        match control.ledger.verdict(generation) {
            Verdict::Run(plan, share) if self.presence.fits(plan, share) => {
                let (generation, share) = (generation.clone(), share.clone());
                if matches!(share.role, Role::Working | Role::Leaving) {
                    job.enter_roster(&mut control)?;
                }
                self.take_up(generation, share);
            }
            Verdict::Unplanned if job.parts.clock.elapsed() - *since < PLAN_WAIT_MAX => {}
            _ => {
                self.membership.as_mut().map_or(Ok(()), |membership| membership.rebalance())?;
                self.phase = Phase::Joining;
            }
        }
        Ok(())
    }

    fn take_up(&mut self, generation: Generation, share: Share) {
        let job = &self.job;
        if share.role == Role::Waiting {
            tracing::warn!(
                "more hosts run this pipeline with another guarantee, sources, steps or sinks; this one waits until most have its file"
            );
        }
        self.standbys = Some(Standbys::new(job, share.followed().collect()));
        for (index, desk) in job.desks.iter().enumerate() {
            let tasks = share.tasks.iter().copied().skip(index).step_by(job.desks.len());
            let assignment = Assignment { generation: generation.clone(), tasks: tasks.collect() };
            desk.order(|orders| orders.duty = Duty::Run(assignment.into()));
        }
        *job.placement.lock() = Some(Arc::new(Placement { generation: generation.number, share }));
        self.phase = Phase::Working { has_asked: false };
    }

    fn follow_presence(&mut self) -> Result<()> {
        match (self.presence.update(&self.job)?, &mut self.phase) {
            (Wish::Stop, _) => self.job.stop(),
            (Wish::Rebalance, Phase::Working { has_asked }) if !*has_asked => {
                self.membership.as_mut().map_or(Ok(()), |membership| membership.rebalance())?;
                *has_asked = true;
            }
            _ => {}
        }
        Ok(())
    }
}
