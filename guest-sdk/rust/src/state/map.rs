//! State of the whole partition.

use crate::{Codec, Result, codec, host};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::marker::PhantomData;

/// A named, ordered map from byte strings to values.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// const SEEN: Map<i64> = Map::new("seen");
/// let before = SEEN.get(event.key()?)?;
/// SEEN.put(event.key()?, &event.timestamp())?;
/// # Ok(()) });
/// ```
pub struct Map<V> {
    name: &'static str,
    is_scoped: bool,
    codec: Codec,
    values: PhantomData<fn() -> V>,
}

impl<V> Map<V> {
    /// Its name at the host.
    pub(crate) fn cell(&self) -> Cow<'static, str> {
        if self.is_scoped { ["key:", self.name].concat().into() } else { self.name.into() }
    }
}

impl<V: Serialize + DeserializeOwned> Map<V> {
    /// The map with this name, of at most 255 bytes. The name is part of the stored state.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// const SEEN: Map<i64> = Map::new("seen");
    /// # Ok(()) });
    /// ```
    pub const fn new(name: &'static str) -> Self {
        Map { name, is_scoped: false, codec: Codec::Json, values: PhantomData }
    }

    pub(super) const fn scoped(name: &'static str) -> Self {
        Map { is_scoped: true, ..Map::new(name) }
    }

    /// Writes its values with this codec, in place of JSON.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// const SEEN: Map<i64> = Map::new("seen").with_codec(Codec::Compact);
    /// SEEN.put("ada", &1)?;
    /// assert_eq!((SEEN.get("ada")?, SEEN.get_bytes("ada")), (Some(1), Some(vec![0xff, 2])));
    /// # Ok(()) });
    /// ```
    pub const fn with_codec(self, codec: Codec) -> Self {
        Map { codec, ..self }
    }

    /// The value under `key` as it is stored, for a format of your own.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SEEN: Map<i64> = Map::new("seen");
    /// SEEN.put("ada", &1)?;
    /// assert_eq!(SEEN.get_bytes("ada"), Some(b"1".into()));
    /// # Ok(()) });
    /// ```
    pub fn get_bytes(&self, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        host::get(&self.cell(), key.as_ref())
    }

    /// Stores these very bytes. Only [`get_bytes`](Self::get_bytes) can read them.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// const SKETCHES: Map<()> = Map::new("sketches");
    /// SKETCHES.put_bytes("ada", &[0; 64]);
    /// # Ok(()) });
    /// ```
    pub fn put_bytes(&self, key: impl AsRef<[u8]>, value: &[u8]) {
        host::put(&self.cell(), key.as_ref(), value);
    }

    /// The value under `key`, if there is one.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SEEN: Map<i64> = Map::new("seen");
    /// assert_eq!(SEEN.get("ada")?, None);
    /// # Ok(()) });
    /// ```
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<V>> {
        self.get_bytes(key).map(|stored| self.decode(&stored)).transpose()
    }

    /// Sets the value under `key`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SEEN: Map<i64> = Map::new("seen");
    /// SEEN.put("ada", &1000)?;
    /// assert_eq!(SEEN.get("ada")?, Some(1000));
    /// # Ok(()) });
    /// ```
    pub fn put(&self, key: impl AsRef<[u8]>, value: &V) -> Result<()> {
        let mut stored = Vec::new();
        self.codec.encode(value, &mut stored)?;
        self.put_bytes(key, &stored);
        Ok(())
    }

    /// Removes `key`, if it is there.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SEEN: Map<i64> = Map::new("seen");
    /// SEEN.put("ada", &1000)?;
    /// SEEN.delete("ada");
    /// assert_eq!(SEEN.get("ada")?, None);
    /// # Ok(()) });
    /// ```
    pub fn delete(&self, key: impl AsRef<[u8]>) {
        host::delete(&self.cell(), key.as_ref());
    }

    /// The entries whose keys begin with `prefix`, in byte order.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SEEN: Map<i64> = Map::new("seen");
    /// SEEN.put("ada/1", &1)?;
    /// SEEN.put("bo/1", &2)?;
    /// assert_eq!(SEEN.scan("ada/").collect::<Result<Vec<_>>>()?, [(b"ada/1".into(), 1)]);
    /// # Ok(()) });
    /// ```
    pub fn scan(&self, prefix: impl AsRef<[u8]>) -> impl Iterator<Item = Result<(Vec<u8>, V)>> {
        let pages = host::pages(prefix.as_ref(), |start, end, limit| {
            host::scan(&self.cell(), start, end, limit)
        });
        pages.flat_map(move |(keys, values)| {
            (0..keys.len()).map(move |row| {
                let value = self.decode(values.get(row).unwrap_or_default())?;
                Ok((keys.get(row).unwrap_or_default().to_vec(), value))
            })
        })
    }

    fn decode(&self, stored: &[u8]) -> Result<V> {
        codec::decode(stored)
            .map_err(|error| format!("cannot read a value in `{}`: {error}", self.name).into())
    }
}

/// One named value for the whole partition.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// const PAYMENTS: Cell<u64> = Cell::new("payments");
/// PAYMENTS.set(&(PAYMENTS.get()?.unwrap_or(0) + 1))?;
/// # Ok(()) });
/// ```
pub struct Cell<V>(Map<V>);

impl<V: Serialize + DeserializeOwned> Cell<V> {
    /// The cell with this name, which no map may have too.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// const PAYMENTS: Cell<u64> = Cell::new("payments");
    /// # Ok(()) });
    /// ```
    pub const fn new(name: &'static str) -> Self {
        Cell(Map::new(name))
    }

    /// The value, if it has been set.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const PAYMENTS: Cell<u64> = Cell::new("payments");
    /// assert_eq!(PAYMENTS.get()?, None);
    /// # Ok(()) });
    /// ```
    pub fn get(&self) -> Result<Option<V>> {
        self.0.get([])
    }

    /// Sets the value.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const PAYMENTS: Cell<u64> = Cell::new("payments");
    /// PAYMENTS.set(&3)?;
    /// assert_eq!(PAYMENTS.get()?, Some(3));
    /// # Ok(()) });
    /// ```
    pub fn set(&self, value: &V) -> Result<()> {
        self.0.put([], value)
    }

    /// Removes the value.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const PAYMENTS: Cell<u64> = Cell::new("payments");
    /// PAYMENTS.clear();
    /// # Ok(()) });
    /// ```
    pub fn clear(&self) {
        self.0.delete([]);
    }

    /// The map that holds it, to name in [`Migrations`](crate::Migrations).
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const PAYMENTS: Cell<u64> = Cell::new("payments");
    /// let migrations: Migrations = Migrations::new().up_in(1, PAYMENTS.as_map(), |[count]: [u64; 1]| Ok(count));
    /// # Ok(()) });
    /// ```
    pub const fn as_map(&self) -> &Map<V> {
        &self.0
    }
}
