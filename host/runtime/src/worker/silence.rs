//! Tells tasks of the inputs that they have read to the end, and that have been silent.

use super::active_task::ActiveTask;
use super::partition_group::Heard;
use crate::Job;
use crate::log::{Partition, Pending, Positions};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_pipeline::TopicId;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// For all of a worker's tasks. It never waits for a broker, which may be away.
#[derive(Default)]
pub(super) struct SilenceWatch {
    /// At most two for each topic: one for its suspect partitions, and one for the others.
    probes: BTreeMap<(TopicId, bool), Probe>,
}

/// A question for the ends of some partitions, which was asked at the wall time `wall`.
struct Probe {
    ends: Pending<Positions>,
    wall: i64,
    inputs: Vec<Silent>,
}

struct Silent {
    /// The indexes of its task, and of its queue there.
    task: usize,
    queue: usize,
    partition: Partition,
    offset: Option<i64>,
    millis: i64,
}

impl SilenceWatch {
    pub fn listen(&mut self, job: &Job, active_tasks: &mut [ActiveTask]) {
        let (now, wall) = (job.parts.clock.elapsed(), job.parts.clock.wall());
        for (key @ (_, is_suspect), mut inputs) in self.find_silent(job, active_tasks, wall) {
            if is_suspect {
                inputs.sort_by_key(|it| it.heard(active_tasks).probe_at);
                inputs.truncate(1);
            }
            inputs.iter().for_each(|it| it.heard(active_tasks).probe_at = now + PROBE_INTERVAL);
            let partitions = inputs.iter().map(|it| it.partition.clone()).collect();
            let ends = job.parts.log.ask_for_ends(partitions);
            self.probes.insert(key, Probe { ends, wall, inputs });
        }
        self.probes.retain(|&(topic, _), probe| {
            let Some(ends) = probe.ends.poll() else { return true };
            probe.inputs.iter().for_each(|it| it.heard(active_tasks).is_suspect = ends.is_err());
            ends.iter().for_each(|ends| probe.tell(topic, ends, active_tasks));
            false
        });
    }

    fn find_silent(
        &self,
        job: &Job,
        active_tasks: &mut [ActiveTask],
        wall: i64,
    ) -> BTreeMap<(TopicId, bool), Vec<Silent>> {
        let (now, mut found) = (job.parts.clock.elapsed(), BTreeMap::<_, Vec<_>>::new());
        for (index, ActiveTask { task, partition_group, .. }) in active_tasks.iter_mut().enumerate()
        {
            if task.paused().is_some() {
                continue;
            }
            for (number, queue) in partition_group.queues.iter_mut().enumerate() {
                let (topic, offset) = (queue.topic, task.offset(queue.topic));
                let heard = &mut queue.heard;
                if heard.offset != offset {
                    (heard.offset, heard.since) = (offset, now);
                }
                let span = now - heard.since;
                // Until a file ends, any partition may be about to get its next line.
                let may_rest = |source: usize| {
                    let idle = job.topology.pipeline.sources[source].idle;
                    !job.capabilities.is_fed_in_order || idle.is_some_and(|idle| span >= idle)
                };
                let millis = span.as_millis() as i64;
                let key = (topic, heard.is_suspect);
                if now >= heard.probe_at
                    && !self.probes.contains_key(&key)
                    && queue.source.is_none_or(may_rest)
                    && task.would_rest(topic, millis, wall)
                {
                    let partition = queue.partition.clone();
                    let silent = Silent { task: index, queue: number, partition, offset, millis };
                    found.entry(key).or_default().push(silent);
                }
            }
        }
        found
    }
}

impl Silent {
    fn heard<'a>(&self, active_tasks: &'a mut [ActiveTask]) -> &'a mut Heard {
        &mut active_tasks[self.task].partition_group.queues[self.queue].heard
    }
}

impl Probe {
    fn tell(&self, topic: TopicId, ends: &Positions, active_tasks: &mut [ActiveTask]) {
        for Silent { task, partition, offset, millis, .. } in &self.inputs {
            let task = &mut active_tasks[*task].task;
            if ends.get(partition).is_some_and(|end| *offset >= Some(end.offset))
                && task.paused().is_none()
                && task.offset(topic) == *offset
            {
                task.rest(topic, *millis, self.wall);
            }
        }
    }
}
