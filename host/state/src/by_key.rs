//! A store's entries, taken apart so that each belongs to one record key. Packs and the pages of an expiry
//! queue mix many keys, which stops any of those from going to another partition.

use crate::descriptor::QUEUES;
use crate::encoding::{self, FORMAT, PACKED, header};
use crate::queue::listed;
use crate::segments::open_pack;
use crate::{PACKS, Queue, Queued, Schema, Segmenting, Shape, StoreError};
use std::collections::BTreeMap;

/// One store's.
pub struct Splitter {
    pub schema: Schema,
    pub segmenting: Option<Segmenting>,
}

/// An entry's key and value, and the partition that it goes to.
pub type Placed<'a> = dyn FnMut(u32, &[u8], &[u8]) + 'a;

impl Splitter {
    /// Hands over what an entry becomes, each part with the partition that `place` gives for its record key.
    /// `renumber` makes a pack's number unique among all partitions. Returns false if the entry is no record key's,
    /// as far as its descriptor can tell.
    pub fn split(
        &self,
        (key, value): (&[u8], &[u8]),
        place: &dyn Fn(&[u8]) -> u32,
        renumber: &dyn Fn(i64) -> i64,
        out: &mut Placed,
    ) -> Result<bool, StoreError> {
        if self.is_pack(key) {
            return self.split_pack(key, value, place, renumber, out).map(|()| true);
        }
        if key.first() == Some(&QUEUES.space) {
            return match Queued::of(key) {
                Some(page) if page.is_expiry() => {
                    self.split_page(page, value, place, out).map(|()| true)
                }
                // Each window is in the store beside its packs, so those and their counter can go.
                queued => Ok(queued.is_none_or(|it| it.queue == Queue::WindowPacks)),
            };
        }
        let Some(partition) = self.schema.record_key(key).map(|it| place(&it)) else {
            return Ok(false);
        };
        match self.expiry_by_pack(key, value) {
            Some(due) => {
                out(partition, key, &[&[FORMAT], &value[1..]].concat());
                out(partition, &Queue::Expiry.key(due, key), &header(0));
            }
            None => out(partition, key, value),
        }
        Ok(true)
    }

    fn is_pack(&self, key: &[u8]) -> bool {
        self.schema.descriptor_of(key) == Some(PACKS)
    }

    /// Such a window must get no record of its own, which no tombstone would ever follow.
    pub fn is_only_in_packs(&self, key: &[u8], value: &[u8]) -> bool {
        self.expiry_by_pack(key, value).is_some()
    }

    /// For a window that has only been logged in packs.
    fn expiry_by_pack(&self, key: &[u8], value: &[u8]) -> Option<i64> {
        let is_packed = self.schema.shape_of(key) == Shape::Timed && *value.first()? > PACKED;
        let segmenting = self.segmenting.filter(|_| is_packed)?;
        segmenting.end_of(key)?.checked_add(segmenting.lasts)
    }

    fn split_page(
        &self,
        Queued { queue, due, order }: Queued,
        value: &[u8],
        place: &dyn Fn(&[u8]) -> u32,
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        for listing in std::iter::once(Ok((due, order))).chain(listed(encoding::payload(value)?)) {
            let (due, target) = listing?;
            // A pack's parts get expiries of their own.
            if !self.is_pack(target) {
                let owner = self.schema.record_key(target).ok_or(StoreError::Unreadable)?;
                out(place(&owner), &queue.key(due, target), &header(0));
            }
        }
        Ok(())
    }

    fn split_pack(
        &self,
        key: &[u8],
        value: &[u8],
        place: &dyn Fn(&[u8]) -> u32,
        renumber: &dyn Fn(i64) -> i64,
        out: &mut Placed,
    ) -> Result<(), StoreError> {
        let ([due, number], (start, rows)) = (encoding::last_numbers(key)?, open_pack(value)?);
        let mut parts = BTreeMap::<u32, Vec<u8>>::new();
        for row in rows {
            let owner = self.schema.record_key(&[&[start.header.space, 0], row.key].concat());
            let part = parts.entry(place(&owner.ok_or(StoreError::Unreadable)?));
            part.or_insert_with(|| start.bytes.to_vec()).extend(row.bytes);
        }
        let key = encoding::with_number(&key[..key.len() - size_of::<i64>()], renumber(number));
        for (partition, part) in parts {
            out(partition, &key, &part);
            out(partition, &start.header.queue.key(due, &key), &header(0));
        }
        Ok(())
    }
}
