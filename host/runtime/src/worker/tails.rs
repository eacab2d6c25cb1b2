//! Keeps a position in each changelog that a worker writes, by which a truncation is found later.
//!
//! A producer is told offsets but no epochs. So after each commit the worker asks the leaders for
//! theirs, and takes the answer at its next. A pair holds if the leader's log has reached the offset.

use crate::log::{Offsets, Partition, Pending, Position, Positions, truncation};
use crate::{Error, ErrorKind, Job, Result};

#[derive(Default)]
pub(super) struct Tails {
    verified: Positions,
    /// The ends of what it has committed since.
    written: Offsets,
    asked: Option<(Offsets, Pending<Positions>)>,
}

impl Tails {
    /// For a task that has been restored to these ends.
    pub fn add(&mut self, ends: Positions) {
        self.verified.extend(ends);
    }

    /// For a task that has left.
    pub fn forget(&mut self, changelogs: impl Iterator<Item = Partition>) {
        for changelog in changelogs {
            self.verified.remove(&changelog);
            self.written.remove(&changelog);
            if let Some((written, _)) = &mut self.asked {
                written.remove(&changelog);
            }
        }
    }

    pub fn verified(&self, changelog: &Partition) -> Position {
        self.verified.get(changelog).copied().unwrap_or_default()
    }

    pub fn note_commit(&mut self, changelog: Partition, end: i64) {
        if self.verified(&changelog).epoch.is_some() {
            self.written.insert(changelog, end);
        }
    }

    /// Asks about what has been committed, unless an answer is still to come.
    pub fn ask(&mut self, job: &Job) {
        if self.asked.is_none() && !self.written.is_empty() {
            let pending = job.parts.log.ask_for_ends(self.written.keys().cloned().collect());
            self.asked = Some((std::mem::take(&mut self.written), pending));
        }
    }

    /// Takes an answer that has come, and returns the changelogs whose positions have moved.
    pub fn follow(&mut self, job: &Job) -> Result<Vec<Partition>> {
        let answer = self.asked.as_ref().and_then(|(_, pending)| pending.poll());
        let Some((answer, (written, _))) = answer.and_then(|it| Some((it, self.asked.take()?)))
        else {
            return Ok(Vec::new());
        };
        match answer.and_then(|ends| self.verify(job, &written, &ends)) {
            Ok(()) => Ok(written.into_keys().collect()),
            Err(error) if error.kind == ErrorKind::Retry => {
                self.written =
                    written.into_iter().chain(std::mem::take(&mut self.written)).collect();
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    fn verify(&mut self, job: &Job, written: &Offsets, ends: &Positions) -> Result<()> {
        let before = written.keys().map(|it| (it.clone(), self.verified(it))).collect();
        let now = written.iter().map(|(it, &offset)| (it.clone(), Position { offset, ..ends[it] }));
        let now: Positions = now.collect();
        for known in [&before, &now] {
            if let Some(lost) = truncation::find(&*job.parts.log, known, ends)?.first() {
                return Err(Error::restart(lost.cause()));
            }
        }
        self.verified.extend(now);
        Ok(())
    }
}
