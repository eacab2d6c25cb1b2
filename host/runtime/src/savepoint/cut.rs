//! What one host does for a savepoint that any host takes: it holds its workers, and keeps a snapshot to be read.

use super::chunk::{Chunk, ChunkWriter};
use crate::control::TaskSlot;
use crate::job::peers::CutRequest;
use crate::{Error, Job, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::{Committed, InputPosition, stored};

/// A hold ends by itself this long after it was last asked for.
const HOLD_LEASE: Duration = Duration::from_secs(3);
/// And a snapshot after it was last used.
const SNAPSHOT_LEASE: Duration = Duration::from_secs(120);
const CUTS_MAX: usize = 8;
/// Of entries, for one answer.
const READ_BYTES: usize = 2 << 20;
const PAGE_ROWS_MAX: usize = 1024;

/// A host whose workers have all committed, and wait.
#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    pub generation: i32,
    pub halted_for: Option<u32>,
    pub tasks: Vec<TaskSlot>,
    /// By topic and partition.
    pub positions: Vec<(String, u32, InputPosition)>,
}

/// Some of a store partition.
#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    pub chunks: Vec<Chunk>,
    /// Where the rest begins, if there may be any.
    pub next: Option<Vec<u8>>,
}

impl Job {
    pub(crate) fn answer_cut(&self, id: &str, request: &CutRequest) -> Result<Value> {
        Ok(match request {
            CutRequest::Check => json!(check(self)?),
            CutRequest::Hold => json!(hold(self, id)?),
            CutRequest::Release => json!(release(self, id)),
            CutRequest::Keep => json!(snapshot(self, id).map(drop)?),
            CutRequest::Read { store, partition, from } => {
                json!(read(self, id, store, *partition, from.clone())?)
            }
            CutRequest::Forget => json!(drop(self.cuts.0.lock().remove(id))),
        })
    }
}

/// Returns its generation, if all of its tasks run.
fn check(job: &Job) -> Result<i32> {
    if let Some(stoppage) = job.tasks().iter().find_map(|task| task.stoppage()) {
        return Err(Error::retry(stoppage));
    }
    let generation = job.generation().filter(|_| job.is_ready() && !job.is_stopping());
    generation.ok_or_else(|| Error::retry("tasks are moving or being restored"))
}

/// Each worker's. It is 0 unless the worker waits, and never the same for two waits.
fn holds(job: &Job) -> Vec<u64> {
    job.mailboxes.iter().map(|mailbox| mailbox.hold.load(Ordering::Acquire)).collect()
}

/// Nothing until all workers wait.
fn hold(job: &Job, id: &str) -> Result<Option<Held>> {
    let now = job.parts.clock.elapsed();
    job.cuts.expire(now);
    let mut cuts = job.cuts.0.lock();
    if cuts.len() >= CUTS_MAX && !cuts.contains_key(id) {
        return Err(Error::retry(format!("{CUTS_MAX} savepoints are being taken already")));
    }
    let cut = cuts.entry(id.to_owned()).or_default();
    (cut.holds_until, cut.expires_at) = (now + HOLD_LEASE, now + HOLD_LEASE);
    drop(cuts);
    let halted_for = job.control.metadata().editions.halted_for();
    let holds = holds(job);
    let generation = check(job)?;
    if holds.contains(&0) {
        return Ok(None);
    }
    job.store_write_behind()?;
    let snapshot = (job.parts.store.clone() as Arc<dyn Committed>).snapshot()?;
    let (plan, mut positions) = (&job.topology.plan, Vec::new());
    let tasks: Vec<_> = job.tasks().iter().map(|task| job.slot_of(task.id)).collect();
    for &(stage, partition) in &tasks {
        let readers = plan.stages[stage].nodes.iter().filter_map(|it| it.topic.zip(it.store));
        for (topic, store) in readers.filter(|it| partition < plan.topic(it.0).partitions) {
            let own = job.store_partition(store, partition).through(snapshot.clone());
            let topic = plan.topic(topic).name.clone();
            let position = InputPosition::stored(&own, &topic)?;
            let position = position.ok_or_else(|| Error::retry("a task has yet to commit"))?;
            positions.push((topic, partition, position));
        }
    }
    if let Some(cut) = job.cuts.0.lock().get_mut(id) {
        (cut.snapshot, cut.expires_at) = (Some((snapshot, holds)), now + SNAPSHOT_LEASE);
    }
    Ok(Some(Held { generation, halted_for, tasks, positions }))
}

/// Returns whether no worker has done anything since the snapshot.
fn release(job: &Job, id: &str) -> bool {
    let now = holds(job);
    let mut cuts = job.cuts.0.lock();
    cuts.get_mut(id).is_some_and(|cut| {
        cut.holds_until = Duration::ZERO;
        cut.snapshot.as_ref().is_some_and(|(_, then)| *then == now)
    })
}

fn snapshot(job: &Job, id: &str) -> Result<Arc<dyn Committed>> {
    let mut cuts = job.cuts.0.lock();
    let kept = cuts.get_mut(id).and_then(|cut| {
        cut.expires_at = job.parts.clock.elapsed() + SNAPSHOT_LEASE;
        Some(cut.snapshot.as_ref()?.0.clone())
    });
    let host = &job.parts.host;
    kept.ok_or_else(|| Error::refused(format!("host {host} has restarted, or has waited too long")))
}

fn read(job: &Job, id: &str, store: &str, partition: u32, mut from: Vec<u8>) -> Result<Page> {
    let store = job.topology.plan.stores.iter().position(|it| it.name == store);
    let store = store.ok_or_else(|| Error::refused("a host has no such store"))?;
    let own = job.store_partition(store, partition).through(snapshot(job, id)?);
    let (mut writer, mut chunks) = (ChunkWriter::default(), Vec::new());
    // The empty key is the checkpoint's.
    from = from.max(vec![0]);
    let (mut rows, mut bytes) = (0, 0);
    loop {
        // Few at first, since entries may be large.
        let limit = (READ_BYTES * rows / bytes.max(1)).min(rows).clamp(4, PAGE_ROWS_MAX);
        let page = own.scan(&from, &[u8::MAX], limit)?;
        for (key, value) in &page {
            (rows, bytes) = (rows + 1, bytes + key.len() + value.len());
            if let Some(chunk) = writer.add(key, value) {
                chunks.push(chunk);
                if bytes >= READ_BYTES {
                    return Ok(Page { chunks, next: Some(stored::after(key)) });
                }
            }
        }
        let Some((last, _)) = page.last() else {
            chunks.extend(writer.finish());
            return Ok(Page { chunks, next: None });
        };
        from = stored::after(last);
    }
}
