//! State that is scoped to a record's key.

use super::map::Map;
use crate::{Codec, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// As the host reads it: a zero byte is escaped, and two end the key.
fn scoped(key: &[u8], entry: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = key.split(|&byte| byte == 0).collect();
    [&parts.join(&[0, u8::MAX][..])[..], &[0, 0], entry].concat()
}

/// An ordered map for each key. Give it the record's own key: its entries then move with that key to other
/// partitions, and `wasmill query` and `wasmill erase` find them by it.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
/// SPENT.put(event.key()?, "books", &30)?;
/// # Ok(()) });
/// ```
pub struct KeyedMap<V>(Map<V>);

impl<V: Serialize + DeserializeOwned> KeyedMap<V> {
    /// The map with this name, of at most 251 bytes. It shares nothing with a [`Map`] of that name.
    ///
    /// ```
    /// # use wasmill_sdk::state::*;
    /// const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
    /// ```
    pub const fn new(name: &'static str) -> Self {
        KeyedMap(Map::scoped(name))
    }

    /// Writes its values with this codec, in place of JSON.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*};
    /// const SPENT: KeyedMap<u64> = KeyedMap::new("spent").with_codec(Codec::Compact);
    /// ```
    pub const fn with_codec(self, codec: Codec) -> Self {
        KeyedMap(self.0.with_codec(codec))
    }

    /// The key's value under `entry`, if there is one.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
    /// assert_eq!(SPENT.get("ada", "books")?, None);
    /// # Ok(()) });
    /// ```
    pub fn get(&self, key: impl AsRef<[u8]>, entry: impl AsRef<[u8]>) -> Result<Option<V>> {
        self.0.get(scoped(key.as_ref(), entry.as_ref()))
    }

    /// Sets the key's value under `entry`.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
    /// SPENT.put("ada", "books", &30)?;
    /// assert_eq!((SPENT.get("ada", "books")?, SPENT.get("adab", "ooks")?), (Some(30), None));
    /// # Ok(()) });
    /// ```
    pub fn put(&self, key: impl AsRef<[u8]>, entry: impl AsRef<[u8]>, value: &V) -> Result<()> {
        self.0.put(scoped(key.as_ref(), entry.as_ref()), value)
    }

    /// Removes the key's `entry`, if it is there.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
    /// SPENT.put("ada", "books", &30)?;
    /// SPENT.delete("ada", "books");
    /// assert_eq!(SPENT.get("ada", "books")?, None);
    /// # Ok(()) });
    /// ```
    pub fn delete(&self, key: impl AsRef<[u8]>, entry: impl AsRef<[u8]>) {
        self.0.delete(scoped(key.as_ref(), entry.as_ref()));
    }

    /// All of the key's entries, in byte order.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
    /// SPENT.put("ada", "books", &30)?;
    /// SPENT.put("ada\0", "tea", &4)?;
    /// assert_eq!(SPENT.scan("ada").collect::<Result<Vec<_>>>()?, [(b"books".into(), 30)]);
    /// # Ok(()) });
    /// ```
    pub fn scan(&self, key: impl AsRef<[u8]>) -> impl Iterator<Item = Result<(Vec<u8>, V)>> {
        let prefix = scoped(key.as_ref(), &[]);
        let length = prefix.len();
        self.0.scan(prefix).map(move |found| found.map(|(mut key, it)| (key.split_off(length), it)))
    }

    /// The map that holds it, to name in [`Migrations`](crate::Migrations).
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*};
    /// # const SPENT: KeyedMap<u64> = KeyedMap::new("spent");
    /// let migrations: Migrations = Migrations::new().up_in(1, SPENT.as_map(), |euros: u64| Ok(euros * 100));
    /// ```
    pub const fn as_map(&self) -> &Map<V> {
        &self.0
    }
}

/// One value for each key. As for a [`KeyedMap`], give it the record's own key.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// const LAST_SEEN: KeyedCell<i64> = KeyedCell::new("last-seen");
/// LAST_SEEN.set(event.key()?, &event.timestamp())?;
/// # Ok(()) });
/// ```
pub struct KeyedCell<V>(KeyedMap<V>);

impl<V: Serialize + DeserializeOwned> KeyedCell<V> {
    /// The cell with this name, which no keyed map may have too.
    ///
    /// ```
    /// # use wasmill_sdk::state::*;
    /// const LAST_SEEN: KeyedCell<i64> = KeyedCell::new("last-seen");
    /// ```
    pub const fn new(name: &'static str) -> Self {
        KeyedCell(KeyedMap::new(name))
    }

    /// The key's value, if it has been set.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const LAST_SEEN: KeyedCell<i64> = KeyedCell::new("last-seen");
    /// assert_eq!(LAST_SEEN.get("ada")?, None);
    /// # Ok(()) });
    /// ```
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<V>> {
        self.0.get(key, [])
    }

    /// Sets the key's value.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const LAST_SEEN: KeyedCell<i64> = KeyedCell::new("last-seen");
    /// LAST_SEEN.set("ada", &1000)?;
    /// assert_eq!(LAST_SEEN.get("ada")?, Some(1000));
    /// # Ok(()) });
    /// ```
    pub fn set(&self, key: impl AsRef<[u8]>, value: &V) -> Result<()> {
        self.0.put(key, [], value)
    }

    /// Removes the key's value.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// # const LAST_SEEN: KeyedCell<i64> = KeyedCell::new("last-seen");
    /// LAST_SEEN.set("ada", &1000)?;
    /// LAST_SEEN.clear("ada");
    /// assert_eq!(LAST_SEEN.get("ada")?, None);
    /// # Ok(()) });
    /// ```
    pub fn clear(&self, key: impl AsRef<[u8]>) {
        self.0.delete(key, []);
    }

    /// The map that holds it, to name in [`Migrations`](crate::Migrations).
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*};
    /// # const LAST_SEEN: KeyedCell<i64> = KeyedCell::new("last-seen");
    /// let migrations: Migrations = Migrations::new().up_in(1, LAST_SEEN.as_map(), |seconds: i64| Ok(seconds * 1000));
    /// ```
    pub const fn as_map(&self) -> &Map<V> {
        self.0.as_map()
    }
}
