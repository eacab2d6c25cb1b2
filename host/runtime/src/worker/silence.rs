//! Tells a task of an input that it has read to the end, and that has been silent.

use crate::Job;
use crate::log::{Partition, Pending, Positions};
use std::time::Duration;
use wasmill_engine::{Silence, Task};
use wasmill_pipeline::TopicId;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// For one of a task's partitions.
pub(super) struct SilenceWatch {
    topic: TopicId,
    partition: Partition,
    source: Option<usize>,
    /// The task's offset, and since when it has been that.
    heard: (Option<i64>, Duration),
    probe_at: Duration,
    /// The partition's end, with the silence and the wall time when it was asked for. Its broker
    /// may be away, and the worker's other tasks must not wait for that.
    probe: Option<(Pending<Positions>, Silence, i64)>,
}

impl SilenceWatch {
    pub fn new(topic: TopicId, partition: Partition, source: Option<usize>) -> SilenceWatch {
        let (heard, probe_at) = ((None, Duration::ZERO), Duration::ZERO);
        SilenceWatch { topic, partition, source, heard, probe_at, probe: None }
    }

    pub fn listen(&mut self, job: &Job, task: &mut Task, offset: Option<i64>) {
        let now = job.parts.clock.elapsed();
        if self.heard.0 != offset {
            (self.heard, self.probe) = ((offset, now), None);
        }
        let span = now - self.heard.1;
        // Until a file ends, any partition may be about to get its next line.
        let may_rest = |source: usize| {
            let idle = job.blueprint.pipeline.sources[source].idle;
            !job.parts.is_on_files || idle.is_some_and(|idle| span >= idle)
        };
        if self.probe.is_none() && now >= self.probe_at && self.source.is_none_or(may_rest) {
            let is_unwritten = offset == Some(0) && job.unwritten.lock().contains(&self.topic);
            let silence = Silence { millis: span.as_millis() as i64, is_unwritten };
            let wall = job.parts.clock.wall();
            if task.would_rest(self.topic, silence, wall) {
                let end = job.parts.log.ask_for_ends(vec![self.partition.clone()]);
                (self.probe, self.probe_at) = (Some((end, silence, wall)), now + PROBE_INTERVAL);
            }
        }
        let Some(answer) = self.probe.as_ref().and_then(|(end, ..)| end.try_recv().ok()) else {
            return;
        };
        let is_at_end = answer.is_ok_and(|ends| ends.values().all(|it| offset >= Some(it.offset)));
        if let Some((_, silence, wall)) = self.probe.take().filter(|_| is_at_end) {
            task.rest(self.topic, silence, wall);
        }
    }
}
