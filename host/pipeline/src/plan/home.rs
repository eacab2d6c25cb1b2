//! In which partition a key's state is, and which inputs are there already.
//!
//! A store's **home** is the set of partitioners that all of its keys fit. An input stays in place
//! while its keys fit every one of them. Otherwise it is repartitioned by one of them, which is the
//! home from then on. Sets only ever narrow, so state never has to move while a job runs.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use wasmill_formats::{Datum, Format, Partitioners};

/// What a job has learnt of its keys. Sources and stores go by the names of their changelogs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Homes {
    /// What the keys of each have fitted. One that is not listed may fit any.
    pub sources: BTreeMap<String, Partitioners>,
    /// An empty set is state that no known partitioner has placed. Its inputs stay where they are.
    pub stores: BTreeMap<String, Partitioners>,
    /// The inputs that have had to move, each a store and a side. They go on moving, since their
    /// repartition topics may hold records.
    pub moved: BTreeSet<String>,
}

impl Homes {
    pub fn narrowed_by(&self, found: &Homes) -> Homes {
        let mut homes = self.clone();
        for (name, &fits) in found.sources.iter().filter(|(_, fits)| **fits != Partitioners::ALL) {
            let known = homes.sources.entry(name.clone()).or_insert(fits);
            *known = known.and(fits);
        }
        for (name, &fits) in &found.stores {
            let known = homes.stores.entry(name.clone()).or_insert(fits);
            *known = known.towards(fits);
        }
        homes.moved.extend(found.moved.iter().cloned());
        homes
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    pub fits: Partitioners,
    /// If keys are placed by other bytes than steps get: the format of those.
    pub hashed_as: Option<Format>,
}

impl Home {
    pub const ANY: Home = Home { fits: Partitioners::ALL, hashed_as: None };

    /// For a key as steps get it.
    #[inline]
    pub fn hashed_bytes(self, key: &[u8]) -> Cow<'_, [u8]> {
        let Some(transcoder) = self.hashed_as.and_then(Format::transcoder) else {
            return key.into();
        };
        let encoded = str::from_utf8(key).ok().map(|json| transcoder.encode_key(Datum::json(json)));
        encoded.and_then(Result::ok).map_or(key.into(), Into::into)
    }

    #[inline]
    pub fn partition_of(self, key: &[u8], partitions: u32) -> u32 {
        self.fits.preferred().partition_of(&self.hashed_bytes(key), partitions)
    }
}
