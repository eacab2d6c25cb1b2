//! Turns the records of a Kafka Streams changelog into a step's state.

use super::clocks::Clocks;
use crate::operators::aggregate::{closing_order, expires_at};
use crate::query::result_of;
use crate::stored::{self, Accumulator};
use crate::time::stream_time::Timeline;
use crate::{
    Batch, Cells, Decoded, Failure, Record, Row, Running, State, TIME_MAX, Window, source,
};
use std::collections::BTreeMap;
use wasmill_formats::{Datum, Format, Kind};
use wasmill_pipeline::{EdgeKind, Emit, Op, Source, Step, Windowing};
use wasmill_state::Queue;

pub struct Seeding<'a> {
    step: &'a Step,
    /// How the changelog's keys and values are written.
    reading: &'a Source,
    /// For a `process` step.
    cell: Option<&'a str>,
    logic: Running,
    /// A transform, whose output is stored in place of each value.
    converter: Option<Running>,
    /// By the store's partition.
    timelines: BTreeMap<u32, Timeline>,
}

impl<'a> Seeding<'a> {
    pub fn check_fit(step: &Step, cell: Option<&str>) -> Result<(), String> {
        let takes_windows =
            step.window().is_some_and(|window| matches!(window.shape, Windowing::Input(_)));
        let why = match (step.op(), cell) {
            (Op::Transform, _) => "it has no state",
            (Op::Join, _) => {
                "a join is rebuilt from its inputs; let a table's source start at `earliest`"
            }
            (Op::Process, None) => "say with --cell which of its plugin's maps the entries go into",
            (Op::Aggregate, Some(_)) => "an aggregate takes no --cell",
            (Op::Aggregate, _) if step.takes[0].kind == EdgeKind::Table || takes_windows => {
                "it would lack the rows to subtract; let its input start at `earliest`, and it is rebuilt"
            }
            _ => return Ok(()),
        };
        Err(format!("step `{}` cannot be imported into: {why}", step.name))
    }

    pub fn new(
        step: &'a Step,
        reading: &'a Source,
        cell: Option<&'a str>,
        logic: Running,
        converter: Option<Running>,
    ) -> Seeding<'a> {
        Seeding { step, reading, cell, logic, converter, timelines: BTreeMap::new() }
    }

    /// `place` gives the store's partition for a key. `stream_time` is how far the old job had got
    /// in the record's partition.
    pub fn add(
        &mut self,
        record: Record,
        stream_time: i64,
        place: impl Fn(&[u8]) -> u32,
        states: &mut [State],
    ) -> Result<(), Failure> {
        let (key, window) =
            self.split_key(record.key.ok_or_else(|| "it has no key".to_owned())?)?;
        let record = Record { key: Some(key), ..record };
        let added =
            source::decode(self.reading, (&record, Decoded::NOTHING), TIME_MAX, None, |row| {
                let key = row.key.ok_or_else(|| "its key is null".to_owned())?;
                let value = self.convert(Row { window, ..row })?;
                let partition = place(key.bytes);
                let state = &mut states[partition as usize];
                let row = Row { window, value: value.as_deref().map(Datum::raw), ..row };
                match (self.cell, &value) {
                    (None, _) => self.set_accumulator(key, row, stream_time, partition, state)?,
                    (Some(cell), Some(value)) => Cells { state, access: &mut self.logic.access }
                        .put(cell, key.bytes, value)?,
                    (Some(cell), None) => {
                        Cells { state, access: &mut self.logic.access }.delete(cell, key.bytes)?
                    }
                }
                state.forget_undo();
                Ok(())
            });
        added.map(drop)
    }

    /// A window store adds a start and a serial number to the key, and a session store an end and a start.
    fn split_key<'k>(&self, stored: &'k [u8]) -> Result<(&'k [u8], Option<Window>), String> {
        let Some(spec) = self.step.window() else { return Ok((stored, None)) };
        let time = |bytes: &[u8]| {
            bytes
                .first_chunk()
                .copied()
                .map(i64::from_be_bytes)
                .filter(|it| (0..=TIME_MAX).contains(it))
        };
        let split = |suffix: usize| stored.split_at_checked(stored.len().checked_sub(suffix)?);
        let found = match spec.shape {
            Windowing::Hopping { size, advance } => split(12).and_then(|(key, rest)| {
                time(rest)
                    .filter(|start| start % advance == 0)
                    .map(|start| (key, start, start + size))
            }),
            Windowing::Calendar(calendar) => split(12).and_then(|(key, rest)| {
                let start = time(rest)?;
                let [_, end] = calendar.place(start).windows.pop().filter(|it| it[0] == start)?;
                Some((key, start, end))
            }),
            Windowing::Sliding { size } => {
                split(12).and_then(|(key, rest)| time(rest).map(|start| (key, start, start + size)))
            }
            _ => split(16).and_then(|(key, rest)| Some((key, time(&rest[8..])?, time(rest)?))),
        };
        let (key, start, end) = found
            .filter(|(_, start, end)| start <= end)
            .ok_or_else(|| format!("its key is not that of a window of this step ({spec})"))?;
        Ok((key, Some(Window { start, end })))
    }

    /// Nothing deletes the entry.
    fn convert(&mut self, row: Row) -> Result<Option<Vec<u8>>, Failure> {
        let stored = |value: Datum| match value.kind {
            Kind::Bytes => Ok(value.bytes.to_vec()),
            _ => Format::Json.encode(value).map(Vec::from),
        };
        let Some(converter) = self.converter.as_mut().filter(|_| row.value.is_some()) else {
            return Ok(row.value.map(stored).transpose()?);
        };
        let emitted =
            converter.transform(&[row].into_iter().collect::<Batch>(), &mut State::default())?;
        emitted.check_shape(1, 0)?;
        match emitted.origins.len() {
            0 => Ok(None),
            1 => Ok(emitted.row(0, row, false)?.value.map(stored).transpose()?),
            _ => Err("the plugin made several values of it".to_owned().into()),
        }
    }

    fn set_accumulator(
        &mut self,
        key: Datum,
        row: Row,
        stream_time: i64,
        partition: u32,
        state: &mut State,
    ) -> Result<(), Failure> {
        let stream_time = stream_time - self.step.clock_lag;
        let stored_key = stored::accumulator_key(&mut Vec::new(), key.bytes, row.window).to_vec();
        let windowed = self.step.window().zip(row.window);
        let closing = windowed.map(|(spec, window)| {
            (spec.closes_at(window.start, window.end), closing_order(key, window))
        });
        // The old job has emitted those that it had closed.
        let closing =
            closing.filter(|(due, _)| self.step.emit() == Emit::Close && *due > stream_time);
        if windowed.is_some_and(|(spec, window)| expires_at(spec, window) <= stream_time) {
            return Ok(());
        }
        let Some(Datum { bytes, .. }) = row.value else {
            state.delete(&stored_key);
            closing.iter().for_each(|(due, order)| state.delete(&Queue::DueLeft.key(*due, order)));
            return Ok(());
        };
        let accumulator = Accumulator { key_kind: key.kind, time: row.time, bytes };
        let value = [&accumulator.preamble(self.logic.access.state_version)[..], bytes].concat();
        result_of(key, row.window, &value, &mut self.logic)?;
        state.put(&stored_key, &[&value])?;
        if let Some(ttl) = self.step.ttl() {
            state.renew(Queue::Expiry, &stored_key, row.time, ttl)?;
        }
        if let Some((due, order)) = closing {
            let row = stored::pack_whole_row(Row {
                key: Some(key),
                window: row.window,
                ..Row::default()
            });
            state.enqueue(Queue::DueLeft, due, &order, &row)?;
        }
        if let Some((spec, window)) = windowed {
            let time = self
                .timelines
                .entry(partition)
                .or_insert(Timeline { now: stream_time, ..Timeline::default() });
            time.now = time.now.min(stream_time);
            time.stored_until = time.stored_until.max(window.end);
            time.all_closed_at = time.all_closed_at.max(spec.closes_at(window.start, window.end));
            state.expire_at(Queue::Expiry, expires_at(spec, window), &stored_key)?;
        }
        Ok(())
    }

    /// Stores each partition's time. Behind a repartition, that has to come from the input's clock,
    /// which may be behind what the old job had seen.
    pub fn finish(&self, is_self_timed: bool, states: &mut [State]) -> Result<(), Failure> {
        Ok(self.timelines.iter().try_for_each(|(&partition, &time)| {
            let clocks = Clocks {
                time: Timeline { now: if is_self_timed { time.now } else { -1 }, ..time },
                ..Clocks::default()
            };
            states[partition as usize]
                .put_own(&[stored::CLOCKS.space], serde_json::json!(clocks).to_string().as_bytes())
        })?)
    }
}
