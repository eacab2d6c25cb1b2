//! How Kafka's clients choose a key's partition.

use crate::key::partition_of;
use serde::{Deserialize, Serialize};

/// In order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Partitioner {
    /// Java's clients, and Wasmill's sinks.
    Murmur2,
    /// librdkafka and the clients built on it.
    Crc32,
    /// Sarama and kafka-go.
    Fnv1a,
}

impl Partitioner {
    #[inline]
    pub fn partition_of(self, key: &[u8], partitions: u32) -> u32 {
        match self {
            Partitioner::Murmur2 => partition_of(key, partitions),
            Partitioner::Crc32 => {
                let mut crc = flate2::Crc::new();
                crc.update(key);
                crc.sum() % partitions.max(1)
            }
            Partitioner::Fnv1a => {
                let mix =
                    |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
                (key.iter().fold(0x811c_9dc5, mix) as i32).unsigned_abs() % partitions.max(1)
            }
        }
    }
}

/// The partitioners that would have put some keys where they are. A few keys may fit several.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Partitioner>", into = "Vec<Partitioner>")]
pub struct Partitioners(u8);

impl Partitioners {
    pub const ALL: Partitioners = Partitioners(0b111);
    pub const NONE: Partitioners = Partitioners(0);

    pub fn only(partitioner: Partitioner) -> Partitioners {
        Partitioners(1 << partitioner as u8)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Partitioner> {
        let all = [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a];
        all.into_iter().filter(move |&one| self.includes(Partitioners::only(one)))
    }

    pub fn is_empty(self) -> bool {
        self == Partitioners::NONE
    }

    pub fn includes(self, other: Partitioners) -> bool {
        self.and(other) == other
    }

    pub fn and(self, other: Partitioners) -> Partitioners {
        Partitioners(self.0 & other.0)
    }

    /// Those that it shares with `other`, or all of its own if it shares none.
    pub fn towards(self, other: Partitioners) -> Partitioners {
        Some(self.and(other)).filter(|shared| !shared.is_empty()).unwrap_or(self)
    }

    #[inline]
    pub fn preferred(self) -> Partitioner {
        self.iter().next().unwrap_or(Partitioner::Murmur2)
    }

    /// Those of them that put this key in this partition.
    #[inline]
    pub fn fitting(self, key: &[u8], partition: u32, partitions: u32) -> Partitioners {
        self.iter().filter(|one| one.partition_of(key, partitions) == partition).collect()
    }
}

impl FromIterator<Partitioner> for Partitioners {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Partitioner>>(all: I) -> Partitioners {
        Partitioners(all.into_iter().fold(0, |mask, one| mask | Partitioners::only(one).0))
    }
}

impl From<Vec<Partitioner>> for Partitioners {
    fn from(all: Vec<Partitioner>) -> Partitioners {
        all.into_iter().collect()
    }
}

impl From<Partitioners> for Vec<Partitioner> {
    fn from(set: Partitioners) -> Vec<Partitioner> {
        set.iter().collect()
    }
}
