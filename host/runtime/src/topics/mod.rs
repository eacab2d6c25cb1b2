//! Checks, creates and watches a job's topics.

pub(crate) mod provision;
pub(crate) mod reading;
pub(crate) mod watch;
