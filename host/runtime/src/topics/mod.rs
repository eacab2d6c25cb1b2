//! Checks, creates and deletes a job's topics.

pub(crate) mod provision;
pub(crate) mod retirement;

mod opening;
