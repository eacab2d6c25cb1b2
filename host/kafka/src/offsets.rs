//! Questions to partitions' leaders: where their logs begin and end, and where an epoch or a damaged batch does.

use crate::context::Context;
use crate::ffi::{self, Fetched};
use crate::handle::ConsumerHandle;
use crate::policy::{DEADLINE, code_of, explain, failed_to, is_damage, is_leader_moving};
use crate::renewable::Renewable;
use crate::{Settings, partition_list};
use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use wasmill_runtime::log::{At, Offsets, Partition, Pending, Positions};
use wasmill_runtime::{Error, ErrorKind, Result};

const POLL_WAIT: Duration = Duration::from_millis(20);
const BEYOND_ANY_END: i64 = i64::MAX / 2;

pub(crate) struct Inspector {
    settings: Settings,
    /// It reads uncommitted, so that it sees the very end of a partition.
    pub client: Renewable<BaseConsumer<Context>>,
    committed: Renewable<BaseConsumer<Context>>,
    /// By partition: the offset at which a reader was last replaced for stalling, and when.
    pub stalls: Mutex<BTreeMap<Partition, (i64, Instant)>>,
}

impl Inspector {
    pub fn new(settings: &Settings) -> Inspector {
        let [client, committed] = ["read_uncommitted", "read_committed"].map(|isolation| {
            let settings = settings.clone();
            Renewable::new(move || settings.inspector(isolation))
        });
        Inspector { settings: settings.clone(), client, committed, stalls: Mutex::default() }
    }

    pub fn in_background<T: Send + 'static>(
        self: &Arc<Self>,
        question: impl FnOnce(&Inspector) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (inspector, (sender, pending)) = (self.clone(), mpsc::channel());
        let (thread, of_failure) =
            (std::thread::Builder::new().name("question".into()), sender.clone());
        if let Err(error) = thread.spawn(move || sender.send(question(&inspector))) {
            let _has_a_receiver = of_failure.send(Err(Error::retry(error.to_string())));
        }
        Pending::new(pending)
    }

    pub fn positions(&self, partitions: &[Partition], at: At) -> Result<Positions> {
        look_up(&self.client, partitions, at)
    }

    /// How far a reader of committed records can get.
    pub fn stable_ends(&self, partitions: &[Partition]) -> Result<Positions> {
        look_up(&self.committed, partitions, At::End)
    }

    fn probe<'a>(
        &self,
        partitions: impl Iterator<Item = &'a Partition>,
    ) -> Result<Fetched<ConsumerHandle>> {
        let probe = Fetched::new(self.settings.reader()?);
        // Else librdkafka may leave their leaders unknown until its next scan, a second away.
        for topic in partitions.map(|it| it.topic.as_str()).collect::<BTreeSet<_>>() {
            (probe.consumer.fetch_metadata(Some(topic), DEADLINE))
                .map_err(failed_to(&format!("look up topic `{topic}`")))?;
        }
        Ok(probe)
    }

    /// The offset after the damaged batch that begins at `batch`. Its header cannot be trusted to
    /// say, but the broker gives that batch for every offset in it.
    pub fn end_of_damage(&self, partition: &Partition, batch: i64) -> Result<i64> {
        let action = format!("read past offset {batch} of {partition}");
        let is_inside = |offset| {
            let (mut probe, began) = (self.probe([partition].into_iter())?, Instant::now());
            let list = || partition_list([(partition, Offset::Offset(offset))]);
            probe.consumer.assign(&list()?).map_err(failed_to(&action))?;
            while began.elapsed() < DEADLINE {
                let first = probe.next_batch(1, POLL_WAIT).next();
                match first.map(|message| (message.check(), message.offset())) {
                    Some((Err(code), at)) if is_damage(code) => return Ok(at == batch),
                    Some((Err(code), _)) => return Err(explain(&action, code, None)),
                    // A marker shows only in the position.
                    _ if ffi::positions(probe.consumer.client(), list()?)
                        .is_ok_and(|it| !it.is_empty()) =>
                    {
                        return Ok(false);
                    }
                    _ => {}
                }
            }
            Err(explain(&action, Code::OperationTimedOut, None))
        };
        let (mut inside, mut outside) =
            (batch, self.stable_ends(std::slice::from_ref(partition))?[partition].offset);
        while outside - inside > 1 {
            let middle = inside.midpoint(outside).min(inside + (inside - batch).max(1));
            *(if is_inside(middle)? { &mut inside } else { &mut outside }) = middle;
        }
        Ok(inside + 1)
    }

    /// librdkafka has no call for where an epoch has ended. But it asks for that when it seeks,
    /// and names the answer if the seek is past it.
    pub fn divergences(&self, known: &Positions) -> Result<Offsets> {
        let action = "check a partition's leader epochs";
        let mut probe = self.probe(known.keys())?;
        let list = partition_list(known.keys().map(|partition| (partition, Offset::End)))?;
        probe.consumer.assign(&list).map_err(failed_to(action))?;
        let (mut ends, began) = (Offsets::new(), Instant::now());
        while ends.len() < known.len() {
            if began.elapsed() > DEADLINE {
                return Err(explain(action, Code::OperationTimedOut, None));
            }
            // Again and again, since one that comes before the leader is known asks nothing.
            let open = || known.iter().filter(|(partition, _)| !ends.contains_key(partition));
            let mut list =
                partition_list(open().map(|(it, _)| (it, Offset::Offset(BEYOND_ANY_END))))?;
            ffi::set_epochs(&mut list, open().map(|(_, position)| position.epoch));
            let _not_yet = probe.consumer.seek_partitions(list, DEADLINE);
            for message in probe.next_batch(known.len(), POLL_WAIT) {
                let (Err(code), reason) = (message.check(), message.reason()) else { continue };
                let end = reason
                    .split_once("broker end offset is ")
                    .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
                ends.insert(
                    message.partition(),
                    end.ok_or_else(|| explain(action, code, Some(&reason)))?,
                );
            }
        }
        // A leader that has no record of the epoch says -1.
        ends.retain(|partition, end| {
            known.get(partition).is_some_and(|it| (0..it.offset).contains(end))
        });
        Ok(ends)
    }
}

fn look_up(
    client: &Renewable<BaseConsumer<Context>>,
    partitions: &[Partition],
    at: At,
) -> Result<Positions> {
    let Some(first) = partitions.first() else { return Ok(Positions::new()) };
    let wanted = match at {
        At::Start => Offset::Beginning,
        At::End => Offset::End,
        At::Time(time) => Offset::Offset(time),
    };
    let question = partition_list(partitions.iter().map(|partition| (partition, wanted)))?;
    let others = if partitions.len() > 1 { " and others" } else { "" };
    let leaderless = Cell::new(None);
    let answer = client.ask(&format!("look up offsets of {first}{others}"), |client| {
        leaderless.take();
        let answer = client.offsets_for_times(question.clone(), DEADLINE).and_then(|answer| {
            answer.elements().iter().try_for_each(|entry| entry.error()).map(|()| answer)
        });
        let answer = answer.map(|it| ffi::positions_in(&it)).map_err(code_of);
        // librdkafka takes it for final if its cache says that a partition has no leader.
        if answer.as_ref().is_err_and(|&code| is_leader_moving(code)) {
            for topic in partitions.iter().map(|it| it.topic.as_str()).collect::<BTreeSet<_>>() {
                let metadata = client.fetch_metadata(Some(topic), DEADLINE).map_err(code_of)?;
                let known = metadata.topics().iter().flat_map(|it| it.partitions());
                let mut offline = (known.filter(|it| it.leader() < 0))
                    .map(|it| Partition::new(topic, it.id() as u32));
                leaderless.set(leaderless.take().or(offline.find(|it| partitions.contains(it))));
            }
        }
        answer
    });
    let mut positions = answer.map_err(|error| match leaderless.take() {
        Some(partition) if error.kind == ErrorKind::Retry => {
            Error::retry(format!("{partition} has no leader"))
        }
        _ => error,
    })?;
    let unanswered: Vec<_> = partitions
        .iter()
        .filter(|&partition| !positions.contains_key(partition))
        .cloned()
        .collect();
    match (at, unanswered.first()) {
        (_, None) => {}
        (At::Time(_), _) => positions.extend(look_up(client, &unanswered, At::End)?),
        (_, Some(partition)) => return Err(Error::retry(format!("{partition} has no leader yet"))),
    }
    Ok(positions)
}
