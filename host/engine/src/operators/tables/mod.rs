//! The state that every operator needs which takes a table or gives one new keys.

pub(crate) mod entries;
pub(crate) mod newest;
pub(super) mod recency;
mod rows;
pub(crate) mod writers;

use wasmill_state::Descriptor;

/// An operator that uses these modules declares it.
pub(crate) const STATE: [Descriptor; 9] = [
    entries::GROUPS,
    entries::MEMBERS,
    crate::stored::ROWS,
    newest::GONE,
    newest::ORIGINS,
    recency::LATEST,
    writers::DELETED,
    writers::WRITERS,
    writers::WRITTEN,
];
