//! What an operator says of the state that it keeps. Caching, the order of a commit's writes, queries and
//! migrations all go by this, so none of them has to know an operator.

use crate::StoreError;
use crate::encoding::{self, Window};
use std::borrow::Cow;

/// One sort of entry in a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor {
    /// The first byte of its keys: a small letter that nothing else in the same store has.
    pub space: u8,
    pub shape: Shape,
    pub role: Role,
    pub owner: Owner,
}

/// Whose state an entry is, which tells the partition that it belongs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// It only goes with other entries, or is the task's own.
    Nobody,
    /// The record key is all that follows the space.
    BareKey,
    /// The record key is in the [keyed](Descriptor::key) form.
    Keyed,
    /// A plugin has chosen the entry's key, which need not be a record's.
    Unknown,
}

/// How keys are laid out after their space, which says what is scanned together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Shape {
    /// Any bytes. The whole space is one range.
    #[default]
    Values,
    /// A side and a record key, and then anything. Each record key's entries are one range.
    Lists,
    /// As `Lists`, with a time first that grows with event time, such as a window's end. Entries that
    /// are later than all that have left memory need no lookup.
    Timed,
    /// A name after its u8 length, and then anything. Each name's entries are one range.
    Named,
    /// A queue's number, and when the entry is due.
    Queues,
    /// As [`PACKS`] has them. Their rows are held in segments, so the cache does not keep them.
    Packs,
}

/// What the values are for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// The host alone reads them.
    #[default]
    Own,
    /// As `Own`, and they say what other entries contain, so those must be written first.
    Members,
    /// As `Own`, and they are found again only by way of members, so they must be changed before those.
    Index,
    /// Each has an accumulator in the logic's layout, so a deploy migrates it.
    Accumulators,
    /// As `Accumulators`, and a query reads them.
    Results,
    /// They are wholly in the logic's layout, so a deploy migrates them.
    Cells,
    /// A node's clocks.
    Clocks,
    /// How far a task has got. It vouches for all that was written before it.
    Progress,
}

/// Then the cell's name after a u8 length, and the plugin's key. Value: the plugin's.
pub const CELLS: Descriptor = Descriptor::new(b'c', Shape::Named, Role::Cells).of(Owner::Unknown);
/// Then the queue's number, the time due, and what orders entries that are due together.
/// In an expiry queue that is the key to delete, and the value lists more: each a time due (i64) and
/// a key after its u32 length.
pub(crate) const QUEUES: Descriptor = Descriptor::new(b'q', Shape::Queues, Role::Own);
/// Then a side, when its rows have expired, and a serial number: an operator's [timed rows](crate::State::append).
/// Value: the space and the expiry queue of its rows (u8 each), its segment's span, start and first serial number (LEB128 each), and
/// the rows as `segments/segment.rs` describes them.
pub const PACKS: Descriptor = Descriptor::new(b's', Shape::Packs, Role::Own);
/// Then another entry's key. Value: when that was last touched (i64).
pub(crate) const LEASES: Descriptor = Descriptor::values(b't');

impl Descriptor {
    pub const fn new(space: u8, shape: Shape, role: Role) -> Descriptor {
        assert!(space.is_ascii_lowercase());
        Descriptor { space, shape, role, owner: Owner::Nobody }
    }

    pub const fn of(self, owner: Owner) -> Descriptor {
        Descriptor { owner, ..self }
    }

    /// Nothing unless its entries are a record key's.
    pub fn record_key(self, stored: &[u8]) -> Option<Vec<u8>> {
        match (self.owner, stored) {
            (Owner::BareKey, [_, key @ ..]) => Some(key.to_vec()),
            (Owner::Keyed, [_, _side, escaped @ ..]) => {
                let key = escaped[..encoding::escaped_length(escaped)].strip_suffix(&[0, 0])?;
                Some(encoding::unescape(key).into_owned())
            }
            _ => None,
        }
    }

    /// The host's own, looked up by their whole keys.
    pub const fn values(space: u8) -> Descriptor {
        Descriptor::new(space, Shape::Values, Role::Own)
    }

    /// Its **keyed** form: the space, a join's side, the escaped record key, and the window's end and
    /// start if it has one.
    pub fn key(self, side: usize, key: &[u8], window: Option<Window>) -> Vec<u8> {
        let mut stored = Vec::with_capacity(key.len() + 40);
        self.set_key(&mut stored, side, key, window);
        stored
    }

    /// As [`key`](Self::key), in a reused buffer.
    #[inline]
    pub fn set_key(self, stored: &mut Vec<u8>, side: usize, key: &[u8], window: Option<Window>) {
        stored.clear();
        stored.extend_from_slice(&[self.space, side as u8]);
        encoding::push_keyed(stored, key, window);
    }

    /// The record key in one of its keys, and the window if it is timed.
    pub fn split_key(self, stored: &[u8]) -> Result<(Cow<'_, [u8]>, Option<Window>), StoreError> {
        match (self.shape, self.owner) {
            (Shape::Timed, _) => {
                encoding::split_keyed(stored).map(|(key, window)| (key, Some(window)))
            }
            (_, Owner::Keyed) => {
                Ok((self.record_key(stored).ok_or(StoreError::Unreadable)?.into(), None))
            }
            _ => Ok((stored.get(1..).unwrap_or_default().into(), None)),
        }
    }

    /// Whether a deploy has to migrate its values.
    pub fn is_logics(self) -> bool {
        matches!(self.role, Role::Accumulators | Role::Results | Role::Cells)
    }
}

/// All the descriptors of one store. The default has those that any store may use: cells, queues and leases.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Schema([Option<Descriptor>; 32]);

impl Default for Schema {
    fn default() -> Schema {
        Schema([None; 32]).with([CELLS, QUEUES, LEASES])
    }
}

impl Schema {
    /// It panics if two descriptors have one space.
    pub fn with(mut self, descriptors: impl IntoIterator<Item = Descriptor>) -> Schema {
        for descriptor in descriptors {
            let known = self.0[usize::from(descriptor.space % 32)].get_or_insert(descriptor);
            assert_eq!(*known, descriptor, "two sorts of entry share a space");
        }
        self
    }

    /// In key order.
    pub fn descriptors(&self) -> impl Iterator<Item = Descriptor> {
        self.0.into_iter().flatten()
    }

    /// What a query of the store reads.
    pub fn results(&self) -> Option<Descriptor> {
        self.descriptors().find(|descriptor| descriptor.role == Role::Results)
    }

    #[inline]
    pub fn descriptor_of(&self, key: &[u8]) -> Option<Descriptor> {
        self.0[usize::from(key.first()? % 32)]
    }

    /// The record key that an entry or its lease belongs to.
    pub fn record_key(&self, key: &[u8]) -> Option<Vec<u8>> {
        let key = key.strip_prefix(&[LEASES.space]).unwrap_or(key);
        self.descriptor_of(key)?.record_key(key)
    }

    /// By the key's own descriptor.
    pub fn split_key<'a>(
        &self,
        key: &'a [u8],
    ) -> Result<(Cow<'a, [u8]>, Option<Window>), StoreError> {
        self.descriptor_of(key).ok_or(StoreError::Unreadable)?.split_key(key)
    }

    #[inline]
    pub(crate) fn shape_of(&self, key: &[u8]) -> Shape {
        self.descriptor_of(key).map_or(Shape::Values, |descriptor| descriptor.shape)
    }

    /// The start of a key that it shares with all those that are ever scanned with it.
    #[inline]
    pub(crate) fn group_of<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        let length = match (self.shape_of(key), key) {
            (Shape::Lists | Shape::Timed, [_, _, escaped @ ..]) => {
                2 + encoding::escaped_length(escaped)
            }
            (Shape::Named, [_, name_bytes, ..]) => 2 + usize::from(*name_bytes),
            (Shape::Queues, _) => 2,
            _ => 1,
        };
        &key[..length.min(key.len())]
    }

    /// The time in a key of the shape `Timed`.
    #[inline]
    pub(crate) fn time_in(&self, key: &[u8]) -> Option<i64> {
        let Shape::Timed = self.shape_of(key) else { return None };
        key[self.group_of(key).len()..].first_chunk().copied().map(i64::from_be_bytes)
    }
}
