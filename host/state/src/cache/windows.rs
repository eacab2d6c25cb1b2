//! Windows by segment: their changes are logged as [packs](crate::window_pack), and a segment expires
//! whole. Only a window that is large or keeps changing has records of its own, and a place in the expiry queue.

use super::expiry::ScheduledExpiry;
use super::table::{Logged, Presence};
use super::{Id, State};
use crate::descriptor::QUEUES;
use crate::encoding;
use crate::window_pack::{self, Label, PART_BYTES_MAX, Packer};
use crate::{Queue, Shape, StoreError, WriteError};
use std::collections::BTreeMap;

const PACK_BYTES_MAX: usize = 32 << 10;
/// What a window may take in a pack beside its key and its value.
const WINDOW_BYTES: usize = 32;
/// After all queues. Value: the next pack's serial number (i64). It is there while any pack is.
const NEXT_SERIAL: [u8; 2] = [QUEUES.space, u8::MAX];

/// How a store's timed entries, which are windows, are divided by their ends.
#[derive(Debug, Clone, Copy)]
pub struct Segmenting {
    /// Of a segment. It must be the same for the store's whole life.
    pub span: i64,
    /// How long a window is needed after its end.
    pub lasts: i64,
}

impl Segmenting {
    /// The end of the segment that the window with this key is in.
    #[inline]
    pub(crate) fn end_of(self, key: &[u8]) -> Option<i64> {
        let [end, _] = encoding::last_numbers(key).ok()?;
        end.checked_add((self.span - end % self.span) % self.span)
    }
}

/// A change that needs no record of its own, since a pack or its tombstone stands for it.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub id: Id,
    pub is_new: bool,
}

impl State {
    /// Its timed entries then expire with their segments, in [`Queue::Expiry`].
    pub fn set_segmenting(&mut self, segmenting: Option<Segmenting>) {
        self.segmenting = segmenting;
    }

    /// The end of the window's segment.
    #[inline]
    pub(super) fn segment_of(&self, key: &[u8]) -> Option<i64> {
        self.segmenting.filter(|_| self.schema().shape_of(key) == Shape::Timed)?.end_of(key)
    }

    /// For a key in an expiry queue. A window there has a record of its own, even if its segment has been dropped.
    pub(super) fn delete_expired(&mut self, key: &[u8]) {
        if self.segment_of(key).is_some() {
            let id = self.find_or_add(key);
            self.table[id].logged = Logged::UNKNOWN;
        }
        self.delete(key);
    }

    /// Deletes the oldest packs that have expired, and their windows. Returns what is left of `limit`.
    pub(super) fn drop_segments(
        &mut self,
        now: i64,
        mut limit: usize,
    ) -> Result<usize, StoreError> {
        let Some(until) = self.segmenting.map(|it| now - it.lasts) else { return Ok(limit) };
        self.expired_until = Some(until);
        while limit > 0
            && let Some(pack) = self.take_due(Queue::WindowPacks, until, 1)?.pop()
        {
            let label = Label::new(pack.due, &pack.order);
            let count = window_pack::open(label, &pack.value, |key, _| self.drop_window(key))?;
            limit = limit.saturating_sub(count);
            if self.next_due(Queue::WindowPacks) == i64::MAX {
                self.delete(&NEXT_SERIAL);
            }
        }
        Ok(limit)
    }

    #[inline]
    fn drop_window(&mut self, key: &[u8]) {
        let id = match self.find(key) {
            None if self.residency.knows(key, self.schema()) => return,
            found => found.unwrap_or_else(|| self.table.add(key, Presence::Unread)),
        };
        let entry = &mut self.table[id];
        if entry.maybe_committed() {
            self.packed.push(Packed { id, is_new: false });
        }
        entry.logged = Logged::NEVER;
        self.assign(id, Presence::Absent, &[]);
    }

    /// The last step before a commit: puts the windows that have changed into packs, where it can.
    pub fn pack_windows(&mut self) -> Result<(), WriteError> {
        let Some(Segmenting { lasts, .. }) = self.segmenting else { return Ok(()) };
        let room = PACK_BYTES_MAX.min(self.entry_bytes_max / 2);
        let (mut packers, mut alone) = (BTreeMap::<_, Packer>::new(), Vec::new());
        for id in std::mem::take(&mut self.dirty) {
            let Some(segment) = self.segment_of(self.key(id)) else {
                self.dirty.push(id);
                continue;
            };
            let is_packed = match self.table[id].presence {
                Presence::Present => self.place_value(id, segment, lasts, room),
                _ => self.place_deletion(id, segment),
            };
            if self.table[id].is_dirty {
                alone.push(id);
            }
            if is_packed {
                let (key, value) = (self.key(id), self.value(id));
                let label = Label { segment_end: segment, has_deletions: value.is_none() };
                let packer = packers.entry(label).or_default();
                packer.add(segment, key, value)?;
                if packer.data.len() >= room {
                    self.enqueue_pack(label, std::mem::take(packer))?;
                }
            }
        }
        packers.into_iter().try_for_each(|(label, packer)| self.enqueue_pack(label, packer))?;
        self.queue_scheduled()?;
        // After all packs, since one from a commit that was put off may have an older deletion.
        self.dirty.extend(alone);
        self.forget_undo();
        Ok(())
    }

    /// Returns whether it goes into a pack.
    #[inline]
    fn place_value(&mut self, id: Id, segment: i64, lasts: i64, room: usize) -> bool {
        let entry = &mut self.table[id];
        let (key, value) = (entry.key().len(), entry.bytes().len());
        let fits = key.max(value) <= PART_BYTES_MAX && key + value + 2 * WINDOW_BYTES <= room;
        if !entry.maybe_committed() && Some(segment) <= self.expired_until {
            self.assign(id, Presence::Absent, &[]);
        } else if fits && entry.logged.may_be_packed() {
            self.packed.push(Packed { id, is_new: !entry.maybe_committed() });
            entry.note_packed();
            entry.is_dirty = false;
            return true;
        } else if std::mem::replace(&mut entry.logged, Logged::ALONE) != Logged::ALONE {
            self.scheduled.push(ScheduledExpiry { queue: Queue::Expiry, due: segment + lasts, id });
        }
        false
    }

    /// Returns whether it goes into a pack. It does even if it has a tombstone, since compaction may remove that
    /// while a pack still has the window.
    #[inline]
    fn place_deletion(&mut self, id: Id, segment: i64) -> bool {
        let has_packs = segment >= self.next_due(Queue::WindowPacks);
        let entry = &mut self.table[id];
        let was_logged = entry.maybe_committed();
        if was_logged && !entry.logged.may_be_alone() {
            (entry.logged, entry.is_dirty) = (Logged::NEVER, false);
            self.packed.push(Packed { id, is_new: false });
            return true;
        }
        was_logged && has_packs && entry.key().len() <= PART_BYTES_MAX
    }

    fn enqueue_pack(&mut self, label: Label, packer: Packer) -> Result<(), WriteError> {
        if packer.data.is_empty() {
            return Ok(());
        }
        let serial = self.get(&NEXT_SERIAL)?.map_or(Ok(0), encoding::number)?;
        self.put_own(&NEXT_SERIAL, &serial.wrapping_add(1).to_le_bytes())?;
        self.enqueue(Queue::WindowPacks, label.segment_end, &label.order(serial), &packer.data)
    }
}
