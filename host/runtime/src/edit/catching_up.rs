//! Finds when added sources have read their history, which ends their [time on spare workers](crate::job::catch_up).

use crate::control::Message;
use crate::job::service::Work;
use crate::log::{At, Offsets};
use crate::{Job, Result};
use std::time::Duration;

/// They have caught up once they are no further behind than this.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct CatchingUp {
    look_at: Duration,
    /// Of their stages' inputs, at the last look.
    ends: Option<Offsets>,
}

impl Work for CatchingUp {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        let (catch_up, now) = (&job.catch_up, job.parts.clock.elapsed());
        let names = &catch_up.added & &job.control.metadata().edits.catching_up;
        if names.is_empty() {
            catch_up.end();
            return Ok(false);
        }
        if now < self.look_at || !job.group.has_first_task() {
            return Ok(false);
        }
        self.look_at = now + LOOK_INTERVAL;
        let stages = job.topology.plan.stages.iter().filter(|it| catch_up.stages.contains(&it.id));
        let topics = stages.flat_map(|stage| &stage.nodes).filter_map(|node| node.topic);
        let inputs: Vec<_> = topics.flat_map(|topic| job.partitions(topic)).collect();
        let reached: Offsets =
            job.committed(None)?.into_iter().map(|it| (it.partition, it.offset)).collect();
        let is_through = |ends: &Offsets| ends.iter().all(|(at, end)| reached.get(at) >= Some(end));
        if inputs.is_empty() || self.ends.as_ref().is_some_and(is_through) {
            return job
                .control
                .post(&[Message::CaughtUp { names }.posting(&job.new_id())])
                .map(|()| true);
        }
        self.ends = Some(job.parts.log.offsets(&inputs, At::End)?);
        Ok(false)
    }
}
