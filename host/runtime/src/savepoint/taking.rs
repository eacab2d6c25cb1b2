//! Takes a savepoint, a piece at a time.
//!
//! Its driver calls [`Taking::step`] until a piece has the manifest, and gives each piece to an
//! [`Upload`](super::Upload), on this host or elsewhere. Between two steps it waits for [`Taking::rest`]. If it gives
//! up, it calls [`Taking::abandon`]. No step waits for a worker.

use super::chunk::Chunk;
use super::cut::Page;
use super::cutting::{Cutting, Moment};
use super::in_flight::InFlight;
use crate::digest::digest;
use crate::job::peers::CutRequest;
use crate::{Error, ErrorKind, Job, Result};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How long it tries again without getting further.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_millis(500);
const HOLD_POLL: Duration = Duration::from_millis(2);
const KEEP_INTERVAL: Duration = Duration::from_secs(20);
/// It rests so many times as long as it has read, which leaves the cores to the job.
const REST_FACTOR: u32 = 5;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Piece {
    /// Each goes to `chunks/`, under its SHA-256 in hexadecimal.
    pub chunks: Vec<Chunk>,
    /// How many partitions of stores, topics and steps have been read, and how many there are.
    pub done: usize,
    pub of: usize,
    /// What it waits for, if anything.
    pub waiting: Option<String>,
    /// Only the last piece has it.
    pub manifest: Option<String>,
}

pub struct Taking {
    is_scheduled: bool,
    rest_factor: u32,
    cutting: Option<Cutting>,
    reading: Option<Reading>,
    advanced_at: Duration,
    resumes_at: Duration,
}

struct Reading {
    moment: Moment,
    /// In the order in which they are read.
    parts: Vec<Part>,
    done: usize,
    in_flight: Option<InFlight>,
    /// The key at which the store partition goes on.
    from: Vec<u8>,
    keep_at: Duration,
}

/// The numbers index the manifest's lists.
#[derive(Clone, Copy)]
enum Part {
    Rows(usize),
    Logic(usize),
    Entries(usize, u32),
}

impl Taking {
    pub fn new(job: &Job) -> Result<Taking> {
        if job.capabilities.is_local {
            return Err(Error::refused(
                "savepoints are for a job on Kafka; to keep a run on files, stop it and copy its --state-dir",
            ));
        }
        let now = job.parts.clock.elapsed();
        Ok(Taking {
            is_scheduled: false,
            rest_factor: REST_FACTOR,
            cutting: None,
            reading: None,
            advanced_at: now,
            resumes_at: now,
        })
    }

    pub(super) fn scheduled(job: &Job) -> Result<Taking> {
        Ok(Taking { is_scheduled: true, ..Taking::new(job)? })
    }

    /// Of a job that waits for it.
    pub(super) fn halted(job: &Job) -> Result<Taking> {
        Ok(Taking { rest_factor: 0, ..Taking::new(job)? })
    }

    /// Whether all hosts answer, and their tasks run.
    pub(super) fn is_possible(job: &Job) -> bool {
        job.is_ready() && Cutting::begin(job).is_ok()
    }

    /// How long it is until the next step is due.
    pub fn rest(&self, job: &Job) -> Duration {
        self.resumes_at.saturating_sub(job.parts.clock.elapsed())
    }

    /// Whether workers may be waiting for the next step.
    pub fn is_holding(&self) -> bool {
        self.cutting.is_some() && self.reading.is_none()
    }

    /// It tries again by itself for a while, so an error is final.
    pub fn step(&mut self, job: &Job) -> Result<Piece> {
        let mut piece = Piece::default();
        let outcome =
            match job.successor().is_some() || job.is_behind_edits(&job.control.metadata()) {
                true => Err(Error::refused(
                    "the job has been given other sources, steps or sinks meanwhile",
                )),
                false => self.advance(job, &mut piece),
            };
        if let Err(error) = outcome {
            let (now, may_pass) = (
                job.parts.clock.elapsed(),
                error.kind == ErrorKind::Retry || error.kind == ErrorKind::Restart,
            );
            let is_final = !may_pass || now - self.advanced_at > PATIENCE || job.is_stopping();
            if is_final || self.is_holding() {
                self.abandon(job);
            }
            if is_final {
                return Err(Error::refused(format!("the savepoint has not been taken: {error}")));
            }
            (piece.waiting, self.resumes_at) = (Some(error.message), now + RETRY_DELAY);
        }
        (piece.done, piece.of) =
            self.reading.as_ref().map_or((0, 0), |it| (it.done, it.parts.len()));
        Ok(piece)
    }

    pub fn abandon(&mut self, job: &Job) {
        self.cutting.take().into_iter().for_each(|cutting| cutting.forget(job));
        self.reading = None;
    }

    fn advance(&mut self, job: &Job, piece: &mut Piece) -> Result<()> {
        let (clock, began) = (&job.parts.clock, job.parts.clock.elapsed());
        let cutting = match &mut self.cutting {
            Some(cutting) => cutting,
            none => none.insert(Cutting::begin(job)?),
        };
        let Some(reading) = &mut self.reading else {
            self.reading = cutting.advance(job)?.map(|moment| Reading::new(moment, began));
            self.advanced_at = self.reading.as_ref().map_or(self.advanced_at, |_| began);
            self.resumes_at = clock.elapsed() + HOLD_POLL;
            return Ok(());
        };
        let Some(&part) = reading.parts.get(reading.done) else {
            reading.moment.manifest.is_scheduled = self.is_scheduled;
            piece.manifest = Some(reading.moment.manifest.encode());
            self.cutting.take().into_iter().for_each(|cutting| cutting.forget(job));
            return Ok(());
        };
        if began >= reading.keep_at {
            reading.keep_at = began + KEEP_INTERVAL;
            // One that is gone matters only if its turn is yet to come.
            let _noticed_then = cutting.ask_all::<()>(job, CutRequest::Keep);
        }
        let has_advanced;
        (piece.chunks, has_advanced) = reading.read(job, cutting, part)?;
        let now = clock.elapsed();
        if has_advanced {
            self.advanced_at = now;
        } else if now - self.advanced_at > PATIENCE {
            return Err(Error::retry(
                "a repartition topic cannot be read; is a transaction left open there?",
            ));
        }
        if matches!(part, Part::Entries(..)) {
            self.resumes_at = now + ((now - began) * self.rest_factor).min(KEEP_INTERVAL);
        }
        Ok(())
    }
}

impl Reading {
    /// Rows come first, since they are the first to be purged.
    fn new(moment: Moment, now: Duration) -> Reading {
        let manifest = &moment.manifest;
        let mut parts: Vec<_> = (0..manifest.repartitions.len()).map(Part::Rows).collect();
        parts.extend((0..manifest.steps.len()).map(Part::Logic));
        for (index, store) in manifest.stores.iter().enumerate() {
            parts.extend((0..store.partitions.len() as u32).map(|it| Part::Entries(index, it)));
        }
        let keep_at = now + KEEP_INTERVAL;
        Reading { moment, parts, done: 0, in_flight: None, from: Vec::new(), keep_at }
    }

    /// Returns some of the part's chunks, and whether it has got further.
    fn read(&mut self, job: &Job, cutting: &Cutting, part: Part) -> Result<(Vec<Chunk>, bool)> {
        let digests = |chunks: &[Chunk]| chunks.iter().map(|it| digest(&it.0)).collect::<Vec<_>>();
        let (chunks, has_advanced, is_last) = match part {
            Part::Rows(index) => {
                let mut in_flight = match self.in_flight.take() {
                    Some(in_flight) => in_flight,
                    None => {
                        self.moment.manifest.repartitions[index].chunks.clear();
                        InFlight::open(
                            job,
                            &self.moment,
                            &self.moment.manifest.repartitions[index].topic,
                        )?
                    }
                };
                let rows = in_flight.read(job)?;
                self.moment.manifest.repartitions[index].chunks.extend(digests(&rows.chunks));
                self.in_flight = (!rows.is_last).then_some(in_flight);
                (rows.chunks, rows.has_advanced, rows.is_last)
            }
            Part::Logic(index) => (self.components(index)?, true, true),
            Part::Entries(index, partition) => {
                let saved = &mut self.moment.manifest.stores[index];
                let task = (job.topology.plan.stage_of(index).unwrap_or_default(), partition);
                let (store, from) = (saved.name.clone(), self.from.clone());
                let page: Page =
                    cutting.ask_owner(job, task, CutRequest::Read { store, partition, from })?;
                saved.partitions[partition as usize].extend(digests(&page.chunks));
                let is_last = page.next.is_none();
                self.from = page.next.unwrap_or_default();
                (page.chunks, true, is_last)
            }
        };
        self.done += usize::from(is_last);
        Ok((chunks, has_advanced))
    }

    fn components(&self, step: usize) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        for build in self.moment.manifest.steps[step].builds() {
            let Some(upload) = build.upload() else { continue };
            let bytes = self.moment.metadata.component(upload);
            if build.digest() != Some(&digest(&bytes)) {
                return Err(Error::damaged(format!(
                    "the control topic does not hold all of `{}`",
                    build.name()
                )));
            }
            chunks.push(Chunk(bytes));
        }
        chunks.dedup_by(|a, b| a.0 == b.0);
        Ok(chunks)
    }
}
