//! What an operator asks of a job, apart from deploys and queries.

pub(crate) mod import;
pub(crate) mod incidents;
pub(crate) mod letters;
pub(crate) mod reset;
pub(crate) mod skipping;
