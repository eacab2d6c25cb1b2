//! One host's member of the group. It follows assignments and deploys, and tells the workers.
//!
//! The group gives membership and fencing only; tasks come from one assignment per generation. A commit
//! carries its generation, so an old owner's is either rejected or already pending, and a pending
//! one holds up the new owner's start.
//!
//! The driver calls [`Host::join`] once, and then [`Host::step`] until that says `Stopped`. A step
//! never waits for the log. Work that has to wait is done by the [`Service`]s that `join` returns, which the
//! driver steps too.
//!
//! A rebalance goes through the [`Phase`]s in this order, while the tasks run on:
//!
//! 1. `Warning`: every worker is told that its generation may end at any moment. The group is answered
//!    only once all have applied that command.
//! 2. `Joining`: the group forms its next generation.
//! 3. `Assigning`: the assignor posts an assignment to the control topic, and each host waits for it.
//! 4. `Releasing`: every worker gets the new generation, with those of its tasks that stay.
//! 5. `Working`: once all have let go of the others, the workers get the tasks that are new to them.
//!    If the assignment is of an edit's topology, it is here that the host moves to its job's successor.

mod assigning;
mod cleanup;
mod maintenance;
mod placing;
mod presence;
mod reporter;
mod services;

use crate::control::{Assignment, ClusterMetadata, Role, Share, Verdict};
use crate::job::group::Placement;
use crate::job::mailbox::{Action, Command, WorkerAssignment};
use crate::job::service::{WARN_INTERVAL, Waiting};
use crate::job::successor::Successor;
use crate::job::versions::Version;
use crate::log::{Generation, GroupEvent, Membership};
use crate::report::TaskId;
use crate::roster;
use crate::topics::provision::await_first_edition;
use crate::{Activity, Error, Job, Result, Service, assignor};
use cleanup::Cleanup;
use presence::{Presence, Wish};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_pipeline::StepId;

const ASSIGNMENT_WAIT_MAX: Duration = Duration::from_secs(5);
const HASTY_WAIT: Duration = Duration::from_millis(2);

pub struct Host {
    job: Arc<Job>,
    membership: Option<Box<dyn Membership>>,
    phase: Phase,
    /// What the workers have been given.
    versions: BTreeMap<StepId, Arc<Version>>,
    presence: Presence,
    cleanup: Cleanup,
    waiting: Waiting,
    /// By worker: the tasks that it has been given.
    worker_tasks: Vec<BTreeSet<TaskId>>,
    /// The digest of the definition whose topics it has named to the group.
    subscribed: String,
    new_services: Vec<Service>,
    /// What its phase waits for, and since when.
    awaited: (&'static str, Duration),
    driven_workers: usize,
}

enum Phase {
    Warning,
    Joining,
    Assigning {
        generation: Generation,
        since: Duration,
    },
    Releasing {
        generation: Generation,
        share: Share,
        worker_tasks: Vec<BTreeSet<TaskId>>,
        unmoved: Arc<BTreeSet<TaskId>>,
        successor: Option<Arc<Successor>>,
    },
    Working {
        /// Whether it has asked the group for a rebalance.
        has_asked: bool,
    },
    Stopping,
}

/// Workers must not outlive their host, even one that panicked.
impl Drop for Host {
    fn drop(&mut self) {
        self.take_tasks_back(Action::Stop, Phase::Stopping);
    }
}

impl Host {
    pub fn join(job: Arc<Job>) -> Result<(Host, Vec<Service>)> {
        job.admin().refuse_unfinished_import()?;
        await_first_edition(&job.control.metadata(), &*job.parts.clock)?;
        let services = services::all(&job)?;
        let mut host = Host {
            membership: None,
            phase: Phase::Joining,
            versions: BTreeMap::new(),
            presence: Presence::new(assignor::subscription_of(&job)?),
            subscribed: job.topology.pipeline.definition.digest.clone(),
            new_services: Vec::new(),
            awaited: Default::default(),
            driven_workers: job.workers(),
            cleanup: Cleanup::default(),
            waiting: Waiting::new("membership"),
            worker_tasks: vec![BTreeSet::new(); job.workers()],
            job: job.clone(),
        };
        job.steps().try_for_each(|step| job.deploys().follow_history(step).map(drop))?;
        host.pass_on_versions();
        host.presence.update(&job);
        reporter::post_subscription(&job)?;
        host.membership = Some(job.parts.log.join(&job.topology, &job.parts.host)?);
        Ok((host, services))
    }

    pub fn stop(&self) {
        self.job.stop();
    }

    /// Waits up to `wait` for news. After an error, stop and step on until `Stopped`.
    pub fn step(&mut self, wait: Duration) -> Result<Activity> {
        let outcome =
            self.try_step(wait).and_then(|activity| self.watch_phase().map(|()| activity));
        Ok(self.waiting.absorb(&self.job, outcome)?.unwrap_or(Activity::Idle))
    }

    fn try_step(&mut self, wait: Duration) -> Result<Activity> {
        if self.job.is_stopping() && !matches!(self.phase, Phase::Stopping) {
            self.take_tasks_back(Action::Stop, Phase::Stopping);
        }
        let all_applied = self.job.mailboxes.iter().all(|mailbox| mailbox.has_applied_command());
        let Some(membership) = &mut self.membership else {
            return Ok(Activity::Stopped);
        };
        let mut wait = wait;
        match self.phase {
            Phase::Stopping | Phase::Warning | Phase::Releasing { .. } if !all_applied => {
                return Ok(Activity::Idle);
            }
            Phase::Stopping => {
                self.membership = None;
                return Ok(Activity::Stopped);
            }
            Phase::Warning => {
                membership.acknowledge()?;
                self.phase = Phase::Joining;
                return Ok(Activity::Busy);
            }
            Phase::Releasing { .. } => {
                self.give_out();
                return Ok(Activity::Busy);
            }
            // Tasks cannot commit from the end of their generation until the next assignment.
            Phase::Joining | Phase::Assigning { .. } if self.has_tasks() => {
                wait = wait.min(HASTY_WAIT)
            }
            _ => {}
        }
        match self.membership.as_mut().map_or(Ok(None), |membership| membership.poll(wait))? {
            Some(GroupEvent::Assigned(generation)) => {
                let since = self.job.parts.clock.elapsed();
                *self.job.group.to_assign.lock() =
                    generation.is_assignor.then_some(generation.number);
                self.phase = Phase::Assigning { generation, since };
            }
            Some(GroupEvent::Revoked) => self.enter(Phase::Warning, |_| {}),
            Some(GroupEvent::Lost) => {
                self.take_tasks_back(Action::Abort, Phase::Warning);
                self.presence.cool();
            }
            None => {}
        }
        self.job.control.poll()?;
        // A version changes between two commits, and in a rebalance the first of those may have to wait.
        if matches!(self.phase, Phase::Working { .. }) || !self.has_tasks() {
            self.pass_on_versions();
        }
        self.follow_assignment()?;
        self.follow_presence()?;
        if self.cleanup.carry_out(&self.job)? {
            self.presence.find_cold_tasks(&self.job)?;
        }
        Ok(Activity::Busy)
    }

    /// Says what a rebalance or a stop is waiting for, once that has taken long.
    fn watch_phase(&mut self) -> Result<()> {
        let now = self.job.parts.clock.elapsed();
        let awaited = match self.phase {
            Phase::Warning | Phase::Releasing { .. } | Phase::Stopping => "a worker to commit",
            Phase::Assigning { .. } => "an assignment that it can follow",
            Phase::Joining | Phase::Working { .. } => "",
        };
        if awaited != self.awaited.0 {
            self.awaited = (awaited, now);
        } else if !awaited.is_empty() && now - self.awaited.1 > WARN_INTERVAL {
            self.awaited.1 = now;
            return Err(Error::retry(format!("the host is waiting for {awaited}")));
        }
        Ok(())
    }

    fn has_tasks(&self) -> bool {
        self.worker_tasks.iter().any(|held| !held.is_empty())
    }

    /// Leaves the generation that it is in, and has `change` add to each worker's command.
    fn enter(&mut self, phase: Phase, change: impl Fn(&mut Command)) {
        self.job.group.is_rebalancing.store(true, Ordering::Release);
        *self.job.group.to_assign.lock() = None;
        *self.job.group.to_enter.lock() = None;
        for mailbox in &self.job.mailboxes {
            mailbox.send_command(|command| {
                command.is_rebalancing = true;
                change(command);
            });
        }
        self.phase = phase;
    }

    fn take_tasks_back(&mut self, action: Action, phase: Phase) {
        self.place(None);
        self.worker_tasks.iter_mut().for_each(BTreeSet::clear);
        self.enter(phase, |command| command.action = action.clone());
    }

    /// Once it returns, no standby writes the stores of a task that the host no longer follows.
    fn place(&self, placement: Option<Placement>) {
        let job = &self.job;
        let _standby_writes = job.copies.standby_writes.lock();
        let followed = |it: &Placement| it.followed.clone();
        if let Some(tasks) = placement.as_ref().map(followed)
            && !job.group.placement().is_some_and(|old| Arc::ptr_eq(&old.followed, &tasks))
        {
            *job.copies.standbys.lock() = tasks.iter().map(|&task| (task, None)).collect();
        }
        *job.group.placement.lock() = placement.map(Arc::new);
    }

    fn pass_on_versions(&mut self) {
        let versions = self.job.current_versions();
        if !versions.values().map(Arc::as_ptr).eq(self.versions.values().map(Arc::as_ptr)) {
            for mailbox in &self.job.mailboxes {
                mailbox.send_command(|command| command.versions = versions.clone());
            }
            let pairs = self.job.topology.pipeline.steps.iter().filter_map(|step| {
                Some((self.versions.get(&step.id())?, versions.get(&step.id())?, step))
            });
            for (old, new, step) in pairs.filter(|(old, new, _)| old.number != new.number) {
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
        if job.group.to_assign.lock().is_some() {
            *since = job.parts.clock.elapsed();
        }
        let metadata = job.control.metadata();
        // Otherwise an outdated physical plan might run again after its successor has.
        if job.key_checks.is_behind_homes(&metadata) || !job.is_of_edition(&metadata) {
            return Ok(());
        }
        let verdict = metadata.verdict(generation);
        let is_assigned = |it: &Arc<Successor>| matches!(verdict, Verdict::Run(assignment, share) if share.role != Role::Unknown && assignment.topology == it.subscription.topology);
        let successor = job.due_successor(&metadata).filter(is_assigned);
        let runs = |share: &Share| matches!(share.role, Role::Working | Role::Leaving);
        // An overtaken topology may run on until the next is ready, but must not come back.
        let may_follow = |assignment, share| {
            self.presence.fits(assignment, share)
                && (!runs(share)
                    || !job.is_behind_edits(&metadata)
                    || roster::is_in_roster(&job, &metadata))
        };
        match verdict {
            Verdict::Run(assignment, share)
                if successor.is_some() || may_follow(assignment, share) =>
            {
                let next = successor.as_ref().map_or(&job, |it| &it.job);
                if successor.as_ref().is_some_and(|it| !is_ready_to_succeed(it, &metadata)) {
                    return Ok(());
                }
                let (generation, share) = (generation.clone(), share.clone());
                let is_ready = !runs(&share) || roster::is_in_roster(next, &metadata);
                *job.group.to_enter.lock() =
                    (!is_ready).then_some((generation.number, successor.is_some()));
                // A job that is behind an edit loads nothing more, and runs on with what it has.
                let needs_logic = runs(&share) && !next.is_behind_edits(&metadata);
                if is_ready && (!needs_logic || next.deploys().has_logic_of_flow(&metadata)?) {
                    let unmoved = self.unmoved(&metadata, &share, successor.as_deref());
                    self.release(generation, share, unmoved.into(), successor);
                }
            }
            Verdict::Unassigned if job.parts.clock.elapsed() - *since < ASSIGNMENT_WAIT_MAX => {}
            _ => {
                *job.group.to_enter.lock() = None;
                self.ask_for_rebalance()?;
                self.phase = Phase::Joining;
            }
        }
        Ok(())
    }

    /// The tasks of the whole job that go on where they are, with all that they have.
    fn unmoved(
        &self,
        metadata: &ClusterMetadata,
        share: &Share,
        successor: Option<&Successor>,
    ) -> BTreeSet<TaskId> {
        // Tasks of another topology are none of this host's.
        let last = self.job.group.placement().filter(|_| share.role != Role::Waiting);
        let last = last.filter(|last| last.share.role != Role::Waiting);
        let own = |it: &Assignment, task| it.slot_in(self.presence.subscription(), task);
        let unmoved =
            last.iter().flat_map(|it| metadata.unmoved_since(it.generation, &it.share.member, own));
        let lasts = |task: &TaskId| successor.is_none_or(|it| it.lasting_stages.contains(&task.0));
        unmoved.map(|slot| self.job.id_of(slot)).filter(lasts).collect()
    }

    /// Lets the tasks that stay commit again, and has the workers close the others. The share is of the `successor`, if there is one.
    fn release(
        &mut self,
        generation: Generation,
        share: Share,
        unmoved: Arc<BTreeSet<TaskId>>,
        successor: Option<Arc<Successor>>,
    ) {
        let job = successor.as_ref().map_or(&self.job, |it| &it.job);
        let tasks: Vec<_> = share.tasks.iter().map(|&it| job.id_of(it)).collect();
        self.worker_tasks.resize(job.workers(), BTreeSet::new());
        let worker_tasks = placing::place(job, &tasks, &self.worker_tasks);
        let kept =
            self.worker_tasks.iter().zip(&worker_tasks).map(|(old, new)| &(old & new) & &*unmoved);
        self.send_tasks(&generation, kept.collect(), &unmoved);
        self.phase = Phase::Releasing { generation, share, worker_tasks, unmoved, successor };
    }

    fn give_out(&mut self) {
        let phase = std::mem::replace(&mut self.phase, Phase::Working { has_asked: false });
        let Phase::Releasing { generation, share, worker_tasks, unmoved, successor } = phase else {
            return;
        };
        let earlier = self.job.clone();
        if let Some(successor) = &successor {
            self.succeed(successor);
        }
        let followed: Arc<[_]> = share
            .followed()
            .map(|it| self.job.id_of(it))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let before = self.job.group.placement().map(|it| it.followed.clone());
        let followed = before.filter(|before| *before == followed).unwrap_or(followed);
        let waits = share.role == Role::Waiting;
        self.place(Some(Placement { generation: generation.number, share, followed }));
        if waits {
            tracing::warn!(
                "other hosts run this pipeline with another guarantee, sources, steps, partitions or sinks; this one waits until most have its file"
            );
        }
        self.pass_on_versions();
        self.send_tasks(&generation, worker_tasks, &unmoved);
        self.job.group.is_rebalancing.store(false, Ordering::Release);
        // Only now, when each worker's next command is waiting for it there.
        successor.into_iter().for_each(|it| drop(earlier.succession.taken_over.set(it)));
    }

    fn succeed(&mut self, successor: &Successor) {
        self.place(None);
        let earlier = std::mem::replace(&mut self.job, successor.job.clone());
        self.job.group.to_fence.lock().append(&mut earlier.group.to_fence.lock());
        self.new_services.extend(services::added(&earlier, successor));
        self.presence.succeed(successor);
        self.cleanup.look_soon();
        let versions = self.job.current_versions();
        self.job
            .mailboxes
            .iter()
            .for_each(|it| it.send_command(|it| it.versions = versions.clone()));
        tracing::info!(
            "the job goes on with other sources, steps or sinks (edit {})",
            successor.edit
        );
    }

    /// The services, and the job with the numbers of its workers, that an edit has called for. The driver
    /// asks after each step, and steps those too.
    pub fn take_newcomers(&mut self) -> (Vec<Service>, &Arc<Job>, Range<usize>) {
        let workers =
            std::mem::replace(&mut self.driven_workers, self.job.workers())..self.job.workers();
        (std::mem::take(&mut self.new_services), &self.job, workers)
    }

    fn send_tasks(
        &mut self,
        generation: &Generation,
        worker_tasks: Vec<BTreeSet<TaskId>>,
        unmoved: &Arc<BTreeSet<TaskId>>,
    ) {
        for (mailbox, tasks) in self.job.mailboxes.iter().zip(worker_tasks.iter().cloned()) {
            let own = WorkerAssignment {
                generation: generation.clone(),
                tasks,
                unmoved: unmoved.clone(),
            };
            mailbox.send_command(|command| {
                (command.action, command.is_rebalancing) = (Action::Run(own.into()), false);
            });
        }
        self.worker_tasks = worker_tasks;
    }

    fn follow_presence(&mut self) -> Result<()> {
        match (self.presence.update(&self.job), &self.phase) {
            (Wish::Stop, _) => self.job.stop(),
            (wish, Phase::Working { has_asked: false })
                if matches!(wish, Wish::Rebalance) || self.is_placed_amiss() =>
            {
                self.ask_for_rebalance()?;
                self.phase = Phase::Working { has_asked: true };
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether a successor is ready to take over, another file has entered the roster too late to run, or tasks that
    /// have caught up are still on spare workers.
    fn is_placed_amiss(&self) -> bool {
        let (job, metadata) = (&self.job, self.job.control.metadata());
        let is_working = job.group.runs_the_job();
        let is_on_spares = || self.worker_tasks[job.threads()..].iter().any(|it| !it.is_empty());
        let successor = job.due_successor(&metadata);
        let is_due = |it: &Arc<Successor>| is_working && is_ready_to_succeed(it, &metadata);
        successor
            .as_ref()
            .map_or(self.subscribed != job.topology.pipeline.definition.digest, is_due)
            || (job.deploys().is_overtaken(&metadata) && !job.is_behind_edits(&metadata))
            || (!job.catch_up.is_under_way() && is_on_spares())
    }

    fn ask_for_rebalance(&mut self) -> Result<()> {
        let successor = self.job.due_successor(&self.job.control.metadata());
        let topology = &successor.as_ref().map_or(&self.job, |it| &it.job).topology;
        self.membership.as_mut().map_or(Ok(()), |membership| membership.rebalance(topology))?;
        self.subscribed = topology.pipeline.definition.digest.clone();
        Ok(())
    }
}

fn is_ready_to_succeed(successor: &Successor, metadata: &ClusterMetadata) -> bool {
    let next = &successor.job;
    !successor.new_globals.is_locked()
        && !next.key_checks.is_behind_homes(metadata)
        && next.steps().all(|step| next.deploys().has_loaded_latest(step))
}
