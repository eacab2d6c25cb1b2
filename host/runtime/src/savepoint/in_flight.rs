//! Reads the rows that one repartition topic held at a cut.

use super::chunk::{Chunk, ChunkWriter};
use super::cutting::Moment;
use crate::log::{At, Fetch, Partition, Reader};
use crate::{Error, Job, Result};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::{InputPosition, Record, Records, pack};

const WAIT: Duration = Duration::from_millis(20);

pub(super) struct InFlight {
    topic: String,
    /// By partition, for those that had any: where they begin and end.
    spans: BTreeMap<u32, (InputPosition, i64)>,
    /// Nothing if none had.
    reader: Option<Box<dyn Reader>>,
    writer: ChunkWriter,
}

/// What one turn has read.
pub(super) struct Rows {
    pub chunks: Vec<Chunk>,
    pub has_advanced: bool,
    pub is_last: bool,
}

impl InFlight {
    pub fn open(job: &Job, moment: &Moment, topic: &str) -> Result<InFlight> {
        let own = moment.ends.iter().filter(|(partition, _)| partition.topic == topic);
        let spans =
            own.filter_map(|(it, &end)| Some((it.index, (*moment.positions.get(it)?, end))));
        let spans: BTreeMap<_, _> = spans.filter(|(_, (first, end))| first.offset < *end).collect();
        let to_fetch = |(&index, (first, _)): (&u32, &(InputPosition, i64))| Fetch {
            partition: Partition::new(topic, index),
            offset: Some(first.offset),
            epoch: None,
            inbox: 0,
            topic: Default::default(),
        };
        let mut reader = (!spans.is_empty()).then(|| job.parts.log.reader()).transpose()?;
        let fetches: Vec<_> = spans.iter().map(to_fetch).collect();
        reader.iter_mut().try_for_each(|reader| reader.assign(&fetches))?;
        Ok(InFlight { topic: topic.into(), spans, reader, writer: ChunkWriter::default() })
    }

    /// After an error, drop it with all that it has given.
    pub fn read(&mut self, job: &Job) -> Result<Rows> {
        let InFlight { topic, spans, reader, writer } = self;
        let (mut inbox, mut chunks) = ([Records::default()], Vec::new());
        let Some(reader) = reader else {
            return Ok(Rows { chunks, has_advanced: true, is_last: true });
        };
        reader.fill(&mut inbox, WAIT)?;
        let mut has_advanced = false;
        for record in inbox[0].iter() {
            let index = record.partition.unwrap_or(0);
            let Some((first, _)) = spans.get(&index).filter(|it| record.offset < it.1) else {
                continue;
            };
            let is_begun = record.offset == first.offset && first.rows_left > 0;
            pack::open(record, |Record { key, value, rows_left, .. }| {
                if !is_begun || rows_left < first.rows_left {
                    let key = [&index.to_be_bytes(), key.unwrap_or_default()].concat();
                    chunks.extend(writer.add(&key, value.unwrap_or_default()));
                }
            });
            has_advanced = true;
        }
        let (positions, partition) = (reader.positions()?, |index| Partition::new(topic, index));
        let is_last =
            spans.iter().all(|(&it, (_, end))| positions.get(&partition(it)) >= Some(end));
        if is_last {
            // A host that has got one of the tasks since knows nothing of the cut.
            let partitions: Vec<_> = spans.keys().map(|&index| partition(index)).collect();
            let starts = job.parts.log.offsets(&partitions, At::Start)?;
            if starts
                .iter()
                .any(|(it, &start)| spans.get(&it.index).is_some_and(|it| it.0.offset < start))
            {
                return Err(Error::refused(format!(
                    "rows have been purged from `{topic}` meanwhile"
                )));
            }
            chunks.extend(writer.finish());
        }
        Ok(Rows { chunks, has_advanced, is_last })
    }
}
