//! Posts what a host has to tell the others, and keeps its reader of their posts alive.

use crate::control::Message;
use crate::service::Work;
use crate::versions::{Duties, Versions};
use crate::{Job, Result};
use std::time::Duration;

#[derive(Default)]
pub(super) struct Reporter {
    duties: Duties,
}

impl Work for Reporter {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        job.control.mend()?;
        job.follow_homes()?;
        post_hello(job)?;
        let versions: Vec<_> = job.versions.iter().filter_map(Versions::current).collect();
        self.duties.carry_out(job, &versions).map(|()| false)
    }
}

/// One that fails is handed in again, for as long as the ledger has another.
pub(super) fn post_hello(job: &Job) -> Result<()> {
    let hello = job.next_hello.lock().take();
    match hello.filter(|hello| job.control.ledger().hello(&hello.host) != Some(hello)) {
        Some(hello) => job.control.post(&[Message::Hello(hello).posting(&job.parts.host)]),
        None => Ok(()),
    }
}
