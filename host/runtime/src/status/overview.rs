//! The status of all hosts as one.

use super::Statuses;
use crate::report::{HostStatus, Status};
use crate::{Question, Result};

impl Statuses<'_> {
    pub fn status(&self) -> Status {
        let mut status = self.local_status();
        let others: Vec<_> =
            self.job.hosts(|_| true).into_iter().skip(1).map(|host| (host, ())).collect();
        let answers = self.job.ask(&others, |()| Question::Status, |()| Ok(self.local_status()));
        for ((host, ()), answer) in others.iter().zip(answers) {
            self.add(&mut status, host, answer);
        }
        let stages = &self.job.topology.plan.stages;
        status.tasks.sort_by_key(|task| {
            (stages.iter().position(|stage| stage.name == task.stage), task.partition)
        });
        status.hosts.sort_by(|a, b| a.host.cmp(&b.host));
        status
    }

    fn add(&self, status: &mut Status, host: &str, answer: Result<Status>) {
        let other = match answer {
            Ok(other) => other,
            Err(error) => {
                let metadata = self.job.control.metadata();
                let subscription = metadata.subscription(host);
                status.ready = false;
                return status.hosts.push(HostStatus {
                    host: host.to_owned(),
                    url: subscription
                        .and_then(|subscription| Some(subscription.contact.as_ref()?.url.clone())),
                    role: None,
                    threads: subscription.map_or(0, |subscription| subscription.workers),
                    standbys: Vec::new(),
                    troubles: Vec::new(),
                    is_cut_off: false,
                    error: Some(error.message),
                });
            }
        };
        status.ready &= other.ready && other.generation == status.generation;
        status.records += other.records;
        for part in &mut status.parts {
            let same = other.parts.iter().find(|it| (it.kind, &it.name) == (part.kind, &part.name));
            same.into_iter().for_each(|theirs| part.add(theirs));
        }
        status.passed_over.extend(other.passed_over);
        crate::report::meters::keep_latest(&mut status.passed_over);
        if let Some((own, theirs)) = status.savepoints.as_mut().zip(other.savepoints) {
            own.latest_at = own.latest_at.max(theirs.latest_at);
            own.is_taking |= theirs.is_taking;
        }
        status.hosts.extend(other.hosts);
        status.tasks.extend(other.tasks);
        for theirs in other.steps {
            let Some(step) = status
                .steps
                .iter_mut()
                .find(|step| (&step.name, step.version) == (&theirs.name, theirs.version))
            else {
                continue;
            };
            step.cpu_seconds += theirs.cpu_seconds;
            if let Some((sweep, theirs)) = step.sweep.as_mut().zip(theirs.sweep) {
                sweep.migrated += theirs.migrated;
                sweep.failure = sweep.failure.take().or(theirs.failure);
            }
            if let Some((shadow, theirs)) = step.shadow.as_mut().zip(theirs.shadow) {
                shadow.add(theirs);
            }
        }
    }
}
