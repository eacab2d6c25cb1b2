//! Keeps a reader before a batch that fails its checksum, and has it try again now and then: another
//! replica may have become the leader.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use wasmill_runtime::log::Partition;

const RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Damage {
    spots: BTreeMap<Partition, Spot>,
    /// Those that are held and that librdkafka is still fetching, each with its batch's first offset.
    new: Vec<(Partition, i64)>,
}

/// It is forgotten once a record of its partition comes.
struct Spot {
    /// Where reading goes on.
    offset: i64,
    /// Nothing once its loss has been accepted.
    cause: Option<String>,
    /// While the partition is held.
    retry_at: Option<Instant>,
}

impl Damage {
    /// What librdkafka says of the partition after this is of no use: it goes on reading inside the batch.
    pub fn note(&mut self, partition: Partition, batch: i64, start: i64, reason: &str) {
        let cause =
            format!("the batch of records at offset {batch} of {partition} is damaged: {reason}");
        let (offset, retry_at) = (batch.max(start), Some(Instant::now() + RETRY_DELAY));
        self.new.push((partition.clone(), batch));
        self.spots.insert(partition, Spot { offset, cause: Some(cause), retry_at });
    }

    /// Has reading go on at once from where the batch ends.
    pub fn pass(&mut self, partition: Partition, end: i64) {
        let passed = Spot { offset: end, cause: None, retry_at: Some(Instant::now()) };
        if let Some(cause) = self.spots.insert(partition, passed).and_then(|spot| spot.cause) {
            tracing::warn!("{cause}; going on without them, from offset {end}");
        }
    }

    pub fn holds(&self, partition: &Partition) -> bool {
        self.spots.get(partition).is_some_and(|spot| spot.retry_at.is_some())
    }

    /// Whether a record that has come may be handed over.
    pub fn admit(&mut self, partition: &Partition) -> bool {
        let is_admitted = !self.holds(partition);
        if is_admitted {
            self.forget(partition);
        }
        is_admitted
    }

    pub fn forget(&mut self, partition: &Partition) {
        self.spots.remove(partition);
    }

    /// The partitions to stop fetching.
    pub fn take_new(&mut self) -> Vec<(Partition, i64)> {
        std::mem::take(&mut self.new)
    }

    /// The partitions to fetch again, and from where.
    pub fn take_due(&mut self) -> Vec<(Partition, i64)> {
        let due = |(partition, spot): (&Partition, &mut Spot)| {
            spot.retry_at
                .take_if(|at| *at <= Instant::now())
                .map(|_| (partition.clone(), spot.offset))
        };
        self.spots.iter_mut().filter_map(due).collect()
    }

    pub fn offsets(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.spots.iter().map(|(partition, spot)| (partition, spot.offset))
    }

    pub fn causes(&self) -> BTreeMap<Partition, String> {
        let remedy = "If another replica is whole, make that the leader, and reading goes on; \
            to go on without those records, run once with --accept-loss";
        let cause = |(partition, spot): (&Partition, &Spot)| {
            Some((partition.clone(), format!("{}. {remedy}", spot.cause.as_ref()?)))
        };
        self.spots.iter().filter_map(cause).collect()
    }
}
