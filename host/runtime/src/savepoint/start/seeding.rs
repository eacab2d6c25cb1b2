//! Writes a savepoint's entries to an edition's changelogs, and its rows to the repartition topics.

use super::Restoration;
use super::inputs::SourceStart;
use super::layout::{Layout, saved_stores};
use super::local_copy::LocalCopy;
use crate::log::Writer;
use crate::savepoint::manifest::{SavedRepartition, SavedStore};
use crate::savepoint::repository::Entries;
use crate::{Error, Result};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;
use wasmill_engine::{Record, Records, RowTransfer, SavedLayout, StoreTransfer, Unmovable};
use wasmill_pipeline::{Home, TopicId};

/// For one call of the writer, and for one transaction.
const SEND_BYTES: usize = 256 << 10;
const COMMIT_BYTES: usize = 16 << 20;
/// Well within a transaction's timeout, however slowly chunks come.
const COMMIT_INTERVAL: Duration = Duration::from_secs(2);

type Progress<'a> = dyn FnMut(usize, usize) -> Result<()> + 'a;

pub(super) struct Seeder<'a> {
    restoration: &'a Restoration,
    /// With none, it is a trial.
    writer: Option<&'a mut dyn Writer>,
    pub copy: Option<LocalCopy>,
    records: Records,
    uncommitted_bytes: usize,
    commit_at: Duration,
    /// Whether every task goes on with the same partitions before it.
    keeps_clocks: bool,
    /// How many chunks it has been through, and how many there are.
    done: usize,
    chunks: usize,
}

impl<'a> Seeder<'a> {
    pub fn new(restoration: &'a Restoration, writer: Option<&'a mut dyn Writer>) -> Seeder<'a> {
        let Restoration { starts, savepoint, layout: Layout { plan, .. }, .. } = restoration;
        Seeder {
            keeps_clocks: starts.iter().all(|it| it.is_seamless || it.saved_topic.is_none())
                && saved_stores(plan, &savepoint.manifest)
                    .all(|(store, it)| it.partitions.len() as u32 == plan.store_partitions(store)),
            chunks: savepoint.manifest.chunks().count(),
            restoration,
            writer,
            copy: None,
            records: Records::default(),
            uncommitted_bytes: 0,
            commit_at: Duration::ZERO,
            done: 0,
        }
    }

    pub fn seed(mut self, progress: &mut Progress) -> Result<()> {
        let Restoration { layout, savepoint, starts, .. } = self.restoration;
        let (plan, manifest) = (&layout.plan, &savepoint.manifest);
        let mut topics = BTreeMap::new();
        for start in starts {
            let topic = layout.pipeline.sources[start.source].topic.clone();
            topics.extend(start.saved_topic.clone().map(|saved| (saved, topic)));
        }
        let successors =
            manifest.repartitions.iter().filter_map(|it| Some((it, layout.successor(it)?)));
        topics.extend(
            successors.clone().map(|(it, id)| (it.topic.clone(), plan.topic(id).name.clone())),
        );
        let mut refusals = Vec::new();
        for (store, saved) in saved_stores(plan, manifest) {
            let is_own = |it: &&SourceStart| {
                plan.source_in_homes(it.source) == Some(plan.name_in_homes(store))
            };
            let keeps_clocks =
                starts.iter().find(is_own).is_some_and(|it| it.is_seamless) || self.keeps_clocks;
            let partitions = saved.partitions.len() as u32;
            let before =
                SavedLayout { partitions, home: saved.home, keeps_clocks, topics: &topics };
            let mut transfer = StoreTransfer::new(&layout.pipeline, plan, store, before);
            let changelog = plan.stores[store].changelog;
            self.seed_store(&mut transfer, saved, changelog, progress)?;
            let mut unmovable = transfer.finish(&mut self.sink(changelog));
            if unmovable.remove(&Unmovable::Replay) && self.restoration.purpose.awaits_replays() {
                return Err(Error::retry(
                    "a replay of dead letters was under way at the savepoint",
                ));
            }
            refusals
                .extend((!unmovable.is_empty()).then(|| self.refusal(store, saved, &unmovable)));
        }
        if !refusals.is_empty() {
            return Err(Error::refused(format!(
                "{}. Nothing has been changed. Give the step its old number of `partitions`, or a new name and \
                 fresh = true to start it empty. State in a KeyedCell or a KeyedMap moves with its key",
                refusals.join("; ")
            )));
        }
        for (saved, topic) in successors {
            self.seed_rows(saved, topic, progress)?;
        }
        self.done = self.chunks;
        self.flush(0, 0, progress)?;
        self.copy.map_or(Ok(()), |mut copy| copy.store(self.restoration.parts.clock.wall()))
    }

    fn refusal(&self, store: usize, saved: &SavedStore, all: &BTreeSet<Unmovable>) -> String {
        const NAMED_MAX: usize = 20;
        let name = |it: &Unmovable| {
            match it {
            Unmovable::Cell(name) => format!("cell `{}`", name.escape_debug()),
            Unmovable::Timers => "timers whose keys are not those of their records".into(),
            Unmovable::Replay => "a replay of dead letters".into(),
            Unmovable::Unchecked => {
                "scoped cells or timers, whose keys cannot be checked in one partition; if they are their records' keys, \
                 write the new number as the step's `partitions`".into()
            }
            Unmovable::HeldRows => "rows that wait from before an edit of its inputs".into(),
        }
        };
        let layout = &self.restoration.layout;
        format!(
            "step `{}` cannot go from {} partition(s) to {}, since nothing says which keys this state belongs to: {}",
            layout.owner_of(store),
            saved.partitions.len(),
            layout.plan.store_partitions(store),
            all.iter().take(NAMED_MAX).map(name).collect::<Vec<_>>().join(", ")
        )
    }

    fn sink(&mut self, topic: TopicId) -> impl FnMut(u32, &[u8], &[u8]) {
        let time = self.restoration.parts.clock.wall();
        let mut records = self.writer.is_some().then_some(&mut self.records);
        move |partition, key, value| {
            let (partition, key, value) = (Some(partition), Some(key), Some(value));
            if let Some(records) = &mut records {
                records.push(Record { topic, partition, time, key, value, ..Record::default() });
            }
        }
    }

    /// Sends and commits, once so many bytes are waiting for either.
    fn flush(
        &mut self,
        send_bytes: usize,
        commit_bytes: usize,
        progress: &mut Progress,
    ) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            if self.records.bytes() >= send_bytes && !self.records.is_empty() {
                writer.send(&self.records)?;
                self.copy.as_mut().map_or(Ok(()), |copy| copy.add(&self.records))?;
                self.uncommitted_bytes += self.records.bytes();
                self.records.clear();
            }
            let now = self.restoration.parts.clock.elapsed();
            if self.uncommitted_bytes > if now < self.commit_at { commit_bytes } else { 0 } {
                let (receipt, wall) = (writer.commit()?, self.restoration.parts.clock.wall());
                self.copy.as_mut().map_or(Ok(()), |copy| copy.mark_committed(&receipt, wall))?;
                (self.uncommitted_bytes, self.commit_at) = (0, now + COMMIT_INTERVAL);
            }
        }
        progress(self.done, self.chunks)
    }

    /// Call after each entry.
    fn keep_up(&mut self, opened: usize, progress: &mut Progress) -> Result<()> {
        self.done += opened;
        match opened > 0 || self.records.bytes() >= SEND_BYTES {
            true => self.flush(SEND_BYTES, COMMIT_BYTES, progress),
            false => Ok(()),
        }
    }

    /// Where keys move, the partitions are read side by side, so that those which share a key meet.
    fn seed_store(
        &mut self,
        transfer: &mut StoreTransfer,
        saved: &SavedStore,
        changelog: TopicId,
        progress: &mut Progress,
    ) -> Result<()> {
        let savepoint = &self.restoration.savepoint;
        let all: Vec<_> = saved.partitions.iter().zip(0..).collect();
        for together in all.chunks(if transfer.moves() { all.len() } else { 1 }) {
            let mut merge =
                Merge::new(together.iter().map(|&(it, index)| (index, savepoint.entries(it))))?;
            while let Some(key) = merge.take()? {
                let outcome = transfer.take(&key, &merge.values, &mut self.sink(changelog));
                outcome.map_err(|error| {
                    savepoint.damaged(&format!("in store `{}`, {error}", saved.name))
                })?;
                self.keep_up(merge.take_opened(), progress)?;
            }
        }
        Ok(())
    }

    fn seed_rows(
        &mut self,
        saved: &SavedRepartition,
        topic: TopicId,
        progress: &mut Progress,
    ) -> Result<()> {
        let Restoration { layout, savepoint, .. } = self.restoration;
        let (plan, count) = (&layout.plan, layout.plan.topic(topic).partitions);
        let own = saved_stores(plan, &savepoint.manifest).find(|(_, it)| it.name == saved.store);
        let Some((store, before)) = own else { return Ok(()) };
        let moves = !plan.leaves_keys_in_place(store, before.partitions.len() as u32, before.home);
        let transfer = RowTransfer {
            keeps_clocks: self.keeps_clocks && !moves,
            moves_to: moves.then_some((plan.stores[store].home.unwrap_or(Home::ANY), count)),
        };
        let damaged = || savepoint.damaged(&format!("a row of `{}` cannot be read", saved.topic));
        let mut entries = savepoint.entries(&saved.chunks);
        while let Some((key, value)) = entries.take()? {
            let (partition, key) = key.split_first_chunk().ok_or_else(damaged)?;
            let partition = Some(u32::from_be_bytes(*partition));
            let partition =
                partition.filter(|&it| it < before.partitions.len() as u32).ok_or_else(damaged)?;
            transfer.take(partition, (key, value), self.sink(topic)).map_err(|_| damaged())?;
            self.keep_up(entries.take_opened(), progress)?;
        }
        Ok(())
    }
}

/// A partition's next key, its place in the merge, and the value.
type Head = (Vec<u8>, usize, Vec<u8>);

/// Several partitions' entries, in key order.
struct Merge<'a> {
    partitions: Vec<(u32, Entries<'a>)>,
    heads: BinaryHeap<Reverse<Head>>,
    /// Those of the last key, by partition.
    values: Vec<(u32, Vec<u8>)>,
    opened: usize,
}

impl<'a> Merge<'a> {
    fn new(partitions: impl Iterator<Item = (u32, Entries<'a>)>) -> Result<Merge<'a>> {
        let (partitions, (heads, values)) = (partitions.collect(), Default::default());
        let mut merge = Merge { partitions, heads, values, opened: 0 };
        (0..merge.partitions.len()).try_for_each(|index| merge.read(index))?;
        Ok(merge)
    }

    fn read(&mut self, index: usize) -> Result<()> {
        let entries = &mut self.partitions[index].1;
        self.heads
            .extend(entries.take()?.map(|(key, it)| Reverse((key.to_vec(), index, it.to_vec()))));
        self.opened += entries.take_opened();
        Ok(())
    }

    fn take(&mut self) -> Result<Option<Vec<u8>>> {
        self.values.clear();
        let mut taken = None;
        while self.heads.peek().is_some_and(|it| taken.as_ref().is_none_or(|key| *key == it.0.0))
            && let Some(Reverse((key, index, value))) = self.heads.pop()
        {
            self.values.push((self.partitions[index].0, value));
            taken = Some(key);
            self.read(index)?;
        }
        Ok(taken)
    }

    fn take_opened(&mut self) -> usize {
        std::mem::take(&mut self.opened)
    }
}
