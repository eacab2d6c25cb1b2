//! What the host keeps for a plugin. Outside Wasm it is in this thread's memory, for tests.

#[cfg(target_arch = "wasm32")]
pub(crate) use crate::bindings::{state::*, timers::cancel, timers::set};
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use native::*;

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use crate::bindings::timers::Domain;
    use crate::bindings::types::Column;
    use crate::column::BYTES;
    use std::cell::RefCell;
    use std::collections::{BTreeMap, BTreeSet};

    type Keyed<T> = (T, Vec<u8>);

    thread_local! {
        static CELLS: RefCell<BTreeMap<Keyed<String>, Vec<u8>>> = RefCell::default();
        static TIMERS: RefCell<[BTreeSet<Keyed<i64>>; 2]> = RefCell::default();
    }

    pub fn reset() {
        CELLS.take();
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
        let (mut keys, mut values) = (Column::with_capacity(0), Column::with_capacity(0));
        CELLS.with_borrow(|cells| {
            let in_range = cells
                .range((cell.into(), start.into())..)
                .take_while(|((name, key), _)| name == cell && end.is_none_or(|end| **key < *end));
            for ((_, key), value) in in_range.take(limit as usize) {
                keys.push(BYTES, key);
                values.push(BYTES, value);
            }
        });
        (keys, values)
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
