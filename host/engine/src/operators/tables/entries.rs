//! The entries in which operators keep a table's rows.

use crate::{StoreError, stored};
use wasmill_formats::{Datum, Kind};
use wasmill_state::{Descriptor, Owner, Role, Shape};

/// Keyed: the group that a table's row was last sent to. Value: kind and key, or
/// [`TIMED_GROUP`], the row's time (i64), kind and key.
pub(crate) const GROUPS: Descriptor = Descriptor::values(b'g').of(Owner::Keyed);
/// Keyed by group, then the row's own key: what an aggregate has added. Value: an envelope.
pub(crate) const MEMBERS: Descriptor =
    Descriptor::new(b'm', Shape::Values, Role::Members).of(Owner::Keyed);

/// It is no kind's code.
pub(crate) const TIMED_GROUP: u8 = 0x80;

/// The group, and the row's time if that is kept.
pub(crate) fn read_group(value: &[u8]) -> Result<(Datum<'_>, Option<i64>), StoreError> {
    let payload = stored::payload(value)?;
    let (time, rest) =
        match payload.strip_prefix(&[TIMED_GROUP]).and_then(<[u8]>::split_first_chunk) {
            Some((time, rest)) => (Some(i64::from_le_bytes(*time)), rest),
            None => (None, payload),
        };
    let group = rest.split_first();
    let group =
        group.and_then(|(&kind, bytes)| Some(Datum { kind: Kind::from_code(kind)?, bytes }));
    Ok((group.ok_or(StoreError::Unreadable)?, time))
}
