//! Removes all that a store has of one record key.

use super::State;
use crate::cells::{CellKey, SCOPED};
use crate::descriptor::LEASES;
use crate::encoding::{self, push_framed, push_keyed};
use crate::queue::listed;
use crate::{CELLS, Committed, Descriptor, Owner, PACKS, Queue, Queued};
use crate::{StoreError, WriteError, segments};
use std::collections::BTreeSet;

const PAGE_ROWS: usize = 128;

/// What has been erased from one store partition.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Erased {
    pub entries: u64,
    /// The cells that are not scoped, so that only an entry with that very key could be found in them.
    pub unscoped_cells: BTreeSet<String>,
    /// Its segments have been dropped, so after the next commit it must be opened again.
    pub is_stale: bool,
}

type Visit<'a> = dyn FnMut(&mut State, &[u8], &[u8]) -> Result<(), WriteError> + 'a;

impl State {
    /// Hands over each committed entry that begins with this.
    fn each_stored(&mut self, prefix: &[u8], visit: &mut Visit) -> Result<(), WriteError> {
        let Some(below) = self.committed.clone() else { return Ok(()) };
        let (mut from, end) = (prefix.to_vec(), encoding::end_of(prefix));
        while let page @ [.., (last, _)] = &below.scan(&from, &end, PAGE_ROWS)?[..] {
            page.iter().try_for_each(|(key, value)| visit(self, key, value))?;
            from = encoding::after(last);
        }
        Ok(())
    }

    /// Deletes the entries that begin with `prefix` and that `is_wanted` picks, and returns how many. As for [`erase`](Self::erase).
    pub fn erase_where(
        &mut self,
        prefix: &[u8],
        is_wanted: &dyn Fn(&[u8], &[u8]) -> bool,
    ) -> Result<u64, WriteError> {
        let mut count = 0;
        self.each_stored(prefix, &mut |state, key, value| {
            if is_wanted(key, value) {
                count += 1;
                state.delete(key);
            }
            Ok(())
        })?;
        self.forget_undo();
        Ok(count)
    }

    /// The store below must have every commit, and there must be no change since. Rows and timers in queues
    /// are left to the caller, which knows whose they are.
    pub fn erase(&mut self, key: &[u8]) -> Result<Erased, WriteError> {
        let (mut erased, schema) = (Erased::default(), *self.schema());
        let Some(below) = self.committed.clone() else { return Ok(erased) };
        for descriptor in schema.descriptors() {
            for (prefix, is_whole) in owned_keys(&*below, descriptor, key, &mut erased)? {
                erased.entries += self.erase_keys(&prefix, is_whole)?;
                self.erase_keys(&[&[LEASES.space], &prefix[..]].concat(), is_whole)?;
            }
        }
        let is_own = |entry: &[u8]| schema.record_key(entry).is_some_and(|it| it == key);
        for queue in [Queue::Expiry, Queue::ExpiryLeft, Queue::ExpiryRight] {
            self.erase_expiries(queue, &is_own)?;
        }
        if schema.descriptor_of(&[PACKS.space]) == Some(PACKS) {
            self.erase_from_packs(key, &mut erased)?;
        }
        self.forget_undo();
        Ok(erased)
    }

    fn erase_keys(&mut self, prefix: &[u8], is_whole: bool) -> Result<u64, WriteError> {
        if !is_whole {
            return self.erase_where(prefix, &|_, _| true);
        }
        let is_there = self.get(prefix)?.is_some();
        if is_there {
            self.delete(prefix);
        }
        Ok(is_there.into())
    }

    /// They name the key, and would delete what it stores anew.
    fn erase_expiries(
        &mut self,
        queue: Queue,
        is_own: &dyn Fn(&[u8]) -> bool,
    ) -> Result<(), WriteError> {
        self.each_stored(&queue.prefix(), &mut |state, key, value| {
            let page = Queued::of(key).ok_or(StoreError::Unreadable)?;
            let all = std::iter::once(Ok((page.due, page.order)))
                .chain(listed(encoding::payload(value)?));
            let mut all = all.collect::<Result<Vec<_>, _>>()?;
            if all.extract_if(.., |it| is_own(it.1)).count() == 0 {
                return Ok(());
            }
            state.delete(key);
            let Some((&(due, first), others)) = all.split_first() else { return Ok(()) };
            let mut rest = Vec::new();
            for (due, target) in others {
                rest.extend(due.to_le_bytes());
                push_framed(&mut rest, target);
            }
            state.queue_page(queue, due, first, &rest)
        })
    }

    fn erase_from_packs(&mut self, key: &[u8], erased: &mut Erased) -> Result<(), WriteError> {
        let mut own = Vec::new();
        push_keyed(&mut own, key, None);
        self.each_stored(&[PACKS.space], &mut |state, pack, value| {
            let (start, rows) = segments::open_pack(value)?;
            let kept: Vec<_> = rows.iter().filter(|it| !it.key.starts_with(&own)).collect();
            if kept.len() == rows.len() {
                return Ok(());
            }
            (erased.entries, erased.is_stale) =
                (erased.entries + (rows.len() - kept.len()) as u64, true);
            if kept.is_empty() {
                state.delete(pack);
                return Ok(());
            }
            state.put(
                pack,
                &Vec::from_iter(std::iter::once(start.bytes).chain(kept.iter().map(|it| it.bytes))),
            )
        })?;
        // A spill would write the rows again.
        if erased.is_stale {
            self.segments = Default::default();
        }
        Ok(())
    }
}

/// Of one descriptor's entries: each start that the record key's have, and whether that is a whole key.
fn owned_keys(
    below: &dyn Committed,
    descriptor: Descriptor,
    key: &[u8],
    erased: &mut Erased,
) -> Result<Vec<(Vec<u8>, bool)>, StoreError> {
    let (mut found, mut from, end) =
        (Vec::new(), vec![descriptor.space, 0], [descriptor.space + 1]);
    match descriptor.owner {
        Owner::Nobody => return Ok(found),
        Owner::BareKey => return Ok(vec![([&[descriptor.space], key].concat(), true)]),
        Owner::Keyed | Owner::Unknown => {}
    }
    // From one side, or one cell, to the next.
    while let Some((first, _)) = below.scan(&from, &end, 1)?.pop() {
        let cell = CellKey::of(&first).filter(|_| descriptor == CELLS);
        let mut prefix = first[..cell.map_or(2, |it| first.len() - it.key.len())].to_vec();
        from = encoding::end_of(&prefix);
        let unscoped = cell.filter(|cell| !cell.name.starts_with(SCOPED));
        erased.unscoped_cells.extend(unscoped.map(|cell| cell.name.to_owned()));
        match unscoped {
            Some(_) => prefix.extend(key),
            None => push_keyed(&mut prefix, key, None),
        }
        found.push((prefix, unscoped.is_some()));
    }
    Ok(found)
}
