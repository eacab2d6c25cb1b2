//! A job's dead letters.

use super::Admin;
use crate::control::{ClusterMetadata, Control, Message, Replays};
use crate::log::reading::{read_last, read_through};
use crate::log::{At, Offsets, Partition};
use crate::topics::provision::open_control;
use crate::{Clock, Error, Log, Result, roster};
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Letter, Record};
use wasmill_pipeline::Pipeline;

/// Commit markers take offsets too, so this holds at least half as many letters.
const LATEST_OFFSETS: i64 = 200;
const LATEST_WAIT_MAX: Duration = Duration::from_secs(5);

/// Seen from outside. The job need not be running.
pub struct DeadLetters {
    log: Arc<dyn Log>,
    clock: Arc<dyn Clock>,
    control: Arc<Control>,
    /// Where the topic ended when this was opened. Empty if there is none.
    end: Offsets,
    topic_id: String,
}

/// Offsets mean something only in one life of the topic, which may be deleted to empty it.
pub(crate) fn replay_name(step: &str, topic_id: &str) -> String {
    format!("{step}/{topic_id}")
}

/// Nothing if it does not exist. A topic that had no id at its first replay goes on without one.
pub(crate) fn topic_id(log: &dyn Log, topic: &str, replays: &Replays) -> Result<Option<String>> {
    let Some(info) = log.describe(&[topic])?.remove(topic) else { return Ok(None) };
    let [own, none] = [info.id.unwrap_or(0), 0].map(|id| format!("{id:x}"));
    let asked_until = |id: &str| {
        replays
            .iter()
            .filter(|(name, _)| name.ends_with(&replay_name("", id)))
            .map(|it| *it.1)
            .max()
    };
    let has_gained_id = match asked_until(&none).filter(|_| asked_until(&own).is_none()) {
        Some(until) => log.offset(&Partition::new(topic, 0), At::End)? >= until,
        None => false,
    };
    Ok(Some(if has_gained_id { none } else { own }))
}

/// The letter, and whether its replay has been asked for. Nothing if a rewind has taken it back.
fn standing<'a>(
    record: Record<'a>,
    metadata: &ClusterMetadata,
    topic_id: &str,
) -> Option<(Letter<'a>, bool)> {
    let letter = Letter::read(record);
    let letter =
        letter.filter(|it| !metadata.editions.has_undone(it.edition, topic_id, record.offset))?;
    let asked_until = metadata.replays.get(&replay_name(letter.stored, topic_id));
    let is_replayed = asked_until > Some(&record.offset) && letter.task_partition().is_some();
    Some((letter, is_replayed))
}

impl Admin<'_> {
    /// The topic's last few, each with whether its replay has been asked for.
    pub fn latest_letters(&self, mut take: impl FnMut(&Letter, bool)) -> Result<()> {
        let (log, topic) = (&*self.job.parts.log, self.job.topology.pipeline.dead_letter_topic());
        let Some(id) = topic_id(log, &topic, &self.job.replays())? else { return Ok(()) };
        let (end, metadata) =
            (log.offsets(&[Partition::new(&topic, 0)], At::End)?, self.job.control.metadata());
        read_last(
            log,
            &*self.job.parts.clock,
            &end,
            Some(LATEST_OFFSETS),
            LATEST_WAIT_MAX,
            |record| {
                standing(record, &metadata, &id).inspect(|(letter, it)| take(letter, *it));
                Ok(())
            },
        )
    }
}

impl DeadLetters {
    /// Gives the pipeline its stored names, by which letters go.
    pub fn open(
        pipeline: &mut Pipeline,
        log: Arc<dyn Log>,
        clock: Arc<dyn Clock>,
    ) -> Result<DeadLetters> {
        let control = open_control(pipeline, &log, &clock)?;
        let control = control.ok_or_else(|| {
            Error::refused(format!("`{}` has never run on these brokers", pipeline.name))
        })?;
        roster::resolve(pipeline, &control.metadata())?;
        let topic = pipeline.dead_letter_topic();
        let replays = control.metadata().replays.clone();
        let id = topic_id(&*log, &topic, &replays)?;
        let end =
            log.offsets(id.as_ref().map(|_| Partition::new(&topic, 0)).as_slice(), At::End)?;
        Ok(DeadLetters { end, topic_id: id.unwrap_or_default(), log, clock, control })
    }

    /// Each with whether its replay has been asked for.
    pub fn each<E: From<Error>>(
        &self,
        mut take: impl FnMut(&Letter, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let metadata = self.control.metadata();
        read_through(&*self.log, &*self.clock, &self.end, |record| {
            let found = standing(record, &metadata, &self.topic_id);
            found.map_or(Ok(()), |(letter, is_replayed)| take(&letter, is_replayed))
        })
    }

    /// Has the job's tasks take those that [`each`](Self::each) shows under these stored names.
    pub fn replay(&mut self, names: Vec<String>) -> Result<()> {
        let until = self.end.values().copied().max().unwrap_or(0);
        let names = names.iter().map(|name| replay_name(name, &self.topic_id)).collect();
        let id = format!("{until}-{}", self.clock.wall());
        self.control.post(&[Message::Replay { names, until }.posting(&id)])
    }
}
