//! Brings local state up to date from the log: for tasks that are to run, for standbys, and for global tables.

mod bounds;
mod globals;
mod restorer;
mod standbys;
mod starts;
mod updater;

pub(crate) use globals::Globals;
pub(crate) use globals::{global_partitions, global_rows};
pub(crate) use standbys::Standbys;
pub(crate) use starts::{check_starts, first_offset};
pub(crate) use updater::{StateUpdater, committed_state};
