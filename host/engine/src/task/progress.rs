//! How far a task has read, and with which versions. Both are state, kept in the store of each
//! input, because a consumer group's offsets can expire.

use super::Task;
use crate::{Committed, Record, Running, State, StoreError, stored};
use std::collections::BTreeMap;
use wasmill_pipeline::{TopicId, Work};

/// One input partition of a task.
pub(super) struct InputPartition {
    pub topic: TopicId,
    pub state: usize,
    pub position: Option<InputPosition>,
    pub stored_position: Option<InputPosition>,
}

/// Where reading goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct InputPosition {
    pub offset: i64,
    /// If the record there is a pack that has been begun. Else 0.
    pub rows_left: u32,
    /// The epoch of a leader under which the partition had reached the offset.
    pub epoch: Option<i32>,
}

impl InputPosition {
    /// As of the last commit of the store that has the topic's offsets.
    pub fn stored(store: &dyn Committed, topic: &str) -> Result<Option<InputPosition>, StoreError> {
        store.get(&stored::offset_key(topic))?.as_deref().map(InputPosition::read).transpose()
    }

    pub(super) fn after(record: &Record, before: Option<InputPosition>) -> InputPosition {
        InputPosition {
            offset: record.offset + i64::from(record.rows_left == 0),
            rows_left: record.rows_left,
            epoch: before.and_then(|before| before.epoch),
        }
    }

    fn read(value: &[u8]) -> Result<InputPosition, StoreError> {
        match stored::payload(value)?.as_chunks() {
            ([offset, rest @ ..], []) => Ok(InputPosition {
                offset: i64::from_le_bytes(*offset),
                rows_left: rest.first().map_or(0, |rows| i64::from_le_bytes(*rows) as u32),
                epoch: rest.get(1).map(|epoch| i64::from_le_bytes(*epoch) as i32),
            }),
            _ => Err(StoreError::Unreadable),
        }
    }
}

impl InputPartition {
    pub fn load(
        topic: TopicId,
        name: &str,
        index: usize,
        state: &mut State,
    ) -> Result<InputPartition, StoreError> {
        let position =
            state.get(&stored::offset_key(name))?.map(InputPosition::read).transpose()?;
        Ok(InputPartition { topic, state: index, position, stored_position: position })
    }

    fn offset(&self) -> Option<i64> {
        self.position.map(|position| position.offset)
    }
}

fn put_numbers(state: &mut State, key: &[u8], numbers: &[i64]) -> Result<(), StoreError> {
    let payload: Vec<_> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    Ok(state.put_own(key, &payload)?)
}

impl Task {
    /// Each input topic, and the next offset to read there if one is known.
    pub fn offsets(&self) -> impl Iterator<Item = (TopicId, Option<i64>)> {
        self.input_partitions
            .iter()
            .map(|input_partition| (input_partition.topic, input_partition.offset()))
    }

    /// The next offset to read of one input, if that is known.
    pub fn offset(&self, topic: TopicId) -> Option<i64> {
        self.offsets().find(|&(own, _)| own == topic)?.1
    }

    /// How many rows it has yet to take of the pack at an input's offset, if it has begun that.
    pub fn rows_left(&self, topic: TopicId) -> Option<u32> {
        let position = self
            .input_partitions
            .iter()
            .find(|input_partition| input_partition.topic == topic)?
            .position?;
        Some(position.rows_left).filter(|&rows| rows > 0)
    }

    /// Moves an input forward, to its start or past records that no reader is given.
    pub fn skip_to(&mut self, topic: TopicId, offset: i64) {
        for input_partition in self.input_partitions.iter_mut().filter(|input_partition| {
            input_partition.topic == topic && input_partition.offset() < Some(offset)
        }) {
            let epoch = input_partition.position.and_then(|position| position.epoch);
            input_partition.position = Some(InputPosition { offset, rows_left: 0, epoch });
        }
    }

    /// Moves an input back, to where its partition has been truncated.
    pub fn rewind(&mut self, topic: TopicId, offset: i64) {
        for input_partition in self
            .input_partitions
            .iter_mut()
            .filter(|input_partition| input_partition.topic == topic)
        {
            input_partition.position = Some(InputPosition { offset, rows_left: 0, epoch: None });
        }
    }

    /// The leader epoch that is stored with an input's offset.
    pub fn epoch(&self, topic: TopicId) -> Option<i32> {
        self.input_partitions
            .iter()
            .find(|input_partition| input_partition.topic == topic)?
            .position?
            .epoch
    }

    pub fn set_epoch(&mut self, topic: TopicId, epoch: Option<i32>) {
        let input_partitions = self
            .input_partitions
            .iter_mut()
            .filter(|input_partition| input_partition.topic == topic);
        input_partitions
            .filter_map(|input_partition| input_partition.position.as_mut())
            .for_each(|position| position.epoch = epoch);
    }

    /// The version of each step that the task last recorded.
    pub fn versions(&self) -> &BTreeMap<usize, u32> {
        &self.versions
    }

    pub(super) fn load_versions(&mut self) -> Result<(), StoreError> {
        for node in &self.topology.plan.stages[self.stage].nodes {
            let Work::Step(step) = node.work else { continue };
            let prefix = stored::version_prefix(&self.topology.pipeline.steps[step]);
            let newest = self.versions.entry(step).or_insert(0);
            for input_partition in &self.input_partitions {
                let state = &mut self.states[input_partition.state].1;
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
            let mut key = stored::version_prefix(&self.topology.pipeline.steps[step]);
            key.extend(version.to_be_bytes());
            for input_partition in &self.input_partitions {
                put_numbers(
                    &mut self.states[input_partition.state].1,
                    &key,
                    &[input_partition.offset().unwrap_or(0)],
                )?;
            }
        }
        Ok(switched)
    }

    pub(super) fn store_offsets(&mut self) -> Result<(), StoreError> {
        for input_partition in self
            .input_partitions
            .iter_mut()
            .filter(|input_partition| input_partition.position != input_partition.stored_position)
        {
            let key = stored::offset_key(&self.topology.plan.topic(input_partition.topic).name);
            let Some(InputPosition { offset, rows_left, epoch }) = input_partition.position else {
                continue;
            };
            let numbers = [offset, rows_left.into(), epoch.unwrap_or(0).into()];
            let count = if epoch.is_some() { 3 } else { 1 + usize::from(rows_left > 0) };
            put_numbers(&mut self.states[input_partition.state].1, &key, &numbers[..count])?;
            input_partition.stored_position = input_partition.position;
        }
        Ok(())
    }
}
