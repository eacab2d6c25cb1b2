//! One host's member of the group. It follows assignments and deploys, and tells the workers.
//!
//! The group gives membership and fencing only; tasks come from one assignment per generation. A commit
//! carries its generation, so an old owner's is either rejected or already pending, and a pending
//! one holds up the new owner's start.
//!
//! The driver calls [`Host::join`] once, and then [`Host::step`] until that says `Stopped`. A step
//! never waits for the log. All that does is a [`Service`], which the driver takes with
//! [`Host::take_services`] and steps on a thread of its own.
//!
//! A rebalance goes through the [`Phase`]s in this order:
//!
//! 1. `Releasing`: every worker is told to commit and give up its tasks. The group is answered only
//!    once all have applied that command.
//! 2. `Joining`: the group forms its next generation.
//! 3. `Assigning`: the assignor posts an assignment to the control topic, and each host waits for it.
//! 4. `Working`: the host deals its share of the tasks out to its workers' mailboxes.

mod assigning;
mod cleanup;
mod maintenance;
mod presence;
mod reporter;
mod standbys;

use crate::control::{Role, Share, Verdict};
use crate::deploy::{Version, Versions};
use crate::homes::{Floors, ReadAhead};
use crate::job::Placement;
use crate::log::{Generation, GroupEvent, Membership};
use crate::mailbox::{Action, WorkerAssignment};
use crate::service::Waiting;
use crate::storage::globals::Globals;
use crate::{Activity, Job, Result, Service};
use assigning::Assigning;
use cleanup::Cleanup;
use maintenance::{Fencing, Maintenance};
use presence::{Presence, Wish};
use reporter::Reporter;
use standbys::Standbys;
use std::sync::Arc;
use std::time::Duration;

const ASSIGNMENT_WAIT_MAX: Duration = Duration::from_secs(5);

pub struct Host {
    job: Arc<Job>,
    membership: Option<Box<dyn Membership>>,
    phase: Phase,
    /// What the workers have been given.
    versions: Vec<Arc<Version>>,
    presence: Presence,
    cleanup: Cleanup,
    waiting: Waiting,
    /// Those that it steps itself.
    globals: Option<Service>,
    services: Vec<Service>,
}

enum Phase {
    Joining,
    Assigning {
        generation: Generation,
        since: Duration,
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
        self.take_tasks_back(Action::Stop, Phase::Stopping);
    }
}

impl Host {
    pub fn join(job: Arc<Job>) -> Result<Host> {
        job.refuse_unfinished_import()?;
        let mut host = Host {
            membership: None,
            globals: Globals::start(&job)?.map(|it| Service::new(&job, "global tables", it)),
            services: vec![
                Service::new(&job, "planning", Assigning),
                Service::new(&job, "standbys", Standbys::default()),
                Service::new(&job, "reports", Reporter::default()),
                Service::new(&job, "key checks", ReadAhead::default()),
                Service::new(&job, "floors", Floors::default()),
                Service::new(&job, "fencing", Fencing),
                Service::new(&job, "maintenance", Maintenance::new(&job)),
            ],
            phase: Phase::Joining,
            versions: Vec::new(),
            presence: Presence::new(&job)?,
            cleanup: Cleanup::default(),
            waiting: Waiting::new("membership"),
            job: job.clone(),
        };
        (0..job.versions.len()).try_for_each(|step| job.follow_history(step).map(drop))?;
        host.pass_on_versions();
        host.presence.update(&job);
        reporter::post_subscription(&job)?;
        host.membership = Some(job.parts.log.join(&job.topology, &job.parts.host)?);
        Ok(host)
    }

    /// Hands over its services, for a caller that has a thread for each. Else it steps them itself.
    pub fn take_services(&mut self) -> Vec<Service> {
        self.globals.take().into_iter().chain(self.services.drain(..)).collect()
    }

    pub fn stop(&self) {
        self.job.stop();
    }

    /// Waits up to `wait` for news. After an error, stop and step on until `Stopped`.
    pub fn step(&mut self, wait: Duration) -> Result<Activity> {
        let outcome = self.try_step(wait);
        let activity = self.waiting.absorb(&self.job, outcome)?;
        for service in self.globals.iter_mut().chain(&mut self.services) {
            service.step(Duration::ZERO)?;
        }
        Ok(activity.unwrap_or(Activity::Idle))
    }

    fn try_step(&mut self, wait: Duration) -> Result<Activity> {
        if self.job.is_stopping() && !matches!(self.phase, Phase::Stopping) {
            self.take_tasks_back(Action::Stop, Phase::Stopping);
        }
        let all_applied = self.job.mailboxes.iter().all(|mailbox| mailbox.has_applied_command());
        let Some(membership) = &mut self.membership else {
            return Ok(Activity::Stopped);
        };
        match self.phase {
            Phase::Stopping | Phase::Releasing if !all_applied => return Ok(Activity::Idle),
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
                *self.job.to_assign.lock() = generation.is_assignor.then_some(generation.number);
                self.phase = Phase::Assigning { generation, since };
            }
            Some(GroupEvent::Revoked) => self.take_tasks_back(Action::Release, Phase::Releasing),
            Some(GroupEvent::Lost) => {
                self.take_tasks_back(Action::Abort, Phase::Releasing);
                self.presence.cool();
            }
            None => {}
        }
        self.job.control.poll()?;
        self.pass_on_versions();
        self.follow_assignment()?;
        self.follow_presence()?;
        if self.cleanup.carry_out(&self.job)? {
            self.presence.find_cold_tasks(&self.job)?;
        }
        Ok(Activity::Busy)
    }

    /// If it has its services: applies what has come for the global tables, and returns whether anything had.
    pub fn follow_globals(&mut self) -> Result<bool> {
        let activity = self.globals.as_mut().map(|globals| globals.step(Duration::ZERO));
        Ok(activity.transpose()? == Some(Activity::Busy))
    }

    fn take_tasks_back(&mut self, action: Action, phase: Phase) {
        // From here on no standby writes a store, which a worker may be given next.
        let standby_writes = self.job.standby_writes.lock();
        *self.job.placement.lock() = None;
        drop(standby_writes);
        *self.job.to_assign.lock() = None;
        *self.job.to_enter.lock() = None;
        for mailbox in &self.job.mailboxes {
            mailbox.send_command(|command| command.action = action.clone());
        }
        self.phase = phase;
    }

    fn pass_on_versions(&mut self) {
        let versions: Vec<_> = self.job.versions.iter().filter_map(Versions::current).collect();
        if !versions.iter().map(Arc::as_ptr).eq(self.versions.iter().map(Arc::as_ptr)) {
            for mailbox in &self.job.mailboxes {
                mailbox.send_command(|command| command.versions = versions.clone());
            }
            let pairs = self.versions.iter().zip(&versions).zip(&self.job.topology.pipeline.steps);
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

    fn follow_assignment(&mut self) -> Result<()> {
        let Phase::Assigning { generation, since } = &mut self.phase else {
            return Ok(());
        };
        let job = self.job.clone();
        // Its own assignment is given as long as it takes.
        if job.to_assign.lock().is_some() {
            *since = job.parts.clock.elapsed();
        }
        let metadata = job.control.metadata();
        // Else a plan might run again after its successor has.
        if job.is_behind_homes(&metadata) {
            return Ok(());
        }
        match metadata.verdict(generation) {
            Verdict::Run(assignment, share) if self.presence.fits(assignment, share) => {
                let (generation, share) = (generation.clone(), share.clone());
                let is_ready = !matches!(share.role, Role::Working | Role::Leaving)
                    || job.is_in_roster(&metadata);
                drop(metadata);
                *job.to_enter.lock() = (!is_ready).then_some(generation.number);
                if is_ready {
                    self.take_up(generation, share);
                }
            }
            Verdict::Unassigned if job.parts.clock.elapsed() - *since < ASSIGNMENT_WAIT_MAX => {}
            _ => {
                drop(metadata);
                *job.to_enter.lock() = None;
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
        *job.copies.lock() = share.followed().map(|task| (task, None)).collect();
        for (index, mailbox) in job.mailboxes.iter().enumerate() {
            let tasks = share.tasks.iter().copied().skip(index).step_by(job.mailboxes.len());
            let own = WorkerAssignment { generation: generation.clone(), tasks: tasks.collect() };
            mailbox.send_command(|command| command.action = Action::Run(own.into()));
        }
        *job.placement.lock() = Some(Arc::new(Placement { generation: generation.number, share }));
        self.phase = Phase::Working { has_asked: false };
    }

    fn follow_presence(&mut self) -> Result<()> {
        match (self.presence.update(&self.job), &mut self.phase) {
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
