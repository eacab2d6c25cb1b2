//! Restores and opens the tasks that one worker has asked for. It is a service of its own, so that
//! neither a long changelog nor a wait for a task's last owner holds up the tasks that run.

use super::bounds::Bounds;
use super::restorer::Restorer;
use super::starts::{find_starts, has_been_overtaken};
use crate::job::mailbox::{Mailbox, Restored};
use crate::job::service::WARN_INTERVAL;
use crate::job::service::Work;
use crate::log::{Position, Positions};
use crate::report::{Phase, TaskId};
use crate::restore;
use crate::{Error, ErrorKind, Job, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{Committed, StoreRef, Task};

const OPEN_RETRY_DELAY: Duration = Duration::from_secs(1);
/// How often a task that a truncation has stopped is tried again, in case that has been mended.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// By task: the ticket of the request.
type Requests = BTreeMap<TaskId, u64>;

pub(crate) struct StateUpdater {
    worker: usize,
    batch: Option<Batch>,
}

/// The requests that were open at one moment.
struct Batch {
    /// In the order that the restorer knows them by.
    tasks: Vec<Pending>,
    restorer: Restorer,
    group_offsets: Positions,
    changelog_ends: Positions,
    began: Duration,
}

struct Pending {
    id: TaskId,
    ticket: u64,
    is_handed_over: bool,
    open_at: Duration,
    /// Zero unless the log has kept it from being opened.
    warn_at: Duration,
    /// What a truncation has cost it. It is then not opened.
    loss: Option<String>,
}

impl StateUpdater {
    pub fn new(worker: usize) -> StateUpdater {
        StateUpdater { worker, batch: None }
    }
}

impl Work for StateUpdater {
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        let mailbox = &job.mailboxes[self.worker];
        let requests = open_requests(mailbox);
        let mut batch = match self.batch.take() {
            Some(batch) if batch.requests() == requests && !batch.is_due_for_recheck(job) => batch,
            outdated => {
                if let Some(mut batch) = outdated {
                    // So that those which are still wanted go on from where they are.
                    while_wanted(mailbox, &batch.requests(), || batch.restorer.store(job))?;
                }
                self.batch = Batch::start(job, mailbox, &requests)?;
                return Ok(self.batch.is_some());
            }
        };
        let is_busy = batch.advance(job, mailbox, wait)?;
        self.batch = batch.tasks.iter().any(|it| !it.is_handed_over).then_some(batch);
        Ok(is_busy)
    }
}

/// As one of this worker's tasks reads it.
pub(crate) fn committed_state(
    job: &Job,
    mailbox: &Mailbox,
    partition: u32,
    store: StoreRef,
) -> Arc<dyn Committed> {
    match store {
        StoreRef::Store(store) => {
            Arc::new(job.store_partition(store, partition).through(mailbox.write_behind.clone()))
        }
        StoreRef::Global(source) => Arc::new(restore::global_rows(job, source)),
    }
}

fn open_requests(mailbox: &Mailbox) -> Requests {
    let restores = mailbox.restores.lock();
    let open = restores.iter().filter(|(_, restore)| restore.restored.is_none());
    open.map(|(&task, restore)| (task, restore.ticket)).collect()
}

/// Runs `act`, unless a request has been withdrawn. That waits for it, so it must not wait for the log.
fn while_wanted<T>(
    mailbox: &Mailbox,
    requests: &Requests,
    act: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    let _restore_writes = mailbox.restore_writes.lock();
    let restores = mailbox.restores.lock();
    let is_wanted = |(task, &ticket)| restores.get(task).is_some_and(|it| it.ticket == ticket);
    let are_wanted = requests.iter().all(is_wanted);
    drop(restores);
    are_wanted.then(act).transpose()
}

impl Batch {
    fn start(job: &Job, mailbox: &Mailbox, requests: &Requests) -> Result<Option<Batch>> {
        if requests.is_empty() {
            return Ok(None);
        }
        let tasks: Vec<_> = requests.keys().copied().collect();
        let inputs: Vec<_> = tasks.iter().flat_map(|&task| job.inputs_of(task)).collect();
        job.key_checks.forget_checks(&inputs);
        // First, since it waits out the last owner's transaction, which may extend the changelogs.
        let committed = job.committed(Some(&inputs))?;
        let bounds = Bounds::find(job, &tasks, &committed)?;
        let changelog_ends = bounds.ends();
        let restorer = while_wanted(mailbox, requests, || Restorer::prepare(job, bounds, false))?;
        let Some(mut restorer) = restorer else { return Ok(None) };
        restorer.start(job)?;
        let pending = |(index, (&id, &ticket))| Pending {
            id,
            ticket,
            is_handed_over: false,
            open_at: Duration::ZERO,
            warn_at: Duration::ZERO,
            loss: restorer.loss(index).map(str::to_owned),
        };
        Ok(Some(Batch {
            tasks: requests.iter().enumerate().map(pending).collect(),
            restorer,
            group_offsets: (committed.into_iter())
                .filter(|committed| committed.ours)
                .map(|it| (it.partition, Position { offset: it.offset, epoch: it.epoch }))
                .collect(),
            changelog_ends,
            began: job.parts.clock.elapsed(),
        }))
    }

    fn requests(&self) -> Requests {
        self.tasks.iter().filter(|it| !it.is_handed_over).map(|it| (it.id, it.ticket)).collect()
    }

    fn is_due_for_recheck(&self, job: &Job) -> bool {
        self.tasks.iter().any(|pending| pending.loss.is_some())
            && !self.restorer.is_active()
            && job.parts.clock.elapsed() >= self.began + RECHECK_INTERVAL
    }

    /// Returns whether it has got further, or has waited.
    fn advance(&mut self, job: &Job, mailbox: &Mailbox, wait: Duration) -> Result<bool> {
        let mut is_busy = self.restorer.is_active() && !wait.is_zero();
        if self.restorer.is_active() {
            self.restorer.fetch(wait)?;
            let requests = self.requests();
            is_busy |= while_wanted(mailbox, &requests, || self.restorer.apply(job))? == Some(true);
        }
        let (mut damage, mut may_open) = (self.restorer.damage(), true);
        for (index, pending) in self.tasks.iter_mut().enumerate() {
            if pending.is_handed_over {
                continue;
            }
            let progress = self.restorer.progress(index);
            let is_ready = progress.is_done()
                && pending.loss.is_none()
                && job.copies.has_globals.load(Ordering::Acquire)
                && job.parts.clock.elapsed() >= pending.open_at;
            let mut restored = None;
            if is_ready && may_open {
                restored = pending.open(job, mailbox, &self.group_offsets, &self.changelog_ends)?;
                // The others are tried in the next step, after a look for withdrawn requests.
                may_open = restored.is_some();
            }
            pending.is_handed_over = restored.is_some();
            is_busy |= pending.is_handed_over;
            let mut restores = mailbox.restores.lock();
            let restore = restores.get_mut(&pending.id).filter(|it| it.ticket == pending.ticket);
            let Some(restore) = restore else { continue };
            restore.status.restore = progress;
            restore.status.trouble = pending.loss.clone().or(damage.remove(&index));
            restore.status.phase = match restore.status.trouble {
                Some(_) => Phase::Stopped,
                None if pending.warn_at.is_zero() => Phase::Restoring,
                None => Phase::Starting,
            };
            restore.restored = restored;
        }
        Ok(is_busy)
    }
}

impl Pending {
    /// Nothing if it has to wait, has a loss, or is no longer wanted.
    fn open(
        &mut self,
        job: &Job,
        mailbox: &Mailbox,
        group_offsets: &Positions,
        changelog_ends: &Positions,
    ) -> Result<Option<Restored>> {
        let (stage, partition) = job.slot_of(self.id);
        let committed = |store| committed_state(job, mailbox, partition, store);
        let open = || Ok(Task::open(job.topology.clone(), stage, partition, committed)?);
        let Some(mut task) = while_wanted(mailbox, &[(self.id, self.ticket)].into(), open)? else {
            return Ok(None);
        };
        match find_starts(job, &mut task, partition, group_offsets) {
            Ok(None) => {}
            Ok(loss) => {
                self.loss = loss;
                return Ok(None);
            }
            // One partition without a leader must not hold up the worker's other tasks.
            Err(error) if error.kind == ErrorKind::Retry => {
                let now = job.parts.clock.elapsed();
                if now >= self.warn_at {
                    tracing::warn!("{error}; trying again");
                    self.warn_at = now + WARN_INTERVAL;
                }
                self.open_at = now + OPEN_RETRY_DELAY;
                return Ok(None);
            }
            // After a long stall, what is gone from its input may be what its successor has read.
            Err(_) if has_been_overtaken(job, self.id)? => {
                return Err(Error::restart("another host has gone on with a task"));
            }
            Err(error) => return Err(error),
        }
        // After a loss, what the group has is the evidence of it.
        let has_unposted_offsets = job.parts.accepts_loss
            || task.offsets().any(|(topic, offset)| {
                offset > group_offsets.get(&job.partition(topic, partition)).map(|it| it.offset)
            });
        let own = job.changelogs_of(self.id).filter_map(|it| Some((*changelog_ends.get(&it)?, it)));
        let changelog_ends = own.map(|(end, changelog)| (changelog, end)).collect();
        Ok(Some(Restored { task, changelog_ends, has_unposted_offsets }))
    }
}
