//! A consumer outside any group, which hands over nothing that is damaged or follows a truncation.

mod damage;
mod stalls;

use crate::ffi::{self, Fetched, Message};
use crate::handle::ConsumerHandle;
use crate::offsets::Inspector;
use crate::policy::{DEADLINE, classify, explain, failed_to, is_damage, or_restart};
use crate::{Settings, partition_list, without_epochs};
use damage::Damage;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use stalls::StallWatch;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::{Record, Records};
use wasmill_runtime::log::{Fetch, Offsets, Partition, Position, Positions, Reader};
use wasmill_runtime::{Error, ErrorKind, Result};

const FILL_RECORDS_MAX: usize = 4096;
const FILL_BYTES_MAX: usize = 256 << 10;
const BATCH_RECORDS_MIN: usize = 8;
/// Small enough to stay in the processor's cache until they are copied.
const BATCH_RECORDS_MAX: usize = 128;
const METADATA_WAIT_MAX: Duration = Duration::from_millis(250);

pub(crate) struct KafkaReader {
    fetched: Fetched<ConsumerHandle>,
    inspector: Arc<Inspector>,
    fetches: Vec<Fetch>,
    /// Partitions that were unassigned. librdkafka forgets a position only some time later, and a
    /// stale one would skip records.
    stale: BTreeSet<Partition>,
    /// Where it began in those that have yet to give anything. librdkafka checks epochs only from then on.
    unchecked: Positions,
    /// The latest in each partition that it has stopped fetching, which librdkafka forgets.
    epochs: BTreeMap<Partition, i32>,
    accepts_loss: bool,
    damage: Damage,
    watch: StallWatch,
    known_topics: BTreeSet<String>,
    headers: Vec<u8>,
}

impl KafkaReader {
    pub fn new(settings: &Settings, inspector: Arc<Inspector>) -> Result<KafkaReader> {
        Ok(KafkaReader {
            fetched: Fetched::new(settings.reader()?),
            inspector,
            fetches: Vec::new(),
            stale: BTreeSet::new(),
            unchecked: Positions::new(),
            epochs: BTreeMap::new(),
            accepts_loss: settings.accepts_loss,
            damage: Damage::default(),
            watch: StallWatch::new(),
            known_topics: BTreeSet::new(),
            headers: Vec::new(),
        })
    }

    fn positions_of<'a>(
        &self,
        partitions: impl Iterator<Item = &'a Partition>,
    ) -> Result<Positions> {
        let list = partition_list(partitions.map(|partition| (partition, Offset::Invalid)))?;
        ffi::positions(self.fetched.consumer.client(), list)
            .map_err(|code| or_restart(classify("find the reading position", code)))
    }

    fn epochs_with(&self, positions: Positions) -> BTreeMap<Partition, i32> {
        let mut epochs = self.epochs.clone();
        for (partition, epoch) in positions.into_iter().filter_map(|(at, it)| Some((at, it.epoch?)))
        {
            epochs.entry(partition).and_modify(|known| *known = epoch.max(*known)).or_insert(epoch);
        }
        epochs
    }

    fn fetching(&self) -> impl Iterator<Item = &Fetch> {
        self.fetches.iter().filter(|it| !self.damage.holds(&it.partition))
    }

    fn start_fetching(&mut self, starts: &[(&Partition, Option<i64>)]) -> Result<()> {
        let offsets =
            starts.iter().map(|&(it, at)| (it, at.map_or(Offset::Beginning, Offset::Offset)));
        (self.fetched.consumer.incremental_assign(&partition_list(offsets)?))
            .map_err(failed_to("start reading"))
            .map_err(or_restart)?;
        // Only a fill sets a position, so until the next one any that these have is stale.
        let stale: Vec<_> = starts.iter().filter_map(|(it, _)| self.stale.take(it)).collect();
        let began = Instant::now();
        while let Some((partition, _)) = self.positions_of(stale.iter())?.pop_first() {
            if began.elapsed() > DEADLINE {
                return Err(Error::restart(format!("cannot start reading {partition} again")));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    fn stop_fetching(&mut self, partitions: Vec<Partition>) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        self.epochs = self.epochs_with(self.positions_of(partitions.iter())?);
        self.stale.extend(partitions);
        (self.fetched.consumer.incremental_unassign(&list))
            .map_err(failed_to("stop reading"))
            .map_err(or_restart)
    }

    /// Returns how many records it has handed over, and whether those were all that had come.
    fn hand_over(&mut self, inboxes: &mut [Records], wait: Duration) -> Result<(usize, bool)> {
        let (mut count, mut bytes, mut is_dry) = (0, 0, false);
        let (mut origin, mut current) = (None, None);
        while count < FILL_RECORDS_MAX && bytes < FILL_BYTES_MAX && !is_dry {
            let before = count;
            // Few at first, since records may be large.
            let limit = ((FILL_BYTES_MAX - bytes) * count / bytes.max(1))
                .clamp(BATCH_RECORDS_MIN, BATCH_RECORDS_MAX);
            for message in
                self.fetched.next_batch(limit, if count == 0 { wait } else { Duration::ZERO })
            {
                if let Err(code) = message.check() {
                    take_error(code, &message, &self.fetches, &mut self.damage)?;
                    origin = None;
                    continue;
                }
                // Records come in runs from one partition.
                if origin.replace(message.origin()) != origin {
                    let partition = message.partition();
                    current = self.fetches.iter().find(|known| known.partition == partition);
                    current = current.filter(|_| self.damage.admit(&partition));
                }
                let Some(fetch) = current else { continue };
                let record = Record { topic: fetch.topic, ..message.record(&mut self.headers) };
                inboxes[fetch.inbox].push(record);
                (count, bytes) = (count + 1, bytes + record.bytes());
            }
            is_dry = count == before;
        }
        Ok((count, is_dry))
    }

    /// A record that is no later an epoch's than the start shows that the log is the same up to there.
    fn check_starts(&mut self) -> Result<()> {
        let mut doubtful = Positions::new();
        let begun = self.unchecked.keys().filter(|it| !self.damage.holds(it));
        for (partition, now) in self.positions_of(begun)? {
            let start = self.unchecked.remove(&partition).filter(|start| start.epoch < now.epoch);
            doubtful.extend(start.map(|start| (partition, start)));
        }
        if doubtful.is_empty() {
            return Ok(());
        }
        match self.inspector.divergences(&doubtful).map_err(or_restart)?.pop_first() {
            Some((partition, _)) => Err(Error::restart(format!("{partition} has been truncated"))),
            None => Ok(()),
        }
    }
}

impl Reader for KafkaReader {
    fn assign(&mut self, fetches: &[Fetch]) -> Result<()> {
        // Else librdkafka may leave a new topic's leaders unknown until its next scan, a second away.
        for Fetch { partition, .. } in fetches {
            if self.known_topics.insert(partition.topic.clone())
                && self
                    .fetched
                    .consumer
                    .fetch_metadata(Some(&partition.topic), METADATA_WAIT_MAX)
                    .is_err()
            {
                break;
            }
        }
        self.unchecked.extend(fetches.iter().filter_map(|it| {
            let start =
                Position { offset: it.offset.filter(|&it| it > 0)?, epoch: Some(it.epoch?) };
            Some((it.partition.clone(), start))
        }));
        self.fetches.extend_from_slice(fetches);
        self.start_fetching(
            &fetches.iter().map(|it| (&it.partition, it.offset)).collect::<Vec<_>>(),
        )
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        self.stop_fetching(
            partitions.iter().filter(|it| !self.damage.holds(it)).cloned().collect(),
        )?;
        self.fetches.retain(|old| !partitions.contains(&old.partition));
        for partition in partitions {
            self.unchecked.remove(partition);
            self.damage.forget(partition);
            self.watch.forget(partition);
        }
        Ok(())
    }

    fn fill(&mut self, inboxes: &mut [Records], wait: Duration) -> Result<usize> {
        while let Some(code) = self.fetched.next_error() {
            self.watch.broken_at = Some(Instant::now());
            pass_over(classify("read a topic", code), code)?;
        }
        for (partition, offset) in self.damage.take_due() {
            self.start_fetching(&[(&partition, Some(offset))])?;
            if let Some(&epoch) = self.epochs.get(&partition) {
                self.unchecked.entry(partition).or_insert(Position { offset, epoch: Some(epoch) });
            }
        }
        let (count, is_dry) = self.hand_over(inboxes, wait)?;
        for (partition, batch) in self.damage.take_new() {
            self.stop_fetching(vec![partition.clone()])?;
            if self.accepts_loss {
                let end = self.inspector.end_of_damage(&partition, batch).map_err(or_restart)?;
                self.damage.pass(partition, end);
            }
        }
        self.check_starts()?;
        if self.watch.is_due(is_dry) {
            let positions = self.positions()?;
            let place = |it: &Fetch| {
                (it.partition.clone(), positions.get(&it.partition).copied().or(it.offset))
            };
            let places = self.fetching().map(place).collect();
            self.watch.check(&self.inspector, places)?;
        }
        Ok(count)
    }

    fn positions(&self) -> Result<Offsets> {
        let mut offsets =
            without_epochs(self.positions_of(self.fetching().map(|it| &it.partition))?);
        for (partition, offset) in self.damage.offsets() {
            offsets.entry(partition.clone()).or_insert(offset);
        }
        Ok(offsets)
    }

    fn epochs(&self) -> Result<BTreeMap<Partition, i32>> {
        Ok(self.epochs_with(self.positions_of(self.fetching().map(|it| &it.partition))?))
    }

    fn damage(&self) -> BTreeMap<Partition, String> {
        self.damage.causes()
    }
}

fn take_error(code: Code, message: &Message, all: &[Fetch], damage: &mut Damage) -> Result<()> {
    let (partition, reason) = (message.partition(), message.reason());
    if damage.holds(&partition) {
        return Ok(());
    }
    if !is_damage(code) {
        return pass_over(explain(&format!("read {partition}"), code, Some(&reason)), code);
    }
    match all.iter().find(|it| it.partition == partition) {
        Some(fetch) if message.offset() >= 0 => {
            damage.note(partition, message.offset(), fetch.offset.unwrap_or(0), &reason);
            Ok(())
        }
        None if !partition.topic.is_empty() => Ok(()),
        _ => Err(Error::restart(format!("cannot read a broker's answer: {reason}"))),
    }
}

/// librdkafka reconnects by itself. What it cannot mend ends the reading.
fn pass_over(error: Error, code: Code) -> Result<()> {
    if matches!(code, Code::AutoOffsetReset | Code::Fatal) || error.kind == ErrorKind::Refused {
        return Err(or_restart(error));
    }
    tracing::debug!("{error}");
    Ok(())
}
