//! Checks, creates and watches a job's topics.

pub(crate) mod provision;

mod opening;
