//! Takes the savepoints of `[savepoints]`, on the host that has the job's first task.

use super::{Repository, Taking, Upload};
use crate::job::service::Work;
use crate::{Error, Job, Result};
use std::time::Duration;
use wasmill_pipeline::SavepointSettings;

/// After a failure, unless `every` is shorter.
const RETRY_DELAY: Duration = Duration::from_secs(30);

pub(crate) struct Schedule {
    repository: Repository,
    settings: SavepointSettings,
    /// By the wall clock. Nothing until the host has looked at what there is.
    due_at: Option<i64>,
    current: Option<(Taking, Upload)>,
    /// The last one's, until another succeeds.
    failure: Option<String>,
}

impl Schedule {
    pub fn new(job: &Job) -> Option<Schedule> {
        Some(Schedule {
            repository: Repository::new(job.parts.cluster.as_ref()?.archive.clone()?),
            settings: job.topology.pipeline.savepoints.clone()?,
            due_at: None,
            current: None,
            failure: None,
        })
    }

    fn after(&self, at: i64, span: Duration) -> Option<i64> {
        Some(at + span.min(self.settings.every).as_millis() as i64)
    }

    fn begin(&mut self, job: &Job) -> Result<()> {
        let now = job.parts.clock.wall();
        if self.due_at.is_none() {
            let own =
                self.repository.list()?.into_iter().find(|it| it.job == job.topology.pipeline.name);
            job.schedule.lock().latest_at = own.as_ref().map(|it| it.at);
            self.due_at = own.map_or(Some(now), |it| self.after(it.at.min(now), Duration::MAX));
        }
        if self.due_at <= Some(now) && job.is_ready() {
            let upload = Upload::begin(&self.repository, &job.parts.clock, &job.new_id())?;
            self.current = Some((Taking::scheduled(job)?, upload));
        }
        Ok(())
    }

    fn advance(&mut self, job: &Job, (mut taking, mut upload): (Taking, Upload)) -> Result<()> {
        let piece = taking.step(job)?;
        if !taking.is_holding() {
            upload.add(piece.chunks).inspect_err(|_| taking.abandon(job))?;
        }
        let Some(manifest) = piece.manifest else {
            self.current = Some((taking, upload));
            return Ok(());
        };
        let saved = upload.finish(manifest)?;
        let (savepoint, bytes, uploaded_bytes) =
            (&saved.savepoint, saved.bytes, saved.uploaded_bytes);
        tracing::info!(
            bytes,
            uploaded_bytes,
            "saved {savepoint}: {bytes} bytes, {uploaded_bytes} of them new"
        );
        (self.due_at, self.failure) = (self.after(saved.at, Duration::MAX), None);
        job.schedule.lock().latest_at = Some(saved.at);
        let job_id = job.control.metadata().job_id.clone().unwrap_or_default();
        let pruned =
            self.repository.prune(&job.parts.clock, &job.new_id(), &job_id, self.settings.keep);
        pruned.unwrap_or_else(|error| {
            tracing::warn!("old savepoints have not been deleted: {error}")
        });
        Ok(())
    }
}

impl Work for Schedule {
    /// Whatever fails here, the job runs on.
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        if self.current.as_ref().is_some_and(|(taking, _)| !taking.rest(job).is_zero()) {
            return Ok(false);
        }
        let outcome = match self.current.take() {
            Some(current) => self.advance(job, current),
            None if job.group.has_first_task() => self.begin(job),
            None => {
                (self.due_at, self.failure) = (None, None);
                Ok(())
            }
        };
        if let Err(error) = outcome {
            self.due_at = self.after(job.parts.clock.wall(), RETRY_DELAY);
            self.failure = Some(error.message);
        }
        job.schedule.lock().is_taking = self.current.is_some();
        match self.failure.as_ref().filter(|_| self.current.is_none()) {
            // So that it stays in the status.
            Some(failure) => Err(Error::retry(failure)),
            None => Ok(self.current.is_some()),
        }
    }
}
