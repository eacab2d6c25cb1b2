//! A job's dead letters, seen from outside. It need not be running.

use crate::control::{Control, Message};
use crate::log::{At, Offsets, Partition};
use crate::provision::open_control;
use crate::reading::read_through;
use crate::{Clock, Error, Log, Result};
use std::sync::Arc;
use wasmill_engine::Letter;
use wasmill_pipeline::Pipeline;

pub struct DeadLetters {
    log: Arc<dyn Log>,
    clock: Arc<dyn Clock>,
    control: Control,
    /// Where the topic ended when this was opened. Empty if there is none.
    end: Offsets,
    topic_id: String,
}

/// Offsets mean something only in one life of the topic, which may be deleted to empty it.
pub(crate) fn replay_name(step: &str, topic_id: &str) -> String {
    format!("{step}/{topic_id}")
}

/// Nothing if it does not exist.
pub(crate) fn topic_id(log: &dyn Log, topic: &str) -> Result<Option<String>> {
    Ok(log.describe(&[topic])?.get(topic).map(|info| format!("{:x}", info.id.unwrap_or(0))))
}

impl DeadLetters {
    pub fn open(
        pipeline: &Pipeline,
        log: Arc<dyn Log>,
        clock: Arc<dyn Clock>,
    ) -> Result<DeadLetters> {
        let control = open_control(pipeline, &log, &clock)?;
        let control = control.ok_or_else(|| {
            Error::refused(format!("`{}` has never run on these brokers", pipeline.name))
        })?;
        let topic = pipeline.dead_letter_topic();
        let id = topic_id(&*log, &topic)?;
        let end =
            log.offsets(id.as_ref().map(|_| Partition::new(&topic, 0)).as_slice(), At::End)?;
        Ok(DeadLetters { end, topic_id: id.unwrap_or_default(), log, clock, control })
    }

    /// Each with whether its replay has been asked for.
    pub fn each<E: From<Error>>(
        &self,
        mut take: impl FnMut(&Letter, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        read_through(&*self.log, &*self.clock, &self.end, |record| {
            let Some(letter) = Letter::read(record) else { return Ok(()) };
            let is_asked_for =
                self.control.ledger.replays.get(&replay_name(letter.step, &self.topic_id))
                    > Some(&record.offset);
            take(&letter, is_asked_for && letter.task_partition().is_some())
        })
    }

    /// Has the job's tasks take those that [`each`](Self::each) shows of these sources and steps.
    pub fn replay(&mut self, names: Vec<String>) -> Result<()> {
        let until = self.end.values().copied().max().unwrap_or(0);
        let names = names.iter().map(|name| replay_name(name, &self.topic_id)).collect();
        let id = format!("{until}-{}", self.clock.wall());
        self.control.post(&[Message::Replay { names, until }.posting(&id)])
    }
}
