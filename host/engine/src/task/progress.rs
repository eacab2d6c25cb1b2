//! How far a task has read, and with which versions. Both are state, kept in the store of each
//! input, because a consumer group's offsets can expire.

use super::Task;
use crate::state::stored;
use crate::{Running, State, StoreError};
use std::collections::BTreeMap;
use wasmill_pipeline::{TopicId, Work};

/// One input partition of a task.
pub(super) struct Lane {
    pub topic: TopicId,
    pub state: usize,
    pub offset: Option<i64>,
    pub stored_offset: Option<i64>,
}

impl Lane {
    pub fn load(
        topic: TopicId,
        name: &str,
        index: usize,
        state: &mut State,
    ) -> Result<Lane, StoreError> {
        let offset = state.get(&stored::offset_key(name))?.map(stored::number).transpose()?;
        Ok(Lane { topic, state: index, offset, stored_offset: offset })
    }
}

fn put_number(state: &mut State, key: &[u8], number: i64) -> Result<(), StoreError> {
    (state.put(key, &[&stored::header(0), &number.to_le_bytes()]))
        .map_err(|_| StoreError("a changelog topic's max.message.bytes is too small".into()))
}

impl Task {
    /// Each input topic, and the next offset to read there if one is known.
    pub fn offsets(&self) -> impl Iterator<Item = (TopicId, Option<i64>)> {
        self.lanes.iter().map(|lane| (lane.topic, lane.offset))
    }

    /// Moves an input forward, to its start or past records that no reader is given.
    pub fn skip_to(&mut self, topic: TopicId, offset: i64) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.topic == topic) {
            lane.offset = lane.offset.max(Some(offset));
        }
    }

    /// The version of each step that the task last recorded.
    pub fn versions(&self) -> &BTreeMap<usize, u32> {
        &self.versions
    }

    pub(super) fn load_versions(&mut self) -> Result<(), StoreError> {
        for node in &self.blueprint.layout.stages[self.stage].nodes {
            let Work::Step(step) = node.work else { continue };
            let prefix = stored::version_prefix(&self.blueprint.pipeline.steps[step]);
            let newest = self.versions.entry(step).or_insert(0);
            for lane in &self.lanes {
                let state = &mut self.states[lane.state].1;
                let history = state.scan(&prefix, &stored::end_of(&prefix), usize::MAX)?;
                let last = history.last().and_then(|(key, _)| key.last_chunk());
                *newest = last.map_or(0, |version| u32::from_be_bytes(*version)).max(*newest);
            }
        }
        Ok(())
    }

    /// Records that the `running` versions take over from here, and returns whether any is new.
    /// Commit before and after.
    pub fn switch_to(&mut self, running: &[Running]) -> Result<bool, StoreError> {
        let mut switched = false;
        for (&step, version) in &mut self.versions {
            if *version == running[step].version {
                continue;
            }
            (*version, switched) = (running[step].version, true);
            let mut key = stored::version_prefix(&self.blueprint.pipeline.steps[step]);
            key.extend(version.to_be_bytes());
            for lane in &self.lanes {
                put_number(&mut self.states[lane.state].1, &key, lane.offset.unwrap_or(0))?;
            }
        }
        Ok(switched)
    }

    pub(super) fn store_offsets(&mut self) -> Result<(), StoreError> {
        for lane in self.lanes.iter_mut().filter(|lane| lane.offset != lane.stored_offset) {
            let key = stored::offset_key(&self.blueprint.layout.topic(lane.topic).name);
            put_number(&mut self.states[lane.state].1, &key, lane.offset.unwrap_or(0))?;
            lane.stored_offset = lane.offset;
        }
        Ok(())
    }
}
