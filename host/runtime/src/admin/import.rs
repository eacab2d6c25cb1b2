//! Seeds a step's changelog from that of a Kafka Streams store, before the step has first run.

use super::Admin;
use crate::control::Message;
use crate::log::reading::read_through;
use crate::log::{At, Offsets, Partition, Writer};
use crate::roster;
use crate::{Candidate, Error, Result, homes};
use std::cell::Cell;
use std::sync::Arc;
use wasmill_engine::{Change, Failure, Program, Record, Records, Running, Seeding, State};
use wasmill_formats::Partitioners;
use wasmill_pipeline::{
    Home, Homes, Node, Pipeline, Producer, Source, Start, TopicId, Work, unaliased,
};

const CHUNK_RECORDS_MAX: usize = 20_000;
const CHUNK_BYTES_MAX: usize = 8 << 20;

pub struct Import {
    pub step: usize,
    /// The changelog, and how its keys and values are written.
    pub from: Source,
    pub cell: Option<String>,
    pub converter: Option<Arc<dyn Program>>,
}

/// Where an import's entries go.
struct Target<'a> {
    node: &'a Node,
    changelog: TopicId,
    partitions: u32,
    is_repartitioned: bool,
    store: usize,
    home: Home,
    /// The partitioners that would leave each key in the partition that the old job had it in.
    old_fits: Cell<Partitioners>,
}

impl Admin<'_> {
    pub(crate) fn refuse_unfinished_import(&self) -> Result<()> {
        let metadata = self.job.control.metadata();
        let unfinished = metadata.imports.iter().find_map(|(step, topic)| {
            Some((self.job.topology.pipeline.name_of_stored(step)?, topic))
        });
        unfinished.map_or(Ok(()), |(step, topic)| {
            Err(Error::refused(format!("the import of `{topic}` into step `{step}` has not finished; run it again, or `wasmill reset`")))
        })
    }

    /// Returns how many records it read. Nothing is written unless all of them can be used, and
    /// one that breaks off can be run again. `progress` gets the work done, and all of it.
    pub fn import(
        &self,
        import: &Import,
        logic: Candidate,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<u64> {
        let (log, step, topic) =
            (&self.job.parts.log, &self.job.step(import.step).identity.stored, &import.from.topic);
        let mut target = self.target_of(import)?;
        let old = self.check_import(import, &target)?;
        let (ends, offsets) = (log.offsets(&old, At::End)?, self.old_offsets(import.step)?);
        self.job.deploys().adopt(import.step, logic, true)?;
        let (mut stream_times, mut records) = (vec![-1; old.len()], 0);
        read_through(&**log, &*self.job.parts.clock, &ends, |record| {
            let time = &mut stream_times[record.partition.unwrap_or(0) as usize];
            (*time, records) = (record.time.max(*time), records + 1);
            Ok::<_, Error>(())
        })?;
        let mut done = 0;
        let mut pass = |target: &Target, writer: Option<&mut dyn Writer>| {
            self.seed(import, target, &ends, &stream_times, writer, &mut || {
                done += 1;
                progress(done, 2 * records);
            })
        };
        pass(&target, None)?;
        let post = |is_done| {
            let message = Message::Import {
                step: step.clone(),
                topic: topic.clone(),
                is_done,
                offsets: offsets.clone(),
            };
            self.job.control.post(&[message.posting(&self.job.new_id())])
        };
        // It keeps the last file's flow, so that the first host still checks the other steps' logic.
        let mut roster = roster::next_roster(self.job, &self.job.control.metadata())?;
        roster.is_of_import = true;
        self.job.control.post(&[Message::Roster(roster).posting(&self.job.new_id())])?;
        post(false)?;
        self.check_import(import, &target)?;
        target.home = self.settle_home(&target)?;
        pass(
            &target,
            Some(&mut *log.writer(&self.job.writer_id("import", 0), &self.job.topology)?),
        )?;
        if log.offsets(&old, At::End)? != ends || self.old_offsets(import.step)? != offsets {
            return Err(Error::refused(format!(
                "topic `{topic}` is still being written; stop the Kafka Streams job, and import again"
            )));
        }
        post(true).map(|()| records)
    }

    /// Where the old job's group has got to in the step's sources. They must be about to start there, or
    /// where the user has said: else records would be counted twice, or never.
    fn old_offsets(&self, step: usize) -> Result<Vec<(String, u32, i64)>> {
        let (pipeline, log, mut offsets) =
            (&self.job.topology.pipeline, &self.job.parts.log, Vec::new());
        let own = log.group_offsets(&pipeline.name, None)?;
        for Source { name, topic, start, .. } in sources_of(pipeline, step) {
            let refuse = |why: &str| Err(Error::refused(format!("source `{name}` {why}")));
            if unaliased(topic) != topic {
                return refuse("shares its topic with an earlier source; add it after the import");
            }
            if own.iter().any(|it| it.partition.topic == *topic)
                || self.job.inputs.starts.contains_key(topic)
            {
                return refuse(
                    "has offsets of its own, which the imported state would not go with; use `wasmill reset` first",
                );
            }
            let old = match start {
                Start::Earliest => {
                    return refuse(
                        "would be read again from its beginning; add start = { group = \"APPLICATION-ID\" }",
                    );
                }
                Start::Group(group) => log.group_offsets(group, None)?,
                Start::Latest | Start::Time(_) => continue,
            };
            if !old.iter().any(|it| it.partition.topic == *topic) {
                return refuse(&format!(
                    "starts from a group that has no offsets for `{topic}`; check its name"
                ));
            }
            for old in old.into_iter().filter(|it| it.partition.topic == *topic) {
                if self
                    .job
                    .inputs
                    .imported_offsets
                    .get(&old.partition)
                    .is_some_and(|&known| known != old.offset)
                {
                    return refuse(
                        "has been read further since an earlier import; use `wasmill reset`, and import all stores again",
                    );
                }
                offsets.push((old.partition.topic, old.partition.index, old.offset));
            }
        }
        offsets.sort();
        Ok(offsets)
    }

    fn target_of(&self, import: &Import) -> Result<Target<'_>> {
        let plan = &self.job.topology.plan;
        let place =
            plan.locate(import.step).and_then(|(stage, node)| Some((stage, node, node.store?)));
        let (stage, node, store) = place.ok_or_else(|| Error::refused("that step has no state"))?;
        let has_moved = |node: &Node| matches!(node.work, Work::Repartitioned(_));
        let is_repartitioned = plan.stages[stage].nodes.iter().any(has_moved);
        Ok(Target {
            node,
            changelog: plan.stores[store].changelog,
            partitions: plan.store_partitions(store),
            is_repartitioned,
            store,
            home: plan.stores[store].home.unwrap_or(Home::ANY),
            old_fits: Cell::new(Partitioners::ALL),
        })
    }

    /// Keys stay where the old job had them if the store's home allows that, and else go to that home.
    fn settle_home(&self, target: &Target) -> Result<Home> {
        let (pipeline, plan) = (&self.job.topology.pipeline, &self.job.topology.plan);
        if plan.stores[target.store].home.is_none() {
            return Ok(target.home);
        }
        let staying = target.home.fits.and(target.old_fits.get());
        let moving = Partitioners::only(target.home.fits.preferred());
        let fits = if staying.is_empty() { moving } else { staying };
        let stores = [(plan.name_in_homes(target.store).to_owned(), fits)].into();
        let found = Homes { stores, ..Homes::default() };
        let (planned, _) =
            homes::settle(&self.job.control, pipeline, plan, &found, || self.job.new_id())?;
        Ok(planned.stores[target.store].home.unwrap_or(target.home))
    }

    /// Returns the old changelog's partitions.
    fn check_import(&self, import: &Import, target: &Target) -> Result<Vec<Partition>> {
        let (log, step, topic) =
            (&self.job.parts.log, &self.job.step(import.step).name, &import.from.topic);
        let refuse = |message: String| Err(Error::refused(message));
        let Some(count) = log.describe(&[topic])?.get(topic).map(|info| info.partitions) else {
            return refuse(format!(
                "topic `{topic}` does not exist; Kafka Streams calls a changelog APPLICATION-STORE-changelog"
            ));
        };
        if !target.is_repartitioned && count != target.partitions {
            return refuse(format!(
                "topic `{topic}` has {count} partition(s), and step `{step}` has {}; set repartition = true on its source",
                target.partitions
            ));
        }
        if !log.members(&self.job.topology.pipeline.name)?.is_empty() {
            return refuse(format!(
                "`{}` is running; stop its hosts first",
                self.job.topology.pipeline.name
            ));
        }
        let own: Vec<_> = (0..target.partitions)
            .map(|index| self.job.partition(target.changelog, index))
            .collect();
        let stored = &self.job.step(import.step).identity.stored;
        let is_repeat = self.job.control.metadata().imports.get(stored) == Some(topic);
        if !is_repeat && log.offsets(&own, At::End)?.values().any(|&end| end > 0) {
            return refuse(format!(
                "step `{step}` has state already; give it a new name and fresh = true, or start over with `wasmill reset`"
            ));
        }
        Ok((0..count).map(|index| Partition::new(topic, index)).collect())
    }

    /// With no writer, it is a trial.
    fn seed(
        &self,
        import: &Import,
        target: &Target,
        ends: &Offsets,
        stream_times: &[i64],
        mut writer: Option<&mut dyn Writer>,
        tick: &mut dyn FnMut(),
    ) -> Result<()> {
        let converter =
            import.converter.as_ref().map(|program| Running::new(0, &**program, writer.is_none()));
        let logic = self.job.deploys().follow_history(import.step)?.start_aside();
        let mut seeding = Seeding::new(
            self.job.step(import.step),
            &import.from,
            import.cell.as_deref(),
            logic,
            converter,
        );
        let limit = self.job.topology.limits_of(target.changelog).record_bytes_max;
        let fresh =
            || (0..target.partitions).map(|_| State::detached_within(limit)).collect::<Vec<_>>();
        let mut flush = |states: &mut Vec<State>| {
            let states = std::mem::replace(states, fresh());
            writer
                .as_deref_mut()
                .map_or(Ok(()), |writer| self.write_seeds(writer, target.changelog, &states))
        };
        let (mut states, mut held) = (fresh(), (0, 0));
        read_through(&*self.job.parts.log, &*self.job.parts.clock, ends, |record| {
            let partition = record.partition.unwrap_or(0);
            let place = |key: &[u8]| {
                let hashed = target.home.hashed_bytes(key);
                target.old_fits.update(|fits| fits.fitting(&hashed, partition, target.partitions));
                target.home.partition_of(key, target.partitions)
            };
            let began = self.job.parts.clock.elapsed();
            loop {
                match seeding.add(record, stream_times[partition as usize], place, &mut states) {
                    Err(Failure::Waiting)
                        if (self.job.parts.clock.elapsed() - began).as_secs() < 60 => {}
                    Ok(()) => break,
                    Err(failure) => {
                        return Err(Error::refused(format!(
                            "cannot import offset {} of `{}` partition {partition}: {failure}; check --format and --key-format, or convert the values with --plugin",
                            record.offset, import.from.topic
                        )));
                    }
                }
            }
            tick();
            held = (held.0 + 1, held.1 + record.bytes());
            if held.0 >= CHUNK_RECORDS_MAX || held.1 >= CHUNK_BYTES_MAX {
                held = (0, 0);
                flush(&mut states)?;
            }
            Ok(())
        })?;
        seeding
            .finish(target.node.is_self_timed, &mut states)
            .map_err(|failure| Error::refused(failure.to_string()))?;
        flush(&mut states)
    }

    fn write_seeds(&self, writer: &mut dyn Writer, topic: TopicId, states: &[State]) -> Result<()> {
        let (mut records, time) = (Records::default(), self.job.parts.clock.wall());
        for (state, partition) in states.iter().zip(0..) {
            for Change { key, value, .. } in state.changes() {
                records.push(Record {
                    topic,
                    partition: Some(partition),
                    time,
                    key: Some(key),
                    value,
                    ..Record::default()
                });
            }
        }
        if records.is_empty() {
            Ok(())
        } else {
            writer.send(&records).and_then(|()| writer.commit().map(drop))
        }
    }
}

/// The streams that lead to a step.
fn sources_of(pipeline: &Pipeline, step: usize) -> impl Iterator<Item = &Source> {
    let mut wanted = vec![Producer::Step(step)];
    for (index, step) in pipeline.steps.iter().enumerate().rev() {
        if wanted.contains(&Producer::Step(index)) {
            wanted.extend(step.inputs.iter().map(|input| input.producer));
        }
    }
    let sources = pipeline
        .sources
        .iter()
        .enumerate()
        .filter(move |(index, _)| wanted.contains(&Producer::Source(*index)));
    sources
        .map(|(_, source)| source)
        .filter(|source| source.gives.kind == wasmill_pipeline::EdgeKind::Stream)
}
