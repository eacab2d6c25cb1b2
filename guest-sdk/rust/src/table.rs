//! The global tables in a step's `tables`.

use crate::bindings::types::Column;
use crate::column::decode;
use crate::{Result, host};
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// A global table, by the name of its source. It can be read while a record or a timer is handled.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// const LIMITS: Table<i64> = Table::new("limits");
/// let limit = LIMITS.get(event.key()?)?.unwrap_or(1000);
/// # Ok(()) });
/// ```
pub struct Table<V> {
    name: &'static str,
    values: PhantomData<fn() -> V>,
}

/// A key and its value.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// for row in Table::<i64>::new("limits").scan("") {
///     let TableRow { key, value } = row?;
/// }
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableRow<V> {
    /// As text.
    pub key: String,
    /// Read as [`Event::value`](crate::Event::value) is.
    pub value: V,
}

impl<V: DeserializeOwned> Table<V> {
    /// The table that the step lists under this name.
    ///
    /// ```
    /// # use wasmill_sdk::*;
    /// const LIMITS: Table<i64> = Table::new("limits");
    /// ```
    pub const fn new(name: &'static str) -> Self {
        Table { name, values: PhantomData }
    }

    /// The row with this key, if there is one.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// Harness::new().with_row("limits", "ada", json!(50));
    /// assert_eq!(Table::new("limits").get("ada")?, Some(50));
    /// # Ok(()) });
    /// ```
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<V>> {
        let row = host::tables::get(self.name, key.as_ref());
        row.get(0).map(|_| self.decode(key.as_ref(), &row, 0)).transpose()
    }

    /// The rows whose keys begin with `prefix`, in byte order. With `""` those are all.
    ///
    /// ```
    /// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
    /// Harness::new().with_row("limits", "de/ada", json!(50)).with_row("limits", "fr/bo", json!(9));
    /// let rows = Table::new("limits").scan("de/").collect::<Result<Vec<_>>>()?;
    /// assert_eq!(rows, [TableRow { key: "de/ada".into(), value: 50 }]);
    /// # Ok(()) });
    /// ```
    pub fn scan(&self, prefix: impl AsRef<[u8]>) -> impl Iterator<Item = Result<TableRow<V>>> {
        let pages = host::pages(prefix.as_ref(), |start, end, limit| {
            host::tables::scan(self.name, start, end, limit)
        });
        pages.flat_map(move |(keys, values)| {
            (0..keys.len()).map(move |row| {
                let key = keys.get(row).unwrap_or_default();
                let value = self.decode(key, &values, row)?;
                Ok(TableRow { key: String::from_utf8_lossy(key).into_owned(), value })
            })
        })
    }

    fn decode(&self, key: &[u8], values: &Column, row: usize) -> Result<V> {
        decode(values.kinds[row], values.get(row).unwrap_or_default()).map_err(|error| {
            let key = wasmill_json::excerpt(&String::from_utf8_lossy(key));
            format!("cannot read the row `{key}` of the table `{}`: {error}", self.name).into()
        })
    }
}
