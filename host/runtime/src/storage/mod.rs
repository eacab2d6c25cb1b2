//! Committed state on this host: its store partitions, and what waits to be written to them.

pub(crate) mod store_partition;
pub(crate) mod write_behind;
