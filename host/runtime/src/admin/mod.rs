//! What an operator asks of a job, apart from deploys and queries.

pub(crate) mod erasing;
pub(crate) mod import;
pub(crate) mod incidents;
pub(crate) mod letters;
pub(crate) mod reset;
pub(crate) mod skipping;

use crate::Job;

/// What an operator does to a job, apart from deploys.
pub struct Admin<'a> {
    job: &'a Job,
}

impl Job {
    pub fn admin(&self) -> Admin<'_> {
        Admin { job: self }
    }
}
