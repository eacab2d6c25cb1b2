//! State for a [`Process`](crate::Process) or a [`Join`](crate::Join), and for an aggregate's
//! [`fold`](crate::Aggregate::fold) and [`subtract`](crate::Aggregate::subtract).
//!
//! It is private to the step and the partition, so begin its keys with the record's key.
//! Writes commit with the step's output, and are undone if the record fails.

use crate::Result;
use crate::bindings::state;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// A named, ordered map from byte strings to values, which are stored as JSON.
///
/// ```no_run
/// # use wasmill_sdk::{Event, Result, state::Map};
/// const LAST_SEEN: Map<i64> = Map::new("last-seen");
///
/// # fn fold(event: Event) -> Result<()> {
/// let before = LAST_SEEN.get(event.key()?)?;
/// LAST_SEEN.put(event.key()?, &event.timestamp())?;
/// # Ok(()) }
/// ```
pub struct Map<V> {
    pub(crate) name: &'static str,
    values: PhantomData<fn() -> V>,
}

impl<V: Serialize + DeserializeOwned> Map<V> {
    /// The map with this name, of at most 255 bytes. The name is part of the stored state.
    pub const fn new(name: &'static str) -> Self {
        Map { name, values: PhantomData }
    }

    /// The value under `key`, if there is one.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<V>> {
        let stored = state::get(self.name, key.as_ref());
        stored.map(|json| self.decode(&json)).transpose()
    }

    /// Sets the value under `key`.
    pub fn put(&self, key: impl AsRef<[u8]>, value: &V) -> Result<()> {
        state::put(self.name, key.as_ref(), &serde_json::to_vec(value)?);
        Ok(())
    }

    /// Removes `key`, if it is there.
    pub fn delete(&self, key: impl AsRef<[u8]>) {
        state::delete(self.name, key.as_ref());
    }

    /// The entries whose keys begin with `prefix`, in byte order.
    pub fn scan(&self, prefix: impl AsRef<[u8]>) -> impl Iterator<Item = Result<(Vec<u8>, V)>> {
        const PAGE_ROWS: u32 = 64;
        let mut start = prefix.as_ref().to_vec();
        let end = start.iter().rposition(|&byte| byte != u8::MAX).map(|last| {
            let mut end = start[..=last].to_vec();
            end[last] += 1;
            end
        });
        let pages = std::iter::from_fn(move || {
            let (keys, values) = state::scan(self.name, &start, end.as_deref(), PAGE_ROWS);
            start = [keys.get(keys.len().checked_sub(1)?)?, &[0]].concat();
            Some((0..keys.len()).map(move |row| {
                let value = self.decode(values.get(row).unwrap_or_default())?;
                Ok((keys.get(row).unwrap_or_default().to_vec(), value))
            }))
        });
        pages.flatten()
    }

    fn decode(&self, json: &[u8]) -> Result<V> {
        serde_json::from_slice(json)
            .map_err(|error| format!("cannot read a value in `{}`: {error}", self.name).into())
    }
}
