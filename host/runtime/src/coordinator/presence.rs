//! Keeps a host's subscription true, and says when that calls for a new assignment.

use crate::control::{Assignment, Role, Share, Subscription, TaskSlot};
use crate::job::mailbox::Mailbox;
use crate::job::successor::Successor;
use crate::report::Phase;
use crate::{Job, Result, assignor};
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
    subscription: Subscription,
    /// When each task was last found to be warm.
    warm_at: BTreeMap<TaskSlot, Duration>,
    look_at: Duration,
    post_at: Duration,
}

pub(super) enum Wish {
    Nothing,
    Rebalance,
    Stop,
}

impl Presence {
    pub fn new(subscription: Subscription) -> Presence {
        let (look_at, post_at) = Default::default();
        Presence { subscription, warm_at: BTreeMap::new(), look_at, post_at }
    }

    pub fn subscription(&self) -> &Subscription {
        &self.subscription
    }

    /// For the job's successor. What is warm stays so.
    pub fn succeed(&mut self, successor: &Successor) {
        let mut next = Presence::new(self.subscription_for(successor));
        let moved = self
            .warm_at
            .iter()
            .filter_map(|(&task, &at)| Some((self.slot_in(successor, task)?, at)));
        next.warm_at = moved.collect();
        *self = next;
    }

    fn slot_in(&self, successor: &Successor, (stage, partition): TaskSlot) -> Option<TaskSlot> {
        successor.subscription.slot_of((self.subscription.stage_ids[stage], partition))
    }

    fn subscription_for(&self, successor: &Successor) -> Subscription {
        let Subscription { warm, cold, is_leaving, .. } = &self.subscription;
        let [warm, cold] = [warm, cold].map(|tasks| -> BTreeSet<_> {
            tasks.iter().filter_map(|&task| self.slot_in(successor, task)).collect()
        });
        let cold = &(&cold | &successor.subscription.cold) - &warm;
        Subscription { warm, cold, is_leaving: *is_leaving, ..successor.subscription.clone() }
    }

    /// Looks for the tasks that have state here.
    pub fn find_cold_tasks(&mut self, job: &Job) -> Result<()> {
        self.subscription.cold = &assignor::tasks_with_state(job)? - &self.subscription.warm;
        Ok(())
    }

    /// After a lost session, nothing here is known to be recent.
    pub fn cool(&mut self) {
        self.subscription.cold.append(&mut self.subscription.warm);
        self.warm_at.clear();
        (self.look_at, self.post_at) = (Duration::ZERO, Duration::ZERO);
    }

    /// False if the assignor went by the subscription of an earlier process with another pipeline.
    pub fn fits(&self, assignment: &Assignment, share: &Share) -> bool {
        share.role != Role::Unknown
            && (assignment.topology == self.subscription.topology) == (share.role != Role::Waiting)
    }

    pub fn update(&mut self, job: &Job) -> Wish {
        let now = job.parts.clock.elapsed();
        if now < self.look_at {
            return Wish::Nothing;
        }
        self.look_at = now + LOOK_INTERVAL;
        let placement = job.group.placement();
        let share = placement.as_ref().map(|placement| &placement.share);
        share.iter().for_each(|share| self.take_stock(job, share));
        self.subscription.is_leaving = job.is_leaving();
        let prepared = job.succession.prepared.lock().clone();
        self.subscription.next = prepared.map(|it| (it.edit, self.subscription_for(&it).into()));
        if self.subscription.is_leaving && self.may_go(job) {
            return Wish::Stop;
        }
        let metadata = job.control.metadata();
        let is_complete = share
            .is_none_or(|share| share.held().all(|task| self.subscription.warm.contains(&task)));
        let posted = metadata.subscription(&self.subscription.host);
        if posted != Some(&self.subscription) {
            let can_wait = !is_complete
                && now < self.post_at
                && posted
                    .is_some_and(|posted| urgent_part(posted) == urgent_part(&self.subscription));
            if !can_wait {
                self.post_at = now + POST_INTERVAL;
                *job.group.next_subscription.lock() = Some(self.subscription.clone());
            }
            return Wish::Nothing;
        }
        let is_outdated = |share: &Share| match self.subscription.is_leaving {
            true => share.role == Role::Working,
            false => {
                !share.warming.is_empty()
                    && share.warming.iter().all(|task| self.subscription.warm.contains(task))
            }
        };
        if share.is_some_and(is_outdated) { Wish::Rebalance } else { Wish::Nothing }
    }

    fn take_stock(&mut self, job: &Job, share: &Share) {
        let mailboxes = job.mailboxes.iter().filter(|mailbox| mailbox.has_applied_command());
        let mut warm = tasks_in(job, mailboxes, &[Phase::Running, Phase::Paused]);
        let now = job.parts.clock.elapsed();
        let is_recent =
            |complete_at: Duration| now.saturating_sub(complete_at) <= WARM_STALENESS_MAX;
        let can_start_tasks = job.copies.has_globals.load(Ordering::Acquire)
            && job.steps().all(|step| job.deploys().has_loaded_latest(step));
        for (&task, complete_at) in job.copies.standbys.lock().iter() {
            let task = job.slot_of(task);
            if !can_start_tasks {
                self.warm_at.remove(&task);
            } else if complete_at.is_some_and(is_recent) {
                warm.push(task);
            }
        }
        let held: BTreeSet<_> = share.held().collect();
        self.warm_at.extend(warm.into_iter().map(|task| (task, now)));
        self.warm_at.retain(|task, at| held.contains(task) && now - *at < COOLING_TIME);
        let Subscription { warm, cold, .. } = &mut self.subscription;
        cold.append(warm);
        warm.extend(self.warm_at.keys());
        cold.retain(|task| !warm.contains(task));
    }

    /// Whether each of its tasks has a host that is ready for it, or there is none to wait for.
    fn may_go(&self, job: &Job) -> bool {
        let stopped = tasks_in(job, job.mailboxes.iter(), &[Phase::Stopped]);
        let metadata = job.control.metadata();
        let shares = metadata.last_assignment().map_or(&[][..], |assignment| &assignment.shares);
        let (own, others): (Vec<_>, Vec<_>) =
            shares.iter().partition(|share| share.host == self.subscription.host);
        let heirs: Vec<_> = (others.iter().filter(|share| share.role == Role::Working))
            .filter_map(|share| {
                metadata.subscription(&share.host).filter(|subscription| !subscription.is_leaving)
            })
            .collect();
        // Nobody gains by a wait for a task that does not run.
        let mut tasks =
            own.iter().flat_map(|share| &share.tasks).filter(|it| !stopped.contains(it));
        heirs.is_empty() || tasks.all(|task| heirs.iter().any(|heir| heir.warm.contains(task)))
    }
}

fn urgent_part(subscription: &Subscription) -> (bool, Option<u32>) {
    (subscription.is_leaving, subscription.next.as_ref().map(|(edit, _)| *edit))
}

fn tasks_in<'a>(
    job: &Job,
    mailboxes: impl Iterator<Item = &'a Mailbox>,
    phases: &[Phase],
) -> Vec<TaskSlot> {
    let mut found = Vec::new();
    for mailbox in mailboxes {
        let report = mailbox.report.lock();
        let tasks = report.tasks.iter().filter(|task| phases.contains(&task.phase));
        found.extend(tasks.map(|task| job.slot_of(task.id)));
    }
    found
}
