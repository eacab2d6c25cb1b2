//! Which of its inputs a task takes next.
//!
//! A task with several inputs takes the record with the lowest timestamp. It cannot know that one
//! while an input that it has nothing from still has records on the log, so then it waits. A stream
//! that is looked up in a table waits for all of that table's rows, wherever they stand.

use super::gate::Gate;
use super::lookout::Lookout;
use super::silence::Heard;
use crate::log::{At, Offsets, Partition, Reader, Subscription};
use crate::{ErrorKind, Job, Result};
use std::ops::Range;
use wasmill_engine::{Record, Records, Task, event_time, pack, repartitioned_time};
use wasmill_pipeline::{TopicId, Work};

/// An input that has this much waiting for the others is not read further for now.
pub(super) const QUEUE_BYTES_MAX: usize = 8 << 20;

/// The inbox in which packs wait to be opened.
pub(super) const PACKS: usize = 0;

pub(super) struct Intake {
    /// Where the records go that the task is to process, in order.
    pub inbox: usize,
    /// How many of those it has processed.
    pub processed: usize,
    pub lanes: Vec<Lane>,
    /// It is on the lookout with no room to read ahead, so it reads nothing until that wait is over.
    is_parked: bool,
}

pub(super) struct Lane {
    pub topic: TopicId,
    pub partition: Partition,
    pub source: Option<usize>,
    /// Where the reader puts its records: a queue of its own, or the task's inbox.
    queue: usize,
    pub is_packed: bool,
    /// The offset of a pack that the task has begun, and how many of its rows are left.
    begun: Option<(i64, u32)>,
    taken: usize,
    head_time: Option<i64>,
    is_read: bool,
    /// Its event time is too far ahead of the stage's other tasks.
    pub is_held: bool,
    /// The offset at which it passed the lead that it may have.
    pub ahead_since: Option<i64>,
    /// A stream waits for it, in this task or another, so it goes on while other lanes wait.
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

impl Intake {
    /// Adds its inbox and queues to `inboxes`.
    pub fn new(job: &Job, stage: usize, partition: u32, inboxes: &mut Vec<Records>) -> Intake {
        let layout = &job.blueprint.layout;
        let topics: Vec<_> = layout.inputs_of(stage, partition).collect();
        let mut add_inbox = || {
            inboxes.push(Records::default());
            inboxes.len() - 1
        };
        let inbox = add_inbox();
        // Files are fed in the order in which they are to be taken.
        let has_gates = layout.lookups.iter().any(|lookup| topics.contains(&lookup.stream));
        let merges = (topics.len() > 1 || has_gates) && !job.parts.is_on_files;
        let nodes = layout.stages[stage].nodes.iter();
        let lanes = nodes.filter_map(|node| {
            let topic = node.topic.filter(|topic| topics.contains(topic))?;
            let source = if let Work::Source(source) = node.work { Some(source) } else { None };
            Some(Lane {
                topic,
                partition: job.partition(topic, partition),
                source,
                queue: if merges { add_inbox() } else { inbox },
                is_packed: source.is_none() && !job.parts.is_on_files,
                begun: None,
                taken: 0,
                head_time: None,
                is_read: false,
                is_held: false,
                ahead_since: None,
                is_awaited: layout.waits().any(|wait| wait.topics().any(|it| it == topic)),
                gates: (layout.lookups.iter().filter(|lookup| lookup.stream == topic))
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
        Intake { lanes: lanes.collect(), inbox, processed: 0, is_parked: false }
    }

    pub fn is_reading(&self) -> bool {
        self.lanes.iter().any(|lane| lane.is_read)
    }

    /// Whether the task has had all that the reader has handed over for this lane.
    fn is_drained(&self, lane: &Lane, inboxes: &[Records]) -> bool {
        inboxes[lane.queue].is_empty() && inboxes[self.inbox].is_empty()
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
            self.lanes.iter_mut().flat_map(|lane| &mut lane.lookout).for_each(Lookout::stop);
            self.is_parked = false;
        }
        let is_paused = task.paused().is_some() || self.is_parked;
        if is_paused {
            self.empty_inbox(inboxes);
        }
        for (index, (_, offset)) in task.offsets().enumerate() {
            let is_drained = self.is_drained(&self.lanes[index], inboxes);
            let lane = &mut self.lanes[index];
            if is_paused {
                inboxes[lane.queue].clear();
                (lane.taken, lane.head_time) = (0, None);
            }
            let is_full = lane.queue != self.inbox && inboxes[lane.queue].bytes() > QUEUE_BYTES_MAX;
            let is_wanted = !is_paused && !lane.is_held && !is_full;
            if lane.is_read && !is_wanted {
                reader.unassign(std::slice::from_ref(&lane.partition))?;
                lane.is_read = false;
            } else if !lane.is_read && is_wanted && is_drained {
                let partition = lane.partition.clone();
                reader.assign(&[Subscription {
                    partition,
                    offset,
                    epoch: task.epoch(lane.topic),
                    inbox: if lane.is_packed { PACKS } else { lane.queue },
                    topic: lane.topic,
                }])?;
                lane.begun = offset.zip(task.rows_left(lane.topic));
                (lane.is_read, lane.next, lane.probed_queue_end) = (true, offset.unwrap_or(0), 0);
                lane.gated_until = 0;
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
        let is_watched =
            |lane: &&mut Lane| lane.source.is_some() && (lane.is_awaited || lane.lookout.is_some());
        for lane in self.lanes.iter_mut().filter(is_watched) {
            let queue = &inboxes[lane.queue];
            let new = queue.iter().rev().take_while(|it| it.offset >= lane.checked_until).count();
            let stray = task.first_stray(queue, queue.len() - new..queue.len());
            let reached = match stray < queue.len() {
                true => Some(queue.get(stray).offset),
                false => (queue.iter().next_back().map(|last| last.offset + 1))
                    .max(positions.get(&lane.partition).copied().filter(|_| lane.is_read))
                    .max(task.offsets().find(|it| it.0 == lane.topic).and_then(|it| it.1)),
            };
            // It commits what the host has checked ahead of it too.
            let checked = job.note_checked(&lane.partition, reached.unwrap_or(0));
            has_moved |= std::mem::replace(&mut lane.checked_until, checked) != checked;
        }
        has_moved
    }

    pub fn checked_until(&self, topic: TopicId) -> Option<i64> {
        self.lanes.iter().find(|lane| lane.topic == topic).map(|lane| lane.checked_until)
    }

    /// Whether it has records that wait for the keys of other partitions to be checked.
    pub fn is_on_lookout(&self) -> bool {
        self.lanes.iter().flat_map(|lane| &lane.lookout).any(Lookout::is_waiting)
    }

    pub fn follow_lookouts(&mut self, job: &Job, has_room: bool) -> Result<()> {
        for lookout in self.lanes.iter_mut().flat_map(|lane| &mut lane.lookout) {
            lookout.poll(job)?;
        }
        self.is_parked = self.is_on_lookout() && (self.is_parked || !has_room);
        Ok(())
    }

    /// The end of those of these records of its inbox that the task may take now.
    pub fn clear(&mut self, job: &Job, inbox: &Records, mut range: Range<usize>) -> Result<usize> {
        for Lane { topic, lookout, checked_until, .. } in &mut self.lanes {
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
        for lane in self.lanes.iter().filter(|lane| lane.is_read && self.is_drained(lane, inboxes))
        {
            if let Some(&position) =
                positions.get(&lane.partition).filter(|_| task.paused().is_none())
            {
                task.skip_to(lane.topic, position);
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
        let is_queued = |lane: &Lane| lane.queue != self.inbox && !inboxes[lane.queue].is_empty();
        if !self.lanes.iter().any(is_queued) {
            return Ok(());
        }
        let positions = reader.positions()?;
        for lane in &mut self.lanes {
            let queued = inboxes[lane.queue].iter().next_back().map(|last| last.offset + 1);
            lane.next =
                lane.next.max(queued.max(positions.get(&lane.partition).copied()).unwrap_or(0));
        }
        let mut inbox = std::mem::take(&mut inboxes[self.inbox]);
        let outcome = self.fill(job, task, inboxes, &mut inbox);
        inboxes[self.inbox] = inbox;
        for lane in &mut self.lanes {
            let queue = &mut inboxes[lane.queue];
            if lane.taken == queue.len() {
                queue.clear();
                lane.taken = 0;
            } else if lane.taken > queue.len() / 2 {
                queue.drop_first(std::mem::take(&mut lane.taken));
            }
        }
        outcome.or_else(|error| if error.kind == ErrorKind::Retry { Ok(()) } else { Err(error) })
    }

    fn fill(
        &mut self,
        job: &Job,
        task: &Task,
        queues: &[Records],
        inbox: &mut Records,
    ) -> Result<()> {
        let wall = job.parts.clock.wall();
        while self.read_heads(job, queues, wall).is_some()
            && let Some(next) = self.next_lane(job, task, queues)?
        {
            let lane = &mut self.lanes[next];
            inbox.push(queues[lane.queue].get(lane.taken));
            (lane.taken, lane.head_time) = (lane.taken + 1, None);
        }
        Ok(())
    }

    /// The lane with the earliest record. While that waits for a table, the earliest of those that
    /// streams wait for.
    fn next_lane(&mut self, job: &Job, task: &Task, queues: &[Records]) -> Result<Option<usize>> {
        let mut after = None;
        loop {
            let heads = self.lanes.iter().enumerate().filter_map(|(index, lane)| {
                let turn = (lane.head_time?, !lane.is_awaited, index);
                (after.is_none() || (lane.is_awaited && Some(turn) > after)).then_some(turn)
            });
            let Some(turn @ (.., next)) = heads.min() else { return Ok(None) };
            if self.has_its_tables(next, job, task, queues)? {
                let is_sure = after.is_some() || self.is_earliest(next, job, queues)?;
                return Ok(is_sure.then_some(next));
            }
            after = Some(turn);
        }
    }

    /// Whether no lane that has nothing queued can have an earlier record than this one's first.
    fn is_earliest(&mut self, next: usize, job: &Job, queues: &[Records]) -> Result<bool> {
        let is_unknown = |lanes: &[Lane], index: usize| {
            lanes[index].head_time.is_none()
                && !lanes[next].gates.iter().any(|gate| gate.waits_for(lanes[index].topic))
        };
        let all = 0..self.lanes.len();
        if self.lanes[next].position(queues) >= self.lanes[next].probed_queue_end
            && all.clone().any(|index| is_unknown(&self.lanes, index))
        {
            self.probe(job)?;
        }
        let has_more = |index: usize| self.lanes[index].next < self.lanes[index].probed_end;
        Ok(!all.into_iter().any(|index| is_unknown(&self.lanes, index) && has_more(index)))
    }

    /// Whether every row has been taken that was in Kafka when the lane's first record was fetched.
    fn has_its_tables(
        &mut self,
        stream: usize,
        job: &Job,
        task: &Task,
        queues: &[Records],
    ) -> Result<bool> {
        let lane = &mut self.lanes[stream];
        if lane.gates.is_empty() {
            return Ok(true);
        }
        if lane.gated_until <= lane.position(queues) {
            lane.gated_until = lane.next;
            lane.gates.iter_mut().for_each(Gate::shut);
        }
        let mut gates = std::mem::take(&mut lane.gates);
        let queued = |topic| Some(self.lanes.iter().find(|it| it.topic == topic)?.position(queues));
        let shut = gates
            .iter_mut()
            .map(|gate| gate.is_open(job, task, queued))
            .find(|it| !matches!(it, Ok(true)));
        self.lanes[stream].gates = gates;
        shut.unwrap_or(Ok(true))
    }

    /// Finds the time of each lane's first record. Nothing if one has to wait for its schema.
    fn read_heads(&mut self, job: &Job, inboxes: &[Records], wall: i64) -> Option<()> {
        for lane in self
            .lanes
            .iter_mut()
            .filter(|lane| lane.head_time.is_none() && lane.taken < inboxes[lane.queue].len())
        {
            let record = inboxes[lane.queue].get(lane.taken);
            let time = match lane.source {
                Some(source) => {
                    let source = &job.blueprint.pipeline.sources[source];
                    let is_timed = record.value.is_some() || !source.gives.has_untimed_deletes;
                    Some(event_time(source, &record)?).filter(|_| is_timed)
                }
                None => repartitioned_time(&record),
            };
            // What moves no clock has no place in the order, and must not hold its lane back.
            lane.head_time = Some(time.filter(|&time| time <= wall).unwrap_or(-1));
        }
        Some(())
    }

    fn probe(&mut self, job: &Job) -> Result<()> {
        let partitions: Vec<_> = self.lanes.iter().map(|lane| lane.partition.clone()).collect();
        let ends = job.parts.log.offsets(&partitions, At::End)?;
        for lane in &mut self.lanes {
            (lane.probed_end, lane.probed_queue_end) = (ends[&lane.partition], lane.next);
        }
        Ok(())
    }
}

impl Lane {
    pub fn unpack(&self, record: Record, inboxes: &mut [Records]) {
        let begun = self.begun.filter(|&(offset, _)| offset == record.offset);
        let (queue, wanted) = (&mut inboxes[self.queue], begun.map_or(u32::MAX, |(_, rows)| rows));
        pack::open(record, |row| {
            if row.rows_left < wanted {
                queue.push(row);
            }
        });
    }

    /// The offset of the next record that the task is to get.
    fn position(&self, queues: &[Records]) -> i64 {
        self.head_time.map_or(self.next, |_| queues[self.queue].get(self.taken).offset)
    }
}
