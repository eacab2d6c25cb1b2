//! A writer that gathers each repartition partition's records into [packs](pack).

use crate::log::{Fence, Generation, Notes, Positions, Receipt, Writer};
use crate::{Job, Result};
use std::sync::Arc;
use wasmill_engine::{Record, Records, Topology, pack};
use wasmill_pipeline::{Guarantee, TopicId, TopicRole};

const PACK_BYTES_MAX: usize = 32 << 10;
/// For all partitions together.
const HELD_BYTES_MAX: usize = 1 << 20;

pub(super) struct Packing {
    writer: Box<dyn Writer>,
    topology: Arc<Topology>,
    /// Whether nobody could read a pack before the commit anyway.
    may_wait: bool,
    /// By topic and partition. Other topics have none.
    packs: Vec<Vec<Vec<u8>>>,
    held_bytes: usize,
    /// The time of the last record packed.
    time: i64,
    ready: Records,
}

fn empty_packs(topology: &Topology) -> Vec<Vec<Vec<u8>>> {
    let partitions = topology.plan.topics.iter().map(|topic| match topic.role {
        TopicRole::Repartition => topic.partitions as usize,
        _ => 0,
    });
    partitions.map(|count| vec![Vec::new(); count]).collect()
}

impl Packing {
    pub fn new(writer: Box<dyn Writer>, job: &Job) -> Packing {
        let topology = job.topology.clone();
        let may_wait = topology.pipeline.guarantee == Guarantee::ExactlyOnce
            && !job.capabilities.shows_open_transactions;
        Packing {
            writer,
            packs: empty_packs(&topology),
            topology,
            may_wait,
            held_bytes: 0,
            time: 0,
            ready: Records::default(),
        }
    }

    fn is_packed(&self, record: &Record) -> bool {
        !self.packs[record.topic.0 as usize].is_empty()
    }

    fn add(&mut self, record: Record) {
        let (topic, partition) = (record.topic, record.partition.unwrap_or(0));
        let room = PACK_BYTES_MAX.min(self.topology.limits_of(topic).record_bytes_max);
        let bytes = pack::bytes_for(&record);
        if self.packs[topic.0 as usize][partition as usize].len() + bytes > room {
            self.seal(topic, partition);
        }
        if bytes > room {
            return self.ready.push(record);
        }
        let open = &mut self.packs[topic.0 as usize][partition as usize];
        self.held_bytes -= open.len();
        pack::add(open, &record);
        (self.held_bytes, self.time) = (self.held_bytes + open.len(), record.time);
    }

    fn seal(&mut self, topic: TopicId, partition: u32) {
        let pack = &mut self.packs[topic.0 as usize][partition as usize];
        if !pack.is_empty() {
            self.held_bytes -= pack.len();
            let (partition, time, value) = (Some(partition), self.time, Some(&pack[..]));
            self.ready.push(Record { topic, partition, time, value, ..Record::default() });
            pack.clear();
        }
    }

    fn send_all(&mut self) -> Result<()> {
        for topic in 0..self.packs.len() {
            for partition in 0..self.packs[topic].len() {
                self.seal(TopicId(topic as u32), partition as u32);
                self.packs[topic][partition] = Vec::new();
            }
        }
        self.send_ready()
    }

    fn send_ready(&mut self) -> Result<()> {
        let outcome = if self.ready.is_empty() { Ok(()) } else { self.writer.send(&self.ready) };
        self.ready.clear();
        outcome
    }
}

impl Writer for Packing {
    fn send(&mut self, records: &Records) -> Result<()> {
        if !records.iter().any(|record| self.is_packed(&record)) {
            return self.writer.send(records);
        }
        for record in records.iter() {
            if self.is_packed(&record) { self.add(record) } else { self.ready.push(record) }
        }
        if self.may_wait && self.held_bytes < HELD_BYTES_MAX {
            self.send_ready()
        } else {
            self.send_all()
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.send_all()?;
        self.writer.flush()
    }

    fn send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence> {
        self.send_all()?;
        self.writer.send_offsets(offsets, notes, generation)
    }

    fn commit(&mut self) -> Result<Receipt> {
        self.send_all()?;
        self.writer.commit()
    }

    fn follow(&mut self, topology: &Arc<Topology>) -> Result<()> {
        (self.packs, self.topology) = (empty_packs(topology), topology.clone());
        self.writer.follow(topology)
    }
}
