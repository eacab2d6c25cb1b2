//! Keeps a host's hello true, and says when that calls for a new plan.

use crate::control::{Hello, Ledger, Plan, Role, Share, TaskId};
use crate::orders::Desk;
use crate::status::Phase;
use crate::{Job, Result, plan};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

/// A copy that was complete this recently has so little left to restore that it can take over.
const WARM_STALENESS_MAX: Duration = Duration::from_secs(2);
/// And one that has not been for this long has fallen behind again.
const COOLING_TIME: Duration = Duration::from_secs(30);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// While some tasks are still catching up.
const POST_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Presence {
    hello: Hello,
    /// When each task was last found to be warm.
    warm_at: BTreeMap<TaskId, Duration>,
    look_at: Duration,
    post_at: Duration,
}

pub(super) enum Wish {
    Nothing,
    Rebalance,
    Stop,
}

impl Presence {
    pub fn new(job: &Job) -> Result<Presence> {
        let hello = Hello {
            host: job.parts.host.clone(),
            contact: job.parts.cluster.as_ref().map(|cluster| cluster.contact.clone()),
            topology: plan::topology(&job.blueprint),
            stages: job.blueprint.layout.stages.iter().map(|stage| stage.partitions).collect(),
            workers: job.workers(),
            standbys: job.blueprint.pipeline.standbys,
            is_leaving: false,
            warm: BTreeSet::new(),
            cold: BTreeSet::new(),
        };
        let mut presence = Presence {
            hello,
            warm_at: BTreeMap::new(),
            look_at: Duration::ZERO,
            post_at: Duration::ZERO,
        };
        presence.survey(job)?;
        Ok(presence)
    }

    /// Looks for the tasks that have state here.
    pub fn survey(&mut self, job: &Job) -> Result<()> {
        self.hello.cold.clear();
        for (stage, &partitions) in self.hello.stages.iter().enumerate() {
            for task in (0..partitions).map(|partition| (stage, partition)) {
                for shelf in job.shelves(task).filter(|_| !self.hello.warm.contains(&task)) {
                    self.hello.cold.extend(shelf.checkpoint()?.map(|_| task));
                }
            }
        }
        Ok(())
    }

    /// After a lost session, nothing here is known to be recent.
    pub fn cool(&mut self) {
        self.hello.cold.append(&mut self.hello.warm);
        self.warm_at.clear();
        (self.look_at, self.post_at) = (Duration::ZERO, Duration::ZERO);
    }

    /// False if the planner went by the hello of an earlier process with another pipeline.
    pub fn fits(&self, plan: &Plan, share: &Share) -> bool {
        share.role != Role::Unknown
            && (plan.topology == self.hello.topology) == (share.role != Role::Waiting)
    }

    pub fn update(&mut self, job: &Job) -> Wish {
        let now = job.parts.clock.elapsed();
        if now < self.look_at {
            return Wish::Nothing;
        }
        self.look_at = now + LOOK_INTERVAL;
        let placement = job.placement();
        let share = placement.as_ref().map(|placement| &placement.share);
        share.iter().for_each(|share| self.take_stock(job, share));
        self.hello.is_leaving = job.is_leaving.load(Ordering::Relaxed);
        let stopped = tasks_in(job, job.desks.iter(), &[Phase::Stopped]);
        let ledger = job.control.ledger();
        if self.hello.is_leaving && self.may_go(&ledger, &stopped) {
            return Wish::Stop;
        }
        let is_complete =
            share.is_none_or(|share| share.held().all(|task| self.hello.warm.contains(&task)));
        let posted = ledger.hello(&self.hello.host);
        if posted != Some(&self.hello) {
            let can_wait = !is_complete
                && now < self.post_at
                && posted.is_some_and(|posted| posted.is_leaving == self.hello.is_leaving);
            if !can_wait {
                self.post_at = now + POST_INTERVAL;
                *job.next_hello.lock() = Some(self.hello.clone());
            }
            return Wish::Nothing;
        }
        let is_outdated = |share: &Share| match self.hello.is_leaving {
            true => share.role == Role::Working,
            false => {
                !share.warming.is_empty()
                    && share.warming.iter().all(|task| self.hello.warm.contains(task))
            }
        };
        if share.is_some_and(is_outdated) { Wish::Rebalance } else { Wish::Nothing }
    }

    fn take_stock(&mut self, job: &Job, share: &Share) {
        let desks = job.desks.iter().filter(|desk| desk.has_obeyed());
        let mut warm = tasks_in(job, desks, &[Phase::Running, Phase::Paused]);
        let now = job.parts.clock.elapsed();
        let is_recent =
            |complete_at: Duration| now.saturating_sub(complete_at) <= WARM_STALENESS_MAX;
        let can_start_tasks = job.has_globals.load(Ordering::Acquire)
            && (0..job.versions.len()).all(|step| job.has_loaded_latest(step));
        for (task, complete_at) in job.copies.lock().iter() {
            if !can_start_tasks {
                self.warm_at.remove(task);
            } else if complete_at.is_some_and(is_recent) {
                warm.push(*task);
            }
        }
        let held: BTreeSet<_> = share.held().collect();
        self.warm_at.extend(warm.into_iter().map(|task| (task, now)));
        self.warm_at.retain(|task, at| held.contains(task) && now - *at < COOLING_TIME);
        let Hello { warm, cold, .. } = &mut self.hello;
        cold.append(warm);
        warm.extend(self.warm_at.keys());
        cold.retain(|task| !warm.contains(task));
    }

    /// Whether each of its tasks has a host that is ready for it, or there is none to wait for.
    fn may_go(&self, ledger: &Ledger, stopped: &[TaskId]) -> bool {
        let shares = ledger.last_plan().map_or(&[][..], |plan| &plan.shares);
        let (own, others): (Vec<_>, Vec<_>) =
            shares.iter().partition(|share| share.host == self.hello.host);
        let heirs: Vec<_> = (others.iter().filter(|share| share.role == Role::Working))
            .filter_map(|share| ledger.hello(&share.host).filter(|hello| !hello.is_leaving))
            .collect();
        // Nobody gains by a wait for a task that does not run.
        let mut tasks =
            own.iter().flat_map(|share| &share.tasks).filter(|it| !stopped.contains(it));
        heirs.is_empty() || tasks.all(|task| heirs.iter().any(|heir| heir.warm.contains(task)))
    }
}

fn tasks_in<'a>(job: &Job, desks: impl Iterator<Item = &'a Desk>, phases: &[Phase]) -> Vec<TaskId> {
    let (stages, mut found) = (&job.blueprint.layout.stages, Vec::new());
    for desk in desks {
        let report = desk.report.lock();
        let tasks = report.tasks.iter().filter(|task| phases.contains(&task.phase));
        found.extend(tasks.filter_map(|task| {
            Some((stages.iter().position(|stage| stage.name == task.stage)?, task.partition))
        }));
    }
    found
}
