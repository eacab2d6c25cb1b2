//! Posts what a host has to tell the others, and keeps its reader of their posts alive.

use crate::control::Message;
use crate::deploy::VersionMaintenance;
use crate::homes;
use crate::job::service::Work;
use crate::{Job, Result};
use std::time::Duration;

#[derive(Default)]
pub(super) struct Reporter {
    maintenance: VersionMaintenance,
}

impl Work for Reporter {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        job.control.mend()?;
        homes::follow_homes(job)?;
        post_subscription(job)?;
        self.maintenance.carry_out(job).map(|()| false)
    }
}

/// One that fails is handed in again, for as long as the metadata has another.
pub(super) fn post_subscription(job: &Job) -> Result<()> {
    let subscription = job.group.next_subscription.lock().take();
    match subscription.filter(|subscription| {
        job.control.metadata().subscription(&subscription.host) != Some(subscription)
    }) {
        Some(subscription) => {
            job.control.post(&[Message::Subscription(subscription).posting(&job.parts.host)])
        }
        None => Ok(()),
    }
}
