//! Checks the keys that a partition's own task has not got to, since it is paused, restoring or deep
//! in a backlog. Other tasks wait for those checks, because a stray there may belong to them.

use crate::job::service::Work;
use crate::log::{At, Fetch, Partition, Reader};
use crate::report::Phase;
use crate::{Job, Result, notes};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use wasmill_engine::{Records, placing_key};
use wasmill_pipeline::TopicId;

/// A task has this long to check keys as it fetches them, which costs nothing.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct ReadAhead {
    look_at: Duration,
    /// As of the last look.
    marks: BTreeMap<Partition, Marks>,
    reader: Option<Box<dyn Reader>>,
    /// The partitions that it reads, each as it was when that began.
    assigned: BTreeMap<Partition, Marks>,
    inbox: [Records; 1],
}

#[derive(Clone, Copy)]
struct Marks {
    source: usize,
    committed: i64,
    checked: i64,
    end: i64,
}

impl Work for ReadAhead {
    fn work(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        if job.group.placement().is_none() || job.awaits_homes() {
            *self = ReadAhead::default();
            return Ok(false);
        }
        let outcome = self.look(job).and_then(|()| self.read(job, wait));
        if outcome.is_err() {
            job.key_checks.forget_checks(self.assigned.keys());
            *self = ReadAhead::default();
        }
        outcome
    }
}

impl ReadAhead {
    /// Decides which partitions to read.
    fn look(&mut self, job: &Job) -> Result<()> {
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        let now = job.parts.clock.elapsed();
        if now < self.look_at {
            return Ok(());
        }
        self.look_at = now + LOOK_INTERVAL;
        let before = std::mem::replace(&mut self.marks, find_marks(job)?);
        if before.is_empty() {
            return Ok(());
        }
        let tasks = job.tasks();
        let own: BTreeSet<_> = (tasks.iter())
            .flat_map(|task| task.inputs.iter().map(|it| Partition::new(&it.topic, task.partition)))
            .collect();
        let has_waiters = tasks.iter().any(|task| task.phase == Phase::Running);
        // A lookup waits for its table to be read anyway, and another host reads ahead of its own tasks.
        let is_needed = |partition: &Partition, marks: &Marks| {
            before.get(partition).is_some_and(|old| {
                let is_too_slow =
                    own.contains(partition) && plan.is_timed_in_place(pipeline, marks.source);
                marks.checked < old.end && (marks.checked == old.checked || is_too_slow)
            })
        };
        let wanted = (self.marks.iter())
            .filter(|(it, marks)| has_waiters && is_needed(it, marks))
            .filter(|(it, _)| !self.assigned.contains_key(it))
            .map(|(it, &marks)| (it.clone(), marks))
            .collect();
        self.release_finished()?;
        self.assign(job, wanted)
    }

    /// It stays with a task that stands still, so that nobody waits for the next look.
    fn release_finished(&mut self) -> Result<()> {
        let is_finished = |partition: &Partition, began: &mut Marks| {
            let now = self.marks.get(partition);
            now.is_none_or(|now| now.checked >= began.end && now.committed != began.committed)
        };
        let finished: Vec<_> = self.assigned.extract_if(.., is_finished).map(|it| it.0).collect();
        self.reader.take_if(|_| self.assigned.is_empty());
        self.reader.as_mut().map_or(Ok(()), |reader| reader.unassign(&finished))
    }

    fn assign(&mut self, job: &Job, wanted: BTreeMap<Partition, Marks>) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let log = &job.parts.log;
        let starts = log.offsets(&wanted.keys().cloned().collect::<Vec<_>>(), At::Start)?;
        let to_fetch = |(partition, marks): (&Partition, &Marks)| Fetch {
            partition: partition.clone(),
            offset: starts.get(partition).copied().max(Some(marks.checked)),
            epoch: None,
            inbox: 0,
            topic: job.topology.plan.source_topics[marks.source],
        };
        let fetches: Vec<_> = wanted.iter().map(to_fetch).collect();
        let reader = self.reader.take().map_or_else(|| log.reader(), Ok)?;
        self.assigned.extend(wanted);
        self.reader.insert(reader).assign(&fetches)
    }

    /// Returns whether it is reading anything.
    fn read(&mut self, job: &Job, wait: Duration) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
        reader.fill(&mut self.inbox, wait)?;
        let expected = job.key_checks.fits.lock().expected.clone();
        let mut found = expected.clone();
        let source_of = |topic: TopicId| plan.source_topics.iter().position(|&it| it == topic);
        for record in self.inbox[0].iter() {
            let Some(source) = source_of(record.topic) else { continue };
            if let Some(key) = record.key.and_then(|it| placing_key(&pipeline.sources[source], it))
            {
                let partitions = plan.topic(record.topic).partitions;
                found[source] =
                    found[source].fitting(&key, record.partition.unwrap_or(0), partitions);
            }
        }
        self.inbox[0].clear();
        if found == expected {
            for (partition, offset) in reader.positions()? {
                job.key_checks.note_checked(&partition, offset);
            }
        } else {
            job.key_checks.fits.lock().narrow(&found);
            *self = ReadAhead::default();
        }
        Ok(true)
    }
}

/// Of the partitions whose keys any task may wait for, once their own task has chosen its start.
fn find_marks(job: &Job) -> Result<BTreeMap<Partition, Marks>> {
    let (pipeline, plan) = (&job.topology.pipeline, &job.topology.plan);
    let is_watched = |&source: &usize| {
        !job.capabilities.is_fed_in_order
            && (plan.is_timed_in_place(pipeline, source) || plan.is_awaited_in_place(source))
    };
    let sources: BTreeMap<_, _> = ((0..pipeline.sources.len()).filter(is_watched))
        .flat_map(|it| job.partitions(plan.source_topics[it]).into_iter().map(move |p| (p, it)))
        .collect();
    if sources.is_empty() {
        return Ok(BTreeMap::new());
    }
    let ends = job.parts.log.offsets(&sources.keys().cloned().collect::<Vec<_>>(), At::End)?;
    let committed = job.committed(None)?;
    let here = job.key_checks.read_until.lock();
    let marks = committed.into_iter().filter_map(|it| {
        let (source, end) = (*sources.get(&it.partition)?, *ends.get(&it.partition)?);
        let checked = notes::checked_in(&it).max(here.get(&it.partition).copied().unwrap_or(0));
        Some((it.partition, Marks { source, committed: it.offset, checked, end }))
    });
    Ok(marks.collect())
}
