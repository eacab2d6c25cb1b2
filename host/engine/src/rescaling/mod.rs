//! Makes a savepoint's entries those of a job that starts from it, which may have other partitions.
//!
//! An entry goes where its record key belongs, by its descriptor. This module has the few sorts that need more
//! than that: clocks, queued rows, and whatever is numbered within a partition.

mod clocks;
mod rows;

pub use rows::RowTransfer;

use crate::operators::process::WAITING;
use crate::operators::tables::writers::{self, DELETED, WRITERS, WRITTEN};
use crate::stored::{self, CLOCKS, OFFSETS, REPLAYED, SUPPRESSED, SWEEP, VERSIONS};
use crate::task::Clocks;
use crate::time::sorter::{self, HELD};
use crate::{StoreError, operators, schema_of};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use wasmill_pipeline::{Home, Op, PhysicalPlan, Pipeline, Work};
use wasmill_state::{CellKey, Placed, Queue, Queued, Splitter};

/// A store as a savepoint has it.
pub struct SavedLayout<'a> {
    pub partitions: u32,
    pub home: Option<Home>,
    /// Whether every task goes on in the same input partitions.
    pub keeps_clocks: bool,
    /// By each topic that was read: the one that is read in its place.
    pub topics: &'a BTreeMap<String, String>,
}

/// State that belongs to no key that the host knows of.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmovable {
    Cell(String),
    /// Some have keys that are no record's.
    Timers,
    /// A sorter's partitions number their inputs differently.
    HeldRows,
    /// Its partitions have got unequally far through the dead letters.
    Replay,
    /// Keys that a plugin has chosen, of which one partition shows nothing, and the file has not asked for the move.
    Unchecked,
}

/// Give it each of the store's keys in order, with [`take`](Self::take), and then [`finish`](Self::finish).
pub struct StoreTransfer<'a> {
    saved: SavedLayout<'a>,
    splitter: Splitter,
    partitions: u32,
    home: Option<Home>,
    /// Where rows go that wait in a store with no home of its own.
    home_of_rows: Option<Home>,
    moves: bool,
    has_timers: bool,
    can_trust_keys: bool,
    /// A foreign-key join's right side, whose unfinished answers are numbered, and due at once.
    answers: bool,
    has_unfinished_answers: bool,
    /// Whether a rekeyed table's writers have the keys by which their records are placed.
    places_writers: bool,
    /// By the hash of a writer's key.
    writer_partitions: HashMap<u64, u32>,
    /// By key: each old partition's.
    clocks: BTreeMap<Vec<u8>, Vec<Clocks>>,
    /// By partition.
    held_rows: Vec<i64>,
    unmovable: BTreeSet<Unmovable>,
}

impl<'a> StoreTransfer<'a> {
    pub fn new(
        pipeline: &Pipeline,
        plan: &PhysicalPlan,
        store: usize,
        saved: SavedLayout<'a>,
    ) -> StoreTransfer<'a> {
        let nodes = plan.stages.iter().flat_map(|stage| &stage.nodes);
        let works: Vec<_> = nodes.filter(|it| it.store == Some(store)).map(|it| it.work).collect();
        let mut operators = works.iter().filter_map(|&work| operators::of(pipeline, work));
        let segmenting = operators.find_map(|operator| operator.segmenting());
        let (partitions, home) = (plan.store_partitions(store), plan.stores[store].home);
        let home_of_rows = plan.home_of_waiting_rows(store);
        let is_process =
            |work: &Work| matches!(*work, Work::Step(it) if pipeline.steps[it].op() == Op::Process);
        let mut sources = works.iter().filter_map(|it| Some(&pipeline.sources[it.source()?]));
        let decodes_keys = sources.any(|it| it.transcoders.key.is_some() || it.envelope.is_some());
        StoreTransfer {
            splitter: Splitter { schema: schema_of(pipeline, plan, store), segmenting },
            moves: !plan.leaves_keys_in_place(store, saved.partitions, saved.home)
                || (home_of_rows.is_some() && !saved.keeps_clocks),
            home_of_rows,
            can_trust_keys: saved.partitions > 1
                || works
                    .iter()
                    .filter_map(|it| it.step())
                    .any(|it| pipeline.steps[it].partitions.is_some()),
            has_timers: works.iter().any(is_process),
            answers: works.iter().any(|work| matches!(work, Work::Answer(_))),
            has_unfinished_answers: false,
            places_writers: partitions == 1 || (home.is_some() && !decodes_keys),
            writer_partitions: HashMap::default(),
            clocks: BTreeMap::new(),
            held_rows: vec![0; partitions as usize],
            unmovable: BTreeSet::new(),
            saved,
            partitions,
            home,
        }
    }

    /// Whether keys go to other partitions.
    pub fn moves(&self) -> bool {
        self.moves
    }

    /// `values` has the key's value in each old partition that has one.
    pub fn take(
        &mut self,
        key: &[u8],
        values: &[(u32, Vec<u8>)],
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        let space = *key.first().ok_or(StoreError::Unreadable)?;
        // The job gets its offsets otherwise, and numbers its versions anew.
        if [OFFSETS.space, VERSIONS.space, SWEEP.space].contains(&space) {
            return Ok(());
        }
        if space == CLOCKS.space {
            return self.take_clocks(key, values, out);
        }
        if !self.moves {
            let logged = values.iter().filter(|it| !self.splitter.is_only_in_packs(key, &it.1));
            logged.for_each(|(partition, value)| out(*partition, key, value));
            return Ok(());
        }
        match key {
            _ if space == REPLAYED.space => {
                let is_even = values.len() as u32 == self.saved.partitions
                    && values.iter().all(|it| it.1 == values[0].1);
                self.unmovable.extend((!is_even).then_some(Unmovable::Replay));
                let furthest =
                    values.iter().map(|it| &it.1).max_by_key(|it| stored::number(it).ok());
                let furthest = furthest.ok_or(StoreError::Unreadable)?;
                for partition in 0..self.partitions {
                    // Where keys have no home, a partition's letters stay its own.
                    let own = values.iter().find(|it| it.0 == partition && self.home.is_none());
                    out(partition, key, own.map_or(furthest, |it| &it.1));
                }
                Ok(())
            }
            _ if space == WRITERS.space || space == DELETED.space => {
                self.move_write(key, values, out)
            }
            [only] if *only == HELD.space => self.move_inputs(key, values, out),
            _ => {
                values.iter().try_for_each(|(from, value)| self.move_entry(*from, key, value, out))
            }
        }
    }

    /// Returns what it has had to leave out. The result must not be used unless that is nothing.
    pub fn finish(mut self, out: &mut Placed) -> BTreeSet<Unmovable> {
        for (key, all) in std::mem::take(&mut self.clocks) {
            let (merged, is_readers) = (clocks::merge(&all, self.saved.home), key.len() > 1);
            for partition in 0..self.partitions {
                let mut own = merged.clone();
                if is_readers {
                    own.former = Default::default();
                }
                if self.moves {
                    self.count_on(&mut own, partition);
                } else if let Some(before) = all.get(partition as usize) {
                    own.time.sorter = before.time.sorter;
                }
                out(partition, &key, &own.encode());
            }
        }
        self.unmovable
    }

    /// Puts the node's counters past all numbers that its entries now have.
    fn count_on(&self, Clocks { time, .. }: &mut Clocks, partition: u32) {
        if time.sorter.held > 0 {
            time.sorter.held = self.renumber(time.sorter.held + 1, 0);
            time.sorter.released = time.sorter.held - self.held_rows[partition as usize];
        }
        if self.has_timers && time.serial > 0 {
            time.serial = self.renumber(time.serial + 1, 0);
        }
        if self.has_unfinished_answers {
            (time.now, time.serial) = (time.now.max(0), self.renumber(time.serial + 1, 0));
        }
    }

    fn take_clocks(
        &mut self,
        key: &[u8],
        values: &[(u32, Vec<u8>)],
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        let topic = str::from_utf8(&key[1..]).map_err(|_| StoreError::Unreadable)?;
        let successor = self.saved.topics.get(topic).map(String::as_str);
        let Some(topic) = successor.or(topic.is_empty().then_some("")) else { return Ok(()) };
        let key = [&[CLOCKS.space], topic.as_bytes()].concat();
        // A step's own clock belongs with its keys, and a reader's with the partitions that feed it.
        if !self.moves && (self.saved.keeps_clocks || topic.is_empty()) {
            values.iter().for_each(|(partition, value)| out(*partition, &key, value));
            return Ok(());
        }
        let count = self.saved.partitions as usize;
        let all = self.clocks.entry(key).or_insert_with(|| vec![Clocks::default(); count]);
        for (partition, value) in values {
            *all.get_mut(*partition as usize).ok_or(StoreError::Unreadable)? =
                Clocks::decode(value)?;
        }
        Ok(())
    }

    /// Keeps the order of one old partition's numbers.
    fn renumber(&self, number: i64, from: u32) -> i64 {
        number.saturating_mul(self.saved.partitions.into()).saturating_add(from.into())
    }

    /// In a store that is not kept by key, one partition is as good as another.
    fn place(&self, key: Option<&[u8]>, from: u32) -> u32 {
        let by_key = self
            .home
            .or(self.home_of_rows)
            .zip(key)
            .map(|(home, key)| home.partition_of(key, self.partitions));
        by_key.unwrap_or(from % self.partitions)
    }

    /// False shows that a key which a plugin has chosen is not that of its records. A store with no home has none.
    fn was_at_home(&self, key: &[u8], from: u32) -> bool {
        let SavedLayout { partitions, home, .. } = self.saved;
        (partitions == 1 || home.is_some_and(|home| home.partition_of(key, partitions) == from))
            && (self.partitions == 1 || self.home.is_some())
    }

    fn move_entry(
        &mut self,
        from: u32,
        key: &[u8],
        value: &[u8],
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        let owner = || self.splitter.schema.record_key(key).ok_or(StoreError::Unreadable);
        match *key {
            _ if let Some(cell) = CellKey::of(key) => {
                self.unmovable.extend(
                    (!self.can_trust_keys && cell.scope().is_some())
                        .then_some(Unmovable::Unchecked),
                );
                match cell.scope().filter(|(owner, _)| self.was_at_home(owner, from)) {
                    Some((owner, _)) => out(self.place(Some(&owner), from), key, value),
                    None => drop(self.unmovable.insert(Unmovable::Cell(cell.shown_name().into()))),
                }
            }
            [space, ..] if space == WRITTEN.space && !self.places_writers => {
                (0..self.partitions).for_each(|partition| out(partition, key, value));
            }
            [space, ..] if space == WRITTEN.space => {
                let owner = owner()?;
                let partition = self.place(Some(&owner), from);
                self.writer_partitions.insert(writers::writer(Some(&owner), 0).get(), partition);
                out(partition, key, value);
            }
            [space, ..] if space == HELD.space => {
                let value = sorter::renumber_last_update(value, |it| self.renumber(it, from))?;
                out(self.place(Some(&owner()?), from), key, &value);
            }
            [space, ref number @ ..] if space == SUPPRESSED.space => {
                let key = [&[space], &self.renumbered(number, from)?[..]].concat();
                out(self.place_row(value, from)?, &key, value);
            }
            _ => {
                let place = |key: &[u8]| self.place(Some(key), from);
                if !self.splitter.split((key, value), &place, &|it| self.renumber(it, from), out)? {
                    let queued = Queued::of(key).ok_or(StoreError::Unreadable)?;
                    self.move_queued(from, queued, value, out)?;
                }
            }
        }
        Ok(())
    }

    /// These bytes begin with a number.
    fn renumbered(&self, bytes: &[u8], from: u32) -> Result<Vec<u8>, StoreError> {
        let (number, rest) = bytes.split_first_chunk().ok_or(StoreError::Unreadable)?;
        Ok([&self.renumber(i64::from_be_bytes(*number), from).to_be_bytes(), rest].concat())
    }

    fn place_row(&self, value: &[u8], from: u32) -> Result<u32, StoreError> {
        Ok(self.place(stored::unpack_whole_row(value)?.key.map(|key| key.bytes), from))
    }

    fn move_queued(
        &mut self,
        from: u32,
        Queued { queue, due, order }: Queued,
        value: &[u8],
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        if self.has_timers && ![Queue::Held, WAITING].contains(&queue) {
            self.unmovable.extend((!self.can_trust_keys).then_some(Unmovable::Unchecked));
            if !self.was_at_home(order, from) {
                self.unmovable.insert(Unmovable::Timers);
            }
            out(self.place(Some(order), from), &queue.key(due, order), value);
            return Ok(());
        }
        let partition = self.place_row(value, from)?;
        self.held_rows[partition as usize] += i64::from(queue == Queue::Held);
        self.has_unfinished_answers |= self.answers && queue != Queue::Held;
        let is_numbered = queue == Queue::Held || self.answers || self.has_timers;
        let order = if is_numbered { &self.renumbered(order, from)? } else { order };
        out(partition, &queue.key(due, order), value);
        Ok(())
    }

    /// Of a row's last writes in several partitions, the newest stands.
    fn move_write(
        &self,
        key: &[u8],
        values: &[(u32, Vec<u8>)],
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        let (from, value, writer) = writers::newest_write(values)?;
        let partition = match writers::row_at_its_reader(key) {
            Some(row) => Some(self.place(Some(&row), from)),
            None if key[0] == WRITERS.space => self.writer_partitions.get(&writer).copied(),
            None => None,
        };
        let partitions = partition.map_or(0..self.partitions, |it| it..it + 1);
        partitions.for_each(|partition| out(partition, key, value));
        Ok(())
    }

    /// A sorter's list of inputs is only ever added to.
    fn move_inputs(
        &mut self,
        key: &[u8],
        values: &[(u32, Vec<u8>)],
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        let lists = values.iter().map(|(_, value)| value);
        let longest = lists.clone().max_by_key(|it| it.len()).ok_or(StoreError::Unreadable)?;
        if !lists.into_iter().all(|it| longest.starts_with(it.strip_suffix(b"]").unwrap_or(it))) {
            self.unmovable.insert(Unmovable::HeldRows);
        }
        (0..self.partitions).for_each(|partition| out(partition, key, longest));
        Ok(())
    }
}
