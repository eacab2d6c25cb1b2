//! Puts together what a host, or the whole job, says of itself.

mod counts;
mod overview;

use crate::control::Reason;
use crate::job::versions::Version;
use crate::log::Partition;
use crate::report::{TaskId, *};
use crate::{Error, Job, Result};
use std::time::Duration;

/// A status matters most while a broker is away, so it does not wait for that.
const LAG_WAIT_MAX: Duration = Duration::from_secs(1);

pub struct Statuses<'a> {
    job: &'a Job,
}

impl Job {
    pub fn statuses(&self) -> Statuses<'_> {
        Statuses { job: self }
    }
}

impl Statuses<'_> {
    /// Whether it is ready, and no task is still on its way here.
    pub fn is_settled(&self) -> bool {
        self.job.is_ready()
            && self
                .job
                .group
                .settled_placement()
                .is_some_and(|placement| placement.share.warming.is_empty())
    }

    pub fn host_status(&self) -> HostStatus {
        let (placement, now) = (self.job.group.settled_placement(), self.job.parts.clock.elapsed());
        let standby = |(task, complete_at): (&TaskId, &Option<Duration>)| StandbyStatus {
            stage: self.job.topology.plan.stages[self.job.slot_of(*task).0].name.clone(),
            partition: task.1,
            warming: placement.as_ref().is_some_and(|placement| {
                placement.share.warming.contains(&self.job.slot_of(*task))
            }),
            staleness_ms: complete_at.map(|at| now.saturating_sub(at).as_millis() as u64),
        };
        HostStatus {
            host: self.job.parts.host.clone(),
            url: self.job.parts.cluster.as_ref().map(|cluster| cluster.contact.url.clone()),
            role: placement.as_ref().map(|placement| placement.share.role),
            threads: self.job.threads(),
            standbys: self.job.copies.standbys.lock().iter().map(standby).collect(),
            troubles: self.troubles(),
            is_cut_off: false,
            error: None,
        }
    }

    /// For each task. A run on files has no other hosts.
    pub fn standbys_wanted(&self) -> usize {
        if self.job.capabilities.is_local { 0 } else { self.job.topology.pipeline.standbys }
    }

    fn step_status(
        &self,
        step: usize,
        Version { number, deploy, shadow, parent, .. }: &Version,
    ) -> StepStatus {
        StepStatus {
            name: self.job.step(step).name.clone(),
            op: deploy.op,
            version: *number,
            logic: deploy.build.name(),
            digest: deploy.build.digest().map(str::to_owned),
            state_version: deploy.build.manifest.state_version,
            config: self.job.step(step).variables.conceal(&deploy.build.config).json().clone(),
            cpu_seconds: (self.meters().iter())
                .filter_map(|meters| meters.cpu.get(&(self.job.step(step).id(), *number)))
                .sum::<Duration>()
                .as_secs_f64(),
            probation_until: deploy
                .probation_until
                .filter(|&until| parent.is_some() && until > self.job.parts.clock.wall()),
            fallback: match &deploy.reason {
                Reason::Fallback { to, fault } => {
                    Some(Fallback { at: deploy.at, to: *to, fault: (**fault).clone() })
                }
                _ => None,
            },
            sweep: self.job.deploys().sweep_of(step, deploy).map(|(sweep, _)| sweep),
            shadow: shadow.as_ref().map(|shadow| shadow.status()),
        }
    }

    /// Asks the log for the inputs' ends.
    pub fn fill_in_lag(&self, tasks: &mut [TaskStatus], wait: Duration) -> Result<()> {
        let partitions: Vec<_> = (tasks.iter())
            .flat_map(|task| {
                task.inputs.iter().map(|input| Partition::new(&input.topic, task.partition))
            })
            // So that a host with no tasks also learns whether the log answers.
            .chain([Partition::new(&self.job.topology.pipeline.control_topic(), 0)])
            .collect();
        let answer = self.job.parts.log.ask_for_ends(partitions).wait(wait);
        let ends =
            answer.ok_or_else(|| Error::retry("the leaders of its inputs do not all answer"))??;
        for task in tasks {
            for input in &mut task.inputs {
                let end = ends.get(&Partition::new(&input.topic, task.partition));
                input.lag = end.zip(input.offset).map(|(end, offset)| (end.offset - offset).max(0));
            }
        }
        Ok(())
    }

    /// Of this host alone. If the log does not answer, lag is left out.
    pub fn local_status(&self) -> Status {
        let (ready, at, mut tasks) =
            (self.job.is_ready(), self.job.parts.clock.wall(), self.job.tasks());
        let (records, parts) = (self.records(), self.part_statuses());
        let unreachable = self.fill_in_lag(&mut tasks, LAG_WAIT_MAX).err();
        let mut host = self.host_status();
        // One input may just lack a leader, so it asks again with none.
        host.is_cut_off = unreachable.is_some() && self.fill_in_lag(&mut [], LAG_WAIT_MAX).is_err();
        host.troubles.extend(unreachable.map(|error| error.message));
        let steps = self.job.steps().map(|step| (step, self.job.versions(step)));
        let steps = steps
            .filter_map(|(step, versions)| Some(self.step_status(step, &*versions.current()?)))
            .collect();
        Status {
            name: self.job.topology.pipeline.name.clone(),
            host: self.job.parts.host.clone(),
            guarantee: self.job.topology.pipeline.guarantee,
            settings: self.job.topology.pipeline.settings_digest.clone(),
            definition: self.job.file().map(|_| DefinitionStatus {
                digest: self.job.topology.pipeline.definition.digest.clone(),
                is_changing: self.job.control.metadata().edits.pending.is_some(),
            }),
            generation: self.job.generation(),
            ready,
            records,
            parts,
            passed_over: self.passed_over(),
            at,
            savepoints: self.job.topology.pipeline.savepoints.as_ref().map(|it| ScheduleStatus {
                every_ms: it.every.as_millis() as u64,
                ..self.job.schedule.lock().clone()
            }),
            hosts: vec![host],
            steps,
            tasks,
        }
    }
}
