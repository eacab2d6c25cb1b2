//! Output, changelog and offsets go to the log in one transaction. Only with its receipt is the
//! local store written, so that the store holds committed state alone and knows how much.
//!
//! The offsets carry the generation, so they are what fences a commit. In a rebalance they go first.
//! If the generation is over, the transaction then has nothing else in it, and the tasks lose nothing.

use super::active_task::ActiveTask;
use super::manager::TaskManager;
use super::progress;
use super::tools::Tools;
use crate::log::{Fence, Notes, Partition, Position, Positions, Receipt};
use crate::notes::KeyWait;
use crate::storage::store_partition::Checkpoint;
use crate::{Error, Job, Result};
use std::collections::BTreeSet;
use std::time::Duration;
use wasmill_engine::{Change, Fault, Record, Records, Task, WritePhase};
use wasmill_pipeline::Guarantee;

/// How much changelog is gathered for one call of the writer.
const SEND_BYTES: usize = 256 << 10;
/// Each task sends a marker to each partition, so wide stages announce their clocks less often.
const MARKER_DELAY_PER_PARTITION: Duration = Duration::from_millis(4);
/// A task that is this far ahead of a sibling in event time, and has been for this many records,
/// stops reading. All that it sent on would only sit in open windows.
const LEAD_MILLIS_MAX: i64 = 3_600_000;
const LEAD_RECORDS_MAX: i64 = 100_000;

impl TaskManager {
    pub fn is_commit_due(&self, Tools { job, throttle, .. }: &Tools) -> bool {
        job.parts.clock.elapsed() >= self.commit_at
            || throttle.room() == 0
            || self.is_over_budget()
            || self.tasks().any(|task| task.paused().is_none() && task.awaits_spill())
            || self.tasks().map(Task::uncommitted_bytes).sum::<usize>() > job.budget().uncommitted
    }

    /// Returns the first few of the records that were passed over since the last one. It commits
    /// nothing once it is superseded.
    pub fn commit(&mut self, tools: &mut Tools) -> Result<Vec<Fault>> {
        let job = tools.job;
        if self.is_superseded {
            return Ok(Vec::new());
        }
        let positions = self.reader.positions()?;
        for ActiveTask { task, partition_group, .. } in &mut self.active_tasks {
            partition_group.pass_gaps(task, &positions, &self.inboxes);
        }
        self.follow_epochs(job)?;
        let now = job.parts.clock.elapsed();
        if now >= self.announce_at && self.announce_time(tools)? {
            let widest = job.topology.plan.stages.iter().map(|stage| stage.partitions).max();
            self.announce_at = now + MARKER_DELAY_PER_PARTITION * widest.unwrap_or(1);
        }
        let (offsets, notes) = self.prepare(tools)?;
        if !offsets.is_empty() {
            // Before the commit: a worker may be frozen for any time after it.
            let written_at = job.parts.clock.wall();
            self.census.ask(job);
            if job.topology.pipeline.guarantee == Guarantee::AtLeastOnce {
                self.census.check(job)?;
            }
            if self.fill_transaction(tools, &offsets, &notes)? == Fence::Superseded {
                self.is_superseded = true;
                return Ok(Vec::new());
            }
            self.census.check(job)?;
            let mut is_behind_log = tools.mailbox.is_behind_log.lock();
            *is_behind_log = true;
            let receipt = tools.writer.commit()?;
            self.add_to_write_behind(tools, &receipt, written_at)?;
            *is_behind_log = false;
            drop(is_behind_log);
            tools.mailbox.report.lock().meters.commits.note(job.parts.clock.elapsed() - now);
        }
        tools.fresh_tasks.retain(|&task| !self.runs(task));
        self.tails.ask(job);
        tools.throttle.committed(job.parts.clock.elapsed() - now.min(self.commit_at));
        let noted = self.mark_committed(tools);
        self.limit_leads(job);
        let floors = job.inputs.floors.lock().clone();
        self.tasks_mut().for_each(|task| task.follow_floors(&floors));
        self.make_room(tools)?;
        self.commit_at = job.parts.clock.elapsed() + job.topology.pipeline.commit_interval;
        Ok(noted)
    }

    /// Completes the tasks' outboxes and changes, and returns the offsets that go with those.
    fn prepare(&mut self, tools: &mut Tools) -> Result<(Positions, Notes)> {
        let (job, mut offsets, mut notes) = (tools.job, Positions::new(), Notes::new());
        for active in &mut self.active_tasks {
            let (task, index) = (&mut active.task, active.id.1);
            active.has_unposted_offsets |= task.has_uncommitted();
            if !active.has_unposted_offsets {
                continue;
            }
            active.prepared = Some(task.prepare_commit(tools.running, job.parts.clock.wall())?);
            tools.offer_outbox(task)?;
            let mut positions = progress::positions(job, task, index, &self.tails);
            // All of its offsets, moved or not: they are what fences this commit.
            for (topic, offset) in
                task.offsets().filter_map(|(topic, offset)| Some((topic, offset?)))
            {
                let name =
                    job.topology.pipeline.topic_in_group(&job.topology.plan.topic(topic).name);
                let partition = Partition::new(&name, index);
                let checked = active.partition_group.checked_until(topic).filter(|&it| it > offset);
                positions.extend(active.partition_group.turn.wait().map(KeyWait::entry));
                let note =
                    progress::note(job, task, topic, checked, std::mem::take(&mut positions));
                notes.extend(note.map(|note| (partition.clone(), note)));
                offsets.insert(partition, Position { offset, epoch: task.epoch(topic) });
            }
        }
        Ok((offsets, notes))
    }

    /// In a rebalance the offsets go first, so a generation that is over is found before any output has been
    /// sent, and the tasks lose nothing. At any other time that is an error, and they restart.
    fn fill_transaction(
        &mut self,
        tools: &mut Tools,
        offsets: &Positions,
        notes: &Notes,
    ) -> Result<Fence> {
        let generation = self.assignment.generation.clone();
        if tools.is_rebalancing
            && tools.writer.send_offsets(offsets, notes, &generation)? == Fence::Superseded
        {
            return Ok(Fence::Superseded);
        }
        self.tasks_mut().try_for_each(|task| tools.send_outbox(task))?;
        match tools.job.topology.pipeline.guarantee {
            Guarantee::ExactlyOnce => self.send_changes(tools, None, |_| true)?,
            Guarantee::AtLeastOnce => self.send_changes_in_phases(tools)?,
        }
        if !tools.is_rebalancing
            && tools.writer.send_offsets(offsets, notes, &generation)? == Fence::Superseded
        {
            return Err(Error::restart("the group has moved on to a new generation"));
        }
        Ok(Fence::Held)
    }

    /// Gives the tasks their inputs' epochs, and has them commit their changelogs' new positions.
    fn follow_epochs(&mut self, job: &Job) -> Result<()> {
        let (epochs, moved) = (self.reader.epochs()?, self.tails.follow(job)?);
        for ActiveTask { id, task, partition_group, has_unposted_offsets, .. } in
            &mut self.active_tasks
        {
            for queue in &partition_group.queues {
                let epoch = epochs.get(&queue.partition).copied();
                task.set_epoch(queue.topic, epoch.max(task.epoch(queue.topic)));
            }
            *has_unposted_offsets |=
                !moved.is_empty() && job.changelogs_of(*id).any(|it| moved.contains(&it));
        }
        Ok(())
    }

    /// With no transaction, a crash may leave any start of each partition's records in the log. So
    /// a store follows the output and the stores downstream, which hold what came of its changes.
    fn send_changes_in_phases(&self, tools: &mut Tools) -> Result<()> {
        let stores: BTreeSet<_> =
            self.tasks().flat_map(Task::states).map(|(store, _)| store).collect();
        for &store in stores.iter().rev() {
            tools.writer.flush()?;
            for phase in WritePhase::BEFORE_PROGRESS {
                self.send_changes(tools, Some(store), |own| own == phase)?;
            }
        }
        tools.writer.flush()?;
        self.send_changes(tools, None, |own| own == WritePhase::Progress)
    }

    fn send_changes(
        &self,
        tools: &mut Tools,
        only_store: Option<usize>,
        is_wanted: impl Fn(WritePhase) -> bool,
    ) -> Result<()> {
        let time = tools.job.parts.clock.wall();
        let mut records = Records::default();
        for ActiveTask { id: (_, partition), task, .. } in &self.active_tasks {
            for (store, state) in
                task.states().filter(|&(store, _)| only_store.is_none_or(|only| only == store))
            {
                let (topic, partition) =
                    (tools.job.topology.plan.stores[store].changelog, Some(*partition));
                for Change { key, value, .. } in state
                    .logged_changes()
                    .filter(|&change| is_wanted(WritePhase::of(state.schema(), change)))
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
        for &ActiveTask { id: (_, partition), ref task, .. } in &self.active_tasks {
            for (store, state) in
                task.states().filter(|(_, state)| state.logged_changes().next().is_some())
            {
                let changelog = job.topology.plan.stores[store].changelog;
                let offset = receipt.end_of(changelog, partition)?;
                let changelog = job.partition(changelog, partition);
                let verified = self.tails.verified(&changelog);
                self.tails.note_commit(changelog, offset);
                changed.push((
                    job.store_partition(store, partition),
                    state,
                    Checkpoint { offset, written_at, verified },
                ));
            }
        }
        self.write_behind_bytes += tools.mailbox.write_behind.add(receipt, |batch| {
            changed.into_iter().for_each(|(store_partition, state, checkpoint)| {
                store_partition.stage(batch, state.changes(), checkpoint)
            });
        });
        Ok(())
    }

    /// Only tasks with one input are held, since one with several may be waiting for a sibling.
    fn limit_leads(&mut self, job: &Job) {
        let mut siblings = None;
        for active in self.active_tasks.iter_mut().filter(|_| !job.capabilities.is_fed_in_order) {
            let ([queue], [own]) =
                (&mut active.partition_group.queues[..], &active.status.inputs[..])
            else {
                continue;
            };
            let Some(time) = own.event_time.filter(|_| {
                queue.source.is_some() && job.topology.plan.sends_time(job.slot_of(active.id).0)
            }) else {
                continue;
            };
            let inputs =
                siblings.get_or_insert_with(|| job.tasks()).iter().flat_map(|task| &task.inputs);
            let slowest = inputs
                .filter(|input| input.topic == own.topic && !input.quiet)
                .filter_map(|input| input.event_time)
                .min();
            // After a growth, the slowest may be waiting for this one.
            let is_ahead = slowest.is_some_and(|slowest| time - slowest > LEAD_MILLIS_MAX)
                && !job.growth.is_in_transition(queue.topic);
            queue.ahead_since = queue.ahead_since.or(own.offset).filter(|_| is_ahead);
            queue.is_held = own
                .offset
                .zip(queue.ahead_since)
                .is_some_and(|(offset, since)| offset - since > LEAD_RECORDS_MAX);
        }
    }

    /// Tells the tasks, and reports what is now committed.
    fn mark_committed(&mut self, tools: &mut Tools) -> Vec<Fault> {
        let (mut all_noted, mut damage) = (Vec::new(), self.reader.damage());
        for active in &mut self.active_tasks {
            active.has_unposted_offsets = false;
            let (tallies, noted) = active.task.mark_committed(active.prepared.take());
            let (mut report, now) = (tools.mailbox.report.lock(), tools.job.parts.clock.wall());
            report.meters.tallies += &tallies;
            report.meters.note_passed_over(&noted, now);
            let incidents = active.task.take_incidents().into_iter();
            report.incidents.extend(incidents.map(|(step, incident)| {
                ((tools.job.step(step).id(), active.id.1), (now, incident.into()))
            }));
            drop(report);
            all_noted.extend(noted);
            active.update_status(tools.job, &mut damage);
        }
        self.report(tools);
        let meters = &mut tools.mailbox.report.lock().meters;
        for (step, running) in tools.job.topology.pipeline.steps.iter().zip(&mut *tools.running) {
            meters.take_cpu(step.id(), running);
        }
        meters.cached_bytes = self.tasks().map(Task::bytes).sum();
        (meters.committed_at, meters.error) = (Some(tools.job.parts.clock.elapsed()), None);
        all_noted
    }
}
