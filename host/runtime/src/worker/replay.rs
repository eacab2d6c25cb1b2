//! Feeds dead letters back to the tasks that wrote them. How far each has got is state, and commits
//! with the letters' effects, so each is replayed once.

use super::active_task::ActiveTask;
use super::tools::Tools;
use crate::admin::letters::{replay_name, topic_id};
use crate::control::Replays;
use crate::log::{At, Fetch, Partition, Reader};
use crate::{Job, Result};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Letter, Records};
use wasmill_pipeline::TopicName;

/// Between two looks at whether a commit is due.
const LETTERS_PER_TURN: usize = 16;
const WAIT: Duration = Duration::from_millis(1);

pub(super) struct Replay {
    /// Those for the topic as it is now, and not for one that has been deleted.
    request: Replays,
    topic_id: String,
    /// A task that pauses drops out, and goes on in a later one.
    active_tasks: BTreeSet<usize>,
    partition: Partition,
    reader: Box<dyn Reader>,
    position: i64,
    inbox: [Records; 1],
    taken: usize,
    replayed: u64,
}

impl ActiveTask {
    /// The lowest offset from which it has letters to replay, if any.
    fn resume_offset(&mut self, job: &Job, request: &Replays) -> Result<Option<i64>> {
        let (task, plan, mut lowest) = (&mut self.task, &job.topology.plan, None);
        let (stage, partition) = job.slot_of(self.id);
        let stores = plan.stores_of(stage, partition);
        for (name, &until) in request {
            // What was asked before all of its stores existed was another task's to do. And what is
            // not its own is marked too, in case an edit brings that step here.
            let asked_before = |&store: &usize| {
                let changelog = TopicName::parse(&plan.topic(plan.stores[store].changelog).name);
                let earlier = changelog.and_then(|it| job.inputs.replays_before.get(it.stem));
                earlier.and_then(|earlier| earlier.get(name).copied()).unwrap_or(0)
            };
            let is_own = name.split_once('/').is_some_and(|(step, _)| task.has_part_in(step));
            let floor =
                if is_own { stores.iter().map(asked_before).min().unwrap_or(0) } else { until };
            if task.replayed_until(name)? < floor {
                task.note_replayed(name, floor)?;
            }
            let from = Some(task.replayed_until(name)?).filter(|&from| from < until);
            lowest = lowest.into_iter().chain(from).min();
        }
        Ok(lowest)
    }
}

impl Replay {
    /// Begins one if any is asked for, or goes on with the `current` one. Returns whether one is under way.
    pub fn step(
        current: &mut Option<Replay>,
        tasks: &mut [ActiveTask],
        tools: &mut Tools,
    ) -> Result<bool> {
        let begun =
            current.take().map_or_else(|| Replay::begin(tasks, tools.job), |it| Ok(Some(it)))?;
        let Some(mut replay) = begun else { return Ok(false) };
        let is_over = replay.advance(tasks, tools)?;
        *current = (!is_over).then_some(replay);
        Ok(true)
    }

    fn begin(tasks: &mut [ActiveTask], job: &Job) -> Result<Option<Replay>> {
        let asked = job.replays();
        let is_due = |active: &ActiveTask| {
            !active.replayed.as_ref().is_some_and(|met| Arc::ptr_eq(met, &asked))
                && active.task.paused().is_none()
        };
        let topic = job
            .topology
            .plan
            .dead_letters
            .filter(|_| !asked.is_empty() && tasks.iter().any(is_due));
        let Some(topic) = topic else { return Ok(None) };
        let partition = job.partition(topic, 0);
        let topic_id = topic_id(&*job.parts.log, &partition.topic, &asked)?.unwrap_or_default();
        let mut request = (*asked).clone();
        request.retain(|name, _| name.ends_with(&replay_name("", &topic_id)));
        let (mut active_tasks, mut position) = (BTreeSet::new(), i64::MAX);
        for (index, active) in tasks.iter_mut().enumerate().filter(|(_, active)| is_due(active)) {
            match active.resume_offset(job, &request)? {
                Some(from) => {
                    position = position.min(from);
                    active_tasks.insert(index);
                }
                None => active.replayed = Some(asked.clone()),
            }
        }
        if active_tasks.is_empty() {
            return Ok(None);
        }
        let (position, mut reader) =
            (position.max(job.parts.log.offset(&partition, At::Start)?), job.parts.log.reader()?);
        reader.assign(&[Fetch {
            partition: partition.clone(),
            offset: Some(position),
            epoch: None,
            inbox: 0,
            topic,
        }])?;
        Ok(Some(Replay {
            request,
            topic_id,
            active_tasks,
            partition,
            reader,
            position,
            inbox: Default::default(),
            taken: 0,
            replayed: 0,
        }))
    }

    /// Returns whether it is over.
    fn advance(&mut self, tasks: &mut [ActiveTask], tools: &mut Tools) -> Result<bool> {
        if self.taken == self.inbox[0].len() {
            if self.request.values().all(|&until| self.position >= until) {
                return self.end(tasks).map(|()| true);
            }
            self.inbox[0].clear();
            self.taken = 0;
            self.reader.fill(&mut self.inbox, WAIT)?;
            self.position =
                self.reader.positions()?.get(&self.partition).copied().unwrap_or(self.position);
        }
        for _ in 0..LETTERS_PER_TURN.min(self.inbox[0].len() - self.taken) {
            if !self.offer_letter(tasks, tools)? {
                break;
            }
            self.taken += 1;
        }
        Ok(false)
    }

    /// Returns false if it has to be offered again.
    fn offer_letter(&mut self, tasks: &mut [ActiveTask], tools: &mut Tools) -> Result<bool> {
        let Some(letter) = Letter::read(self.inbox[0].get(self.taken)) else { return Ok(true) };
        let (name, offset) = (replay_name(letter.stored, &self.topic_id), letter.record.offset);
        let editions = &tools.job.control.metadata().editions;
        if self.request.get(&name) <= Some(&offset)
            || editions.has_undone(letter.edition, &self.topic_id, offset)
        {
            return Ok(true);
        }
        for index in self.active_tasks.clone() {
            let task = &mut tasks[index].task;
            if !task.is_in_partition_of(&letter) || task.replayed_until(&name)? > offset {
                continue;
            }
            match task.replay(&letter, tools.running, tools.job.parts.clock.wall())? {
                Some(was_its) => {
                    task.note_replayed(&name, offset + 1)?;
                    self.replayed += u64::from(was_its);
                }
                None if task.paused().is_some() => drop(self.active_tasks.remove(&index)),
                None => return Ok(false),
            }
            tools.offer_outbox(task)?;
        }
        Ok(true)
    }

    fn end(&self, tasks: &mut [ActiveTask]) -> Result<()> {
        for &index in &self.active_tasks {
            let task = &mut tasks[index].task;
            self.request.iter().try_for_each(|(name, &until)| task.note_replayed(name, until))?;
        }
        tracing::info!("replayed {} dead letter(s)", self.replayed);
        Ok(())
    }
}
