//! Tells tasks of the inputs that they have read to the end, and that have been silent.

use super::manager::ActiveTask;
use crate::Job;
use crate::log::{Partition, Pending, Positions};
use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_engine::Silence;
use wasmill_pipeline::TopicId;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// For all of a worker's tasks. It never waits for a broker, which may be away.
#[derive(Default)]
pub(super) struct SilenceWatch {
    /// At most one for each topic.
    probes: BTreeMap<TopicId, Probe>,
}

/// A task's offset in one input, and since when it has been that.
#[derive(Default)]
pub(super) struct Heard {
    offset: Option<i64>,
    since: Duration,
    probe_at: Duration,
}

/// A question for the ends of some partitions, which was asked at the wall time `wall`.
struct Probe {
    ends: Pending<Positions>,
    wall: i64,
    inputs: Vec<Silent>,
}

struct Silent {
    active: usize,
    partition: Partition,
    offset: Option<i64>,
    silence: Silence,
}

impl SilenceWatch {
    pub fn listen(&mut self, job: &Job, active_tasks: &mut [ActiveTask]) {
        let wall = job.parts.clock.wall();
        for (topic, inputs) in self.find_silent(job, active_tasks, wall) {
            let partitions = inputs.iter().map(|it| it.partition.clone()).collect();
            let ends = job.parts.log.ask_for_ends(partitions);
            self.probes.insert(topic, Probe { ends, wall, inputs });
        }
        self.probes.retain(|&topic, probe| match probe.ends.try_recv() {
            Ok(ends) => {
                ends.iter().for_each(|ends| probe.tell(topic, ends, active_tasks));
                false
            }
            Err(_) => true,
        });
    }

    fn find_silent(
        &self,
        job: &Job,
        active_tasks: &mut [ActiveTask],
        wall: i64,
    ) -> BTreeMap<TopicId, Vec<Silent>> {
        let (now, mut found) = (job.parts.clock.elapsed(), BTreeMap::<_, Vec<_>>::new());
        let unwritten = job.unwritten.lock().clone();
        for (active, ActiveTask { task, partition_group, .. }) in
            active_tasks.iter_mut().enumerate()
        {
            let Some(task) = task.as_ref().filter(|task| task.paused().is_none()) else { continue };
            for (queue, (topic, offset)) in partition_group.queues.iter_mut().zip(task.offsets()) {
                let heard = &mut queue.heard;
                if heard.offset != offset {
                    (heard.offset, heard.since) = (offset, now);
                }
                let span = now - heard.since;
                // Until a file ends, any partition may be about to get its next line.
                let may_rest = |source: usize| {
                    let idle = job.topology.pipeline.sources[source].idle;
                    !job.parts.is_on_files || idle.is_some_and(|idle| span >= idle)
                };
                let is_unwritten = offset == Some(0) && unwritten.contains(&topic);
                let silence = Silence { millis: span.as_millis() as i64, is_unwritten };
                if now >= heard.probe_at
                    && !self.probes.contains_key(&topic)
                    && queue.source.is_none_or(may_rest)
                    && task.would_rest(topic, silence, wall)
                {
                    heard.probe_at = now + PROBE_INTERVAL;
                    let partition = queue.partition.clone();
                    found.entry(topic).or_default().push(Silent {
                        active,
                        partition,
                        offset,
                        silence,
                    });
                }
            }
        }
        found
    }
}

impl Probe {
    fn tell(&self, topic: TopicId, ends: &Positions, active_tasks: &mut [ActiveTask]) {
        for Silent { active, partition, offset, silence } in &self.inputs {
            if let Some(task) = &mut active_tasks[*active].task
                && ends.get(partition).is_some_and(|end| *offset >= Some(end.offset))
                && task.paused().is_none()
                && task.offsets().any(|now| now == (topic, *offset))
            {
                task.rest(topic, *silence, self.wall);
            }
        }
    }
}
