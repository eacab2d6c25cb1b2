//! Gives steps the `partitions` that the file asks for, once the job runs on those that their state has.
//!
//! The host with the first task claims the next edition, and that claim halts every worker. It then takes a savepoint
//! into its own folder, and seeds the edition from that. No record is processed in between, so none is processed twice.

use super::{Repository, Restoration, Taking, Upload};
use crate::control::Message;
use crate::job::service::Work;
use crate::{Error, ErrorKind, Job, Result};
use std::time::Duration;

/// It doubles with each failure, since an attempt halts the job.
const RETRY_DELAY: Duration = Duration::from_secs(2);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(3600);
const HEARTBEAT: Duration = Duration::from_secs(4);

pub(crate) struct Rescaling {
    scratch: Repository,
    attempt: Option<Attempt>,
    retry_at: Duration,
    retry_delay: Duration,
    failure: Option<String>,
    is_tidy: bool,
}

struct Attempt {
    edition: u32,
    taking: Taking,
    upload: Upload,
    heard_at: Duration,
}

impl Rescaling {
    pub fn new(job: &Job) -> Option<Rescaling> {
        Some(Rescaling {
            scratch: Repository::new(job.parts.cluster.as_ref()?.scratch.clone()),
            attempt: None,
            retry_at: Duration::ZERO,
            retry_delay: RETRY_DELAY,
            failure: None,
            is_tidy: false,
        })
    }

    /// A sweep and a probation go by partition, so they are left to finish.
    fn is_due(&self, job: &Job) -> bool {
        let (pipeline, metadata) = (&job.topology.pipeline, job.control.metadata());
        let is_settled = |step| {
            let history = metadata.history(step);
            history.current().is_some_and(|it| {
                history.pending(it).is_none() && it.probation_until < Some(job.parts.clock.wall())
            })
        };
        pipeline.awaits_rescaling()
            && job.parts.clock.elapsed() >= self.retry_at
            && job.group.has_first_task()
            && job.is_of_edition(&metadata)
            && !metadata.editions.is_being_seeded(job.parts.clock.wall())
            && pipeline.steps.iter().all(is_settled)
            && Taking::is_possible(job)
    }

    fn begin(&mut self, job: &Job) -> Result<()> {
        self.is_tidy = false;
        let upload = Upload::begin(&self.scratch, &job.parts.clock, &job.new_id())?;
        let (edition, taking) = (job.control.metadata().editions.next(), Taking::halted(job)?);
        let claim = Message::Claim { edition, halts: true }.posting(&job.new_id());
        job.control.post(std::slice::from_ref(&claim))?;
        if job.control.metadata().editions.last_claim.as_ref().is_some_and(|it| it.key == claim.0) {
            tracing::info!("the job pauses, to move its state to the file's `partitions`");
            let heard_at = job.parts.clock.elapsed();
            self.attempt = Some(Attempt { edition, taking, upload, heard_at });
        }
        Ok(())
    }

    fn advance(&mut self, job: &Job, mut attempt: Attempt) -> Result<()> {
        let manifest = attempt.read(job).inspect_err(|_| attempt.taking.abandon(job))?;
        let Some(manifest) = manifest else {
            self.attempt = Some(attempt);
            return Ok(());
        };
        attempt.upload.finish(manifest)?;
        let savepoint = self.scratch.open_newest(&job.topology.pipeline.name)?;
        let restoration = Restoration::rescale(job, savepoint, attempt.edition)?;
        restoration.seed_and_switch(&job.control, &|| job.new_id(), &mut |_, _| {
            if job.is_stopping() { Err(Error::retry("the host is stopping")) } else { Ok(()) }
        })?;
        tracing::info!("the job's state has moved to the file's `partitions`");
        Ok(())
    }

    fn fail(&mut self, job: &Job, error: &Error) {
        let (after, next) = match error.kind {
            ErrorKind::Retry | ErrorKind::Restart => (self.retry_delay, "it will try again"),
            _ => (Duration::MAX, "a restart tries again"),
        };
        self.retry_at = job.parts.clock.elapsed().saturating_add(after);
        self.retry_delay = RETRY_DELAY_MAX.min(self.retry_delay * 2);
        self.failure =
            Some(format!("the job goes on with its old `partitions`, and {next}: {error}"));
    }
}

impl Attempt {
    /// Returns the manifest once the savepoint is whole.
    fn read(&mut self, job: &Job) -> Result<Option<String>> {
        let (edition, now) = (self.edition, job.parts.clock.elapsed());
        if now - self.heard_at > HEARTBEAT {
            self.heard_at = now;
            job.control.post(&[Message::Seeding { edition }.posting(&edition.to_string())])?;
        }
        if !job.control.metadata().editions.is_open(edition) {
            return Err(Error::retry("something else has changed the job meanwhile"));
        }
        let piece = self.taking.step(job)?;
        // A halted worker opens no task, so waiting would be of no use.
        piece.waiting.map_or(Ok(()), |cause| Err(Error::retry(cause)))?;
        self.upload.add(piece.chunks).map(|()| piece.manifest)
    }
}

fn withdraw(job: &Job, edition: u32) -> Result<()> {
    job.control.post(&[Message::Withdraw { edition }.posting(&job.new_id())])
}

impl Work for Rescaling {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        let outcome = match self.attempt.take() {
            Some(attempt) if !attempt.taking.rest(job).is_zero() => {
                self.attempt = Some(attempt);
                return Ok(false);
            }
            Some(attempt) => {
                let edition = attempt.edition;
                self.advance(job, attempt).inspect_err(|_| drop(withdraw(job, edition)))
            }
            None if !self.is_tidy => self.scratch.clear().map(|()| self.is_tidy = true),
            None if self.is_due(job) => self.begin(job),
            None => Ok(()),
        };
        outcome.unwrap_or_else(|error| self.fail(job, &error));
        if self.attempt.is_some() {
            return Ok(true);
        }
        // Its claimant may have died, and the job must not stay halted.
        let editions = job.control.metadata().editions.clone();
        let is_silent = !editions.is_being_seeded(job.parts.clock.wall());
        editions.halted_for().filter(|_| is_silent).map_or(Ok(()), |it| withdraw(job, it))?;
        // So that it stays in the status.
        self.failure.as_ref().map_or(Ok(false), |failure| Err(Error::retry(failure)))
    }

    fn may_block(&self) -> bool {
        true
    }
}
