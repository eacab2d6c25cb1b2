//! Erases a key from a step, on whichever hosts have it.

use super::Admin;
use crate::control::TaskSlot;
use crate::digest::digest;
use crate::job::erasures::Erasure;
use crate::job::peers::EraseRequest;
use crate::{Error, Question, Result, assignor};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use wasmill_engine::Erased;
use wasmill_pipeline::Work;

const LEASE: Duration = Duration::from_secs(5);
/// So that an answer which was lost is not made up for by erasing again.
const REMEMBERED: Duration = Duration::from_secs(120);

/// One that is under way. Call [`Admin::erase`] with it until that gives the outcome.
pub struct Erasing {
    step: usize,
    request: EraseRequest,
    /// The key's other spelling, which is tried if it has nothing as it was given.
    respelled: Option<Vec<u8>>,
    done: BTreeMap<TaskSlot, Erased>,
}

impl Admin<'_> {
    pub fn begin_erasing(&self, step: usize, key: Vec<u8>) -> Result<Erasing> {
        self.job.refuse_if_waiting()?;
        let name = &self.job.step(step).name;
        if self.job.topology.plan.locate(step).is_none_or(|(_, node)| node.store.is_none()) {
            return Err(Error::refused(format!("step `{name}` has no state")));
        }
        let respelled = self.job.queries().respelled(step, &key);
        let request = EraseRequest { id: self.job.new_id(), step: name.clone(), key };
        Ok(Erasing { step, request, respelled, done: BTreeMap::new() })
    }

    /// Nothing until every task that may have the key has committed its erasure.
    pub fn erase(&self, erasing: &mut Erasing) -> Result<Option<Erased>> {
        let Erasing { step, request, respelled, done } = erasing;
        let open: BTreeSet<_> =
            self.tasks_with(*step, &request.key).filter(|it| !done.contains_key(it)).collect();
        if open.is_empty() {
            let mut all = Erased::default();
            for erased in done.values() {
                all.entries += erased.entries;
                all.unscoped_cells.extend(erased.unscoped_cells.iter().cloned());
            }
            if let Some(key) = respelled.take().filter(|_| all.entries == 0) {
                (request.id, request.key, *done) = (self.job.new_id(), key, BTreeMap::new());
                return Ok(None);
            }
            // The key itself may be what had to go.
            let (name, key_sha256, entries) = (&request.step, digest(&request.key), all.entries);
            tracing::info!(
                step = name,
                key_sha256,
                entries,
                "erased {entries} entries of the key with SHA-256 {key_sha256} from step `{name}`"
            );
            return Ok(Some(all));
        }
        let metadata = self.job.control.metadata();
        let own = metadata
            .last_assignment()
            .filter(|it| it.topology == assignor::topology_digest(&self.job.topology));
        let owners = own
            .iter()
            .flat_map(|it| &it.shares)
            .filter(|it| it.tasks.iter().any(|task| open.contains(task)));
        let asked: Vec<_> = owners.map(|share| (share.host.clone(), &*request)).collect();
        let answers =
            self.job.ask(&asked, |&it| Question::Erase(it.clone()), |it| self.local_erase(it));
        answers.into_iter().try_for_each(|answer| answer.map(|tasks| done.extend(tasks)))?;
        Ok(None)
    }

    /// A foreign-key join's right side has a left key in the partition of the row that it refers to.
    fn tasks_with(&self, step: usize, key: &[u8]) -> impl Iterator<Item = TaskSlot> {
        let (plan, mut tasks) = (&self.job.topology.plan, BTreeSet::new());
        for (index, stage) in plan.stages.iter().enumerate() {
            for (work, store) in
                stage.nodes.iter().filter_map(|node| Some((node.work, node.store?)))
            {
                let (count, home) = (plan.store_partitions(store), plan.stores[store].home);
                let may_have_it =
                    |&partition: &u32| match home.filter(|home| !home.fits.is_empty()) {
                        Some(home) if work == Work::Step(step) => {
                            !home.fits.fitting(&home.hashed_bytes(key), partition, count).is_empty()
                        }
                        _ => [Work::Step(step), Work::Answer(step), Work::Regroup(step)]
                            .contains(&work),
                    };
                tasks.extend((0..count).filter(may_have_it).map(|partition| (index, partition)));
            }
        }
        tasks.into_iter()
    }

    /// Asks this host's workers, and returns what they have done so far.
    pub(crate) fn local_erase(&self, request: &EraseRequest) -> Result<Vec<(TaskSlot, Erased)>> {
        let step = self.job.topology.pipeline.step_named(&request.step).map_err(Error::retry)?;
        let (now, mut erasures) = (self.job.parts.clock.elapsed(), self.job.erasures.0.lock());
        erasures.retain(|_, erasure| now < erasure.until + REMEMBERED);
        let erasure = erasures.entry(request.id.clone()).or_insert_with(|| {
            let tasks = self.tasks_with(step, &request.key).map(|it| (self.job.id_of(it), None));
            Erasure { step, key: request.key.clone(), until: now, tasks: tasks.collect() }
        });
        erasure.until = now + LEASE;
        let tasks = erasure.tasks.clone();
        drop(erasures);
        for task in
            self.job.tasks().iter().filter(|it| tasks.get(&it.id).is_some_and(Option::is_none))
        {
            let mailbox = &self.job.mailboxes[task.worker];
            if mailbox.has_applied_command() {
                mailbox.send_command(|_| {});
            }
        }
        Ok(tasks.into_iter().filter_map(|(id, it)| Some((self.job.slot_of(id), it?))).collect())
    }
}
