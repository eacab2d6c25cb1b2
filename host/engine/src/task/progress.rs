//! How far a task has read, and with which versions. Both are state, kept in the store of each
//! input, because a consumer group's offsets can expire.

use super::Task;
use crate::state::stored;
use crate::{Record, Running, State, StoreError};
use std::collections::BTreeMap;
use wasmill_pipeline::{TopicId, Work};

/// One input partition of a task.
pub(super) struct Lane {
    pub topic: TopicId,
    pub state: usize,
    pub place: Option<Place>,
    pub stored_place: Option<Place>,
}

/// Where reading goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    offset: i64,
    /// If the record there is a pack that has been begun. Else 0.
    rows_left: u32,
    /// The epoch of a leader under which the partition had reached the offset.
    epoch: Option<i32>,
}

impl Place {
    pub fn after(record: &Record, before: Option<Place>) -> Place {
        Place {
            offset: record.offset + i64::from(record.rows_left == 0),
            rows_left: record.rows_left,
            epoch: before.and_then(|before| before.epoch),
        }
    }

    fn read(value: &[u8]) -> Result<Place, StoreError> {
        match stored::payload(value)?.as_chunks() {
            ([offset, rest @ ..], []) => Ok(Place {
                offset: i64::from_le_bytes(*offset),
                rows_left: rest.first().map_or(0, |rows| i64::from_le_bytes(*rows) as u32),
                epoch: rest.get(1).map(|epoch| i64::from_le_bytes(*epoch) as i32),
            }),
            _ => Err(stored::unreadable()),
        }
    }
}

impl Lane {
    pub fn load(
        topic: TopicId,
        name: &str,
        index: usize,
        state: &mut State,
    ) -> Result<Lane, StoreError> {
        let place = state.get(&stored::offset_key(name))?.map(Place::read).transpose()?;
        Ok(Lane { topic, state: index, place, stored_place: place })
    }

    fn offset(&self) -> Option<i64> {
        self.place.map(|place| place.offset)
    }
}

fn put_numbers(state: &mut State, key: &[u8], numbers: &[i64]) -> Result<(), StoreError> {
    let payload: Vec<_> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    (state.put_own(key, &payload))
        .map_err(|_| StoreError("a changelog topic's max.message.bytes is too small".into()))
}

impl Task {
    /// Each input topic, and the next offset to read there if one is known.
    pub fn offsets(&self) -> impl Iterator<Item = (TopicId, Option<i64>)> {
        self.lanes.iter().map(|lane| (lane.topic, lane.offset()))
    }

    /// How many rows it has yet to take of the pack at an input's offset, if it has begun that.
    pub fn rows_left(&self, topic: TopicId) -> Option<u32> {
        let place = self.lanes.iter().find(|lane| lane.topic == topic)?.place?;
        Some(place.rows_left).filter(|&rows| rows > 0)
    }

    /// Moves an input forward, to its start or past records that no reader is given.
    pub fn skip_to(&mut self, topic: TopicId, offset: i64) {
        for lane in
            self.lanes.iter_mut().filter(|lane| lane.topic == topic && lane.offset() < Some(offset))
        {
            let epoch = lane.place.and_then(|place| place.epoch);
            lane.place = Some(Place { offset, rows_left: 0, epoch });
        }
    }

    /// Moves an input back, to where its partition has been truncated.
    pub fn rewind(&mut self, topic: TopicId, offset: i64) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.topic == topic) {
            lane.place = Some(Place { offset, rows_left: 0, epoch: None });
        }
    }

    /// The leader epoch that is stored with an input's offset.
    pub fn epoch(&self, topic: TopicId) -> Option<i32> {
        self.lanes.iter().find(|lane| lane.topic == topic)?.place?.epoch
    }

    pub fn set_epoch(&mut self, topic: TopicId, epoch: Option<i32>) {
        let lanes = self.lanes.iter_mut().filter(|lane| lane.topic == topic);
        lanes.filter_map(|lane| lane.place.as_mut()).for_each(|place| place.epoch = epoch);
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
                put_numbers(&mut self.states[lane.state].1, &key, &[lane.offset().unwrap_or(0)])?;
            }
        }
        Ok(switched)
    }

    pub(super) fn store_offsets(&mut self) -> Result<(), StoreError> {
        for lane in self.lanes.iter_mut().filter(|lane| lane.place != lane.stored_place) {
            let key = stored::offset_key(&self.blueprint.layout.topic(lane.topic).name);
            let Some(Place { offset, rows_left, epoch }) = lane.place else { continue };
            let numbers = [offset, rows_left.into(), epoch.unwrap_or(0).into()];
            let count = if epoch.is_some() { 3 } else { 1 + usize::from(rows_left > 0) };
            put_numbers(&mut self.states[lane.state].1, &key, &numbers[..count])?;
            lane.stored_place = lane.place;
        }
        Ok(())
    }
}
