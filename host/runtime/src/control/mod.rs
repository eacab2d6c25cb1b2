//! The control topic: the job's identity, its internal topics, its deploys and its assignments.

mod editions;
mod edits;
mod history;
mod messages;
mod metadata;
mod placement;
pub(crate) mod roster;

pub(crate) use editions::{Edition, Fork, Origin};
pub use edits::Applied;
pub(crate) use history::VersionHistory;
pub use messages::Reason;
pub(crate) use messages::{Build, Deploy, Edit, LogicRef, Message, Migration, Posting, chunks};
pub(crate) use metadata::{ClusterMetadata, Replays, Verdict};
pub(crate) use placement::{Assignment, Share, Subscription, TaskSlot};
pub use placement::{Contact, Role};

use crate::log::{At, Fetch, Partition, Position, Positions, Reader, truncation};
use crate::{Clock, Error, ErrorKind, Log, Result};
use messages::Unreadable;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::Records;

const STALL_MAX: Duration = Duration::from_secs(15);
const POLL_WAIT: Duration = Duration::from_millis(20);

/// Any thread may use it. No lock is held while it waits for the log to answer.
pub(crate) struct Control {
    log: Arc<dyn Log>,
    clock: Arc<dyn Clock>,
    partition: Partition,
    follower: Mutex<Follower>,
    metadata: Mutex<Arc<ClusterMetadata>>,
}

struct Follower {
    /// Nothing after it has failed, until the control is [mended](Control::mend).
    reader: Option<Box<dyn Reader>>,
    /// The metadata has all before it.
    position: Position,
    /// The reader has had no record, so it would not notice a truncation by itself.
    is_unchecked: bool,
    /// After such an error the metadata may have a gap, and must decide nothing more.
    health: Result<()>,
}

impl Control {
    /// Reads the topic, which must exist, to its end.
    pub fn open(log: &Arc<dyn Log>, clock: &Arc<dyn Clock>, topic: &str) -> Result<Control> {
        let (position, is_unchecked) = (Position::default(), false);
        let follower = Follower { reader: None, position, is_unchecked, health: Ok(()) };
        let control = Control {
            log: log.clone(),
            clock: clock.clone(),
            partition: Partition::new(topic, 0),
            follower: Mutex::new(follower),
            metadata: Mutex::default(),
        };
        control.catch_up()?;
        Ok(control)
    }

    /// A snapshot, which later messages leave as it is.
    pub fn metadata(&self) -> Arc<ClusterMetadata> {
        self.metadata.lock().clone()
    }

    /// Applies the messages that have arrived, unless another thread is doing so.
    pub fn poll(&self) -> Result<()> {
        self.follower.try_lock().map_or(Ok(()), |mut it| self.read(&mut it, Duration::ZERO))
    }

    /// Starts a new reader if there is none.
    pub fn mend(&self) -> Result<()> {
        let position = match &*self.follower.lock() {
            Follower { reader: None, position, .. } => *position,
            _ => return Ok(()),
        };
        let (partition, has_read) = (self.partition.clone(), position.offset > 0);
        let known = Positions::from_iter(has_read.then(|| (partition.clone(), position)));
        let ends = self.log.ends(&known.keys().cloned().collect::<Vec<_>>())?;
        if let Some(lost) = truncation::find(&*self.log, &known, &ends)?.pop() {
            return Err(Error::refused(format!(
                "{}. Deploys may be among what is lost: start the hosts again, see `wasmill history`, \
                 and repeat those that it lacks",
                lost.cause()
            )));
        }
        let mut reader = self.log.reader()?;
        // It has just been checked, and the reader's own check would wait for the log in a poll.
        let (offset, epoch) = (has_read.then_some(position.offset), None);
        let topic = Default::default();
        reader.assign(&[Fetch { partition, offset, epoch, inbox: 0, topic }])?;
        let mut follower = self.follower.lock();
        if follower.reader.is_none() && follower.position == position {
            (follower.reader, follower.is_unchecked) = (Some(reader), has_read);
            follower.position.epoch = ends.values().find_map(|end| end.epoch);
        }
        Ok(())
    }

    fn read(&self, follower: &mut Follower, wait: Duration) -> Result<()> {
        follower.health.clone()?;
        let (Some(mut reader), mut inbox) = (follower.reader.take(), [Records::default()]) else {
            return Ok(());
        };
        reader.fill(&mut inbox, wait)?;
        let offset = reader.positions()?.remove(&self.partition);
        if let Some(offset) = offset.filter(|&offset| offset > follower.position.offset) {
            let epoch = reader.epochs()?.remove(&self.partition);
            // The leader has changed since the check, so it takes another.
            if std::mem::take(&mut follower.is_unchecked) && epoch > follower.position.epoch {
                return Ok(());
            }
            follower.health = self.apply(&inbox[0]);
            follower.position = Position { offset, epoch: epoch.max(follower.position.epoch) };
        }
        follower.reader = Some(reader);
        follower.health.clone()
    }

    fn apply(&self, records: &Records) -> Result<()> {
        let mut shared = self.metadata.lock();
        let metadata = Arc::make_mut(&mut shared);
        records.iter().try_for_each(|record| {
            metadata.apply(&record).map_err(|why| {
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
            })
        })
    }

    /// Applies all that had been posted when this was called.
    pub fn catch_up(&self) -> Result<()> {
        let end = self.log.offset(&self.partition, At::End)?;
        let (mut reached, mut last_progress) = (-1, self.clock.elapsed());
        loop {
            self.mend()?;
            let mut follower = self.follower.lock();
            if follower.position.offset >= end {
                return follower.health.clone();
            }
            if follower.position.offset > reached {
                (reached, last_progress) = (follower.position.offset, self.clock.elapsed());
            } else if self.clock.elapsed() - last_progress > STALL_MAX {
                let damage = follower.reader.as_ref().and_then(|it| it.damage().pop_first());
                let damaged = |(_, cause): (_, String)| {
                    format!(
                        "{cause}. Every start reads this topic whole, so all hosts then need that flag each time"
                    )
                };
                let stalled = || format!("cannot read {} to its end", self.partition);
                return Err(Error::retry(damage.map_or_else(stalled, damaged)));
            }
            match self.read(&mut follower, POLL_WAIT) {
                Err(error) if error.kind != ErrorKind::Restart => return Err(error),
                _ => MutexGuard::unlock_fair(follower),
            }
        }
    }

    /// Posts in order, then catches up, so that the metadata shows how they fared.
    pub fn post(&self, postings: &[Posting]) -> Result<()> {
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

    pub fn tidy(&self, new_id: impl Fn() -> String) -> Result<()> {
        let abandoned: Vec<_> = (self.metadata().orphans(self.clock.wall()).into_iter())
            .map(|upload| Message::Abandon { upload: upload.to_owned() }.posting(&new_id()))
            .collect();
        self.post(&abandoned)?;
        let litter = self.metadata().litter(self.clock.wall());
        self.post(&litter)
    }
}
