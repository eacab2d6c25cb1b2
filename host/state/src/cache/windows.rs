//! Windows by segment: their changes are logged as [packs](crate::window_pack), and a segment expires
//! whole. So a window costs the changelog no record, no place in an expiry queue and no tombstone.

use super::expiry::ScheduledExpiry;
use super::table::{Logged, Presence};
use super::{Id, State};
use crate::descriptor::QUEUES;
use crate::encoding::{self, PACKINGS_MAX};
use crate::window_pack::{self, PART_BYTES_MAX, Packer};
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

impl State {
    /// Its timed entries then expire with their segments, in [`Queue::Expiry`].
    pub fn set_segmenting(&mut self, segmenting: Option<Segmenting>) {
        self.segmenting = segmenting;
    }

    /// The end of the window's segment.
    #[inline]
    pub(super) fn segment_of(&self, key: &[u8]) -> Option<i64> {
        let span = self.segmenting.filter(|_| self.schema().shape_of(key) == Shape::Timed)?.span;
        let [end, _] = encoding::last_numbers(key).ok()?;
        end.checked_add((span - end % span) % span)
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
            && let Some(pack) = self.take_due(Queue::Segments, until, 1)?.pop()
        {
            let segment = (pack.due, pack.order.last() == Some(&1));
            let count = window_pack::open(segment, &pack.value, |key, _| self.drop_window(key))?;
            limit = limit.saturating_sub(count);
            if self.next_due(Queue::Segments) == i64::MAX {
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
            self.packed.push((id, false));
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
                let packer = packers.entry((segment, value.is_none())).or_default();
                packer.add(segment, key, value)?;
                if packer.data.len() >= room {
                    let has_deletions = value.is_none();
                    self.enqueue_pack((segment, has_deletions), std::mem::take(packer))?;
                }
            }
        }
        packers.into_iter().try_for_each(|(segment, packer)| self.enqueue_pack(segment, packer))?;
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
        } else if fits && entry.logged.0 < PACKINGS_MAX {
            self.packed.push((id, !entry.maybe_committed()));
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
        let has_packs = segment >= self.next_due(Queue::Segments);
        let entry = &mut self.table[id];
        let was_logged = entry.maybe_committed();
        if was_logged && !entry.logged.may_be_alone() {
            (entry.logged, entry.is_dirty) = (Logged::NEVER, false);
            self.packed.push((id, false));
            return true;
        }
        was_logged && has_packs && entry.key().len() <= PART_BYTES_MAX
    }

    fn enqueue_pack(&mut self, segment: (i64, bool), packer: Packer) -> Result<(), WriteError> {
        if packer.data.is_empty() {
            return Ok(());
        }
        let serial = self.get(&NEXT_SERIAL)?.map_or(Ok(0), encoding::number)?;
        self.put_own(&NEXT_SERIAL, &serial.wrapping_add(1).to_le_bytes())?;
        let order = window_pack::order(serial, segment.1);
        self.enqueue(Queue::Segments, segment.0, &order, &packer.data)
    }
}
