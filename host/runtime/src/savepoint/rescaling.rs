//! Moves a job's state to the partitions that its inputs have gained, or that its file asks for.
//!
//! The job runs on those that its state has. The host with the first task claims the next edition, and that claim
//! halts every worker. It then takes a savepoint into its own folder, and seeds the edition from that. No record is
//! processed in between, so none is processed twice.

use super::{Repository, Restoration, Taking, Upload};
use crate::control::Message;
use crate::job::service::Work;
use crate::{Error, ErrorKind, Job, Result, assignor};
use std::time::Duration;

const RETRY_DELAY: Duration = Duration::from_secs(3);
const REFUSAL_DELAY: Duration = Duration::from_secs(30);
/// After a failure, a job that can run does that so many times as long as it was halted.
const RUN_FACTOR: u32 = 4;
/// After this long without a sign of life, a rewind is taken for dead, and its topics are deleted.
const ABANDONED_MILLIS: i64 = 300_000;
const AS_BEFORE: &str = "the job goes on with its steps' old `partitions`";

pub(crate) struct Rescaling {
    scratch: Repository,
    attempt: Option<Attempt>,
    began_at: Duration,
    retry_at: Duration,
    failure: Option<String>,
    /// Steps have state that cannot move, so only an input's growth is worth another attempt.
    is_refused: bool,
    is_tidy: bool,
}

struct Attempt {
    edition: u32,
    claim: String,
    taking: Taking,
    upload: Upload,
}

impl Rescaling {
    pub fn new(job: &Job) -> Option<Rescaling> {
        let refusal = job.control.metadata().editions.unmovable.clone();
        let refusal = refusal.filter(|(digest, _)| *digest == state_digest(job));
        Some(Rescaling {
            scratch: Repository::new(job.parts.cluster.as_ref()?.scratch.clone()),
            attempt: None,
            began_at: Duration::ZERO,
            retry_at: Duration::ZERO,
            is_refused: refusal.is_some(),
            failure: refusal.map(|(_, reason)| format!("{AS_BEFORE}: {reason}")),
            is_tidy: false,
        })
    }

    fn is_due(&self, job: &Job) -> bool {
        let metadata = job.control.metadata();
        (job.growth.is_found() || (job.topology.pipeline.awaits_rescaling() && !self.is_refused))
            && job.parts.clock.elapsed() >= self.retry_at
            && job.is_of_edition(&metadata)
            && !job.is_behind_edits(&metadata)
            && !metadata.editions.is_being_seeded(job.parts.clock.wall())
            && Taking::is_possible(job)
    }

    fn begin(&mut self, job: &Job) -> Result<()> {
        (self.is_tidy, self.began_at) = (false, job.parts.clock.elapsed());
        let upload = Upload::begin(&self.scratch, &job.parts.clock, &job.new_id())?;
        let (edition, taking) = (job.control.metadata().editions.next(), Taking::halted(job)?);
        let claim = Message::Claim { edition, halts: true, at: job.parts.clock.wall() };
        let claim = claim.posting(&job.new_id());
        job.control.post(std::slice::from_ref(&claim))?;
        if job.control.metadata().editions.last_claim.as_ref().is_some_and(|it| it.key == claim.0) {
            tracing::info!("the job pauses, to move its state to other partitions");
            self.attempt = Some(Attempt { edition, claim: claim.0, taking, upload });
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
        let mut progress = |_, _| match job.is_over() {
            true => Err(Error::retry("the host is stopping")),
            false => Ok(()),
        };
        let plan = |moves_steps| {
            let savepoint = self.scratch.open_newest(&job.topology.pipeline.name)?;
            Restoration::rescale(job, savepoint, attempt.edition, moves_steps)
        };
        // Topics that the user has to create are named after the edition.
        let release = |_: &Error| {
            let release = Message::Release { claim: attempt.claim.clone() };
            let _else_withdrawn = job.control.post(&[release.posting(&job.new_id())]);
        };
        let mut restoration = plan(true).inspect_err(release)?;
        if let Err(error) = restoration.verify(&mut progress) {
            if !job.growth.is_found() {
                self.is_refused = error.kind == ErrorKind::Refused;
                if self.is_refused {
                    let (digest, reason) = (state_digest(job), error.message.clone());
                    job.control.post(&[Message::Unmovable { digest, reason }.posting("last")])?;
                }
                return Err(error);
            }
            restoration = plan(false).inspect_err(release)?;
            restoration.verify(&mut progress)?;
        }
        restoration.seed_and_switch(&job.control, &|| job.new_id(), &mut progress)?;
        tracing::info!("the job's state has moved to its new partitions");
        Ok(())
    }

    fn fail(&mut self, job: &Job, error: &Error) {
        let now = job.parts.clock.elapsed();
        let (run, meanwhile) = match (job.growth.is_found(), self.is_refused) {
            (true, _) => {
                (0, "an input has gained partitions, and the job waits until it has taken them up")
            }
            (_, true) => (0, AS_BEFORE),
            _ => (RUN_FACTOR, "the job goes on with its steps' old `partitions` for now"),
        };
        let is_for_user = error.kind == ErrorKind::Refused && !job.growth.is_found();
        let delay = if is_for_user { REFUSAL_DELAY } else { RETRY_DELAY };
        self.retry_at = now + delay + (now - self.began_at) * run;
        self.failure = Some(format!("{meanwhile}: {error}"));
    }
}

impl Attempt {
    /// Returns the manifest once the savepoint is whole.
    fn read(&mut self, job: &Job) -> Result<Option<String>> {
        if !job.control.metadata().editions.is_open(self.edition) {
            return Err(Error::retry("something else has changed the job meanwhile"));
        }
        let piece = self.taking.step(job)?;
        piece.waiting.map_or(Ok(()), |cause| Err(Error::retry(cause)))?;
        self.upload.add(piece.chunks).map(|()| piece.manifest)
    }
}

/// Of what decides whether its state can move.
fn state_digest(job: &Job) -> String {
    let metadata = job.control.metadata();
    let versions: Vec<_> =
        job.steps().map(|step| metadata.history(job.step(step)).number()).collect();
    format!("{} {versions:?}", assignor::topology_digest(&job.topology))
}

/// For the host with the first task, between its own attempts. No other host's can still be under way.
fn withdraw_abandoned(job: &Job) -> Result<()> {
    let claim = job.control.metadata().editions.last_claim.clone();
    let is_silent = |at: i64| job.parts.clock.wall() - at > ABANDONED_MILLIS;
    match claim.filter(|it| it.heard_at.is_some_and(|at| it.halts || is_silent(at))) {
        Some(claim) => {
            job.control.post(&[Message::Withdraw { edition: claim.edition }.posting(&job.new_id())])
        }
        None => Ok(()),
    }
}

impl Work for Rescaling {
    fn work(&mut self, job: &Job, _: Duration) -> Result<bool> {
        let outcome = match self.attempt.take() {
            Some(attempt) if !attempt.taking.rest(job).is_zero() => {
                self.attempt = Some(attempt);
                return Ok(false);
            }
            Some(attempt) => self.advance(job, attempt),
            None if !self.is_tidy => {
                self.is_tidy = true;
                self.scratch.clear().unwrap_or_else(|error| tracing::warn!("{error}"));
                Ok(())
            }
            None if job.group.has_first_task() && self.is_due(job) => self.begin(job),
            None => Ok(()),
        };
        outcome.unwrap_or_else(|error| self.fail(job, &error));
        if self.attempt.is_some() {
            return Ok(true);
        }
        if !job.group.has_first_task() {
            return Ok(false);
        }
        withdraw_abandoned(job)?;
        // So that it stays in the status.
        self.failure.as_ref().map_or(Ok(false), |failure| Err(Error::retry(failure)))
    }

    fn may_block(&self) -> bool {
        true
    }
}
