//! A log on which a source's topic can also be read by its [aliases](wasmill_pipeline::alias).

use super::*;
use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use wasmill_pipeline::unaliased;

/// With several readers, it can wait on only one, and so looks at the others this often.
const SHARED_WAIT_MAX: Duration = Duration::from_millis(5);

pub struct Aliased(pub Arc<dyn Log>);

fn real(partition: &Partition) -> Partition {
    Partition::new(unaliased(&partition.topic), partition.index)
}

fn all_real(partitions: &[Partition]) -> Vec<Partition> {
    Vec::from_iter(partitions.iter().map(real).collect::<BTreeSet<_>>())
}

fn as_asked<T: Copy>(
    asked: &[Partition],
    found: &BTreeMap<Partition, T>,
) -> BTreeMap<Partition, T> {
    asked.iter().filter_map(|it| Some((it.clone(), *found.get(&real(it))?))).collect()
}

fn real_topics<'a>(topics: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    Vec::from_iter(topics.map(unaliased).collect::<BTreeSet<_>>())
}

fn by_topic<'a, T: Copy>(
    asked: impl Iterator<Item = &'a str>,
    found: &BTreeMap<String, T>,
) -> BTreeMap<String, T> {
    asked.filter_map(|it| Some((it.to_owned(), *found.get(unaliased(it))?))).collect()
}

/// Nothing for a topic's own name.
fn alias_of(partition: &Partition) -> Option<String> {
    (unaliased(&partition.topic) != partition.topic).then(|| partition.topic.clone())
}

impl Log for Aliased {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>> {
        let found = self.0.describe(&real_topics(topics.iter().copied()))?;
        Ok(by_topic(topics.iter().copied(), &found))
    }

    fn confirms_absence(&self, topic: &str) -> Result<bool> {
        self.0.confirms_absence(unaliased(topic))
    }

    fn brokers(&self) -> usize {
        self.0.brokers()
    }

    fn create(&self, topic: &Topic) -> Result<()> {
        self.0.create(topic)
    }

    fn delete(&self, topics: &[&str]) -> Result<()> {
        self.0.delete(topics)
    }

    fn offsets(&self, partitions: &[Partition], at: At) -> Result<Offsets> {
        Ok(as_asked(partitions, &self.0.offsets(&all_real(partitions), at)?))
    }

    fn ends(&self, partitions: &[Partition]) -> Result<Positions> {
        Ok(as_asked(partitions, &self.0.ends(&all_real(partitions))?))
    }

    fn ask_for_ends(&self, partitions: Vec<Partition>) -> Pending<Positions> {
        self.0.ask_for_ends(all_real(&partitions)).map(move |found| as_asked(&partitions, &found))
    }

    fn ask_for_counts(&self, topics: Vec<String>) -> Pending<BTreeMap<String, u32>> {
        let real = real_topics(topics.iter().map(String::as_str));
        let pending = self.0.ask_for_counts(real.into_iter().map(str::to_owned).collect());
        pending.map(move |found| by_topic(topics.iter().map(String::as_str), &found))
    }

    /// Two sources may stand at different places in one partition, so each is asked about alone.
    fn divergences(&self, known: &Positions) -> Result<Offsets> {
        let mut all = Offsets::new();
        for alias in known.keys().map(alias_of).collect::<BTreeSet<_>>() {
            let own: Vec<_> = known.keys().filter(|it| alias_of(it) == alias).cloned().collect();
            let found =
                self.0.divergences(&own.iter().map(|it| (real(it), known[it])).collect())?;
            all.extend(as_asked(&own, &found));
        }
        Ok(all)
    }

    fn purge(&self, before: &Offsets) -> Result<()> {
        self.0.purge(before)
    }

    fn append(&self, topic: &str, records: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        self.0.append(topic, records)
    }

    fn group_offsets(&self, group: &str, of: Option<&[Partition]>) -> Result<Vec<GroupOffset>> {
        self.0.group_offsets(group, of.map(all_real).as_deref())
    }

    fn members(&self, group: &str) -> Result<Vec<Member>> {
        self.0.members(group)
    }

    fn delete_group(&self, group: &str) -> Result<()> {
        self.0.delete_group(group)
    }

    fn join(&self, topology: &Topology, host: &str) -> Result<Box<dyn Membership>> {
        self.0.join(topology, host)
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        let readers = [(None, (self.0.reader()?, 0))].into();
        Ok(Box::new(Readers { log: self.0.clone(), readers }))
    }

    fn writer(&self, id: &str, topology: &Arc<Topology>) -> Result<Box<dyn Writer>> {
        self.0.writer(id, topology)
    }

    fn fence(&self, ids: &[String]) -> Result<()> {
        self.0.fence(ids)
    }
}

/// A consumer has one position in each partition, so each alias gets a consumer of its own.
struct Readers {
    log: Arc<dyn Log>,
    /// By alias, each with the number of partitions that it reads.
    readers: BTreeMap<Option<String>, (Box<dyn Reader>, usize)>,
}

impl Readers {
    fn gather<T>(
        &self,
        ask: impl Fn(&dyn Reader) -> Result<BTreeMap<Partition, T>>,
    ) -> Result<BTreeMap<Partition, T>> {
        let mut all = BTreeMap::new();
        for (alias, (reader, _)) in &self.readers {
            let found = ask(&**reader)?;
            match alias {
                Some(alias) => all.extend(
                    found.into_iter().map(|(at, it)| (Partition::new(alias, at.index), it)),
                ),
                // It comes first.
                None => all = found,
            }
        }
        Ok(all)
    }
}

impl Reader for Readers {
    fn assign(&mut self, fetches: &[Fetch]) -> Result<()> {
        for alias in fetches.iter().map(|it| alias_of(&it.partition)).collect::<BTreeSet<_>>() {
            let own = fetches.iter().filter(|it| alias_of(&it.partition) == alias);
            let own: Vec<_> =
                own.map(|it| Fetch { partition: real(&it.partition), ..it.clone() }).collect();
            let (reader, count) = match self.readers.entry(alias) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert((self.log.reader()?, 0)),
            };
            reader.assign(&own)?;
            *count += own.len();
        }
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        for (alias, (reader, count)) in &mut self.readers {
            let own = partitions.iter().filter(|it| alias_of(it) == *alias);
            let own: Vec<_> = own.map(real).collect();
            *count = count.saturating_sub(own.len());
            reader.unassign(&own)?;
        }
        Ok(())
    }

    fn keep_to(&mut self, topics: &[Topic]) {
        self.readers
            .retain(|alias, _| alias.iter().all(|it| topics.iter().any(|topic| topic.name == *it)));
    }

    fn fill(&mut self, inboxes: &mut [Records], wait: Duration) -> Result<usize> {
        let in_use = self.readers.values().filter(|(_, count)| *count > 0).count();
        let (mut wait, mut filled) = (if in_use > 1 { wait.min(SHARED_WAIT_MAX) } else { wait }, 0);
        // The first is the one that it waits on.
        let mut all = self.readers.values_mut().filter(|(_, count)| *count > 0 || in_use == 0);
        let first = all.next();
        for (reader, _) in all {
            filled += reader.fill(inboxes, Duration::ZERO)?;
            wait = if filled > 0 { Duration::ZERO } else { wait };
        }
        Ok(filled + first.map_or(Ok(0), |(reader, _)| reader.fill(inboxes, wait))?)
    }

    fn positions(&self) -> Result<Offsets> {
        self.gather(|reader| reader.positions())
    }

    fn epochs(&self) -> Result<BTreeMap<Partition, i32>> {
        self.gather(|reader| reader.epochs())
    }

    fn damage(&self) -> BTreeMap<Partition, String> {
        self.gather(|reader| Ok(reader.damage())).unwrap_or_default()
    }
}
