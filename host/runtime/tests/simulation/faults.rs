//! One process's view of the log and its disk. Before and after each call, it may be killed, be
//! frozen while the others run on, or get an error whether or not the call took effect.

use crate::at_least_once::Untransacted;
use crate::world::World;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use wasmill_embedded::EmbeddedLog;
use wasmill_engine::{Committed, Entries, Records, StoreError, Topology};
use wasmill_pipeline::{Guarantee, Topic};
use wasmill_runtime::log::*;
use wasmill_runtime::{Clock, Error, MemoryStore, Result, Store, WriteBatch};

pub struct Fate {
    pub world: Weak<World>,
    pub host: String,
    pub pipeline: usize,
    pub is_dead: AtomicBool,
}

type Failing = Option<fn(&'static str) -> Error>;

impl Fate {
    pub fn is_dead(&self) -> bool {
        self.is_dead.load(Ordering::Relaxed)
    }

    fn moment(&self, failing: Failing) -> Result<()> {
        if let Some(world) = self.world.upgrade().filter(|_| !self.is_dead()) {
            match (world.misfortune(), failing) {
                (0, _) => self.is_dead.store(true, Ordering::Relaxed),
                (1..=2, _) => world.freeze(&self.host),
                (3..=6, Some(error)) => return Err(error("the connection broke")),
                _ => {}
            }
        }
        if self.is_dead() { Err(Error::damaged("killed")) } else { Ok(()) }
    }

    fn around<T>(&self, failing: Failing, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.moment(failing)?;
        let value = call()?;
        self.moment(failing).map(|()| value)
    }
}

pub struct Flaky<T>(pub T, pub Arc<Fate>);

/// A killed process aborts nothing and leaves no group, so this outlives it.
struct Mortal<T: Send + 'static>(Option<T>, Arc<Fate>);

impl<T: Send> Mortal<T> {
    fn call<U>(&mut self, failing: Failing, call: impl FnOnce(&mut T) -> Result<U>) -> Result<U> {
        self.1.around(failing, || call(self.0.as_mut().unwrap()))
    }

    fn while_alive(&mut self) -> Result<&mut T> {
        self.0.as_mut().filter(|_| !self.1.is_dead()).ok_or_else(|| Error::damaged("killed"))
    }
}

impl<T: Send> Drop for Mortal<T> {
    fn drop(&mut self) {
        if let Some(world) = self.1.world.upgrade().filter(|_| self.1.is_dead()) {
            world.graveyard.lock().push(Box::new(self.0.take()));
        }
    }
}

/// The cluster is upgraded under the job, and only then gives its topics ids.
const TOPIC_IDS_SINCE: Duration = Duration::from_secs(3);
const RETRY: Failing = Some(Error::retry);
const RESTART: Failing = Some(Error::restart);

impl Log for Flaky<EmbeddedLog> {
    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
        let mut found = self.1.around(RETRY, || self.0.describe(topics))?;
        if self.1.world.upgrade().is_some_and(|world| world.clock.elapsed() >= TOPIC_IDS_SINCE) {
            found.values_mut().for_each(|info| info.id = Some(1));
        }
        Ok(found)
    }

    fn create(&self, topic: &Topic) -> Result<()> {
        self.1.around(RETRY, || self.0.create(topic))
    }

    fn delete(&self, topics: &[&str]) -> Result<()> {
        self.1.around(RETRY, || self.0.delete(topics))
    }

    fn offsets(&self, partitions: &[Partition], at: At) -> Result<Offsets> {
        self.1.around(RETRY, || self.0.offsets(partitions, at))
    }

    fn purge(&self, before: &Offsets) -> Result<()> {
        self.1.around(RETRY, || self.0.purge(before))
    }

    fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        records
            .chunks(1)
            .try_for_each(|record| self.1.around(RETRY, || self.0.append(topic, record)))
    }

    fn group_offsets(&self, group: &str, of: Option<&[Partition]>) -> Result<Vec<GroupOffset>> {
        self.1.around(RETRY, || self.0.group_offsets(group, of))
    }

    fn members(&self, group: &str) -> Result<Vec<Member>> {
        self.1.around(RETRY, || self.0.members(group))
    }

    fn delete_group(&self, group: &str) -> Result<()> {
        self.0.delete_group(group)
    }

    fn join(&self, topology: &Topology, host: &str) -> Result<Box<dyn Membership>> {
        self.1.moment(None)?;
        Ok(Box::new(Mortal(Some(self.0.join(topology, host)?), self.1.clone())))
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        self.1.around(RETRY, || self.0.reader())
    }

    fn writer(&self, id: &str, topology: &Arc<Topology>) -> Result<Box<dyn Writer>> {
        let mut writer = self.1.around(RETRY, || self.0.writer(id, topology))?;
        if topology.pipeline.guarantee == Guarantee::AtLeastOnce {
            let random = self.1.world.upgrade().unwrap().random.lock().fork();
            writer = Box::new(Untransacted { writer, in_flight: Records::default(), random });
        }
        Ok(Box::new(Mortal(Some(writer), self.1.clone())))
    }

    fn fence(&self, ids: &[String]) -> Result<()> {
        self.1.around(RETRY, || self.0.fence(ids))
    }
}

impl Writer for Mortal<Box<dyn Writer>> {
    fn send(&mut self, records: &Records) -> Result<()> {
        self.call(RESTART, |writer| writer.send(records))
    }

    fn flush(&mut self) -> Result<()> {
        self.call(RESTART, |writer| writer.flush())
    }

    fn send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence> {
        let fence = self.call(RESTART, |writer| writer.send_offsets(offsets, notes, generation))?;
        if fence == Fence::Superseded {
            return Ok(fence);
        }
        let ran = *self
            .1
            .world
            .upgrade()
            .unwrap()
            .pipelines_run
            .lock()
            .entry(generation.number)
            .or_insert(self.1.pipeline);
        assert_eq!(ran, self.1.pipeline, "two topologies run at once");
        Ok(fence)
    }

    fn commit(&mut self) -> Result<Receipt> {
        // Its offsets have been accepted, so this is the worst moment to stand still.
        if let Some(world) = self.1.world.upgrade().filter(|it| it.misfortune() < 12) {
            world.freeze(&self.1.host);
        }
        self.call(RESTART, |writer| writer.commit())
    }

    fn follow(&mut self, topology: &Arc<Topology>) -> Result<()> {
        self.call(RESTART, |writer| writer.follow(topology))
    }
}

impl Membership for Mortal<Box<dyn Membership>> {
    fn poll(&mut self, wait: Duration) -> Result<Option<GroupEvent>> {
        self.while_alive()?.poll(wait)
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.call(None, |member| member.acknowledge())
    }

    fn rebalance(&mut self, topology: &Topology) -> Result<()> {
        self.call(None, |member| member.rebalance(topology))
    }
}

impl Committed for Flaky<Arc<MemoryStore>> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(key)
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        self.0.scan(start, end, limit)
    }

    fn snapshot(self: Arc<Self>) -> Result<Arc<dyn Committed>, StoreError> {
        self.0.clone().snapshot()
    }
}

impl Store for Flaky<Arc<MemoryStore>> {
    fn write(&self, batch: &WriteBatch) -> Result<(), StoreError> {
        self.1
            .around(None, || Ok(self.0.write(batch)?))
            .map_err(|error| StoreError::disk("cannot write", error))
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        self.1
            .around(None, || Ok(self.0.delete_range(start, end)?))
            .map_err(|error| StoreError::disk("cannot write", error))
    }
}
