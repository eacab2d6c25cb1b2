//! Which of its inputs a task takes next.
//!
//! A task with several inputs takes the record with the lowest timestamp. It cannot know that one
//! while an input that it has nothing from still has records on the log, so then it waits. A stream
//! that is looked up in a table waits for all of that table's rows, wherever they stand.

use super::gate::Gate;
use super::inboxes::{Inboxes, PACKS};
use super::lookout::Lookout;
use super::turn::Turn;
use crate::log::{At, Fetch, Offsets, Partition, Reader};
use crate::{ErrorKind, Job, Result};
use std::ops::Range;
use std::time::Duration;
use wasmill_engine::{Decoded, Record, Records, Task, pack, predecode, repartitioned_time};
use wasmill_pipeline::{TopicId, Work};

/// An input that has this much waiting for the others is not read further for now.
pub(super) const QUEUE_BYTES_MAX: usize = 8 << 20;

/// The same, while its task waits for a service. All tasks may do that at once.
const WAITING_BYTES_MAX: usize = 1 << 20;

pub(super) struct PartitionGroup {
    /// Where the records go that the task is to process, in order.
    pub inbox: usize,
    /// How many of those it has processed.
    pub processed: usize,
    pub queues: Vec<RecordQueue>,
    pub turn: Turn,
    /// It is on the lookout with no room to read ahead, so it reads nothing until that wait is over.
    is_parked: bool,
}

pub(super) struct RecordQueue {
    pub topic: TopicId,
    pub partition: Partition,
    pub source: Option<usize>,
    /// Where the reader puts its records: a buffer of its own, or the task's inbox.
    buffer: usize,
    /// The offset of a pack that the task has begun, and how many of its rows are left.
    begun: Option<(i64, u32)>,
    taken: usize,
    /// Of its first record.
    head_time: Option<i64>,
    head: Decoded,
    is_read: bool,
    /// Its event time is too far ahead of the stage's other tasks.
    pub is_held: bool,
    /// The offset at which it passed the lead that it may have.
    pub ahead_since: Option<i64>,
    /// A stream waits for it, in this task or another, so it goes on while other queues wait.
    is_awaited: bool,
    /// For the tables that its records are looked up in.
    gates: Vec<Gate>,
    /// The offset before which its records were fetched when the gates were last shut.
    gated_until: i64,
    lookout: Option<Lookout>,
    /// The offset before which it has been read, with no stray among the records.
    checked_until: i64,
    /// All that the log had at the last probe. Records queued by then may go once every other
    /// input has reached its own end, or has a later record.
    probed_end: i64,
    probed_queue_end: i64,
    /// After the last record that has been queued.
    next: i64,
    pub heard: Heard,
}

/// A task's offset in one input, and since when it has been that.
#[derive(Default)]
pub(super) struct Heard {
    pub offset: Option<i64>,
    pub since: Duration,
    pub probe_at: Duration,
    /// Its last probe failed. It is asked for alone, or one with no leader would fail the others' too.
    pub is_suspect: bool,
}

impl PartitionGroup {
    /// Adds its inbox and queues to `inboxes`.
    pub fn new(job: &Job, stage: usize, partition: u32, inboxes: &mut Inboxes) -> PartitionGroup {
        let plan = &job.topology.plan;
        let topics: Vec<_> = plan.inputs_of(stage, partition).collect();
        let inbox = inboxes.add();
        // A log that is fed in order has merged the sources already, with each table before its stream.
        let is_fed_in_order = job.capabilities.is_fed_in_order;
        let lookups = || plan.lookups.iter().filter(|_| !is_fed_in_order);
        let merges = topics.len() > 1 || lookups().any(|lookup| topics.contains(&lookup.stream));
        let nodes = plan.stages[stage].nodes.iter();
        let queues = nodes.filter_map(|node| {
            let topic = node.topic.filter(|topic| topics.contains(topic))?;
            let source = if let Work::Source(source) = node.work { Some(source) } else { None };
            Some(RecordQueue {
                topic,
                partition: job.partition(topic, partition),
                source,
                buffer: if merges && !(is_fed_in_order && source.is_some()) {
                    inboxes.add()
                } else {
                    inbox
                },
                begun: None,
                taken: 0,
                head_time: None,
                head: Decoded::default(),
                is_read: false,
                is_held: false,
                ahead_since: None,
                is_awaited: plan.waits().any(|wait| wait.topics().any(|it| it == topic)),
                gates: (lookups().filter(|lookup| lookup.stream == topic))
                    .map(|lookup| Gate::new(job, &lookup.table, partition))
                    .collect(),
                gated_until: 0,
                lookout: source.and_then(|source| Lookout::new(job, source, partition)),
                checked_until: 0,
                probed_end: 0,
                probed_queue_end: 0,
                next: 0,
                heard: Heard::default(),
            })
        });
        PartitionGroup {
            queues: queues.collect(),
            turn: Turn::new(partition),
            inbox,
            processed: 0,
            is_parked: false,
        }
    }

    /// Stops reading, and gives back its inboxes.
    pub fn close(self, reader: &mut dyn Reader, inboxes: &mut Inboxes) -> Result<()> {
        let buffers = self.queues.iter().map(|queue| queue.buffer).filter(|&it| it != self.inbox);
        buffers.chain([self.inbox]).for_each(|inbox| inboxes.remove(inbox));
        let read = self.queues.into_iter().filter(|queue| queue.is_read);
        reader.unassign(&read.map(|queue| queue.partition).collect::<Vec<_>>())
    }

    /// Whether the task has had all that the reader has handed over for this queue.
    fn is_drained(&self, queue: &RecordQueue, inboxes: &[Records]) -> bool {
        inboxes[queue.buffer].is_empty() && inboxes[self.inbox].is_empty()
    }

    pub fn empty_inbox(&mut self, inboxes: &mut [Records]) {
        inboxes[self.inbox].clear();
        self.processed = 0;
    }

    /// Reads exactly those inputs that the task can take.
    pub fn follow_demand(
        &mut self,
        task: &Task,
        reader: &mut dyn Reader,
        inboxes: &mut [Records],
    ) -> Result<()> {
        if task.paused().is_some() {
            self.queues.iter_mut().flat_map(|queue| &mut queue.lookout).for_each(Lookout::stop);
            self.turn.stop();
            self.is_parked = false;
        }
        let is_paused = task.paused().is_some() || self.is_parked;
        if is_paused {
            self.empty_inbox(inboxes);
        }
        for index in 0..self.queues.len() {
            let is_drained = self.is_drained(&self.queues[index], inboxes);
            let queue = &mut self.queues[index];
            if is_paused {
                inboxes[queue.buffer].clear();
                (queue.taken, queue.head_time) = (0, None);
            }
            let is_full = match inboxes[queue.buffer].bytes() {
                bytes if task.is_full() => bytes > WAITING_BYTES_MAX,
                bytes => queue.buffer != self.inbox && bytes > QUEUE_BYTES_MAX,
            };
            let is_wanted = !is_paused && !queue.is_held && !is_full;
            if queue.is_read && !is_wanted {
                reader.unassign(std::slice::from_ref(&queue.partition))?;
                queue.is_read = false;
            } else if !queue.is_read && is_wanted && is_drained {
                let (partition, offset) = (queue.partition.clone(), task.offset(queue.topic));
                reader.assign(&[Fetch {
                    partition,
                    offset,
                    epoch: task.epoch(queue.topic),
                    inbox: if queue.source.is_none() { PACKS } else { queue.buffer },
                    topic: queue.topic,
                }])?;
                queue.begun = offset.zip(task.rows_left(queue.topic));
                (queue.is_read, queue.next, queue.probed_queue_end) =
                    (true, offset.unwrap_or(0), 0);
                queue.gated_until = 0;
            }
        }
        Ok(())
    }

    /// Looks for strays among the records that have been fetched, where other tasks may be waiting
    /// for that. Returns whether it has got further.
    pub fn check_keys(
        &mut self,
        job: &Job,
        task: &mut Task,
        positions: &Offsets,
        inboxes: &[Records],
    ) -> bool {
        let mut has_moved = false;
        let is_watched = |queue: &&mut RecordQueue| {
            queue.source.is_some() && (queue.is_awaited || queue.lookout.is_some())
        };
        for queue in self.queues.iter_mut().filter(is_watched) {
            let records = &inboxes[queue.buffer];
            let new =
                records.iter().rev().take_while(|it| it.offset >= queue.checked_until).count();
            let stray = task.first_stray(records, records.len() - new..records.len());
            let reached = match stray < records.len() {
                true => Some(records.get(stray).offset),
                false => (records.iter().next_back().map(|last| last.offset + 1))
                    .max(positions.get(&queue.partition).copied().filter(|_| queue.is_read))
                    .max(task.offset(queue.topic)),
            };
            // It commits what the host has checked ahead of it too.
            let checked = job.key_checks.note_checked(&queue.partition, reached.unwrap_or(0));
            has_moved |= std::mem::replace(&mut queue.checked_until, checked) != checked;
        }
        has_moved
    }

    pub fn checked_until(&self, topic: TopicId) -> Option<i64> {
        self.queues.iter().find(|queue| queue.topic == topic).map(|queue| queue.checked_until)
    }

    /// Whether it has records that wait for the keys of other partitions to be checked, or for their turn.
    pub fn is_on_lookout(&self) -> bool {
        self.turn.is_waiting()
            || self.queues.iter().flat_map(|queue| &queue.lookout).any(Lookout::is_waiting)
    }

    pub fn follow_lookouts(&mut self, job: &Job, has_room: bool) -> Result<()> {
        for lookout in self.queues.iter_mut().flat_map(|queue| &mut queue.lookout) {
            lookout.poll(job)?;
        }
        self.turn.poll(job)?;
        self.is_parked = self.is_on_lookout() && (self.is_parked || !has_room);
        Ok(())
    }

    /// The end of those of these records of its inbox that the task may take now.
    pub fn clear(&mut self, job: &Job, inbox: &Records, mut range: Range<usize>) -> Result<usize> {
        range.end = self.turn.clear(job, inbox, range.clone())?;
        for RecordQueue { topic, lookout, checked_until, .. } in &mut self.queues {
            let Some(lookout) = lookout.as_mut().filter(|it| it.cleared_until < *checked_until)
            else {
                continue;
            };
            for index in range.clone() {
                let record = inbox.get(index);
                if record.topic == *topic && record.offset >= lookout.cleared_until {
                    lookout.advance(job, &record, *checked_until)?;
                    if lookout.is_waiting() {
                        range.end = index;
                        break;
                    }
                }
            }
        }
        Ok(range.end)
    }

    /// Moves offsets past markers and aborted records. Else a job that has read all would show
    /// lag, and would take retention's removal of that tail for lost input.
    pub fn pass_gaps(&self, task: &mut Task, positions: &Offsets, inboxes: &[Records]) {
        for queue in
            self.queues.iter().filter(|queue| queue.is_read && self.is_drained(queue, inboxes))
        {
            if let Some(&position) =
                positions.get(&queue.partition).filter(|_| task.paused().is_none())
            {
                task.skip_to(queue.topic, position);
            }
        }
    }

    /// Moves to the inbox, in timestamp order, what is sure to come next.
    pub fn merge(
        &mut self,
        job: &Job,
        task: &Task,
        reader: &dyn Reader,
        inboxes: &mut [Records],
    ) -> Result<()> {
        let is_queued =
            |queue: &RecordQueue| queue.buffer != self.inbox && !inboxes[queue.buffer].is_empty();
        if !self.queues.iter().any(is_queued) {
            return Ok(());
        }
        let positions = reader.positions()?;
        for queue in &mut self.queues {
            let queued = inboxes[queue.buffer].iter().next_back().map(|last| last.offset + 1);
            queue.next =
                queue.next.max(queued.max(positions.get(&queue.partition).copied()).unwrap_or(0));
        }
        let mut inbox = std::mem::take(&mut inboxes[self.inbox]);
        let outcome = self.fill(job, task, inboxes, &mut inbox);
        inboxes[self.inbox] = inbox;
        for queue in &mut self.queues {
            let records = &mut inboxes[queue.buffer];
            if queue.taken == records.len() {
                records.clear();
                queue.taken = 0;
            } else if queue.taken > records.len() / 2 {
                records.drop_first(std::mem::take(&mut queue.taken));
            }
        }
        outcome.or_else(|error| if error.kind == ErrorKind::Retry { Ok(()) } else { Err(error) })
    }

    fn fill(
        &mut self,
        job: &Job,
        task: &Task,
        inboxes: &[Records],
        inbox: &mut Records,
    ) -> Result<()> {
        let wall = job.parts.clock.wall();
        while self.read_heads(job, inboxes, wall).is_some()
            && let Some(next) = self.next_queue(job, task, inboxes)?
        {
            let queue = &mut self.queues[next];
            inbox.push_decoded(
                inboxes[queue.buffer].get(queue.taken),
                std::mem::take(&mut queue.head),
            );
            (queue.taken, queue.head_time) = (queue.taken + 1, None);
        }
        Ok(())
    }

    /// The queue with the earliest record. While that waits for a table, the earliest of those that
    /// streams wait for.
    fn next_queue(&mut self, job: &Job, task: &Task, inboxes: &[Records]) -> Result<Option<usize>> {
        let mut after = None;
        loop {
            let heads = self.queues.iter().enumerate().filter_map(|(index, queue)| {
                let phase = (queue.head_time?, !queue.is_awaited, index);
                (after.is_none() || (queue.is_awaited && Some(phase) > after)).then_some(phase)
            });
            let Some(phase @ (.., next)) = heads.min() else { return Ok(None) };
            if self.has_its_tables(next, job, task, inboxes)? {
                let is_sure = after.is_some() || self.is_earliest(next, job, inboxes)?;
                return Ok(is_sure.then_some(next));
            }
            after = Some(phase);
        }
    }

    /// Whether no queue that has nothing queued can have an earlier record than this one's first.
    fn is_earliest(&mut self, next: usize, job: &Job, inboxes: &[Records]) -> Result<bool> {
        let is_unknown = |queues: &[RecordQueue], index: usize| {
            queues[index].head_time.is_none()
                && !queues[next].gates.iter().any(|gate| gate.waits_for(queues[index].topic))
        };
        let all = 0..self.queues.len();
        if self.queues[next].position(inboxes) >= self.queues[next].probed_queue_end
            && all.clone().any(|index| is_unknown(&self.queues, index))
        {
            self.probe(job)?;
        }
        let has_more = |index: usize| self.queues[index].next < self.queues[index].probed_end;
        Ok(!all.into_iter().any(|index| is_unknown(&self.queues, index) && has_more(index)))
    }

    /// Whether every row has been taken that was in Kafka when the queue's first record was fetched.
    fn has_its_tables(
        &mut self,
        stream: usize,
        job: &Job,
        task: &Task,
        inboxes: &[Records],
    ) -> Result<bool> {
        let queue = &mut self.queues[stream];
        if queue.gates.is_empty() {
            return Ok(true);
        }
        if queue.gated_until <= queue.position(inboxes) {
            queue.gated_until = queue.next;
            queue.gates.iter_mut().for_each(Gate::shut);
        }
        let mut gates = std::mem::take(&mut queue.gates);
        let queued =
            |topic| Some(self.queues.iter().find(|it| it.topic == topic)?.position(inboxes));
        let shut = gates
            .iter_mut()
            .map(|gate| gate.is_open(job, task, queued))
            .find(|it| !matches!(it, Ok(true)));
        self.queues[stream].gates = gates;
        shut.unwrap_or(Ok(true))
    }

    /// Finds the time of each queue's first record. Nothing if one has to wait for its schema.
    fn read_heads(&mut self, job: &Job, inboxes: &[Records], wall: i64) -> Option<()> {
        for queue in self
            .queues
            .iter_mut()
            .filter(|queue| queue.head_time.is_none() && queue.taken < inboxes[queue.buffer].len())
        {
            let record = inboxes[queue.buffer].get(queue.taken);
            let time = match queue.source {
                Some(source) => {
                    let source = &job.topology.pipeline.sources[source];
                    let is_timed = record.value.is_some() || !source.gives.has_untimed_deletes;
                    queue.head = predecode(source, &record)?;
                    queue.head.time.filter(|_| is_timed)
                }
                None => repartitioned_time(&record),
            };
            // What moves no clock has no place in the order, and must not hold its queue back.
            queue.head_time = Some(time.filter(|&time| time <= wall).unwrap_or(-1));
        }
        Some(())
    }

    fn probe(&mut self, job: &Job) -> Result<()> {
        let partitions: Vec<_> = self.queues.iter().map(|queue| queue.partition.clone()).collect();
        let ends = job.parts.log.offsets(&partitions, At::End)?;
        for queue in &mut self.queues {
            (queue.probed_end, queue.probed_queue_end) = (ends[&queue.partition], queue.next);
        }
        Ok(())
    }
}

impl RecordQueue {
    pub fn unpack(&self, record: Record, inboxes: &mut [Records]) {
        let begun = self.begun.filter(|&(offset, _)| offset == record.offset);
        let (records, wanted) =
            (&mut inboxes[self.buffer], begun.map_or(u32::MAX, |(_, rows)| rows));
        pack::open(record, |row| {
            if row.rows_left < wanted {
                records.push(row);
            }
        });
    }

    /// The offset of the next record that the task is to get.
    fn position(&self, inboxes: &[Records]) -> i64 {
        self.head_time.map_or(self.next, |_| inboxes[self.buffer].get(self.taken).offset)
    }
}
