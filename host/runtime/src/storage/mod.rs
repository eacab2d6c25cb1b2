//! Local state: the store, what is written to it, and how it is restored from the log.

pub(crate) mod budget;
pub(crate) mod globals;
pub(crate) mod restore;
mod starts;
pub(crate) mod store_partition;
pub(crate) mod truncation;
pub(crate) mod updater;
pub(crate) mod write_behind;
