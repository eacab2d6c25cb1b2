//! The control topic: the job's identity, its internal topics, its deploys and its plans.

mod ledger;
mod lineage;
mod messages;
mod placement;

pub(crate) use ledger::{Ledger, Replays, Verdict};
pub(crate) use lineage::Lineage;
pub use messages::Reason;
pub(crate) use messages::{Build, Deploy, LogicRef, Message, Migration, Posting, chunks};
pub use placement::{Contact, Role};
pub(crate) use placement::{Hello, Plan, Share, TaskId};

use crate::log::{At, Partition, Reader, Subscription};
use crate::{Clock, Error, Log, Result};
use messages::Unreadable;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::Records;

const STALL_MAX: Duration = Duration::from_secs(15);

pub(crate) struct Control {
    log: Arc<dyn Log>,
    clock: Arc<dyn Clock>,
    partition: Partition,
    reader: Box<dyn Reader>,
    health: Result<()>,
    pub ledger: Ledger,
}

impl Control {
    /// Reads the topic, which must exist, to its end.
    pub fn open(log: &Arc<dyn Log>, clock: &Arc<dyn Clock>, topic: &str) -> Result<Control> {
        let partition = Partition::new(topic, 0);
        let mut reader = log.reader()?;
        reader.assign(&[Subscription {
            partition: partition.clone(),
            offset: None,
            inbox: 0,
            topic: Default::default(),
        }])?;
        let (log, clock, ledger) = (log.clone(), clock.clone(), Ledger::default());
        let mut control = Control { log, clock, partition, reader, health: Ok(()), ledger };
        control.catch_up()?;
        Ok(control)
    }

    /// Applies the messages that have arrived, and returns how many.
    pub fn poll(&mut self, wait: Duration) -> Result<usize> {
        // After an error the ledger may have a gap, and must decide nothing more.
        self.health.clone()?;
        let outcome = self.read(wait).map_err(|error| Error::refused(error.message));
        self.health = outcome.clone().map(drop);
        outcome
    }

    fn read(&mut self, wait: Duration) -> Result<usize> {
        let mut inbox = [Records::default()];
        let count = self.reader.fill(&mut inbox, wait)?;
        for record in inbox[0].iter() {
            self.ledger.apply(&record).map_err(|why| {
                let (topic, offset) = (&self.partition.topic, record.offset);
                Error::refused(match why {
                    Unreadable::Foreign => format!(
                        "topic `{topic}` holds a record (offset {offset}) that Wasmill did not write; \
                         give the pipeline another `name`"
                    ),
                    Unreadable::Newer => format!(
                        "topic `{topic}` holds a message (offset {offset}) from a newer Wasmill; \
                         upgrade this one"
                    ),
                })
            })?;
        }
        Ok(count)
    }

    /// Applies all that had been posted when this was called.
    pub fn catch_up(&mut self) -> Result<()> {
        self.catch_up_to(self.log.offset(&self.partition, At::End)?)
    }

    pub fn catch_up_to(&mut self, end: i64) -> Result<()> {
        let mut last_progress = self.clock.elapsed();
        while self.reader.positions()?.get(&self.partition).copied().unwrap_or(0) < end {
            if self.poll(Duration::from_millis(20))? > 0 {
                last_progress = self.clock.elapsed();
            } else if self.clock.elapsed() - last_progress > STALL_MAX {
                return Err(Error::retry(format!("cannot read {} to its end", self.partition)));
            }
        }
        Ok(())
    }

    /// Posts in order, then catches up, so that the ledger shows how they fared.
    pub fn post(&mut self, postings: &[Posting]) -> Result<()> {
        if postings.is_empty() {
            return Ok(());
        }
        // One that could not be read back would stop every host for good.
        if postings.iter().any(|(key, value)| {
            value.as_ref().is_some_and(|value| messages::Entry::read(key, value).is_err())
        }) {
            return Err(Error::refused(
                "this cannot be recorded in the control topic; is a config nested very deeply?",
            ));
        }
        self.log.append(&self.partition.topic, postings)?;
        self.catch_up()
    }

    pub fn tidy(&mut self, new_id: impl Fn() -> String) -> Result<()> {
        let orphans = self.ledger.orphans(self.clock.wall()).into_iter();
        let abandoned: Vec<_> = orphans
            .map(|upload| Message::Abandon { upload: upload.to_owned() }.posting(&new_id()))
            .collect();
        self.post(&abandoned)?;
        self.post(&self.ledger.litter(self.clock.wall()))
    }
}
