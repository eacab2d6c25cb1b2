//! Reads a step's committed state, wherever its partitions are.

use crate::control::{Assignment, Share, TaskSlot};
use crate::job::group::Placement;
use crate::report::Phase;
use crate::{Error, ErrorKind, Job, Question, Result, assignor, restore};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{
    Browser, Failure, Keys, Page, Search, Selection, StoredRow, View, look_up, views_of,
};
use wasmill_formats::{Datum, Kind};
use wasmill_pipeline::{Step, Windowing, Work};

/// How many entries outside its times a query reads on one host, before it ends its page.
const PASSED_ENTRIES_MAX: usize = 100_000;
const COMMIT_WAIT_MAX: Duration = Duration::from_secs(1);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// In the order of their positions.
    pub rows: Vec<StoredRow>,
    /// The position after which a store was not searched, though the rows are fewer than were asked for.
    pub stopped_at: Option<Vec<u8>>,
    /// If a standby answered: the rows hold all that was committed this long ago.
    pub staleness_ms: Option<u64>,
}

impl From<Page> for Found {
    fn from(Page { rows, stopped_at }: Page) -> Found {
        Found { rows, stopped_at, staleness_ms: None }
    }
}

impl Found {
    fn add(&mut self, other: Found, limit: usize) {
        self.staleness_ms = self.staleness_ms.max(other.staleness_ms);
        self.rows.extend(other.rows);
        self.rows.sort_by(|a, b| a.position.cmp(&b.position));
        self.stopped_at = self.stopped_at.take().into_iter().chain(other.stopped_at).min();
        if let Some(end) = &self.stopped_at {
            self.rows.retain(|row| row.position <= *end);
        }
        if let Some(last) = self.rows.get(limit.saturating_sub(1)) {
            self.rows.truncate(self.rows.partition_point(|row| row.position <= last.position));
        }
    }
}

/// Reads state on whichever host has it.
pub struct Queries<'a> {
    job: &'a Job,
}

impl Job {
    pub fn queries(&self) -> Queries<'_> {
        Queries { job: self }
    }
}

impl Queries<'_> {
    /// With `may_be_stale`, standbys answer where they can. A JSON key may be spelled in any way.
    pub fn query(&self, step: usize, selection: &Selection, may_be_stale: bool) -> Result<Found> {
        // As given first, since a field's string may look like JSON.
        let found = self.query_as_given(step, selection, may_be_stale)?;
        let is_missing = found.rows.is_empty() && found.stopped_at.is_none();
        match &selection.keys {
            Keys::One(given) if is_missing && let Some(key) = self.respelled(step, given) => {
                let selection = Selection { keys: Keys::One(key), ..selection.clone() };
                self.query_as_given(step, &selection, may_be_stale)
            }
            _ => Ok(found),
        }
    }

    /// A JSON key as the step would have stored it, if that is otherwise.
    pub(crate) fn respelled(&self, step: usize, given: &[u8]) -> Option<Vec<u8>> {
        let Step { keying, gives, .. } = self.job.step(step);
        let is_plain =
            !gives.key_is_field && gives.key_format.is_some_and(|it| it.kind() != Kind::Json);
        let key = keying.spell(Datum { kind: Kind::Json, bytes: given }).datum().bytes.to_vec();
        (!is_plain && key != given).then_some(key)
    }

    fn query_as_given(
        &self,
        step: usize,
        selection: &Selection,
        may_be_stale: bool,
    ) -> Result<Found> {
        self.job.refuse_if_waiting()?;
        let (spec, mut found) = (self.job.step(step), Found::default());
        let views: Vec<_> = views_of(spec).iter().map(View::to_string).collect();
        if !views.contains(&selection.view.to_string()) {
            let own = if views.is_empty() { "no state".into() } else { views.join(", ") };
            return Err(Error::refused(format!(
                "step `{}` has no {} to query; it has {own}",
                spec.name, selection.view
            )));
        }
        if let Some(source) = spec.global_table().filter(|_| selection.view == View::Table) {
            return self.global_rows(step, source, selection);
        }
        for ordinal in 0..self.places_of(step).len() as u8 {
            found.add(self.query_store(step, ordinal, selection, may_be_stale)?, selection.limit);
        }
        Ok(found)
    }

    /// Every host has a copy.
    fn global_rows(&self, step: usize, source: usize, selection: &Selection) -> Result<Found> {
        let version = self.job.versions(step).current();
        let version = version.filter(|_| self.job.copies.has_globals.load(Ordering::Acquire));
        let version = version
            .ok_or_else(|| Error::retry("the global table is being loaded; try again shortly"))?;
        let (step, passed_max) = (self.job.step(step), PASSED_ENTRIES_MAX);
        let browser = Browser { step, ordinal: 0, partition: 0, selection, passed_max };
        let page =
            browser.browse(&restore::global_rows(self.job, source), &mut version.start_aside());
        Ok(page.map_err(|failure| Error::damaged(failure.to_string()))?.into())
    }

    fn query_store(
        &self,
        step: usize,
        ordinal: u8,
        selection: &Selection,
        may_be_stale: bool,
    ) -> Result<Found> {
        let (name, mut sources) =
            (&self.job.step(step).name, self.sources_of(step, ordinal, selection, may_be_stale)?);
        let (mut found, mut last_error) = (Found::default(), None);
        while !sources.is_empty() {
            let mut asked = BTreeMap::<String, Vec<u32>>::new();
            for (&partition, hosts) in &mut sources {
                let Some(host) = hosts.pop() else {
                    return Err(last_error
                        .unwrap_or_else(|| unavailable(name, partition, "has no host yet")));
                };
                asked.entry(host).or_default().push(partition);
            }
            let asked = Vec::from_iter(asked);
            let question = |partitions: &Vec<u32>| {
                let (step, selection, partitions) =
                    (name.clone(), selection.clone(), partitions.clone());
                Question::Rows { step, ordinal, selection, partitions, may_be_stale }
            };
            let answers = self.job.ask(&asked, question, |it| {
                self.local_rows((step, ordinal), selection, it, may_be_stale)
            });
            for ((_, partitions), answer) in asked.iter().zip(answers) {
                match answer {
                    Ok(rows) => {
                        found.add(rows, selection.limit);
                        sources.retain(|partition, _| !partitions.contains(partition));
                    }
                    Err(error) if error.kind == ErrorKind::Retry => last_error = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(found)
    }

    /// The stage and the store of the step's own node, and then those of a foreign-key join's right side.
    fn places_of(&self, step: usize) -> Vec<(usize, usize)> {
        let stages = self.job.topology.plan.stages.iter().enumerate();
        let nodes = stages.flat_map(|(index, stage)| stage.nodes.iter().map(move |it| (index, it)));
        let place = |work| {
            nodes
                .clone()
                .find_map(|(stage, it)| Some((stage, it.store.filter(|_| it.work == work)?)))
        };
        [Work::Step(step), Work::Answer(step)].into_iter().filter_map(place).collect()
    }

    fn place_of(&self, step: usize, ordinal: u8) -> Result<(usize, usize)> {
        let place = self.places_of(step).get(usize::from(ordinal)).copied();
        place.ok_or_else(|| Error::retry("the hosts have other pipeline files"))
    }

    /// For each partition that may hold rows: the hosts to ask, the best last.
    fn sources_of(
        &self,
        step: usize,
        ordinal: u8,
        selection: &Selection,
        may_be_stale: bool,
    ) -> Result<BTreeMap<u32, Vec<String>>> {
        let (plan, (stage, store)) = (&self.job.topology.plan, self.place_of(step, ordinal)?);
        let count = plan.store_partitions(store);
        let home = plan.stores[store].home.unwrap_or(wasmill_pipeline::Home::ANY);
        let is_repartitioned = plan.stages[stage]
            .nodes
            .iter()
            .any(|node| node.work == Work::Repartitioned(step) && node.store == Some(store));
        let mut sources: BTreeMap<_, _> = match &selection.keys {
            Keys::One(key) if is_repartitioned && selection.view == View::Results => {
                [(home.partition_of(key, count), Vec::new())].into()
            }
            // Even for one key: the input's producer may use any partitioner.
            _ => (0..count).map(|partition| (partition, Vec::new())).collect(),
        };
        let metadata = self.job.control.metadata();
        let Some(assignment) = metadata.last_assignment() else { return Ok(sources) };
        if assignment.topology != assignor::topology_digest(&self.job.topology) {
            return Err(Error::retry(
                "this host has another pipeline file than those that run; ask one of them",
            ));
        }
        let mut offer = |share: &Share, tasks: &mut dyn Iterator<Item = TaskSlot>| {
            for (_, partition) in tasks.filter(|task| task.0 == stage) {
                sources
                    .get_mut(&partition)
                    .into_iter()
                    .for_each(|hosts| hosts.push(share.host.clone()));
            }
        };
        assignment.shares.iter().for_each(|share| offer(share, &mut share.tasks.iter().copied()));
        let mut shares: Vec<_> = assignment.shares.iter().filter(|_| may_be_stale).collect();
        shares.sort_by_key(|share| share.host == self.job.parts.host);
        for share in shares {
            let is_warm = |task: &TaskSlot| {
                metadata
                    .subscription(&share.host)
                    .is_some_and(|subscription| subscription.warm.contains(task))
            };
            offer(share, &mut share.followed().filter(is_warm));
        }
        Ok(sources)
    }

    pub(crate) fn local_rows(
        &self,
        (step, ordinal): (usize, u8),
        selection: &Selection,
        partitions: &[u32],
        may_be_stale: bool,
    ) -> Result<Found> {
        let (spec, (stage, store)) = (self.job.step(step), self.place_of(step, ordinal)?);
        let moving = || {
            Error::retry(format!(
                "the store of step `{}` is unavailable while tasks move; try again shortly",
                spec.name
            ))
        };
        let placement = self.job.group.placement().ok_or_else(moving)?;
        let staleness =
            self.staleness_of(&spec.name, stage, partitions, &placement, may_be_stale)?;
        self.job.store_write_behind()?;
        let version = self.job.versions(step).current().ok_or_else(moving)?;
        let (mut found, mut running) =
            (Found { staleness_ms: staleness, ..Found::default() }, version.start_aside());
        let window_size = match spec.window().map(|window| window.shape) {
            Some(Windowing::Hopping { size, .. } | Windowing::Sliding { size }) => Some(size),
            _ => None,
        };
        let passed_max = (PASSED_ENTRIES_MAX / partitions.len().max(1)).max(selection.limit);
        let outcome = partitions.iter().try_for_each(|&partition| {
            let own = self.job.store_partition(store, partition);
            let page = match selection.view {
                View::Results => {
                    let search = Search { window_size, passed_max };
                    look_up(&self.job.schema_of(store), &own, (selection, search), &mut running)?
                }
                _ => Browser { step: spec, ordinal, partition, selection, passed_max }
                    .browse(&own, &mut running)?,
            };
            found.add(page.into(), selection.limit);
            Ok(())
        });
        // A store may have been wiped meanwhile, or a newer version have committed values that this one cannot read.
        let is_same = self.job.group.placement().is_some_and(|now| Arc::ptr_eq(&now, &placement))
            && self.are_whole(stage, partitions);
        let is_outdated = || {
            let _unreachable = self.job.control.catch_up();
            self.job.control.metadata().history(spec).number() != version.number
        };
        match outcome {
            _ if !is_same => Err(moving()),
            Ok(()) => Ok(found),
            Err(_) if is_outdated() => Err(moving()),
            Err(Failure::Store(error)) => Err(error.into()),
            Err(failure) => Err(Error::refused(format!("step `{}` failed: {failure}", spec.name))),
        }
    }

    fn are_whole(&self, stage: usize, partitions: &[u32]) -> bool {
        let (tasks, copies) = (self.job.tasks_of(stage), self.job.copies.standbys.lock());
        partitions.iter().all(|&partition| {
            tasks.iter().any(|task| {
                task.partition == partition && matches!(task.phase, Phase::Running | Phase::Paused)
            }) || copies.get(&self.job.id_of((stage, partition))).is_some_and(Option::is_some)
        })
    }

    /// Nothing if this host's store holds every commit of these partitions so far.
    fn staleness_of(
        &self,
        step: &str,
        stage: usize,
        partitions: &[u32],
        placement: &Placement,
        may_be_stale: bool,
    ) -> Result<Option<u64>> {
        let share = &placement.share;
        let (owned, followed): (Vec<u32>, Vec<u32>) =
            partitions.iter().partition(|&&partition| share.tasks.contains(&(stage, partition)));
        let mut staleness = None;
        for partition in followed {
            let complete_at = self
                .job
                .copies
                .standbys
                .lock()
                .get(&self.job.id_of((stage, partition)))
                .copied()
                .flatten()
                .filter(|_| may_be_stale);
            let complete_at =
                complete_at.ok_or_else(|| unavailable(step, partition, "has moved"))?;
            staleness = staleness.max(Some(
                self.job.parts.clock.elapsed().saturating_sub(complete_at).as_millis() as u64,
            ));
        }
        let Some(&first) = owned.first() else { return Ok(staleness) };
        let tasks =
            self.job.tasks_of(stage).into_iter().filter(|task| owned.contains(&task.partition));
        if let Some(stoppage) = tasks.filter_map(|task| task.stoppage()).next() {
            return Err(Error::retry(format!(
                "the store of step `{step}` is unavailable: {stoppage}"
            )));
        }
        // A host that has been cut off or frozen does not know that its tasks have moved.
        self.job.control.catch_up()?;
        let metadata = self.job.control.metadata();
        let is_ours = |assignment: &Assignment| {
            assignment.generation == placement.generation
                && assignment.shares.iter().any(|latest| latest.member == share.member)
        };
        if !metadata.last_assignment().is_some_and(is_ours) {
            let topology = assignor::topology_digest(&self.job.topology);
            let own = |it: &Assignment, task| (it.topology == topology).then_some(task);
            let unmoved = metadata.unmoved_since(placement.generation, &share.member, own);
            if let Some(&moved) = owned.iter().find(|&&it| !unmoved.contains(&(stage, it))) {
                return Err(unavailable(step, moved, "has moved"));
            }
        }
        let mut mailboxes = self.job.mailboxes.iter();
        if !mailboxes.all(|mailbox| {
            mailbox.is_behind_log.try_lock_for(COMMIT_WAIT_MAX).is_some_and(|is_behind| !*is_behind)
        }) {
            return Err(unavailable(step, first, "is waiting for a commit"));
        }
        self.are_whole(stage, &owned).then_some(staleness).ok_or_else(|| Error::retry(format!("the store of step `{step}` is unavailable while it is being restored; try again shortly")))
    }
}

fn unavailable(step: &str, partition: u32, why: &str) -> Error {
    Error::retry(format!(
        "the store of step `{step}` is unavailable: partition {partition} {why}; try again shortly"
    ))
}
