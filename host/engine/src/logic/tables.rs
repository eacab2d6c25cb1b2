//! The global tables that a plugin reads. One call sees each of them as it was at one moment.

use crate::global_rows::{checked, row_key};
use crate::saved::Saved;
use crate::stored::ROWS;
use crate::{Column, Committed, Failure, Row, StoreError, stored};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use wasmill_formats::{Datum, excerpt};
use wasmill_state::{MemoryStore, Store, WriteBatch};

const SCAN_ROWS_MAX: usize = 64;
/// Few, since each may have megabytes.
const SCAN_PAGE_ROWS: usize = 16;
const SCAN_BYTES_TARGET: usize = 1 << 20;
const RECORDED_ROWS_MAX: usize = 10_000;
const RECORDED_BYTES_MAX: usize = 4 << 20;

/// The default has none, and costs nothing.
#[derive(Clone, Default)]
pub struct Tables(Option<Arc<[Table]>>);

struct Table {
    name: Arc<str>,
    copy: Arc<dyn Committed>,
    snapshot: OnceLock<Arc<dyn Committed>>,
    /// While a call is being recorded.
    reads: Option<Mutex<Reads>>,
}

#[derive(Default)]
struct Reads {
    rows: BTreeMap<Vec<u8>, Saved>,
    bytes: usize,
}

/// A row that a failed call has read, as an incident has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct TableEntry {
    table: String,
    key: Saved,
    value: Saved,
}

impl Tables {
    pub fn new<'a>(copies: impl IntoIterator<Item = (&'a str, Arc<dyn Committed>)>) -> Tables {
        let table = |(name, copy): (&str, _)| Table::new(name.into(), copy, false);
        Tables(
            Some(copies.into_iter().map(table).collect::<Arc<[_]>>()).filter(|it| !it.is_empty()),
        )
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn all(&self) -> &[Table] {
        self.0.as_deref().unwrap_or_default()
    }

    /// For one call.
    pub(super) fn view(&self, records: bool) -> Tables {
        let view = |it: &Table| Table::new(it.name.clone(), it.copy.clone(), records);
        Tables(self.0.as_ref().map(|all| all.iter().map(view).collect()))
    }

    /// As the call has seen them, for any later one.
    pub(super) fn frozen(&self) -> Result<Tables, StoreError> {
        let frozen = self.all().iter().map(|it| Ok((&*it.name, it.rows()?.clone())));
        frozen.collect::<Result<Vec<_>, _>>().map(Tables::new)
    }

    pub(super) fn recorded(&self) -> Vec<TableEntry> {
        let mut entries = Vec::new();
        for Table { name, reads, .. } in self.all() {
            let reads = reads.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
            entries.extend(reads.iter().flat_map(|it| &it.rows).map(|(key, value)| TableEntry {
                table: name.to_string(),
                key: Datum::raw(key).into(),
                value: value.clone(),
            }));
        }
        entries
    }

    /// With just the rows of an incident.
    pub(super) fn of_entries(
        names: &[String],
        entries: &[TableEntry],
    ) -> Result<Tables, StoreError> {
        let mut copies = Vec::new();
        for name in names {
            let (copy, mut batch) = (MemoryStore::default(), WriteBatch::default());
            for TableEntry { key, value, .. } in entries.iter().filter(|it| it.table == *name) {
                let row =
                    Row { key: Some(key.datum()), value: Some(value.datum()), ..Row::default() };
                let entry = [&stored::header(0)[..], &stored::pack_row(row)].concat();
                batch.set(&[&row_key(key.datum().bytes)], Some(&entry));
            }
            copy.write(&batch)?;
            copies.push((&**name, Arc::new(copy) as _));
        }
        Ok(Tables::new(copies))
    }

    fn named(&self, name: &str) -> Result<&Table, Failure> {
        self.all().iter().find(|it| *it.name == *name).ok_or_else(|| {
            format!(
                "the plugin read the table `{}`; list that in the step's `tables`, and read it only while it handles a record or a timer",
                excerpt(name)
            )
            .into()
        })
    }

    /// One row, which is null if the table has none with this key.
    pub fn get(&self, table: &str, key: &[u8]) -> Result<Column, Failure> {
        let table = self.named(table)?;
        let entry = table.rows()?.get(&row_key(key))?;
        let value = entry.as_ref().map(|entry| table.read(key, entry)).transpose()?;
        Ok([value.flatten()].into_iter().collect())
    }

    /// Keys and values, at most `limit` of them.
    pub fn scan(
        &self,
        table: &str,
        start: &[u8],
        end: Option<&[u8]>,
        limit: u32,
    ) -> Result<(Column, Column), Failure> {
        let (table, limit) = (self.named(table)?, SCAN_ROWS_MAX.min(limit as usize));
        let (mut from, end) = (row_key(start), end.map_or(vec![ROWS.space, 2], row_key));
        let (mut keys, mut values) = (Column::default(), Column::default());
        while keys.len() < limit && from < end && values.parts().0.len() < SCAN_BYTES_TARGET {
            let rows = SCAN_PAGE_ROWS.min(limit - keys.len());
            let page = table.rows()?.scan(&from, &end, rows)?;
            for (stored_key, entry) in &page {
                let key = ROWS.record_key(stored_key).ok_or(StoreError::Unreadable)?;
                values.push(table.read(&key, entry)?);
                keys.push(Some(Datum::raw(&key)));
            }
            let Some((last, _)) = page.get(rows - 1) else { break };
            from = stored::after(last);
        }
        Ok((keys, values))
    }
}

impl Table {
    fn new(name: Arc<str>, copy: Arc<dyn Committed>, records: bool) -> Table {
        Table { name, copy, snapshot: OnceLock::new(), reads: records.then(Mutex::default) }
    }

    fn rows(&self) -> Result<&Arc<dyn Committed>, StoreError> {
        if let Some(snapshot) = self.snapshot.get() {
            return Ok(snapshot);
        }
        let snapshot = self.copy.clone().snapshot()?;
        Ok(self.snapshot.get_or_init(|| snapshot))
    }

    fn read<'a>(&self, key: &'a [u8], entry: &'a [u8]) -> Result<Option<Datum<'a>>, Failure> {
        let value = stored::unpack_row(key, checked(key, entry)?)?.value;
        if let Some((reads, value)) = self.reads.as_ref().zip(value) {
            let mut reads = reads.lock().unwrap_or_else(PoisonError::into_inner);
            let has_room = reads.rows.len() < RECORDED_ROWS_MAX && reads.bytes < RECORDED_BYTES_MAX;
            if has_room && reads.rows.insert(key.to_vec(), value.into()).is_none() {
                reads.bytes += key.len() + value.bytes.len();
            }
        }
        Ok(value)
    }
}
