//! Output, changelog and offsets go to the log in one transaction. Only with its receipt is the
//! local store written, so that the store holds committed state alone and knows how much.

use super::Tools;
use super::shift::{Shift, Slot};
use crate::log::{Offsets, Receipt};
use crate::shelf::Checkpoint;
use crate::status::Phase;
use crate::{Error, Job, Result, WriteBatch};
use wasmill_engine::{Fault, Record, Records, Task, stored};
use wasmill_pipeline::Guarantee;

/// How much changelog is gathered for one call of the writer.
const SEND_BYTES: usize = 1 << 20;

impl Shift {
    pub fn is_commit_due(&self, job: &Job) -> bool {
        job.parts.clock.elapsed() >= self.commit_at || self.is_over_budget(job)
    }

    /// Half of `memory` is for the workers' uncommitted and cached state.
    fn is_over_budget(&self, job: &Job) -> bool {
        let bytes: usize = self.tasks().map(|(_, task)| task.bytes()).sum();
        bytes > job.blueprint.pipeline.memory / 2 / job.workers()
    }

    fn tasks(&self) -> impl Iterator<Item = (&Slot, &Task)> {
        self.slots.iter().filter_map(|slot| Some((slot, slot.task.as_ref()?)))
    }

    pub fn commit(&mut self, tools: &mut Tools) -> Result<Vec<Fault>> {
        let job = tools.job;
        self.pass_gaps(job)?;
        let mut offsets = Offsets::new();
        for slot in &mut self.slots {
            let Some(task) = slot.task.as_mut().filter(|task| task.has_uncommitted()) else {
                continue;
            };
            task.prepare_commit(tools.running, job.parts.clock.wall())?;
            tools.writer.send(task.outbox())?;
            task.outbox().clear();
            // All of its offsets, moved or not: they are what fences this commit.
            let known = task.offsets().filter_map(|(topic, offset)| Some((topic, offset?)));
            offsets.extend(
                known.map(|(topic, offset)| (job.partition(topic, slot.partition), offset)),
            );
        }
        if !offsets.is_empty() {
            self.send_changes(tools, |key| !stored::is_offset(key))?;
            if job.blueprint.pipeline.guarantee == Guarantee::AtLeastOnce {
                // With no transaction, an offset must not reach the log before what it covers.
                tools.writer.flush()?;
            }
            self.send_changes(tools, stored::is_offset)?;
            let receipt = tools.writer.commit(&offsets, &self.assignment.generation)?;
            self.write_store(job, &receipt)?;
        }
        let noted = self.close_books(tools);
        if self.is_over_budget(job) {
            self.slots.iter_mut().filter_map(|slot| slot.task.as_mut()).for_each(Task::evict);
        }
        self.commit_at = job.parts.clock.elapsed() + job.blueprint.pipeline.commit_interval;
        Ok(noted)
    }

    fn send_changes(&self, tools: &mut Tools, is_wanted: fn(&[u8]) -> bool) -> Result<()> {
        let time = tools.job.parts.clock.wall();
        let mut records = Records::default();
        for (slot, task) in self.tasks() {
            for (store, state) in task.states() {
                let (topic, partition) =
                    (tools.job.blueprint.layout.stores[store].changelog, Some(slot.partition));
                for (key, value) in state.changes().filter(|(key, _)| is_wanted(key)) {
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

    fn write_store(&self, job: &Job, receipt: &Receipt) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (slot, task) in self.tasks() {
            for (store, state) in
                task.states().filter(|(_, state)| state.changes().next().is_some())
            {
                let changelog = job.blueprint.layout.stores[store].changelog;
                let end = receipt.changelog_ends.get(&(changelog, slot.partition));
                let offset = *end
                    .ok_or_else(|| Error::restart("the log did not say where a changelog ends"))?;
                let checkpoint = Checkpoint { offset, written_at: job.parts.clock.wall() };
                job.shelf(store, slot.partition).stage(&mut batch, state.changes(), checkpoint);
            }
        }
        Ok(job.parts.store.write(&batch)?)
    }

    /// Reports what is now committed.
    fn close_books(&mut self, tools: &Tools) -> Vec<Fault> {
        let mut all_noted = Vec::new();
        for Slot { task, status, .. } in &mut self.slots {
            let Some(task) = task else { continue };
            let (tally, noted) = task.mark_committed();
            tools.desk.report.lock().records += tally;
            all_noted.extend(noted);
            status.error = task.paused().cloned();
            status.phase = if status.error.is_some() { Phase::Paused } else { Phase::Running };
            for (input, (_, offset)) in status.inputs.iter_mut().zip(task.offsets()) {
                input.offset = offset;
            }
            let steps = &tools.job.blueprint.pipeline.steps;
            status.versions = (task.versions().iter())
                .map(|(&step, &version)| (steps[step].name.clone(), version))
                .collect();
        }
        self.report(tools);
        all_noted
    }
}
