//! Feeds dead letters back to the tasks that wrote them. How far each has got is state, and commits
//! with the letters' effects, so each is replayed once.

use super::Tools;
use super::shift::{Shift, send_outbox};
use crate::control::Replays;
use crate::log::{At, Partition, Reader, Subscription};
use crate::{Job, Result};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Letter, Records};

/// Between two looks at whether a commit is due.
const LETTERS_PER_TURN: usize = 16;
const WAIT: Duration = Duration::from_millis(1);

pub(super) struct Replay {
    request: Arc<Replays>,
    /// A task that pauses drops out, and goes on in a later one.
    slots: BTreeSet<usize>,
    partition: Partition,
    reader: Box<dyn Reader>,
    position: i64,
    inbox: [Records; 1],
    taken: usize,
    replayed: u64,
}

impl Shift {
    /// Returns whether one is under way.
    pub fn replay_letters(&mut self, tools: &mut Tools) -> Result<bool> {
        if self.replay.is_none() {
            self.replay = self.begin_replay(tools.job)?;
        }
        let Some(mut replay) = self.replay.take() else { return Ok(false) };
        let is_over = self.advance_replay(&mut replay, tools)?;
        self.replay = (!is_over).then_some(replay);
        Ok(true)
    }

    fn begin_replay(&mut self, job: &Job) -> Result<Option<Replay>> {
        let request = job.replays.lock().clone();
        let Some(topic) = job.blueprint.layout.dead_letters.filter(|_| !request.is_empty()) else {
            return Ok(None);
        };
        let (mut slots, mut position) = (BTreeSet::new(), i64::MAX);
        for (index, slot) in self.slots.iter_mut().enumerate() {
            let is_new = !slot.replayed.as_ref().is_some_and(|met| Arc::ptr_eq(met, &request));
            let Some(task) = slot.task.as_mut().filter(|task| is_new && task.paused().is_none())
            else {
                continue;
            };
            for (name, &until) in request.iter() {
                if let Some(from) = task.replayed_until(name)?.filter(|&from| from < until) {
                    position = position.min(from);
                    slots.insert(index);
                }
            }
            slot.replayed = (!slots.contains(&index)).then(|| request.clone());
        }
        if slots.is_empty() {
            return Ok(None);
        }
        let (partition, mut reader) = (job.partition(topic, 0), job.parts.log.reader()?);
        let position = position.max(job.parts.log.offset(&partition, At::Start)?);
        reader.assign(&[Subscription {
            partition: partition.clone(),
            offset: Some(position),
            inbox: 0,
            topic,
        }])?;
        Ok(Some(Replay {
            request,
            slots,
            partition,
            reader,
            position,
            inbox: Default::default(),
            taken: 0,
            replayed: 0,
        }))
    }

    /// Returns whether it is over.
    fn advance_replay(&mut self, replay: &mut Replay, tools: &mut Tools) -> Result<bool> {
        let Replay { request, slots, inbox, taken, .. } = replay;
        if *taken == inbox[0].len() {
            if request.values().all(|&until| replay.position >= until) {
                for slot in slots.iter().copied() {
                    let Some(task) = &mut self.slots[slot].task else { continue };
                    for (name, &until) in request.iter() {
                        if task.replayed_until(name)?.is_some_and(|from| from < until) {
                            task.note_replayed(name, until)?;
                        }
                    }
                }
                tracing::info!("replayed {} dead letter(s)", replay.replayed);
                return Ok(true);
            }
            inbox[0].clear();
            *taken = 0;
            replay.reader.fill(inbox, WAIT)?;
            replay.position = replay
                .reader
                .positions()?
                .get(&replay.partition)
                .copied()
                .unwrap_or(replay.position);
        }
        for index in (*taken..inbox[0].len()).take(LETTERS_PER_TURN) {
            let is_asked_for = |it: &Letter| request.get(it.step) > Some(&it.record.offset);
            if let Some(letter) = Letter::read(inbox[0].get(index)).filter(is_asked_for) {
                for number in slots.clone() {
                    let slot = &mut self.slots[number];
                    let Some(task) = slot
                        .task
                        .as_mut()
                        .filter(|_| letter.task_partition() == Some(slot.partition))
                    else {
                        continue;
                    };
                    if task
                        .replayed_until(letter.step)?
                        .is_none_or(|from| from > letter.record.offset)
                    {
                        continue;
                    }
                    match task.replay(&letter, tools.running, tools.job.parts.clock.wall())? {
                        Some(was_its) => replay.replayed += u64::from(was_its),
                        None if task.paused().is_some() => drop(slots.remove(&number)),
                        None => return Ok(false),
                    }
                    send_outbox(task, tools)?;
                }
            }
            *taken += 1;
        }
        Ok(false)
    }
}
