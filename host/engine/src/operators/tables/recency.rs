//! Where an update to a versioned table stands among its row's versions.

use crate::operators::Context;
use crate::operators::unplaced::Lateness;
use crate::{Failure, Row, StoreError, stored};
use wasmill_state::{Descriptor, Owner, Queue};

/// Keyed. Value: the time of a versioned row's latest version, and unless that is a tombstone,
/// the time at which those before it end (i64 each).
pub(crate) const LATEST: Descriptor = Descriptor::values(b'l').of(Owner::Keyed);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recency {
    BeyondHistory,
    Older,
    Latest,
    /// It deletes a row at the very time at which that was created. As in Kafka Streams, neither
    /// leaves a version, so an older update can then bring the row back.
    Erasing,
}

#[derive(Clone, Copy, PartialEq)]
struct Latest {
    time: i64,
    /// Unless it is a tombstone: where the versions before it end.
    follows: Option<i64>,
}

impl Latest {
    fn read(value: &[u8]) -> Result<Latest, StoreError> {
        match stored::payload(value)?.as_chunks() {
            ([time, rest @ ..], []) => Ok(Latest {
                time: i64::from_le_bytes(*time),
                follows: rest.first().copied().map(i64::from_le_bytes),
            }),
            _ => Err(StoreError::Unreadable),
        }
    }

    fn after(self, row: Row) -> (Latest, Recency) {
        let time = row.time;
        match (self.follows, row.value) {
            (follows, _) if time < self.time => {
                let follows = follows.map(|end| if time >= end { self.time } else { end });
                (Latest { follows, ..self }, Recency::Older)
            }
            (Some(end), None) if time == self.time && end < time => {
                (Latest { time: end, follows: None }, Recency::Erasing)
            }
            (_, None) => (Latest { time, follows: None }, Recency::Latest),
            (Some(_), Some(_)) if time == self.time => (self, Recency::Latest),
            (Some(_), Some(_)) => (Latest { time, follows: Some(time) }, Recency::Latest),
            (None, Some(_)) => (Latest { time, follows: Some(self.time) }, Recency::Latest),
        }
    }
}

impl Context<'_> {
    pub(crate) fn note_version(
        &mut self,
        side: usize,
        key: &[u8],
        row: Row,
        history: i64,
    ) -> Result<Recency, Failure> {
        let is_untimed = row.is_untimed();
        let newest = &mut self.stream_time.time.newest[side];
        if !is_untimed && row.time <= self.out.now {
            *newest = row.time.max(*newest);
        }
        // A tombstone from before the history counts for nothing, whether or not it has expired yet.
        let forgotten = Latest { time: *newest - history - 1, follows: None };
        if row.time <= forgotten.time {
            let behind = *newest - row.time;
            self.late(row, Lateness::History(behind))?;
            return Ok(Recency::BeyondHistory);
        }
        let (key, queue) = (LATEST.key(side, key, None), Queue::expiry(side));
        let before = self.state.get(&key)?.map(Latest::read).transpose()?;
        let counts = |latest: &Latest| latest.follows.is_some() || latest.time > forgotten.time;
        let (latest, recency) = before.filter(counts).unwrap_or(forgotten).after(row);
        if before != Some(latest) {
            let expiry =
                |latest: Latest| latest.follows.is_none().then_some(latest.time + history + 1);
            before.and_then(expiry).map_or(Ok(()), |due| self.state.dequeue(queue, due, &key))?;
            expiry(latest).map_or(Ok(()), |due| self.state.expire_at(queue, due, &key))?;
            let numbers = [latest.time].into_iter().chain(latest.follows);
            self.state.put_own(&key, &numbers.flat_map(i64::to_le_bytes).collect::<Vec<_>>())?;
        }
        Ok(recency)
    }
}
