//! Output, changelog and offsets go to the log in one transaction. Only with its receipt is the
//! local store written, so that the store holds committed state alone and knows how much.

use super::manager::{ActiveTask, TaskManager, send_outbox};
use super::throttle::Throttle;
use super::{Tools, progress};
use crate::log::{Notes, Position, Positions, Receipt};
use crate::status::Phase;
use crate::storage::store_partition::Checkpoint;
use crate::{Error, Job, Result};
use std::collections::BTreeSet;
use std::time::Duration;
use wasmill_engine::{Change, Fault, Record, Records, Task, WritePhase};
use wasmill_pipeline::Guarantee;

/// How much changelog is gathered for one call of the writer.
const SEND_BYTES: usize = 256 << 10;
/// With its size, this bounds what a crash has to replay.
const STORE_INTERVAL: Duration = Duration::from_secs(2);
/// Each task sends a marker to each partition, so wide stages announce their clocks less often.
const MARKER_DELAY_PER_PARTITION: Duration = Duration::from_millis(4);
/// A task that is this far ahead of a sibling in event time, and has been for this many records,
/// stops reading. All that it sent on would only sit in open windows.
const LEAD_MILLIS_MAX: i64 = 3_600_000;
const LEAD_RECORDS_MAX: i64 = 100_000;

impl TaskManager {
    pub fn is_commit_due(&self, job: &Job, throttle: &Throttle) -> bool {
        job.parts.clock.elapsed() >= self.commit_at
            || throttle.room() == 0
            || self.is_over_budget(job)
            || self.tasks().map(|(_, task)| task.uncommitted_bytes()).sum::<usize>()
                > job.budget().uncommitted
    }

    fn is_over_budget(&self, job: &Job) -> bool {
        self.tasks().map(|(_, task)| task.bytes()).sum::<usize>() > job.budget().state
    }

    fn tasks(&self) -> impl Iterator<Item = (&ActiveTask, &Task)> {
        self.active_tasks.iter().filter_map(|active| Some((active, active.task.as_ref()?)))
    }

    pub fn commit(&mut self, tools: &mut Tools) -> Result<Vec<Fault>> {
        let job = tools.job;
        self.pass_gaps()?;
        self.follow_epochs(job)?;
        let now = job.parts.clock.elapsed();
        if now >= self.announce_at && self.announce_time(tools)? {
            let widest = job.topology.plan.stages.iter().map(|stage| stage.partitions).max();
            self.announce_at = now + MARKER_DELAY_PER_PARTITION * widest.unwrap_or(1);
        }
        let (mut offsets, mut notes) = (Positions::new(), Notes::new());
        for active in &mut self.active_tasks {
            let has_unposted_offsets = std::mem::take(&mut active.has_unposted_offsets);
            let Some(task) =
                active.task.as_mut().filter(|task| has_unposted_offsets || task.has_uncommitted())
            else {
                continue;
            };
            task.prepare_commit(tools.running, job.parts.clock.wall())?;
            send_outbox(task, tools)?;
            let mut positions = progress::positions(job, task, active.partition, &self.tails);
            // All of its offsets, moved or not: they are what fences this commit.
            for (topic, offset) in
                task.offsets().filter_map(|(topic, offset)| Some((topic, offset?)))
            {
                let partition = job.partition(topic, active.partition);
                let checked = active.partition_group.checked_until(topic).filter(|&it| it > offset);
                let note =
                    progress::note(job, task, topic, checked, std::mem::take(&mut positions));
                notes.extend(note.map(|note| (partition.clone(), note)));
                offsets.insert(partition, Position { offset, epoch: task.epoch(topic) });
            }
        }
        if !offsets.is_empty() {
            match job.topology.pipeline.guarantee {
                Guarantee::ExactlyOnce => self.send_changes(tools, None, |_| true)?,
                Guarantee::AtLeastOnce => self.send_changes_in_phases(tools)?,
            }
            // Before the commit: a worker may be frozen for any time after it.
            let written_at = job.parts.clock.wall();
            tools.writer.send_offsets(&offsets, &notes, &self.assignment.generation)?;
            let mut is_behind_log = tools.mailbox.is_behind_log.lock();
            *is_behind_log = true;
            let receipt = tools.writer.commit()?;
            self.add_to_write_behind(tools, &receipt, written_at)?;
            *is_behind_log = false;
            drop(is_behind_log);
            tools.mailbox.report.lock().meters.commits.note(job.parts.clock.elapsed() - now);
        }
        self.tails.ask(job);
        tools.throttle.committed(job.parts.clock.elapsed() - now.min(self.commit_at));
        let noted = self.close_books(tools);
        self.limit_leads(job);
        let floors = job.floors.lock().clone();
        let tasks = self.active_tasks.iter_mut().filter_map(|active| active.task.as_mut());
        tasks.for_each(|task| task.follow_floors(&floors));
        self.make_room(tools)?;
        self.commit_at = job.parts.clock.elapsed() + job.topology.pipeline.commit_interval;
        Ok(noted)
    }

    /// Gives the tasks their inputs' epochs, and has them commit their changelogs' new positions.
    fn follow_epochs(&mut self, job: &Job) -> Result<()> {
        let (plan, epochs) = (&job.topology.plan, self.reader.epochs()?);
        let moved = self.tails.follow(job)?;
        for ActiveTask { task, partition_group, has_unposted_offsets, partition, .. } in
            &mut self.active_tasks
        {
            let Some(task) = task else { continue };
            for queue in &partition_group.queues {
                let epoch = epochs.get(&queue.partition).copied();
                task.set_epoch(queue.topic, epoch.max(task.epoch(queue.topic)));
            }
            *has_unposted_offsets |= task.states().any(|(store, _)| {
                moved.contains(&job.partition(plan.stores[store].changelog, *partition))
            });
        }
        Ok(())
    }

    /// Stores the write-behind buffer if it is large or old, or if the caches have to shrink.
    fn make_room(&mut self, tools: &Tools) -> Result<()> {
        let (job, now) = (tools.job, tools.job.parts.clock.elapsed());
        if now < self.store_at
            && self.write_behind_bytes < job.budget().write_behind
            && !self.is_over_budget(job)
        {
            return Ok(());
        }
        tools.mailbox.write_behind.store()?;
        (self.write_behind_bytes, self.store_at) = (0, now + STORE_INTERVAL);
        self.active_tasks
            .iter_mut()
            .filter_map(|active| active.task.as_mut())
            .for_each(Task::mark_stored);
        if self.is_over_budget(job) {
            self.active_tasks
                .iter_mut()
                .filter_map(|active| active.task.as_mut())
                .for_each(Task::evict);
        }
        Ok(())
    }

    /// With no transaction, a crash may leave any start of each partition's records in the log. So
    /// a store follows the output and the stores downstream, which hold what came of its changes.
    fn send_changes_in_phases(&self, tools: &mut Tools) -> Result<()> {
        let states = self.tasks().flat_map(|(_, task)| task.states());
        let stores: BTreeSet<_> = states.map(|(store, _)| store).collect();
        for &store in stores.iter().rev() {
            tools.writer.flush()?;
            for phase in WritePhase::BEFORE_PROGRESS {
                self.send_changes(tools, Some(store), |change| WritePhase::of(change) == phase)?;
            }
        }
        tools.writer.flush()?;
        self.send_changes(tools, None, |change| WritePhase::of(change) == WritePhase::Progress)
    }

    fn send_changes(
        &self,
        tools: &mut Tools,
        only_store: Option<usize>,
        is_wanted: impl Fn(Change) -> bool,
    ) -> Result<()> {
        let time = tools.job.parts.clock.wall();
        let mut records = Records::default();
        for (active, task) in self.tasks() {
            for (store, state) in
                task.states().filter(|&(store, _)| only_store.is_none_or(|only| only == store))
            {
                let (topic, partition) =
                    (tools.job.topology.plan.stores[store].changelog, Some(active.partition));
                for Change { key, value, .. } in state.changes().filter(|&change| is_wanted(change))
                {
                    records.push(Record {
                        topic,
                        partition,
                        time,
                        key: Some(key),
                        value,
                        ..Record::default()
                    });
                    if records.bytes() > SEND_BYTES {
                        tools.writer.send(&records)?;
                        records.clear();
                    }
                }
            }
        }
        tools.writer.send(&records)
    }

    fn add_to_write_behind(
        &mut self,
        tools: &Tools,
        receipt: &Receipt,
        written_at: i64,
    ) -> Result<()> {
        let (job, mut changed) = (tools.job, Vec::new());
        for (active, task) in
            self.active_tasks.iter().filter_map(|it| Some((it, it.task.as_ref()?)))
        {
            for (store, state) in
                task.states().filter(|(_, state)| state.changes().next().is_some())
            {
                let changelog = job.topology.plan.stores[store].changelog;
                let end = receipt.changelog_ends.get(&(changelog, active.partition));
                let offset = *end
                    .ok_or_else(|| Error::restart("the log did not say where a changelog ends"))?;
                let changelog = job.partition(changelog, active.partition);
                let verified = self.tails.verified(&changelog);
                self.tails.note_commit(changelog, offset);
                changed.push((
                    job.store_partition(store, active.partition),
                    state,
                    Checkpoint { offset, written_at, verified },
                ));
            }
        }
        self.write_behind_bytes += tools.mailbox.write_behind.add(|batch| {
            changed.into_iter().for_each(|(store_partition, state, checkpoint)| {
                store_partition.stage(batch, state.changes(), checkpoint)
            });
        });
        Ok(())
    }

    /// Only tasks with one input are held, since one with several may be waiting for a sibling.
    fn limit_leads(&mut self, job: &Job) {
        let mut siblings = None;
        for active in self.active_tasks.iter_mut().filter(|_| !job.parts.is_on_files) {
            let ([queue], [own]) =
                (&mut active.partition_group.queues[..], &active.status.inputs[..])
            else {
                continue;
            };
            let Some(time) = own
                .event_time
                .filter(|_| queue.source.is_some() && job.topology.plan.sends_time(active.stage))
            else {
                continue;
            };
            let inputs =
                siblings.get_or_insert_with(|| job.tasks()).iter().flat_map(|task| &task.inputs);
            let slowest = inputs
                .filter(|input| input.topic == own.topic && !input.quiet)
                .filter_map(|input| input.event_time)
                .min();
            let is_ahead = slowest.is_some_and(|slowest| time - slowest > LEAD_MILLIS_MAX);
            queue.ahead_since = queue.ahead_since.or(own.offset).filter(|_| is_ahead);
            queue.is_held = own
                .offset
                .zip(queue.ahead_since)
                .is_some_and(|(offset, since)| offset - since > LEAD_RECORDS_MAX);
        }
    }

    /// Reports what is now committed.
    fn close_books(&mut self, tools: &mut Tools) -> Vec<Fault> {
        let (mut all_noted, mut damage) = (Vec::new(), self.reader.damage());
        for ActiveTask { task, status, partition, partition_group, .. } in &mut self.active_tasks {
            let Some(task) = task else { continue };
            let (tallies, noted) = task.mark_committed();
            let (mut report, now) = (tools.mailbox.report.lock(), tools.job.parts.clock.wall());
            report.meters.tallies += &tallies;
            report.meters.note_passed_over(&noted, now);
            let incidents = task.take_incidents().into_iter();
            report.incidents.extend(
                incidents.map(|(step, incident)| ((step, *partition), (now, incident.into()))),
            );
            drop(report);
            all_noted.extend(noted);
            status.error = task.paused().cloned();
            status.skips = task.decisions();
            status.trouble =
                partition_group.queues.iter().find_map(|queue| damage.remove(&queue.partition));
            status.phase = match (&status.trouble, &status.error) {
                (Some(_), _) => Phase::Stopped,
                (None, Some(_)) => Phase::Paused,
                (None, None) => Phase::Running,
            };
            (status.notices, status.held) = (task.notices(), task.held_rows());
            status.sweeps = task.sweeps().map(|(step, sweep)| (step, sweep.clone())).collect();
            let plan = &tools.job.topology.plan;
            for (input, (topic, offset)) in status.inputs.iter_mut().zip(task.offsets()) {
                let (clock, slowest) = task.input_clock(topic).unzip();
                input.offset = offset;
                input.event_time = clock.map(|clock| clock.time);
                input.quiet = clock.is_some_and(|clock| clock.quiet);
                let writer = plan.writer_of(topic).map(|stage| &plan.stages[stage].name);
                input.held_by = writer
                    .zip(slowest.flatten())
                    .map(|(stage, partition)| format!("{stage}/{partition}"));
            }
            let steps = &tools.job.topology.pipeline.steps;
            status.versions = (task.versions().iter())
                .map(|(&step, &version)| (steps[step].name.clone(), version))
                .collect();
        }
        self.report(tools);
        let meters = &mut tools.mailbox.report.lock().meters;
        meters.take_cpu(tools.running);
        meters.cached_bytes = self.tasks().map(|(_, task)| task.bytes()).sum();
        (meters.committed_at, meters.error) = (Some(tools.job.parts.clock.elapsed()), None);
        all_noted
    }
}
