//! What the host keeps for a plugin. Outside Wasm it is in this thread's memory, for tests.

#[cfg(target_arch = "wasm32")]
pub(crate) use crate::bindings::{state::*, tables, timers::cancel, timers::set};
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use native::*;

use crate::bindings::types::Column;

/// Keys and values, a page at a time, of all whose keys begin with `prefix`.
pub(crate) fn pages<S: Fn(&[u8], Option<&[u8]>, u32) -> (Column, Column)>(
    prefix: &[u8],
    scan: S,
) -> impl Iterator<Item = (Column, Column)> + use<S> {
    const PAGE_ROWS: u32 = 64;
    let mut start = prefix.to_vec();
    let end = start.iter().rposition(|&byte| byte != u8::MAX).map(|last| {
        let mut end = start[..=last].to_vec();
        end[last] += 1;
        end
    });
    std::iter::from_fn(move || {
        let (keys, values) = scan(&start, end.as_deref(), PAGE_ROWS);
        start = [keys.get(keys.len().checked_sub(1)?)?, &[0]].concat();
        Some((keys, values))
    })
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use crate::bindings::timers::Domain;
    use crate::bindings::types::Column;
    use crate::column::{BYTES, JSON, NULL};
    use std::cell::RefCell;
    use std::collections::{BTreeMap, BTreeSet};
    use std::thread::LocalKey;

    type Keyed<T> = (T, Vec<u8>);
    type Maps = RefCell<BTreeMap<Keyed<String>, Vec<u8>>>;

    thread_local! {
        static CELLS: Maps = RefCell::default();
        static TABLES: Maps = RefCell::default();
        static TIMERS: RefCell<[BTreeSet<Keyed<i64>>; 2]> = RefCell::default();
    }

    pub fn reset() {
        CELLS.take();
        TABLES.take();
        TIMERS.take();
    }

    pub fn get(cell: &str, key: &[u8]) -> Option<Vec<u8>> {
        CELLS.with_borrow(|cells| cells.get(&(cell.into(), key.into())).cloned())
    }

    pub fn put(cell: &str, key: &[u8], value: &[u8]) {
        CELLS.with_borrow_mut(|cells| cells.insert((cell.into(), key.into()), value.into()));
    }

    pub fn delete(cell: &str, key: &[u8]) {
        CELLS.with_borrow_mut(|cells| cells.remove(&(cell.into(), key.into())));
    }

    pub fn scan(cell: &str, start: &[u8], end: Option<&[u8]>, limit: u32) -> (Column, Column) {
        scan_in((&CELLS, BYTES), cell, start, end, limit)
    }

    fn scan_in(
        (all, kind): (&'static LocalKey<Maps>, u8),
        cell: &str,
        start: &[u8],
        end: Option<&[u8]>,
        limit: u32,
    ) -> (Column, Column) {
        let (mut keys, mut values) = (Column::with_capacity(0), Column::with_capacity(0));
        all.with_borrow(|cells| {
            let in_range = cells
                .range((cell.into(), start.into())..)
                .take_while(|((name, key), _)| name == cell && end.is_none_or(|end| **key < *end));
            for ((_, key), value) in in_range.take(limit as usize) {
                keys.push(BYTES, key);
                values.push(kind, value);
            }
        });
        (keys, values)
    }

    pub mod tables {
        use super::{Column, JSON, NULL, TABLES};

        pub fn put(table: &str, key: &str, json: String) {
            TABLES.with_borrow_mut(|all| all.insert((table.into(), key.into()), json.into()));
        }

        pub fn get(table: &str, key: &[u8]) -> Column {
            let mut row = Column::with_capacity(1);
            TABLES.with_borrow(|all| match all.get(&(table.into(), key.into())) {
                Some(json) => row.push(JSON, json),
                None => row.push(NULL, &[]),
            });
            row
        }

        pub fn scan(table: &str, start: &[u8], end: Option<&[u8]>, limit: u32) -> (Column, Column) {
            super::scan_in((&TABLES, JSON), table, start, end, limit)
        }
    }

    pub fn set(domain: Domain, at: i64, key: &[u8]) {
        TIMERS.with_borrow_mut(|timers| timers[domain as usize].insert((at, key.into())));
    }

    pub fn cancel(domain: Domain, at: i64, key: &[u8]) {
        TIMERS.with_borrow_mut(|timers| timers[domain as usize].remove(&(at, key.into())));
    }

    pub fn take_due(domain: Domain, now: i64) -> Option<(i64, Vec<u8>)> {
        TIMERS.with_borrow_mut(|timers| {
            let timers = &mut timers[domain as usize];
            timers.first().filter(|(at, _)| *at <= now)?;
            timers.pop_first()
        })
    }
}
